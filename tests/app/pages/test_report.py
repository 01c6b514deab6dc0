import html
import json
import re
from collections import Counter

import pytest
import scripted_model
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth import Example, Rejection, Run
from synth.app.reporting import charts, diversity, survey
from synth.app.reporting.figures import difference, measure_chart
from synth.text.rouge_pool import rouge_l


def source(run, **options):
    return synth.report(run, **options).path.read_text("utf-8")


def words(run):
    body = source(run).partition("<main>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def test_a_generate_run_shows_its_funnel_yield_and_cost(serve, tmp_path):
    url = serve(scripted_model.self_instruct).url
    model = synth.Model(base_url=url, input_price=100, output_price=200)
    run = synth.generate("self-instruct", out=tmp_path / "run", n=30, model=model)
    text, usage = words(run), run.manifest.usage
    assert f"duplicate {run.manifest.counts.reasons['duplicate']} " in text
    assert f"{round(usage.tokens / 30)} per kept record" in text
    assert f"{usage.cost / 30 * 1000:.2f} per 1,000 kept" in text
    assert "classify mock" in text and "Share kept, over time" in text


def test_each_reason_is_explained_by_the_catalog_or_by_a_steps_plug_in(make_run):
    drops = [Rejection(stage="s", reason=reason) for reason in ("echo", "no_rhyme", "unexplained")]
    run = make_run(*drops)
    make_run(name="run/steps/poems", stats={"rules": {"no_rhyme": "It does not <rhyme>."}})
    text = words(run)
    assert "echo 1 33.3% The answer is the question again, or opens with all of it." in text
    assert "no_rhyme 1 33.3% It does not <rhyme>." in text
    assert "unexplained 1 33.3% Kept 0" in text


def test_the_funnel_adds_up_with_review_decisions(make_run, decide):
    rows = [Example.of(f"Write {i}", "A", score=5) for i in range(6)]
    low = [
        Example(id=f"low{i}", **Example.of("Q", "A", score=i).model_dump(exclude={"id"}))
        for i in (1, 2, 3)
    ]
    drops = [Rejection(stage="judge", reason="low_score", record=record) for record in low]
    run = make_run(*rows, *drops, unused=[Example.of("Spare", "A")])
    for id, verdict in [(rows[0].id, "reject"), (rows[1].id, "reject"), ("low3", "accept")]:
        decide(run, id, verdict)
    text = words(run)
    assert "Candidates 10 100.0% low_score 3 30.0%" in text
    assert "Not needed 1 10.0% Rejected in review 2 20.0% Restored in review 1 10.0% Kept 5" in text
    assert "Score min 1 · median 5" in text and "write 80.0%" in text


def test_a_sample_is_seeded_and_declared(make_run, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE", 20)
    run = make_run(*(Example.of(f"Question {i}", "x" * (i + 1)) for i in range(200)))
    assert source(run) == source(run) != source(run, seed=1).replace("seed 1", "seed 0")
    assert "sample of 20 of the 200" in words(run)
    assert "min 1 · median 100 · p90 180 · max 200" in words(run)  # lengths are never sampled


def test_size_is_bounded_whatever_the_run_holds(make_run):
    huge = Example.of("问" * 20_000, "答" * 20_000)
    drops = [
        Rejection(stage="s", reason=f"r{i}", detail="d" * 9000, record=huge) for i in range(99)
    ]
    run = make_run(huge, *drops)
    assert len(source(run).encode()) < 500_000
    assert "other reasons 39 " in words(run)


@pytest.mark.slow
def test_a_clean_run_shows_limits_and_changes(tmp_path):
    pytest.importorskip("fasttext")
    text = "The valley road is closed in winter, so write to ann@corp.org before you set out. " * 2
    (tmp_path / "a.txt").write_text(text.replace("road", "ro\u200bad"), "utf-8")
    (tmp_path / "b.txt").write_text("#$%& " * 40)
    run = synth.clean(tmp_path / "*.txt", out=tmp_path / "run", workers=1)
    page = source(run)
    assert "<ins>[EMAIL]</ins>" in page and "ann@corp.org" not in page
    assert "<del>‹U+200B›</del>" in page
    assert re.search(r'<text class="limit"[^>]*>(min|max) ', page)


def test_an_encode_run_shows_its_mask(make_run, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(["a"], special_tokens=["<|im_start|>", "<|im_end|>"])
    backend.save(str(tmp_path / "tokenizer.json"))
    options = {"tokenizer": tmp_path / "tokenizer.json", "chat_template": "chatml"}
    run = synth.encode(make_run(Example.of("问题", "回答")), out=tmp_path / "tokens", **options)
    assert re.findall("<mark>(.*?)</mark>", source(run)) == ["回答&lt;|im_end|&gt;"]
    assert "Rows, in tokens" in words(run)


def test_a_table_run_shows_its_findings(serve, tmp_path):
    (tmp_path / "t.csv").write_text("name,city\nAnn,Oslo\nBob,Osxo\n")
    model = synth.Model(base_url=serve(lambda body: "Yes").url)
    run = synth.table_errors(tmp_path / "t.csv", out=tmp_path / "run", model=model)
    assert "Osxo" in words(run) and "Confidence" in words(run)


def test_a_recipe_shows_each_step_in_order(make_run, tmp_path):
    rows = make_run(*(Example.of(f"Name {n} colours.", "Red and blue.") for n in ["two", "two"]))
    recipe = {"steps": [{"command": "filter"}, {"command": "dedup"}]}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    run = synth.run(tmp_path / "recipe.yaml", out=tmp_path / "outer", input=rows)
    assert re.findall(r"<h1>(\w+)", source(run)) == ["outer", "filter", "dedup"]


def test_a_training_curve_and_an_empty_run(make_run):
    stats = {"training_loss": [[1, 2.5], [2, 1.5]], "loss_before": 2.4, "loss_after": 1.6}
    text = words(make_run(command="train", stats=stats))
    assert "Training loss" in text and "1.6 2.4 before training" in text
    assert "Diversity" not in text and "Funnel" not in text


def test_out_never_overwrites_data_and_damage_is_named(make_run, cli):
    run = make_run(Example.of("Q", "A"))
    assert cli("report", run, "--out", run / "data.jsonl")[0] == 2
    assert len(list(Run(run).records())) == 1
    (run / "rejected.jsonl").write_text("{")
    assert "rejected.jsonl, line 1, is damaged" in cli("report", run)[2]


@given(st.lists(st.text("ab c退货", min_size=1, max_size=12).filter(str.strip), min_size=2))
def test_nearest_rouge_agrees_with_the_pools_score(texts):
    expected = [
        max(rouge_l(one, other) for j, other in enumerate(texts) if i != j)
        for i, one in enumerate(texts)
    ]
    assert diversity.nearest_rouge(texts).scores == pytest.approx(expected, abs=1e-3)


def test_verbs_and_ngrams():
    prompts = ["Please write a poem.", "Given a list, sort it.", "请把这句话翻译成英文", "Hello"]
    assert diversity.leading_verbs(prompts) == {"write": 1, "sort": 1, "翻译": 1, "": 1}
    assert diversity.distinct_ngrams(["a b a b", "a"], (1, 2, 5)) == [2 / 5, 2 / 3, 0]


@given(st.lists(st.integers(0, 10**7), min_size=1))
def test_a_histogram_loses_no_value(values):
    bars = charts.distribution("", Counter(values)).bars
    assert sum(int(bar.title.split(": ")[1]) for bar in bars) == len(values)
    assert all(bar.x + bar.width <= 100 and bar.kept <= 100.001 for bar in bars)


def test_a_measure_is_coloured_by_its_limits():
    measure = {"name": "m", "lang": "en", "min": 2, "max": 5, "edges": [1, 2, 3], "counts": [4, 6]}
    chart = measure_chart(measure | {"dropped": [4, 0]})
    assert [(bar.kept > 0, bar.rejected > 0) for bar in chart.bars] == [
        (False, True),
        (True, False),
    ]
    assert [(round(x), label) for x, label in chart.limits] == [(25, "min 2"), (100, "max 5")]


@given(st.text("ab ", max_size=40), st.text("ab ", max_size=40))
def test_a_difference_shows_both_texts_whole(before, after):
    old, new = difference(before, after)
    assert ["".join(text for text, _ in side) for side in (old, new)] == [before, after]
    assert [text for text, differs in old if not differs] == [t for t, d in new if not d]
