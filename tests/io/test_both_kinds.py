"""Runs and files that hold both documents and examples."""

import json

import pytest

import synth
from synth import Document, Example, Message
from synth.io.any_records import read_records
from synth.io.runs.decisions import Decision, append_decision
from synth.io.runs.folder import open_run

CALL = {"type": "function", "function": {"name": "look", "arguments": {"at": 1}}}


def written(folder, records):
    with open_run(folder, "mix", {}) as run:
        for number, record in enumerate(records):
            run.keep(record.model_copy(update={"id": f"r{number}"}))
    return folder


@pytest.fixture
def both(tmp_path):
    return written(tmp_path / "both", [Document(text="Tea is hot."), Example.of("Why?", "So.")])


@pytest.mark.slow
@pytest.mark.parametrize("order", ["DC", "CD", "DT", "dcDT"])
def test_the_other_kind_may_come_late(tmp_path, order):
    datasets = pytest.importorskip("datasets")
    long, tool = "word " * 4000, Example.of("Look.")
    tool.messages.append(Message(role="assistant", content="", tool_calls=[CALL]))
    kinds = {"D": [Document(text=long)] * 800, "C": [Example.of(long, "A")] * 800, "T": [tool]}
    kinds |= {"d": [Document(text="Short.")], "c": [Example.of("Q", "A")]}
    records = [record for letter in order for record in kinds[letter]]
    file = written(tmp_path / "run", records) / "data.jsonl"
    rows = datasets.load_dataset("json", data_files=str(file), cache_dir=tmp_path / "cache")[
        "train"
    ]
    for row, record in zip(rows, records, strict=True):
        assert {key: row[key] for key in record.content()} == record.content()
    for source in (file, file.parent):
        assert [one.content() for one in read_records(source)] == [r.content() for r in records]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("nulls", [{}, {"text": None, "question": None, "answer": None}])
def test_each_row_of_a_users_file_is_read_as_what_it_is(tmp_path, first, nulls):
    kinds = [({"text": "Tea."}, Document), ({"question": "Why?", "answer": "So."}, Example)]
    rows = [kinds[first]] * 30 + [kinds[1 - first]]
    (file := tmp_path / "in.jsonl").write_text("\n".join(json.dumps(nulls | r) for r, _ in rows))
    assert [type(record) for record in read_records(file)] == [kind for _, kind in rows]


@pytest.mark.parametrize("name", ["", "data.jsonl"])
@pytest.mark.parametrize("command", ["filter", "dedup", "export --format messages", "clean"])
def test_a_command_of_one_kind_refuses_both(cli, both, tmp_path, command, name):
    status, _, error = cli(*command.split(), both / name, "--out", tmp_path / "out.jsonl")
    assert status == 2 and "both examples and documents" in error


def test_in_a_loose_file_the_other_kind_is_rejected_by_name(both, tmp_path):
    (file := tmp_path / "loose.jsonl").write_bytes((both / "data.jsonl").read_bytes())
    (drop,) = synth.dedup(file, out=tmp_path / "chats").rejections()
    assert "it is a document" in drop.detail
    drops = synth.clean(file, out=tmp_path / "texts", workers=1).rejections()
    assert any("It is a chat" in drop.detail for drop in drops)


def test_review_decisions_apply_to_both_kinds(both):
    append_decision(both, Decision(id="r0", verdict="accept", text="Tea is cold."))
    append_decision(both, Decision(id="r1", verdict="reject"))
    assert [record.text for record in read_records(both)] == ["Tea is cold."]
    assert "edited 1, rejected 1" in str(synth.Run(both))
