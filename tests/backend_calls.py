"""Requests sent straight to a backend, and sample schemas, tools and images for them."""

import asyncio
import io

import pytest

from synth.io.media.image_files import Image
from synth.llm.request import Request

ANIMAL = {
    "type": "object",
    "properties": {
        "kind": {"enum": ["cat", "鸭"]},
        "legs": {
            "type": "array",
            "minItems": 1,
            "maxItems": 2,
            "items": {
                "type": "object",
                "properties": {"toes": {"type": "integer", "minimum": 3, "maximum": 12}},
                "required": ["toes"],
            },
        },
    },
    "required": ["kind", "legs"],
}
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def chat(text="Hello there", max_tokens=100, temperature=0.0, **fields):
    limit = 1 if "scored" in fields else max_tokens
    return Request([{"role": "user", "content": text}], limit, temperature, **fields)


def picture(colour, size=(32, 32)):
    file = io.BytesIO()
    pytest.importorskip("PIL.Image").new("RGB", size, colour).save(file, "PNG")
    return Image("image/png", file.getvalue(), colour)


def ask(model, *requests, together=False):
    """The replies, asked for in turn or all at once. Request n has seed n."""

    async def run():
        backend = model.connect(None)
        try:
            await backend.identify()
            if together:
                asked = (backend.complete(one, str(n), n) for n, one in enumerate(requests))
                return await asyncio.gather(*asked)
            return [await backend.complete(one, str(n), n) for n, one in enumerate(requests)]
        finally:
            await backend.close()

    return asyncio.run(run())
