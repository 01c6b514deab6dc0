"""Inputs of any size for the benchmarks: real sentences, dealt into rows that are all distinct.

SYNTH_TEST_DATA=... python scripts/bench/made_up.py KIND en|zh COUNT FILE
"""

import gzip
import json
import os
import random
import re
import sys
from functools import cache
from pathlib import Path

DATA = Path(os.environ["SYNTH_TEST_DATA"])
PROSE = {"en": "en_speeches_sotu.jsonl", "zh": "zh_wiki_cmrc.jsonl"}


@cache
def instructions(lang):
    with gzip.open(DATA / f"instructions/alpaca_{lang}.jsonl.gz", "rt") as file:
        return [json.loads(line)["instruction"] for line in file]


@cache
def sentences(lang):
    lines = (DATA / "prose" / PROSE[lang]).read_text().splitlines()
    found = (x for line in lines for x in re.findall(r"[^.。\n]+[.。]", json.loads(line)["text"]))
    return [x for x in found if len(x) > 15]


def prose(lang, rng, count):
    return "".join(rng.choices(sentences(lang), k=count)).strip()


def chats(lang, count):
    """A fifth have two exchanges. Past the real instructions, a sentence is added to each."""
    rng, asked = random.Random(0), instructions(lang)
    for number in range(count):
        first = asked[number % len(asked)]
        prompts = [f"{first}\n{prose(lang, rng, 1)}" if number >= len(asked) else first]
        prompts += [rng.choice(asked)] if number % 5 == 0 else []
        turns = [
            {"role": role, "content": text}
            for prompt in prompts
            for role, text in (("user", prompt), ("assistant", prose(lang, rng, rng.randint(2, 8))))
        ]
        yield {"messages": turns, "score": round(rng.random(), 3)}


def requests(lang, count):
    return ({"instruction": chat["messages"][0]["content"]} for chat in chats(lang, count))


def questions(lang, count):
    rng = random.Random(0)
    return (row | {"output": prose(lang, rng, 1)[:60]} for row in requests(lang, count))


def questions_as_chats(lang, count):
    for row in questions(lang, count):
        turns = {"user": row["instruction"], "assistant": row["output"]}
        yield {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


def stock(lang, count):
    rng = random.Random(0)
    for number in range(count):
        name, price = prose(lang, rng, 1)[:30], rng.randrange(10_000) / 100
        yield {"id": number, "name": name, "price": price, "left": rng.randrange(50)}


def documents(lang, count):
    rng = random.Random(0)
    for _ in range(count):
        yield {"text": "\n\n".join(prose(lang, rng, 5) for _ in range(rng.randint(2, 6)))}


def saved(rows, path):
    with path.open("w") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


if __name__ == "__main__":
    kind, lang, count, file = sys.argv[1:]
    saved(globals()[kind](lang, int(count)), Path(file))
