"""Scripts for `MockServer` whose replies depend only on the request."""

import asyncio
import json
import random

from mock_server import last

from synth.llm.backends.probing import PROBE_TEXT


def rng_for(body):
    return random.Random(json.dumps(body["messages"]))


def sentence(rng, words=8):
    """Made-up words, so that no two sentences are near duplicates."""
    made_up = ("".join(rng.choices("bcdfghklmnprst", k=5)) for _ in range(words))
    return " ".join(made_up).capitalize() + "."


def echo(body):
    return f"Answer to: {last(body)}"


def self_instruct(body):
    rng, asked = rng_for(body), last(body)
    if asked == PROBE_TEXT:
        return "OK"
    if "open-ended" in asked:
        return "No" if rng.random() < 0.3 else "Yes"
    if "classification task" in body["messages"][0]["content"]:
        examples = [{"label": label, "input": sentence(rng)} for label in ("Red", "Blue")]
        return json.dumps({"examples": examples})
    if asked.startswith("Task:"):
        return json.dumps({"examples": [{"input": "", "output": sentence(rng)}]})
    shown = json.loads(body["messages"][-2]["content"])["tasks"][0]
    return json.dumps({"tasks": [shown, sentence(rng), sentence(rng)]})


def slowly(script, longest=0.02):
    """The same replies, in an order that differs from run to run."""

    async def delayed(body):
        await asyncio.sleep(random.random() * longest)
        return script(body)

    return delayed
