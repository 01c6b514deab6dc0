import json

import pytest

import synth
from synth import Document, Example, Rejection, Run, SynthError
from synth.core.records import digest
from synth.io.runs.decisions import Decision, append_decision, read_decisions
from synth.io.sources.paths import fingerprint


def pair(word, **extra):
    return Example.of(f"Ask {word}", f"Say {word}", **extra)


def id_of(record):
    return digest(record.content())


def dropped(record):
    return Rejection(stage="filter", reason="low_score", record=record)


def answers(run):
    return [record.answer for record in Run(run).records()]


@pytest.fixture
def reviewed(make_run, decide):
    run = make_run(pair("a"), pair("b"), pair("c"), dropped(pair("d")), unused=[pair("e")])
    decide(run, id_of(pair("a")), "reject")
    decide(run, id_of(pair("b")), "accept", **Example.of("Ask b", "改过").content())
    decide(run, id_of(pair("d")), "accept")
    decide(run, id_of(pair("e")), "accept")
    return run


@pytest.mark.parametrize("name", ["", "data.jsonl"])
def test_decisions_apply_to_a_run_and_to_its_data_file(reviewed, cli, tmp_path, name):
    out = tmp_path / "out.jsonl"
    assert cli("export", reviewed / name, "--format", "alpaca", "--out", out)[0] == 0
    outputs = [json.loads(line)["output"] for line in out.read_text("utf-8").splitlines()]
    assert outputs == ["改过", "Say c", "Say e", "Say d"]


def test_an_edit_keeps_the_id_and_says_that_it_is_one(reviewed):
    edited, untouched, restored, _ = Run(reviewed).records()
    assert (edited.id, edited.meta.extra) == (id_of(pair("b")), {"edited": True})
    assert (untouched.meta.extra, restored.meta.extra) == ({}, {"restored": True})


def test_the_last_decision_wins_and_changes_the_fingerprint(reviewed, decide):
    before = fingerprint(reviewed / "data.jsonl")
    decide(reviewed, id_of(pair("a")), "clear")
    assert answers(reviewed)[0] == "Say a"
    assert fingerprint(reviewed / "data.jsonl") != before


def test_decisions_follow_their_records_through_a_rerun(reviewed, make_run):
    make_run(pair("d"), pair("new"), pair("a"), dropped(pair("b")), pair("e"))
    assert answers(reviewed) == ["Say d", "Say new", "Say e", "改过"]


def test_decisions_without_a_record_are_reported(reviewed, make_run, cli, caplog):
    make_run(pair("a"), pair("c"))
    note = f"whose record is gone from {reviewed}: 3."
    assert answers(reviewed) == ["Say c"]
    assert note in caplog.text
    assert note in str(Run(reviewed))
    assert note in cli("report", reviewed)[1]
    assert id_of(pair("d")) in (reviewed / "report.html").read_text("utf-8")


def test_accepting_a_record_does_not_restore_its_dropped_copy(make_run, decide):
    run = make_run(pair("a"), dropped(pair("a")), dropped(pair("b")), dropped(pair("b")))
    decide(run, id_of(pair("a")), "accept")
    decide(run, id_of(pair("b")), "accept")
    assert answers(run) == ["Say a", "Say b"]


def test_an_edited_prompt_is_not_exported_in_its_old_parts(make_run, decide, tmp_path):
    old = Example.of("Add\n\n1 and 1", "2", instruction="Add", input="1 and 1")
    run = make_run(old)
    decide(run, old.id, "accept", **Example.of("Double 1", "2").content())
    synth.export(run, format="alpaca", out=tmp_path / "out.json")
    (row,) = json.loads((tmp_path / "out.json").read_text())
    assert (row["instruction"], row["input"]) == ("Double 1", "")


def test_a_document_is_edited(make_run, decide):
    run = make_run(Document(id="one", text="Old"))
    decide(run, "one", "accept", text="New")
    assert [document.text for document in Run(run).records()] == ["New"]


def test_a_write_cut_at_any_byte_loses_no_other_decision(tmp_path):
    whole = '{"id":"b","verdict":"accept","text":"改\\n"}'.encode()
    for size in range(len(whole) + 1):
        first = b'\xef\xbb\xbf{"id": "a", "verdict": "reject"}\r\n\r\n'
        (tmp_path / "review.jsonl").write_bytes(first + whole[:size])
        saved = ["a", "b"] if size == len(whole) else ["a"]
        assert list(read_decisions(tmp_path)) == saved
        append_decision(tmp_path, Decision(id="c", verdict="accept"))
        assert list(read_decisions(tmp_path)) == [*saved, "c"]


def test_a_bad_decision_is_an_error_with_its_line(reviewed, decide):
    decide(reviewed, "x", "maybe")
    with pytest.raises(SynthError, match=r"review\.jsonl, line 5"):
        answers(reviewed)
