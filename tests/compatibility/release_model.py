"""A scripted model that does each step of one release well, in made-up words.

It knows a step by how the release's prompt opens, so today's prompts do not matter to it. A reply
depends on the request alone.
"""

import json
import random
import re

from mock_server import MockServer, completion, last

_OPENING = re.compile(r"call system\(\) %}\n([^{\n]{8,40})")
_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
_HAN = [chr(code) for code in range(0x6C40, 0x7000)]  # no numerals or stop words
_TASK = re.compile(r"(?:rewrite: |改写的任务：)(.*)\n\n", re.S)
_SENTENCE = re.compile(r"[^.。\n:：\d]{20,}[.。]")
_YES_OR_NO = ("classify", "errors", "match", "schema")
_CHECKS = ("borne_out", "answers", "fits")
_PASSAGE = re.compile(r"^(?:Passage: |资料：|Fact: |事实：)(.*?)(?:\n\n\S.*[.。]$|\Z)", re.M | re.S)
_PRODUCT = re.compile(r"^(?:A|One|An) .*?(\d+).*?(\d+).*\?$")
_WORDY_SCORES = ("Score: 5", "**5**", "I would give it 5 out of 5.", "5/5. Clear.", "It depends.")
MODELS = ("base", "judge", "wordy", "tuned-1", "tuned-2", "tuned-3")


def openings(prompts):
    """The step that each opening of a system turn stands for, in a folder of prompts."""
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(prompts.rglob("*.jinja"))}
    found = {path: _OPENING.search(text) for path, text in texts.items()}
    return {opening[1]: path.stem for path, opening in found.items() if opening}


def serve_release(steps):
    """`steps` is what `openings` gave for the release."""

    def script(body):
        first = body["messages"][0]["content"]
        step = next((step for opening, step in steps.items() if first.startswith(opening)), "")
        return _reply(step, body, random.Random(json.dumps([body["model"], body["messages"]])))

    return MockServer(script, models=MODELS)


def _reply(step, body, rng):
    asked = last(body)
    is_chinese = re.search("[一-鿿]", body["messages"][0]["content"] + asked)

    def new(count=8):
        if is_chinese:
            return "".join(rng.choices(_HAN, k=2 * count))
        return " ".join("".join(rng.choices(_SYLLABLES, k=3)) for _ in range(count)).capitalize()

    def quoted():
        return rng.choice(_SENTENCE.findall(asked) or [new()]).strip()

    def verdict(**chances):
        return completion(max(chances, key=chances.get), first_token=chances)

    if step in _CHECKS:
        return verdict(Yes=0.95, No=0.05)
    if step in _YES_OR_NO or asked.endswith("Reply Yes or No."):
        yes = rng.choice([0.9, 0.8, 0.7, 0.2])
        return verdict(Yes=yes, No=1 - yes)
    if step in ("score", "answer", "instruction", "rubric") or asked.endswith("from 1 to 5."):
        if body["model"] == "wordy":
            return rng.choice(_WORDY_SCORES)
        return verdict(**rng.choice([{"5": 0.9, "4": 0.1}] * 4 + [{"2": 0.7, "3": 0.3}]))
    if rng.random() < 0.08:
        return completion(new(), finish="length")
    if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
        return json.dumps(_typed(step, schema, asked, new, quoted), ensure_ascii=False)
    if step == "study":  # every form of restatement opens alike
        sentences = _SENTENCE.findall(_PASSAGE.search(asked)[1])
        return " ".join(rng.sample(sentences, max(len(sentences) - 1, 1))[::-1]).strip()
    if product := _PRODUCT.search(asked):
        return f"It is {int(product[1]) * int(product[2]) + rng.choice([0, 0, 1])}."
    return {
        "question": lambda: f"{new()}?",
        "evolve": lambda: f"{_TASK.search(asked)[1]} {new()}.",
        "verbose": lambda: f"{new(30)}.",
        "grounded_answer": quoted,
        "equal": lambda: "No",
        "result": lambda: json.dumps({"state": new(2)}),
        "supported": lambda: "Yes",
        "impute": lambda: new(1),
        "query": lambda: f"SELECT name FROM plants WHERE height < {rng.randrange(10, 900)};",
    }.get(step, lambda: f"{new()}.")()


def _typed(step, schema, asked, new, quoted):
    """A value that fits a step's schema, with the passage's own words where a rule wants them."""
    if step == "facts":
        return {"facts": [found.strip() for found in _SENTENCE.findall(asked)]}
    if "\nAnswers: " in asked:  # today's form of the next step
        fact, answer = asked.splitlines()[0].rpartition(": ")[2], asked.rpartition("Answers: ")[2]
        answer = answer.partition(";")[0]
        return {"pairs": [[answer, f"{new(1)} {fact.rstrip('.').replace(answer, 'what')}?"]]}
    if step == "fact_questions":
        fact = _PASSAGE.search(asked)[1].splitlines()[0].rstrip(".。")
        cut = fact.rfind(" ") if " " in fact else -3
        return {"pairs": [{"answer": fact[cut:], "question": f"{new(5)} {fact[:cut]}?"}]}
    if "answers" in schema.get("properties", ()):  # today's check of those questions
        fact, *questions = asked.splitlines()
        return {"answers": [fact.rstrip(".。").split()[-1]] * len(questions)}
    if step == "pairs":
        return {"pairs": [{"question": f"{new()}?", "answer": quoted()} for _ in range(2)]}
    if step == "principled":
        return {"principles": ["candour", "坦诚"], "note": new(), "answer": f"{new()}?"}
    if step == "answer_with_quote":
        return dict.fromkeys(("quote", "reasoning", "answer"), quoted())

    def fill(part):
        part = schema["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        if "enum" in part:
            return part["enum"][0]
        if part.get("type") == "object":
            return {name: fill(field) for name, field in part.get("properties", {}).items()}
        if part.get("type") == "array":
            return [fill(part["items"]) for _ in range(part.get("minItems", 2))]
        return 4711 if part.get("type") == "integer" else f"{new(5)} 4711?"

    return fill(schema)
