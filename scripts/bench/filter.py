"""Measures `synth filter` on the chat files under SYNTH_TEST_DATA.

python scripts/bench/filter.py faults|speed|runs|judge|embedding [SIZE]
"""

import itertools
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import orjson

from synth.checks.rules import grounding, loops, wording
from synth.checks.rules.filter_rules import RULES, FilterRules
from synth.checks.rules.wrong_language import wrong_language
from synth.core.records import Example
from synth.curate.filtering.filter import filter
from synth.text.embeddings import DEFAULT_EMBEDDER, Embedder

sys.path.append(str(Path(__file__).parents[2] / "tests" / "curate"))
from planted import catches, half

DATA = Path(os.environ["SYNTH_TEST_DATA"])


def saved(rows, path):
    path.write_bytes(b"\n".join(orjson.dumps(row.content()) for row in rows))
    return path


def faults(scratch, each=200):
    """On the half of each file that the rules were not tuned on."""
    files, rules = half(DATA, held_out=True), FilterRules()
    for name, rows in files.items():
        reasons = Counter(found[0] for found in map(rules.fault, rows) if found)
        print(f"{name}: dropped {reasons.total()} of {len(rows)} untouched rows {dict(reasons)}")
    results = catches(rules, itertools.chain(*files.values()), each)
    results["all", ""] = list(itertools.chain(*results.values()))
    for (kind, lang), pairs in results.items():
        caught = sum(bool(found) for _, found in pairs) / len(pairs)
        named = sum(bool(found) and found[0] == kind for _, found in pairs) / len(pairs)
        print(f"{kind} {lang}: caught {caught:.1%}" + f", by its own rule {named:.1%}" * bool(lang))


def speed(scratch, size=20_000):
    files = {name: rows + half(DATA, True)[name] for name, rows in half(DATA, False).items()}
    files["all"] = list(itertools.chain(*files.values()))
    rules = FilterRules()
    for name, rows in files.items():
        list(map(rules.fault, rows))
        start = time.process_time()
        list(map(rules.fault, rows))
        print(f"{name}: rules {len(rows) / (time.process_time() - start):,.0f} rows per CPU-second")
    path = saved(itertools.islice(itertools.cycle(files["all"]), size), scratch / "rows.jsonl")
    for label, skip in [("without rules", RULES), ("with rules", ())]:
        start = time.process_time()
        filter(path, out=scratch / "run", skip=skip)
        print(f"command {label}: {size / (time.process_time() - start):,.0f} rows per CPU-second")


def runs(scratch, size=20_000):
    """Each rule's slowest text among long runs of one character or word, and at twice the size."""
    units = [
        *"a1 \n\t*_#-.,:`\"'“「[(<|?的。这十@=",
        "\n---",
        "\n ",
        "1.",
        "1,",
        "a ",
        "a.",
        "but ",
    ]
    units += ["但是", "one ", "this ", "```", " 'a", "\nTask 1:", "\n1. a", "say "]
    openings = ["x", "Sorry, I cannot help with the following text\n", "抱歉，我无法回答"]
    shared = (wording.missing_input, wording.empty_answer, wording.apology, loops.loop)
    shared += (wording.source_reference, wording.blocked_word, wrong_language)
    tests = {rule.__name__: rule for rule in shared}
    tests["unsupported_number"] = lambda text, _: grounding.unsupported_number(text, text)
    tests["no_subject"] = lambda text, lang: grounding.unnamed_subject(text, "", lang)
    for name in RULES:
        fault = FilterRules(skip=set(RULES) - {name}).fault
        tests[f"filter {name}"] = lambda text, _, fault=fault: fault(Example.of(text, f"{text}。z"))

    def seconds(test, opening, unit, size):
        text, start = f"{opening}{unit * (size // len(unit))}x", time.process_time()
        test(text, "en" if opening.isascii() else "zh")
        return time.process_time() - start

    for name, test in tests.items():
        seconds(test, openings[-1], "的", 10)  # loads the word splitter
        cases = itertools.product(openings, units)
        once, *case = max((seconds(test, *case, size), *case) for case in cases)
        twice = seconds(test, *case, 2 * size)
        print(f"{name}: {once * 1000:.0f} ms, then {twice * 1000:.0f} ms, on {case}")


def judge(scratch, size=40):
    """Short English rows, each with its own answer and with the next row's."""
    rows = half(DATA, held_out=True)["alpaca_en_demo.json"]
    rows = [r for r in rows if len(r.prompt + r.answer) < 400 and not FilterRules().fault(r)][:size]
    swapped = [Example.of(a.prompt, b.answer) for a, b in itertools.pairwise([*rows, rows[0]])]
    path = saved(rows + swapped, scratch / "rows.jsonl")
    run = filter(path, out=scratch / "run", skip=RULES, judge=True, min_score=1)
    judged = [(int(row.meta.place.split()[1]) <= size, row.meta.extra) for row in run.records()]
    for name in ("score", "answer_score"):
        true, false = ([s[name] for own, s in judged if own == side] for side in (True, False))
        auc = np.mean([(a > b) + (a == b) / 2 for a in true for b in false])
        passed = [f"{sum(score >= 3 for score in part)} of {len(part)}" for part in (true, false)]
        print(f"{name}: AUC {auc:.3f}; {passed[0]} true and {passed[1]} swapped reach 3")
    print(run)


def embedding(scratch):
    """Of 1,000 real requests."""
    embed = Embedder(DEFAULT_EMBEDDER)
    files = half(DATA, held_out=True)
    texts = [row.prompt for lang in ("en", "zh") for row in files[f"alpaca_{lang}_demo.json"]]
    start = time.perf_counter()
    embed(texts)
    print(f"embedding: {len(texts) / (time.perf_counter() - start):,.0f} rows a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        globals()[sys.argv[1]](Path(folder), *map(int, sys.argv[2:]))
