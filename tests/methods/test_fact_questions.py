"""Self-QA with --pairs, --kinds and --student-model."""

import pytest
from methods.teacher import FERRY, MILL, corpus, pairs, shown, steps, teacher
from scripted_model import slowly

from synth import Run

FACTS = ("--kinds", "fact")
PRICE = "A ticket on the Brindle ferry costs 4 euros."


def only_on_price(*listed):
    """These pairs for the price, and no more than an echo for the other facts."""
    echo = pairs(("Is the Brindle ferry a ferry?", "ferry"))
    return lambda body: pairs(*listed) if shown(body, "Fact") == PRICE else echo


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
    assert "borne_out" not in steps(run)  # a sentence of the passage needs no judge


def test_facts_that_were_left_out_are_asked_for_again_and_then_taken_as_they_are(
    generate, tmp_path
):
    def facts(body):
        again = "only the facts" in body["messages"][-1]["content"]
        return {"facts": ["A Brindle ferry ticket costs 4 euros." if again else FERRY[:54]]}

    run = generate(
        "self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 1, model=teacher(facts=facts)
    )
    first, second = (sent[-1]["content"] for sent in run.sent if "You split" in sent[0]["content"])
    assert second.startswith(first)  # so a server has the passage in its cache
    assert "every morning" not in second.removeprefix(first)
    assert [row.answer for row in run.kept] == [
        "The Brindle ferry leaves from Tarn quay every morning.",
        "A Brindle ferry ticket costs 4 euros.",
        "Captain Oda Marsh has steered the Brindle ferry since 2009.",
    ]


@pytest.mark.parametrize(
    ("fact", "verdict", "reason"),
    [
        ("A ticket on the Brindle ferry costs 5 euros.", "Yes", "unsupported_number"),
        ("The Brindle ferry leaves from Dover quay.", "Yes", "unsupported_words"),
        ("Oda Marsh leaves from Tarn quay.", "No", "unsupported"),
    ],
)
def test_a_wrong_fact_is_never_asked_about(generate, tmp_path, fact, verdict, reason):
    model = teacher(facts={"facts": [fact]}, borne_out=verdict)
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 1, model=model)
    assert [(row["reason"], row["record"]) for row in run.rejected] == [(reason, fact)]
    assert len(run.kept) == 3
    assert fact not in [row.answer for row in run.kept]


def test_a_fact_that_breaks_off_is_never_asked_about(generate, tmp_path):
    model = teacher(facts={"facts": [PRICE, "Captain Oda Marsh has steered the"]})
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 1, model=model)
    assert [row["reason"] for row in run.rejected] == ["unfinished"]
    assert all(row.answer.endswith(".") for row in run.kept)


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("Does a Brindle ferry ticket cost 4 euros?", "4 euros", "repeats_question"),
        ("How many euros is the Brindle ferry?", "a ticket", "misses_question"),
        ("Who painted the harbour wall?", "4 euros", "misses_question"),
        ("What does the Brindle ferry cost?", "9 euros", "unsupported_words"),
        (PRICE, "4 euros", "not_a_question"),
        ("What does this product cost?", "4 euros", "no_subject"),
        ("渡轮的票价是多少呢？", "4 euros", "wrong_language"),
    ],
)
def test_a_poor_pair_is_dropped(generate, tmp_path, question, answer, reason):
    model = teacher(fact_questions=only_on_price((question, answer)))
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 1, model=model)
    assert run.kept == []
    assert [row["reason"] for row in on_price(run)] == [reason] * 2  # it got a second try
    assert Run(tmp_path / "run").manifest.stats["coverage"] == [
        {
            "document": "Brindle ferry",
            "section": "",
            "passages": 1,
            "facts": 3,
            "asked": 0,
            "rows": 0,
        }
    ]


def test_a_question_that_gets_another_answer_from_its_fact_is_dropped(generate, tmp_path):
    asked = ["What does the Brindle ferry cost?", "Why is a Brindle ferry ticket dear?"]
    listed = only_on_price(*((question, "4 euros") for question in asked))
    model = teacher(fact_questions=listed, read={"answers": ["It costs 4 euros", "none"]})
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 2, model=model)
    assert [row.prompt for row in run.kept] == asked[:1]
    assert [row["reason"] for row in on_price(run)] == ["other_answer"]


def test_alike_questions_are_duplicates_only_with_the_same_answer(generate, tmp_path):
    listed = only_on_price(
        ("What is needed on board the Brindle ferry?", "a ticket"),
        ("What is paid on board the Brindle ferry?", "4 euros"),
        ("What gets paid on board the Brindle ferry?", "4 euros."),
        ("What does a ticket cost?", "4 euros"),
    )
    model = teacher(fact_questions=listed)
    run = generate("self-qa", *corpus(tmp_path, FERRY), *FACTS, "--pairs", 4, model=model)
    assert [row.meta.extra["short_answer"] for row in run.kept] == [
        "a ticket",
        "4 euros",
        "4 euros",
    ]
    assert run.kept[2].prompt == "What does a ticket cost?"
    assert [row["reason"] for row in on_price(run)] == ["duplicate"]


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
    assert (spent.status, len(spent.kept)) == (0, 24)
    assert "ran out" in spent.stdout
    assert len(spent.sent) <= 27


@pytest.mark.parametrize(("titles", "flagged"), [(("Guide", "FAQ"), 1), (("B100", "B200"), 0)])
def test_passages_that_disagree_are_flagged(generate, tmp_path, titles, flagged):
    def ask(body):
        price = "5 euros" if "5 euros" in shown(body, "Fact") else "4 euros"
        ferry = shown(body, "Subject") if not flagged else "Brindle"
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
    listed = pairs(("坐一趟要多少钱，票价呢？", "四元"), ("四元的票价是哪条渡轮的？", "四元"))
    files = corpus(tmp_path, text, titles=["青石渡轮"])
    run = generate("self-qa", *files, *FACTS, "--pairs", 2, model=teacher(fact_questions=listed))
    assert [(row.prompt, row.answer, row.meta.lang) for row in run.kept] == [
        ("坐一趟要多少钱，票价呢？", "青石渡轮的票价是四元。", "zh")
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
    assert [row.answer for row in run.kept] == [PRICE] * 3
    assert [row["reason"] for row in run.rejected] == ["already_known"] * 2
    assert steps(run).count("fact_questions") == 5
    assert all(len(body["messages"]) == 1 for body in student.requests)  # closed book


def test_the_two_ways_are_not_mixed_up(generate, tmp_path):
    files = corpus(tmp_path, FERRY)
    both = generate("self-qa", *files, *FACTS, "--pairs", 2, "--questions", 2, model=teacher())
    assert (both.status, "--questions does not go with" in both.stderr) == (2, True)
    generate("self-qa", *files, model=teacher(questions="1. What?"))
    changed = generate("self-qa", *files, *FACTS, "--pairs", 2, model=teacher())
    assert (changed.status, changed.sent, "--update" in changed.stderr) == (2, [], True)
