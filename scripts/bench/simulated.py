"""For benchmarks: a many-slot server with scripted replies, and a measured `synth` process."""

import asyncio
import itertools
import json
import multiprocessing
import os
import random
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

from aiohttp import web

_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
_WORDS = ["".join(parts) for parts in itertools.product(_SYLLABLES, repeat=3)][::7]
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def sentence(rng, words=12):
    """Made-up words at the frequencies of real ones, which is what the ROUGE-L index feels."""
    return " ".join(rng.choices(_WORDS, cum_weights=_ZIPF, k=words)).capitalize() + "."


def _serve(listener, script, slots, median, slowdown):
    free, arrivals = asyncio.Semaphore(slots), itertools.count()
    stats = {"requests": 0, "busy": 0.0, "first": 0.0, "last": 0.0}

    async def chat(request):
        raw = await request.read()
        stats["first"] = stats["first"] or time.monotonic()
        rng = random.Random(raw)
        latency = median * rng.lognormvariate(0, 0.6)
        latency *= slowdown(next(arrivals))
        text = script(json.loads(raw)["messages"], rng)
        async with free:  # a request that the client drops frees its slot, and counts as idle
            await asyncio.sleep(latency)
        stats.update(requests=stats["requests"] + 1, busy=stats["busy"] + latency)
        stats["last"] = time.monotonic()
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    async def report(_):
        share = stats["busy"] / (slots * max(stats["last"] - stats["first"], 1e-9))
        return web.json_response(stats | {"utilisation": round(share, 3)})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/stats", report)])
    web.run_app(app, sock=listener, access_log=None, print=None, handler_cancellation=True)


@contextmanager
def simulated(script, slots=256, median=0.5, slowdown=lambda _: 1):
    """Yields the server's address. `script(messages, rng)` gives a reply's text.

    `slowdown(n)` multiplies the latency of the nth attempt.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        arguments = (listener, script, slots, median, slowdown)
        server = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        server.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield address
    finally:
        server.kill()


def server_stats(address):
    with urllib.request.urlopen(f"{address}/stats") as response:
        return json.load(response)


def measure(*words, program=("-m", "synth")):
    """Runs a command to its end. Gives its CPU seconds and its peak memory in MB."""
    process = subprocess.Popen([sys.executable, *program, *map(str, words)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The command failed: {words}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
