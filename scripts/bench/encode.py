"""Speed, memory and packing of `synth encode`, beside TRL's way and bare `encode_batch`.

SYNTH_TEST_DATA=... python scripts/bench/encode.py speed|packing|memory
"""

import copy
import json
import os
import resource
import sys
import tempfile
import time
from collections import deque
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import datasets

import synth
from synth.io.tokenizers import load_tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = Path(os.environ["SYNTH_TEST_DATA"], "chats")


def alpaca_chats(folder, copies):
    rows = json.loads((CHATS / "alpaca_en_demo.json").read_bytes()) * copies
    path = folder / "alpaca.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    prompts = ["\n\n".join(filter(None, (row["instruction"], row["input"]))) for row in rows]
    return path, [
        [{"role": "user", "content": prompt}, {"role": "assistant", "content": row["output"]}]
        for prompt, row in zip(prompts, rows, strict=True)
    ]


def encode_loaded(tokenizer, path):
    """The whole command, from file to file, but for loading the tokenizer."""
    with mock.patch("synth.training.encoding.encode.load_tokenizer", return_value=tokenizer):
        synth.encode(path, tokenizer=MODEL, out=path.parent / "run")


def speed(folder):
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    tokenizer, (path, chats) = load_tokenizer(MODEL), alpaca_chats(folder, 2)
    own = copy.deepcopy(tokenizer)  # encode removes its post-processor
    templates = Path(find_spec("trl").origin).parent / "chat_templates"
    tagged = (templates / "smollm2_training.jinja").read_text(encoding="utf-8")
    texts = tokenizer.apply_chat_template(chats, tokenize=False)

    def per_example(example):
        row = tokenizer.apply_chat_template(
            example["messages"], chat_template=tagged, return_assistant_tokens_mask=True
        )
        pairs = zip(row["input_ids"], row["assistant_masks"], strict=True)
        labels = [id if trained else -100 for id, trained in pairs]
        return {"input_ids": row["input_ids"], "labels": labels}

    rows = [{"messages": chat} for chat in chats]
    datasets.disable_progress_bars()
    table = datasets.Dataset.from_list(rows)

    def bare():
        encode = tokenizer.backend_tokenizer.encode_batch
        for start in range(0, len(texts), 250):
            [one.ids for one in encode(texts[start : start + 250], add_special_tokens=False)]

    ways = {
        "synth": lambda: encode_loaded(own, path),
        "TRL's way (Dataset.map)": lambda: table.map(per_example, new_fingerprint="bench"),
        "TRL's way (a bare loop)": lambda: deque(map(per_example, rows), 0),
        "encode_batch": bare,
    }
    rates = dict.fromkeys(ways, 0.0)
    for name, way in [*ways.items()] * 7:  # the best of many short turns, as neighbours disturb
        start = time.process_time()
        way()
        rates[name] = max(rates[name], len(chats) / (time.process_time() - start))
    for name, rate in rates.items():
        print(f"{name}: {rate:,.0f} chats per CPU second; synth is {rates['synth'] / rate:.2f}x")


def packing(folder):
    for name in ("alpaca_en_demo.json", "alpaca_zh_demo.json"):
        run = synth.encode(CHATS / name, tokenizer=MODEL, out=folder, pack=True, max_length=2048)
        print(f"{name}: {run.manifest.stats['fill']:.2%} full")


def memory(folder):
    path = folder / "million.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for i in range(1_000_000):
            row = {"instruction": f"What is {i} plus 7?", "output": f"It is {i + 7}."}
            file.write(json.dumps(row) + "\n")
    start = time.perf_counter()
    run = synth.encode(path, tokenizer=MODEL, out=folder / "run", pack=True, validation=0.02)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{run.kept:,} rows in {time.perf_counter() - start:.0f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {one.__name__: one for one in (speed, packing, memory)}[sys.argv[1]](Path(scratch))
