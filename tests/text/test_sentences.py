import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.chunks import sentences


@pytest.mark.parametrize(
    "parts",
    [
        ["Dr. Lee paid $4.50 in the U.S. last year.", "Was it enough?", '"No," she said.'],
        ["It is small, e.g. a pin.[3]", "It broke\nin two!"],
        ["他说：“好。”", "价格是4.5元！", "够吗？"],
    ],
)
def test_prose(parts):
    assert sentences(" ".join(parts)) == parts


def test_lists_and_tables_go_by_line_and_code_is_left_out():
    text = "Steps:\n1. Open it.\n2. Shut it\n\n```\nrm x. Y\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |"
    assert sentences(text)[:4] == ["Steps:", "1. Open it.", "2. Shut it", "| a | b |"]
    assert sentences(text, 10)[0] == "Steps:\n1. Open it."


@given(st.text("aB1 .!?。”\n[]|-", max_size=80), st.integers(0, 20))
def test_nothing_is_lost_or_changed(text, shortest):
    found = sentences(text, shortest)
    assert all(sentence and sentence in text for sentence in found)
    assert "".join("".join(found).split()) == "".join(text.split())
