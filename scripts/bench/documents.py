"""What the documents path keeps of real prose.

    variants   planted variants that `clean` keeps, and planted copies that it drops
    segments   text that backtranslation can use, and with --show N, the openings of N later runs

Usage: SYNTH_TEST_DATA=... python scripts/bench/documents.py PART [--tuning]
`--tuning` takes the files that the rules were tuned on, in place of the others.
"""

import argparse
import json
import os
import random
import re
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

import synth
from synth.io.documents.document_reader import read_documents
from synth.methods.backtranslation import Backtranslation

DATA = Path(os.environ["SYNTH_TEST_DATA"])
TUNING = {"en": ["prose/en_xquad.jsonl"], "zh": ["prose/zh_xquad.jsonl"]}
OTHERS = {
    "en": ["html/en/*.gz", "prose/en_speeches_sotu.jsonl", "strong/en/documents.jsonl"],
    "zh": ["prose/zh_wiki_cmrc.jsonl", "prose/zh_textbook_d2l.jsonl", "strong/zh/documents.jsonl"],
}
FRAMES = {
    "en": ["{}\n\nPrinted on 3 May 2024. Page 1 of 2", "Home > Library\n\n{}\n\n© 2023 Acme Ltd"],
    "zh": ["{}\n\n打印时间：2024年5月3日", "首页 > 资料库\n\n{}\n\n版权所有 2023 某某公司"],
}


def replaced(pattern, new):
    """An edit of one match, or None for a text that has none."""

    def edit(text, lang, rng):
        if not (found := list(re.finditer(pattern[lang], text))):
            return None
        one = rng.choice(found)
        return text[: one.start()] + new(one[0], lang) + text[one.end() :]

    return edit


def typos(every):
    """Other letters of the same text, in the place of one letter in `every`."""

    def edit(text, lang, rng):
        chars, places = list(text), [at for at, char in enumerate(text) if char.isalpha()]
        for at in rng.sample(places, max(len(text) // every, 1)):
            chars[at] = text[rng.choice(places)].lower()
        return "".join(chars)

    return edit


def rewrapped(text, lang, rng):
    return "\n\n".join(textwrap.fill(x, 60, break_long_words=False) for x in text.split("\n"))


VARIANTS = {
    "a digit": replaced({"en": r"[0-9]", "zh": r"[0-9]"}, lambda x, _: str((int(x) + 3) % 10)),
    "a number in words": replaced(
        {"en": r"\b(?:two|three|four|five)\b", "zh": "[两三四五](?=[个年次名种])"},
        lambda _, lang: {"en": "nine", "zh": "九"}[lang],
    ),
    "a unit": replaced(
        {"en": r"(?<=\d )(?:percent|million|years|miles)\b", "zh": r"(?<=\d)(?:米|万|公里|元)"},
        lambda _, lang: {"en": "days", "zh": "吨"}[lang],
    ),
    "a negation": replaced(
        {"en": r"\b(?:is|was|will|should) (?!not)", "zh": "(?<!不)(?:是|可以|需要)"},
        lambda x, lang: {"en": f"{x}not ", "zh": f"不{x}"}[lang],
    ),
}
COPIES = {
    "wrapped anew": rewrapped,
    "a header or footer": lambda text, lang, rng: rng.choice(FRAMES[lang]).format(text),
    "its last tenth lost": lambda text, *_: re.sub(r"[^.。\n]*\Z", "", text[: len(text) * 9 // 10]),
    "typos, 1 in 1,000": typos(1000),
    "typos, 1 in 100": typos(100),
}


def originals(names):
    """Up to 100 documents of each source, cut after a line near 6,000 characters."""
    for name in names:
        found = [x.text for x in read_documents(str(DATA / name)) if isinstance(x, synth.Document)]
        long = [text[: text.find("\n", 6000) + 1 or None] for text in found if len(text) > 400]
        yield from random.Random(0).sample(long, min(len(long), 100))


def variants(sources, folder, _):
    for lang, names in sources.items():
        texts = list(originals(names))
        for kind, edit in (VARIANTS | COPIES).items():
            rng = random.Random(kind)
            edited = [edit(text, lang, rng) for text in texts]
            rows = [{"text": text} for text in texts]
            rows += [{"text": text, "planted": True} for text in edited if text]
            (file := folder / "in.jsonl").write_text("".join(json.dumps(x) + "\n" for x in rows))
            run = synth.clean(file, out=tempfile.mkdtemp(dir=folder), workers=1)
            planted = len(rows) - len(texts)
            kept = sum("planted" in document.meta.extra for document in run.records())
            right, verb = (kept, "kept") if kind in VARIANTS else (planted - kept, "dropped")
            print(f"{lang} {kind}: {right} of {planted} {verb} ({right / planted:.1%})")


def segments(sources, _, show):
    for name in (name for names in sources.values() for name in names):
        found = [x for x in read_documents(str(DATA / name)) if isinstance(x, synth.Document)]
        try:
            items = list(Backtranslation(corpus=str(DATA / name)).items())
        except synth.SynthError:
            items = []
        runs = [item for item in items if isinstance(item, synth.Document)]
        used = {(run.meta.source, run.meta.place.rpartition("chars")[0]) for run in runs}
        share = sum(len(run.text) for run in runs) / sum(len(x.text) for x in found)
        lost = Counter(item.reason for item in items if not isinstance(item, synth.Document))
        print(f"{name}: {len(runs)} runs from {len(used)} of {len(found)} documents,", end=" ")
        print(f"{share:.0%} of the text; {dict(lost)}")
        later = [run for run in runs if run.meta.extra["span"][0] > 300]
        for run in random.Random(0).sample(later, min(show, len(later))):
            print("   ", " ".join(run.text.split())[:200])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["variants", "segments"])
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--show", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.part](TUNING if options.tuning else OTHERS, Path(scratch), options.show)
