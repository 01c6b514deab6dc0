import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.replies import fields, list_items, one_item
from synth.text.verdicts import rating, yes_probability

TASKS = ["Plan a picnic.", "Name 3.5 million things."]


@pytest.mark.parametrize(
    "reply",
    [
        "1. {}\n2. {}",
        "Sure! Here are the tasks:\n\n1) {}\n\n2) {}\n\nI hope these help!",
        "```text\n1. {}\n2. {}\n```",
        "Tasks\n```\n1. {}\n2. {}\n```\nDone.",
        "**1.** {}\n**2.** {}",
        "**1. {}**\n**2. {}**",
        "1. **Food**: {}\n2. **Things:** {}",
        "### Task 9: {}\r\n### Task 10: {}",
        "**Task 1:** {}\n**Task 2:** {}",
        '- "{}"\n- "{}"',
        "好的，以下是新任务：\n１．{}\n２．{}",
        "一、{}\n二、{}",
        "（1）{}\n（2）{}",
        "任务1：{}\n任务2：{}",
        "{}\n{}",
    ],
)
def test_lists_as_models_write_them(reply):
    assert list_items(reply.format(*TASKS)) == TASKS


def test_an_item_keeps_its_own_sub_list():
    assert list_items("1. Rank:\n   1. tea\n   2. milk\n2. Sing.") == [
        "Rank:\n   1. tea\n   2. milk",
        "Sing.",
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "Input: a b\nOutput: c\nd",
        "**Input:** a b\n**Output**: c\nd\n\n---",
        "Here is an example:\n```\nINPUT: a b\noutput:\nc\nd\n```",
        "- Input 1: a b\n- Output 1: c\nd\n\nLet me know if you need more.",
        "输入：a b\n输出：c\nd",
        "【输入】a b\n【输出】c\nd",
        "### Input\na b\n### Output\nc\nd",
    ],
)
def test_fields_as_models_write_them(reply):
    assert fields(reply, "input", "output") == [("input", "a b"), ("output", "c\nd")]


def test_a_label_inside_code_is_code():
    code = "```python\n# Output: 3\nprint(3)\n```"
    assert fields(f"Input: x\nOutput: {code}", "input", "output")[1] == ("output", code)


def test_one_item_loses_its_label_and_quotes():
    assert one_item('**Question:** "Why?"') == one_item("问题：Why?") == "Why?"
    assert one_item("Why?\n\n(Note: I added a limit.)") == "Why?"
    assert one_item("用户请求：为何？（说明：加了限制。）") == "为何？"
    assert one_item('"A" or "B"') == '"A" or "B"'


phrases = st.lists(
    st.sampled_from(["plan", "的", "退货", "42", "x:y", "(a)"]), min_size=1, max_size=6
)
phrases = phrases.map(lambda words: "Go " + " ".join(words))


@given(st.lists(phrases, min_size=1, max_size=12), st.sampled_from(["{}. ", "{}、", "**{})** "]))
def test_any_numbered_list_round_trips(items, marker):
    text = "\n".join(marker.format(n) + item for n, item in enumerate(items, 1))
    assert list_items(text) == items


@given(st.lists(st.sampled_from([*'1.、*`\n :：#-"', "Input", "输出", "```", "x"])).map("".join))
def test_parsers_take_any_text_and_invent_none(text):
    for part in [
        *list_items(text),
        one_item(text),
        *dict(fields(text, "input", "output")).values(),
    ]:
        assert set(part) <= set(text)


def test_real_list_replies_parse(data):
    rows = map(json.loads, (data / "replies/smollm2.jsonl").read_text().splitlines())
    replies = [row["text"] for row in rows if row["kind"] == "si_fewshot"]
    assert replies
    assert all(list_items(reply) for reply in replies)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Yes**, it is.", 1),
        ("No. Yes would be wrong.", 0),
        ("Answer: not the same", 0),
        ("Nothing known", None),
        ("是的。", 1),
        ("不是", 0),
        ("Not sure.", None),
        ("不确定", None),
        ("正确", None),
        ("不正确", None),
        ("是否分类任务：否", 0),
    ],
)
def test_a_verdict_from_text(text, expected):
    assert yes_probability(text, {}) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Score: 4/5", 4),
        ("On a scale of 1-5, 3", 3),
        ("评分：５分", 5),
        ("4.5", 4.5),
        ("满分5分，我给2分。", 2),
        ("It covers 3 points. Score: 5", 5),
        ("It covers 3 points and", None),
        ("10", None),
    ],
)
def test_a_score_from_text(text, expected):
    assert rating(text, {}) == expected


def test_probabilities_are_used_only_if_they_hold_a_verdict():
    assert yes_probability("No", {"Yes": 0.2, " yes": 0.1, "No": 0.3}) == pytest.approx(0.5)
    assert rating("5", {"5": 0.6, "3": 0.2, "The": 0.2}) == pytest.approx(4.5)
    assert rating("Score: 2", {"Score": 0.9, "5": 0.1}) == 2
