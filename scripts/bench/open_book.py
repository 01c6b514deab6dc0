"""With its passage among three others in the prompt, does a student answer people's questions?

SYNTH_TEST_DATA=... python scripts/bench/open_book.py --out DIR

The student learns from RAFT rows, as many as fit the tokens of closed_book.py.
"""

import random

from closed_book import CONTROL, STUDENT, Bench, arguments, read

import synth
from synth.llm.prompts import Prompts
from synth.methods.raft import ROW_PHRASES
from synth.text.phrases import contains

UNUSED = {"quote": "", "reasoning": "", "answer": "", "is_shown": True, "declines": False}
UNUSED["words"] = {phrase: phrase for phrase in ROW_PHRASES}


def questions(numbers):
    passages, prompts = read("passages.jsonl", numbers), Prompts("raft")
    for row in read("questions.jsonl", numbers):
        rng = random.Random(row["question"])
        (own,) = (x for x in passages if x["id"] == row["passage_id"])
        others = [x for x in passages if x is not own and not contains(x["text"], row["answer"])]
        shown = rng.sample([own, *rng.sample(others, 3)], 4)
        variables = {"question": f"{row['title']}: {row['question']}", "passages": shown}
        yield row | {"question": prompts.render("row", "en", variables | UNUSED)[0]["content"]}


def scores(bench, name, student, test, numbers):
    """A quoted sentence is likely to contain the answer, so the last line is scored too."""
    run = synth.evaluate(
        bench.write(f"open-{test}", questions(numbers)),
        model=synth.Model(name=str(student), max_tokens=128, concurrency=48),
        metric="contains",
        out=bench.out / "scores" / f"open-{name}-{bench.options.seed}-{test}",
        update=True,
    )
    results = [row.meta.extra["eval"] for row in run.records()]
    last_lines = [x["answers"][str(student)]["text"].rpartition("\n")[2] for x in results]
    right = sum(
        contains(said, x["references"][0]) for said, x in zip(last_lines, results, strict=True)
    )
    stats = run.manifest.stats
    anywhere, words = (
        stats["scores"][str(student)]["contains"],
        stats["answers"][str(student)]["mean_words"],
    )
    return f"{anywhere:.0%} | {right / len(results):.0%} | {words:.0f}"


def main():
    bench = Bench(arguments(__doc__).parse_args())
    asked = {"corpus": bench.corpus, "kinds": ["fact"], "pairs": 1}
    pairs = synth.generate("self-qa", out=bench.out / "pairs", **asked)
    rows = synth.generate("raft", corpus=pairs, out=bench.out / "raft")
    students = {"untuned": STUDENT, "raft": bench.train("raft", rows)}
    print("| Student | Passages | Contains the answer | In its last line | Words an answer |")
    print("|---" * 5 + "|")
    for test, numbers in {"taught": bench.taught, "unseen": CONTROL}.items():
        for name, student in students.items():
            print(
                f"| {name} | {test} | {scores(bench, name, student, test, numbers)} |", flush=True
            )


if __name__ == "__main__":
    main()
