"""A decision falls on its own record, outlives what happens around it, and reaches the output."""

import json

import pytest
from app.pages.test_reviewed_run import act, firsts, listed, opened

import synth
from synth import Document, Example, Message, Rejection, Run, SynthError
from synth.core.records import Meta, digest
from synth.io.runs.run_records import Place


def scan(name):
    record = Document(text="", meta=Meta(source=name))
    return Rejection(stage="read", reason="needs_ocr", record=record)


def asked_of(passage):
    question = Example.of("When did it open?", passage=passage)
    question.meta.parent = passage
    return Rejection(stage="self-qa", reason="no_subject", record=question)


def test_each_drop_has_an_id_of_its_own(make_run):
    run = make_run(Document(text="Kept"), scan("a.pdf"), scan("b.pdf"), scan("b.pdf"))
    reviewed = opened(run)
    cards = listed(reviewed, "dropped")
    assert len({card["id"] for card in cards}) == 3
    with pytest.raises(SynthError, match="has no text"):
        act(reviewed, cards[1], "accept")
    act(reviewed, cards[1], "accept", ["Typed in"])
    assert [card["status"] for card in listed(opened(run), "dropped")] == ["", "restored", ""]
    assert [(x.text, x.meta.source) for x in Run(run).records()][1:] == [("Typed in", "b.pdf")]


def test_an_answer_stays_with_its_passage(make_run):
    run = make_run(asked_of("the bridge"), asked_of("the mill"), command="generate")
    reviewed = opened(run)
    act(reviewed, listed(reviewed, "dropped")[1], "accept", ["When did the mill open?", "1850."])
    make_run(asked_of("the dam"), asked_of("the bridge"), asked_of("the mill"), command="generate")
    assert [x.meta.extra["passage"] for x in Run(run).records()] == ["the mill"]


def test_a_drops_decision_holds_under_its_old_id_and_once_it_is_kept(make_run, decide):
    def drop(text):
        return Rejection(stage="s", reason="loop", record=Example.of(text, "A"))

    run = make_run(drop("Old"), drop("New"))
    decide(run, digest(Example.of("Old", "A").content()), "accept")
    reviewed = opened(run)
    old, new = listed(reviewed, "dropped")
    act(reviewed, new, "accept", ["New", "Edited"])
    assert (old["status"], len(list(Run(run).records()))) == ("restored", 2)
    act(reviewed, old, "reject")
    make_run(drop("Old"), Example.of("New", "A"))
    assert [x.answer for x in Run(run).records()] == ["Edited"]


def test_decisions_on_a_recipes_folder_reach_its_training_file(tmp_path):
    rows = [{"prompt": f"Name {x}.", "output": "Here it is."} for x in ("a tree", "one big fish")]
    rows += [{"prompt": "Give me some old song.", "output": "I'm sorry, but I cannot help."}]
    file = tmp_path / "train.jsonl"
    steps = [{"command": "filter"}, {"command": "dedup"}]
    steps += [{"command": "export", "format": "alpaca", "out": str(file)}]
    (recipe := tmp_path / "recipe.yaml").write_text(json.dumps({"steps": steps}))

    def rerun():
        run = synth.run(recipe, input=rows, out=tmp_path / "run")
        outputs = [json.loads(line)["output"] for line in file.read_text().splitlines()]
        assert sorted(outputs) == sorted(x.answer for x in run.records())
        assert "Run its recipe again" not in str(run) and "is gone" not in str(run)
        return outputs

    rerun()
    reviewed = opened(tmp_path / "run")
    (tree, fish), (song,) = listed(reviewed), listed(reviewed, "dropped")
    act(reviewed, tree, "reject")
    act(reviewed, fish, "accept", ["Name one big fish.", "A carp."])
    act(reviewed, song, "accept", ["Give me some old song.", "Greensleeves."])
    exported = synth.export(tmp_path / "run/steps/dedup", format="alpaca", out=tmp_path / "o.json")
    assert "Run its recipe again" in str(exported)
    assert rerun() == rerun() == ["A carp.", "Greensleeves."]
    assert "restored in review and passed on: 1." in str(Run(tmp_path / "run"))
    reviewed.refresh()
    for card in listed(reviewed, "decided"):
        act(reviewed, card, "clear")
    assert rerun() == ["Here it is."] * 2


def test_rejecting_a_restored_record_keeps_its_edit(make_run):
    run = make_run(Rejection(stage="s", reason="loop", record=Example.of("Q", "A")))
    reviewed = opened(run)
    (card,) = listed(reviewed, "dropped")
    act(reviewed, card, "accept", ["Q", "Typed"])
    act(reviewed, card, "reject")
    assert not list(Run(run).records())
    act(reviewed, card, "accept")
    assert [x.answer for x in Run(run).records()] == ["Typed"]


@pytest.mark.parametrize("is_gone", [False, True])
def test_an_edit_is_saved_though_a_rerun_came_between(make_run, is_gone):
    reviewed = opened(run := make_run(Example.of("Q", "A")))
    (card,) = listed(reviewed)
    make_run(Example.of("A new first row", "B"), *[Example.of("Q", "A")] * (not is_gone))
    reviewed.refresh()
    assert act(reviewed, card, "accept", ["Q", "Typed"])["status"] == (
        "gone" if is_gone else "edited"
    )
    make_run(Example.of("Q", "A"))
    assert [x.answer for x in Run(run).records()] == ["Typed"]


def test_changing_decisions_under_decided_skips_none(make_run):
    reviewed = opened(make_run(*(Example.of(f"Row {n}", "A") for n in range(120))))
    for card in listed(reviewed):
        act(reviewed, card, "accept")
    seen, after = [], 0
    while after is not None:
        page = reviewed.page("decided", after=after)
        for at, card in enumerate(page["cards"]):
            act(reviewed, card, "reject" if at % 2 else "clear")
        seen, after = seen + firsts(page["cards"]), page["next"]
    assert seen == [f"Row {n}" for n in range(120)]


def test_a_cleaning_run_is_exported(make_run, decide, cli, tmp_path):
    run = make_run(Document(id="a", text="Old"), Document(id="b", text="Spam"), command="clean")
    decide(run, "a", "accept", text="新的"), decide(run, "b", "reject")
    assert cli("export", run, "--format", "text", "--out", tmp_path / "out.jsonl")[0] == 0
    assert (tmp_path / "out.jsonl").read_text("utf-8") == '{"text":"新的"}\n'


def calling(text):
    call = {"type": "function", "function": {"name": "f", "arguments": {"city": "Oslo"}}}
    turn = Message(role="assistant", content=text, tool_calls=[call])
    return Example(
        messages=[Message(role="user", content="Q"), turn], meta=Meta(extra={"id": "T-17"})
    )


def test_a_turn_with_a_call_needs_no_text(make_run):
    reviewed = opened(run := make_run(calling("Let me see.")))
    act(reviewed, listed(reviewed)[0], "accept", ["Q", "", "the call"])
    assert next(Run(run).records()).messages[1] == calling("").messages[1]


def test_an_unused_record_can_be_rejected(make_run):
    run = make_run(Example.of("Q", "A"), unused=[Example.of("Spare", "A")])
    reviewed = opened(run)
    (card,) = listed(reviewed, "unused")
    assert reviewed.decide(card["id"], Place(**card["place"]), "reject")["status"] == "ruled out"
    assert reviewed.state()["result"] == 1
    make_run(Example.of("Q", "A"), Example.of("Spare", "A"))
    assert [x.prompt for x in Run(run).records()] == ["Q"]


@pytest.mark.parametrize("query", ["t-17", "city", "oslo"])
def test_own_ids_and_arguments_are_searched(make_run, query):
    (card,) = listed(opened(make_run(calling(""), Example.of("Other", "A"))), query=query)
    assert card["facts"]["your id"] == "T-17"
