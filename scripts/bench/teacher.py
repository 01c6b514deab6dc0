"""The embedded teacher's speed on the requests of a finished run, which are all sent at once.

python scripts/bench/teacher.py RUN [--requests 96] [--base-url URL]

With --base-url, such as llama.cpp's server's, that server answers instead. To time another
release, put its folder on PYTHONPATH.
"""

import argparse
import asyncio
import json
import sqlite3
import time
from dataclasses import replace
from pathlib import Path

from synth import Model
from synth.llm.request import Request

_TRIAL = ("whole", "check_rows")  # the steps that try the teacher, before all others
_STRETCHES = 4


def requests_of(run, count):
    """Stretches from all over the run, so that neighbours share a prefix as they did there."""
    journal = sqlite3.connect(f"file:{run / 'journal.sqlite'}?mode=ro", uri=True)
    query = "SELECT request FROM replies WHERE step NOT IN (?, ?) AND folder LIKE '%generate%'"
    found = [
        Request(**json.loads(x)) for (x,) in journal.execute(f"{query} ORDER BY rowid", _TRIAL)
    ]
    starts = range(0, len(found), len(found) // _STRETCHES + 1)
    chosen = (x for start in starts for x in found[start : start + count // _STRETCHES])
    return [replace(request, temperature=0) for request in chosen]


async def timed(model, requests):
    backend = model.connect(None)
    slots = asyncio.Semaphore(backend.concurrency)

    async def reply(number, request):
        async with slots:
            return await backend.complete(request, str(number), number)

    await backend.identify()
    await reply(-1, replace(requests[0], max_tokens=2))  # loads the model
    started = time.perf_counter()
    replies = await asyncio.gather(*map(reply, range(len(requests)), requests))
    seconds = time.perf_counter() - started
    await backend.close()
    return replies, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--requests", type=int, default=96)
    parser.add_argument("--base-url")
    options = parser.parse_args()
    requests = requests_of(options.run, options.requests)
    replies, seconds = asyncio.run(timed(Model(base_url=options.base_url), requests))
    read, written = (sum(getattr(x, y) for x in replies) for y in ("input_tokens", "output_tokens"))
    print(
        f"{len(replies)} requests: {read:,} tokens read and {written:,} written in {seconds:.0f} s"
    )


if __name__ == "__main__":
    main()
