"""The built-in recipes on real prose, model-written junk and planted near-duplicates."""

import json
import random
from collections import Counter

import pytest
from curate.cleaning.junk import junk

import synth

CLEAN = {"en": ["en_speeches_sotu", "en_xquad"], "zh": ["zh_wiki_cmrc", "zh_xquad"]}


def texts(data, lang):
    files = [data / "prose" / f"{name}.jsonl" for name in CLEAN[lang]]
    return [json.loads(row)["text"] for file in files for row in file.read_bytes().splitlines()]


def report(name, part, whole):
    print(f"\n{name}: {part} of {whole} ({part / whole:.1%})")
    return part / whole


@pytest.mark.parametrize("lang", CLEAN)
def test_refinedweb_keeps_prose(data, run_clean, lang):
    run = run_clean(texts(data, lang), "refinedweb")
    assert report(f"{lang} prose kept", run.kept, run.kept + run.rejected) >= 0.95


def test_default_keeps_all_prose(data, tmp_path):
    run = synth.clean(data / "prose", out=tmp_path / "out")
    assert report("kept by default", run.kept, run.kept + run.rejected) >= 0.99


@pytest.mark.parametrize("lang", CLEAN)
@pytest.mark.slow
def test_refinedweb_drops_junk_without_its_deduplicators(run_clean, lang):
    rows = [{"text": text, "kind": kind} for kind, text in junk(lang, count=20, seed=7)]
    run = run_clean(rows, "refinedweb", skip=["minhash_dedup", "substring_dedup", "url_dedup"])
    missed = Counter(document.meta.extra["kind"] for document in run.records())
    assert report(f"{lang} junk dropped", run.rejected, len(rows)) >= 0.95, missed


@pytest.mark.parametrize("lang", CLEAN)
def test_planted_near_duplicates(data, run_clean, lang):
    rng, originals = random.Random(1), texts(data, lang)
    # Short texts are the hard case.
    originals += [text[2000:2500] for text in originals if len(text) > 15_000]
    rows = [{"text": text, "family": number} for number, text in enumerate(originals)]
    for number, text in enumerate(originals):
        chars = list(text)
        for at in rng.sample(range(len(chars)), round(len(chars) / 100)):
            chars[at] = rng.choice(
                [char for char in text[:200] if char.isalpha() and char != text[at]]
            )
        rows.append({"text": "".join(chars), "family": number})
    run = run_clean(rows, ["minhash_dedup"])
    families = {document.id: document.meta.extra["family"] for document in run.records()}
    for rejection in run.rejections():
        assert families[rejection.detail.split()[1]] == rejection.record.meta.extra["family"]
    assert report(f"{lang} near-duplicates found", run.rejected, len(originals)) >= 0.95
