"""The ROUGE-L pool against a RapidFuzz scan and rouge-score, on the Alpaca instructions.

SYNTH_TEST_DATA=... python scripts/bench/rouge.py [en] [zh] [--rows N] [--no-scan]
"""

import argparse
import os
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import psutil
from rapidfuzz.distance import Indel, LCSseq
from rapidfuzz.process import extractOne
from rouge_score.rouge_scorer import RougeScorer
from simulated import measure

from synth.io.examples.example_reader import read_examples
from synth.text.rouge_pool import RougePool
from synth.text.words import tokens


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def indexed(texts):
    pool = RougePool()
    return [pool.admit(text, "") is None for text in texts]


def scanned(texts):
    """The fastest scan we know: a character per token, and one RapidFuzz call per text."""
    letters, pool, kept = {}, [], []
    for text in texts:
        words = tokens(text) or [text.strip()]
        packed = "".join(letters.setdefault(word, chr(len(letters))) for word in words)
        best = extractOne(packed, pool, scorer=Indel.normalized_similarity, score_cutoff=0.69)
        above = best and 20 * LCSseq.similarity(packed, best[0]) > 7 * (len(packed) + len(best[0]))
        kept.append(not above)
        if not above:
            pool.append(packed)
    return kept


def rouge_score_seconds(texts, kept, sample=20_000):
    """Its LCS on tokens made beforehand, as Self-Instruct calls it, times the pairs of a scan."""
    scorer = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=lambda words: words))
    draw = random.Random(0)
    pairs = [[tokens(text) for text in draw.sample(texts, 2)] for _ in range(sample)]
    _, seconds = timed(lambda: [scorer.score(*pair) for pair in pairs])
    return seconds / sample * sum(len(texts) - 1 - at for at, keep in enumerate(kept) if keep)


def by_command(path):
    with tempfile.TemporaryDirectory() as folder:
        return measure("dedup", path, "--out", folder)[0]


def imitations(texts, count):
    """New texts from a bigram chain: the real lengths and token frequencies, and no new words."""
    draw, after = random.Random(0), defaultdict(list)
    split = [words for words in map(tokens, texts) if words]
    for words in split:
        for before, word in zip(["", *words], [*words, ""], strict=True):
            after[before].append(word)
    for _ in range(count):
        words, word, length = [], "", len(draw.choice(split))
        while len(words) < length:
            if word := draw.choice(after[word]):
                words.append(word)
        yield " ".join(words)


def at_ten_times(texts):
    """Milliseconds per real candidate, and megabytes, with ten times as many entries."""
    process, pool = psutil.Process(), RougePool()
    before = process.memory_info().rss
    for number, text in enumerate(imitations(texts, 10 * len(texts))):
        pool.add(text, f"{number:016x}")
    megabytes = (process.memory_info().rss - before) / 1e6
    sample = random.Random(0).sample(texts, min(5000, len(texts)))
    _, seconds = timed(lambda: [pool.match(text) for text in sample])
    return 1000 * seconds / len(sample), megabytes


def templated(rows):
    """Seconds for prompts that differ only in their numbers, for each range of numbers."""
    for top in (1000, 1_000_000):
        draw = random.Random(0)
        texts = [f"Sort these numbers: {draw.choices(range(top), k=6)}" for _ in range(rows)]
        (_, few), (_, all_) = timed(indexed, texts[: rows // 10]), timed(indexed, texts)
        print(f"templated, numbers below {top:,}: {rows:,} texts in {all_:.1f} s,", end=" ")
        print(f"{all_ / few:.0f} times a tenth of them")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="*", default=["en", "zh"])
    parser.add_argument("--rows", type=int, help="use only the first ones")
    parser.add_argument("--no-scan", action="store_true", help="leave out the slow peer")
    options = parser.parse_args()
    for language in options.languages:
        path = Path(os.environ["SYNTH_TEST_DATA"], f"instructions/alpaca_{language}.jsonl.gz")
        texts = [example.prompt for example in read_examples(path)][: options.rows]
        kept, seconds = timed(indexed, texts)
        print(f"{language}: {len(texts):,} texts, {kept.count(False):,} dropped, {seconds:.2f} s")
        if not options.no_scan:
            expected, scan = timed(scanned, texts)
            assert kept == expected, "the pool and the scan decided differently"
            print(f"  RapidFuzz scan: same decisions, {scan:.0f} s, {scan / seconds:.1f} times")
        slow = rouge_score_seconds(texts, kept)
        print(f"  rouge-score: {slow / 3600:.1f} h extrapolated, {slow / seconds:,.0f} times")
        whole = by_command(path)
        print(f"  synth dedup on the whole file: {whole:.1f} s, {slow / whole:,.0f} times")
        milliseconds, megabytes = at_ten_times(texts)
        print(f"  {10 * len(texts):,} entries: {milliseconds:.3f} ms a text, {megabytes:.0f} MB")
    templated(options.rows or 100_000)


if __name__ == "__main__":
    main()
