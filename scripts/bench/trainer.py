"""`synth train` beside a plain TRL run: every weight of the default student, for one epoch.

python scripts/bench/trainer.py RUN [ROWS]

RUN is any input of chats, such as the `filter` step of `documents-to-model`.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import orjson
from everything import PEERS, STUDENT
from simulated import measure

import synth


def seconds(*words, **program):
    started = time.perf_counter()
    measure(*words, **program)
    return time.perf_counter() - started


def main(source, count=160):
    chats = [
        {"messages": [x.to_row() for x in row.messages]} for row in synth.read_examples(source)
    ]
    with tempfile.TemporaryDirectory() as folder:
        rows, ours, theirs = (Path(folder, name) for name in ("rows.jsonl", "synth", "trl"))
        chosen = random.Random(0).choices(chats, k=int(count))
        rows.write_bytes(b"".join(orjson.dumps(chat) + b"\n" for chat in chosen))
        tuning = ["--full", "--epochs", 1, "--train-on", "everything"]
        own = seconds("train", rows, "--model", STUDENT, "--out", ours, *tuning)
        peer = seconds("trl_train", rows, theirs, STUDENT, program=(PEERS,))
    print(f"{count} rows: Synth {own:.0f} s, TRL {peer:.0f} s, {peer / own:.2f} times as fast")


if __name__ == "__main__":
    main(*sys.argv[1:])
