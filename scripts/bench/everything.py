"""Every command that works through rows, by the command line and by Python, beside a peer.

SYNTH_TEST_DATA=... python scripts/bench/everything.py [COMMAND ...] [--rows N] [--lang en zh]

Each is a whole process, in CPU seconds, on N rows and on a tenth of them. Dear commands take a part
of N. `peers.py` has the peers; "loop" only parses and writes each line. A model is a simulated
server, or a student with one small layer, so that the time is Synth's own.
"""

import argparse
import compileall
import csv
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from simulated import measure, sentence, simulated

import synth

STUDENT = "HuggingFaceTB/SmolLM2-135M-Instruct"
PEERS = Path(__file__).with_name("peers.py")
BY_PYTHON = """
import json, sys, synth
name, given, options = json.loads(sys.argv[1])
for group, value in options.items():
    if isinstance(value, dict) and group != "set":
        options[group] = getattr(synth, group.title())(**value)
getattr(synth, name)(*given, **options)
"""
FUNCTIONS = {"eval": "evaluate", "tokenizer train": "train_tokenizer"}
FUNCTIONS["tokenizer extend"] = "extend_tokenizer"
SERVED = {"model": {"base_url": "{server}/v1", "name": "sim", "concurrency": 256}}


class Case(NamedTuple):
    """In `words` and `options`, {rows} is the input, {csv} its table, and {run} a run of it."""

    command: str
    input: str  # a function of `made_up`
    peer: str = "loop"
    options: dict = {}  # noqa: RUF012
    words: tuple = ("{rows}",)
    part: float = 1  # of --rows

    @property
    def name(self):
        return " ".join([self.command, *(word for word in self.words if "{" not in word)])


RESPOND = SERVED | {"seeds": "{rows}"}
VOCABULARY = {"vocabulary": {"algorithm": "byte-bpe", "vocab_size": 8000}}
EXTENSION = {"tokenizer": STUDENT, "add": 200}
TO_TRAINING = {"input": "{rows}", "set": {"encode.tokenizer": STUDENT}}
TUNING = {"model": "{tiny}", "tuning": {"epochs": 1, "full": True, "batch_size": 8}}
CASES = [
    Case("split", "chats", "datasets_split"),
    Case("select", "chats", "datasets_select", {"n": "{tenth}", "by": "score"}),
    Case("mix", "chats", "datasets_mix"),
    Case("export", "chats", "datasets_export", {"format": "sharegpt", "out": "{out}/x.jsonl"}),
    Case("dedup", "chats"),
    Case("filter", "chats"),
    Case("encode", "chats", f"datasets_encode {STUDENT}", {"tokenizer": STUDENT}, part=0.4),
    Case("report", "chats", options={"out": None}, words=("{run}",)),
    Case("publish", "chats", options={"repo": "a/b", "dry_run": True, "out": None}),
    Case("clean", "documents", part=0.2),
    Case("tokenizer train", "documents", "tokenizers_train", VOCABULARY, part=0.1),
    Case("tokenizer extend", "documents", "tokenizers_train", EXTENSION, part=0.1),
    Case("table serialize", "stock", words=("{csv}",)),
    Case("generate", "requests", "aiohttp_client {server}", RESPOND, ("respond",), 0.2),
    Case("eval", "questions", "aiohttp_client {server}", SERVED | {"metric": "contains"}, part=0.2),
    Case("train", "questions_as_chats", "trl_train {tiny}", TUNING, part=0.04),
    Case("run", "chats", options=TO_TRAINING, words=("chats-to-training",), part=0.4),
]


class Places(dict):
    """What the names in braces stand for. Each is made when it is first asked for."""

    def __init__(self, folder, server, case, lang, count):
        rows = folder / f"{case.input}-{lang}-{count}.jsonl"
        if not rows.exists():
            # Elsewhere, since a process's peak memory starts at that of its parent.
            measure(case.input, lang, count, rows, program=(PEERS.with_name("made_up.py"),))
        super().__init__(rows=rows, server=server, out=folder / "out", tenth=count // 10)

    def __missing__(self, name):
        rows = self["rows"]
        path = rows.with_name(name) if name == "tiny" else rows.with_suffix(f".{name}")
        if not path.exists():
            {"csv": as_table, "run": as_run, "tiny": tiny_student}[name](rows, path)
        return path

    def filled(self, value):
        if isinstance(value, dict):
            return {name: self.filled(inner) for name, inner in value.items()}
        text = value.format_map(self) if isinstance(value, str) else value
        return int(text) if value == "{tenth}" else text


def as_table(source, path):
    rows = list(map(json.loads, source.read_bytes().splitlines()))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])


def as_run(source, path):
    measure("mix", source, "--out", path)


def tiny_student(_, path):
    program = f"""
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
sizes = dict(num_hidden_layers=1, hidden_size=64, num_attention_heads=1, num_key_value_heads=1)
config = AutoConfig.from_pretrained("{STUDENT}", intermediate_size=64, **sizes)
AutoModelForCausalLM.from_config(config).save_pretrained(r"{path}")
AutoTokenizer.from_pretrained("{STUDENT}").save_pretrained(r"{path}")
"""
    measure(program=("-c", program))


def flags(options):
    for name, value in options.items():
        if isinstance(value, dict) and name != "set":
            yield from flags(value)
            continue
        yield "--model" if name == "name" else f"--{name.replace('_', '-')}"
        if isinstance(value, dict):
            yield from (f"{key}={inner}" for key, inner in value.items())
        elif value is not True:
            yield value


def timed(case, places, door):
    """CPU seconds and peak megabytes, by "command line", "Python" or a peer's name."""
    shutil.rmtree(places["out"], ignore_errors=True)
    given = {"out": "{out}/run"} | case.options
    options = {name: places.filled(x) for name, x in given.items() if x is not None}
    words = list(map(places.filled, case.words))
    if door == "command line":
        return measure(*case.command.split(), *words, *flags(options))
    if door == "Python":
        name = FUNCTIONS.get(case.command, case.command.replace(" ", "_"))
        return measure(json.dumps([name, words, options]), program=("-c", BY_PYTHON))
    places["out"].mkdir()
    name, *more = map(places.filled, door.split())
    return measure(name, places["rows"], places["out"] / "peer", *more, program=(PEERS,))


def figures(case, large, small, count):
    """The case's ratio to its peer, and its row of the table."""
    (cpu, peak), (by_python, _) = (timed(case, large, x) for x in ("command line", "Python"))
    few, low = timed(case, small, "command line")
    peer, bare = (timed(case, large, door)[0] for door in (case.peer, "loop"))
    cells = [f"{count:,}", f"{cpu:.1f}", f"{by_python:.1f}", case.peer.split()[0]]
    cells += [
        f"{cpu / peer:.2f}",
        f"{cpu / bare:.0f}",
        f"{cpu / few:.1f}",
        f"{low:.0f}, {peak:.0f}",
    ]
    return cpu / peer, cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--lang", nargs="+", default=["en", "zh"])
    options, table = parser.parse_args(), []
    compileall.compile_dir(Path(synth.__file__).parent, quiet=1)  # as an installed package is
    cases = [x for x in CASES if x.command.split()[0] in options.commands or not options.commands]
    served = simulated(lambda _, rng: sentence(rng, 40), median=0.05)
    with tempfile.TemporaryDirectory() as folder, served as server:
        for case, lang in ((case, lang) for case in cases for lang in options.lang):
            count = int(options.rows * case.part)
            sizes = (Places(Path(folder), server, case, lang, x) for x in (count, count // 10))
            ratio, cells = figures(case, *sizes, count)
            table.append((ratio, f"| {case.name}, {lang} | {' | '.join(cells)} |"))
            print(table[-1][1], file=sys.stderr)
    print("| | Rows | Command line, s | Python, s | Peer | Times the peer | Times the loop", end="")
    print(f" | Times a tenth of the rows | Peak MB, on a tenth and on all |\n{'|---' * 9}|")
    print(*(row for _, row in sorted(table, reverse=True)), sep="\n")


if __name__ == "__main__":
    main()
