"""How many rows the methods get out of a small model's lists, instances, pairs and notes.

python scripts/bench/reply_yield.py DATA OUT [--ignore-schemas] [--only NAME...]

DATA is the folder that SYNTH_TEST_DATA names. The embedded model is served at 8 bits on the
loopback address. With --ignore-schemas the server drops each request's schema, as some servers do.
"""

import argparse
import asyncio
import socket
import threading
import uuid
from pathlib import Path

from aiohttp import web

import synth
from synth.llm.backends.in_process import InProcessBackend
from synth.llm.request import Request

LOST_TO_FORM = ("unparsed", "invalid_shape", "cut_off")


def cases(data):
    unchecked = {"skip": ["unsupported"]}  # the support check has no bearing on a reply's form
    captions, corpus = data / "captions/captions_val2017_mini.json", data / "prose/en_xquad.jsonl"
    return {
        "self-instruct": ("self-instruct", {"n": 40}),
        "alpaca": ("self-instruct", {"n": 16, "variant": "alpaca", "tasks_per_call": 4}),
        "self-align": ("self-align", {"n": 24, "verbose_pass": False}),
        "caption-qa": ("caption-qa", {"n": 40, "captions": captions, **unchecked}),
        "self-qa": ("self-qa", {"n": 20, "corpus": corpus, **unchecked}),
    }


def serve(listener, ignore_schemas):
    backend = InProcessBackend(synth.Model(engine={"quantization": "int8"}))

    async def chat(request):
        body = await request.json()
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        asked = Request(
            body["messages"], limit, body["temperature"], schema=None if ignore_schemas else schema
        )
        reply = await backend.complete(asked, uuid.uuid4().hex, body.get("seed", 0))
        choice = {"message": {"content": reply.text}, "finish_reason": reply.finish}
        usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
        return web.json_response({"choices": [choice], "usage": usage})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat)])
    web.run_app(app, sock=listener, print=None, handle_signals=False, loop=asyncio.new_event_loop())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--ignore-schemas", action="store_true")
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener, options.ignore_schemas), daemon=True).start()
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    model = synth.Model(name="embedded", base_url=address, concurrency=16, timeout=3600)
    for name, (strategy, given) in cases(options.data).items():
        if options.only and name not in options.only:
            continue
        run = synth.generate(strategy, out=options.out / name, model=model, **given)
        counts, usage = run.manifest.counts, run.manifest.usage
        rows = counts.kept + counts.unused
        lost = sum(counts.reasons.get(reason, 0) for reason in LOST_TO_FORM)
        print(
            f"{name}: {rows} rows of {rows + counts.rejected} candidates, {lost} lost to their "
            f"form, {usage.requests} requests, and for each row {usage.input_tokens / rows:.0f} "
            f"tokens in and {usage.output_tokens / rows:.0f} out",
            flush=True,
        )


if __name__ == "__main__":
    main()
