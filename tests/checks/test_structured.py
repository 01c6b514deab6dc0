"""Tool calls, JSON answers, near leaks, and which of two duplicates stays."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth.checks.rules.contamination import Benchmarks
from synth.checks.rules.filter_rules import FilterRules
from synth.checks.rules.structured import is_cut_json

SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}


def reason(example):
    return (FilterRules().fault(example) or [None])[0]


@pytest.mark.parametrize("is_inline", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments", "fault"),
    [
        ("tide", {"port": "Ayr"}, None),
        ("wind", {"port": "Ayr"}, "bad_tool_call"),
        ("tide", {}, "bad_tool_call"),
        ("tide", {"port": 4}, "bad_tool_call"),
        ("tide", {"port": "Ayr", "day": 1}, "bad_tool_call"),
    ],
)
def test_calls_are_checked_against_their_tools(name, arguments, fault, is_inline):
    call = {"name": name, "arguments": arguments}
    example = synth.Example.of("When is high tide at Ayr?", "")
    example.tools = [{"type": "function", "function": {"name": "tide", "parameters": SCHEMA}}]
    if is_inline:
        example.messages[1].content = f"<tool_call>{json.dumps(call)}</tool_call>"
    else:
        example.messages[1].tool_calls = [{"type": "function", "function": call}]
    found = FilterRules(skip=["scaffolding"]).fault(example)
    assert (found and found[0]) == fault


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ('{"kind": "late", "days": [1, 2]}', None),
        ('{"kind": "late", "note": "It was sent on', "unfinished"),
        ('```json\n{"kind": {"days": 1}\n```', "unfinished"),
        ("{'kind': 'late', days: None}", "broken_json"),
        ("[Note] The parcel is late.", None),
    ],
)
def test_json_answers_must_be_whole(answer, fault):
    assert reason(synth.Example.of("Describe a late parcel as JSON.", answer)) == fault


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


@given(VALUES)
def test_json_is_cut_wherever_it_stops_early(value):
    text = json.dumps({"key": value})
    assert [end for end in range(2, len(text) + 1) if not is_cut_json(text[:end])] == [len(text)]


@pytest.mark.parametrize(
    ("number", "fault"),
    [
        ("13905551234", "pii"),
        ("139-0555-1234", "pii"),
        ("(212) 555-0134", None),
        ("+12125550134", None),
    ],
)
def test_only_american_numbers_are_placeholders(number, fault):
    assert reason(synth.Example.of("Whom do I call?", f"Call {number} today.")) == fault


def test_personal_data_in_another_column():
    example = synth.Example.of("Is it open?", "It is open.", sender={"mail": "ida@orsova.org"})
    assert FilterRules().fault(example) == ("pii", "email: ida... in the column 'sender'")


@pytest.mark.parametrize(
    ("question", "leaks"),
    [
        ("How can I move the delivery date of my order?", True),
        ("Please: how do I shift the delivery date of my order?", True),
        ("How do I move the delivery date of order?", True),
        ("How do I cancel the second part of my order?", False),
        ("What is a capital of Peru?", True),
        ("What is the capital of Chile?", False),
        ("我如何修改订单上面已经填好的收货地址？", True),
    ],
)
def test_one_changed_word_is_still_a_leak(tmp_path, question, leaks):
    known = ["How do I move the delivery date of my order?", "What is the capital of Peru?"]
    (tmp_path / "test.txt").write_text(
        "\n".join([*known, "我怎么修改订单上面已经填好的收货地址？"])
    )
    assert (
        bool(Benchmarks(tmp_path / "test.txt", 13).fault(synth.Example.of(question, "So.")))
        == leaks
    )


def test_a_refusal_does_not_displace_its_good_twin(tmp_path):
    answers = ["I'm sorry, but I cannot help with that.", "Hold the button down.", "Unplug it."]
    rows = (json.dumps({"prompt": "How do I restart the pump?", "response": x}) for x in answers)
    (tmp_path / "in.jsonl").write_text("\n".join(rows))
    run = synth.dedup(tmp_path / "in.jsonl", out=tmp_path / "o")
    assert [x.answer for x in run.records()] == answers[1:] and run.rejected == 1
