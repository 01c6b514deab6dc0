"""Each strategy's hold on a simulated 256-slot server, and memory on a large corpus.

python scripts/bench/strategies.py utilisation [STRATEGY...]
python scripts/bench/strategies.py memory
"""

import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path

from simulated import measure, server_stats, simulated

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from methods.scripted_steps import good_reply, input_for, prose, step_of, write_rows

SLOTS = 256
REQUESTS = int(os.environ.get("REQUESTS", 50_000))
MEDIAN = float(os.environ.get("MEDIAN", 0.5))  # seconds a reply
# Requests and records per row of input, with the scripted replies.
PER_ROW = {
    "evol-instruct": (12, 4),
    "self-align": (6, 2),
    "self-qa": (5, 2),
    "backtranslation": (2, 1),
    "caption-qa": (3, 2),
}


def generate(strategy, address, out, *options):
    server = ["--base-url", f"{address}/v1", "--model", "sim", "--concurrency", SLOTS]
    judged = ["--entailment-model", "judge"]  # so that the server has all the work
    return measure("generate", strategy, "--out", out, *server, *judged, *options)


def utilisation(scratch, *strategies):
    for strategy in strategies or PER_ROW:
        requests, records = PER_ROW[strategy]
        rows = REQUESTS // requests + 1
        options = [*input_for(strategy, scratch, count=rows), "--n", rows * records]
        with simulated(good_reply, SLOTS, MEDIAN) as address:
            cpu, _ = generate(strategy, address, scratch / strategy, *options)
            stats = server_stats(address)
        print(
            f"{strategy}: {stats}, {cpu / stats['requests'] * 1000:.2f} ms of CPU each", flush=True
        )


def large_corpus(path, size=10**9):
    """Manuals of about 20 kB, each with its own title."""
    rng = random.Random(0)
    paragraphs = [prose(rng, "en", 6) for _ in range(20_000)]

    def manual(number):
        parts = (f"## Part {n}\n\n" + "\n\n".join(rng.sample(paragraphs, 3)) for n in range(15))
        return {"title": f"X{number} manual", "text": "\n\n".join(parts)}

    return write_rows(path, map(manual, range(size // len(json.dumps(manual(0))) + 1)))


def reply_naming_product(messages, rng):
    """A question that omits the model in its manual's title would be dropped."""
    reply = good_reply(messages, rng)
    if step_of(messages) != "questions":
        return reply
    product = re.search(r"X\d+", messages[-1]["content"])[0]
    return reply.replace("?", f" {product}?")


def memory(scratch, count=100_000):
    corpus = large_corpus(scratch / "corpus.jsonl")
    with simulated(reply_naming_product, SLOTS, median=0.001) as address:
        _, peak = generate("self-qa", address, scratch / "run", "--corpus", corpus, "--n", count)
    kept = json.loads((scratch / "run/manifest.json").read_text())["counts"]["kept"]
    print(f"{corpus.stat().st_size / 1e9:.2f} GB, {kept:,} records: {peak:.0f} MB at the peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"utilisation": utilisation, "memory": memory}[sys.argv[1]](Path(folder), *sys.argv[2:])
