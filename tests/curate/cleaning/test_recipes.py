import json
import re
from pathlib import Path

import pytest

import synth
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.operators import Mapper
from synth.curate.cleaning.recipe_reader import OPERATORS, Allowances, load_recipe

PLUGIN = """
from synth.curate.cleaning.duplicates import Deduplicator
from synth.curate.cleaning.operators import Filter, Measure

class Questions(Filter):
    most: int = 0

    def measure(self, draft):
        print("plug-ins may print")
        yield Measure("questions", draft.text.count("?") / (draft.text != "boom"), max=self.most)

class SameStart(Deduplicator):
    def key(self, draft):
        return draft.words[0]
"""


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("steps: [minhash_dedupe]", "Did you mean 'minhash_dedup'?"),
        ("step: [pii]", "Did you mean 'steps'?"),
        ("steps: [{pii: {alow: [a]}}]", "Did you mean 'allow'?"),
        ("steps: [{pii: {kinds: [mail]}}]", "Bad value for pii kinds"),
        ("steps: [{quality: {min: {wordcount: 1}}}]", "Did you mean 'word_count'?"),
        ("steps: [{language: {min_score: 65}}]", "Bad value for language min_score"),
        ("steps: [{sensitive_words: {words: none.txt}}]", "there is no file"),
        ("steps:\n  - length:\n    min_chars: 3", "indented below it"),
        ("steps: [pii]\nsteps: [junk]", "line 2"),
        ("steps: [{sensitive_words: {words: [机密，内部]}}]", "does not separate entries"),
        ("steps: [pii", "not YAML"),
        ("extends: recipe.yaml", "extends itself"),
        ("", "A recipe has 'steps:'"),
        ("process: [{perplexity_filter: {max_ppl: 9}}]", "Name one with --kenlm-model"),
        ("process: [{remove_headr_mapper: }]", "Did you mean 'remove_header_mapper'"),
        ("process: [{stopwords_filter: {lang: fr}}]", "no word list for 'fr'"),
        ("process: [{clean_links_mapper: {pattern: (}}]", "not a regular expression"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(cli, tmp_path, write, recipe, message):
    (path := tmp_path / "recipe.yaml").write_text(recipe)
    status, _, error = cli("clean", write(["a"]), "--out", tmp_path / "out", "--recipe", path)
    assert status == 2 and message in error and "recipe.yaml" in error
    assert not (tmp_path / "out").exists()


def test_misspelt_recipe_and_skip():
    with pytest.raises(synth.SynthError, match="Did you mean 'refinedweb'"):
        load_recipe("refined-web")
    with pytest.raises(synth.SynthError, match="Did you mean 'pii'"):
        load_recipe("default", Allowances(["PII"]))
    assert list(load_recipe("manuals", Allowances(["pii", "junk"])).steps) == [
        "unicode",
        "whitespace",
        "exact_dedup",
    ]


def test_extends_changes_steps_in_place_and_reads_lists_beside_it(tmp_path):
    (tmp_path / "words.txt").write_bytes("# 注释\r\n内部资料\r\n\r\n禁止外传\r\n".encode("gbk"))
    (tmp_path / "r.yaml").write_text(
        "extends: default\nsteps:\n  - pii: {allow: [01062345670]}\n"
        "  - sensitive_words: {words: words.txt}"
    )
    steps = load_recipe(tmp_path / "r.yaml").steps
    assert list(steps) == [*load_recipe("default").steps, "sensitive_words"]
    assert steps["pii"].map(Draft("010-62345670")) == "010-62345670"
    assert steps["sensitive_words"].words == ("内部资料", "禁止外传")


@pytest.mark.slow
def test_manuals_keeps_hotlines_and_siblings(run_clean, prose):
    manual = prose(30) + " Call 400-820-8820 about model "
    rows = [manual + "X1.", manual + "X2.", "Press Reset."]
    assert [document.text for document in run_clean(rows, "manuals").records()] == rows
    kept = [document.text for document in run_clean(rows, "default").records()]
    assert kept == rows


def test_a_data_juicer_recipe_runs_as_it_is(tmp_path, write, prose):
    text = prose(9)
    source = write([{"story": text + " a@b.org"}, {"story": text.upper()}, {"story": "Tiny."}])
    (tmp_path / "flagged_words.json").write_text(json.dumps({"en": ["zzz"]}))
    (tmp_path / "dj.yaml").write_text(f"""
project_name: 'demo'
dataset_path: '{source}'
export_path: '/path/to/result.jsonl'
np: 50
text_keys: ['story']
process:
  - clean_email_mapper:
  - whitespace_normalization_mapper:
  - text_length_filter:
      min_len: 10
      max_len: 1e6
  - flagged_words_filter:
      lang: en
      tokenization: true
      use_words_aug: true
      flagged_words_dir: {tmp_path}
  - stopwords_filter:
  - document_deduplicator:
      lowercase: true
""")
    run = synth.clean(recipe=tmp_path / "dj.yaml", out=tmp_path / "out")
    assert [document.text for document in run.records()] == [text]
    assert run.manifest.counts.reasons == {"exact_duplicate": 1, "text_length": 1}
    assert "export_path is a placeholder" in str(run) and "stopwords_filter used" in str(run)


@pytest.mark.slow
def test_plug_ins_from_a_file(run_clean, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (recipe := tmp_path / "r.yaml").write_text(
        "steps:\n  - mine.py:Questions: {most: 1}\n  - mine.py:SameStart"
    )
    rows = ["Why?", "Who? Me?", "boom", "Why not."]
    found = [(r.stage, r.reason) for r in run_clean(rows, recipe).rejections()]
    expected = [("Questions", "questions"), ("Questions", "operator_error")]
    assert found == [*expected, ("SameStart", "duplicate")]
    (tmp_path / "mine.py").write_text(PLUGIN.replace("words[0]", "text"))
    assert run_clean(rows, recipe).rejected == 2


def test_an_operator_made_on_the_spot(run_clean):
    class Suffix(Mapper):
        text: str

        def map(self, draft):
            return draft.text + self.text

    assert [d.text for d in run_clean(["a"], [Suffix(text="!"), "case"]).records()] == ["a!"]


def test_an_operator_rejects_with_its_own_reason_and_detail(run_clean):
    class NoShouting(Mapper):
        def map(self, draft):
            if draft.text.isupper():
                raise synth.Reject("shouting", len(draft.text))
            return draft.text

    run = run_clean(["HELLO", "hello"], [NoShouting()])
    (found,) = run.rejections()
    assert (found.stage, found.reason, found.detail) == ("NoShouting", "shouting", "5")
    assert (found.record.text, run.kept) == ("HELLO", 1)


def test_the_manual_names_every_operator():
    """A recipe name comes from a class name, so renaming or adding a class must be noticed."""
    page = (Path(__file__).parents[3] / "docs" / "operators.md").read_text(encoding="utf-8")
    stems = [re.sub("_(filter|mapper|deduplicator)$", "", name) for name in OPERATORS]
    assert [stem for stem in stems if f"`{stem}`" not in page] == []
    assert len(OPERATORS) == 60
