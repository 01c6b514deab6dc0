"""Measures `synth filter` on the chat files under SYNTH_TEST_DATA.

python scripts/bench/filter.py faults|speed|judge|semantic [SIZE]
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

from synth.filtering.filter import filter
from synth.filtering.semantic import DEFAULT_EMBEDDER, Embedder, VectorPool
from synth.records import Example
from synth.rules.filter_rules import RULES, FilterRules

sys.path.append(str(Path(__file__).parents[2] / "tests" / "filtering"))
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
    results = catches(rules, itertools.chain(*files.values()), RULES, each)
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


def semantic(scratch, size=100_000):
    """Embedding 1,000 real requests, and comparing `size` random vectors, which all stay."""
    embed = Embedder(DEFAULT_EMBEDDER)
    files = half(DATA, held_out=True)
    texts = [row.prompt for lang in ("en", "zh") for row in files[f"alpaca_{lang}_demo.json"]]
    start = time.perf_counter()
    embed(texts)
    print(f"embedding: {len(texts) / (time.perf_counter() - start):,.0f} rows a second")
    vectors = np.random.default_rng(0).standard_normal((size, 384), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pool, start = VectorPool(0.92), time.perf_counter()
    for block in np.array_split(vectors, size // 1024 + 1):
        pool.admit(block, np.zeros(len(block), np.int64), [""] * len(block))
    print(f"comparing {size:,} rows: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        globals()[sys.argv[1]](Path(folder), *map(int, sys.argv[2:]))
