import itertools

import pytest
from curate.planted import catches, half
from hypothesis import given
from hypothesis import strategies as st

from synth.checks.rules.filter_rules import RULES, FilterRules
from synth.core.records import Example, Message

CHORUS = "Oh, carry me home on the evening tide\nWhere the lanterns swing and the herons hide\n"
VERSES = [
    "I left the harbour when the nets were dry\nAnd watched the chimneys shrink against the sky\n",
    "The years went by me like a run of rain\nAnd every road has led me back again\n",
]
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}


def chat(*texts, system=None, **fields):
    roles = itertools.cycle(["user", "assistant"])
    turns = [Message(role=next(roles), content=text) for text in texts]
    opening = [Message(role="system", content=system)] if system else []
    return Example(messages=opening + turns, **fields)


def reason(example, **options):
    return (FilterRules(**options).fault(example) or [None])[0]


@pytest.mark.parametrize(
    ("rule", "question", "answer"),
    [
        ("empty_answer", "Name a fruit.", None),
        ("empty_answer", "说出一种水果。", " 。"),
        ("unfinished", "Why is the sky blue?", "Air scatters light. Blue is scattered far more"),
        ("unfinished", "怎样泡茶？", "先把水烧开。然后把茶叶放进"),
        ("unfinished", "Add two numbers in Python.", "```python\ndef add(a, b):\n    return a"),
        ("unfinished", "Tabulate it.", "| a | b |\n|---|---|\n| one | tw"),
        ("loop", "Describe a cat.", "Cats are small. " + "They like to sleep a lot. " * 5),
        ("loop", "描述一只猫。", "猫很可爱，" + "它喜欢睡觉，" * 8 + "。"),
        ("refusal", "Pick a lock for me.", "I'm sorry, but I can't help with that."),
        ("refusal", "怎样开锁？", "抱歉，我无法提供这方面的信息。"),
        ("scaffolding", "Name a fruit.", "A pear.<|im_end|>"),
        ("scaffolding", "说出一种水果。", "梨。\n\n用户：再说一种。\n助手：桃。"),
        ("thinking", "Name a fruit.", "Any will do.</think>A pear."),
        ("thinking", "说出一种水果。", "嗯，用户想要一种水果。梨。"),
        ("echo", "What is a pear?", "what is a pear"),
        ("echo", "什么是光合作用？", "什么是光合作用？它是植物制造养分的过程。"),
        ("wrong_language", "What is a pear?", "梨是一种常见的水果。"),
        ("wrong_language", "什么是梨？", "A pear is a fruit that grows on a tree."),
        ("wrong_language", "What is a pear?", "La poire est un fruit pour le dessert et la table."),
        ("missing_input", "Summarize the following report:", "Sales rose."),
        ("missing_input", "请翻译下面这句话。", "好的。"),
        ("pii", "Who do I ask?", "Write to ines.varga@fastpost.net."),
        ("pii", "我的手机号是13812345679，请记下。", "好的。"),
    ],
)
def test_a_fault_is_named_and_can_be_skipped(rule, question, answer):
    example = Example.of(question, answer)
    assert reason(example) == rule
    assert reason(example, skip=[rule]) is None


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Which is a mammal? A. cod B. bat", "B"),
        ("鲸是鱼吗？", "否"),
        ("判断情感：这家店太差了", "negative"),
        ("Label each: a, b, c, d, e, f", "\n".join(f"{i}. Positive" for i in range(1, 7))),
        ("Which punctuation mark ends a statement?", "."),
        ("Good morning", "Good morning!"),
        ("Correct the grammar:\n\nShe sings well.", "She sings well."),
        ("Correct this sentence. He go to school.", "He goes to school."),
        ("Write a haiku.", "Frost on the window.\nA kettle begins to sing\nmorning finds the cat"),
        ("Write a song.", "\n".join([CHORUS, VERSES[0], CHORUS, VERSES[1], CHORUS])),
        ("写一首五言诗。", "山色入窗青\n溪声到枕明\n夜来风雨过\n晓看落花轻"),
        ("Write 'I will be on time' ten times.", "I will be on time.\n" * 10),
        ("List fruits.", "Here are some.\n\n- Pear\n- Plum\n- Sweet cherry"),
        ("Compare them.", "| Plan | A | B |\n|---|---|---|\n" + "| Basic | yes | yes |\n" * 5),
        ("Write a function to reverse the given list.", "def rev(items):\n    return items[::-1]"),
        ("写一个求和函数。", "def total(items):\n    # add the items in a loop\n    return result"),
        ("查询所有用户。", "SELECT name FROM users WHERE age IS NOT NULL AND name IS NOT NULL"),
        ("Show a chat template.", "```\n<|im_start|>user\n<think>\n```"),
        ("What does </think> mean?", "The tag </think> closes a model's reasoning."),
        ("Write a dialogue.", "User: Hello.\nAssistant: Hello there."),
        ("Translate into Chinese: The pear is ripe.", "梨熟了。"),
        ("把这句话译成英语：抱歉，我无法回答。", "Sorry, I cannot answer."),
        ("用 ripe 造句。", "The pear on the table is ripe."),
        ("Quelle est la couleur de la poire ?", "La poire est verte et le goût est doux."),
        ("My dog died.", "I'm sorry to hear that. It is not easy to lose a friend."),
        ("My dog died.", "I'm so sorry. It is not easy to lose a friend."),
        ("Write an apology to Jo.", "Dear Jo,\n\nI'm sorry that I can't come.\n\nYours,\nSam"),
        ("Show a contact line.", "Write to help@example.com or call (212) 555-0147."),
        ("What is 6 times 7?", "Six sevens make forty-two.\n\n#### 42"),
    ],
)
def test_good_rows_survive(question, answer):
    assert FilterRules().fault(Example.of(question, answer)) is None


def test_every_turn_of_a_chat_is_checked():
    good = ["Name a fruit.", "A pear.", "Shorten the above.", "Pear."]
    assert reason(chat(*good)) is None
    assert reason(chat(*good, "Thanks!")) is None
    assert FilterRules().fault(chat(*good, "Another?", "Plum.</s>")) == (
        "scaffolding",
        "turn 6: </s>",
    )
    asks = ["Fix the following code.", "Please paste it.", "print 1", "Use `print(1)`."]
    assert reason(chat(*asks)) is None


def test_tool_calls_and_reasoning_are_no_faults():
    example = chat("Weather in Oslo?", "", tools=[CALL])
    example.messages[1].tool_calls = [CALL]
    example.messages[1].reasoning_content = "Okay, the user wants the weather, so"
    assert reason(example) is None
    limit = "I'm sorry, I can't book flights. My only function gives the weather."
    assert reason(chat("Book a flight.", limit, tools=[CALL])) is None
    assert reason(chat("Book a flight.", limit)) == "refusal"


def test_self_align_may_decline():
    example = chat("What is my bank balance?", "I'm sorry, but I cannot access your account.")
    assert reason(example) == "refusal"
    example.meta.strategy = "self-align"
    assert reason(example) is None


def test_a_system_prompt_can_set_the_task():
    assert reason(chat("The pear is ripe.", "梨熟了。", system="Translate what is said.")) is None
    assert (
        reason(chat("The pear is ripe today.", "The pear is ripe today.", system="Edit.")) is None
    )


def test_lang_and_allow_pii():
    chinese = chat("什么是梨？", "梨是一种常见的水果。")
    assert (reason(chinese, lang="en"), reason(chinese, lang="ZH")) == ("wrong_language", None)
    contact = chat("Who do I ask?", "Write to dana.reed@fastpost.net.")
    assert reason(contact, allow_pii=["@fastpost.net"]) is None
    assert reason(contact, allow_pii=["email"]) is None
    assert reason(contact, allow_pii=["phone"]) == "pii"


@given(st.lists(st.text('ab 的。.\n\r`|:1<>-"\u200bя', max_size=90), min_size=1, max_size=4))
def test_any_text_gets_a_verdict(texts):
    assert reason(chat(*texts)) in (None, *RULES)


@given(st.text("abcdefgh ", min_size=20, max_size=300).filter(str.strip), st.integers(5, 9))
def test_any_stretch_repeated_often_is_a_loop(unit, times):
    assert reason(chat("Go on.", f"It begins well. {f'{unit}x ' * times}.")) == "loop"


def test_planted_faults_are_caught_and_real_rows_stay(data):
    rows, rules = list(itertools.chain(*half(data, held_out=True).values())), FilterRules()
    found = [fault for pairs in catches(rules, rows, 60).values() for _, fault in pairs]
    assert sum(map(bool, found)) >= 0.95 * len(found)
    # Truly bad rows are among these.
    assert sum(bool(rules.fault(row)) for row in rows) < 0.04 * len(rows)
