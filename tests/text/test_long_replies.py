"""Replies so long that a parser which took quadratic time would never finish."""

import pytest

from synth.llm.request import Reply
from synth.text.instances import instances_in, parse_pairs
from synth.text.replies import list_items, one_item, questions_in, split_at_answer, user_turn
from synth.text.verdicts import rating, yes_probability

LENGTH = 500_000


@pytest.mark.parametrize("unit", ["\n", " ", "*", "_", "(", "\n---", "``````", "\n "])
@pytest.mark.slow
def test_a_long_run_inside_a_text(unit):
    text = f"Go:\n{unit * (LENGTH // len(unit))}on"
    assert one_item(text) == user_turn(text) == one_item(text, "answer") == text
    assert list_items(f"1. {text}") == questions_in(f"1. {text}") == [text]
    assert split_at_answer(text) == (text, "")
    assert parse_pairs(f"Q: Why?\nA: {text}") == [("Why?", text)]
    assert instances_in("Do.", f"Output: {text}") == [("Do.", "", text)]
    assert Reply.of(f"</think><answer>{text}</answer>").text == text
    assert yes_probability(text, {}) is rating(text, {}) is None


def test_many_labels():
    output = "x" * 1000
    assert (
        instances_in("Do.", f"Input: a\nOutput: {output}\n" * 10_000)
        == [("Do.", "a", output)] * 10_000
    )


def test_deep_json():
    assert list_items("[" * LENGTH) == parse_pairs('{"a":' * LENGTH) == []
