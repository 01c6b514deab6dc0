import json

import datasets
import pytest

import synth
from synth.io.examples.example_reader import read_examples
from synth.io.exports import export

CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 2}}}
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}
TOOL_CHAT = ["Sum?", CALLING, {"role": "tool", "content": "4"}, "Four."]


def contents(path):
    return [example.content() for example in read_examples(path)]


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("alpaca_zh_demo.json", "alpaca"),
        ("sharegpt_en.json", "alpaca"),
        ("glaive_toolcall_en_demo.json", "sharegpt"),
        ("reason_tool_use_demo_50.jsonl", "messages"),
    ],
)
def test_real_chats_come_back_the_same(data, tmp_path, name, format):
    source = data / "chats" / name
    result = synth.export(source, format=format, out=tmp_path / name)
    assert result.rejected == 0 and contents(result) == contents(source)


def test_alpaca_rows_have_every_column_that_the_entry_names(jsonl, tmp_path):
    first = {"instruction": "Add", "input": "2 2", "output": "4"}
    source = jsonl(
        first, {"instruction": "Q", "output": "A", "system": "S", "history": [["a", "b"]]}
    )
    synth.export(source, format="alpaca", out=tmp_path / "set.json")
    assert json.loads((tmp_path / "set.json").read_text())[0] == first | {
        "system": "",
        "history": [],
    }
    entry = json.loads((tmp_path / "dataset_info.json").read_text())["set"]
    assert set(entry["columns"].values()) == {*first, "system", "history"}


def test_what_a_format_cannot_hold_is_reported(cli, jsonl, tmp_path):
    thought = {"role": "assistant", "content": "A", "reasoning_content": "R"}
    twice = ["Q", {"role": "user", "content": "Q"}, thought]
    source = jsonl(["Q", thought], TOOL_CHAT, ["Q"], twice)
    status, out, _ = cli("export", source, "--format", "alpaca", "--out", tmp_path / "a.jsonl")
    assert status == 0 and "kept 1, rejected 3" in out and "<think> tags: 1 row" in out
    drops = list(map(json.loads, (tmp_path / "a.jsonl.rejected.jsonl").read_text().splitlines()))
    assert [one["reason"] for one in drops] == ["cannot_hold", "no_answer", "roles_not_alternating"]
    assert "line 2" in drops[0]["detail"]


def test_the_users_files_survive(jsonl, tmp_path):
    theirs = {"set": {"hf_hub_url": "someone/数据"}}
    (tmp_path / "dataset_info.json").write_text(json.dumps(theirs))
    (tmp_path / "README.md").write_text("Mine")
    card = tmp_path / "set.json.md"
    for rows in (1, 2):
        synth.export(jsonl(*[["Q", "A"]] * rows), format="sharegpt", out=tmp_path / "set.json")
        assert f"{rows} row" in card.read_text()
    info = json.loads((tmp_path / "dataset_info.json").read_text())
    assert info.pop("set_2")["file_name"] == "set.json" and info == theirs
    card.write_text(edited := card.read_text().replace("Not stated", "MIT"))
    synth.export(jsonl(["Q", "A"]), format="sharegpt", out=tmp_path / "set.json")
    assert card.read_text() == edited and (tmp_path / "README.md").read_text() == "Mine"


def test_bad_targets_are_refused_before_anything_is_written(jsonl, tmp_path):
    source = jsonl(["Q", "A"])
    (tmp_path / "dataset_info.json").write_text("{broken")
    for out, cause in {source: "both", "a.csv": ".jsonl file", "a.json": "not a JSON"}.items():
        with pytest.raises(synth.SynthError, match=cause):
            synth.export(source, format="messages", out=tmp_path / out)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("format", ["messages", "sharegpt"])
def test_late_fields_load_in_datasets(jsonl, tmp_path, monkeypatch, format):
    monkeypatch.setattr(export, "TYPES_FIXED_AFTER", 20_000)
    picture = {"instruction": "<image>?", "output": "A cat.", "images": ["cat.png"]}
    source = jsonl(*[["Q" * 200, "A"]] * 300, TOOL_CHAT, picture)
    path = synth.export(source, format=format, out=tmp_path / "out/set.jsonl").path
    loaded = datasets.load_dataset(str(path.parent), chunksize=20_000, cache_dir=tmp_path / "cache")
    assert len(loaded["train"]) == 302 and ["cat.png"] in list(loaded["train"]["images"])


def test_tools_are_json_on_every_row(jsonl, tmp_path):
    tools = [{"type": "function", "function": {"name": "add"}}]
    source = jsonl(["Q", "A"], {"instruction": "Sum?", "output": "4", "tools": tools})
    path = synth.export(source, format="messages", out=tmp_path / "set.json").path
    assert [json.loads(row["tools"]) for row in json.loads(path.read_text())] == [[], tools]
    assert contents(path) == contents(source)


def test_blank_answers_are_counted(jsonl, tmp_path):
    result = synth.export(jsonl(["Q", " "], TOOL_CHAT), format="sharegpt", out=tmp_path / "a.json")
    assert result.kept == 2 and "blank answer, which a trainer would learn: 1 row." in str(result)


def test_an_export_leaves_no_file_of_the_one_before(jsonl, tmp_path):
    out = tmp_path / "out/set.jsonl"
    synth.export(jsonl(TOOL_CHAT, []), format="messages", out=out)
    assert len(list(out.parent.iterdir())) == 5
    synth.export(jsonl(["Q", "A"]), format="messages", out=out)
    assert {x.name for x in out.parent.iterdir()} == {out.name, "dataset_info.json", "README.md"}


@pytest.mark.parametrize("model", ["/home/ada/models/tuned", "/tuned", r"C:\Users\ada\tuned"])
def test_the_card_names_a_local_model_without_its_folders(tmp_path, model):
    example = synth.Example.of("Q", "A")
    example.meta.model = model
    synth.export([example], format="messages", out=tmp_path / "set.jsonl")
    assert "- Model: tuned (1)" in (tmp_path / "README.md").read_text()
