"""What the report says is so: colours, words, statuses and totals."""

import contextlib
import json
import re
import subprocess
import sys
import time

import pytest
from app.pages.test_report import source, words
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mock_server import completion
from scripted_model import slowly

import synth
from synth import Example, Rejection
from synth.app.reporting.figures import measure_chart
from synth.io.runs.decisions import Decision, append_decision
from synth.io.runs.folder import RunWriter

ENGLISH = "The valley road is closed in winter, and the ferry does not run on day {}."
FRENCH = "La route de la vallée est fermée en hiver, et le bac ne fonctionne pas du tout."


@pytest.mark.slow
def test_cleaning_charts_show_fates_and_a_drop_all_its_limits(tmp_path):
    rows = [{"text": ENGLISH.format(n)} for n in range(9)] + [{"text": FRENCH}, {"text": "It is."}]
    steps = [
        {"language": {"keep": ["en"], "min_score": 0}},
        {"length": {"min_chars": 9, "min_words": 3}},
    ]
    run = synth.clean(rows, recipe=steps, out=tmp_path, workers=1)
    charts = map(measure_chart, run.manifest.stats["steps"][0]["measures"])
    assert [x.caption for x in charts if any(bar.rejected for bar in x.bars)] == [
        "other · 1 of 1 dropped"
    ]
    assert (
        re.search("<figcaption><b>other_language</b>.*?1 of 1 dropped", source(run))[0].count("<b>")
        == 1
    )
    assert re.fullmatch("char_count is 6.*; word_count is 2.*", list(run.rejections())[1].detail)


def test_table_errors_reads_forwards_and_says_what_is_left(serve, tmp_path):
    rows = [{"city": f"Town {letter}"} for letter in "abcdefghijklmnopqrst"]
    server = serve(
        lambda body: completion(
            "Yes" if '"Town a"' in str(body["messages"][-1]) else "No", tokens=(900, 1)
        )
    )
    options = {"model": synth.Model(base_url=server.url), "out": tmp_path}
    with pytest.raises(synth.StoppedEarly):
        synth.table_errors(rows, budget=synth.Budget(max_total_tokens=8000), **options)
    left = 20 - sum((run := synth.Run(tmp_path)).manifest.counts.reasons.values()) - run.kept
    assert f"Still to do: up to {left} of 20" in words(tmp_path)
    text = words(synth.table_errors(rows, **options))
    assert "Cells checked 20 100.0% Found sound 19 95.0%" in text
    assert "Flagged 1 5.0%" in text
    assert "Rejected" not in text


@pytest.fixture
def recipe(tmp_path):
    steps = [{"command": "generate respond", "name": name} for name in ("one", "two")]
    (file := tmp_path / "recipe.yaml").write_text(
        json.dumps({"steps": [*steps, {"command": "dedup"}]})
    )
    return file


def prompts(count):
    return [{"prompt": f"Name {letter * 3}."} for letter in "abcdefghijklmnop"[:count]]


def statuses(run):
    table = re.search(r'id="steps".*?</table>', source(run), re.S)[0]
    return re.findall(r'<h1>.*?"badge[^>]*>(.*?)<', source(run))[:1] + re.findall(
        '"badge[^>]*>(.*?)<', table
    )


def stop_at(monkeypatch, count, error):
    """Raises `error` once that many records have been kept."""
    keep, left = RunWriter.keep, iter(range(count))

    def counted(self, record):
        if next(left, None) is None:
            raise error
        keep(self, record)

    monkeypatch.setattr(RunWriter, "keep", counted)


def test_an_interrupted_recipe_is_not_done(recipe, serve, tmp_path, monkeypatch):
    model = synth.Model(base_url=serve(lambda _: "It is so.").url, input_price=1e4, output_price=0)
    options = {"model": model, "out": tmp_path / "run"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, 3, KeyboardInterrupt)
        synth.run(recipe, input=prompts(2), **options)
    assert statuses(tmp_path / "run") == ["interrupted", "done", "interrupted", "not reached"]
    text = words(synth.run(recipe, input=prompts(2), **options))
    assert re.search(r"one: answer mock 2 20 10 \S+ 0.20", text) and "Funnel" in text
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, 0, KeyboardInterrupt)
        synth.run(recipe, input=prompts(3), **options)
    assert statuses(tmp_path / "run") == ["interrupted", "interrupted", "stale", "stale"]
    assert "by its last step" not in words(tmp_path / "run")


def test_ctrl_c_is_no_failure(tmp_path, monkeypatch):
    stop_at(monkeypatch, 0, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        synth.dedup(prompts(1), out=tmp_path)
    assert synth.Run(tmp_path).manifest.status == "interrupted"


def funnels_add_up(run):
    page, found = source(run), 0
    for funnel in re.findall(r'id="funnel-\d+".*?</section>', page, re.S):
        rows = re.findall(r'<span title="([^"]*)".*?<span class="number">([\d,]+)<', funnel, re.S)
        first, *parts = (int(size) * (-1 if "Restored" in name else 1) for name, size in rows)
        assert first == sum(parts)
        found += 1
    for row in re.findall(r'<tr>\s*<td><a href="#run.*?</tr>', page, re.S):
        candidates, *parts = map(int, re.findall(r'"number">(\d+)<', row)[:4])
        assert candidates == sum(parts)
    return found


@pytest.mark.slow
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 25),
    st.sampled_from([KeyboardInterrupt, synth.StoppedEarly("Stop."), synth.SynthError("Bad.")]),
    st.booleans(),
    st.lists(st.sampled_from(["accept", "reject"]), max_size=8),
)
def test_every_funnel_adds_up(recipe, serve, tmp_path_factory, count, error, is_rerun, verdicts):
    server = serve(lambda body: "" if "ccc" in str(body) else "It is so.")
    options = {
        "model": synth.Model(base_url=server.url),
        "out": (out := tmp_path_factory.mktemp("run")),
    }
    if is_rerun:
        synth.run(recipe, input=prompts(4), **options)
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.suppress(KeyboardInterrupt, synth.SynthError),
    ):
        stop_at(patch, count, error)
        synth.run(recipe, input=prompts(7), set={"two.n": 4}, **options)
    for file in sorted(out.rglob("*.jsonl")):
        ids = re.findall('"id":"([^"]+)"', file.read_text())
        for id, verdict in zip(ids, verdicts, strict=False):
            append_decision(file.parent, Decision(id=id, verdict=verdict))
    assert funnels_add_up(out) or not (is_rerun or count > 6)


@pytest.mark.slow
def test_a_killed_run_shows_what_it_spent(recipe, serve, tmp_path):
    server, seeds = serve(slowly(lambda _: "It is so.", 0.2)), tmp_path / "seeds.json"
    seeds.write_text(json.dumps(prompts(8)))
    command = [
        sys.executable,
        "-m",
        "synth",
        "run",
        recipe,
        "--input",
        seeds,
        "--out",
        tmp_path / "run",
    ]
    with subprocess.Popen([*command, "--base-url", server.url, "--concurrency", "1"]) as process:
        while len(server.requests) < 5 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert statuses(tmp_path / "run") == ["killed", "killed", "not reached", "not reached"]
    requests = re.search(r"one: answer mock (\d) ", text := words(tmp_path / "run"))[1]
    assert f"Total {requests} {requests}0 " in text and requests in "34"
    funnels_add_up(tmp_path / "run")


def test_shares_are_of_all_and_a_score_stays_on_its_side(make_run):
    rows = [Example.of("请写一首关于秋天的短诗。", "好。", kind="poem", score=4)]
    rows += [Example.of(f"Write poem number {n} for me.", "Yes.", score=5) for n in range(3)]
    low = Rejection(stage="s", reason="low_score", record=Example.of("Q", "A", score=2.998))
    run = make_run(*rows, low)
    text = words(run)
    assert "Language en 75.0% zh 25.0%" in text and "Kind (none) 75.0% poem 25.0%" in text
    assert "Score min 2.99 " in text


def test_dropped_personal_data_is_masked(tmp_path):
    run = synth.filter([{"prompt": "Who?", "output": "Write to ann.lee@gmail.com."}], out=tmp_path)
    assert run.rejected == 1 and "ann.lee@" not in source(run)


@pytest.mark.slow
def test_names_are_whole_on_a_phone(page, make_run):
    run = make_run(Rejection(stage="s", reason="character_repetition_ratio"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(synth.report(run).path.as_uri())
    cut = "[...document.querySelectorAll('.row > span')].filter(x => x.scrollWidth > x.clientWidth)"
    assert page.evaluate(f"{cut}.length") == 0
    assert "commonest runs of characters" in page.locator("#funnel-1").inner_text()
