"""CPU time of each reply parser on long runs of one thing, at n and 4n characters.

Linear time gives a ratio of about 4, and quadratic time about 16.

python scripts/bench/parsers.py [--n 50000] [--fuzz ROUNDS]
"""

import argparse
import random
import time

from synth.llm.request import Reply
from synth.text import replies, verdicts
from synth.text.shapes import TEXT, finished_items

PARSERS = {
    "one_item": replies.one_item,
    "whole_answer": replies.whole_answer,
    "user_turn": replies.user_turn,
    "short_value": lambda text: replies.short_value(text, "answer"),
    "bare": replies.bare,
    "says_nothing": replies.says_nothing,
    "finished_items": lambda text: finished_items(text, "q", TEXT),
    "chance_of_a": lambda text: verdicts.chance_of_a(text, {}),
    "yes_probability": lambda text: verdicts.yes_probability(text, {}),
    "rating": lambda text: verdicts.rating(text, {}),
    "Reply.of": Reply.of,
}
RUNS = [
    "\n",
    " ",
    "*",
    "_",
    "(",
    "\n---",
    "```\n",
    "\nAnswer: x",
    "\n1. x",
    "? A: ",
    "[",
    '\n{"q":"x"}',
]
PIECES = [
    *RUNS,
    *'\t#-`"?？.:：)（{}],1一x>|',
    *("**", "Q:", "Answer", "答", "B:", "Task ", "(Note:", "Here is"),
    *("如果", "好的，", "Let me know", "User", "</think>", "<answer>", "</answer>", "Yes", "Score"),
]
OPENINGS = [
    "",
    "x\n",
    "1. x?",
    "Answer: x",
    "Q: x?\nA: x",
    "```\nTask: x",
    "Sure!",
    '["x"',
    '{"q":["x"',
    "x\n\n",
]
FASTEST_MEASURED = 0.002  # seconds; a ratio of shorter times is noise


def seconds(parser, opening, unit, n, tries=1):
    text = f"{opening}{unit * (n // len(unit))}x"
    times = []
    for _ in range(tries):
        start = time.process_time()
        parser(text)
        times.append(time.process_time() - start)
    return min(times)


def table(n):
    print(f"{'parser':16}{'run':16}{'ms at n':>9}{'at 4n':>9}{'ratio':>7}")
    for name, parser in PARSERS.items():
        for unit in RUNS:
            # Each run is timed behind the opening that makes it slowest.
            opening = max(OPENINGS, key=lambda opening: seconds(parser, opening, unit, n // 10))
            short, long = (seconds(parser, opening, unit, size, 2) for size in (n, 4 * n))
            ratio = f"{long / short:7.1f}" if short > FASTEST_MEASURED else ""
            print(f"{name:16}{unit!r:16}{short * 1000:9.1f}{long * 1000:9.1f}{ratio}")


def fuzz(rounds, n=4000):
    rng, found = random.Random(0), 0
    for _ in range(rounds):
        opening = rng.choice(OPENINGS) + "".join(rng.choices(PIECES, k=rng.randrange(3)))
        unit = "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3])))
        for name, parser in PARSERS.items():
            if seconds(parser, opening, unit, n) > 5 * FASTEST_MEASURED:
                short, long = (seconds(parser, opening, unit, size) for size in (2 * n, 8 * n))
                if long > 9 * short:
                    found += 1
                    print(f"{name}: {opening!r} + {unit!r} * n, ratio {long / short:.1f}")
    print(f"{found} of {rounds * len(PARSERS):,} trials grew faster than linearly")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--n", type=int, default=50_000)
    options.add_argument("--fuzz", type=int, default=0, help="try random runs instead")
    args = options.parse_args()
    fuzz(args.fuzz) if args.fuzz else table(args.n)
