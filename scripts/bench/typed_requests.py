"""Typed requests to a real model: nested objects, tool calls, scores, or an image.

python scripts/bench/typed_requests.py objects|tools|scores|images --out RUN [--count 20] [OPTIONS]

OPTIONS are those of `synth generate`, such as --base-url. Read RUN/data.jsonl afterwards.
"""

import json
import sqlite3
import sys
import tempfile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from synth import Example, Message, Reject, Strategy, Work
from synth.app.cli.main import main

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Egypt": "Cairo", "Peru": "Lima", "Norway": "Oslo"}
COURSES = ("a soup", "a salad", "a main dish", "a dessert")
COLOURS = ("red", "blue", "green", "yellow")
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Today's weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}


class Ingredient(BaseModel):
    name: str
    grams: int = Field(ge=1, le=1000)


class Dish(BaseModel):
    title: str
    effort: Literal["easy", "medium", "hard"]
    minutes: int = Field(ge=5, le=240)
    ingredients: list[Ingredient] = Field(min_length=2, max_length=3)


class TypedRequests(Strategy):
    """Checks one kind of typed request."""

    name = "typed-requests"
    prompts = {"ask": "{{ question }}"}  # noqa: RUF012

    kind: Literal["objects", "tools", "scores", "images"]
    """the kind of request"""
    count: int = 20
    """how many to make"""

    def items(self):
        return range(self.count)

    async def make(self, number: int, work: Work):
        country = list(CAPITALS)[number % len(CAPITALS)]
        work.keep(await getattr(self, f"_{self.kind}")(number, country, work))

    async def _objects(self, number, country, work):
        question = f"Describe {COURSES[number % len(COURSES)]} from {country}."
        dish = await work.ask("ask", question=question, shape=Dish, max_tokens=200)
        return Example.of(question, dish.model_dump_json())

    async def _tools(self, number, country, work):
        question = f"What is the weather in {CAPITALS[country]} today?"
        answer = await work.ask("ask", question=question, tools=[WEATHER], max_tokens=60)
        if not answer.tool_calls:
            raise Reject("no_call", answer.content)
        return Example(messages=[Message(role="user", content=question), answer], tools=[WEATHER])

    async def _scores(self, number, country, work):
        question = f"What is the capital of {country}?"
        answers = [f"The capital of {country} is {city}." for city in (CAPITALS[country], "Rome")]
        right, wrong = [await work.logprob("ask", text, question=question) for text in answers]
        return Example.of(question, answers[0], right=right, wrong=wrong)

    async def _images(self, number, country, work):
        from PIL import Image

        colour, question = COLOURS[number % len(COLOURS)], "What colour is this image?"
        with tempfile.TemporaryDirectory() as folder:
            Image.new("RGB", (512, 64), colour).save(path := Path(folder, "image.png"))
            reply = await work.reply("ask", question=question, images=[path], max_tokens=20)
        return Example.of(question, reply.text, colour=colour)


if __name__ == "__main__":
    kind, *options = sys.argv[1:]
    if status := main(["generate", f"{__file__}:TypedRequests", "--kind", kind, *options]):
        sys.exit(status)
    journal = sqlite3.connect(Path(options[options.index("--out") + 1], "journal.sqlite"))
    asked = [json.loads(row) for (row,) in journal.execute("SELECT request FROM replies")]
    retries = sum(any(m["role"] == "assistant" for m in request["messages"]) for request in asked)
    print(f"{len(asked)} requests, of which {retries} were retries")
