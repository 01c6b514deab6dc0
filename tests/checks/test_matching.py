import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.checks.scorers.closed_sets import chosen
from synth.checks.scorers.json_answers import json_value, same_calls
from synth.checks.scorers.matching import exact
from synth.text.phrases import contains, words

CHOICES = {"A": "red", "B": "red wine", "C": "green tea", "D": "14"}


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("It was OTRAR.", "Otrar"),
        ("a Mongol empire", "The Mongol Empire"),
        ("the Shah's army", "Shah"),
        ("a well known one", "well-known"),
        ("in the U.S. today", "US"),
        ("About 1,000 men", "1000"),
        ("It is 4.", "4"),
        ("from 3-4 days", "4"),
        ("It is −4 °C", "-4"),
        ("Take vitamin A daily", "vitamin A"),
        ("the sign is %", "%"),
        ("需要等待４分钟。", "4分钟"),
        ("答案是4", "4"),
        ("分别是4，500和6", "500"),
        ("他写了《红楼梦》。", "红楼梦"),
        ("使用iPhone 拍摄", "iphone拍摄"),
        ("西晋统一三国", "三国"),
        ("共有十四个", "十四"),
        ("他在1990年-1995年任职", "1995年"),
    ],
)
def test_contains_finds(answer, reference):
    assert contains(answer, reference)


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("silverware", "silver"),
        *[(x, "4") for x in ("14", "4.5", "0.4", "-4", "4,000", "是14个", "约４．５", "是-4")],
        ("14分钟", "4分钟"),
        ("共有十四个", "四个"),
        ("共有四十个", "十个"),
        ("the 1990s", "1990"),
        ("vitamin C", "vitamin A"),
        ("written in C", "C++"),
        ("York New", "New York"),
        ("", "the"),
        ("anything", ""),
    ],
)
def test_contains_does_not_find(answer, reference):
    assert not contains(answer, reference)


@given(st.text(), st.text(), st.text())
def test_a_text_is_found_in_whatever_stands_around_it(before, text, after):
    assert contains(f"{before} ; {text} ; {after}", text) == exact(text, text) == bool(text.strip())


@given(st.integers(0, 10**7), st.integers(0, 10**7), st.sampled_from(["It is {}.", "共{}个"]))
def test_a_number_is_found_only_in_itself(said, wanted, frame):
    assert contains(frame.format(f"{said:,}"), str(wanted)) == (said == wanted)
    assert not contains(frame.format(f"{said}.{wanted}"), str(wanted))
    assert words(f"{said:,}") == [str(said)]


def test_exact_ignores_form_only():
    assert exact("The Otrar.", "otrar") and exact("踢爆。", "踢爆")
    assert not exact("It is Otrar", "Otrar")
    assert exact('```json\n{"b": 1.0, "a": [2]}\n```', '{"a": [2], "b": 1}')
    assert not exact('{"a": true}', '{"a": 1}') and not exact("a 1", '{"a": 1}')


@pytest.mark.parametrize(
    "text",
    ["", "4", '"a"', "{'a': 1}", "[NaN]", 'Here: {"a": 1}', '{"a": 1', "[" * 100_000],
    ids=lambda text: text[:20],
)
def test_only_a_whole_object_or_array_is_json(text):
    assert json_value(text) is None


@given(st.lists(st.dictionaries(st.text(), st.integers() | st.text())), st.randoms())
def test_calls_match_in_any_order_and_by_number(arguments, random):
    calls = [{"name": "f", "arguments": x} for x in arguments]
    assert same_calls(random.sample(json.loads(json.dumps(calls)), len(calls)), calls, {})
    assert same_calls(calls + calls[:1], calls, {}) == (not calls)


@pytest.mark.parametrize(
    ("answer", "letter"),
    [
        *[(x, "B") for x in ("B", "b", "(B)", "**B**", "B. red wine", "Ｂ。", "B\nA is wrong.")],
        *[
            (x, "B")
            for x in ("The answer is B.", "Answer: (B)", "答案是B", "应该选B项", "Red wine")
        ],
        ("A. No, wait: the answer is C", "C"),
        ("B is correct", "B"),
        ("The answer is A because it is.", "A"),
        ("A green tea, surely", "C"),
        ("Answer: A green tea", "C"),
        ("The answer is a green tea", "C"),
        ("B, A good wine", "B"),
        ("14", "D"),
        *[(x, None) for x in ("", "E", "I think so", "A or B", "A, B", "答案是A和B", "4")],
        ("Either red or green tea", None),
        ("A. red\nB. red wine\nC. green tea\nD. 14", None),
        ("A is wrong.", None),
        ("The answer is AB", None),
    ],
)
def test_the_choice_that_an_answer_names(answer, letter):
    assert chosen(answer, CHOICES) == (letter or "")
