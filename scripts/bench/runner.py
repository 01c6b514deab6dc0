"""The runner's throughput and memory, against simulated 256-slot servers.

python scripts/bench/runner.py client|replicas|pool|slow|memory
"""

import asyncio
import gzip
import itertools
import json
import multiprocessing
import os
import random
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack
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
        prompts, started = [json.loads(row)["instruction"] for row in rows], time.process_time()
        asyncio.run(bare_client(address, prompts))
        bare = time.process_time() - started
        limit = server_stats(address)["utilisation"]
        urllib.request.urlopen(f"{address}/reset", b"").close()
        seeds = ["--seeds", scratch / "prompts.jsonl"]
        cpu, _ = generate("respond", address, scratch / "run", *seeds)
        ours = server_stats(address)["utilisation"]
        (scratch / "one.jsonl").write_text(rows[0])
        cpu -= generate("respond", address, scratch / "one", "--seeds", scratch / "one.jsonl")[0]
    finally:
        server.kill()
    print(f"utilisation: bare aiohttp {limit}, synth {ours}, ratio {ours / limit:.3f}")
    each = f"bare {bare / count * 1000:.2f} ms, synth {cpu / count * 1000:.2f} ms"
    print(f"CPU per request, start-up aside: {each}, ratio {cpu / bare:.2f}")


def replicas(scratch, count=60_000):
    """Eight replicas that could take 3,400 requests a second. In a second run, one is killed."""
    seeds = scratch / "prompts.txt"
    seeds.write_text("".join(f"What comes after {n}?\n" for n in range(count)))
    for kills in (False, True):
        with ExitStack() as stack:
            servers = [stack.enter_context(simulated(lambda *_: "The next one.")) for _ in range(8)]
            if kills:
                threading.Timer(count / 4000, multiprocessing.active_children()[0].kill).start()
            out, urls = scratch / str(kills), [f"{address}/v1" for address in servers]
            model = ["--base-url", *urls, "--model", "sim", "--concurrency", 8 * SLOTS]
            cpu, _ = measure("generate", "respond", "--seeds", seeds, "--out", out, *model)
        manifest = json.loads((out / "manifest.json").read_bytes())
        kept, rate = manifest["counts"]["kept"], count / manifest["usage"]["seconds"]
        print(f"{'one killed' if kills else 'all up'}: kept {kept:,} of {count:,}")
        print(f"  {rate:,.0f} requests a second, at {cpu / count * 1000:.2f} ms of CPU each")


def one_new_task(messages, rng):
    """Each pool reply repeats a task that it was shown, and adds a new one."""
    asked = messages[-1]["content"]
    if "open-ended" in asked:
        return "No" if rng.random() < 0.2 else "Yes"
    if asked.startswith("Task:"):
        answer = "label" if '"label"' in messages[-2]["content"] else "output"
        return json.dumps({"examples": [{"input": sentence(rng), answer: sentence(rng, 40)}]})
    return json.dumps({"tasks": [json.loads(messages[-2]["content"])["tasks"][0], sentence(rng)]})


def pool(scratch, count=50_000, slowdown=lambda _: 1):
    with simulated(one_new_task, SLOTS, slowdown=slowdown) as address:
        cpu, _ = generate("self-instruct", address, scratch / "run", "--n", count)
        stats = server_stats(address)
    journal = sqlite3.connect(scratch / "run/journal.sqlite")
    (grown,) = journal.execute("SELECT count(*) FROM replies WHERE step LIKE '%tasks'").fetchone()
    print(f"{grown:,} pool requests of {stats['requests']:,}: utilisation {stats['utilisation']}")
    print(f"CPU per request: {cpu / stats['requests'] * 1000:.2f} ms")


def slow(scratch, count=50_000):
    cases = {
        "1% of replies 50 times slower": lambda n: 50 if random.Random(n).random() < 0.01 else 1,
        "one request hung": lambda n: 1e6 if n == 30 else 1,
    }
    for name, slowdown in cases.items():
        print(name)
        pool(scratch / name, count, slowdown)


def whole_tasks(_, rng):
    tasks = [
        {"instruction": sentence(rng), "input": "", "output": sentence(rng, 40)} for _ in range(20)
    ]
    return json.dumps({"tasks": tasks})


def memory(scratch, count=500_000):
    """Self-Instruct, because its pool makes it the strategy that holds most per record."""
    options = ["--n", count, "--variant", "alpaca", "--tasks-per-call", 20]
    with simulated(whole_tasks, SLOTS, median=0.01) as address:
        _, peak = generate("self-instruct", address, scratch / "run", *options)
    print(f"peak memory at {count:,} records: {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        benchmark = {one.__name__: one for one in (client, replicas, pool, slow, memory)}[
            sys.argv[1]
        ]
        benchmark(Path(folder), *map(int, sys.argv[2:]))
