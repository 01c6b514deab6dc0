"""What a student learns from other data than the recipe's, by the questions of assistant.py.

SYNTH_TEST_DATA=... python scripts/bench/closed_book.py --out DIR [--arms NAME...]

Every arm trains every weight of the student on the same number of tokens. The control is the
questions on passages that no arm has. Run it again with the same --out to resume.
"""

import argparse
import gzip
import json
import os
import re
from functools import cached_property
from pathlib import Path

import synth

DATA = Path(os.environ["SYNTH_TEST_DATA"], "teaching")
STUDENT = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTROL, FORMAT = range(50, 70), range(79, 100)  # passages, by number
STEP_TOKENS = 500
ARMS = ("untuned", "passages", "paper", "ready_qa", "ready_all")
_PAIR = re.compile(r"(?:\A|Question \d+:)\s*(.+)\s+Answer \d+:\s*(.+)")


def read(name, numbers):
    with (gzip.open if name.endswith(".gz") else open)(DATA / name, "rt") as lines:
        rows = map(json.loads, lines)
        return [row for row in rows if int(row.get("passage_id", row.get("id"))[1:]) in numbers]


def chat(title, question, answer):
    return synth.Example.of(f"{title}: {question}", answer).content()


class Bench:
    """Each arm is a method that gives its student."""

    def __init__(self, options):
        self.options, self.out = options, options.out
        self.out.mkdir(parents=True, exist_ok=True)
        self.taught = range(*options.passages)
        passages = read("passages.jsonl", self.taught)
        self.titles = {row["id"]: row["title"] for row in passages}
        self.corpus = self.write("corpus", passages)
        texts = self.write("texts", [{"text": f"{x['title']}\n{x['text']}"} for x in passages])
        # Short answers on other passages: without them, some arms would not learn to answer at all.
        others = [
            chat(x["title"], x["question"], x["answer"]) for x in read("questions.jsonl", FORMAT)
        ]
        self.basics = [texts, self.write("format", others)]

    def untuned(self):
        return STUDENT

    def passages(self):
        return self.train("passages", *self.basics)

    def paper(self):
        """Self-QA with its default options."""
        run = synth.generate("self-qa", corpus=self.corpus, out=self.out / "paper")
        rows = [chat(x.meta.extra["title"], x.prompt, x.answer) for x in run.records()]
        return self.train("paper", *self.basics, self.write("paper", rows))

    def ready_qa(self):
        return self.train("ready_qa", *self.basics, self.ready_made[0])

    def ready_all(self):
        return self.train("ready_all", *self.basics, *self.ready_made)

    @cached_property
    def ready_made(self):
        """A 7B model's question-answer pairs, and then larger models' rewrites and implications."""
        pairs, texts = [], []
        for row in read("ready_made.jsonl.gz", self.taught):
            title = self.titles[row["passage_id"]]
            if row["kind"] == "qa":
                pairs += [chat(title, *pair) for pair in _PAIR.findall(row["text"])]
            else:
                parts = [part for part in row["text"].split("\n\n") if len(part) > 80]
                texts += [{"text": f"{title}\n{part}"} for part in parts]
        return self.write("ready_pairs", pairs), self.write("ready_texts", texts)

    def train(self, name, *sources):
        """In steps of about equal tokens, however long an arm's rows are."""
        out = self.out / f"{name}-{self.options.seed}"
        mixed = synth.mix(sources, general_share=0, out=out / "mix")
        encoded = synth.encode(mixed, tokenizer=STUDENT, chat_template="chatml", out=out / "encode")
        rows = max(1, round(STEP_TOKENS * encoded.kept / encoded.manifest.stats["tokens"]))
        tuning = synth.Tuning(
            full=True, learning_rate=3e-4, batch_size=rows, tokens=self.options.tokens
        )
        return synth.train(
            encoded, model=STUDENT, out=out / "model", seed=self.options.seed, tuning=tuning
        ).path

    def score(self, name, student, test, numbers, metrics):
        run = synth.evaluate(
            self.write(test, read("questions.jsonl", numbers)),
            model=synth.Model(name=str(student), max_tokens=32, concurrency=48),
            template="{{ title }}: {{ question }}",
            metric=metrics,
            out=self.out / "scores" / f"{name}-{self.options.seed}-{test}",
            update=True,
        )
        return {
            key: x[str(student)]
            for key, x in run.manifest.stats.items()
            if key in ("scores", "intervals", "loss", "answers") and str(student) in x
        }

    def line(self, name):
        student = getattr(self, name)()
        own = self.score(name, student, "test", self.taught, ["contains", "likelihood"])
        control = self.score(name, student, "control", CONTROL, ["contains"])
        low, high = own["intervals"]["contains"]
        rows = "" if student == STUDENT else f"{synth.Run(student).kept:,}"
        return (
            f"| {name} | {rows} | {own['scores']['contains']:.0%} ({low:.0%} to {high:.0%}) "
            f"| {control['scores']['contains']:.0%} | {own['loss']:.2f} "
            f"| {own['answers']['mean_words']:.0f} |"
        )

    def write(self, name, rows):
        path = self.out / f"{name}.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--passages", type=int, nargs=2, default=(0, 20), metavar=("FROM", "TO"))
    parser.add_argument("--tokens", type=int, default=70_000, help="to train each student on")
    parser.add_argument("--seed", type=int, default=0, help="of the training")
    return parser


def main():
    parser = arguments(__doc__)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    options = parser.parse_args()
    if options.passages[1] > CONTROL.start:
        parser.error(f"the passages from {CONTROL.start} on are the control and the format's")
    bench = Bench(options)
    lines = [bench.line(name) for name in options.arms]
    print("| Arm | Rows | Contains the answer | Control | Loss on the answer | Words an answer |")
    print("|---" * 6 + "|", *lines, sep="\n")


if __name__ == "__main__":
    main()
