"""`export --format openai`, held to the types of the openai package."""

import base64
import json

import pytest
from openai.types.chat import ChatCompletionMessageParam, ChatCompletionToolParam
from pydantic import ConfigDict, TypeAdapter

import synth

EXACT = ConfigDict(extra="forbid", strict=True)
TURN, TOOL = (
    TypeAdapter(list[kind], config=EXACT)
    for kind in (ChatCompletionMessageParam, ChatCompletionToolParam)
)
PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)
TOOLS = [
    {"name": "add", "description": "Adds.", "parameters": {"type": "object"}, "returns": "int"}
]


def exhaust(value):
    """Pydantic checks an Iterable only as it is read."""
    if not isinstance(value, str | bytes) and hasattr(value, "__iter__"):
        for item in value.values() if isinstance(value, dict) else value:
            exhaust(item)


def checked_rows(result):
    rows = [json.loads(line) for line in result.path.read_bytes().splitlines()]
    for row in rows:
        assert row.keys() <= {"messages", "tools"} and row.get("tools") != []
        exhaust(TOOL.validate_python(row.get("tools", [])))
        waiting = []
        for turn in row["messages"]:
            exhaust(TURN.validate_python([{k: v for k, v in turn.items() if k != "weight"}]))
            if turn["role"] == "tool":
                waiting.remove(turn["tool_call_id"])
            else:
                assert not waiting
                waiting = [call["id"] for call in turn.get("tool_calls", ())]
    return rows


@pytest.fixture
def exported(jsonl, tmp_path):
    def export(*rows):
        result = synth.export(jsonl(*rows), format="openai", out=tmp_path / "out/set.jsonl")
        return checked_rows(result), result

    return export


def calling(*calls):
    return {"role": "assistant", "content": "", "tool_calls": list(calls)}


def call(name="add", **more):
    return {"type": "function", "function": {"name": name, "arguments": {"城市": 2}}, **more}


def result(**more):
    return {"role": "tool", "content": "4", **more}


def chat(*turns, **columns):
    ends = {"role": "user", "content": "Sum?"}, {"role": "assistant", "content": "Four."}
    return {"messages": [ends[0], *turns, ends[1]], **columns}


def test_arguments_are_text_and_tools_an_array(exported):
    (row, plain), _ = exported(chat(calling(call()), result(name="add"), tools=TOOLS), ["Q", "A"])
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"城市": 2}'
    assert [tool["function"]["name"] for tool in row["tools"]] == ["add"]
    assert list(plain) == ["messages"]


@pytest.mark.parametrize(
    ("turns", "order"),
    [
        ([calling(call(), call("sub")), result(), result()], [0, 1]),
        ([calling(call(), call("sub")), result(name="sub"), result(name="add")], [1, 0]),
        ([calling(call(id="a"), call(id="b")), result(tool_call_id="b"), result()], [1, 0]),
        ([calling(call(id=7), call(id=7)), result(tool_call_id=7), result(tool_call_id=7)], [0, 1]),
        ([calling(call(), call(id="call_2_1")), result(), result()], [0, 1]),
    ],
)
def test_each_result_names_its_own_call(exported, turns, order):
    (row,), _ = exported(chat(*turns))
    ids = [one["id"] for one in row["messages"][1]["tool_calls"]]
    assert [ids.index(turn["tool_call_id"]) for turn in row["messages"][2:4]] == order


@pytest.mark.parametrize("joined", ['[{"sum": 4}, "四"]', '{"sum": 4}\n"四"'])
def test_joined_results_are_parted(exported, joined):
    (row,), _ = exported(chat(calling(call(), call()), result(content=joined)))
    first, second = (turn["content"] for turn in row["messages"][2:4])
    assert (json.loads(first), second, len(row["messages"])) == ({"sum": 4}, "四", 5)


@pytest.mark.parametrize(
    "row",
    [
        chat(result()),
        chat(calling(call(), call()), result()),
        chat(calling(call(id="a")), result(tool_call_id="b")),
        chat(calling(call("math.add")), result()),
        chat(tools=[{"type": "web_search"}]),
        chat(audios=["a.wav"]),
    ],
)
def test_a_row_that_openai_would_refuse_is_rejected(exported, row):
    rows, export = exported(row, ["Q", "A"])
    assert (len(rows), export.reasons) == (1, {"cannot_hold": 1})


def test_images_take_the_place_of_their_marks(exported, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    (tmp_path / "notes.png").write_text("No image.")
    rows, export = exported(
        {
            "prompt": "Is <image> like <image>",
            "output": "A",
            "images": ["a.png", "https://x/b.jpg"],
        },
        {"prompt": "What is it?", "output": "A", "images": ["a.png"]},
        {"prompt": "What is it?", "output": "A", "images": ["notes.png"]},
    )
    inline = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    parts = [row["messages"][0]["content"] for row in rows]
    assert [[x.get("text") or x["image_url"]["url"] for x in some] for some in parts] == [
        ["Is ", inline, " like ", "https://x/b.jpg"],
        [inline, "What is it?"],
    ]
    assert export.reasons == {"unreadable_image": 1}


@pytest.mark.parametrize(
    ("name", "kept"), [("glaive_toolcall_en_demo.json", 300), ("reason_tool_use_demo_50.jsonl", 47)]
)
def test_real_tool_chats_have_openais_types(data, tmp_path, name, kept):
    export = synth.export(data / "chats" / name, format="openai", out=tmp_path / "set.jsonl")
    assert len(checked_rows(export)) == export.kept >= kept
