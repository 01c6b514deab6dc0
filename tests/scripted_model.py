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
        return f"Label: Red\nInput: {sentence(rng)}\n\nLabel: Blue\nInput: {sentence(rng)}"
    if asked.startswith("Task:"):
        return f"Input: None\nOutput: {sentence(rng)}"
    shown = body["messages"][-2]["content"].splitlines()[0]
    return f"{shown}\n2. {sentence(rng)}\n3. {sentence(rng)}"


def slowly(script, longest=0.02):
    """The same replies, in an order that differs from run to run."""

    async def delayed(body):
        await asyncio.sleep(random.random() * longest)
        return script(body)

    return delayed
