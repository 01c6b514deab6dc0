"""Does DPO on a larger model's answers over a smaller one's move a still smaller student?

SYNTH_TEST_DATA=... python scripts/bench/preferences.py --out DIR [--prompts N]
"""

import argparse
import gzip
import json
import os
import random
from pathlib import Path

import synth

MODEL = "HuggingFaceTB/SmolLM2-{}-Instruct"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--prompts", type=int, default=400)
    options = parser.parse_args()
    with gzip.open(Path(os.environ["SYNTH_TEST_DATA"], "instructions/alpaca_en.jsonl.gz")) as file:
        asked = [json.loads(line)["instruction"] for line in file]
    # Short answers keep this affordable on a CPU.
    prompts = [
        f"{x} Answer in one sentence." for x in asked if x.endswith("?") and "follow" not in x
    ]
    limits = {"max_tokens": 64, "concurrency": 64}
    pairs = synth.generate(
        "preferences",
        seeds=[{"prompt": x} for x in random.Random(0).sample(prompts, options.prompts)],
        model=synth.Model(name=MODEL.format("1.7B"), engine={"quantization": "int8"}, **limits),
        weaker_model=synth.Model(name=MODEL.format("360M"), **limits),
        out=options.out / "pairs",
    )
    print(pairs, flush=True)
    tuning = synth.Tuning(epochs=2, learning_rate=1e-4)
    student = MODEL.format("135M")
    print(
        synth.train(pairs, model=student, validation=0.35, tuning=tuning, out=options.out / "dpo")
    )


if __name__ == "__main__":
    main()
