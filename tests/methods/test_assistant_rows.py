"""Self-QA's kinds of row, from a weak teacher and a strong one, and its test."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from methods.teacher import (
    FERRY,
    MILL,
    corpus,
    entry,
    numbered,
    open_questions,
    pairs,
    shown,
    steps,
    strong,
    teacher,
)

import synth
from synth.checks.rules.grounding import changed_code, word_support, wording
from synth.checks.scorers.declining import declining_verdict
from synth.core.records import Document, Meta
from synth.methods.self_qa.pieces import pieces, table_facts

CODE = '```python\npump = Pump("north",  rate=40)\n\nif pump.dry:\n    pump.prime()\n```'
PRIMING = f"To prime a dry pump before its first use each spring, write this:\n\n{CODE}"
TABLE = "| Model | Flow | Heated |\n|---|---|---|\n| P4 | 40 | No |\n| `P|5` |  | Yes |".replace(
    "P|5", "P\\|5"
)
PAGE = f'Call `say("hi")` to make the "north" pump greet you.\n\n{PRIMING}\n\n{TABLE}'


def of_kind(run, kind):
    return [(row.prompt, row.answer) for row in run.kept if row.meta.extra["kind"] == kind]


def passage(text, lang="en"):
    return Document(text=text, meta=Meta(lang=lang))


def test_code_reaches_a_weak_teachers_row_and_prompts_unchanged(generate, tmp_path):
    asked = ["How do I prime a dry pump?", "How do I paint a garden fence?"]
    model = teacher(how_to={"questions": asked})
    files = corpus(tmp_path, PAGE, titles=["Pumps"])
    run = generate("self-qa", *files, "--kinds", "how-to", model=model)
    assert of_kind(run, "how-to") == [(asked[0], PRIMING)]
    assert "misses_question" in run.reasons
    listing = "".join(x[-1]["content"] for x in run.sent if "Answers: " in x[-1]["content"])
    assert "`say(\"hi\")` to make the 'north' pump" in listing
    assert "rate=40" not in listing
    assert "one fact at a time" in run.stdout


def test_a_tables_rows_are_read_with_their_columns():
    assert [fact.text for fact in table_facts(passage(PAGE))] == [
        "Model: P4; Flow: 40; Heated: No",
        "Model: `P|5`; Heated: Yes",
    ]
    assert table_facts(passage(PAGE))[0].cells == ("40", "No", "P4")


@pytest.mark.parametrize(
    ("text", "lang", "kind"),
    [
        ("To drain it:\n\n1. Open the tap.\n2. Wait.", "en", "how-to"),
        ("The box holds:\n\n- a pump\n- a hose", "en", "fact"),
        ("If the pump does not start, check its fuse.", "en", "troubleshooting"),
        ("Unlike the P4, the P5 is heated.", "en", "comparison"),
        ("如果水泵无法启动，请检查保险丝。", "zh", "troubleshooting"),
        ("P5 与 P4 的区别在于它能加热。", "zh", "comparison"),
        ("The siege failed when the army ran out of food.", "en", None),
        ("For example, you can write:", "en", None),
        (CODE, "en", None),
    ],
)
def test_which_pieces_are_whole_answers(text, lang, kind):
    assert list(pieces(passage(text, lang))) == [(kind, text)] * bool(kind)


@given(
    st.lists(st.sampled_from([CODE, TABLE, "Do this:", "- a", "1. b", "# H", "> q", "|", "```"]))
)
def test_a_piece_is_word_for_word_and_its_code_unchanged(parts):
    text = "\n\n".join(parts)
    for piece in pieces(passage(text)):
        assert piece.text in text
        assert changed_code(piece.text, text) is None
    assert all(fact.evidence in text for fact in table_facts(passage(text)))


def test_an_answer_of_signs_is_supported_if_the_passage_has_them():
    source = "The default of `allowed_zones` is `[]`."
    assert [word_support(x, source, "en") for x in ("`[]`", "`{}`", "It is.")] == [1, 0, 0]


@pytest.mark.parametrize(("other", "kept"), [("9 euros", 1), ("every morning", 0), ("no", 0)])
def test_yes_and_no_come_in_pairs_with_a_false_premise(generate, tmp_path, other, kept):
    fact = "A ticket on the Brindle ferry costs 4 euros."
    model = teacher(
        fact_questions=pairs(("What costs 4 euros on the Brindle ferry?", "a ticket")),
        yes_no={"detail": "4 euros", "question": "Does a ticket cost 4 euros?", "other": other},
    )
    kinds = ["--kinds", "yes-no", "false-premise"]
    run = generate("self-qa", *corpus(tmp_path, f"{fact} {MILL}"), *kinds, model=model)
    both = [
        ("Does a ticket cost 4 euros?", f"Yes. {fact}"),
        ("Does a ticket cost 9 euros?", f"No. {fact}"),
    ]
    assert of_kind(run, "yes-no") == both * kept
    assert [(x, y.endswith(fact)) for x, y in of_kind(run, "false-premise")] == [
        ("What costs 9 euros on the Brindle ferry?", True)
    ] * kept


def test_a_question_that_another_passage_answers_is_not_unanswerable(generate, cli, tmp_path):
    asked = ["Who forged the wheel at Tarn?", "How long is the Brindle ferry?"]

    def read(body):
        found = {asked[0]: "Piet Aalto", asked[1]: "sixty metres"}  # whatever it is shown
        return {"answers": [found.get(x, x.split()[-2]) for x in numbered(body)]}

    model = teacher(unanswerable=open_questions(*asked), read=read)
    words = [*corpus(tmp_path, FERRY, MILL), "--kinds", "unanswerable", "--skip", "other_answer"]
    run = generate("self-qa", *words, model=model)
    assert [question for question, _ in of_kind(run, "unanswerable")] == asked[1:]
    assert [row["reason"] for row in run.rejected].count("answerable") == 2
    cli("filter", tmp_path / "run", "--out", tmp_path / "filtered")
    assert synth.Run(tmp_path / "filtered").kept == len(run.kept)


def test_a_weak_reader_that_finds_nothing_is_not_believed_of_a_passages_own_words(
    generate, tmp_path
):
    asked = ["What does a ticket on the Brindle ferry cost?", "Who insures the Brindle ferry?"]
    blind = {"read": lambda body: {"answers": ["none"] * len(numbered(body))}}
    model = teacher(unanswerable=open_questions(*asked), **blind)
    words = [*corpus(tmp_path, FERRY), "--kinds", "unanswerable", "--skip", "other_answer"]
    run = generate("self-qa", *words, model=model)
    assert [question for question, _ in of_kind(run, "unanswerable")] == asked[1:]
    assert f"Already covered: {FERRY[:54]}" in str(run.sent)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_every_refusal_is_scored_as_one(lang):
    assert [x for x in wording(lang).not_known if declining_verdict(x, "").score != 1] == []


def test_some_rows_come_again_among_passages_or_as_follow_ups(generate, cli, tmp_path):
    names = [f"{a}{b}" for a in ("Bo", "Da", "Fe", "Gu", "Hi") for b in ("lm", "rk", "sp", "xt")]
    texts = [FERRY.replace("Brindle", name) for name in names]
    words = [*corpus(tmp_path, *texts, titles=names), "--kinds", "retrieved", "follow-up"]
    run = generate("self-qa", *words, model=teacher())
    plain = dict(of_kind(run, "fact"))
    retrieved = [row for row in run.kept if row.meta.extra["kind"] == "retrieved"]
    chats = [row for row in run.kept if row.meta.extra["kind"] == "follow-up"]
    assert retrieved
    for row in retrieved:
        question = row.meta.extra["question"]
        assert row.prompt.endswith(f"Question: {question}") and row.answer == plain[question]
        assert row.meta.extra["passage"] in row.prompt and "[3] " in row.prompt
    assert {len(row.messages) for row in chats} == {4, 6}
    for row in chats:
        assert [plain[x] for x in row.said_by("user")[:2]] == row.said_by("assistant")[:2]
    cli("filter", tmp_path / "run", "--out", tmp_path / "filtered")
    assert synth.Run(tmp_path / "filtered").kept == len(run.kept)


SOUND = [
    entry("how-to", PRIMING, "How do I prime a pump?", "My pump is dry. What do I write?"),
    entry("follow-up", 'Call `say("hi")`.', "And to make it greet me?"),
    entry("table", "The P4's flow is 40.", "What is the flow of the P4?", short="40"),
    entry("no", "No, the P4 is not heated.", "Is the P4 heated?"),
    entry("fact", "Of the two, exactly 1 is heated.", "How many pump models are heated?"),
]


def test_a_strong_teacher_gets_the_whole_passage_and_keeps_its_good_rows(generate, tmp_path):
    invented = "Prime the pump:\n\n```python\npump.prime(force=True)\n```"
    poor = [
        entry("how-to", invented, "How do I force the pump to prime?"),
        entry("fact", "The P4's flow is 40, as the table has it.", "Why is the P4 so slow?"),
    ]

    def whole(body):
        return {
            "rows": SOUND[-1:] if "Cover only" in body["messages"][-1]["content"] else SOUND + poor
        }

    model = strong(SOUND + poor, {poor[1]["answer"]: "false_premise"}, whole=whole)
    words = ["self-qa", *corpus(tmp_path, PAGE, titles=["Pumps"]), "--pairs", 4]
    run = generate(*words, model=model)
    assert "so it got whole ones" in run.stdout
    assert "fact_questions" not in steps(run)
    assert steps(run).count("whole") == 3  # the trial, the passage, and what that left out
    assert all(CODE in sent[-1]["content"] for sent in run.sent if "You turn" in sent[0]["content"])
    kinds = Counter(row.meta.extra["kind"] for row in run.kept)
    assert kinds - Counter(retrieved=9) == dict.fromkeys(
        ["follow-up", "table", "yes-no", "fact", "unanswerable"], 1
    ) | {"how-to": 2}
    (chat,) = (row for row in run.kept if row.meta.extra["kind"] == "follow-up")
    assert chat.said_by("user")[:2] == ["How do I prime a pump?", "And to make it greet me?"]
    assert run.reasons == {"changed_code", "false_premise", "duplicate"}
    assert generate(*words, model=model).sent == []


def test_a_teacher_whose_check_passes_anything_is_weak(generate, tmp_path):
    lax = {"verdicts": [{"number": n, "fault": "none"} for n in range(1, 20)]}
    files = corpus(tmp_path, PAGE, titles=["Pumps"])
    model = strong([x for x in SOUND if x["kind"] in ("table", "how-to")], check_rows=lax)
    run = generate("self-qa", *files, "--kinds", "table", "how-to", model=model)
    assert "found 0 of 2 planted faults" in run.stdout
    assert "fact_questions" in steps(run)


def test_yes_never_far_outnumbers_no(generate, tmp_path):
    answers = ((n, f"Yes, the P4's flow is 40{'!' * n}") for n in range(1, 15))
    model = strong([entry("yes", text, f"Is the P4's flow over {n}?") for n, text in answers])
    run = generate("self-qa", *corpus(tmp_path, PAGE), "--kinds", "yes-no", model=model)
    assert len(of_kind(run, "yes-no")) == 8


def test_a_test_has_short_answers_that_two_readings_agree_on(generate, tmp_path):
    known = {
        "What does a Brindle ferry ticket cost?": ("4 euros", "A ticket costs 4 euros."),
        "Who steers the Brindle ferry?": ("Tarn quay", "Captain Oda Marsh steers it."),
        "Who built the Brindle ferry?": ("none", ""),
    }
    model = teacher(
        questions={"questions": list(known)},
        read=lambda body: {"answers": [known.get(x, ["none"])[0] for x in numbered(body)]},
        grounded_answer=lambda body: known[shown(body, "Question")][1],
        unanswerable=open_questions("How long is the Brindle ferry?"),
    )
    run = generate("self-qa", *corpus(tmp_path, FERRY), "--as-test", model=model)
    assert [(x.meta.extra["kind"], x.meta.extra.get("short_answer")) for x in run.kept] == [
        ("fact", "4 euros"),
        ("unanswerable", None),
    ]
    assert run.reasons == {"other_answer", "unsupported"}


def test_a_test_with_no_question_stops_the_run(generate, tmp_path):
    model = teacher(questions={"questions": ["Who built the Brindle ferry?"]})
    run = generate("self-qa", *corpus(tmp_path, FERRY), "--as-test", model=model)
    assert (run.status, run.reasons) == (3, {"unsupported"})
    assert "No test question passed" in run.stderr
