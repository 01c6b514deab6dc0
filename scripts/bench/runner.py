"""The runner's throughput and memory, against simulated 256-slot servers.

python scripts/bench/runner.py client|pool|memory
"""

import asyncio
import gzip
import itertools
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import aiohttp
from simulated import measure, sentence, server_stats, simulated

SLOTS = 256


def generate(strategy, address, out, *options):
    server = ["--base-url", f"{address}/v1", "--model", "sim", "--concurrency", SLOTS]
    return measure("generate", strategy, "--out", out, *server, *options)


async def bare_client(address, prompts):
    async def worker(session, queue):
        for prompt in queue:
            body = {"model": "sim", "messages": [{"role": "user", "content": prompt}]}
            async with session.post(f"{address}/v1/chat/completions", json=body) as response:
                await response.json()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        queue = iter(prompts)
        await asyncio.gather(*(worker(session, queue) for _ in range(SLOTS)))


def client(scratch, count=10_000):
    data = Path(os.environ["SYNTH_TEST_DATA"])
    with gzip.open(data / "instructions/alpaca_en.jsonl.gz", "rt") as lines:
        rows = list(itertools.islice(lines, count))
    (scratch / "prompts.jsonl").write_text("".join(rows))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    script = data.parent / "tools/sim_server.py"
    server = subprocess.Popen([sys.executable, script, f"--port={port}", f"--slots={SLOTS}"])
    try:
        time.sleep(3)
        asyncio.run(bare_client(address, [json.loads(row)["instruction"] for row in rows]))
        limit = server_stats(address)["utilisation"]
        urllib.request.urlopen(f"{address}/reset", b"").close()
        seeds = ["--seeds", scratch / "prompts.jsonl"]
        cpu, _ = generate("respond", address, scratch / "run", *seeds)
        ours = server_stats(address)["utilisation"]
    finally:
        server.kill()
    print(f"utilisation: bare aiohttp {limit}, synth {ours}, ratio {ours / limit:.3f}")
    print(f"CPU per request, start-up included: {cpu / count * 1000:.2f} ms")


def one_new_task(messages, rng):
    """Each pool reply repeats a task that it was shown, and adds a new one."""
    asked = messages[-1]["content"]
    if "open-ended" in asked:
        return "No" if rng.random() < 0.2 else "Yes"
    if asked.startswith("Task:"):
        return f"Input: {sentence(rng)}\nOutput: {sentence(rng, 40)}"
    return f"{messages[-2]['content'].splitlines()[0]}\n2. {sentence(rng)}"


def pool(scratch, count=50_000):
    with simulated(one_new_task, SLOTS) as address:
        cpu, _ = generate("self-instruct", address, scratch / "run", "--n", count)
        stats = server_stats(address)
    journal = sqlite3.connect(scratch / "run/journal.sqlite")
    (grown,) = journal.execute("SELECT count(*) FROM replies WHERE step LIKE '%tasks'").fetchone()
    print(f"{grown:,} pool requests of {stats['requests']:,}: utilisation {stats['utilisation']}")
    print(f"CPU per request: {cpu / stats['requests'] * 1000:.2f} ms")


def whole_tasks(_, rng):
    task = "Instruction: {}\nInput: None\nOutput: {}"
    return "\n\n".join(task.format(sentence(rng), sentence(rng, 40)) for _ in range(20))


def memory(scratch, count=500_000):
    """Self-Instruct, because its pool makes it the strategy that holds most per record."""
    options = ["--n", count, "--variant", "alpaca", "--tasks-per-call", 20]
    with simulated(whole_tasks, SLOTS, median=0.01) as address:
        _, peak = generate("self-instruct", address, scratch / "run", *options)
    print(f"peak memory at {count:,} records: {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        benchmark = {"client": client, "pool": pool, "memory": memory}[sys.argv[1]]
        benchmark(Path(folder), *map(int, sys.argv[2:]))
