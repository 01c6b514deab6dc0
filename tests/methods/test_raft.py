import re

import pytest
from methods.teacher import FERRY, MILL, OTHERS, corpus, shown, steps, teacher

PRICE = "A ticket on the Brindle ferry costs 4 euros."
ASKED = "What does the Brindle ferry cost?"
GOOD = {"quote": PRICE, "reasoning": "The fare is the price of a ticket.", "answer": "4 euros"}
DEARER = "The Yarn tram costs 4 euros as well, whatever the distance. " + OTHERS[3]


def on_ferry(answer=GOOD, **replies):
    def ask(body):
        return {"questions": [ASKED if "Brindle" in shown(body, "Subject") else "Why?"]}

    return teacher(questions=ask, answer_with_quote=answer, grounded_answer=PRICE, **replies)


def shown_titles(row):
    return re.findall(r"^\[\d\] (.*)", row.prompt, re.M)


def test_a_row_has_its_passage_among_distractors_that_lack_the_answer(generate, tmp_path):
    files = corpus(tmp_path, FERRY, MILL, *OTHERS[:3], DEARER)
    places = set()
    for seed in range(4):
        options = ["--without-passage", 0, "--seed", seed, "--update"]
        (row,) = generate("raft", *files, *options, model=on_ferry()).kept
        titles = shown_titles(row)
        assert (len(set(titles)), "Yarn" in titles, FERRY in row.prompt) == (4, False, True)
        places.add(titles.index("Brindle ferry"))
    assert len(places) > 1
    assert row.prompt.endswith(f"\n\nQuestion: {ASKED}")
    assert row.answer == f'Evidence: "{PRICE}"\n{GOOD["reasoning"]}\nAnswer: 4 euros'
    assert (row.meta.extra["question"], row.meta.extra["short_answer"]) == (ASKED, "4 euros")


def test_a_row_without_its_passage_quotes_nothing_and_costs_nothing_more(generate, tmp_path):
    words = ["raft", *corpus(tmp_path, FERRY, MILL, *OTHERS), "--without-passage", 1]
    (row,) = generate(*words, model=on_ferry()).kept
    assert (len(shown_titles(row)), "4 euros" in row.prompt) == (4, False)
    assert row.answer == f"{GOOD['reasoning']}\nAnswer: 4 euros"
    again = generate(*words, "--when-absent", "decline", "--distractors", 1, model=on_ferry())
    assert (again.sent, again.kept[0].answer) == ([], "The documents given do not say.")
    assert "short_answer" not in again.kept[0].meta.extra


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"quote": "A ticket for the Brindle ferry costs 4 euros."}, "misquoted"),
        ({"quote": ""}, "misquoted"),
        ({"answer": "2009"}, "unsupported_number"),
        ({"answer": "UNKNOWN"}, "unsupported"),
        ({"answer": "the Brindle ferry"}, "repeats_question"),
        ({"reasoning": "It is half of 8 euros."}, "unsupported_number"),
    ],
)
def test_answers_are_checked(generate, tmp_path, change, reason):
    run = generate("raft", *corpus(tmp_path, FERRY, MILL, *OTHERS), model=on_ferry(GOOD | change))
    assert (run.kept, run.reasons) == ([], {reason, "not_a_question"})


def test_an_answer_goes_through_the_support_check(generate, tmp_path):
    words = ["raft", *corpus(tmp_path, FERRY, MILL, *OTHERS)]
    run = generate(*words, model=on_ferry(supported="No"))
    assert (run.kept, run.reasons) == ([], {"unsupported", "not_a_question"})
    assert len(generate(*words, "--min-support", 0, model=on_ferry()).kept) == 1


def test_too_small_a_corpus_is_named(generate, tmp_path):
    run = generate("raft", *corpus(tmp_path, FERRY, MILL), model=on_ferry())
    assert (run.status, run.sent) == (2, [])
    assert "needs 4 passages, and the corpus has 2" in run.stderr


def test_a_run_of_pairs_needs_no_request(generate, tmp_path):
    files = corpus(tmp_path, FERRY, MILL, *OTHERS)
    pairs = generate(
        "self-qa", *files, "--kinds", "fact", "--pairs", 1, out="qa", model=teacher()
    ).kept
    run = generate("raft", "--corpus", tmp_path / "qa", "--distractors", 1, model=teacher())
    assert (run.status, run.sent, len(run.kept) + len(run.rejected)) == (0, [], len(pairs))
    assert {row.meta.parent for row in run.kept} == {row.meta.parent for row in pairs}
    assert {row.meta.extra["has_passage"] for row in run.kept} == {True, False}
    for row in run.kept:
        quotes = re.findall(r'^Evidence: "(.*)"$', row.answer, re.M)
        assert [quote in row.prompt for quote in quotes] == [True] * row.meta.extra["has_passage"]


def test_the_papers_self_qa_gives_its_questions(generate, tmp_path):
    def ask(body):
        return {"questions": [f"What is special about the {shown(body, 'Subject')}?"]}

    def answer(body):
        return shown(body, r"Facts \(.*?\)").partition(". ")[0] + "."

    def quote(body):
        first = shown(body, "Passage").partition(". ")[0]
        return {"quote": first, "reasoning": "It says so.", "answer": first.split()[-1]}

    model = teacher(questions=ask, grounded_answer=answer, answer_with_quote=quote)
    generate(
        "self-qa", *corpus(tmp_path, FERRY, MILL), "--skip", "duplicate", out="qa", model=model
    )
    options = ["--distractors", 1, "--without-passage", 0]
    run = generate("raft", "--corpus", tmp_path / "qa", *options, model=model)
    assert len(run.kept) == 2
    assert sorted(steps(run)) == ["answer_with_quote"] * 2 + ["supported"] * 2
