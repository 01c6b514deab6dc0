"""Pairs and labels as records: read, passed on whole, and exported."""

import json

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth.app.reviewing.reviewed_run import ReviewedRun
from synth.core.records import Example, Message, sides_of, swapped
from synth.io.examples.example_reader import read_examples
from synth.io.examples.row_examples import examples_of
from synth.io.runs.flat_rows import flat_row
from synth.io.runs.jsonl_writer import JsonlWriter
from synth.io.runs.run_records import Place
from synth.io.sources.rows import Row


def said(role, text):
    return {"role": role, "content": text}


Q, GOOD, BAD = said("user", "Q"), said("assistant", "Good"), said("assistant", "Bad")
CALL = said("assistant", "") | {
    "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": {"a": 1}}}]
}
RESULT = said("tool", "7")


def one(row):
    (record,) = examples_of(Row(row, "file", "line 1"))
    return record


def texts(pair):
    return [[turn.content for turn in part] for part in sides_of(pair)]


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def rated(text, *ratings):
    notes = {f"aspect {at}": {"Rating": rating} for at, rating in enumerate(ratings)}
    return {"response": text, "annotations": notes, "overall_score": 10 if text == "Bad" else 1}


SHAPES = [
    {"prompt": "Q", "chosen": "Good", "rejected": "Bad"},
    {"Prompt": "Q", "Chosen": "Good", "REJECTED": "Bad"},
    {"prompt": [Q], "chosen": [GOOD], "rejected": [BAD]},
    {"chosen": [Q, GOOD], "rejected": [Q, BAD]},
    {"prompt": "Q", "chosen": [Q, GOOD], "rejected": [Q, BAD], "messages": [Q, GOOD]},
    {"prompt": "Q", "chosen": json.dumps([Q, GOOD]), "rejected": json.dumps([Q, BAD])},
    {"conversations": [Q], "chosen": GOOD, "rejected": {"from": "gpt", "value": "Bad"}},
    {"input": {"messages": [Q]}, "preferred_output": [GOOD], "non_preferred_output": [BAD]},
    {"chosen": "\n\nHuman: Q\n\nAssistant: Good", "rejected": "\n\nHuman: Q\n\nAssistant: Bad"},
    {"prompt": "\n\nHuman: Q\n\nAssistant:", "chosen": "Good", "rejected": "Bad"},
    {"messages": [Q, GOOD], "rejected_response": "Bad"},
    {"question": "Q", "response_chosen": "Good", "response_rejected": "Bad"},
    {"instruction": "Q", "completions": [rated("Bad", "1", "N/A"), rated("Good", "5", "4")]},
    {"instruction": "Q", "generations": ["Bad", "Good", "Fair"], "ratings": [1, 5, 3]},
    {"prompt": "Q", "answers": [{"answer": "Bad", "rank": 2}, {"answer": "Good", "rank": 1}]},
]


@pytest.mark.parametrize("row", SHAPES)
def test_each_shape_gives_the_same_pair(row):
    pair = one(row)
    assert texts(pair) == [["Q"], ["Good"], ["Bad"]]
    assert pair.id == one({"messages": [Q, GOOD]}).id  # as in the first release


def test_a_file_of_one_ranked_row_is_no_wrapper(tmp_path):
    (tmp_path / "one.json").write_text(json.dumps(SHAPES[-3]))
    assert [texts(x) for x in read_examples(tmp_path / "one.json")] == [[["Q"], ["Good"], ["Bad"]]]


def test_answers_that_look_like_flags_are_answers():
    assert texts(one({"prompt": "Q", "chosen": "1", "rejected": "0"}))[1:] == [["1"], ["0"]]
    assert texts(one({"prompt": "Q", "chosen": "True", "rejected": "False"}))[2] == ["False"]
    assert not one({"prompt": "Q", "response": "A", "rejected": "false"}).rejected


def test_a_pair_may_part_after_a_tool_result():
    pair = one({"prompt": [Q, CALL, RESULT], "chosen": [GOOD], "rejected": [BAD]})
    assert texts(pair) == [["Q", "", "7"], ["Good"], ["Bad"]]
    assert texts(swapped(pair)) == [["Q", "", "7"], ["Bad"], ["Good"]]


def test_chats_that_part_earlier_are_refused_by_name():
    found = one({"chosen": [Q, GOOD], "rejected": [said("user", "Other"), BAD]})
    assert found.reason == "malformed_row"
    assert "differ before their last answer" in found.detail


ENDINGS = st.sampled_from([[GOOD], [BAD], [CALL], [CALL, RESULT, GOOD], [CALL, RESULT, BAD]])


@given(st.sampled_from([[Q], [said("system", "S"), Q, BAD, Q]]), ENDINGS, ENDINGS)
def test_a_written_pair_reads_back_as_it_was(asked, chosen, rejected):
    pair = Example(id="x", messages=asked + chosen, rejected=rejected)
    for row in (pair.to_row(), flat_row(pair), pair.content()):
        assert one(row).content() == pair.content()
    assert swapped(swapped(pair)) == pair


def test_a_pair_that_first_comes_late_still_loads(tmp_path, monkeypatch):
    monkeypatch.setattr("synth.io.runs.jsonl_writer.TYPES_FIXED_AFTER", 3000)
    plain, pair = Example(messages=[Q, GOOD]), Example(messages=[Q, GOOD], rejected=[BAD])
    for name, early in (("plain", plain), ("pair", pair)):
        writer = JsonlWriter(path := tmp_path / f"{name}.jsonl")
        for record in [early] * 200 + [Example(messages=[Q, GOOD], rejected=[CALL])]:
            writer.write(record.to_row())
        writer.close()
        options = {"chunksize": 4000, "cache_dir": tmp_path, "split": "train"}
        loaded = datasets.load_dataset("json", data_files=str(path), **options)
        assert loaded[-1]["rejected"][0]["tool_calls"] == CALL["tool_calls"]
        assert next(read_examples(path)).content() == early.content()


def test_rules_see_both_answers_but_a_poor_one_is_no_fault(rows_file, tmp_path):
    ask = {"prompt": "What is the capital of France?", "chosen": "It is Paris."}
    source = rows_file(
        ask | {"rejected": "I'm sorry, but I cannot help with that."},
        ask | {"rejected": "Write to marie.dupont@gmail.com."},
        ask | {"rejected": "It is  Paris."},
        {"prompt": ask["prompt"], "completion": "I cannot help with that.", "label": False},
    )
    run = synth.filter(source, out=tmp_path / "run")
    assert [x.reason for x in run.rejections()] == ["pii", "same_answers"]
    assert [x.messages[-1].weight for x in run.records()] == [1, 0]


def test_pairs_and_labels_pass_whole_through_every_stage(rows_file, tmp_path):
    topics = ["tides", "bread flour", "old maps", "bees in winter", "a violin", "glass", "rust"]
    pairs = [{"prompt": x, "chosen": f"On {x}.", "rejected": "No.", "score": 1} for x in topics]
    labels = [
        {"prompt": x, "completion": f"It is {good}.", "label": good, "score": 1}
        for x in topics
        for good in (True, False)
    ]
    source = run = rows_file(*pairs, *labels)
    run = synth.dedup(run, out=tmp_path / "dedup")
    run = synth.mix([f"{run.path}:1"], out=tmp_path / "mix")
    run = synth.select(run, n=21, out=tmp_path / "select")
    synth.split(run, test=0.4, out=tmp_path / "split")
    sides = [list(synth.Run(tmp_path / "split/steps" / x).records()) for x in ("train", "test")]
    contents = [json.dumps(x.content()) for x in read_examples(source)]
    assert sorted(json.dumps(x.content()) for side in sides for x in side) == sorted(contents)
    assert not {x.prompt for x in sides[0]} & {x.prompt for x in sides[1]}
    synth.report(run)
    assert "Rejected answers" in (run.path / "report.html").read_text("utf-8")


def test_a_swap_in_review_reaches_the_export(rows_file, tmp_path):
    row = {"prompt": "Q", "chosen": "Bad", "rejected": "Good", "score_chosen": 2}
    run = synth.dedup(rows_file(row | {"score_rejected": 1}), out=tmp_path / "run")
    reviewed, (pair,) = ReviewedRun(run.path), run.records()
    reviewed.refresh()
    card = reviewed.decide(pair.id, Place("data.jsonl", 0), "accept", swap=True)
    assert [(x.get("side"), x["text"]) for x in card["turns"]] == [
        *((None, "Q"), ("chosen", "Good"), ("rejected", "Bad"))
    ]
    assert next(run.records()).meta.extra["score_chosen"] == 1
    reviewed.decide(pair.id, Place("data.jsonl", 0), "accept", ["Q", "Good", "Worse"])
    synth.export(run, format="dpo", out=tmp_path / "dpo.jsonl")
    assert lines(tmp_path / "dpo.jsonl") == [
        {"prompt": [Q], "chosen": [GOOD], "rejected": [said("assistant", "Worse")]}
    ]


def test_exports(rows_file, tmp_path):
    source = rows_file(SHAPES[-2], {"messages": [Q, BAD], "label": False})
    result = synth.export(source, format="dpo", all_pairs=True, out=tmp_path / "dpo.jsonl")
    assert result.reasons == {"no_pair": 1}
    assert [
        (x["chosen"][0]["content"], x["rejected"][0]["content"]) for x in lines(result.path)
    ] == [*(("Good", "Fair"), ("Good", "Bad"), ("Fair", "Bad"))]
    assert lines(tmp_path / "dpo.llamafactory.jsonl")[0] == {
        "conversations": [{"from": "human", "value": "Q"}],
        "chosen": {"from": "gpt", "value": "Good"},
        "rejected": {"from": "gpt", "value": "Fair"},
    }
    synth.export(source, format="kto", out=tmp_path / "kto.jsonl")
    assert lines(tmp_path / "kto.jsonl") == [
        {"prompt": [Q], "completion": [turn], "label": turn is GOOD} for turn in (GOOD, BAD, BAD)
    ]
    info = json.loads((tmp_path / "dataset_info.json").read_text())
    assert (info["dpo"]["ranking"], info["kto"]["columns"]["kto_tag"]) == (True, "label")
    result = synth.export(source, format="messages", out=tmp_path / "sft.jsonl")
    assert lines(result.path) == [{"messages": [Q, GOOD]}]
    assert "Only the chosen answer" in str(result)
    with pytest.raises(synth.SynthError, match="No row has a rejected answer"):
        synth.export(result.path, format="dpo", out=tmp_path / "none.jsonl")


@pytest.mark.parametrize("name", ["dpo_en_demo", "dpo_zh_demo", "kto_en_demo"])
def test_real_files_keep_their_meaning(data, name, tmp_path):
    source, kind = data / f"preference/{name}.json", name[:3]
    run = synth.filter(source, out=tmp_path / "run")
    synth.export(run, format=kind, out=tmp_path / "out.jsonl")
    originals = json.loads(source.read_text("utf-8"))

    def meaning(row):
        if "label" in row:
            turns = row.get("messages") or row["prompt"] + row["completion"]
            return [row["label"], *(turn["content"] for turn in turns)]
        if "prompt" in row:
            return [x["content"] for x in row["prompt"] + row["chosen"] + row["rejected"]]
        return [x["value"] for x in [*row["conversations"], row["chosen"], row["rejected"]]]

    written, wanted = (
        list(map(meaning, lines(tmp_path / "out.jsonl"))),
        list(map(meaning, originals)),
    )
    assert written == [row for row in wanted if row in written]
    assert len(written) == run.kept == 100 - run.rejected >= 85


def test_respond_replaces_both_sides(rows_file, serve, tmp_path):
    model = synth.Model(base_url=serve(lambda _: "New").url)
    run = synth.generate("respond", seeds=rows_file(SHAPES[-2]), model=model, out=tmp_path / "o")
    (record,) = run.records()
    assert (record.messages[-1], record.rejected) == (Message(role="assistant", content="New"), [])
    assert record.meta.extra == {}
