import pytest

from synth import Example, Rejection
from synth.checks.scorers.matching import holds
from synth.checks.scorers.scorers import ScorerOptions, Scorers
from synth.io.examples.example_reader import read_tests
from synth.text.language_detection import language_of
from synth.training.evaluation.questions import QuestionReader, has_long_reference
from synth.training.evaluation.results import Scored

METALS = ["tin", "zinc", "iron"]
LETTERED = dict(zip("ABC", METALS, strict=True))
OBJECTS = [{"label": label, "text": text} for label, text in LETTERED.items()]


def read_file(path, asked=(), **options):
    scorers = Scorers(list(asked), ScorerOptions())
    return QuestionReader(scorers, asked, ["win-rate"], **options).read(read_tests(path, None))


@pytest.fixture
def read(write):
    return lambda *rows, **options: read_file(write(rows), **options)


def group(question):
    return Scored(question.example, "", [], {}).group


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": x} for n, x in enumerate(texts)]


@pytest.mark.parametrize(
    "row",
    [
        {"choices": METALS, "answer": 1},
        {"choices": METALS, "answer": "zinc"},
        {"choices": '["tin", "zinc", "iron"]', "answer": "B"},
        {"options": METALS, "answer": "B", "answer_index": 1},
        {"options": LETTERED, "label": "B"},
        {**LETTERED, "answer": "B", "explanation": ""},
        {"choices": {"text": METALS, "label": ["A", "B", "C"]}, "answerKey": "B"},
        {"choices": {"text": METALS, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"question": {"stem": "Which?", "choices": OBJECTS}, "answerKey": "B"},
        {**LETTERED, "label": "B"},
        {**dict(zip("abc", METALS, strict=True)), "answer": "B"},
    ],
)
def test_each_way_of_storing_choices(read, row):
    (found,) = read({"question": "Which?"} | row)
    assert (found.text, found.choices, found.reference) == ("Which?", LETTERED, "B")
    assert found.metrics == ["choice"]


@pytest.mark.parametrize(
    ("choices", "keys", "letters"),
    [(METALS, [0, 2], "AC"), (METALS, [1, 3], "AC"), (["2", "4", "6"], ["2", "6"], "AC")],
)
def test_a_files_rows_decide_together_what_a_number_means(read, choices, keys, letters):
    found = read(*({"question": "Which?", "choices": choices, "answer": key} for key in keys))
    assert "".join(question.reference for question in found) == letters


@pytest.mark.parametrize(
    "row",
    [
        {},
        {**LETTERED, "answer": ""},
        {"choices": METALS, "answer": "AB"},
        {"choices": ["only"], "answer": "A"},
        {"A": "tin", "B": "", "C": "iron", "D": "lead", "answer": "B"},
        {"answers": {"text": [], "answer_start": []}},
        {"tools": [{"name": "tide"}], "answer": [{"tide": {"day": [2]}}]},
        {"tools": [{"name": "tide"}], "answer": "tide(day=2)"},
    ],
)
def test_a_row_without_a_usable_reference_is_rejected(read, row):
    (found,) = read({"question": "Which?"} | row)
    assert isinstance(found, Rejection) and found.reason == "no_reference"


@pytest.mark.parametrize(
    "answers",
    [
        ["tin", "4", "tin"],
        ["tin", 4],
        {"text": ["tin", "4"], "answer_start": [0, 9]},
        [{"text": "tin", "answer_start": 0}, {"text": "4", "answer_start": 9}],
    ],
)
def test_a_list_holds_acceptable_answers(read, answers):
    (found,) = read({"question": "Which?", "answers": answers})
    assert (found.reference, found.accepted) == ("tin", ["tin", "4"])


def test_a_list_beside_the_answer_holds_further_ones(read):
    (found,) = read({"question": "Which?", "answer": "tin", "answers": ["Sn", "tin"]})
    assert found.accepted == ["tin", "Sn"]


def test_json_that_is_the_answer_stays_whole(read):
    rows = [("List them as JSON.", '["a","b"]'), ("List them.", '["a", "b"]'), ("Who?", '{"a":1}')]
    for found, (_, answer) in zip(read(*({"q": q, "a": a} for q, a in rows)), rows, strict=True):
        assert (found.accepted, found.metrics) == (
            [answer],
            ["reference", "fields", "json", "exact"],
        )


def test_the_last_answer_of_a_chat_is_the_reference(read):
    for turns in (chat("1", "2", "3", "4"), chat("1", "2", "3", "4", "Thanks")):
        (found,) = read({"messages": turns})
        assert ([turn.content for turn in found.turns], found.reference) == (["1", "2", "3"], "4")


def test_a_chat_with_tools_is_scored_on_its_call_or_on_its_answer(read):
    call = {"name": "tide", "arguments": {"day": 2}}
    turns = [
        {"role": "user", "content": "When?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "6"},
        {"role": "assistant", "content": "At six."},
    ]
    row = {"messages": turns, "tools": [{"name": "tide"}]}
    (calling,), (answering,) = read(row), read(row, asked=["contains"])
    assert (len(calling.turns), calling.calls, calling.metrics) == (1, [call], ["tool-call"])
    assert (len(answering.turns), answering.accepted) == (3, ["At six."])


def test_a_context_column_is_shown_unless_the_book_is_closed(read):
    row = {"question": "Which?", "context": "It is tin.", "answer": "tin"}
    (shown,), (closed,) = read(row), read(row, closed_book=True)
    assert (shown.text, shown.shows_input) == ("Which?\n\nIt is tin.", True)
    assert (closed.text, closed.passage) == ("Which?", "It is tin.")
    assert group(shown) == group(closed)
    assert closed.example.prompt == shown.text


def test_synths_own_rows(read):
    fact = Example.of(
        "[1] Tin is soft.\nWhich?", "It is tin.", short_answer="tin", question="Which?"
    )
    how = Example.of("How?", "Heat it, and pour it.", kind="how-to")
    fact.meta.parent = how.meta.parent = "passage"
    first, second = read(fact.to_row(), how.to_row(), closed_book=True)
    assert (first.text, first.reference, first.accepted) == ("Which?", "It is tin.", ["tin"])
    assert (second.metrics, group(second)) == (["reference", "likelihood"], group(first))


def test_a_rows_text_is_never_run_as_a_template(read):
    (found,) = read({"q": "{{ 1 + 1 }}", "a": "2"}, template="Q: {{ question }}")
    assert found.text == "Q: {{ 1 + 1 }}"


@pytest.mark.parametrize(("name", "lang"), [("questions", "en"), ("zh_questions", "zh")])
def test_peoples_questions_are_all_read(data, name, lang):
    found = read_file(data / "teaching" / f"{name}.jsonl")
    assert all(x.accepted and not x.shows_input for x in found)
    assert sum(language_of(x.example) == lang for x in found) > 0.95 * len(found)
    assert sum(map(has_long_reference, found)) < 0.5 * len(found)
    assert len(set(map(group, found))) == {"en": 100, "zh": 40}[lang]


def test_lists_and_short_answers_as_a_table_holds_them(read):
    listed, printed, choices, short = read(
        {"question": "Which?", "answers": '["tin", "a metal"]'},
        {"question": "Which?", "answers": "['tin', 'a metal']"},
        {"question": "Which?", "choices": "['tin', 'zinc']", "answer": 1},
        {"Question": "Which?", "Answer": "It is made of tin.", "Short Answer": "tin"},
    )
    assert (listed.accepted, short.accepted) == (["tin", "a metal"], ["tin"])
    assert (printed.reason, choices.reason) == ("malformed_row", "malformed_row")


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("可以", "可以，但不可以泡水", "不可以"),
        ("No", "No, it is tin.", "No idea."),
        ("A+", "It got an A+.", "A-"),
        ("<5", "< 5", "> 5"),
        ("5", "5个", "5万"),
    ],
)
def test_an_answer_that_says_otherwise_does_not_hold_the_reference(reference, right, wrong):
    assert (holds(right, reference), holds(wrong, reference)) == (True, False)
