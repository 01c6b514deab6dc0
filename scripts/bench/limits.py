"""Time and peak memory on inputs at and past the limits, beside a bare read of the same bytes.

python scripts/bench/limits.py
"""

import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ENCODE = ("encode", "--tokenizer", "HuggingFaceTB/SmolLM2-135M-Instruct")


def prose(size):
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20_000)]
    paragraphs = (
        " ".join(rng.choices(words, k=100)).capitalize() + "." for _ in range(size // 650)
    )
    return "\n\n".join(paragraphs)[:size]


def one_line(header):
    """3 GB once unpacked: a gzip file may be many members in a row."""
    return gzip.compress(header) + gzip.compress(b"a" * 10**7) * 300


def chat(size):
    rows = [{"prompt": "Say it.", "output": prose(size)}, {"prompt": "Hi.", "output": "Hello."}]
    return "\n".join(map(json.dumps, rows)).encode()


CASES = {
    "line.csv.gz": (lambda: one_line(b"instruction,output\n"), ("dedup",), ("clean",)),
    "line.txt.gz": (lambda: one_line(b""), ("dedup",), ("clean",)),
    "line.jsonl.gz": (lambda: one_line(b'{"prompt": "'), ("dedup",)),
    "chat-50MB.jsonl": (lambda: chat(50_000_000), ENCODE),
    "chat-4MB.jsonl": (lambda: chat(3_900_000), ENCODE),
    "document-50MB.txt": (lambda: prose(50_000_000).encode(), ("clean",)),
    "document-99MB.txt": (lambda: ("“" + prose(99_000_000)).encode(), ("clean",)),
}


def measure(*command):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss / 1e3


def main():
    print(
        "| Input | Command | Status | Seconds | Times a bare read | Peak MB |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, (_, *commands) in CASES.items():
            path = Path(folder, name)
            # A child's peak starts at its parent's, so this process holds no input.
            subprocess.run([sys.executable, __file__, path], check=True)
            _, bare, _ = measure("gzip", "-dcf", path)
            for command, *options in commands:
                out = ("--out", Path(folder, f"{name}-{command}"))
                status, took, peak = measure(
                    sys.executable, "-m", "synth", command, path, *options, *out
                )
                figures = f"{status} | {took:.1f} | {took / bare:.2g} | {peak:,.0f}"
                print(f"| {name} | {command} | {figures} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        Path(sys.argv[1]).write_bytes(CASES[Path(sys.argv[1]).name][0]())
    else:
        main()
