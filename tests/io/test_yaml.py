"""Files of settings: one loader, which refuses what would be ignored or never end."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.core.errors import SynthError
from synth.io.sources.json_values import json_file
from synth.io.yaml_file import YamlFile, as_json, as_text, as_yaml


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yaml")

    def content(text, plain=as_json, name="f.yaml"):
        (folder / name).write_text(text)
        return YamlFile(folder / name, plain).content

    return content


def doubling(first, step, levels=60):
    rest = (f"a{n + 1}: &a{n + 1} " + step.replace("*", f"*a{n}") for n in range(levels))
    return "\n".join([f"a0: &a0 {first}", *rest])


@pytest.mark.parametrize("plain", [as_json, as_text, as_yaml])
@pytest.mark.parametrize(
    ("text", "says"),
    [
        (doubling("{x: 1}", "{<<: *, <<: *}"), r"line \d+: aliases"),
        (doubling("{x: 1}", "{<<: [*, *]}"), r"line \d+: aliases"),
        (doubling("[]", "[*, *]"), r"line \d+: aliases"),
        (doubling("字" * 50_000, "[*, *]", 6), r"line \d+: aliases"),
        ("a: 1\nb: &b {<<: *b}", "line 2: this value holds an alias of itself"),
        ("模型: 甲\nn: 1\n模型: 乙", "line 3: '模型' is given twice, first on line 1"),
        ("a:\n  - {n: 1, 'n': 2}", "line 2: 'n' is given twice"),
        ("a: &a {x: 1}\nb:\n  <<: *a\n  <<: *a", "line 4: '<<' is given twice"),
        ("a:\n  <<: 3", "line 2: '<<' merges mappings"),
        ("a: 1\nb: !include b.yaml", "line 2: Synth has no tag '!include'"),
        ("a: !!int x", "line 1: 'x' does not fit its tag"),
        ("system: You are the #1 agent", "line 1: ' #' starts a comment"),
        ("- " * 2000, "nested too deeply"),
    ],
    ids=range(13),
)
def test_a_fault_is_refused_with_its_file_and_line(load, text, says, plain):
    with pytest.raises(SynthError, match=rf"f\.yaml.*{says}"):
        load(text, plain)


def test_a_merge_gives_way_to_own_keys_and_to_earlier_mappings(load):
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}"
    assert load(text)["c"] == {"x": 3, "y": 1, "z": 2}


def test_each_kind_of_file_keeps_the_meaning_of_its_values(load):
    text = "{a: 3.0e-4, b: yes, c: off, d: 1_000, e: 007, f: ~, g: '1', h: !!str 5, i: [0.90]}"
    assert load(text, as_yaml) == yaml.safe_load(text)
    same = ["yes", "off", "1_000", "007", None, "1", "5", ["0.90"]]
    assert list(load(text, as_json).values()) == [0.0003, *same]
    assert list(load(text, as_text).values()) == ["3.0e-4", *same]
    assert load("command: table sql #first", as_yaml) == {"command": "table sql"}


WORDS = st.sampled_from(["no", "1_0", "3e-4", "<<", "=", "", "中文", "a: b", "x #1", "😀", "null"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(VALUES)
@settings(derandomize=True, max_examples=60, deadline=None)
def test_a_recipe_reads_back_what_pyyaml_wrote(load, value):
    shared = {"first": value, "again": value}  # written with an alias
    assert load(yaml.safe_dump(shared), as_yaml) == shared


def test_json_may_have_tabs_and_escaped_emoji(load):
    assert load(json.dumps({"a": ["😀"]}, indent="\t"), name="f.json") == {"a": ["😀"]}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"type": "object",\n "x": {"名": 1,\n "名": 2}}', "line 3: '名' is given twice"),
        ('{"type":\n object}', "line 2: this is not JSON"),
    ],
)
def test_a_json_file_is_held_to_the_same(tmp_path, text, says):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(SynthError, match=rf"s\.json, {says}"):
        json_file(tmp_path / "s.json")


@pytest.mark.parametrize(
    ("command", "name", "text", "says"),
    [
        ("custom --spec", "f.yaml", doubling("{x: 1}", "{<<: *, <<: *}"), "aliases"),
        ("tool-use --tools", "f.yaml", doubling("{x: 1}", "{<<: *, <<: *}"), "aliases"),
        ("tool-use --tools", "f.json", '[{"name": "a",\n"name": "b"}]', "line 2: 'name' is given"),
    ],
    ids=range(3),
)
def test_commands_refuse_such_a_file(cli, tmp_path, command, name, text, says):
    (tmp_path / name).write_text(text)
    flags = ("--dry-run", "--out", tmp_path / "out")
    status, _, error = cli("generate", *command.split(), tmp_path / name, *flags)
    assert status == 2 and says in error
