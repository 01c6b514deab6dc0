"""Lists as a server that ignores their schema writes them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.text.shapes import TEXT, list_shape

SHAPE = list_shape("steps", TEXT, 1, 3)


@pytest.mark.parametrize(
    "reply",
    [
        '{"steps": ["锯开。\\nSand it."]}',
        '{"steps": ["锯开。\nSand it."]}',
        '{"steps": ["锯开。\\nSand it."]}}',
        'Here:\n```json\n{"steps": ["锯开。\\nSand it."]}\n```\nEnjoy!',
    ],
)
def test_a_harmless_slip_needs_no_second_request(reply):
    assert SHAPE.read(reply) == ["锯开。\nSand it."]


@pytest.mark.parametrize(
    "reply",
    [
        '{"steps": ["Saw."]} {"steps": ["Sand."]}',
        '{"steps": ["Saw the "long" plank."]}',
        '{"steps": ["Saw."}}',
        '{"steps": ["\\ud800"]}',
        '{"steps": ' + "[" * 100_000,
        "Saw, and then sand.",
    ],
    ids=range(6),
)
def test_what_cannot_be_read_whole_is_asked_again(reply):
    with pytest.raises(ValueError, match="not JSON"):
        SHAPE.read(reply)


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.text('a字{}[]\\\n"'), min_size=1), st.sampled_from(["", "}", "]}", " Done."]))
def test_texts_come_back_as_they_were_written(steps, tail):
    assert SHAPE.read(json.dumps({"steps": steps}) + tail) == steps
