"""No parser loses a part of an answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.llm.request import Reply
from synth.text.replies import whole_answer

OPENINGS = [
    *("A simile compares two things.", "Here is the plan:", "Sure! Try this:", "以下是步骤："),
    *("```python\n# Output: 3\nInput: x\n```", '{"question": "Why?"}', '["a", "b"]'),
    "A: Hello.\nB: Good day.",
]
PARTS = [
    *OPENINGS,
    *("Example: She is as brave as a lion.", "Example 2: He ran like the wind.", "例：他像狮子。"),
    *("Task: buy milk", "Class: Mammalia", "Answer: 4", "Output: 3", "输出：3"),
    *("- Input: a keyboard\n- Output: a screen", "1. Input: a mouse", "    Output: n!"),
    *("Let me know if that works.", "I hope you are well.", "如有问题请随时联系。"),
    *("(Note: prices may change.)", "（说明：价格可能变动。）", "---\nThe end."),
]
answers = st.builds(
    lambda first, rest: first + "".join(gap + part for gap, part in rest),
    st.sampled_from(OPENINGS),
    st.lists(st.tuples(st.sampled_from(["\n", "\n\n"]), st.sampled_from(PARTS)), max_size=4),
)


@given(answers, st.sampled_from(["", "Answer: ", "**回答：**\n", "Sure! Here it is:\nAnswer: "]))
def test_a_lone_answer_is_whole(answer, label):
    assert whole_answer(label + answer) == answer


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<answer>Four.</answer>", "Four."),
        ("\n<answer>\nFour.\n</answer>\n\nIt is even.", "Four.\n\nIt is even."),
        ("<answer>\nFour.", "Four."),
        ("<answer>Write <answer>4</answer>.</answer>", "Write <answer>4</answer>."),
        ("Write <answer>4</answer>", None),
        ("<answer> and </answer> are tags.", None),
        ("<answer> is a tag.", None),
        ("<answer>4</answer> or <answer>5</answer>", None),
    ],
)
def test_answer_tags_go_after_thinking(content, text):
    assert Reply.of(f"<think>Hm.</think>{content}").text == (text or content)
    assert Reply.of(content, "Hm.").text == (text or content)
    assert Reply.of(content).text == content.strip()
