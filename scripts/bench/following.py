"""Does a student follow instructions better after `generate constraints`? Scored on IFEval.

SYNTH_TEST_DATA=... python scripts/bench/following.py --out DIR [--base-url URL]

A third of the types are left out of training, and are given apart.
"""

import argparse
import json
import os
import random
from pathlib import Path

import synth
from synth.checks.rules.constraints import CHECKERS

STUDENT = "HuggingFaceTB/SmolLM2-135M-Instruct"
HELD_OUT = sorted(CHECKERS)[::3]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--base-url", help="the teacher's server (default: the embedded model)")
    parser.add_argument("--rows", type=int, default=100, help="to train on")
    parser.add_argument("--questions", type=int, default=150, help="drawn from IFEval's 541")
    parser.add_argument("--max-tokens", type=int, default=256, help="of a student's answer")
    options = parser.parse_args()
    engine = {} if options.base_url else {"quantization": "int8"}
    rows = synth.generate(
        "constraints",
        n=options.rows,
        without_types=HELD_OUT,
        max_constraints=2,
        samples=1,
        model=synth.Model(base_url=options.base_url, max_tokens=200, concurrency=48, engine=engine),
        out=options.out / "rows",
    )
    tuning = synth.Tuning(full=True, learning_rate=1e-4, epochs=3)
    student = synth.train(rows, model=STUDENT, tuning=tuning, out=options.out / "student")
    lines = Path(os.environ["SYNTH_TEST_DATA"], "teaching/ifeval.jsonl").read_text().splitlines()
    scored = synth.evaluate(
        list(map(json.loads, random.Random(0).sample(lines, options.questions))),
        model=synth.Model(name=str(student.path), max_tokens=options.max_tokens, concurrency=48),
        against=synth.Model(name=STUDENT, concurrency=48),
        out=options.out / "scores",
    )
    print(rows, scored, sep="\n")
    trained = {name for name, count in rows.manifest.stats["types"].items() if count}
    for model, by_type in scored.manifest.stats["constraints"].items():
        for title, names in (("trained on", trained), ("not", by_type.keys() - trained)):
            own = [counts for name, counts in by_type.items() if name in names]
            met, asked = (sum(counts[key] for counts in own) for key in ("met", "asked"))
            print(f"{model}, {len(own)} types {title}: {met} of {asked} instructions met")


if __name__ == "__main__":
    main()
