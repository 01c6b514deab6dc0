"""Self-QA with --pairs, --kinds and --student-model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from methods.teacher import (
    FERRY,
    MILL,
    corpus,
    fact_of,
    pairs,
    shown,
    steps,
    subject_and_fact,
    teacher,
)
from scripted_model import slowly

from synth import Run
from synth.methods.self_qa.details import details

FACTS = ("--kinds", "fact")
PRICE = "A ticket on the Brindle ferry costs 4 euros."


def only_on_price(*listed):
    """These pairs for the price, and no more than an echo for the other facts."""
    echo = pairs(("Is the Brindle ferry a ferry?", "ferry"))
    return lambda body: pairs(*listed) if fact_of(body) == PRICE else echo


def on_price(run):
    return [row for row in run.rejected if PRICE in str(row["record"]["messages"])]


def test_each_fact_is_asked_about_and_is_its_own_answer(generate, tmp_path):
    run = generate(
        "self-qa",
        *corpus(tmp_path, FERRY),
        *FACTS,
        "--pairs",
        8,
        "--threshold",
        0.9,
        model=teacher(),
    )
    assert [row.answer for row in run.kept[2:4]] == [PRICE] * 2
    assert len({row.prompt for row in run.kept}) == 6
    extra = run.kept[2].meta.extra
    assert (extra["short_answer"], extra["evidence"]) == ("euros", PRICE)
    assert (extra["document"], extra["passage"], extra["kind"]) == ("Brindle ferry", FERRY, "fact")
    assert "ask about 3 of 3 sentences" in run.stdout
    assert "JSON Schema" not in str(run.sent)
    assert not {"facts", "borne_out"} & set(steps(run))  # the passage's own sentences need neither


def test_a_sentence_that_leans_on_the_one_before_is_shown_with_it(generate, tmp_path):
    steers, lives = FERRY.split(". ")[-1], "She lives in the old toll house."
    text = f"{FERRY} {lives}\n\nThe Brindle ferry carries these:\n\n- bicycles of any size at all"
    text += "\n\nOpen the timetable in a new window"
    asked = "Where does Oda Marsh live?"
    model = teacher(fact_questions=pairs((asked, "old toll house")), how_to={"questions": ["?"]})
    run = generate("self-qa", *corpus(tmp_path, text), *FACTS, "--pairs", 1, model=model)
    facts = [x[-1]["content"].splitlines()[0] for x in run.sent if "Answers: " in x[-1]["content"]]
    assert {x.removeprefix("Brindle ferry: ") for x in facts} - {FERRY[:54], PRICE, steers} == {
        f"{steers} {lives}",
        "bicycles of any size at all",
    }
    assert [(row.prompt, row.answer) for row in run.kept] == [(asked, lives)]


def test_a_question_must_not_affirm_what_its_fact_denies(generate, tmp_path):
    fact = "Captain Marsh does not carry horses on the Brindle ferry, but takes bicycles gladly."
    asked = [
        ("Which animals does Captain Marsh carry on the Brindle ferry?", "horses"),
        ("Which animals does Captain Marsh not carry on the Brindle ferry?", "horses"),
        ("What does Captain Marsh take gladly on the Brindle ferry?", "bicycles"),
    ]
    words = [*corpus(tmp_path, fact), *FACTS, "--min-chars", 20, "--skip", "other_answer"]
    run = generate("self-qa", *words, model=teacher(fact_questions=pairs(*asked)))
    assert [row.prompt for row in run.kept] == [question for question, _ in asked[1:]]
    assert "the fact denies: carry" in str(run.rejected)


ORIGINAL = "青石渡轮每天早上从塔恩码头出发。青石渡轮的票价是4欧元。欧达船长从2009年起驾驶青石渡轮。"


@pytest.mark.parametrize(
    ("fact", "reason"),
    [
        ("A ticket on the Brindle ferry costs 5 euros.", "unsupported_number"),
        ("Oda Marsh leaves from Tarn quay.", "unsupported"),
        ("Captain Oda Marsh has steered the", "unfinished"),
    ],
)
def test_a_wrong_translation_is_never_asked_about(generate, tmp_path, fact, reason):
    def verdict(body):
        return "Yes" if PRICE in body["messages"][-1]["content"] else "No"

    model = teacher(facts={"facts": [PRICE, fact]}, borne_out=verdict)
    words = *corpus(tmp_path, ORIGINAL), *FACTS, "--pairs", 1, "--lang", "en"
    run = generate("self-qa", *words, model=model)
    assert [(row["reason"], row["record"]) for row in run.rejected] == [(reason, fact)]
    assert [row.answer for row in run.kept] == [PRICE]


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("Does a Brindle ferry ticket cost 4 euros?", "4 euros", "repeats_question"),
        ("How many euros is the Brindle ferry?", "a ticket", "misses_question"),
        ("Who painted the harbour wall?", "4 euros", "misses_question"),
        ("What does the Brindle ferry cost?", "9 euros", "unsupported_words"),
        (PRICE, "4 euros", "not_a_question"),
        ("What does a ticket cost? Is it dear?", "4 euros", "not_a_question"),
        ("What does a ticket cost?", "4 euros", "no_subject"),
        ("What does the Brindle ferry to Dover cost?", "4 euros", "false_premise"),
        ("What does a ticket on the Brindle ferry not cost?", "4 euros", "false_premise"),
        ("What would lunch, drinks and a cabin cost on the ferry?", "4 euros", "false_premise"),
        ("What does this product cost?", "4 euros", "no_subject"),
        ("渡轮的票价是多少呢？", "4 euros", "wrong_language"),
    ],
)
def test_a_poor_pair_is_dropped(generate, tmp_path, question, answer, reason):
    model = teacher(fact_questions=only_on_price((question, answer)))
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 1, model=model)
    assert run.kept == []
    assert [row["reason"] for row in on_price(run)] == [reason] * 2  # it got a second try
    counts = {"passages": 1, "facts": 3, "asked": 0, "rows": 0, "pages": 1, "uncovered": 1}
    assert Run(tmp_path / "run").manifest.stats["coverage_total"] == counts


def test_a_reworded_question_needs_an_answer_in_its_fact(generate, tmp_path):
    asked = ["What does the Brindle ferry cost?", "What is sold on the Brindle ferry?"]
    asked += ["Why is a Brindle ferry ticket dear?"]
    listed = only_on_price(*((question, "4 euros") for question in asked))
    model = teacher(fact_questions=listed, read={"answers": ["It costs 4 euros", "ticket", "none"]})
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 3, model=model)
    found = [(row.prompt, row.meta.extra["short_answer"]) for row in run.kept]
    assert found == [(asked[0], "4 euros"), (asked[1], "ticket")]
    assert [row["reason"] for row in on_price(run)] == ["other_answer"]


def test_a_question_in_the_facts_own_words_needs_no_reader(generate, tmp_path):
    asked = "How much does a ticket on the Brindle ferry cost?"
    model = teacher(fact_questions=only_on_price((asked, "4 euros")))
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 1, model=model)
    assert [row.prompt for row in run.kept] == [asked]
    assert "read" not in steps(run)
    assert any(x[-1]["content"].endswith(f"{PRICE}\nAnswers: 4 euros") for x in run.sent)


@pytest.mark.parametrize(
    ("fact", "lang", "found"),
    [
        (
            "In 1931, the Duke of Savoy sold 400 tonnes of raw steel to Orsova.",
            "en",
            ["1931", "400 tonnes", "Duke of Savoy", "raw steel"],
        ),
        (
            "Call `pump.run(rate=4)` to start the test rig on port 5,000.",
            "en",
            ["`pump.run(rate=4)`", "5,000", "test rig", "port"],
        ),
        ("Floods follow.", "en", ["Floods", "follow"]),
        ("1931年，沈若兰在码头卸下了钢材。", "zh", ["1931年", "码头卸下", "钢材"]),
    ],
)
def test_the_details_of_a_fact(fact, lang, found):
    assert details(fact, "Orsova", lang) == found


@given(st.text("aA1İ的桥 `.,-", max_size=40), st.sampled_from(["en", "zh", "de"]))
def test_details_are_word_for_word_and_distinct(fact, lang):
    found = details(fact, "", lang)
    assert all(one and one in fact for one in found)
    assert len(set(found)) == len(found)


def test_alike_questions_are_duplicates_only_with_the_same_answer(generate, tmp_path):
    listed = only_on_price(
        ("What is needed on the Brindle ferry?", "a ticket"),
        ("What is paid for a Brindle ferry ticket?", "4 euros"),
        ("What gets paid for a Brindle ferry ticket?", "4 euros."),
        ("What does a ferry ticket cost?", "4 euros"),
    )
    model = teacher(fact_questions=listed)
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 4, model=model)
    assert [row.meta.extra["short_answer"] for row in run.kept] == [
        "a ticket",
        "4 euros",
        "4 euros",
    ]
    assert run.kept[2].prompt == "What does a ferry ticket cost?"
    assert {row["reason"] for row in on_price(run)} == {"duplicate"}


@pytest.mark.slow
def test_n_goes_round_again_at_any_concurrency_until_nothing_is_new(generate, tmp_path):
    words = ["self-qa", *corpus(tmp_path, FERRY, MILL), *FACTS, "--pairs", 1, "--threshold", 0.99]
    assert len(generate(*words, model=teacher()).kept) == 6
    more = generate(*words, "--n", 15, model=slowly(teacher(), 0.003))
    assert (len(more.kept), set(steps(more))) == (15, {"fact_questions", "read"})
    assert generate(*words, "--n", 15, "--concurrency", 1, model=teacher()).sent == []
    alone = generate(*words, "--n", 15, "--concurrency", 1, out="alone", model=teacher())
    assert alone.kept == more.kept
    spent = generate(*words, "--n", 5000, model=teacher())
    assert (spent.status, len(spent.kept)) == (0, 18)
    assert "ran out" in spent.stdout
    assert len(spent.sent) <= 27


@pytest.mark.parametrize(("titles", "flagged"), [(("Guide", "FAQ"), 1), (("B100", "B200"), 0)])
def test_passages_that_disagree_are_flagged(generate, tmp_path, titles, flagged):
    def ask(body):
        price = "5 euros" if "5 euros" in fact_of(body) else "4 euros"
        ferry = subject_and_fact(body)[0] if not flagged else "Brindle"
        return pairs((f"What is a {ferry} ferry ticket {'worth' * ('5' in price)}?", price))

    files = corpus(tmp_path, FERRY, FERRY.replace("4 euros", "5 euros"), titles=titles)
    run = generate("self-qa", *files, *FACTS, "--pairs", 1, model=teacher(fact_questions=ask))
    assert ["conflict" in row.meta.extra for row in run.kept] == [False, bool(flagged)]
    found = Run(tmp_path / "run").manifest.stats.get("conflicts", [])
    assert [{x["answer"] for x in one["answers"]} for one in found] == [
        {"4 euros", "5 euros"}
    ] * flagged
    assert ("may disagree" in run.stdout) == flagged


def test_chinese(generate, tmp_path):
    text = "青石渡轮每天早上从塔恩码头出发。青石渡轮的票价是四元。欧达船长从2009年起驾驶青石渡轮。"
    listed = pairs(("坐渡轮的票价是多少？", "四元"), ("四元的票价是哪条渡轮的？", "四元"))
    files = corpus(tmp_path, text, titles=["青石渡轮"])
    run = generate("self-qa", *files, *FACTS, "--pairs", 2, model=teacher(fact_questions=listed))
    assert [(row.prompt, row.answer, row.meta.lang) for row in run.kept] == [
        ("坐渡轮的票价是多少？", "青石渡轮的票价是四元。", "zh")
    ]
    assert "repeats_question" in run.reasons


def of_kind(run, kind):
    return [(row.prompt, row.answer) for row in run.kept if row.meta.extra["kind"] == kind]


def test_a_multi_passage_question_needs_both(generate, tmp_path):
    def joint(body):
        if "Brindle" in shown(body, "Subject"):
            return {"question": "What does the Brindle ferry cost?", "answer": "It costs 4 euros."}
        return {
            "question": "What lies at Tarn?",
            "answer": "The Hollin mill, and the ferry's quay.",
        }

    files = corpus(tmp_path, FERRY, MILL)
    run = generate("self-qa", *files, "--kinds", "multi-passage", model=teacher(two_passages=joint))
    (row,) = (row for row in run.kept if row.meta.extra["kind"] == "multi-passage")
    assert set(row.meta.extra["parents"]) == {row.meta.parent for row in run.kept}
    assert FERRY in row.meta.extra["passage"]
    assert MILL in row.meta.extra["passage"]
    assert run.reasons == {"one_passage"}


def test_more_is_written_only_on_what_the_student_gets_wrong(generate, serve, tmp_path):
    student = serve(lambda _: "In the morning, since 2009.", models=["student"])
    role = ["--student-model", "student", "--student-base-url", student.url]
    run = generate(
        "self-qa",
        *corpus(tmp_path, FERRY),
        "--pairs",
        12,
        "--threshold",
        0.9,
        *role,
        model=teacher(),
    )
    assert [row.answer for row in run.kept] == [PRICE] * 2
    assert [row["reason"] for row in run.rejected] == ["already_known"] * 2
    assert steps(run).count("fact_questions") == 4
    assert all(len(body["messages"]) == 1 for body in student.requests)  # closed book


def test_the_two_ways_are_not_mixed_up(generate, tmp_path):
    files = corpus(tmp_path, FERRY)
    both = generate("self-qa", *files, *FACTS, "--pairs", 2, "--questions", 2, model=teacher())
    assert (both.status, "--questions does not go with" in both.stderr) == (2, True)
    generate("self-qa", *files, model=teacher(questions="1. What?"))
    changed = generate("self-qa", *files, *FACTS, "--pairs", 2, model=teacher())
    assert (changed.status, changed.sent, "--update" in changed.stderr) == (2, [], True)


@pytest.mark.parametrize(("titles", "kept"), [(("Ferry B1", "Ferry B2"), 0), (("EC2", "S3"), 1)])
def test_a_question_names_its_version_only_where_there_are_several(
    generate, tmp_path, titles, kept
):
    model = teacher(
        fact_questions=only_on_price(("What does a Brindle ferry ticket cost?", "4 euros"))
    )
    files = corpus(tmp_path, FERRY, MILL, titles=titles)
    assert len(generate("self-qa", *files, *FACTS, "--pairs", 1, model=model).kept) == kept


def test_one_question_on_two_details_of_a_fact_is_one_row(generate, tmp_path):
    asked = "How much does a ticket on the Brindle ferry cost?"
    model = teacher(fact_questions=only_on_price((asked, "4"), (asked, "4 euros")))
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 2, model=model)
    assert [row.prompt for row in run.kept] == [asked]
