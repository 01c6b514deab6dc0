"""Each tile and chart of the report says what it seems to say."""

import json
import math
import random
import re

import pytest
from app.pages.test_report import source, words
from app.pages.test_teaching_sections import section
from mock_server import completion, last

import synth
from synth import Document, Example, Rejection

FERRY = "The valley road is closed in winter, and the ferry does not run when the river is high."


def tiles(run):
    """Of the run itself, without its steps'."""
    page = source(run).partition("</article>")[0]
    found = re.findall(
        r'<span class="label">([^<]*)</span><b>(.*?)</b><span class="soft">(.*?)<', page
    )
    assert len({name for name, *_ in found}) == len(found)
    return {name: (value, note) for name, value, note in found}


def chart(run, title):
    return re.search(rf"<figcaption><b>{title}</b>.*?</figure>", source(run), re.S)[0]


def bins(figure):
    """Each bar's start, end, count and colours."""
    bars = re.findall(r"<g><title>(\S+) to (\S+): ([\d,]+)</title>(.*?)</g>", figure, re.S)
    return [(a, b, int(n), re.findall(r'class="(\w+)"', rest)) for a, b, n, rest in bars]


def limits(figure):
    return re.findall(r'<text class="limit"[^>]*>(.*?)<', figure)


@pytest.fixture
def table(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def tokenizer(tmp_path):
    """One token for each byte."""
    backend = pytest.importorskip("tokenizers").ByteLevelBPETokenizer()
    backend.train_from_iterator(["a"], special_tokens=["<|im_start|>", "<|im_end|>"])
    backend.save(str(tmp_path / "tokenizer.json"))
    return {"tokenizer": str(tmp_path / "tokenizer.json"), "chat_template": "chatml"}


def test_left_empty_counts_every_cell_that_is_still_empty(serve, table, tmp_path):
    def script(body):
        name = re.findall("Bob|Cy|Di", last(body))[-1]
        chance = {"Bob": 0.99, "Cy": 0.3, "Di": 0.99}[name]
        reply = "unknown" if name == "Di" else "Oslo"
        return completion(reply, first_token={reply: chance})

    rows = ["name,city,note", "Ann,Oslo,", "Bob,,", "Cy,,", "Di,,", "Ed,Rome,x,too many"]
    options = {"model": synth.Model(base_url=serve(script).url), "similar_rows": 0}
    run = synth.table_impute(table("t.csv", *rows), out=tmp_path / "all", **options)
    shown = tiles(run)
    assert shown["Filled"] == ("1", "33.3% of 3 cells tried")
    assert shown["Left empty"] == ("6", "1 too doubtful, 1 without an answer, 4 not tried")
    assert shown["Rows set aside"][0] == "1" and "filled 1, left empty 6" in str(run)
    run = synth.table_impute(tmp_path / "t.csv", column="city", out=tmp_path / "one", **options)
    assert tiles(run)["Left empty"][0] == "2"


@pytest.mark.parametrize("name", ["Anna Berg", "=Anna Berg"], ids=["csv", "xlsx"])
def test_matched_rows_are_shown(serve, tmp_path, name):
    others = [{"id": f"x{n}", "name": f"Mill {n}00", "city": f"<i>Town {n}</i>"} for n in range(40)]
    left = [{"id": "L1", "name": name, "city": "Oslo"}, *others]
    right = [*others, {"id": "R7", "name": "Berg, Anna", "city": "Oslo"}]
    model = synth.Model(base_url=serve(lambda _: "Yes").url)
    options = {"model": model, "candidates": 1, "threshold": 0.1}
    few = synth.table_match(left[:1], right, out=tmp_path / "few", **options)
    shown = f"id: L1 · name: {name} · city: Oslo right id: R7 · name: Berg, Anna · city: Oslo"
    assert shown in section(few, "findings")
    many = synth.table_match(left, right, out=tmp_path / "many", **options)
    pairs = re.findall(r"Lines (\d+) and \d+.*? left id: x(\d+) ", section(many, "findings"))
    assert len(pairs) > 20 and "<i>" not in source(many)
    assert len({int(line) - int(number) for line, number in pairs[1:]}) == 1


@pytest.mark.slow
def test_trimmed_documents_are_not_drawn_as_dropped(tmp_path):
    own = [f"Stop number {n} has a shelter, a bench and a timetable of its own." for n in range(3)]
    rows = [{"text": f"{FERRY}\n\n{text}"} for text in own] + [{"text": FERRY}]
    run = synth.clean(rows, recipe=["paragraph_dedup"], out=tmp_path, workers=1)
    assert (run.kept, run.rejected) == (3, 1)
    row = re.search(r'id="cleaning-1".*?</summary>', source(run), re.S)[0]
    drawn = re.findall(r'<rect class="(\w+)" x="[\d.]+%" width="([\d.]+)%"', row)
    assert drawn == [("rejected", "25.0"), ("changed", "50.0")]
    assert "1 dropped · 2 changed" in section(run, "cleaning")


@pytest.mark.slow
def test_a_share_has_no_bin_above_one(tmp_path):
    rows = [{"text": FERRY}, {"text": "Log in\nSign up\nHome"}]
    run = synth.clean(rows, recipe=["boilerplate_share"], out=tmp_path, workers=1)
    drawn = bins(chart(run, "boilerplate_words"))
    assert drawn == [("0", "0.02", 1, ["kept"]), ("0.98", "1", 1, ["rejected"])]


def test_a_limit_is_drawn_only_where_the_kept_rows_obey_it(tmp_path):
    rows = [
        {"prompt": f"How much does part {n} of the ferry cost?", "output": f"{n}"} for n in range(9)
    ]
    answered = synth.dedup(rows, out=tmp_path / "answered")
    assert answered.kept == 9 and limits(chart(answered, "Nearest ROUGE-L")) == []
    bare = [{"prompt": row["prompt"]} for row in rows] + [{"prompt": "Name a river."}]
    bare = synth.dedup(bare, out=tmp_path / "bare")
    assert bare.kept == 2 and limits(chart(bare, "Nearest ROUGE-L")) == ["limit 0.7"]
    scored = [
        {"prompt": f"Name {x}.", "output": "The Wye.", "score": n} for n, x in enumerate("abcde", 1)
    ]
    assert limits(chart(synth.filter(scored, out=tmp_path / "no judge"), "Score")) == []


def test_encodes_lengths_take_in_the_rows_that_were_too_long(make_run, tokenizer, tmp_path):
    rows = make_run(*(Example.of("Q", "x" * size) for size in (10, 20, 30, 100, 2000)))
    run = synth.encode(rows, max_length=80, out=tmp_path / "tokens", **tokenizer)
    figure, longest = chart(run, "Rows, in tokens"), run.manifest.stats["length_percentiles"]["max"]
    counts = [(count, colours) for _, _, count, colours in bins(figure)]
    assert counts == [(1, ["kept"])] * 3 + [(1, ["rejected"])] * 2
    assert limits(figure) == ["limit 80"] and longest < 80
    assert f"max {longest + 1970:,}" in figure and f"max {longest + 1970:,}" in str(run)


def test_a_documents_length_has_no_limit(make_run, tokenizer, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
    rows = make_run(*(Document(text="x" * size) for size in (50, 300)))
    run = synth.encode(rows, max_length=80, out=tmp_path / "tokens", tokenizer=tmp_path)
    assert run.kept == 2 and not limits(source(run))


def test_no_two_tiles_have_one_name(serve, tokenizer, tmp_path):
    steps = [{"command": "generate respond"}, {"command": "encode", **tokenizer}]
    (tmp_path / "recipe.yaml").write_text(json.dumps({"steps": steps}))
    options = {"model": synth.Model(base_url=serve(lambda _: "It is so.").url)}
    prompts = [{"prompt": "Name a river."}]
    run = synth.run(tmp_path / "recipe.yaml", input=prompts, out=tmp_path / "run", **options)
    shown = tiles(run)
    assert shown["Model tokens"][0] == "15"
    assert shown["Encoded tokens"][0] == str(run.manifest.stats["tokens"])


def test_real_probabilities_lie_on_their_side_of_the_threshold(serve, table, tmp_path):
    rng = random.Random(0)
    chances = [1 / (1 + math.exp(rng.gauss(-1, 5))) for _ in range(60)] + [1e-9, 0.7994, 0.8, 1]

    def script(body):
        chance = chances[int(re.findall(r"P(\d+)", last(body))[-1])]
        return completion("Oslo", first_token={"Oslo": chance})

    lines = ["name,city", "Ann,Oslo", *(f"P{n}," for n in range(len(chances)))]
    options = {"model": synth.Model(base_url=serve(script).url), "similar_rows": 0}
    run = synth.table_impute(table("t.csv", *lines), out=tmp_path / "run", **options)
    drawn = bins(figure := chart(run, "Confidence"))
    assert (drawn[0][0], drawn[-1][1], limits(figure)) == ("0", "1", ["min 0.8"])
    assert sum(count for _, _, count, _ in drawn) == len(chances)
    assert sum(count for *_, count, colours in drawn if "kept" in colours) == run.kept
    assert all(x == ["kept" if float(start) >= 0.8 else "rejected"] for start, _, _, x in drawn)


@pytest.mark.parametrize("chances", [[0, 0], [1, 1], [1e-12, 3e-7], [0.99999, 1]])
def test_probabilities_are_drawn_from_zero_to_one(make_run, chances):
    run = make_run(*(Example.of("Q", "A", confidence=chance) for chance in chances))
    ticks = re.findall(r'text-anchor="middle">(.*?)<', figure := chart(run, "Confidence"))
    assert (ticks[0], ticks[-1]) == ("0", "1") and [x[2] for x in bins(figure)] == [2]


def test_nearly_all_is_not_shown_as_all(make_run):
    run = make_run(Document(text="A note."), *[Rejection(stage="s", reason="empty")] * 2999)
    assert "empty 2,999 >99.9%" in words(run) and "<0.1% of 3,000 candidates" in words(run)


@pytest.mark.slow
def test_the_training_section_draws_the_loss_by_step(make_run, page):
    curve = [[step, 4 - step / 100] for step in range(10, 301, 10)]
    stats = {"steps": 300, "training_loss": curve, "loss_before": 3.9, "loss_after": 1.25}
    run = make_run(command="train", stats=stats)
    assert tiles(run)["Held-out loss"] == ("1.25", "3.9 before training")
    assert "from 3.9 to 1" in section(run, "training")
    page.goto(synth.report(run).path.as_uri())
    plot, line = (page.locator(f"#training-1 {x}").bounding_box() for x in (".plot", "polyline"))
    assert line["width"] / plot["width"] == pytest.approx(290 / 300, abs=0.05)
    points = page.locator("#training-1 polyline").get_attribute("points").split()
    assert (points[0], points[-1], len(points)) == ("3.33,2.50", "100.00,75.00", 30)


def test_a_training_that_diverged_says_so(make_run):
    curve = [[1, 2.5], [2, 3.5], [3, math.nan], [4, math.inf]]
    run = make_run(command="train", stats={"training_loss": curve})
    assert "no finite loss at 2 of 4 points, the first at step 3" in section(run, "training")
