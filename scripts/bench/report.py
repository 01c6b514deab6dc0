"""Times `synth report` and `synth review` on a large run, the latter in headless Chromium.

    SYNTH_TEST_DATA=/path/to/data python scripts/bench/report.py [RECORDS]

The run repeats real English and Chinese chats. `grep -ic` over the same file is the peer.
"""

import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from simulated import measure

from synth.core.records import Example, Rejection, digest
from synth.io.examples.example_reader import read_examples
from synth.io.runs.folder import open_run
from synth.io.runs.jsonl_writer import json_line

DECISIONS = 10_000
QUERIES = [
    "water",
    "健康",
    "last-of-all",
    "最后一条记录",
    "nowhere-at-all",
    "assistant zebra",
    "role",
]
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def build(folder, size):
    chats = Path(os.environ["SYNTH_TEST_DATA"]) / "chats"
    real = list(read_examples([chats / "alpaca_en_demo.json", chats / "alpaca_zh_demo.json"]))
    with open_run(folder, "filter", {}, kind="example") as run:
        for number, record in zip(range(size * 11 // 10 - 1), itertools.cycle(real)):
            record.id = digest(number)
            if number % 11:
                run.keep(record)
            else:
                run.reject(Rejection(stage="filter", reason=f"rule_{number % 20}", record=record))
        run.keep(Example.of("LAST-of-all", "最后一条记录").model_copy(update={"id": "last"}))
    megabytes = (folder / "data.jsonl").stat().st_size / 1e6
    print(f"{run.manifest.counts.kept:,} kept records, {megabytes:.0f} MB")


def evict(folder):
    """Has the system forget the run's files, so that they are read from the disk."""
    for path in folder.glob("*.jsonl"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def review(page, folder, queries):
    evict(folder)
    start = time.perf_counter()
    command = [sys.executable, "-m", "synth", "review", folder, "--no-browser"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    try:
        address = re.search(r"http://\S+", server.stderr.readline())[0]
        ready = time.perf_counter()
        page.goto(address)
        page.wait_for_selector("#record .text")
        end = time.perf_counter()
        print(f"  cold start {end - start:.2f} s, of which opening the page {end - ready:.2f} s")
        for number, query in enumerate(queries):
            start = time.perf_counter()
            page.fill("#query", query)
            with page.expect_response(lambda response: "records?" in response.url):
                page.press("#query", "Enter")
            # Until the list is full or the file has been read to its end.
            page.locator("#found", has_text=re.compile(r"Nothing|of \d+$|\d\d\+")).wait_for()
            took, start = time.perf_counter() - start, time.perf_counter()
            grep = ["grep", "-icF", query.split()[-1], folder / "data.jsonl"]
            subprocess.run(grep, capture_output=True, env=os.environ | {"LC_ALL": "C"})
            ratio, where = took / (time.perf_counter() - start), "" if number else ", from the disk"
            found = page.inner_text("#found")
            print(f"  {query!r}{where}: {took:.2f} s, {ratio:.1f} times grep ({found})")
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


def main(size):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        build(folder := Path(scratch) / "run", size)
        seconds, memory = measure("report", folder)
        kilobytes = (folder / "report.html").stat().st_size / 1e3
        print(f"report: {kilobytes:.0f} kB, {seconds:.1f} CPU s, {memory:.0f} MB of memory")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()
        print("review:")
        review(page, folder, ["not-in-memory", *QUERIES])
        ids = [digest(number) for number in range(0, size * 11 // 10, size // DECISIONS or 1)]
        lines = (json_line({"id": id, "verdict": "accept"}) for id in [*ids[:DECISIONS], "gone"])
        (folder / "review.jsonl").write_bytes(b"".join(lines))
        print(f"review, with {DECISIONS:,} decisions and one whose record is gone:")
        review(page, folder, ["last-of-all"])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500_000)
