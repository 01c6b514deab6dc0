"""Values that are not text, marks on answers, choices, and the shapes of known datasets."""

import csv
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

import synth
from synth.core.input_log import input_notes, logging_inputs
from synth.io.any_records import read_records


@pytest.fixture
def read(tmp_path):
    def records(*rows, columns=None):
        path = tmp_path / "in.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        with logging_inputs():
            found = list(synth.read_examples(path, columns))
            records.notes = "\n".join(input_notes())
        return found

    return records


def texts(example):
    return [message.content for message in example.messages]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


HUMAN, BOT = {"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}
SPAN = {"text": "A", "answer_start": 3}
TREE = {
    "role": "prompter",
    "text": "Q",
    "replies": [
        {"role": "assistant", "text": "worse", "rank": 1, "replies": []},
        {"role": "assistant", "text": "gone", "rank": 0, "deleted": True},
        {"role": "assistant", "text": "A", "rank": 0, "replies": []},
    ],
}


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [HUMAN], "chosen": BOT, "rejected": {"from": "gpt", "value": "no"}},
        {"conversations": json.dumps([HUMAN]), "chosen": json.dumps(BOT)},
        {"chosen": [said("user", "Q"), said("assistant", "A")], "rejected": []},
        {"chosen": "\n\nHuman: Q\n\nAssistant: A", "rejected": "\n\nHuman: Q\n\nAssistant: no"},
        {"prompt": "\n\nHuman: Q\n\nAssistant:", "chosen": "A"},
        {"question": "Q", "answers": {"text": ["A", "A"], "answer_start": [3, 3]}},
        {"question": "Q", "answers": [SPAN]},
        {"question": "Q", "answers": ["A", "An A"]},
        {"question": {"text": "Q"}, "output": ["A"]},
        {"messages": [said("user", [{"text": "Q"}]), said("model", {"text": "A"})]},
        {
            "messages": [
                {"role": r, "parts": [{"text": t}]} for r, t in (("user", "Q"), ("model", "A"))
            ]
        },
        {"message_tree_id": "t", "prompt": TREE},
        {"id": "7", "data": ["Q", "A"]},
        {"problem": "Q", "answer": "4", "solution": "A"},
    ],
)
def test_known_shapes_give_their_text(read, row, tmp_path):
    assert [texts(example) for example in read(row)] == [["Q", "A"]]
    assert [texts(example) for example in read_records(tmp_path / "in.jsonl")] == [["Q", "A"]]


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ({"question": "Q", "Output": {"name": "Ada", "age": 3}}, "'Output' holds an object"),
        ({"question": "Q", "answer": ["red", "blue"]}, "'answer' holds a list"),
        ({"instruction": "Q", "input": {"table": [1, 2]}, "output": "A"}, "'input' holds"),
        ({"system": {"tone": "dry"}, "prompt": "Q"}, "'system' holds"),
        ({"messages": [said("user", {"city": "Oslo"})]}, "'user' holds"),
        ({"messages": [said("user", [{"city": "Oslo"}])]}, "a part without text"),
        ({"prompt": "Q", "chosen": "{'from': 'gpt', 'value': 'A'}"}, "printed Python object"),
        ({"messages": [said("user", "Q"), said("assistant", "A", weight=0.5)]}, "weight"),
    ],
)
def test_other_values_are_refused_by_name(read, row, named):
    _, refused = read({"prompt": "fine"}, row)
    assert refused.reason == "malformed_row" and named in refused.detail


def test_an_answer_that_is_json_text_stays(read):
    assert (
        read({"prompt": "Q", "output": '{"text": "a", "n": 1}'})[0].answer
        == '{"text": "a", "n": 1}'
    )


def test_nested_squad_gives_a_row_a_question(read):
    asked = [
        {"question": "When?", "answers": [SPAN, SPAN | {"text": "Then"}]},
        {"question": "Why?", "answers": [SPAN], "is_impossible": True},
    ]
    article = {"title": "Mill", "paragraphs": [{"context": "C", "qas": asked}]}
    one, other = read({"version": "2", "data": [article]})
    assert (texts(one), texts(other)) == (["When?\n\nC", "A"], ["Why?\n\nC"])
    assert one.meta.extra["short_answer"] == ["A", "Then"] and one.meta.extra["title"] == "Mill"


def test_all_parts_of_a_question_are_in_its_turn(read):
    row = {"instruction": "I", "question": "Q", "context": "C", "answer": "A", "Topic": "t"}
    assert texts(read(row)[0]) == ["I\n\nC\n\nQ", "A"]
    assert "left out of the turns: Topic." in read.notes and "--columns" in read.notes


def test_a_short_answer_stays_as_the_reference(read):
    (example,) = read({"problem": "Q", "solution": "Two and two.", "answer": "4"})
    assert example.meta.extra["short_answer"] == "4"


def test_parallel_calls_are_one_turn(read):
    calls = [said("tool_call", json.dumps({"name": "f", "arguments": {"n": n}})) for n in (1, 2)]
    (example,) = read({"messages": [said("user", "Q"), said("assistant", "Wait."), *calls]})
    assert texts(example) == ["Q", "Wait."] and len(example.messages[1].tool_calls) == 2


@pytest.mark.parametrize(
    "mark",
    [{"loss": False}, {"weight": 0.0}, {"train": "False"}, {"label": False}, {"kto_tag": False}],
)
def test_marks_on_a_turn_or_on_its_row(read, mark):
    turns = [said("user", "Q"), said("assistant", "A"), said("user", "R"), said("assistant", "B")]
    on_turn, on_row = read(
        {"messages": [turns[0], turns[1] | mark, *turns[2:]]}, {"messages": turns} | mark
    )
    assert [turn.weight for turn in on_turn.messages] == [1, 0, 1, 1] and not on_turn.answer
    assert [turn.weight for turn in on_row.messages] == [1, 1, 1, 0]
    assert read(on_turn.to_row())[0].messages == on_turn.messages


def test_a_class_label_is_no_mark_and_a_mark_can_be_ignored(read):
    assert read({"question": "Q", "answer": "A", "label": 0})[0].answer == "A"
    assert not read({"prompt": "Q", "completion": "A", "label": 0})[0].answer
    assert read({"prompt": "Q", "completion": "A", "label": False}, columns={"label": ""})[0].answer


@pytest.mark.parametrize(
    "row",
    [
        {"choices": ["Cod", "Seal"], "answer": 1},
        {"options": ["A) Cod", "B) Seal"], "correct": "B"},
        {"choices": {"label": ["1", "2"], "text": ["Cod", "Seal"]}, "answerKey": "2"},
        {"A": "Cod", "B": "Seal", "answer": "B"},
        {"option_a": "Cod", "option_b": "Seal", "answer": "Seal"},
        {"choices": '["Cod", "Seal"]', "answer": "B"},
    ],
)
def test_choices_are_lettered_in_the_question(read, row):
    (example,) = read({"question": "A mammal?"} | row)
    assert texts(example) == ["A mammal?\n\nA. Cod\nB. Seal", "B. Seal"]
    assert texts(read(example.to_row())[0]) == texts(example)


def test_a_file_votes_on_how_its_answers_count(read):
    rows = [{"question": "Q", "choices": ["x", "y"], "answer": n} for n in (1, 2, 2, 7)]
    *kept, refused = read(*rows)
    assert [example.answer for example in kept] == ["A. x", "B. y", "B. y"]
    assert "none of its 2 choices" in refused.detail


def test_a_requests_options_are_no_choices(read):
    row = {"prompt": "Q", "response": "A", "options": {"temperature": 0.2, "top_p": 1}}
    assert texts(read(row)[0]) == ["Q", "A"]


def test_real_preference_sets_give_text(data):
    for name in ("dpo_en_demo.json", "dpo_zh_demo.json"):
        rows = json.loads((data / "preference" / name).read_bytes())
        examples = list(synth.read_examples(data / "preference" / name))
        assert [texts(x)[-1] for x in examples] == [row["chosen"]["value"] for row in rows]
    rows = json.loads((data / "preference/kto_en_demo.json").read_bytes())
    examples = synth.read_examples(data / "preference/kto_en_demo.json")
    assert [x.messages[-1].weight for x in examples] == [row["label"] for row in rows]


WORDS = st.text("abc 水", min_size=1, max_size=6).map(lambda text: f"w{text}w")
KEYS = st.sampled_from(["text", "role", "content", "from", "value", "type", "label", "x"])
LEAVES = WORDS | st.integers(0, 3) | st.booleans() | st.sampled_from(["user", "assistant", "text"])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
COLUMNS = ["input", "output", "answers", "system", "messages", "history", "chosen", "choices"]
ROWS = st.fixed_dictionaries(
    {"instruction": WORDS | VALUES, "id": WORDS}, optional=dict.fromkeys(COLUMNS, VALUES)
)


def save(rows, path):
    names = ["id", "instruction", *COLUMNS]
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
    elif path.suffix == ".parquet":  # a column has one type
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        table = [names, *([str(row.get(name, "")) for name in names] for row in rows)]
        if path.suffix == ".xlsx":
            book = openpyxl.Workbook()
            for cells in table:
                book.active.append(cells)
            book.save(path)
        else:
            with path.open("w", newline="") as file:
                csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(table)


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet", ".csv", ".tsv", ".xlsx"])
@given(rows=st.lists(ROWS, min_size=2, max_size=4))
def test_every_row_is_counted_and_no_turn_is_serialised(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.mktemp("rows") / f"in{suffix}"
    if suffix in (".csv", ".tsv", ".xlsx"):  # a cell that is JSON text is the user's own text
        rows = [{k: v for k, v in row.items() if not isinstance(v, list | dict)} for row in rows]
    try:
        save([rows[0]] * 2 if suffix == ".parquet" else rows, path)
    except pa.ArrowException:
        return  # Parquet cannot hold these values
    found = list(synth.read_examples(path))
    assert len(found) == (2 if suffix == ".parquet" else len(rows))
    turns = [turn for x in found if isinstance(x, synth.Example) for turn in x.messages]
    assert not any(set(turn.content) & set("[]{}") for turn in turns if turn.role != "tool")


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Q", "response": "bad", "chosen": "good", "rejected": "bad"},
        {"messages": [HUMAN, said("assistant", "bad")], "chosen": "good", "rejected": "bad"},
    ],
)
def test_the_chosen_answer_comes_before_any_other(read, row):
    assert texts(*read(row)) == ["Q", "good"]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Q", "completion": "A", "label": -1},
        {"prompt": "Q", "completion": "A", "label": "Undesirable"},
        {"prompt": "Q", "response": "A", "chosen": False, "rejected": True},
        {"messages": [HUMAN, said("assistant", "A", loss_mask=0)]},
    ],
)
def test_other_spellings_of_a_bad_mark(read, row):
    (example,) = read(row)
    assert (texts(example), example.messages[-1].weight) == (["Q", "A"], 0)


def test_a_calls_arguments_are_kept_or_the_row_is_refused(read):
    calls = [{"name": "sky", key: {"city": "Oslo"}} for key in ("args", "values")]
    kept, refused = read(
        *({"messages": [HUMAN, said("assistant", "", tool_calls=[x])]} for x in calls)
    )
    assert kept.messages[1].tool_calls[0]["function"]["arguments"] == {"city": "Oslo"}
    assert "has 'values' and no 'arguments'" in refused.detail


@pytest.mark.parametrize(
    ("columns", "answer"),
    [
        ({"option1": "tin", "option2": "zinc", "answer": "2"}, "B. zinc"),
        ({"options": "A. tin\nB. zinc", "answer": "B"}, "B. zinc"),
        ({"choices": "['tin' 'zinc']", "answer": 1}, None),
        ({"choices": ["tin", "zinc"], "answer": -1}, None),
    ],
)
def test_a_bare_key_never_passes_for_an_answer(read, columns, answer):
    (found,) = read({"question": "Which?"} | columns)
    assert getattr(found, "answer", None) == answer


def test_numbered_labels_with_a_full_stop(tmp_path):
    (tmp_path / "faq.txt").write_text("Q1. How?\nA1. So.\nQ2: Why?\nA2) Because.\n")
    found = list(map(texts, synth.read_examples(tmp_path / "faq.txt")))
    assert found == [["How?", "So."], ["Why?", "Because."]]


def test_a_cells_raised_and_struck_parts(tmp_path):
    def part(text, **font):
        return TextBlock(InlineFont(**font), text)

    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    cell = CellRichText(part("9 ", strike=True), "5 × 10", part("6", vertAlign="superscript"))
    book.active.append(["How many?", cell])
    book.save(tmp_path / "a.xlsx")
    assert texts(*synth.read_examples(tmp_path / "a.xlsx")) == ["How many?", "5 × 10^6"]


@pytest.mark.parametrize("key", ["答案", "正确答案", "Correct Answer"])
def test_choice_a_is_never_taken_for_the_answer(read, key):
    choices = {"问题": "哪个？", "A": "锡", "B": "锌", "C": "铁"}
    answered, unanswered = read(choices | {key: "b"}, choices)
    assert (answered.answer, unanswered.answer) == ("B. 锌", "")
