import json

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.core.errors import SynthError
from synth.core.records import Example, Ids, Message, Rejection
from synth.io.examples.columns import NAMES
from synth.io.examples.example_reader import read_examples
from synth.io.examples.row_examples import examples_of
from synth.io.runs.jsonl_writer import JsonlWriter, json_line
from synth.io.sources.rows import Row

CALL = {"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}
BARE_CALL = '{"name": "f", "arguments": {"x": 1}}'
TOOL = {"type": "function", "function": {"name": "f", "parameters": {}}}


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def shared(speaker, value):
    return {"from": speaker, "value": value}


Q, A = turn("user", "q"), turn("assistant", "a")


@pytest.fixture
def read(tmp_path):
    def examples(*rows, columns=None):
        path = tmp_path / "in.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return list(read_examples(path, columns))

    return examples


def test_every_format_mixed_in_one_file(read):
    rows = [
        {"instruction": "q", "input": "<noinput>", "output": "a"},
        {"instruction": "q", "instances": [{"input": "", "output": "a"}]},
        {"Prompt": "q", " RESPONSE ": "a", "messages": None},
        {"问题": "q", "答案": "a"},
        {"指令": "q", "输入": None, "输出": "a"},
        {"input": "q", "output": "a"},
        {"messages": [Q, A]},
        {"messages": json.dumps([Q, A])},
        {"prompt": [Q], "completion": [A]},
        {"prompt": "q", "chosen": [Q, A]},
        {"conversations": [shared("Human", "q"), shared("gpt", "a")]},
        {"conversation": [{"human": "q", "assistant": "a"}]},
        [Q, A],
    ]
    examples = read(*rows)
    assert [example.content() for example in examples] == [{"messages": [Q, A]}] * len(rows)
    assert len({example.id for example in examples}) == len(rows)
    assert examples[2].meta.place == "line 3"


def test_rows_without_answers(read):
    found = read("q", {"instruction": "q", "output": ""}, {"instruction": "q", "instances": []})
    assert [example.content() for example in found] == [{"messages": [Q]}] * 3


def test_instances_and_other_columns(read):
    instances = [{"input": "x", "output": 0}, {"input": "", "output": "b"}]
    one, two = read({"id": 7, "instruction": "q", "instances": instances, "is_classification": 1})
    assert (one.prompt, one.answer, two.prompt) == ("q\n\nx", "0", "q")
    assert two.meta.extra == {"id": 7, "is_classification": True}
    assert one.meta.extra == two.meta.extra | {"instruction": "q", "input": "x"}


def test_system_and_history(read):
    (example,) = read({"system": "s", "history": [["q", "a"]], "instruction": "q", "output": "a"})
    assert example.content()["messages"] == [turn("system", "s"), Q, A, Q, A]


@pytest.mark.parametrize(
    "call",
    [
        shared("function_call", "<think>\nhm\n</think>\n" + BARE_CALL),
        turn(
            "assistant",
            None,
            reasoning="hm",
            tool_calls=[{"function": {"name": "f", "arguments": '{"x": 1}'}}],
        ),
        turn(
            "assistant",
            [{"type": "reasoning", "value": "hm"}, {"type": "tool_call", "value": BARE_CALL}],
        ),
        turn(
            "assistant",
            [
                {"type": "thinking", "thinking": "hm"},
                {"type": "tool_use", "name": "f", "input": {"x": 1}},
            ],
        ),
    ],
)
@pytest.mark.parametrize(
    "result", [shared("observation", "r"), turn("user", [{"type": "tool_result", "content": "r"}])]
)
def test_tool_turns(read, call, result):
    (example,) = read({"messages": [Q, call, result, A], "tools": json.dumps([TOOL["function"]])})
    called = turn("assistant", "", reasoning_content="hm", tool_calls=[CALL])
    assert example.content()["messages"] == [Q, called, turn("tool", "r"), A]
    assert example.tools == [TOOL]


def test_media_paths_stay_as_written(read):
    parts = [{"type": "image_url", "image_url": {"url": "../a.png"}}, {"type": "text", "text": "q"}]
    typed, flat = read([turn("user", parts)], {"prompt": "<image>q", "images": ["../a.png"]})
    assert typed.content() == flat.content()
    assert (flat.prompt, flat.images) == ("<image>q", ["../a.png"])


def test_column_mapping(read):
    row = {"Ask": "q", "Said": "a", "output": "other"}
    (example,) = read(row, columns={"prompt": "ask", "output": "Said"})
    assert (example.prompt, example.answer, example.meta.extra) == ("q", "a", {"output": "other"})
    with pytest.raises(SynthError, match=r"'Sayd'.*Ask, Said"):
        read(row, columns={"instruction": "Ask", "output": "Sayd"})
    with pytest.raises(SynthError, match="Did you mean 'output'"):
        read(row, columns={"outptu": "Said"})
    with pytest.raises(SynthError, match=r"line 1.*Ask, Said.*--columns"):
        read(row)


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"title": "t"}, "no column"),
        ({"instruction": " ", "output": "a"}, "no instruction"),
        ({"messages": [Q, turn("narrator", "a")]}, "narrator"),
        ({"messages": [Q, {"role": "assistant"}]}, "no content"),
        ({"messages": [Q, A | {"weight": 0.5}]}, "weight"),
        ({"messages": [Q, shared("function_call", "f(1)")]}, "should be JSON"),
        ({"messages": [turn("user", [{"type": "audio"}])]}, "audio"),
        ({"messages": [turn("user", [{"type": "image"}])], "audios": ["a.wav"]}, "image"),
        ({"messages": [turn("user", [{"type": "hologram"}])]}, "hologram"),
        ({"prompt": "q", "image": {"bytes": "..."}}, "no path"),
    ],
)
def test_a_malformed_row_is_rejected_whole(read, row, said):
    rejection, example = read(row, "q")
    assert (rejection.stage, json.loads(rejection.record), example.prompt) == ("read", row, "q")
    assert "in.jsonl, line 1: " in rejection.detail and said in rejection.detail


words = "role content from value type text name function arguments tool_calls meta extra user "
words = st.sampled_from([*NAMES, *words.split(), "assistant", "tool", "tool_result", "[]", ""])
junk = st.recursive(
    words | st.none() | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=300)
@given(st.dictionaries(words, junk, max_size=3), st.dictionaries(words, junk, max_size=3), junk)
@pytest.mark.slow
def test_any_row_gives_records_that_can_be_written(columns, keys, content):
    for data in {"prompt": "q"} | columns, {"messages": [Q, turn("assistant", content) | keys]}:
        records = examples_of(Row(data, "file", "line 1"))
        assert records and all(json_line(record.to_row()) for record in records)


def test_a_folder_with_other_files_and_an_empty_file(tmp_path):
    (tmp_path / "README.md").write_text("About")
    (tmp_path / "a.txt").write_text("q\n\n")
    (tmp_path / "b.jsonl").touch()
    other, example, empty = read_examples(tmp_path)
    assert (other.reason, example.prompt, empty.reason) == ("unsupported_format", "q", "empty_file")
    with pytest.raises(SynthError, match="holds no rows"):
        list(read_examples(tmp_path / "b.jsonl"))


@pytest.mark.parametrize("name", ["seed_tasks.jsonl", "zh_seed_tasks.json"])
def test_the_published_seed_files(data, name):
    path = data / "seeds" / name
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    for row, example in zip(rows, read_examples(path), strict=True):
        (instance,) = row["instances"]
        assert example.prompt == "\n\n".join(filter(None, [row["instruction"], instance["input"]]))
        assert example.answer == instance["output"]
        assert example.meta.extra["is_classification"] == row["is_classification"]


def test_real_chats(data):
    examples = list(read_examples(data / "chats"))
    assert not [record for record in examples if isinstance(record, Rejection)]
    assert len(examples) == 3849
    assert sum(bool(m.reasoning_content) for e in examples for m in e.messages) == 112
    assert all(e.tools for e in examples if any(m.tool_calls for m in e.messages))


def late(**fields):
    answer = Message(role="assistant", content="a", **fields.pop("answer", {}))
    return Example(messages=[Message(role="user", content="q"), answer], **fields)


LATE = {
    "calls": late(answer={"tool_calls": [CALL | {"id": "1"}]}, tools=[TOOL]),
    "reasoning": late(answer={"reasoning_content": "hm"}),
    "images": late(images=["a.png"]),
    "videos": late(videos=["a.mp4"]),
}
OTHER_CALL = {"type": "function", "function": {"name": "g", "arguments": {"x": "one", "y": [2]}}}


@pytest.mark.parametrize(
    ("early", "added"),
    [
        *(([], [example]) for example in LATE.values()),
        ([], list(LATE.values())),
        ([LATE["calls"]], [late(answer={"tool_calls": [OTHER_CALL]})]),
    ],
)
@pytest.mark.slow
def test_fields_that_first_appear_after_15_megabytes(tmp_path, early, added):
    ids, path = Ids(), tmp_path / "data.jsonl"
    filler = [Example.of(f"{number} " + "x" * 8000, "a", n=number) for number in range(2000)]
    examples = [ids.stamp(example.model_copy()) for example in early + filler + added]
    writer = JsonlWriter(path)
    for example in examples:
        writer.write(example.to_row())
    writer.close()
    assert path.stat().st_size > 15 << 20
    assert list(read_examples(path)) == examples
    loaded = datasets.load_dataset("json", data_files=str(path), cache_dir=tmp_path)["train"]
    for key, value in examples[-1].to_row().items():
        assert loaded[-1][key] == value
    loaded.save_to_disk(tmp_path / "saved")
    assert list(read_examples(tmp_path / "saved")) == examples
