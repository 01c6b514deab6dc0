"""Does generated data teach? Loss on human-written answers, before and after training on it.

SYNTH_TEST_DATA=... python scripts/bench/teaching.py --out DIR [--minutes 30 | --run RUN]

Run it again with the same --out to resume. "Filtered" is what a Self-Instruct run kept and
`synth filter` then passed. "Unfiltered" is as many, drawn from every answered example of that
run, rejected or not.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
from pathlib import Path

from held_out import loss

import synth
from synth.training.tuning.options import Tuning

STUDENT = "HuggingFaceTB/SmolLM2-135M"
TEACHER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
HUMAN = Path(os.environ["SYNTH_TEST_DATA"], "seeds", "seed_tasks.jsonl")


def generate(out, minutes):
    """From the built-in seeds, until the time is up."""
    if not (out / "data.jsonl").exists():
        command = ["generate", "self-instruct", "--model", TEACHER, "--n", "1000000", "--out", out]
        with subprocess.Popen([sys.executable, "-m", "synth", *command]) as process:
            try:
                process.wait(60 * minutes)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)
    return out


def write(path, examples):
    path.write_text("".join(json.dumps(example.content()) + "\n" for example in examples))
    return path


def spread(losses):
    each = ", ".join(f"{loss:.3f}" for loss in losses)
    deviation = f" ± {statistics.stdev(losses):.3f}" if len(losses) > 1 else ""
    return f"{statistics.mean(losses):.3f}{deviation} | {each}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=30, help="of generation")
    parser.add_argument("--run", type=Path, help="a self-instruct run to use instead")
    parser.add_argument("--student", default=STUDENT)
    parser.add_argument("--repeats", type=int, default=3, help="random seeds")
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--held-out", type=int, default=175, help="human-written answers")
    options = parser.parse_args()
    out = options.out
    run = synth.Run(options.run or generate(out / "generated", options.minutes))
    if run.manifest.settings["seeds"]:
        parser.error("the run must use the built-in seeds, which share nothing with the test set")

    filtered = list(synth.filter(run, out=out / "filtered").records())
    dropped = [drop.record for drop in run.rejections() if isinstance(drop.record, synth.Example)]
    replies = [*run.records(), *(example for example in dropped if example.answer)]
    human = write(out / "human.jsonl", list(synth.read_examples(HUMAN))[: options.held_out])

    losses, test = {"filtered": [], "unfiltered": []}, None
    for seed in range(options.repeats):
        drawn = random.Random(seed).sample(replies, len(filtered))
        for name, examples in zip(losses, (filtered, drawn), strict=True):
            tuned = synth.train(
                write(out / f"{name}-{seed}.jsonl", examples),
                model=options.student,
                out=out / f"{name}-{seed}",
                seed=seed,
                tuning=Tuning(epochs=options.epochs),
            )
            # Every tuned tokenizer has the same chat template, which the base model's lacks.
            test = test or synth.encode(human, tokenizer=tuned.path, out=out / "human")
            losses[name].append(loss(tuned.path, test))
            print(f"{name}, seed {seed}: {losses[name][-1]:.3f}", file=sys.stderr)

    minutes = run.manifest.usage.seconds / 60
    print(f"{minutes:.0f} min gave {len(replies):,} examples; {len(filtered):,} pass the filters")
    print("| Training data | Loss, mean ± standard deviation | By seed |\n|---|---|---|")
    print(f"| none | {loss(options.student, test):.3f} | |")
    for name, values in losses.items():
        print(f"| {name} | {spread(values)} |")


if __name__ == "__main__":
    main()
