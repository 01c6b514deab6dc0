"""The rules on one text, which the methods and `synth filter` share."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.checks.rules.filter_rules import FilterRules
from synth.checks.rules.loops import loop
from synth.checks.rules.wording import apology, empty_answer, missing_input, refusal
from synth.checks.rules.wrong_language import wrong_language
from synth.core.records import Example
from synth.text.languages import OTHER, guess_language, words_by_language


def filtered(question, answer):
    return (FilterRules().fault(Example.of(question, answer)) or [None])[0]


@pytest.mark.parametrize(
    ("instruction", "is_missing"),
    [
        ("Classify the following song as rock or pop.", True),
        ("Summarize the following article. Keep it under 50 words.", True),
        ("Give a title to the following story: [insert story here]", True),
        ("总结下面的文章。要求不超过五十字。", True),
        ("Correct this sentence. He go to school.", False),
        ("He go to school. Correct this sentence.", False),
        ("Put this sentence in the passive - Jo sold a kite.", False),
        ("Write a function that reverses the given list.", False),
        ("改正下面的句子。他学校去了。", False),
    ],
)
def test_methods_and_filter_agree_on_a_missing_input(instruction, is_missing):
    assert bool(missing_input(instruction, guess_language(instruction))) == is_missing
    assert (filtered(instruction, "42") == "missing_input") == is_missing


@pytest.mark.parametrize("answer", ["", "...", "<no output>", "\u200b", "。"])
def test_a_blank_answer_is_empty_for_both(answer):
    assert empty_answer(answer, "en")
    assert filtered("Name a fruit.", answer) == "empty_answer"


def test_only_evol_instructs_rule_counts_stop_words_as_empty():
    assert empty_answer("Who are you?", "en")
    assert filtered("Ask a stranger for a name.", "Who are you?") is None


def test_every_refusal_is_an_apology_and_so_is_any_short_sorry():
    for declining in ("I must decline this request.", "我必须拒绝这个要求。"):
        lang = guess_language(declining)
        assert refusal(declining, lang)
        assert apology(declining, lang)
    assert apology("Sorry, I need more.", "en") == "Sorry"
    assert refusal("Sorry, I need more.", "en") is None
    assert apology("Sorry. " + "word " * 79, "en") is None
    assert apology("I can't help but smile.", "en") is None


def test_a_padded_list_is_a_loop_for_both():
    steps = ["Rinse the kettle with cold water", "Leave the lid open overnight to dry"]
    answer = "\n".join(f"{n + 1}. {steps[n % 2]}." for n in range(4))
    assert loop(answer, "en") == f"its list repeats: {steps[0]}."
    assert filtered("How do I clean a kettle?", answer) == "loop"


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("Brindle 渡轮的票价是多少？", "zh", "en"),
        ("Brindle Harbour Ferry 几点开船？", "zh", "en"),
        ("英语和汉语有什么区别？", "zh", "en"),
        ("用 for 和 while 各写一个循环。", "zh", None),
        ("How much is a ticket for the Brindle ferry?", "en", "zh"),
        ("What is the fare of 布林德尔渡轮?", "en", "zh"),
        ("Name three popular search engines", "en", "zh"),
        ("What does “己所不欲，勿施于人，在邦无怨，在家无怨” mean?", "en", None),
        ("Define 中华人民共和国", "en", None),
        ("Translate into English: 今天天气很好，我们一起去公园散步，然后回家吃饭。", "en", None),
        ("译成中文：The pear is ripe, and it will fall from the tree in a day or two.", "zh", None),
        ("纠正语法：He go to the school by the bus", "zh", None),
        ("解释代码：\n```python\nfor item in items:\n    if item is None: pass\n```", "zh", None),
        ("Convolutional neural network", "zh", None),
        ("42", "zh", None),
    ],
)
def test_the_language_of_one_question(text, right, wrong):
    assert wrong_language(text, right) is None
    if wrong:
        names = {"en": "English", "zh": "Chinese"}
        assert wrong_language(text, wrong) == f"it is in {names[right]}, not {names[wrong]}"


def test_an_answer_may_be_in_the_language_that_its_request_asks_for():
    assert wrong_language("梨已经熟了。", "en", "Describe the pear.")
    assert wrong_language("梨已经熟了。", "en", "Translate: The pear is ripe.") is None


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("La poire est un fruit pour le dessert.", "en"),
        ("これは何の本ですか、教えてください。", "zh"),
    ],
)
def test_a_language_without_a_profile_is_told_from_its_nearest(text, nearest):
    words = words_by_language(text)
    assert (guess_language(text), max(words, key=words.get)) == (nearest, OTHER)
    assert wrong_language(text, nearest)


@given(st.lists(st.sampled_from(["pear ", "梨", "42 ", "？"]), max_size=30))
def test_the_guess_is_the_commoner_script_and_english_on_a_tie(parts):
    is_chinese = parts.count("梨") > parts.count("pear ")
    assert guess_language("".join(parts)) == ("zh" if is_chinese else "en")


@given(st.text("the 的梨。？\n`\"'“”яの", max_size=200), st.sampled_from(["en", "zh"]))
def test_any_text_gets_evidence_or_none(text, lang):
    for rule in (missing_input, empty_answer, apology, refusal, loop, wrong_language):
        found = rule(text, lang)
        assert found is None or (found and isinstance(found, str))


def test_information_that_is_said_to_be_provided_must_be_there():
    bare = "根据提供的信息，判断一位历史学家的主要研究领域。"
    assert missing_input(bare, "zh")
    assert not missing_input(f"{bare}\n\n她写过三本关于宋代盐政的书。", "zh")
