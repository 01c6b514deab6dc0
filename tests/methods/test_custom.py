import itertools
import json
import random
from collections import Counter

import pytest
from methods.scripted_steps import script, words
from mock_server import last

import synth
from synth.io.yaml_file import YamlFile

SPEC = """\
name: tickets
columns:
  category: {choices: {billing: 40, shipping: 40, other: 20}}
  customer: {persona: people who buy garden tools online}
steps:
  ticket: {prompt: "As {{ customer }}, write a {{ category }} ticket."}
  fields:
    prompt: "Summarise this ticket: {{ ticket }}"
    schema: {type: object, properties: {summary: {type: string}}, required: [summary]}
record:
  user: "{{ ticket }}"
  assistant: "{{ fields | tojson }}"
"""


def teacher(spoils=lambda asked, rng: False):
    rng = random.Random(0)

    def reply(body):
        asked = last(body)
        if '"items"' in json.dumps(body.get("response_format", "")):
            return json.dumps({"items": [words(rng, "en", 2) for _ in range(8)]})
        if "response_format" in body:
            return json.dumps({"summary": "它's <late>"})
        if "Yes or No" in asked:
            return "No" if "spoilt" in asked else "Yes"
        text = words(rng, "zh" if "中文" in asked else "en")
        return text + " spoilt" * spoils(asked, rng)

    return reply


@pytest.fixture
def custom(generate, tmp_path):
    def run(spec, *options, model=None):
        (tmp_path / "spec.yaml").write_text(spec, encoding="utf-8")
        return generate(
            "custom", "--spec", tmp_path / "spec.yaml", *options, model=model or teacher()
        )

    return run


def counted(run, *names):
    return Counter("/".join(str(row.meta.extra[x]) for x in names) for row in run.kept)


def test_shares_hold_among_kept_rows_though_one_category_mostly_fails(custom):
    spec = SPEC + "checks:\n  - {name: spoilt, of: ticket, without: spoilt}\n"
    flaky = teacher(lambda asked, rng: "billing" in asked and rng.random() < 0.7)
    run = custom(spec, "--n", 30, model=flaky)
    assert (run.status, run.reasons) == (0, {"spoilt"})
    assert counted(run, "category") == {"billing": 12, "shipping": 12, "other": 6}
    assert run.kept[0].answer == '{"summary": "它\'s <late>"}'
    assert list(run.kept[0].meta.extra) == ["category", "customer"]
    assert sum("Summarise" in turns[-1]["content"] for turns in run.sent) == 30
    assert "Kept by category: " in run.stdout
    assert json.loads(run.rejected[0]["record"])["category"] == "billing"

    assert custom(spec, "--n", 30, "--concurrency", 1).sent == []
    assert "nothing would be sent" in custom(spec, "--n", 30, "--dry-run").stdout
    more = custom(spec, "--n", 50, model=flaky)
    assert counted(more, "category") == {"billing": 20, "shipping": 20, "other": 10}
    assert {row.id for row in run.kept} < {row.id for row in more.kept}
    assert sum("Summarise" in turns[-1]["content"] for turns in more.sent) == 20


def test_a_category_that_cannot_be_filled_is_named_and_not_paid_for_without_end(custom):
    spec = SPEC + 'checks:\n  - judge: "Is this sound? {{ ticket }}"\n'
    run = custom(spec, "--n", 50, model=teacher(lambda asked, _: "other ticket" in asked))
    assert (run.status, len(run.kept), len(run.rejected)) == (3, 40, 30)
    assert "10 of the 10 with category other, mostly for judge_said_no" in run.stderr
    assert custom(spec, "--n", 50).sent == []
    assert len(custom(spec, "--n", 50, "--tries", 40).kept) == 50


def test_duplicates_are_refilled_and_a_templates_own_words_make_none(custom):
    rng, turn = random.Random(1), itertools.count()
    spec = """
columns: {tone: [calm, cross]}
steps: {note: "Write a {{ tone }} note."}
record: {user: "Read the following note with care and tell me the tone of it please: {{ note }}",
         assistant: "{{ tone }}"}
"""
    repeats = lambda _: words(rng, "en", 2) if next(turn) % 2 else "the same note"  # noqa: E731
    run = custom(spec, "--n", 10, "--concurrency", 1, model=repeats)
    assert (counted(run, "tone"), run.reasons) == ({"calm": 5, "cross": 5}, {"duplicate"})


def test_every_kind_of_column_and_check(custom, tmp_path):
    (tmp_path / "tools.csv").write_text("Name;Price\nhoe;9\nrake;12\n", encoding="utf-8-sig")
    (tmp_path / "mine.py").write_text("def is_dear(row):\n    return row['amount'] >= 3\n")
    spec = r"""
columns:
  lang: {choices: {en: 75%, Chinese: 25%}}
  answer: [yes, no]
  detail: {by: answer, choices: {yes: [a, b], no: [007]}}
  amount: {number: [1, 5]}
  tool: {file: tools.csv}
  topic: {topics: "care of a {{ tool.Name }}", width: 4, depth: 1}
steps:
  note: |
    {{ topic }} {{ amount }} {{ detail }}
checks:
  - python: mine.py:is_dear
  - that: amount != 4
  - {of: note, pattern: '\w'}
  - {of: "{{ tool }}", schema: {required: [Price]}}
record:
  - {system: Be brief., user: "{{ note }}", assistant: "{{ tool }}"}
  - {user: "And?", assistant: "{{ answer }}"}
"""
    run = custom(spec, "--n", 16, "--skip", "wrong_language")  # the words are made up
    assert (run.status, run.reasons) == (0, {"is_dear", "not_true"})
    assert counted(run, "answer", "detail") == {"yes/a": 4, "yes/b": 4, "no/007": 8}
    assert Counter(row.meta.lang for row in run.kept) == {"en": 12, "zh": 4}
    assert all(row.prompt.isascii() == (row.meta.lang == "en") for row in run.kept)
    assert set(counted(run, "amount")) == {"3", "5"}
    assert {json.loads(row.answer)["Name"] for row in run.kept} == {"hoe", "rake"}
    assert len(run.kept[0].messages) == 5
    (tmp_path / "tools.csv").write_text("Name;Price\nspade;9\n")
    assert "tools.csv" in custom(spec, "--n", 16).stderr


@pytest.mark.parametrize(
    ("old", "new", "line", "says"),
    [
        ('user: "{{ ticket }}"', "user: ticket", 11, "For its value"),
        (
            "persona: people who",
            "persona: x}\n  kind: {choices: [甲，乙]}\n  more: {persona: who",
            5,
            "one choice",
        ),
        ("record:", 'checks:\n  - {of: ticket, pattern: "\\bno"}\nrecord:', 11, "backspace"),
        ("record:", "checks:\n  - judge: Is it order #12\nrecord:", 11, "starts a comment"),
        ("columns:", "colums:", 2, "Did you mean 'columns'"),
        ("{choices:", "{choice:", 3, "Did you mean 'choices'"),
        ("billing: 40", "billing: lots", 3, "must be a number"),
        ("shipping: 40", "billing: 40", 3, "given twice"),
        ("{persona:", "{number: [1, 2], persona:", 4, "exactly one of"),
        ("{{ customer }}", "{{ custmer }}", 6, "Did you mean 'customer'"),
        ("{{ customer }}", "{{ fields }}", 6, "Only earlier steps"),
        ("{{ customer }}", "{{ customer }", 6, "not a valid template"),
        ("ticket: {{ ticket }}", "ticket: {ticket}", 8, "two braces"),
        ("type: string", "type: text", 9, "Not a JSON Schema"),
        ("required:", "requires:", 9, "Did you mean 'required'"),
        ("[summary]", "[sumary]", 9, "Did you mean 'summary'"),
        ('"{{ ticket }}"\n  assistant', "{{ ticket }}\n  assistant", 11, "in quotes"),
        ("fields | tojson", "fields.sumary", 12, "Did you mean 'summary'"),
        ("tojson", "to_json", 12, "to_json"),
        ("  assistant:", "  asistant:", 12, "Did you mean 'assistant'"),
        ('  user: "{{ ticket }}"\n', "", 10, "user and assistant by turns"),
        ("  fields:", "  category:", 7, "Rename 'category'"),
        ("  fields:", " fields:", 7, "not YAML"),
        ("record:", "checks:\n  - {of: ticket, pattern: '('}\nrecord:", 11, "regular expression"),
        ("record:", "checks:\n  - python: no.py:f\nrecord:", 11, "does not exist"),
        ("record:", "checks:\n  - judge: Is it good?\nrecord:", 11, "sees only its question"),
        ("persona: people who buy garden tools online", "file: no.csv", 4, "no file"),
        ("customer: {persona", "lang: [en, gremn]\n  customer: {persona", 4, "Unknown language"),
    ],
)
def test_a_mistake_gets_its_line_and_a_remedy_before_anything_is_sent(custom, old, new, line, says):
    assert old in SPEC
    run = custom(SPEC.replace(old, new))
    assert (run.status, run.sent) == (2, [])
    assert f"spec.yaml, line {line}: " in run.stderr
    assert says in run.stderr


def test_a_dry_run_shows_each_step_and_what_nothing_reads(custom):
    run = custom(SPEC.replace("write a {{ category }}", "write a"), "--dry-run", "--n", 10)
    assert (run.status, run.sent) == (0, [])
    for part in ("== topics/personas ==", "== ticket ==", "== fields ==", "reads: category."):
        assert part in run.stdout


def test_a_check_that_gives_no_verdict_stops_the_run(custom, tmp_path):
    (tmp_path / "mine.py").write_text("def fine(row):\n    return 'too long'\n")
    run = custom(SPEC + "checks:\n  - python: mine.py:fine\n", "--n", 2)
    assert run.status == 2
    assert "Return True or False" in run.stderr


def test_in_a_recipe_a_changed_file_of_rows_is_noticed(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = "columns: {a: {file: a.txt}}\nsteps: {b: '{{ a }}'}\nrecord: {user: '{{ b }}'}"
    (tmp_path / "spec.yaml").write_text(spec)
    (tmp_path / "r.yaml").write_text("steps: [{command: generate custom, spec: spec.yaml, n: 1}]")
    model = synth.Model(base_url=serve(teacher()).url)
    for value in ("one", "two"):
        (tmp_path / "a.txt").write_text(value)
        (row,) = synth.run("r.yaml", out="run", model=model).records()
        assert row.meta.extra == {"a": value}


def test_personas_and_topics_steer_self_instruct(generate):
    model = script(classify="Yes")
    options = ("self-instruct", "--n", 6, "--personas", "gardeners", "--topics", "soil")
    run = generate(*options, model=model)
    prompts = [turns[-1]["content"] for turns in run.sent]
    for row in run.kept:
        extra = row.meta.extra
        assert f"Write 4 new tasks on {extra['topic']}, as asked by {extra['persona']}." in prompts
    assert len(run.kept) == 6
    assert generate(*options, model=model).sent == []
    assert "--context" in generate("self-instruct", "--topics", "context").stderr


def test_listed_versions_keep_their_spelling(tmp_path):
    (file := tmp_path / "a.yaml").write_text("versions: [3.9, 3.10]\nsizes: [1.5, 2] # two")
    assert YamlFile(file).content == {"versions": ["3.9", "3.10"], "sizes": [1.5, 2]}
