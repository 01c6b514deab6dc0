"""A person's verdicts and corrections on an evaluation, and the scores that follow them."""

import json

import pytest
from mock_server import last

import synth
from synth import Example
from synth.app.reviewing.reviewed_run import ReviewedRun
from synth.io.runs.run_records import Place

SAID = {"Who?": "Anne Kern", "Where?": "In Rye.", "When?": "In 1990.", "Which?": "B"}
ROWS = [
    {"question": "Who?", "answer": "Emily Kern"},
    {"question": "Where?", "answer": "It is in Ely.", "short_answer": "Ely"},
    {"question": "When?", "answer": "1990"},
    {"question": "Which?", "choices": ["tin", "zinc"], "answer": 0},
]


@pytest.fixture
def evaluate(serve, tmp_path):
    said = dict(SAID)
    server = serve(lambda body: said[last(body).split()[0]])
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, ROWS)))

    def run(changed=(), **options):
        said.update(changed)
        model = synth.Model(base_url=server.url)
        return synth.evaluate(tmp_path / "test.jsonl", model=model, out=tmp_path / "run", **options)

    return run


def score(folder):
    stats = synth.Run(folder).manifest.stats
    return stats["scores"]["mock"]["reference"], stats["undecided"]["mock"]["reference"]


def decide(reviewed, at, verdict="accept", **more):
    reviewed.refresh()
    card = reviewed.page("kept")["cards"][at]
    return reviewed.decide(card["id"], Place(**card["place"]), verdict, **more)


def test_the_score_follows_marks_corrections_and_rejections(evaluate):
    reviewed = ReviewedRun(folder := evaluate().path)
    reviewed.refresh()
    assert score(folder) == (1 / 3, 1)
    assert [x["answers"][0]["text"] for x in reviewed.page("undecided")["cards"]] == ["Anne Kern"]
    assert decide(reviewed, 0, marks={"mock": True})["answers"][0]["mark"] == "right"
    assert (score(folder), reviewed.state()["views"]["undecided"]) == ((2 / 4, 0), 0)
    decide(reviewed, 1, texts=["Where?", "Rye"])
    decide(reviewed, 3, texts=["Which?", "B"])
    assert score(folder) == (1, 0) and "scores 100%" in reviewed.state()["scores"]
    decide(reviewed, 2, marks={"mock": False})
    assert score(folder) == score(evaluate().path) == (3 / 4, 0)
    assert str(synth.Run(folder)).count("mock scores") == 1
    assert "mock scores 75%" in synth.report(folder).path.read_text("utf-8")
    decide(reviewed, 2, "reject")
    assert score(folder) == (1, 0)
    reviewed.undo()
    decide(reviewed, 0, "clear")
    assert score(folder) == (2 / 3, 1)


def test_a_mark_does_not_pass_to_another_answer(evaluate):
    decide(ReviewedRun(evaluate().path), 0, marks={"mock": True})
    run = evaluate({"Who?": "Nobody."}, system="Be brief.", update=True)
    assert score(run.path) == (1 / 4, 0)


def test_the_question_cannot_be_changed_under_its_answers(evaluate):
    with pytest.raises(synth.SynthError, match="Correct only its reference"):
        decide(ReviewedRun(evaluate().path), 2, texts=["Since when?", "1990"])


def test_an_edited_answer_loses_its_short_answer_and_an_edited_question_does_not(make_run):
    rows = [Example.of(f"Where is {x}?", "It is in Ely.", short_answer="Ely") for x in "ab"]
    reviewed = ReviewedRun(folder := make_run(*rows))
    decide(reviewed, 0, texts=["Where is a?", "It is in Rye."])
    decide(reviewed, 1, texts=["Where lies b?", "It is in Ely."])
    assert [x.meta.extra.get("short_answer") for x in synth.Run(folder).records()] == [None, "Ely"]


def test_a_correction_can_make_a_question_unanswerable_or_give_it_an_answer(serve, tmp_path):
    rows = [{"question": "Whose cat?", "unanswerable": True}, *ROWS[:1]]
    server = serve(lambda body: "Tom's." if "cat" in last(body) else "I don't know.")
    run = synth.evaluate(rows, model=synth.Model(base_url=server.url), out=tmp_path / "run")
    reviewed = ReviewedRun(run.path)
    decide(reviewed, 0, texts=["Whose cat?", "Tom"])
    decide(reviewed, 1, texts=["Who?", "The passage does not say."])
    scores = synth.Run(run.path).manifest.stats["scores"]["mock"]
    assert (scores["reference"], scores["declines"]) == (1, 1)
