"""Rows as other programs write them. Each is read right or rejected by name, never garbled."""

import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import synth
from synth.checks.rules.structured import bad_tool_call
from synth.core.input_log import input_notes, logging_inputs
from synth.io.any_records import read_records


def said(role, content, **more):
    return {"role": role, "content": content, **more}


S, Q, A = said("system", "Be brief."), said("user", "几点开门？"), said("assistant", "Nine.")
ARGUMENTS = {"shop": "Leeds"}
FUNCTION = {"name": "hours", "arguments": ARGUMENTS}
CALL = {"type": "function", "function": FUNCTION}
CALLING = said("assistant", "", tool_calls=[CALL])
SCHEMA = {"type": "object", "properties": {"shop": {"type": "string"}}, "required": ["shop"]}
TOOL = {"type": "function", "function": {"name": "hours", "parameters": SCHEMA}}


@pytest.fixture
def read(tmp_path):
    def records(*rows, suffix=".jsonl", reader=synth.read_examples):
        path = tmp_path / f"in{suffix}"
        if suffix == ".parquet":
            pq.write_table(pa.Table.from_pylist(list(rows)), path)
        elif isinstance(rows[0], str):
            path.write_text("\n".join(rows))
        elif suffix == ".csv":
            cells = [[x if isinstance(x, str) else json.dumps(x) for x in r.values()] for r in rows]
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([list(rows[0]), *cells])
        else:
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        with logging_inputs():
            found = list(reader(path))
            records.notes = "\n".join(input_notes())
        return found

    return records


def turns(example):
    return example.content()["messages"]


@pytest.mark.parametrize(
    "turn",
    [
        *(
            said("assistant", "", **{key: [CALL]})
            for key in ("toolCalls", "Tool-Calls", "工具调用")
        ),
        said("assistant", None, functionCall={"name": "hours", "args": ARGUMENTS}),
        said("assistant", "", tool_calls=[], function_call=FUNCTION),
        said("assistant", "", tool_calls=[CALL], function_call={"name": None, "arguments": None}),
        said("assistant", [{"type": "tool-call", "toolName": "hours", "args": ARGUMENTS}]),
        said("assistant", [{"toolUse": {"name": "hours", "input": ARGUMENTS}}]),
        {"role": "model", "parts": [{"functionCall": {"name": "hours", "args": ARGUMENTS}}]},
        {"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [CALL]}},
        {"type": "function_call", "name": "hours", "arguments": json.dumps(ARGUMENTS)},
        said("assistant", json.dumps(ARGUMENTS), channel="commentary", recipient="functions.hours"),
    ],
)
def test_a_call_is_kept_however_it_is_spelt(read, turn):
    (example,) = read({"messages": [Q, turn]})
    assert turns(example) == [Q, CALLING]


@pytest.mark.parametrize(
    "turn",
    [
        said("tool", "9", toolCallId="c"),
        said("tool", [{"type": "tool-result", "toolCallId": "c", "result": "9"}]),
        said("user", [{"toolResult": {"toolUseId": "c", "content": [{"text": "9"}]}}]),
        {"type": "function_call_output", "call_id": "c", "output": "9"},
    ],
)
def test_so_is_its_result(read, turn):
    (example,) = read({"messages": [Q, CALLING, turn]})
    assert turns(example)[2:] == [said("tool", "9", tool_call_id="c")]


@pytest.mark.parametrize(
    ("chat", "named"),
    [
        ([Q, A | {"steps": [FUNCTION]}], "'steps'"),
        ([Q, A | {"toolInvocations": [{"toolName": "hours"}]}], "'toolInvocations'"),
        ([Q, A | {"tools": [FUNCTION]}], "'tools'"),
        ([Q, CALLING | {"function_call": {"name": "other"}}], "'function_call'"),
        ([Q, said("assistant", "", tool_calls=[FUNCTION | {"result": "9"}])], "'result'"),
        ([Q | {"attachments": ["plan.pdf"]}, A], "'attachments'"),
        ([Q | {"images": ["door.png"]}, A], "'images'"),
        ([Q | {"上下文": "九点开门。"}, A], "'上下文'"),
        ([{"human": "When?", "assistant": "Nine.", "tool_calls": [CALL]}], "calls'"),
        ([Q, A | {"private": True}, A], "'private'"),
        ([Q, A | {"channel": "staff"}, A], "'staff'"),
        ([Q, A | {"channel": "analysis"}], "no answer after it"),
        ([Q, A | {"channel": "analysis"}, Q, A], "no answer after it"),
        ([Q, A | {"channel": "analysis", "recipient": "python"}, A], "'python'"),
        ([Q, {"from": "Supervisor", "value": "Watch this one."}, A], "'Supervisor'"),
        ([Q, {"from": "内部备注", "value": "疑似欺诈。"}], "'内部备注'"),
        ([Q, {"from": "gpt_critic", "value": "Weak."}], "'gpt_critic'"),
        ([Q, A | {"finish_reason": "length"}], "cut short"),
    ],
)
def test_what_would_be_lost_or_wrongly_trained_rejects_the_row(read, chat, named):
    rejected, kept = read({"messages": chat}, {"messages": [Q, A]})
    assert rejected.reason == "malformed_row" and named in rejected.detail
    assert turns(kept) == [Q, A]


def test_other_keys_are_named_and_cost_no_row(read):
    chat = [Q | {"id": "1", "channel": "WeChat"}, A | {"channel": "wechat", "gloss": "九点。"}]
    (example,) = read({"messages": [S, *chat], "system": "Be long.", "history": [["a", "b"]]})
    assert turns(example) == [S, Q, A]
    assert "not read: gloss." in read.notes and "turns: history, system." in read.notes


@pytest.mark.parametrize("name", ["GPT-4o", "claude", "Qwen2.5", "客服"])
def test_known_names_of_the_assistant(read, name):
    (example,) = read({"conversations": [Q, {"from": name, "value": "Nine."}]})
    assert turns(example) == [Q, A]


@pytest.mark.parametrize(
    "ending",
    [
        *(
            [said("assistant", "Hm.", channel=name), A | {"channel": "final"}]
            for name in ("analysis", "Thinking", "commentary", "思考")
        ),
        [{"from": "thought", "value": "Hm."}, A],
        [A | {"reasoningContent": "Hm."}],
        [{"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Nine."}]}],
        [said("assistant", [{"type": "reasoning_text", "text": "Hm."}, "Nine."])],
        [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}, A],
    ],
)
def test_reasoning_is_no_answer(read, ending):
    (example,) = read({"messages": [Q, *ending]})
    assert turns(example) == [Q, A | {"reasoning_content": "Hm."}]


UPPER = {"type": "OBJECT", "properties": {"shop": {"type": "STRING"}}, "required": ["shop"]}


@pytest.mark.parametrize(
    "tool",
    [
        *(
            {"name": "hours", key: SCHEMA}
            for key in ("input_schema", "inputSchema", "参数", "spec")
        ),
        {"type": "function", "function": {"name": "hours", "args_schema": SCHEMA}},
        {"name": "hours", "parameters": json.dumps(SCHEMA)},
        {"toolSpec": {"name": "hours", "inputSchema": {"json": SCHEMA}}},
        {"functionDeclarations": [{"name": "hours", "parameters": UPPER}]},
        {"name": "hours", "parameter_definitions": {"shop": {"type": "str", "required": True}}},
    ],
)
def test_a_tools_schema_becomes_its_parameters(read, tool):
    wrong = said("assistant", "", tool_calls=[{"name": "hours", "arguments": {"town": 7}}])
    right, bad = read(
        {"messages": [S | {"tools": [tool]}, Q, CALLING]}, {"messages": [Q, wrong], "tools": [tool]}
    )
    assert right.tools == bad.tools == [TOOL] and turns(right) == [S, Q, CALLING]
    assert not bad_tool_call(right) and bad_tool_call(bad)


def test_parameters_that_are_no_schema_still_name_the_arguments(read):
    tools = [{"name": "hours", "parameters": {name: {"type": "str"}}} for name in ("shop", "town")]
    right, bad = read(*({"messages": [Q, CALLING], "tools": [tool]} for tool in tools))
    assert not bad_tool_call(right) and "no argument 'shop'" in bad_tool_call(bad)


def random_call(chance, name):
    """A tool and a call of it. Names keep their types, since Arrow gives a column one."""
    kinds = {"a": "string", "default": "string", "n": "integer", "甲": "string", "box": "object"}

    def drawn(names):
        fields, values = {}, {}
        for key in chance.sample(names, chance.randint(1, 3)):
            fields[key], values[key] = {"type": kinds[key]}, "x"
            if key == "box":
                fields[key], values[key] = drawn(names[:-1])
            elif key == "n":
                fields[key]["type"], values[key] = chance.choice([("integer", 3), ("number", 2.5)])
            elif chance.random() < 0.3:
                fields[key] |= chance.choice([{"enum": ["x"]}, {"default": "x"}])
        return {"type": "object", "properties": fields}, values

    schema, arguments = drawn(list(kinds))
    tool = {"type": "function", "function": {"name": name, "parameters": schema}}
    return tool, {"type": "function", "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize("seed", range(8))
def test_arrows_padding_is_undone_in_parquet_and_in_json_saved_from_it(read, seed):
    chance = random.Random(seed)
    pairs = [random_call(chance, f"f{n}") for n in range(6)]
    rows = [{"messages": [Q, CALLING | {"tool_calls": [y]}], "tools": [x]} for x, y in pairs]
    for found in read(*rows, suffix=".parquet"), read(*pa.Table.from_pylist(rows).to_pylist()):
        again = [{"messages": turns(x), "tools": x.tools} for x in found]
        assert json.dumps(again, sort_keys=True) == json.dumps(rows, sort_keys=True)


def test_a_null_that_is_meant_stays(read):
    schema = {"type": "object", "properties": {"shop": {"type": ["string", "null"]}}}
    tool = {"name": "hours", "parameters": schema}
    empty = said("assistant", "", tool_calls=[{"name": "hours", "arguments": {"shop": None}}])
    other = {"messages": [Q, CALLING], "tools": [tool]}
    padded, _ = read({"messages": [Q, empty], "tools": [tool]}, other, suffix=".parquet")
    for example in padded, *read({"messages": [Q, empty]}):
        assert example.messages[1].tool_calls[0]["function"]["arguments"] == {"shop": None}


def test_other_paddings(read):
    found = read(
        {"messages": [Q, A, None, {"role": None, "content": None}], "tools": [None]},
        {"messages": [Q, A | {"tool_calls": [{"function": {"name": "", "arguments": ""}}]}]},
        {"messages": [Q, A], "tools": float("nan"), "images": float("nan")},
        {"messages": {"role": ["user", "assistant"], "content": [Q["content"], "Nine."]}},
    )
    assert [x.content() for x in found] == [{"messages": [Q, A]}] * 4


REQUEST = {"model": "m", "messages": [S, Q]}
RESPONSE = {"id": "r", "choices": [{"finish_reason": "stop", "message": A}]}
PARTS = [{"text": "Nine."}]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv"])
@pytest.mark.parametrize(
    "row",
    [
        {"input": [S, Q], "output": A},
        {"input": REQUEST, "output": {"content": "Nine.", "role": "assistant"}},
        {"inputs": {"messages": [S, Q]}, "outputs": {"messages": [Q, A]}},
        {"input": json.dumps(json.dumps(REQUEST)), "output": [{"type": "text", "text": "Nine."}]},
        {"request": REQUEST, "response": RESPONSE},
        {"请求": REQUEST, "响应": RESPONSE},
        {"custom_id": "1", "body": REQUEST, "response": {"status_code": 200, "body": RESPONSE}},
        REQUEST | {"response": RESPONSE},
        {"req": {"system": "Be brief.", "messages": [Q]}, "res": A | {"stop_reason": "end_turn"}},
        {
            "request": {"model": "m", "instructions": "Be brief.", "input": [Q]},
            "response": {"instructions": "Be brief.", "output": [A | {"type": "message"}]},
        },
        {
            "request": {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [Q]},
            "response": {"candidates": [{"content": {"role": "model", "parts": PARTS}}]},
        },
    ],
)
def test_a_logged_call_is_its_chat_even_alone_in_its_file(read, row, suffix):
    for reader in synth.read_examples, read_records:
        assert list(map(turns, read(row, suffix=suffix, reader=reader))) == [[S, Q, A]]


def test_a_logged_request_keeps_its_tools(read):
    (example,) = read(
        {"input": {"messages": [Q], "tools": [TOOL]}, "output": CALLING}, suffix=".csv"
    )
    assert (turns(example), example.tools) == ([Q, CALLING], [TOOL])


@pytest.mark.parametrize("name", ["input", "request"])
@pytest.mark.parametrize(
    ("asked", "answer", "named"),
    [
        (REQUEST, {"choices": [{"finish_reason": "length", "message": A}]}, "cut short"),
        (REQUEST, {"error": {"message": "Overloaded"}}, "error: Overloaded"),
        (REQUEST, json.dumps(RESPONSE)[:-12], "cut short"),
        (json.dumps(REQUEST)[:-9], A, "cut short"),
        (str(REQUEST), A, "printed Python"),
    ],
)
def test_a_failed_or_damaged_log_is_rejected(read, name, asked, answer, named):
    rows = ({name: x, "output": y} for x, y in ((REQUEST, A), (asked, answer)))
    _, rejected = read(*rows, suffix=".csv")
    assert named in rejected.detail


@pytest.mark.parametrize(
    "value",
    [
        {"messages": [said("user", "Hi."), A]},
        {"choices": [{"text": "Oak"}, {"text": "Ash"}]},
        {"name": "Ada", "role": "engineer", "text": "Hello."},
        {"model": "X5", "input": "5 V"},
    ],
)
def test_json_that_a_model_should_read_or_write_stays_text(read, value):
    text = json.dumps(value)
    writes, reads = read({"input": "Go.", "output": text}, {"input": text, "output": "Fine."})
    assert (writes.answer, reads.prompt) == (text, text)


@pytest.mark.parametrize("suffix", [".jsonl", ".json"])
@pytest.mark.parametrize(
    "row",
    [
        {"ask": "When does it open?", "sources": ["It opens at nine."], "truth": "At nine."},
        {"ask": "几点开门？", "found": [{"question": "几点？", "answer": "九点。"}]},
        {"ask": "Hours", "tags": ["shop"]},
        {"ask": {"words": "When?"}, "gave": {"time": "Nine."}},
    ],
)
def test_a_lone_row_is_no_wrapper(read, row, suffix):
    with pytest.raises(synth.SynthError, match=r"there are: ask, .*--columns"):
        read(row, suffix=suffix)


def test_wrappers_and_a_lone_chat(read):
    pair = {"question": Q["content"], "answer": "Nine."}
    for value in (
        {"description": "All that the shop was asked.", "by": "Ada", "faq": [pair]},
        {"about": "All that the shop was asked.", "data": [pair]},
        {"one": {"messages": [Q, A]}},
        {"chats": [[Q, A]]},
        [Q, A],
    ):
        assert list(map(turns, read(value, suffix=".json"))) == [[Q, A]]


def test_a_key_given_twice_hides_no_answer(read):
    rejected, kept = read(
        '{"q": "a", "output": "b", "output": "c"}', '{"id": 1, "id": 2, "q": "a"}'
    )
    assert "'output' is given twice" in rejected.detail and kept.prompt == "a"


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize(
    ("key", "answer"),
    [
        ({"label": ["B"]}, "B. 锌"),
        ({"labels": [1]}, "B. 锌"),
        ({"gold": ["锌"]}, "B. 锌"),
        ({"answer": ["b"]}, "B. 锌"),
        ({"label": [0, 1, 0]}, "B. 锌"),
        ({"label": ["C", "A"]}, "A. 锡\nC. 铁"),
        ({"answers": ["A", "C"]}, "A. 锡\nC. 铁"),
        ({"正确选项": "A、C"}, "A. 锡\nC. 铁"),
        ({"answerKey": "AC"}, "A. 锡\nC. 铁"),
        ({"label": ["A", "F"]}, None),
        ({"label": "copper"}, None),
    ],
)
def test_a_key_in_any_form_gives_its_choices(read, key, answer, suffix):
    (found,) = read(
        {"question": "哪个？", "options": ["锡", "锌", "铁", None]} | key, suffix=suffix
    )
    assert getattr(found, "answer", None) == answer
    assert not answer or found.prompt == "哪个？\n\nA. 锡\nB. 锌\nC. 铁"


def test_a_key_is_kept_when_the_question_shows_its_choices(read):
    (found,) = read({"question": "Which? A. tin B. zinc", "options": ["tin", "zinc"], "label": "B"})
    assert found.answer == "B. zinc"


BODY = ["question,answer", "Where is the till?,By the door.", "几点开门？,九点。"]


@pytest.mark.parametrize("reader", [synth.read_examples, read_records])
@pytest.mark.parametrize(
    "lines",
    [
        ["Do you sell stamps?,Only in books.", *BODY],
        ["Shop", "有停车位吗？,有。", *BODY],
        ["How many tills?,4", *BODY],
        ["cat,猫", "prompt,answer", "dog,狗"],
        ["Why is ice slippery?", "instruction", "Name a river."],
    ],
)
def test_data_above_the_header_refuses_the_file(read, lines, reader):
    with pytest.raises(synth.SynthError, match=r"row [12], looks like data, but stands above row"):
        read(*lines, suffix=".csv", reader=reader)


def test_a_title_above_the_header_is_counted(read, tmp_path):
    title = ["Questions at the shop, by month", "Exported by,Ada", "制表人：,王", "Customer,Clerk"]
    found = read(*title, *BODY, suffix=".csv")
    assert [x.reason for x in found[:4]] == ["above_header"] * 4 and len(found) == 6
    assert "title: 4 in" in read.notes
    run = synth.dedup(tmp_path / "in.csv", out=tmp_path / "run")
    assert len(list(run.records())) == 2


def best(tmp_path, scores):
    lines = [f"Q{n};a;{score}" for n, score in enumerate(scores)]
    (tmp_path / "in.csv").write_text("\n".join(["question;answer;score", *lines]))
    run = synth.select(tmp_path / "in.csv", by="score", n=1, out=tmp_path / "run")
    return [x.meta.extra["score"] for x in run.records()]


@pytest.mark.parametrize(
    "scores",
    [
        ("4,9", "4,5", "2", "n/a"),
        ("４，９", "4"),
        ("4,9", "4,875"),
        ("1.200", "950,5"),
        ("1,200", "950.5"),
        ("1 200,5", "999"),
        ("9", "1.200"),
        ("85%", "9,5 %"),
        ("−0,5", "-1"),
    ],
)
def test_scores_as_spreadsheets_write_them(tmp_path, scores):
    assert best(tmp_path, scores) == [scores[0]]


@pytest.mark.parametrize("score", ["1,200", "4/5", "4分"])
def test_a_score_that_could_be_misread_stops_the_command(tmp_path, score):
    with pytest.raises(synth.SynthError, match=f"line 3, has '{score}' as its score"):
        best(tmp_path, ["3", score])


def test_ranked_answers_with_decimal_commas(read):
    (pair,) = read({"prompt": "Q", "responses": ["poor", "best"], "scores": ["2", "4,5"]})
    assert (pair.answer, pair.rejected[0].content) == ("best", "poor")


def test_a_note_is_no_answer_and_a_request_keeps_its_system_turn_and_tools(tmp_path):
    asked, said = {"role": "user", "content": "Refund?"}, {"role": "agent", "content": "Done."}
    tool = {"toolSpec": {"name": "refund", "inputSchema": {"json": {"type": "object"}}}}
    rows = [
        {"messages": [asked, said | {"type": "internal_note"}]},
        {"messages": [asked, said], "systemInstruction": {"parts": [{"text": "Be brief."}]}},
        {"messages": [asked, said], "toolConfig": {"tools": [tool]}},
    ]
    run = synth.dedup(rows, out=tmp_path)
    (instructed, equipped), (note,) = run.records(), run.rejections()
    assert instructed.said_by("system") == ["Be brief."] and "'type'" in note.detail
    assert equipped.tools[0]["function"]["name"] == "refund"
