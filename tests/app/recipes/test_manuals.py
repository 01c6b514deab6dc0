"""Two manuals that differ in a figure, from the files to the rows, with no options."""

import json
import re

import pytest
from methods.scripted_steps import script, typed
from methods.teacher import fact_of, pairs, shown, teacher

import synth
from synth.checks.rules.filter_rules import FilterRules

MANUALS = {
    "en": """# Brio kettle

The Brio kettle needs a supply of {volts} V. For help with the Brio kettle, write to
support@brio-home.com. The Brio kettle hotline is 415-555-0132. Its lid was designed by Ann Lee
(ann.lee@brio-home.com). Ann's mobile is +44 7700 900123. Fill it with fresh water up to the mark,
and close the lid until it clicks. The blue lamp shows that the water is heating. When the water
boils, the kettle turns itself off. Descale it every three months with citric acid, and rinse it
afterwards. Wipe the outside with a damp cloth, and keep the base dry. Hold it by the handle when
you carry it, and mind the steam when you pour. Pull out the plug before a long holiday.""",
    "zh": """# 百瑞水壶

百瑞水壶使用{volts}伏电源。百瑞水壶的客服邮箱是support@brio-home.com。百瑞水壶的售后电话是010-62345678。
壶盖由李娜设计（lina@brio-home.com）。李娜的手机是13812345678。使用前请加入清水至刻度线，并盖紧壶盖直到听见响声。
蓝色指示灯表示正在加热。水烧开以后，水壶会自动断电。每三个月用柠檬酸除垢，然后用清水冲洗干净。
外壳请用湿布擦拭，底座应当保持干燥。搬运时请握住手柄，倒水时请注意蒸汽。长期闲置时请拔下插头。""",
}
ASKED = {
    "en": {
        "What supply does the Brio kettle need?": r"\d+ V",
        "Where do I write to for help with the Brio kettle?": r"\S+@\S+\w|\[EMAIL\]",
        "What is the number of the Brio kettle hotline?": r"[\d-]{12}|\[PHONE\]",
    },
    "zh": {
        "百瑞水壶使用多少伏的电源？": r"\d+伏",
        "百瑞水壶的客服邮箱是什么？": r"[a-z]+@[a-z.-]+|\[EMAIL\]",
        "百瑞水壶的售后电话是多少？": r"[\d-]{12}|\[PHONE\]",
    },
}
PUBLISHED = {"en": "415-555-0132", "zh": "010-62345678"}
NEVER = re.compile(r"\[EMAIL\]|\[PHONE\]|ann\.lee@|lina@|900123|13812345678")


@pytest.fixture(params=MANUALS)
def lang(request, tmp_path):
    (tmp_path / "manuals").mkdir()
    for volts in (110, 230):
        text = MANUALS[request.param].format(volts=volts)
        title, body = text.split("\n\n")
        body = body.replace("\n", " " if request.param == "en" else "")
        (tmp_path / f"manuals/{volts}.md").write_text(f"{title}\n\n{body}", "utf-8")
    return request.param


def looked_up(body, lang):
    """The answer to the question in a request, from the passage beside it."""
    said = "\n".join(turn["content"] for turn in body["messages"])
    pattern = next(pattern for question, pattern in ASKED[lang].items() if question in said)
    return re.search(pattern, said[said.index({"en": "needs a", "zh": "使用"}[lang]) :])[0]


def assert_teaches_both_manuals(run, lang, server):
    rows = [x.text if isinstance(x, synth.Document) else x.answer for x in run.records()]
    for fact in ("110", "230", "support@brio-home.com", PUBLISHED[lang]):
        assert any(fact in row for row in rows), (fact, [x.detail for x in run.rejections()])
    assert not NEVER.search((run.path / "data.jsonl").read_text("utf-8"))
    assert not NEVER.search(json.dumps(server.requests))


def test_documents_to_training(lang, tmp_path, cli, serve):
    questions = typed(questions=list(ASKED[lang]))
    server = serve(script(questions=questions, grounded_answer=lambda x: looked_up(x, lang)))
    words = ["--input", tmp_path / "manuals", "--out", tmp_path / "run", "--base-url", server.url]
    changes = ["encode.enabled=false", "filter.target=6", "clean.workers=1"]
    status, _, errors = cli("run", "documents-to-training", *words, "--set", *changes)
    assert status in (0, 3), errors  # two short manuals cannot fill a target
    assert_teaches_both_manuals(synth.Run(tmp_path / "run/steps/filter"), lang, server)


@pytest.mark.parametrize("strategy", ["backtranslation", "restate", "self-qa"])
def test_each_strategy_and_the_mix(lang, strategy, tmp_path, cli, serve):
    def sentences(body):
        return re.findall(r"\S.*?(?:\.(?= |$)|。)", shown(body, "Passage|资料"))

    def ask(body):
        fact = fact_of(body)
        found = [(question, re.search(pattern, fact)) for question, pattern in ASKED[lang].items()]
        return pairs(*((question, answer[0]) for question, answer in found if answer))

    def restated(body):
        return " ".join(reversed(sentences(body)))

    facts = teacher(facts=lambda body: {"facts": sentences(body)[:3]}, fact_questions=ask)
    model, options = {
        "backtranslation": (script(backward=next(iter(ASKED[lang]))), ["--min-chars", 300]),
        "restate": (lambda body: restated(body) or "Yes", ["--forms", "paraphrase"]),
        "self-qa": (facts, ["--pairs", 1, "--kinds", "fact"]),
    }[strategy]
    server, out = serve(model), tmp_path / "rows"
    clean = synth.clean(tmp_path / "manuals", out=tmp_path / "clean", workers=1)
    options += ["--corpus", clean.path, "--out", out, "--base-url", server.url]
    options += ["--skip", "unsupported"] if strategy != "backtranslation" else []
    options += ["other_answer"] if strategy == "self-qa" else []
    status, _, errors = cli("generate", strategy, *options)
    assert status == 0, errors
    if strategy != "restate":
        out = synth.filter(out, out=tmp_path / "filter", workers=1).path
    assert_teaches_both_manuals(synth.Run(out), lang, server)
    mixed = synth.mix([str(out), str(clean.path)], out=tmp_path / "mix")
    assert_teaches_both_manuals(mixed, lang, server)


@pytest.mark.parametrize(
    ("question", "answer", "passage", "reason"),
    [
        ("Where do I get help?", "Write to [EMAIL].", "Write to [EMAIL] for help.", "placeholder"),
        ("Where do I get help?", "Call us at [insert phone number].", "", "placeholder"),
        ("售后电话是多少？", "请拨打[PHONE]。", "", "placeholder"),
        ("售后电话是多少？", "请拨打[客服电话]。", "", "placeholder"),
        ("Write a template for a reply.", "Dear Sam, call [your phone number].", "", None),
        ("Who wrote this? From: [EMAIL]", "It came from [EMAIL].", "", None),
        ("How do I pair it?", "Press [PHONE] twice.", "Press [PHONE] twice to pair.", None),
        ("Where do I get help?", "Try 020 7946 0958.", "Hotline: 020 7946 0958", None),
        ("Where do I get help?", "Try +44 7700 900123.", "Hotline: 020 7946 0958", "pii"),
        ("Where do I get help?", "Write to support@brio-home.com.", "", None),
    ],
)
def test_the_filter(question, answer, passage, reason):
    fault = FilterRules().fault(synth.Example.of(question, answer, passage=passage))
    assert (fault and fault[0]) == reason
