"""Speed of `synth clean` beside datatrove, on two cores, and on a large corpus.

    python scripts/bench/clean.py peer --datatrove VENV/bin/python
    python scripts/bench/clean.py cores
    python scripts/bench/clean.py scale

VENV needs: pip install "datatrove[processing]" spacy jieba. Text comes from $SYNTH_TEST_DATA.
Synth's figures are those of the whole command: start-up, reading, language ID and writing too.
"""

import argparse
import itertools
import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

PROSE = {"en": ["en_speeches_sotu", "en_xquad"], "zh": ["zh_wiki_cmrc", "zh_xquad"]}
CHAIN = "steps: [repetition, quality, minhash_dedup]"
# Every document goes through all three steps, as nearly all do in Synth. Loading is not timed.
DATATROVE = """
import json, sys, tempfile, time
from datatrove.data import Document
from datatrove.pipeline.dedup.minhash import MinhashDedupSignature
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter

path, lang = sys.argv[1:]
lang = {"en": "en", "zh": "cmn_Hani"}[lang]  # with "zh", datatrove does not split Chinese words
texts = [json.loads(line)["text"] for line in open(path)]
filters = GopherRepetitionFilter(language=lang), GopherQualityFilter(language=lang)
with tempfile.TemporaryDirectory() as folder:
    minhash = MinhashDedupSignature(folder, language=lang)
    for batch in texts[:1], texts:
        start = time.process_time()
        for text in batch:
            for step in filters:
                step.filter(Document(text, "id"))
            minhash.get_signature(minhash.get_shingles(text))
print(time.process_time() - start)
"""


def prose(lang: str) -> list[str]:
    files = [Path(os.environ["SYNTH_TEST_DATA"], "prose", f"{name}.jsonl") for name in PROSE[lang]]
    texts = [json.loads(row)["text"] for file in files for row in file.read_bytes().splitlines()]
    random.Random(0).shuffle(texts)
    return texts


def made_up_pages():
    """Pages of real sentences drawn at random, in both languages. One in 20 is a near-copy."""
    rng = random.Random(0)
    pools = [re.findall(r"[^.。\n]{20,300}[.。]", " ".join(prose(lang))) for lang in PROSE]
    while True:
        yield (page := "".join(rng.sample(rng.choice(pools), rng.randint(8, 30))))
        if rng.random() < 0.05:
            yield page[10:]


def write(path: Path, texts, megabytes: float) -> float:
    size = 0
    with path.open("w", encoding="utf-8") as file:
        while size < megabytes * 1e6:
            size += len((text := next(texts)).encode())
            file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")
    return size / 1e6


def clean(corpus: Path, cores: int, *options) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the peak MB of all its processes together."""
    out, allowed = corpus.with_suffix(".out"), sorted(os.sched_getaffinity(0))[:cores]
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "synth", "clean", corpus, "--out", out, *options],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
        time.sleep(0.1)
    wall, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode:
        sys.exit("synth clean failed")
    shutil.rmtree(out)
    return wall, sum(after[:2]) - sum(before[:2]), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["peer", "cores", "scale"])
    parser.add_argument("--datatrove", help="a Python interpreter that has datatrove")
    parser.add_argument(
        "--mb", type=float, default=100, help="the corpus; scale also runs 10 times"
    )
    args = parser.parse_args()
    if args.part == "peer" and not args.datatrove:
        parser.error("peer needs --datatrove")
    with tempfile.TemporaryDirectory() as folder:
        corpus, chain = Path(folder, "corpus.jsonl"), Path(folder, "chain.yaml")
        chain.write_text(CHAIN)
        if args.part == "peer":
            for lang in PROSE:
                size = write(corpus, itertools.cycle(prose(lang)), 1.5)
                command = [args.datatrove, "-c", DATATROVE, corpus, lang]
                theirs = size / float(subprocess.check_output(command))
                size = write(corpus, itertools.cycle(prose(lang)), args.mb)
                ours = size / clean(corpus, 1, "--recipe", chain)[1]
                print(
                    f"{lang}: {ours:.2f} MB per CPU-s, datatrove {theirs:.3f}: {ours / theirs:.1f}x"
                )
            return
        runs = (
            [(args.mb, 1), (args.mb, 2)]
            if args.part == "cores"
            else [(args.mb, 2), (args.mb * 10, 2)]
        )
        web = ["refinedweb", "--skip", "substring_dedup"]
        walls = []
        for megabytes, cores in runs:
            write(corpus, made_up_pages(), megabytes)
            busy = sum(psutil.cpu_times()[:3])
            wall, cpu, peak = clean(
                corpus, cores, "--recipe", *([chain] if args.part == "cores" else web)
            )
            print(f"{megabytes:g} MB, {cores} cores: {wall:.1f} s, {cpu:.1f} CPU-s, {peak:.0f} MB")
            print(f"  other processes took {sum(psutil.cpu_times()[:3]) - busy - cpu:.0f} CPU-s")
            walls.append(wall)
        print(f"ratio of wall times: {max(walls) / min(walls):.2f}")


if __name__ == "__main__":
    main()
