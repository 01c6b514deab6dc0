"""`synth eval`'s verdicts beside people's, and its speed beside Math-Verify's.

SYNTH_TEST_DATA=... python scripts/bench/answers.py --out DIR [--judge-model NAME] [--half tuning]

A server replays the labelled answers. EVOUNA is dealt into two halves: the rules were fitted to the
first, and the second is reported.
"""

import argparse
import json
import os
import time
from collections import Counter
from pathlib import Path

from simulated import simulated

import synth
from synth.checks.scorers.expected import expected_of
from synth.checks.scorers.kinds import Rules

DATA = Path(os.environ["SYNTH_TEST_DATA"], "judging")
HALVES = {"tuning": slice(0, None, 2), "reported": slice(1, None, 2)}


def read(name):
    return list(map(json.loads, (DATA / name).read_text().splitlines()))


def gsm8k():
    """A problem has four solutions, so each one's question gets a mark of its own."""
    return [
        {"question": row["question"] + "?" * at, "answer": row["ground_truth"]}
        | {"model_says": x["solution"], "is_right": x["is_correct"]}
        for row in read("gsm8k_solutions.jsonl")
        for at, x in enumerate(row.values())
        if isinstance(x, dict)
    ]


def agreement(rows, out, judge=None):
    says = {row["question"]: row["model_says"] for row in rows}
    with simulated(lambda messages, _: says[messages[-1]["content"]], 64, 0.001) as url:
        model = synth.Model(name="replayed", base_url=f"{url}/v1")
        run = synth.evaluate(rows, model=model, judge_model=judge, out=out, update=True)
    marks = Counter(
        (
            row.meta.extra["eval"]["answers"]["replayed"]["scores"]["reference"],
            row.meta.extra["is_right"],
        )
        for row in run.records()
    )
    agreed, undecided = marks[1, True] + marks[0, False], marks[None, True] + marks[None, False]
    people = sum(row["is_right"] for row in rows) / len(rows)
    return (
        f"{run}\nPeople give {people:.1%}. "
        f"Undecided: {undecided}, of which {marks[None, True]} are right. "
        f"Agreement: {agreed / (len(rows) - undecided):.1%} of the decided, and "
        f"{(agreed + marks[None, False]) / len(rows):.1%} of all, taking undecided as wrong. "
        f"False accepts: {marks[1, False]}; false rejects: {marks[0, True]}."
    )


def speed(rows):
    """Verdicts a CPU second. The first rows only load what each needs."""
    from math_verify import parse, verify

    def own(row):
        expected = expected_of(synth.Example.of(row["question"], row["answer"]))
        rules.verdict(expected, synth.Message(role="assistant", content=row["model_says"]))

    def peer(row):
        verify(parse(row["answer"]), parse(row["model_says"]))

    rules, rates = Rules(), []
    for check in (own, peer):
        list(map(check, rows[:400]))
        start = time.process_time()
        list(map(check, rows[400:]))
        rates.append(len(rows[400:]) / (time.process_time() - start))
    rules.close()
    return f"{rates[0]:,.0f} verdicts a CPU second, {rates[0] / rates[1]:.1f} times Math-Verify's"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--half", choices=HALVES, default="reported")
    parser.add_argument("--judge-model", help="run in this process, with 8-bit weights")
    options = parser.parse_args()
    rows, out = read("evouna_nq.jsonl")[HALVES[options.half]], options.out / options.half
    if options.judge_model:
        thinking = {"chat_template_kwargs": {"enable_thinking": False}}
        local = {"backend": "local", "engine": {"quantization": "int8"}, "extra_body": thinking}
        judge = synth.Model(name=options.judge_model, **local)
        print(f"== EVOUNA, with the judge\n{agreement(rows, out / 'judged', judge)}")
        return
    print(f"== EVOUNA\n{agreement(rows, out / 'rules')}")
    print(f"== GSM8K\n{agreement(gsm8k(), options.out / 'gsm8k')}\n{speed(gsm8k())}")


if __name__ == "__main__":
    main()
