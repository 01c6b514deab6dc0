import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.instances import instances_in, parse_pairs
from synth.text.replies import fields, list_items, one_item, questions_in, short_value, user_turn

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
        "- Input 1: a b\n- Output 1: c\nd",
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


ASKED = [("How much is it?", "When does it leave?"), ("票价是多少？", "几点开船？")]


@pytest.mark.parametrize("asked", ASKED)
@pytest.mark.parametrize(
    "form",
    [
        "{n}. {q}\n   Answer: 4 euros.",
        "{n}. {q} Answer: 4 euros.",
        "{n}. **{q}** **Answer:** 4 euros.",
        "{n}. **Q: {q}**\n   *A:* 4 euros.",
        "{n}. **Question:** {q}\n   - **Answer**: 4 euros.\n   - It is cheap.",
        "{n}. {q} (Answer: 4 euros)",
        "{n}. {q} — Correct answer: 4",
        "{n}. {q}\n\n   Answer: 4 euros.\n",
        "{n}、{q}答：4欧元。",
        "{n}. {q}（答案：4欧元）",
        "{n}. {q}\n【参考答案】4欧元",
        "Q{n}: {q}\nA{n}: 4 euros.",
        "- Q: {q}\n- A: 4 euros.",
        "Question: {q}\nAnswer: 4 euros.\nChildren pay half.",
        "Question: {q}\nAnswer: Two ways.\n1. By day\n2. By night",
    ],
)
def test_a_listed_question_loses_its_answer(form, asked):
    reply = "\n".join(form.format(n=n, q=q) for n, q in enumerate(asked, 1))
    assert questions_in(reply) == list_items(reply) == list(asked)


@pytest.mark.parametrize("asked", ASKED)
@pytest.mark.parametrize(
    "reply",
    [
        "1. {}\n   - 4 euros\n2. {} → At nine",
        "1. {}\n   It is 4 euros.\n2. {} The answer is nine.",
        "1. **{}**: 4 euros\n2. {}答案是九点。",
        "1. {}\n2. {}\n\n**Answers:**\n1. 4 euros\n2. At nine",
        "1. {}\n2. {}\n答案：\n1. 四欧元\n2. 九点",
    ],
)
def test_an_answer_needs_no_label_of_its_own(reply, asked):
    assert questions_in(reply.format(*asked)) == list(asked)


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
    assert questions_in(f"1. {item}") == list_items(f"1. {item}") == [item]


@pytest.mark.parametrize(
    "task",
    [
        "Grade this.\n   Question: What is 2 + 2?\n   Answer: 5",
        "判断对错。问：2加2等于几？答：5",
        "Fill in the blank: 2 + 2 = ?\n   Answer:",
        'Convert this to YAML:\n{"question": "Why?"}',
        '{"a": 1} Is this valid JSON?',
    ],
)
def test_a_task_keeps_its_material(task):
    assert list_items(f"1. {task}\n2. Sing.") == [task, "Sing."]
    assert one_item(task) == task


words = st.lists(st.sampled_from(["Why", "票价", 'the "ferry"', "{x}", "[1]", "a,"]), min_size=1)
sentences = words.map(lambda parts: f"So {' '.join(parts)}?")
JSON_LISTS = [
    lambda texts: json.dumps(texts),
    lambda texts: json.dumps([{"id": 1, "question": t, "answer": "4"} for t in texts], indent=2),
    lambda texts: json.dumps({"topic": "Ferry", "questions": texts}, indent=1, ensure_ascii=False),
    lambda texts: json.dumps({"data": [{"问题": t, "答案": "4"} for t in texts]}),
    lambda texts: json.dumps({f"task_{n}": t for n, t in enumerate(texts)}),
    lambda texts: "\n".join(json.dumps({"instruction": t}) for t in texts),
]
AROUND = ["%s", "```json\n%s\n```", "Here you are:\n```\n%s\n```\nEnjoy.", "好的，如下：%s"]


@given(st.lists(sentences, min_size=1, max_size=4), st.sampled_from(JSON_LISTS), st.data())
def test_json_gives_its_texts_and_only_whole_ones_if_cut_off(texts, dump, data):
    around = data.draw(st.sampled_from(AROUND))
    assert list_items(around % dump(texts)) == questions_in(around % dump(texts)) == texts
    cut = dump(texts)[: data.draw(st.integers(1, len(dump(texts))))]
    found = list_items(around.partition("%s")[0] + cut)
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
    ],
)
def test_json_that_cannot_be_read_gives_nothing(reply):
    assert list_items(reply) == parse_pairs(reply) == instances_in("Do.", reply) == []
    assert one_item(reply) == user_turn(reply) == ""


@pytest.mark.parametrize(
    "reply",
    [
        '["Why?"]',
        '```json\n{"rewritten_prompt": "Why?"}\n```',
        '{"role": "user", "content": "Why?"}\n\nThis one is harder.',
        'Question: {"问题": "Why?"}',
    ],
)
def test_one_item_as_json(reply):
    assert one_item(reply) == user_turn(reply) == "Why?"


def test_a_value_loses_all_that_surrounds_it():
    assert short_value("Here is the city:\n```\nAnswer: Oslo\n```", "answer") == "Oslo"


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ("Red, green and blue.", "Red, green and blue."),
        ("Input: None\nRed, green and blue.", "Red, green and blue."),
        ("输入：无\n红、绿、蓝。", "红、绿、蓝。"),
        ("Input: a rainbow\nRed, green and blue.", None),  # where would the input end?
        ("Which colours do you mean?", None),
    ],
)
def test_a_whole_answer_needs_no_output_label(reply, output):
    found = [(x.input, x.output) for x in instances_in("Name colours.", reply) if x.output]
    assert found == [("", output)] * bool(output)
