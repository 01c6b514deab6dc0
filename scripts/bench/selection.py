"""`select` and semantic deduplication on ready-made vectors, beside SemHash and an exact scan.

pip install semhash; python scripts/bench/selection.py [ROWS...]

The vectors have 384 numbers. They lie in 20 topics of uneven size, each with many smaller clusters,
and a tenth are planted repeats of an earlier one, at cosines from 0.9 to 1.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from synth.text.vector_pool import BLOCK, VectorPool

WIDTH, TOPICS, THRESHOLD, SAMPLE, CHUNK = 384, 20, 0.9, 2000, 50_000


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def make(folder, rows):
    rng = np.random.default_rng(0)

    def noise(count):
        return unit(rng.standard_normal((count, WIDTH), np.float32))

    shares = 1 / np.arange(1, TOPICS + 1)
    clusters = noise(TOPICS)[rng.choice(TOPICS, rows // 50, p=shares / shares.sum())]
    clusters += noise(len(clusters))
    vectors = np.lib.format.open_memmap(folder / "vectors.npy", "w+", np.float16, (rows, WIDTH))
    for start in range(0, rows, CHUNK):
        count = min(CHUNK, rows - start)
        fresh = clusters[rng.integers(len(clusters), size=count)] + 1.2 * noise(count)
        vectors[start : start + count] = unit(fresh)
        repeats = start + 1 + np.flatnonzero(rng.random(count - 1) < 0.1)
        away = np.tan(np.arccos(rng.uniform(THRESHOLD, 1, (len(repeats), 1))))
        vectors[repeats] = unit(vectors[rng.integers(repeats)] + away * noise(len(repeats)))
    with (folder / "rows.jsonl").open("w") as file:
        for at, score in enumerate(rng.random(rows)):
            row = {"prompt": "Say it.", "output": f"It is {at}.", "score": score}
            file.write(json.dumps(row) + "\n")


def deduplicate(folder, rows):
    """Streams the file as filter streams its embeddings."""
    pool, dropped = VectorPool(THRESHOLD), []
    with (folder / "vectors.npy").open("rb") as file:
        file.seek(-2 * rows * WIDTH, os.SEEK_END)
        while len(block := np.fromfile(file, np.float16, BLOCK * WIDTH).reshape(-1, WIDTH)):
            groups, keys = np.zeros(len(block), np.int64), [0] * len(block)
            dropped += map(bool, pool.admit(unit(block.astype(np.float32)), groups, keys))
    np.save(folder / "dropped.npy", dropped)


def by_semhash(folder, rows):
    from semhash import SemHash

    vectors = unit(np.load(folder / "vectors.npy").astype(np.float32))
    index = SemHash.from_embeddings(vectors, list(map(str, range(rows))), model=None)
    dropped = np.ones(rows, bool)
    dropped[list(map(int, index.self_deduplicate(THRESHOLD).selected))] = False
    np.save(folder / "dropped.npy", dropped)


def nearest(vectors, asked, among, counts):
    """For each asked row, the highest cosine with a row of `among` that `counts` for it."""
    queries, best = unit(vectors[asked].astype(np.float32)), np.full(len(asked), -1.0)
    for part in np.array_split(among, len(among) // 10_000 + 1):
        cosines = queries @ unit(vectors[part].astype(np.float32)).T
        best = np.maximum(best, np.where(counts(part, asked[:, None]), cosines, -1).max(1))
    return best


def measure(*command):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return time.perf_counter() - started, usage.ru_maxrss / 1e3


def check_repeats(folder, rows):
    rng, vectors = np.random.default_rng(1), np.load(folder / "vectors.npy", mmap_mode="r")
    dropped = np.load(folder / "dropped.npy")
    asked, started = np.sort(rng.choice(rows, SAMPLE, replace=False)), time.perf_counter()
    due = nearest(vectors, asked, np.flatnonzero(~dropped), np.less) >= THRESHOLD
    scan = (time.perf_counter() - started) * rows / SAMPLE / 2
    found, wrong = (dropped[asked] & due).sum(), (dropped[asked] & ~due).sum()
    print(f"  found {found} of {due.sum()} repeats in {SAMPLE:,} rows, and {wrong} that are none")
    print(f"  an exact scan, projected from that sample: {scan:,.0f} s")


def check_selection(folder, rows):
    rng, vectors = np.random.default_rng(1), np.load(folder / "vectors.npy", mmap_mode="r")
    with (folder / "run/data.jsonl").open() as lines:
        kept = np.array([int(json.loads(x)["messages"][1]["content"][6:-1]) for x in lines])
    with (folder / "run/rejected.jsonl").open() as lines:
        caught = sum(1 for _ in lines)
    asked = np.sort(rng.choice(kept, min(len(kept), 5 * SAMPLE), replace=False))
    missed = (nearest(vectors, asked, kept, np.less) >= THRESHOLD).sum()
    print(f"  select passed over {caught:,} repeats; {missed} of {len(asked):,} kept rows are one")


def main(sizes):
    for rows in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            measure(__file__, "make", folder, rows)  # a child's peak starts at its parent's
            for way in ("deduplicate", "by_semhash"):
                took, peak = measure(__file__, way, folder, rows)
                print(f"{rows:,} rows, {way}: {took:.0f} s, {peak:,.0f} MB", flush=True)
                measure(__file__, "check_repeats", folder, rows)
            took, peak = measure(
                *("-m", "synth", "select", folder / "rows.jsonl", "--out", folder / "run"),
                *("--n", rows // 10, "--vectors", folder / "vectors.npy"),
                *("--diverse", "--balance", "topic"),
            )
            print(f"  select a tenth, diverse, by topic: {took:.0f} s, {peak:,.0f} MB", flush=True)
            measure(__file__, "check_selection", folder, rows)


if __name__ == "__main__":
    if sys.argv[1:2] and not sys.argv[1].isdigit():
        globals()[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
    else:
        main(map(int, sys.argv[1:] or ["100000", "1000000"]))
