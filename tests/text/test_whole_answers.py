"""No parser loses a part of an answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.llm.request import Reply
from synth.text.instances import instances_in, parse_pairs
from synth.text.replies import one_item, split_at_answer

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
    assert one_item(label + answer, "answer") == answer
    assert split_at_answer(f"Note: brief\nAnswer: {answer}")[1] == answer


@given(
    st.lists(answers, min_size=1, max_size=3),
    st.sampled_from(
        [
            "Input: x\nOutput: {1}",
            "**Input:** x\n**Output:** {1}\n\n---\n",
            "输入：x\n输出：{1}\n",
            "### Example {0}\nInput: x\nOutput: {1}\n",
            "Instruction: Do.\nInput: x\nOutput: {1}\n",
        ]
    ),
)
def test_each_output_is_whole(outputs, form):
    reply = "\n".join(form.format(n, output) for n, output in enumerate(outputs, 1))
    found = instances_in("" if "Instruction" in form else "Do.", reply)
    assert found == [("Do.", "x", output) for output in outputs]


@given(st.lists(answers, min_size=1, max_size=3))
def test_each_answer_of_a_pair_is_whole(texts):
    pairs = [("Why?", text) for text in texts]
    assert parse_pairs("\n".join(f"Question: {q}\nAnswer: {a}" for q, a in pairs)) == pairs
    objects = [{"question": q, "answer": a} for q, a in pairs]
    assert parse_pairs(f"```json\n{json.dumps({'qa_pairs': objects}, indent=2)}\n```") == pairs


@pytest.mark.parametrize(
    "output",
    [
        "A computer has three stages.\nInput: a keyboard\nOutput: a screen",
        "Add two numbers.\n\nExample:\nInput: 1 2\nOutput: 3",
        "电脑的部件如下。\n\n输入：键盘",
        "The winner took\nSet 3",
    ],
)
def test_a_task_with_no_input_has_one_output(output):
    assert instances_in("Do.", f"Input: None\nOutput: {output}") == [("Do.", "", output)]


def test_an_input_keeps_its_lines_too():
    email = "Shall we meet?\nExample: at nine\n\nLet me know if that works."
    assert instances_in("Do.", f"Label: Work\nInput: {email}", True) == [("Do.", email, "Work")]


def test_the_input_of_a_cut_off_instance_is_no_part_of_the_last_output():
    found = instances_in("Do.", "Input: None\nOutput: b\n\nInput: c", cut_off=True)
    assert found == [("Do.", "", "b"), ("Do.", "c", "")]


@pytest.mark.parametrize(
    "reply",
    [
        "Input: a\nOutput: b\n\nInput: c\nOutput: d\n\nLet me know if you need more examples.",
        "Examples\n```\nInput: a\nOutput: b\n```\n\n```\nInput: c\nOutput: d\n```\nEnjoy!",
        "Example 1: Short\n1. Input: a\n   Output: b\nExample 2: Long\n2. Input: c\n   Output: d",
        '[{"input": "a", "output": "b"}, {"输入": "c", "输出": "d"}, {"input": "e',
    ],
)
def test_what_is_plainly_no_part_of_an_output_goes(reply):
    assert instances_in("Do.", reply) == [("Do.", "a", "b"), ("Do.", "c", "d")]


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
