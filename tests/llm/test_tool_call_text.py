import json

import pytest
from backend_calls import WEATHER
from hypothesis import given
from hypothesis import strategies as st

from synth.llm.backends.tool_call_text import CLOSING_MARKER, OPENING_MARKERS, split_calls

OSLO = '{"name": "get_weather", "arguments": {"city": "Oslo"}}'
CALL = ("get_weather", {"city": "Oslo"})


def read(text):
    prose, calls = split_calls(text, [WEATHER])
    return prose, [(call["function"]["name"], call["function"]["arguments"]) for call in calls]


@pytest.mark.parametrize(
    ("text", "prose", "calls"),
    [
        (f"<tool_call>\n{OSLO}\n</tool_call>\n<tool_call>{OSLO}</tool_call>", "", [CALL] * 2),
        (f"<tool_call>[{OSLO}, {OSLO}]</tool_call>", "", [CALL] * 2),
        (f"<|tool_call|>[{OSLO}]", "", [CALL]),
        (f"[TOOL_CALLS] [{OSLO}]", "", [CALL]),
        (OSLO.replace("arguments", "parameters"), "", [CALL]),
        ('<tool_call>{"name": "get_weather", "city": "Oslo"}', "", [CALL]),
        (f"One moment. <tool_call>{OSLO}</tool_call>Done.", "One moment. Done.", [CALL]),
        ('<tool_call>{"name": "other"}</tool_call>', "", [("other", {})]),
        ('<tool_call>{"name": "f", "arguments": 3}', "", [("f", "3")]),
        (f"<tool_call>{OSLO[:-1]}</tool_call>", "", [("get_weather", OSLO[:-1])]),
        ("<tool_call>weather(Oslo)</tool_call>", "", [("", "weather(Oslo)")]),
    ],
)
def test_written_calls_are_read(text, prose, calls):
    assert read(text) == (prose, calls)


@pytest.mark.parametrize("text", ["Sunny.", '{"name": "Ada"}', "[]", f"Write {OSLO} to call it."])
def test_an_answer_is_not_taken_for_a_call(text):
    assert read(text) == (text, [])


values = st.text() | st.integers(-(2**53), 2**53) | st.just(CLOSING_MARKER)


@given(st.lists(st.dictionaries(st.text(), values), min_size=1), st.sampled_from(OPENING_MARKERS))
def test_any_arguments_survive(every, marker):
    written = [json.dumps({"name": "f", "arguments": arguments}) for arguments in every]
    text = "".join(f"{marker}{call}{CLOSING_MARKER}" for call in written)
    assert read(text) == ("", [("f", arguments) for arguments in every])


@given(st.lists(st.sampled_from([*OPENING_MARKERS, CLOSING_MARKER, OSLO, *'[]{}", a'])))
def test_each_opening_marker_gives_a_call_to_check(pieces):
    prose, calls = read("".join(pieces))
    assert len(calls) >= sum(piece in OPENING_MARKERS for piece in pieces)
    assert not any(marker in prose for marker in OPENING_MARKERS)
