"""A model that does every step well, in made-up words, and inputs in the same words."""

import json
import random
import re

from synth.core.assets import PROMPTS

_OPENING = re.compile(r"call system\(\) %}\n([^{\n]{8,30})")
STEPS = {
    found[1]: path.stem
    for path in PROMPTS.rglob("*.jinja")
    if (found := _OPENING.search(path.read_text(encoding="utf-8")))
}
_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
_WORDS = ["".join(random.Random(n).choices(_SYLLABLES, k=4)) for n in range(5000)]
_HAN = [chr(code) for code in range(0x6C40, 0x7000)]  # no numerals or stop words
_TASK = re.compile(r"(?:rewrite: |改写的任务：)(.*)\n\n", re.S)
_MADE_UP = re.compile(r"\b(?:[bdfgklmnprstvz][aeiou]){4}\b|[\u6c40-\u6fff]{2}")


def words(rng, lang, count=8):
    if lang == "zh":
        return "".join(rng.choices(_HAN, k=2 * count))
    return " ".join(rng.choices(_WORDS, k=count))


def prose(rng, lang, sentences=10):
    end = {"en": ". ", "zh": "。"}[lang]
    return "".join(words(rng, lang) + end for _ in range(sentences)).strip()


def step_of(messages):
    opening = messages[0]["content"]
    return next((step for start, step in STEPS.items() if opening.startswith(start)), "answer")


def typed(**fields):
    """A reply in JSON."""
    return json.dumps(fields, ensure_ascii=False)


def questions(*texts):
    """A reply to Self-QA's step of that name."""
    return typed(questions=texts)


def pairs(*listed):
    """A reply to caption-qa's step of that name, from questions with their answers."""
    return typed(pairs=[{"question": question, "answer": answer} for question, answer in listed])


def principled(answer, principles=("candour",), note="It applies."):
    """A reply to SELF-ALIGN's step of that name."""
    return typed(principles=principles, note=note, answer=answer)


def good_reply(messages, rng):
    asked = messages[-1]["content"]
    lang = "en" if (messages[0]["content"] + asked).isascii() else "zh"

    def new(count=8):
        return words(rng, lang, count)

    def quoted():
        known = _MADE_UP.findall(asked) or [new(1)]
        return " ".join(rng.choices(known, k=8)) + "."

    def topics():
        """A tree's step and SELF-ALIGN's share a name. The worked example tells them apart."""
        if messages[-2]["content"].startswith('{"items"'):
            return typed(items=[new(2) for _ in range(8)])
        return typed(topics=[new(2), new(2)])

    def task():
        return {"instruction": f"{new()}?", "input": "", "output": new()}

    return {
        "tasks": lambda: typed(tasks=[f"{new()}?", f"{new()}?"]),
        "input_first": lambda: typed(examples=[{"input": "", "output": new()}]),
        "output_first": lambda: typed(examples=[{"label": new(1), "input": new()}]),
        "alpaca": lambda: typed(tasks=[task(), task()]),
        "topics": topics,
        "personas": topics,
        "groups": topics,
        "questions": lambda: questions(f"{new()}?", f"{new()}?"),
        "pairs": lambda: pairs((f"{new()}?", quoted()), (f"{new()}?", quoted())),
        "evolve": lambda: f"{_TASK.search(asked)[1]} {new()}",
        "principled": lambda: principled(f"{new()}?", ["candour", "坦诚"], new()),
        "verbose": lambda: new(30),
        "grounded_answer": quoted,
        "score": lambda: "5",
        "equal": lambda: "No",
        "supported": lambda: "Yes",
        "borne_out": lambda: "Yes",
    }.get(step_of(messages), new)()


def script(**replies):
    """For `MockServer`. A step that is named gives that reply, or the result of that function.

    A typed step's reply is made with `typed`, or the function of its name.
    """

    def reply(body):
        messages = body["messages"]
        chosen = replies.get(step_of(messages))
        if chosen is None:
            return good_reply(messages, random.Random(json.dumps(messages)))
        return chosen(body) if callable(chosen) else chosen

    return reply


def write_rows(path, rows):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


def input_for(strategy, folder, lang="en", count=30):
    """The options that give `strategy` an input of `count` rows."""
    rng = random.Random(0)
    if strategy == "self-align":
        return ["--lang", lang]
    option, row = {
        "evol-instruct": ("--seeds", lambda: {"instruction": words(rng, lang)}),
        "caption-qa": (
            "--captions",
            lambda: {"image": f"{rng.random()}.jpg", "caption": prose(rng, lang, 3)},
        ),
    }.get(strategy, ("--corpus", lambda: {"text": prose(rng, lang, 15)}))
    return [option, write_rows(folder / "input.jsonl", (row() for _ in range(count)))]
