"""The report and the review of evaluations, coverage, and runs of documents or of both kinds."""

import html
import json
import re

import pytest
from mock_server import completion, last

import synth
from synth import Document, Example
from synth.app.reviewing.reviewed_run import ReviewedRun
from synth.io.runs.folder import open_run
from synth.io.runs.run_records import Place

SCRIPT = "<script>alert(1)</script>"


def section(run, name):
    page = synth.report(run).path.read_text("utf-8")
    assert "<script" not in page
    found = re.search(rf'id="{name}(?:-\d+)?">(.*?)(?:</section>|<section)', page, re.DOTALL)
    return found and " ".join(html.unescape(re.sub(r"<[^>]+>", " ", found[1])).split())


@pytest.fixture
def evaluate(serve, tmp_path):
    known = {"new": "012", "old": "23"}

    def script(body):
        number = last(body)[-1]
        scored = [None, {"1": {"decoded_token": last(body), "logprob": -len(known[body["model"]])}}]
        text = f"p{number}" if number in known[body["model"]] else SCRIPT
        return completion(text) | {"prompt_logprobs": scored}

    model = synth.Model(name="new", base_url=serve(script, models=tuple(known)).url)
    rows = [
        {"q": f"Part {n}", "a": f"p{n}", "title": SCRIPT if n > 2 else "渡轮"} for n in range(5)
    ]
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def run(out=tmp_path / "eval", **options):
        return synth.evaluate(tmp_path / "test.jsonl", model=model, out=out, **options).path

    return run


def test_an_eval_step_shows_scores_documents_and_questions(evaluate, tmp_path):
    recipe = tmp_path / "recipe"
    with open_run(recipe, "run", {}) as run:
        run.manifest.stats["steps"] = ["eval"]
        evaluate(recipe / "steps" / "eval", against="old")
    assert "eval : new scores 60% and old scores 40%" in section(recipe, "run")
    results = section(recipe, "results")
    assert "won 2, lost 1; the difference of +20 points is not beyond chance" in results
    assert "new 60% 23.1% to 88.2%" in results
    assert section(recipe, "documents").endswith(f"{SCRIPT} 2 0% 50% 渡轮 3 100% 33.3%")
    questions = section(recipe, "questions")
    assert f"Lost 1 20.0% question Part 3 reference p3 new {SCRIPT} (wrong; it " in questions
    assert "Won 2 40.0% question Part 0" in questions


def test_one_model_and_likelihood_alone(evaluate, tmp_path):
    assert "Wrong 2 40.0%" in section(evaluate(), "questions")
    assert "All 5 100.0%" in section(evaluate(metric="likelihood"), "questions")
    both = evaluate(tmp_path / "both", metric="likelihood", against="old")
    assert "Lost 5 100.0% question Part 0 reference p0 new (likelihood 0.05; loss 3.00)" in section(
        both, "questions"
    )


def test_a_stopped_eval_opens_without_scores(evaluate, tmp_path):
    with pytest.raises(synth.StoppedEarly):
        evaluate(budget=synth.Budget(max_total_tokens=1))
    assert "no scores yet" in section(tmp_path / "eval", "run")
    assert not section(tmp_path / "eval", "results")


def test_review_shows_and_searches_each_models_answer(evaluate):
    reviewed = ReviewedRun(evaluate(against="old", template="Name {{ question }}"))
    reviewed.refresh()
    cards = reviewed.page("kept", "alert")["cards"]
    assert len(cards) == 4 and "eval" not in cards[0]["facts"]
    assert cards[0]["context"] == {"Asked as": "Name Part 0"}
    shown = [(x["model"], x["text"], x["mark"]) for x in cards[0]["answers"]]
    assert shown == [("new", "p0", "right"), ("old", SCRIPT, "wrong")]


def test_coverage_by_title_lists_the_least_covered_first_and_conflicts_give_places(make_run):
    keys = ("document", "section", "passages", "facts", "asked", "rows")
    rows = [
        ("Ferry", "Fares", 1, 4, 4, 8),
        ("Ferry", SCRIPT, 1, 4, 2, 3),
        ("Index", "", 1, 0, 0, 0),
        ("水壶", "", 2, 10, 1, 1),
    ]
    sides = [
        {"answer": "7:15", "document": "Ferry", "place": "page 1"},
        {"answer": SCRIPT, "document": "Index", "place": ""},
    ]
    stats = {
        "coverage": [dict(zip(keys, row, strict=True)) for row in rows],
        "coverage_total": {"passages": 5, "facts": 18, "asked": 7, "rows": 12},
        "conflicts": [{"question": "When?", "answers": sides}],
    }
    recipe = make_run(command="run", stats={"steps": ["qa"]})
    step = make_run(Example.of("When?", "7:15"), name="run/steps/qa", stats=stats)
    text = section(recipe, "coverage")
    order = [
        "1 of 3 pages has no row",
        "Index",
        "水壶 10.0% 1 of 10",
        "Ferry 75.0% 6 of 8",
        f"{SCRIPT} 50.0%",
        "Fares 100.0%",
    ]
    assert sorted(order, key=text.index) == order and "stored its pages by title" in text
    assert f"7:15 (Ferry, page 1) answer {SCRIPT} (Index)" in section(recipe, "conflicts")
    assert "38.9% 7 of 18 sentences" in section(step, "run")


def test_generated_documents_open_in_both(make_run):
    rows = [Document(text=f"Restated as a {form}.") for form in ("quiz", "summary")]
    for row in rows:
        row.meta.extra = {"form": row.text.split()[-1], "passage": "The source."}
    run = make_run(*rows, command="generate")
    assert "Form quiz. 50.0%" in section(run, "composition")
    reviewed = ReviewedRun(run)
    reviewed.refresh()
    assert reviewed.page("kept")["cards"][0]["context"] == {"Source passage": "The source."}


@pytest.mark.slow
def test_a_mix_of_both_kinds_and_its_split_open_in_both(make_run, cli, launch, tmp_path):
    texts = make_run(*(Document(text=f"Note {n}.") for n in range(10)), name="texts")
    chats = make_run(*(Example.of(f"Ask {n}?", "Yes.") for n in range(10)), name="chats")
    mixed = synth.mix([f"{texts}:1", f"{chats}:1"], out=tmp_path / "mix").path
    assert "document 50.0%" in section(mixed, "composition")
    assert "prompts and documents" in section(mixed, "diversity")
    assert launch(mixed).address
    reviewed = ReviewedRun(mixed)
    reviewed.refresh()
    for query, edit in (("note", ["Edited."]), ("ask", ["Edited?", "No."])):
        card = reviewed.page("kept", query)["cards"][0]
        reviewed.decide(card["id"], Place(**card["place"]), "accept", edit)
    assert sum("Edited" in str(record) for record in synth.Run(mixed).records()) == 2

    sides = synth.split(mixed, test=0.5, out=tmp_path / "split")
    for side in ("train", "test"):
        assert f"{side} split done {sides.manifest.stats[side]} " in section(sides.path, "steps")
    status, _, error = cli("review", sides.path)
    assert status == 2 and "steps/test" in error and "steps/train" in error
