import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.verdicts import rating, yes_or_no, yes_probability

VERDICTS = {
    1: ["**Yes**, it is.", "Yes it is", "Answer: yes", '{"verdict": true}', "是的。", "答：是"],
    0: [
        *("No. Yes would be wrong.", "Answer: not the same", "Supported: No", "No - it differs"),
        *("不是", "不支持。", "是否分类任务：否", "**结论**：否，资料没有提到", "不是同一个"),
    ],
    None: [
        *("The answer isn't supported.", "I would say yes", "Nothing known", "Not sure."),
        *("No doubt", "No-one knows", "Yes/No", "Yes and no", "Yes?", "Not only that", ""),
        *("Supported by nothing", "True or false", "不确定", "正确", "不正确", "是否支持"),
        *("不过可以", "不仅如此", "支持者认为", "是不是", "不错", "没有问题", "否则", "是错的"),
    ],
}
SCORES = {
    1: ["1", "1.", "Score: 1. It is unrelated."],
    4: ["Score: 4/5", "**4** out of 5", "4. It is good.", "4 stars", "Rating (1-5): 4", "[[4]]"],
    4.5: ["4.5"],
    5: ["评分：５分", "5分（满分5分）", "5\n\nIt is right."],
    None: [
        *("1. The answer is clear.", "**1.** Clarity", "1、内容准确", "1) Good", "10", "0", "-1"),
        *("4/10", "4 out of 10", "4.5/10", "3-4", "3 or 4", "5.5", "1,000", "5%", "2nd", "5分制"),
        *("3 points are missing", "It covers 3", "It covers 3 points. Score: 5", "满分5分"),
    ],
}


@pytest.mark.parametrize(("text", "value"), [(t, v) for v in VERDICTS for t in VERDICTS[v]])
def test_a_verdict_from_text(text, value):
    assert yes_probability(text, {}) == value


@pytest.mark.parametrize(("text", "value"), [(t, v) for v in SCORES for t in SCORES[v]])
def test_a_score_from_text(text, value):
    assert rating(text, {}) == value


@given(st.sampled_from(["The answer ", "I think ", "这个回答"]), st.text("yesno 是否5.\n"))
def test_later_words_are_never_a_verdict(opening, rest):
    text = f"{opening}x{rest}"
    assert yes_probability(text, {}) is rating(text, {}) is None


def test_probabilities_are_used_only_if_they_hold_a_verdict():
    assert yes_probability("No", {"Yes": 0.2, " yes": 0.1, "No": 0.3}) == pytest.approx(0.5)
    assert rating("5", {"5": 0.6, "3": 0.2, "The": 0.2}) == pytest.approx(4.5)
    assert rating("Score: 2", {"Score": 0.9, "5": 0.1}) == 2


@pytest.mark.parametrize(
    ("read", "text", "token", "value"),
    [
        (yes_probability, "No doubt it is", "No", None),
        (yes_probability, "Notably, yes", "Not", None),
        (yes_probability, "不过可以", "不", None),
        (yes_probability, "是否支持：否", "是", 0),
        (yes_probability, "Supported: no", "Supported", 0),
        (rating, "1. The answer is", "1", None),
        (rating, "10", "1", None),
    ],
)
def test_a_first_token_that_began_something_else_is_no_verdict(read, text, token, value):
    assert read(text, {token: 0.95}) == value


def test_a_label_is_one_whole_word():
    cells = ["Yes", " FALSE ", "否", "是。", "yes, maybe", "no idea", "isn't true", "是否"]
    assert [yes_or_no(cell) for cell in cells] == [1, 0, 0, 1, None, None, None, None]
