"""CPU time of each reply parser on long runs of one thing, at n and 4n characters.

Linear time gives a ratio of about 4, and quadratic time about 16.

python scripts/bench/parsers.py [--n 50000] [--fuzz ROUNDS]
"""

import argparse
import random
import time

from synth.llm.request import Reply
from synth.text import replies, verdicts
from synth.text.instances import instances_in, parse_pairs

PARSERS = {
    "list_items": replies.list_items,
    "questions_in": replies.questions_in,
    "one_item": replies.one_item,
    "answer": lambda text: replies.one_item(text, "answer"),
    "user_turn": replies.user_turn,
    "split_at_answer": replies.split_at_answer,
    "bare": replies.bare,
    "says_nothing": replies.says_nothing,
    "fields": lambda text: replies.fields(text, "input", "output"),
    "instances_in": lambda text: instances_in("", text),
    "parse_pairs": parse_pairs,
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
    "\nOutput: x",
    "\n1. x",
    "? A: ",
    "[",
    '\n{"q":"x"}',
]
PIECES = [
    *RUNS,
    *'\t#-`"?？.:：)（{}],1一x>|',
    *(
        "**",
        "Input:",
        "Q:",
        "Answer",
        "答",
        "B:",
        "Example",
        "Task ",
        "(Note:",
        "Here is",
        "Pair 1",
    ),
    *("如果", "好的，", "Let me know", "User", "</think>", "<answer>", "</answer>", "Yes", "Score"),
]
OPENINGS = [
    "",
    "x\n",
    "1. x?",
    "Output: x",
    "Q: x?\nA: x",
    "```\nOutput: x",
    "Sure!",
    '["x"',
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
