"""Replies so long that a parser which took quadratic time would never finish."""

import pytest

from synth.llm.request import Reply
from synth.text.replies import one_item, short_value, user_turn, whole_answer
from synth.text.shapes import TEXT, finished_items
from synth.text.verdicts import rating, yes_probability

LENGTH = 500_000


@pytest.mark.parametrize("unit", ["\n", " ", "*", "_", "(", "\n---", "``````", "\n "])
@pytest.mark.slow
def test_a_long_run_inside_a_text(unit):
    text = f"Go:\n{unit * (LENGTH // len(unit))}on"
    assert (
        one_item(text)
        == user_turn(text)
        == whole_answer(text)
        == short_value(text, "answer")
        == text
    )
    assert Reply.of(f"</think><answer>{text}</answer>").text == text
    assert yes_probability(text, {}) is rating(text, {}) is None


def test_many_labels():
    answer = "x" + f"\nAnswer: {'x' * 1000}" * 10_000
    assert whole_answer(f"Answer: {answer}") == answer


def test_deep_json():
    assert one_item("[" * LENGTH) == one_item('{"a":' * LENGTH) == ""
    assert finished_items('{"a":' * LENGTH, "a", TEXT) == []
