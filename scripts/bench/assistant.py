"""`documents-to-model` at its defaults, scored on people's questions, which no step has seen.

SYNTH_TEST_DATA=... python scripts/bench/assistant.py SET --out DIR [--student FOLDER]

Run it again with the same --out to resume.
"""

import argparse
import json
import os
import random
from pathlib import Path
from statistics import mean

from transformers import AutoTokenizer

import synth
from synth.checks.scorers.declining import declining_verdict
from synth.text.phrases import contains

DATA = Path(os.environ["SYNTH_TEST_DATA"], "teaching")
UNTUNED = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT, LONG = 32, 64  # tokens of an answer that count
NO_ANSWER = {"answer": "I don't know.", "unanswerable": True}
SCORING = {"template": "{{ title }}: {{ question }}", "metric": "contains", "max_tokens": LONG}


def read(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def _wikipedia(taught, unseen):
    passages, questions = read("passages.jsonl"), read("questions.jsonl")
    own, other = ({passages[at]["id"] for at in numbers} for numbers in (taught, unseen))
    return [passages[at] for at in taught], {
        "answerable": [x for x in questions if x["passage_id"] in own],
        "on unseen passages": [x | NO_ANSWER for x in questions if x["passage_id"] in other],
    }


def wikipedia():
    return _wikipedia(range(20), range(50, 70))


def development():
    """The passages that settings are chosen on."""
    return _wikipedia(range(20, 40), range(79, 100))


def manual():
    questions = read("manual/questions.jsonl")
    return read("manual/documents.jsonl"), {
        "answerable": [x for x in questions if x["kind"] != "yes_no"],
        "yes or no": [x for x in questions if x["kind"] == "yes_no"],
    }


def unanswerable():
    return read("unanswerable/documents.jsonl"), {
        "answerable": read("unanswerable/answerable.jsonl"),
        "unanswerable": [x | NO_ANSWER for x in read("unanswerable/unanswerable.jsonl")],
    }


SETS = {one.__name__: one for one in (wikipedia, development, manual, unanswerable)}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def lines(scored):
    """One for each part of the test and each set-up."""
    tokenizer, found = AutoTokenizer.from_pretrained(UNTUNED), {}
    for row in scored.records():
        result = row.meta.extra["eval"]
        for name, answer in result["answers"].items():
            text = answer["text"] or ""
            start = tokenizer.decode(tokenizer.encode(text)[:SHORT])
            right = [any(contains(x, y) for y in result["references"]) for x in (start, text)]
            declined = declining_verdict(text, result["question"]).score == 1
            set_up = ("untuned" if name.startswith(UNTUNED) else "tuned") + (
                ", with retrieval" if name.endswith("retrieval") else ""
            )
            figures = found.setdefault((row.meta.extra["part"], set_up), [])
            figures.append([*right, declined, len(text.split())])
    yield f"| Questions | Student | Contains, in {SHORT} tokens | In {LONG} | Declined | Words |"
    yield "|---" * 6 + "|"
    for (part, set_up), figures in found.items():
        *shares, words = map(mean, zip(*figures, strict=True))
        cells = " | ".join(f"{share:.0%}" for share in shares)
        yield f"| {len(figures)} {part} | {set_up} | {cells} | {words:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--student", help="score this tuned model, in place of running the recipe")
    parser.add_argument("--seed", type=int, default=0, help="of the training")
    options = parser.parse_args()
    documents, parts = SETS[options.set]()
    corpus = write(options.out / "corpus.jsonl", documents)
    questions = (row | {"part": part} for part, rows in parts.items() for row in rows)
    test = write(options.out / "test.jsonl", questions)
    if options.student:
        given = {"model": options.student, "retrieve": corpus, "update": True}
        scored = synth.evaluate(test, out=options.out / "scores", **given, **SCORING)
    else:
        changes = {"split.enabled": False, "eval.source": str(test), "train.seed": options.seed}
        changes |= {f"eval.{name}": value for name, value in SCORING.items()}
        print(synth.run("documents-to-model", input=corpus, out=options.out / "run", set=changes))
        scored, rows = (synth.Run(options.out / "run/steps" / x) for x in ("eval", "filter"))
        sample = random.Random(0).sample(list(rows.records()), 50)
        write(options.out / "to_label.jsonl", (row.content() for row in sample))
    print(*lines(scored), sep="\n")


if __name__ == "__main__":
    main()
