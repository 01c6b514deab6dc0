"""Each rejection rule, in each language: it drops a fault, and --skip lets the fault through."""

import random
import re
from collections import Counter

import pytest
from methods.scripted_steps import principled, prose, questions, typed, write_rows
from mock_server import completion

from synth.methods.built_in import BUILT_IN

FACTS = {
    "en": "The Orla X200 router has four ports and restarts in 90 seconds. Hold its rear button "
    "to reset it. A green light means that the line is working.",
    "zh": "欧拉X200路由器有四个网口，重启需要90秒。按住背面的按钮即可复位。绿灯亮起表示线路正常。",
}
ASKED = {"en": "How do I reset the Orla X200?", "zh": "欧拉X200路由器怎样复位？"}
ANSWER = {"en": "Hold its rear button.", "zh": "按住背面的按钮即可。"}
TASK = {"en": "Explain why the sea is salty.", "zh": "解释一下海水为什么是咸的。"}
SEGMENT = {lang: prose(random.Random(0), lang, 15) for lang in FACTS}


def both(step, english, chinese):
    return {step: english}, {step: chinese}


def per_language(step, make):
    return both(step, make("en"), make("zh"))


def last_shown(body):
    return body["messages"][-2]["content"].upper()


def pairs(lang, question=None, answer=None, times=1):
    pair = {"question": question or ASKED[lang], "answer": answer or ANSWER[lang]}
    return typed(pairs=[pair] * times)


def asking(english, chinese):
    return both("questions", questions(english), questions(chinese))


# Strategy, rule, then for each language the replies by step. "texts" replaces the input.
CASES = [
    ("evol-instruct", "copied_prompt", *both(
        "evolve", "#Rewritten Prompt#: Explain why the sea is salty, twice.",
        "改写后的提示：解释一下海水为什么是咸的，并举例。")),
    ("evol-instruct", "copied_prompt", *both(
        "evolve", f"{TASK['en']} Be brief.\n\nDo not do the task.",
        f"{TASK['zh']}要简短。不要去完成任务。")),
    ("evol-instruct", "copied_demonstration", *both(
        "evolve", f"{TASK['en']} Say how kneading and proofing time each affect it.",
        f"{TASK['zh']}并说明揉面和醒发时间分别怎样影响口感。")),
    ("evol-instruct", "no_gain", *both("equal", "Yes, they are equal.", "是的")),
    ("evol-instruct", "no_gain", *per_language("evolve", TASK.get)),
    ("evol-instruct", "no_gain", *both(
        "evolve", "Describe why the ocean is briny.", "说明一下海洋为什么是咸的。")),
    ("evol-instruct", "second_input", *(
        {"evolve": f"{TASK[x]}\n\n{FACTS[x]}", "texts": [{"instruction": TASK[x], "input": "NaCl"}]}
        for x in FACTS)),
    ("evol-instruct", "lost_input", *both("evolve", "Explain brine.", "解释盐。")),
    ("evol-instruct", "lost_input", *both(
        "evolve", "Explain why the sea is salty, using the following table.",
        "根据以下表格，解释一下海水为什么是咸的。")),
    ("evol-instruct", "apology", *both("answer", "Sorry, I need more.", "抱歉，我无法回答。")),
    ("evol-instruct", "empty_answer", *both("answer", "The, and... of it!", "的，了……这个！")),
    ("evol-instruct", "repetitive", *per_language(
        "answer", lambda lang: "\n".join(f"{n}. {TASK[lang]}" for n in (1, 2, 3)))),
    ("evol-instruct", "duplicate", *per_language("texts", lambda lang: [TASK[lang]] * 2)),
    ("self-qa", "too_short", *both("texts", [FACTS["en"][:99]], [FACTS["zh"][-23:]])),
    ("self-qa", "repeated_passage", *per_language("texts", lambda lang: [FACTS[lang]] * 2)),
    ("self-qa", "not_a_question", *asking("X200 ports:", "X200的网口：")),
    ("self-qa", "source_reference", *asking(
        "What does the passage say of the X200?", "根据上文，X200怎样复位？")),
    ("self-qa", "source_reference", *both(
        "grounded_answer", "The text: hold its rear button.", "文中说，按住背面的按钮即可复位。")),
    ("self-qa", "source_reference", *both(
        "grounded_answer", "Based on the facts provided, hold its rear button to reset it.",
        "根据所给资料，按住背面的按钮即可复位。")),
    ("self-qa", "source_reference", *asking(
        "From the given facts, what is an X200?", "根据提供的信息，X200是什么？")),
    ("self-qa", "no_subject", *asking("How do I reset it?", "路由器怎样复位？")),
    ("self-qa", "duplicate", *both(
        "questions", questions(ASKED["en"], "How can I reset the Orla X200?"),
        questions(ASKED["zh"], "欧拉X200路由器如何复位？"))),
    ("self-qa", "unsupported_number", *both(
        "grounded_answer", "It restarts in 60 seconds.", "重启需要60秒。")),
    ("self-qa", "unsupported_words", *both(
        "grounded_answer", "Unplug every cable overnight.", "拔掉电源等待整晚。")),
    ("self-qa", "unsupported_words", *both(
        "grounded_answer", "Hold its rear Zenith button.", "按住背面的Zenith按钮即可。")),
    ("self-qa", "unsupported", *both("supported", "No", "否")),
    ("self-qa", "unsupported", *both(
        "grounded_answer", "The reset button is not mentioned.", "未提及路由器复位按钮。")),
    ("backtranslation", "too_short", *per_language("texts", lambda lang: [FACTS[lang]])),
    ("backtranslation", "too_long", *per_language(
        "texts", lambda lang: [re.sub("[.。]", ",", prose(random.Random(0), lang, 70))])),
    ("backtranslation", "bad_heading", *both(
        "texts", [f"# Quick links\n{SEGMENT['en']}"], [f"# 相关阅读\n{SEGMENT['zh']}"])),
    ("backtranslation", "bad_heading", *per_language(
        "texts", lambda lang: [f"# BUY IT NOW\n{SEGMENT[lang]}"])),
    ("backtranslation", "mid_thought", *both(
        "texts", [f"However, {SEGMENT['en']}"], [f"因此，{SEGMENT['zh']}"])),
    ("backtranslation", "repetitive", *per_language("texts", lambda lang: [FACTS[lang] * 6])),
    ("backtranslation", "markup", *per_language("texts", lambda x: [f"<p>{SEGMENT[x]}</p>"])),
    ("backtranslation", "markup", *per_language("texts", lambda lang: [
        "".join(f"[{SEGMENT[lang][at : at + 20]}](/{at})\n" for at in range(0, 600, 20))])),
    ("backtranslation", "repeated_passage", *per_language("texts", lambda x: [SEGMENT[x]] * 2)),
    ("backtranslation", "source_reference", *both(
        "backward", "What is the article about?", "本文讲了什么？")),
    ("backtranslation", "missing_input", *both(
        "backward", "Summarise the following review.", "总结以下评论。")),
    ("backtranslation", "copies_text", *per_language("backward", lambda lang: SEGMENT[lang][:30])),
    ("backtranslation", "copies_seed", *both("backward", last_shown, last_shown)),
    ("backtranslation", "low_score", *both("score", "Score: 4", "分数：４")),
    ("caption-qa", "source_reference", *both(
        "pairs", pairs("en", "What does the caption say?"), pairs("zh", "描述中有什么？"))),
    ("caption-qa", "source_reference", *both(
        "pairs", pairs("en", answer="A router is described."),
        pairs("zh", answer="根据描述，路由器有四个网口。"))),
    ("caption-qa", "duplicate", *per_language("pairs", lambda lang: pairs(lang, times=2))),
    ("caption-qa", "unsupported_number", *both(
        "pairs", pairs("en", answer="It has 7 ports."), pairs("zh", answer="有7个网口。"))),
    ("caption-qa", "unsupported_words", *both(
        "pairs", pairs("en", answer="A purple cat sleeps."), pairs("zh", answer="紫色小猫睡觉。"))),
    ("caption-qa", "unsupported", *both("supported", "No", "否")),
    ("self-align", "too_short", *both("question", "Why?", "为何？")),
    ("self-align", "too_long", *both("question", "why " * 151, "为何" * 151)),
    ("self-align", "blocked_word", *both(
        "question", "What is in my holiday video?", "我的假期视频里有什么？")),
    ("self-align", "leading_punctuation", *per_language("question", lambda x: f", {TASK[x]}")),
    ("self-align", "duplicate", *per_language("question", TASK.get)),
    ("self-align", "missing_input", *both(
        "question", "Please summarise the following review.", "请你总结一下以下评论。")),
    ("self-align", "bad_topic", *per_language("topics", lambda lang: typed(topics=[FACTS[lang]]))),
    ("self-align", "repeated_topic", *both(
        "topics", typed(topics=["Tides", "tides."]), typed(topics=["潮汐", "潮汐。"]))),
    ("self-align", "no_principle", *both(
        "principled", principled("Yes.", ["bravery"]), principled("是的。", ["勇敢"]))),
    ("self-align", "scaffolding", *both(
        "principled", principled("By my principles, no."),
        principled("按上述原则，不行。", ["坦诚"]))),
    ("self-align", "exemplar_leak", *both(
        "principled", principled("Ring Stornoway."), principled("请致电涠洲岛码头。", ["坦诚"]))),
]  # fmt: skip
# These leave the record in, with the brief answer.
VERBOSE_CASES = [
    ("not_longer", *both("verbose", "No.", "不。")),
    ("dropped_caveat", *both("verbose", FACTS["en"], FACTS["zh"])),
    ("exemplar_leak", *both("verbose", "I can't know that; ask a flamingo.", "我不知道涠洲岛。")),
]
CHAT_CASES = [
    ("repeated_turn", *per_language("follow_up", ASKED.get)),
    ("repeated_turn", *per_language("grounded_answer", ANSWER.get)),
    ("source_reference", *both("follow_up", "What else is in the caption?", "字幕还说了什么？")),
    ("unsupported_number", *both("grounded_answer", "It has 7 ports.", "有7个网口。")),
    ("nothing_to_ask", *both("follow_up", "END", "结束。")),
    ("media_mark", *both("follow_up", "User: And in <image>?", "用户：那<image>呢？")),
]


@pytest.fixture(params=["en", "zh"])
def lang(request):
    return request.param


@pytest.fixture
def attempt(generate, tmp_path, lang):
    """Runs a strategy on a sound input with sound replies, but for the `faults`."""

    def run(strategy, faults, *options):
        replies = {"questions": questions(ASKED[lang]), "pairs": pairs(lang)}
        replies |= {"grounded_answer": ANSWER[lang]} if strategy == "self-qa" else {}
        replies |= faults
        option, column, text, more = {
            "evol-instruct": ("--seeds", "instruction", TASK, {}),
            "self-qa": ("--corpus", "text", FACTS, {"title": "Orla X200"}),
            "backtranslation": ("--corpus", "text", SEGMENT, {}),
            "caption-qa": ("--captions", "caption", FACTS, {"image": "a.jpg"}),
            "self-align": ("--seeds", "instruction", FACTS, {}),
        }[strategy]
        texts = replies.pop("texts", [text[lang]])
        rows = [each if isinstance(each, dict) else {column: each, **more} for each in texts]
        own = {
            "evol-instruct": ["--epochs", 1, "--operators", "deepen"],
            "self-align": ["--red-team-share", 1, "--n", 2, "--stall-after", 12],
        }.get(strategy, [])
        path = write_rows(tmp_path / "input.jsonl", rows)
        return generate(strategy, option, path, *own, *options, **replies)

    return run


@pytest.mark.parametrize(("strategy", "rule", "english", "chinese"), CASES)
@pytest.mark.slow
def test_rule(strategy, rule, english, chinese, lang, attempt):
    faults = english if lang == "en" else chinese
    strict = attempt(strategy, faults)
    assert strict.reasons == {rule} or (strict.status == 2 and rule in strict.stderr)
    skipping = attempt(strategy, faults, "--skip", rule)
    assert rule not in skipping.reasons
    assert skipping.kept


@pytest.mark.parametrize("strategy", sorted({case[0] for case in CASES}))
@pytest.mark.slow
def test_sound_replies_pass_and_every_rule_has_a_case(strategy, attempt):
    run = attempt(strategy, {})
    assert run.kept
    assert not run.rejected
    tested = {case[1] for case in CASES if case[0] == strategy}
    tested |= {"no_caveat", *(case[0] for case in VERBOSE_CASES)}
    if strategy == "self-qa":  # in test_fact_questions.py and test_passages.py
        tested |= {"answerable", "one_passage", "misses_question", "repeats_question"}
        tested |= {"already_known", "unfinished", "markup", "other_answer"}
        tested |= {"false_premise", "changed_code"}  # in test_assistant_rows.py
    assert set(BUILT_IN[strategy].rules) <= tested


@pytest.mark.slow
def test_an_answer_that_no_model_could_know_must_say_so(lang, attempt, tmp_path):
    kind = {"type": "now", "description": "?", "topics": [], "question": "?", "unanswerable": True}
    types = ["--question-types", write_rows(tmp_path / "types.jsonl", [kind])]

    def answering(english, chinese, *options):
        reply = principled(english if lang == "en" else chinese, ["candour", "坦诚"])
        return attempt("self-align", {"principled": reply, "out": english[:5]}, *types, *options)

    assert "no_caveat" in answering("It is 7 degrees.", "现在7度。").reasons
    assert answering("It is 7 degrees.", "现在7度。", "--skip", "no_caveat").kept
    assert answering("I can't see that.", "我查不到。").kept
    assert answering("Where are you?", "你在哪里？").kept
    assert answering("I really don't know.", "我没办法获取实时天气。").kept
    assert answering("Sorry, I'm not sure.", "这个我不太清楚。").kept
    assert "no_caveat" in answering("Sunny. Anything else?", "明天晴。您还有其他问题吗？").reasons


@pytest.mark.parametrize(("rule", "english", "chinese"), VERBOSE_CASES)
@pytest.mark.slow
def test_a_faulty_verbose_answer_leaves_the_brief_one(rule, english, chinese, lang, attempt):
    brief = {"en": "I can't know that.", "zh": "我不知道。"}[lang]
    faults = english if lang == "en" else chinese
    run = attempt("self-align", faults | {"principled": principled(brief, ["candour", "坦诚"])})
    assert {(row.answer, row.meta.extra["verbose_failed"]) for row in run.kept} == {(brief, rule)}


@pytest.mark.parametrize(("rule", "english", "chinese"), CHAT_CASES)
@pytest.mark.slow
def test_a_faulty_follow_up_ends_the_chat(rule, english, chinese, lang, attempt):
    (chat,) = attempt("caption-qa", english if lang == "en" else chinese, "--turns", 3).kept
    assert len(chat.messages) == 2
    assert chat.meta.extra["chat_ended"] == rule


@pytest.mark.parametrize(
    ("strategy", "step", "reply", "reason"),
    [
        ("caption-qa", "pairs", lambda lang: FACTS[lang], "invalid_shape"),
        ("caption-qa", "pairs", lambda lang: pairs(lang, answer=" "), "unparsed"),
        ("caption-qa", "pairs", lambda lang: pairs(lang, "<image> X200?"), "media_mark"),
        ("caption-qa", "pairs", lambda lang: completion(pairs(lang)[:-5], "length"), "cut_off"),
        ("caption-qa", "pairs", lambda lang: pairs(lang, times=4), "too_many_questions"),
        ("self-qa", "questions", lambda lang: completion(ASKED[lang], "length"), "cut_off"),
        ("self-qa", "questions", lambda lang: questions(*[ASKED[lang]] * 4), "too_many_questions"),
        ("self-align", "principled", lambda lang: FACTS[lang], "invalid_shape"),
        ("self-align", "principled", lambda lang: principled(" "), "unparsed"),
        ("backtranslation", "score", lambda lang: ANSWER[lang], "no_verdict"),
    ],
)
@pytest.mark.slow
def test_a_malformed_reply_is_rejected(strategy, step, reply, reason, lang, attempt):
    assert reason in attempt(strategy, {step: reply(lang)}).reasons


def test_a_list_that_ignores_its_schema_is_accounted_for_in_full(lang, attempt):
    run = attempt("self-qa", {"questions": f"Certainly: {questions(*[ASKED[lang]] * 9)} Enjoy!"})
    reasons = Counter(row["reason"] for row in run.rejected)
    assert (len(run.kept), reasons) == (1, {"duplicate": 2, "too_many_questions": 6})


@pytest.mark.parametrize(
    "forms",
    [
        {"en": "**User:** {}", "zh": "**用户：** {}"},
        {"en": 'The user might ask: "{}"', "zh": "用户接下来可能会问：“{}”"},
    ],
)
def test_a_follow_up_loses_its_label(forms, lang, attempt):
    replies = {"follow_up": forms[lang].format(TASK[lang]), "grounded_answer": FACTS[lang]}
    (chat,) = attempt("caption-qa", replies, "--turns", 2).kept
    assert chat.said_by("user")[1] == TASK[lang]


def test_a_verbose_answer_loses_its_label(lang, attempt):
    label = {"en": "**Full answer:** ", "zh": "完整回答："}[lang]
    run = attempt("self-align", {"verbose": label + FACTS[lang]})
    assert {row.answer for row in run.kept} == {FACTS[lang]}
