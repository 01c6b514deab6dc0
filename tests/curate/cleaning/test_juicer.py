"""Data-Juicer's recipes, proposed limits, and the quality classifier."""

import json
import random

import pytest
import yaml

import synth
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.recipe_reader import OPERATORS
from synth.io.runs.decisions import Decision, append_decision


@pytest.fixture
def recipe(tmp_path):
    def write(*process, **keys):
        (tmp_path / "dj.yaml").write_text(yaml.safe_dump({"process": list(process), **keys}))
        return tmp_path / "dj.yaml"

    return write


@pytest.mark.parametrize(
    ("name", "parameters", "before", "after"),
    [
        ("clean_copyright", {}, "/* Copyright A */int a;", "int a;"),
        ("clean_copyright", {}, "# By A\n\nimport a\n# b", "import a\n# b"),
        ("clean_html", {}, "<p>A &amp; B</p><ul><li>C</li></ul><script>d</script>", "A & B\n*C"),
        ("clean_ip", {}, "At 10.0.0.255, not 1.2.3.4.5.", "At , not 1.2.3.4.5."),
        ("clean_links", {}, "See a.org/b/c, or a.org.", "See , or a.org."),
        ("fix_unicode", {"normalization": "nfkc"}, "Ａ “b” &amp;\nplain", 'A "b" &\nplain'),
        ("whitespace_normalization", {}, " a\xa0 b\n\n\nc\t", "a  b\n\n\nc"),
        ("punctuation_normalization", {}, "好，“对”—是…", '好,"对" - 是...'),
        ("remove_bibliography", {}, "A\\bibliography{b}\nC", "A"),
        ("remove_comments", {}, "% a\n5\\% b% c", "5\\% b"),
        ("remove_header", {}, "\\title{a}\\section*{B}c", "\\section*{B}c"),
        ("expand_macro", {}, "\\def\\R{real}\n\\R \\Rx", "\\defreal{real}\nreal \\Rx"),
        ("remove_long_words", {"max_len": 3}, "a long (one)\nlonger\tb", "a (one)\nb"),
        ("remove_words_with_incorrect_substrings", {}, "at www.a.org now", "at now"),
        ("remove_specific_chars", {}, "●a►", "a"),
        ("remove_non_chinese_character", {"keep_alphabet": False}, "好a1，€", "好1，"),
        ("remove_repeat_sentences", {}, "好的。Go on. 好的！\nGo on.", "好的。Go on.\n"),
        ("replace_content", {"pattern": ["a+", "b"], "repl": ["1", "2"]}, "aab", "12"),
        ("chinese_convert", {"mode": "t2s"}, "頭髮", "头发"),
    ],
)
def test_mappers(name, parameters, before, after):
    assert OPERATORS[f"{name}_mapper"](**parameters).map(Draft(before)) == after


def test_every_published_recipe_runs_but_for_perplexity(data, write, prose, tmp_path):
    source = write([prose(30), prose(30, "zh"), "x"])
    recipes = sorted((data / "recipes").glob("*.yaml"))
    for file in recipes:
        options = {"recipe": file, "skip_unsupported": True, "workers": 1}
        run = synth.clean(source, out=tmp_path / file.stem, **options)
        left_out = [x.split()[2] for x in run.manifest.notes if x.startswith("Left out")]
        assert left_out == ["perplexity_filter:"] * ("perplexity_filter" in file.read_text())
        assert run.kept + run.rejected == 3 and "operator_error" not in run.manifest.counts.reasons
    assert len(recipes) == 11


def test_what_is_unsupported_is_named(run_clean, recipe):
    file = recipe({"image_nsfw_filter": None}, {"text_length_filter": {"reversed_range": True}})
    with pytest.raises(synth.SynthError, match=r"image_nsfw_filter.*--skip-unsupported"):
        run_clean(["A"], file)
    printed = str(run_clean(["A"], file, skip_unsupported=True))
    assert "Left out image_nsfw_filter" in printed and "'reversed_range'" in printed


def test_other_columns_and_the_export_path(run_clean, recipe, tmp_path):
    file = recipe(
        {"clean_links_mapper": {"text_key": "note"}},
        {"text_length_filter": {"text_key": "note", "min_len": 3}},
        {"specified_numeric_field_filter": {"field_key": "meta.stars", "min_value": 5}},
        {"specified_field_filter": {"field_key": "kind", "target_value": ["a", 1]}},
        export_path=str(tmp_path / "new/kept.jsonl"),
    )
    row = {"text": "T", "note": "see www.a.org", "meta": {"stars": 5}, "kind": 1}
    changes = [{}, {"note": "www.a.org"}, {"meta": {"stars": 4}}, {"meta": {}}, {"kind": "b"}]
    run = run_clean([row | change for change in changes], file)
    reasons = ["text_length", "column_value", "no_column", "other_value"]
    assert [x.reason for x in run.rejections()] == reasons
    exported = json.loads((tmp_path / "new/kept.jsonl").read_text())
    assert exported == row | {"note": "see "}
    assert "Changed by: clean_links_mapper 5" in str(run)
    with pytest.raises(synth.SynthError, match="is also an input"):
        run_clean([row], recipe(export_path=str(tmp_path / "in.jsonl")))


def test_minhash(run_clean, recipe, prose):
    text, file = prose(30), recipe({"document_minhash_deduplicator": {"jaccard_threshold": 0.8}})
    assert run_clean([text, f"{text} More.", prose(30)], file).manifest.counts.reasons == {
        "near_duplicate": 1
    }


def test_perplexity_by_a_named_model(run_clean, recipe, tmp_path):
    pytest.importorskip("kenlm")
    words = "".join(
        f"{p}\t{x}\t0\n" for x, p in [("<unk>", -4), ("<s>", 0), ("</s>", -1), ("a", -1)]
    )
    arpa = (
        f"\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n{words}\n\\2-grams:\n-1\ta a\n\n\\end\\\n"
    )
    (tmp_path / "m.arpa").write_text(arpa)
    file = recipe({"perplexity_filter": {"max_ppl": 10}})
    (drop,) = run_clean(["a a", "b b"], file, kenlm_model=tmp_path / "m.arpa").rejections()
    assert drop.detail == "perplexity is 1000, above the maximum of 10"


@pytest.mark.parametrize("share", [None, 0.9])
def test_proposed_limits_keep_what_they_say(write, prose, tmp_path, share):
    rng = random.Random(0)
    source = write([prose(rng.randint(20, 30)) for _ in range(199)] + [prose(300)])
    (file := tmp_path / "r.yaml").write_text("steps: [length, junk, quality, length]")
    run = synth.clean(
        source, recipe=file, propose_limits=True, keep_share=share, out=tmp_path / "a"
    )
    assert run.kept == 200
    cleaned = synth.clean(source, recipe=run.path / "recipe.yaml", out=tmp_path / "b")
    assert f"would keep {cleaned.kept / 200:.1%}" in str(run)
    assert 180 <= cleaned.kept <= (192 if share else 199)
    assert max(len(x.text) for x in cleaned.records()) < 3000


@pytest.mark.slow
def test_a_classifier_learns_from_files_or_from_review(run_clean, write, prose, tmp_path):
    good, bad = (
        [prose(3) for _ in range(12)],
        [f"Buy now, click here! {prose(1)}" for _ in range(12)],
    )
    reviewed = synth.clean(write(good + bad), recipe=[], out=tmp_path / "seen")
    for record in reviewed.records():
        verdict = "accept" if record.text in good else "reject"
        append_decision(reviewed.path, Decision(id=record.id, verdict=verdict))
    for source, other in ((write(good, "g.jsonl"), write(bad, "b.jsonl")), (reviewed, None)):
        model = synth.classifier(source, bad=other, out=tmp_path / "model")
        assert model.manifest.stats["auc"] == 1
        run = run_clean(
            [fresh := prose(3), "Click here, buy now!"], [{"classifier": {"model": model.path}}]
        )
        assert [x.text for x in run.records()] == [fresh]
    with pytest.raises(synth.SynthError, match="0 good and 0 bad"):
        synth.classifier(write(good), out=tmp_path / "none")
