"""Patterns, schemas and templates of a user's end with a sentence, wherever they are taken."""

import json
import re

import jinja2
import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth.text.shapes import shape_of

SLOW, HOSTILE = r"^(a|aa|\w)+$", "a" * 60 + "!"
DEEP = 30_000  # some libraries raise Python's limit on recursion
HUGE = "((x{999}){999}){999}"


@pytest.fixture(autouse=True)
def little_time(monkeypatch):
    monkeypatch.setattr("synth.text.allowance.SECONDS", 0.05)
    monkeypatch.setattr("synth.text.user_patterns.SECONDS", 0.05)


@pytest.fixture
def save(tmp_path):
    def write(name, *values):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(x if isinstance(x, str) else json.dumps(x) for x in values))
        return path

    return write


@pytest.fixture
def ask(cli, serve, tmp_path):
    """Runs a command on a model that answers with HOSTILE as JSON. Gives the status and errors."""
    url = serve(lambda _: json.dumps(HOSTILE)).url
    return lambda *words: cli(*words, "--base-url", url, "--out", tmp_path / "run")[::2]


def spec(prompt="Write on {{ c }}.", **check):
    record = {"user": "{{ c }}", "assistant": "{{ a }}"}
    body = {"columns": {"c": ["x", "y"]}, "steps": {"a": prompt}, "record": record}
    return body | ({"checks": [{"of": "a", **check}]} if check else {})


def nested(levels, key="items"):
    return {key: nested(levels - 1, key)} if levels else {}


def doubling(levels):
    pairs = {f"d{n + 1}": {"allOf": [{"$ref": f"#/$defs/d{n}"}] * 2} for n in range(levels)}
    return {"$defs": {"d0": {}, **pairs}, "$ref": f"#/$defs/d{levels}"}


SCHEMAS = {
    "back to itself": {"anyOf": [{"$ref": "#"}]},
    "checks one value": doubling(40),
    "levels deep": nested(80),
    "parts once": {"patternProperties": {HUGE: {}}},
    "takes too long": {"pattern": SLOW},
}
TEMPLATES = [
    "{{ 7 ** (7 ** 12) }}",
    "{{ '字' * 10 ** 11 }}",
    "{{ [1] * 10 ** 11 }}",
    "{{ 'a' | center(10 ** 11) }}",
    "{{ '%99999999999d' % 1 }}",
    "{{ '{:>99999999999}'.format(1) }}",
    "{{ ('a' * 99999).replace('a', 'b' * 99999) }}",
    "{{ range(99999) | join('b' * 99999) }}",
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}{{ 1 }}",
    "{% set n = namespace(s='ab') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}{{ 1 }}",  # noqa: E501
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "{{ " + "(" * DEEP + "1" + ")" * DEEP + " }}",
]
TOO_MUCH = re.compile(r"template (makes|takes too long|gives)|nested too deeply")


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_a_specs_template(ask, save, template):
    status, error = ask("generate", "custom", "--spec", save("s.yaml", spec(template)), "--n", 5)
    assert status == 2 and TOO_MUCH.search(error), error


@pytest.mark.parametrize("template", [TEMPLATES[0], TEMPLATES[8], TEMPLATES[-1]], ids=range(3))
def test_a_prompt_and_an_eval_template(ask, save, tmp_path, template):
    rows = save("rows.jsonl", *({"question": f"Why {n}?", "answer": "So."} for n in range(5)))
    save("prompts/eval/en/answer.jinja", template)
    for flags in (("--template", template), ("--prompts", tmp_path / "prompts")):
        status, error = ask("eval", rows, *flags)
        assert status == 2 and TOO_MUCH.search(error), error


@pytest.mark.slow
@pytest.mark.parametrize("template", [TEMPLATES[0], TEMPLATES[8], TEMPLATES[-1]], ids=range(3))
def test_a_chat_template(cli, save, tmp_path, template):
    rows = save("rows.jsonl", {"prompt": "Name a river.", "response": "The Usk is a river."})
    tokenizer = synth.train_tokenizer(rows, chat=True, out=tmp_path / "tokenizer").path
    flags = ("--tokenizer", tokenizer, "--chat-template", save("chat.jinja", template))
    status, _, error = cli("encode", rows, *flags, "--out", tmp_path / "run")
    assert status == 2 and TOO_MUCH.search(error), error


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [(HUGE, "parts once"), ("(" * DEEP + ")" * DEEP, "nested too deeply"), (SLOW[1:], "too long")],
    ids=range(3),
)
def test_a_specs_and_a_recipes_pattern(ask, cli, save, tmp_path, pattern, cause):
    file = save("s.yaml", spec(pattern=pattern))
    status, error = ask("generate", "custom", "--spec", file, "--n", 5)
    assert status == 2 and cause in error, error
    documents = save("d.jsonl", *({"text": f"{HOSTILE} {n}!"} for n in range(5)))
    steps = {"replace_content_mapper": "pattern", "clean_links_mapper": "pattern"}
    for step, key in (steps | {"document_minhash_deduplicator": "ignore_pattern"}).items():
        recipe = save("r.yaml", {"process": [{step: {key: pattern}}]})
        flags = ("--recipe", recipe, "--workers", 1, "--out", tmp_path / step)
        status, _, error = cli("clean", documents, *flags)
        assert status == 2 and cause in error, error


@pytest.mark.parametrize(("cause", "schema"), SCHEMAS.items(), ids=range(len(SCHEMAS)))
def test_a_schema_that_all_rows_share_stops_the_run(ask, save, cause, schema):
    seeds = save("seeds.txt", *(f"Question {n}?" for n in range(5)))
    verify = ("--verify", "schema", "--schema-file", save("schema.json", schema))
    status, error = ask("generate", "respond", "--seeds", seeds, *verify)
    assert status == 2 and cause in error, error


@pytest.mark.parametrize(("cause", "schema"), SCHEMAS.items(), ids=range(len(SCHEMAS)))
def test_a_specs_schema(ask, save, cause, schema):
    file = save("s.yaml", spec(schema=schema))
    status, error = ask("generate", "custom", "--spec", file, "--n", 5)
    assert status == 2 and re.search(f"{cause}|nested", error), error


def test_a_rows_own_schema_costs_only_that_row(ask, save, tmp_path):
    schemas = [*SCHEMAS.values(), *[SCHEMAS["takes too long"]] * 3, {"type": "string"}]
    rows = ({"prompt": f"Say {n}.", "schema": json.dumps(x)} for n, x in enumerate(schemas))
    status, _ = ask("generate", "respond", "--seeds", save("r.jsonl", *rows), "--verify", "schema")
    run = synth.Run(tmp_path / "run")
    assert (status, [row.prompt for row in run.records()]) == (0, ["Say 8."])
    assert all(cause in drop.detail for cause, drop in zip(SCHEMAS, run.rejections(), strict=False))


def test_a_tools_schema(ask, cli, save, tmp_path):
    def tool(schema):
        return {"name": "f", "parameters": {"type": "object", "properties": {"p": schema}}}

    file = save("t.json", [tool(nested(80))])
    status, error = ask("generate", "tool-use", "--tools", file, "--n", 2)
    assert status == 2 and "levels deep" in error
    call = {"type": "function", "function": {"name": "f", "arguments": {"p": HOSTILE}}}
    turns = [{"role": "user", "content": "Go on."}, {"role": "assistant", "tool_calls": [call]}]
    row = {"messages": turns, "tools": [{"type": "function", "function": tool({"pattern": SLOW})}]}
    cli("filter", save("rows.jsonl", row), "--out", tmp_path / "filtered")
    assert "takes too long" in next(synth.Run(tmp_path / "filtered").rejections()).detail


KEYS = st.sampled_from(["a", "ab", "b.", "名", ""])
PATTERNS = st.sampled_from(["^a", "b", r"^\w+$", "名|a$", r"\.", "^$"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0]) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
PLAIN_SCHEMAS = st.recursive(
    st.sampled_from([{"type": "string"}, {"uniqueItems": True}, {"not": {}}, {}])
    | st.fixed_dictionaries({"pattern": PATTERNS}),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "patternProperties": st.dictionaries(PATTERNS, inner, max_size=2),
            "anyOf": st.lists(inner, min_size=1, max_size=2),
            **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "items"), inner),
        },
    ),
    max_leaves=6,
)


@given(PLAIN_SCHEMAS, st.lists(VALUES, min_size=4, max_size=8))
def test_within_the_limits_a_schema_means_what_it_did(schema, values):
    for value in values:
        try:
            fits = shape_of(schema).validate(json.dumps(value)) == value
        except ValueError:
            fits = False
        assert fits == jsonschema.Draft202012Validator(schema).is_valid(value)


@pytest.mark.parametrize(
    "source",
    [
        "{% for x in xs if x > 1 %}{{ loop.index }}/{{ loop.length }} {% else %}no{% endfor %}",
        "{% for a, b in {'甲': 1}.items() %}{{ a ~ b }}{% endfor %}{{ xs[1:] + [2 ** 3] }}",
        "{{ xs | map('string') | join('、') | indent(2, true) }}{{ '%05.1f' % 2 }}{{ xs | sum }}",
        "{% set n = namespace(a=0) %}{% for x in xs %}{% set n.a = n.a + x %}{% endfor %}{{ n.a }}",
        "{{ '{} {k}'.format(1, k=xs) }}{{ ', '.join(xs | map('string')) }}{{ xs | tojson }}",
    ],
)
def test_within_the_limits_a_template_gives_what_it_did(source):
    from synth.text.user_templates import BoundedJinja

    texts = {
        x.from_string(source).render(xs=[1, 2, 3]) for x in (BoundedJinja(), jinja2.Environment())
    }
    assert len(texts) == 1
