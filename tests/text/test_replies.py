import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.replies import one_item, short_value, user_turn, whole_answer
from synth.text.shapes import TEXT, finished_items

TASK = "Name 3.5 million things."


@pytest.mark.parametrize(
    "reply",
    [
        "{}",
        "Sure! Here is the task:\n\n{}\n\nI hope this helps!",
        "```text\n{}\n```",
        "**{}**",
        "### Task 9: {}\r\n",
        "**Task 1:** {}",
        "- Instruction 1: {}",
        "### Instruction\n{}",
        "好的，以下是新任务：\n{}",
        "任务1：{}",
        "【指令】{}",
    ],
)
def test_one_task_as_models_write_it(reply):
    assert one_item(reply.format(TASK)) == TASK


def test_one_item_loses_its_label_and_quotes():
    assert one_item('**Question:** "Why?"') == one_item("问题：Why?") == "Why?"
    assert one_item("Why?\n\n(Note: I added a limit.)") == "Why?"
    assert one_item("用户请求：为何？（说明：加了限制。）") == "为何？"
    assert one_item('"A" or "B"') == '"A" or "B"'


@given(st.lists(st.sampled_from([*'1.、*`\n :：#-"', "Task", "答", "```", "x"])).map("".join))
def test_parsers_take_any_text_and_invent_none(text):
    for parse in (one_item, user_turn, whole_answer):
        assert set(parse(text)) <= set(text)


@pytest.mark.parametrize(
    "item",
    [
        "Which is faster?\n   A: the ferry\n   B: the bus",
        "Which is faster?\n   - the ferry\n   - the bus",
        "How much is it? Give the price in euros.",
        "Read the sign. Answer: who runs the ferry?",
        "看告示。回答：渡轮由谁经营？",
    ],
)
def test_a_question_keeps_its_own_parts(item):
    assert one_item(f"Question: {item}") == item


@pytest.mark.parametrize(
    "task",
    [
        "Grade this.\n   Question: What is 2 + 2?\n   Answer: 5",
        "判断对错。问：2加2等于几？答：5",
        "Fill in the blank: 2 + 2 = ?\n   Answer:",
        'Convert this to YAML:\n{"question": "Why?"}',
        '{"a": 1} Is this valid JSON?',
        '{"a": 1}\nConvert this to YAML.',
        "[3, 1, 2] Sort this list.",
    ],
)
def test_a_task_keeps_its_material(task):
    assert one_item(task) == task


words = st.lists(st.sampled_from(["Why", "票价", 'the "ferry"', "{x}", "[1]", "a,"]), min_size=1)
sentences = words.map(lambda parts: f"So {' '.join(parts)}?")


@given(st.lists(sentences, min_size=1, max_size=4), st.sampled_from(["", "```json\n"]), st.data())
def test_json_that_is_cut_off_gives_only_whole_texts(texts, opening, data):
    whole = json.dumps({"questions": texts}, ensure_ascii=data.draw(st.booleans()))
    assert finished_items(opening + whole[:-1], "questions", TEXT) == texts
    cut = whole[: data.draw(st.integers(1, len(whole)))]
    found = finished_items(opening + cut, "questions", TEXT)
    assert found == texts[: len(found)]


@pytest.mark.parametrize(
    "reply",
    [
        "[{'question': 'Why?'}]",
        '["What is "it"?"]',
        '{question: "Why?"}',
        "[“为何？”]",
        '{"error": "There is no passage."}',
        '{"role": "assistant", "content": "Hello."}',
        '[["Why?", "Because."]]',
        '["\\ud800?"]',
        '{"question": "Wh',
        '"question": "Why?",',
        "[]",
        "[1, 2]",
    ],
)
def test_json_that_cannot_be_read_gives_nothing(reply):
    assert one_item(reply) == user_turn(reply) == ""


@pytest.mark.parametrize(
    "reply",
    [
        '["Why?"]',
        '```json\n{"rewritten_prompt": "Why?"}\n```',
        '{"role": "user", "content": "Why?"}\n\nThis one is harder.',
        'Question: {"问题": "Why?"}',
        'Here is the question:\n```json\n{"question": "Why?"}\n```\nEnjoy.',
    ],
)
def test_one_item_as_json(reply):
    assert one_item(reply) == user_turn(reply) == "Why?"


def test_a_value_loses_all_that_surrounds_it():
    assert short_value("Here is the city:\n```\nAnswer: Oslo\n```", "answer") == "Oslo"
