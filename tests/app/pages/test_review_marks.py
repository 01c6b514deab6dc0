"""Weights, KTO labels and pairs on the review page."""

import json

import pytest
from app.pages.test_reviewed_run import act, listed, opened

import synth
from synth import Example, Message, Rejection, Run, SynthError
from synth.io.runs.review_notes import decisions_hash
from synth.io.runs.run_records import Place

expect = pytest.importorskip("playwright.sync_api").expect


def pair(chosen, rejected):
    row = Example.of("Q", chosen)
    row.rejected = [Message(role="assistant", content=rejected)]
    return row


@pytest.mark.slow
def test_a_turns_weight_is_shown_and_changed(page, make_run, launch):
    row = Example.of("Q", "Wrong")
    row.messages[1].weight = 0
    row.messages += Example.of("Again", "Right").messages
    page.goto(launch(run := make_run(row)).address)
    untrained = page.locator("#record .card", has_text="not trained")
    expect(untrained).to_contain_text("Wrong")
    page.keyboard.press("e")
    first, second = (page.get_by_label("Train on this turn").nth(at) for at in (0, 1))
    first.check(), second.uncheck()
    page.keyboard.press("Escape")
    expect(page.locator("#message")).to_contain_text("not saved")
    page.locator("#save").click()
    expect(untrained).to_contain_text("Right")
    assert [turn.weight for turn in next(Run(run).records()).messages] == [1, 1, 1, 0]


@pytest.mark.slow
def test_a_bad_answer_that_is_rewritten_can_be_marked_as_good(page, launch, tmp_path):
    rows = [{"prompt": "What is 2 + 2?", "completion": "Five.", "label": False}]
    run = synth.dedup(rows, out=tmp_path / "run")
    page.goto(launch(run.path).address)
    expect(page.locator("#record .badge")).to_have_text("bad answer")
    page.keyboard.press("e")
    page.locator("textarea:focus").fill("Four.")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#message")).to_contain_text("still marked as bad")
    page.keyboard.press("e")
    page.get_by_label("This is a good answer").check()
    page.keyboard.press("Control+Enter")
    expect(page.locator("#record .badge")).to_have_text("good answer")
    row = json.loads(synth.export(run, format="kto", out=tmp_path / "kto.jsonl").path.read_text())
    assert (row["completion"][0]["content"], row["label"]) == ("Four.", True)
    assert next(run.records()).meta.extra == {"desirable": True, "edited": True}


def test_a_pair_with_equal_answers_is_neither_written_nor_restored(make_run):
    drop = Rejection(stage="filter", reason="same_answers", record=pair("Same", "Same"))
    reviewed = opened(run := make_run(pair("Good", "Bad"), drop))
    (kept,), (dropped,) = listed(reviewed), listed(reviewed, "dropped")
    for card, texts in ((kept, ["Q", "Good", " Good\n"]), (dropped, None)):
        with pytest.raises(SynthError, match="two answers are the same"):
            act(reviewed, card, "accept", texts)
    assert not (run / "review.jsonl").exists()
    assert act(reviewed, dropped, "accept", ["Q", "Same", "Worse"])["status"] == "restored"


def test_a_swap_is_called_one_until_it_is_edited_or_swapped_back(make_run):
    reviewed = opened(run := make_run(pair("Bad", "Good")))
    (card,) = listed(reviewed)

    def swap():
        return reviewed.decide(card["id"], Place(**card["place"]), "accept", swap=True)["status"]

    assert swap() == listed(opened(run))[0]["status"] == "swapped"
    assert "In review: swapped 1." in str(Run(run))
    assert reviewed.state()["views"]["undecided"] == 0
    assert [swap(), swap()] == ["accepted", "swapped"]
    assert act(reviewed, card, "accept", ["Q", "Best", "Bad"])["status"] == "edited"


@pytest.mark.slow
def test_a_swap_does_not_restore_a_dropped_pair(page, make_run, launch):
    run = make_run(Rejection(stage="filter", reason="pii", record=pair("A", "B")))
    page.goto(launch(run).address + "#view=dropped")
    expect(page.locator(".side.chosen")).to_contain_text("A")
    expect(page.locator("#swap")).to_be_disabled()
    page.keyboard.type("as")
    expect(page.locator(".side.chosen")).to_contain_text("B")


def test_an_earlier_releases_decisions_keep_their_hash(make_run, decide):
    """Or its recipes would all be said to need a rerun."""
    decide(run := make_run(), "a", "reject")
    assert decisions_hash(run) == "66bb729130d1030c"
