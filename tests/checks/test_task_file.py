"""A task file as people write it, and the forms of its answers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth import SynthError
from synth.checks.tasks.forms import Json, Labels, place_of
from synth.checks.tasks.task_file import Task

START = "description: Route it.\nlabels: [yes, no, 3]\n"
PAIRS = [("好的, fine", "yes"), ("never", "no"), ("three", "3")]


@pytest.fixture
def read(tmp_path):
    def task(text, files=(), encoding="utf-8"):
        for name, content in dict(files).items():
            (tmp_path / name).write_text(content, encoding)
        (tmp_path / "task.yaml").write_text(text, "utf-8")
        return Task(tmp_path / "task.yaml")

    return task


def pairs(rows):
    return [(row.prompt, row.answer) for row in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "header", ["input,output", "text,label", "Message,Intent", "question,category", "文本,类别"]
)
def test_columns_are_found_under_any_name(read, header, encoding):
    rows = f'{header}\n"好的, fine",Yes\n\nnever,no\nthree,3\n'
    assert pairs(read(START + "examples: a.csv", {"a.csv": rows}, encoding).examples) == PAIRS


def test_json_may_come_as_a_column_for_each_field(read):
    schema = """{type: object, required: [note], properties: {
        zip_code: {type: string}, count: {type: integer}, urgent: {type: boolean},
        note: {type: [string, "null"]}}}"""
    start = f"description: Extract.\nschema: {schema}\nexamples: a.csv"
    header = "Request,Zip code,count,urgent,note\n"
    rows = "Two to 01234 now,01234,2,TRUE,\nBy the door,,,,door\n"
    assert pairs(read(start, {"a.csv": header + rows}).examples) == [
        ("Two to 01234 now", '{"zip_code": "01234", "count": 2, "urgent": true, "note": null}'),
        ("By the door", '{"note": "door"}'),
    ]
    with pytest.raises(SynthError, match=r"line 2: its answer does not fit.*count"):
        read(start, {"a.csv": header + "Some,,a few,,\n"})


def test_other_columns_can_be_named(read):
    files = {"a.csv": "who,said,team\nAnn,never,no\n", "b.csv": "who,said\nBo,later\n"}
    keys = "examples: a.csv\ninputs: b.csv\ncolumns: {input: said, output: team}"
    task = read(START + keys, files)
    assert pairs(task.examples + task.inputs) == [("never", "no"), ("later", "")]


@pytest.mark.parametrize(
    ("inputs", "files"),
    [
        ("[one thing, another]", {}),
        ("\n- {text: one thing}\n- {text: another}", {}),
        ("a.txt", {"a.txt": "one thing\nanother\n"}),
        ("[a.csv, b.jsonl]", {"a.csv": "text\none thing\n", "b.jsonl": '{"input": "another"}'}),
    ],
)
def test_inputs_in_each_form(read, inputs, files):
    assert pairs(read(f"{START}inputs: {inputs}", files).inputs) == [
        ("one thing", ""),
        ("another", ""),
    ]


def test_worked_examples_in_a_log_are_prompt_and_a_history_is_not(read):
    def chat(*texts):
        turns = [
            {"role": ("user", "assistant")[at % 2], "content": x} for at, x in enumerate(texts)
        ]
        return json.dumps({"messages": turns}) + "\n"

    log = chat("shot", "no", "a", "yes") + chat("shot", "no", "b", "no") + chat("hi", "no", "c")
    *rows, drop = read(START + "inputs: a.jsonl", {"a.jsonl": log}).inputs
    assert (pairs(rows), drop.reason) == ([("a", "yes"), ("b", "no")], "several_turns")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("labels: [a, b]", "line 1: 'description' is missing"),
        (START + "exampels: a.csv", "line 3: Unknown key 'exampels'. Did you mean 'examples'?"),
        (START + "schema: {type: object}", "line 2: Give 'labels' or 'schema', not both"),
        ("description: A\nlabels: [好，坏]", "line 2: Give from 2 to 1,000 labels"),
        ("description: A\nlabels: a, b", "line 2: Give a list"),
        ("description: A\nlabels: [not_spam, Not spam]", "read alike"),
        ("description: A\nschema: {type: object, propertys: {}}", "line 2: Unknown JSON Schema"),
        ("description: A\nschema: {type: string}", "line 2: Give the JSON Schema of an object"),
        (START + "examples: b.csv", "line 3: There is no file or folder"),
        (START + "test: [b.csv]", "line 3: There is no file or folder"),
        (START + "examples: a.csv", "a.csv, line 3: its answer does not fit ('maybe' is none"),
        (START + "examples: [{input: Why so?, output: no}]", "quote a text that has ?"),
        (START + "examples: c.csv", "name one with 'columns: {input: NAME, output: NAME}'"),
        (START + "examples: [just text]", "has no answer"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, said):
    with pytest.raises(SynthError) as error:
        read(text, {"a.csv": "text,label\na,yes\nb,maybe\n", "c.csv": "x,y,z\nab,cd,no\n"})
    assert said in str(error.value)


def test_a_prompt_shows_every_label_of_many_examples(read):
    rows = "".join(f"text {n},{'no' if n == 150 else 'yes'}\n" for n in range(300))
    shown = read(START + "examples: a.csv", {"a.csv": "text,label\n" + rows}).shown
    assert (len(shown), {row.answer for row in shown}) == (40, {"yes", "no"})


def test_only_the_fields_that_the_examples_copy_are_held_to_the_input(read):
    schema = {"properties": {"names": {"items": {"$ref": "#/$defs/x"}}, "gist": {}}}
    schema["$defs"] = {"x": {"properties": {"first": {"type": "string"}}}}
    example = {"input": "Ann left", "output": {"gist": "A departure", "names": [{"first": "Ann"}]}}
    form = read(json.dumps({"description": "A", "schema": schema, "examples": [example]})).form
    answer = '{"gist": "An arrival", "names": [{"first": "bo"}]}'
    assert form.read(answer, "Bo came") == '{"names": [{"first": "Bo"}], "gist": "An arrival"}'
    with pytest.raises(ValueError, match=r"'bo' \(names.first\) is not in the input"):
        form.read(answer, "Bob came")


WORDS = st.lists(st.text("aB7.(*天气", min_size=1, max_size=4), min_size=1, max_size=6)


@given(WORDS, st.data())
def test_any_run_of_words_is_found_as_it_stands(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    value = " ".join(words[start : data.draw(st.integers(start + 1, len(words)))])
    found = place_of(value.swapcase(), " ".join(words))
    assert found[0].replace(" ", "").lower() == value.replace(" ", "").lower()


@given(st.dictionaries(st.sampled_from("abc"), st.text(max_size=5) | st.lists(st.integers(0, 9))))
def test_json_has_one_spelling_and_keeps_its_value(value):
    form = Json({"properties": {"c": {}, "a": {}}})
    spelt = form.read(json.dumps(value, indent=2))
    assert (json.loads(spelt), form.read(spelt)) == (value, spelt)
    assert [key for key in "cab" if key in value] == list(json.loads(spelt))


@pytest.mark.parametrize(
    "said", ["not_spam", " Not Spam.", '"not_spam"', "`not_spam`", '{"a": "not_spam"}']
)
def test_a_label_as_models_write_it(said):
    assert Labels({"spam": "", "not_spam": ""}).read(said) == "not_spam"
