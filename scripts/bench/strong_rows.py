"""How many of a strong model's rows on documents pass Synth's rules.

SYNTH_TEST_DATA=... python scripts/bench/strong_rows.py [--half 1|2] [--show]

The rows are served as a teacher's replies to `self-qa --pairs`, and then filtered. Each document is
one passage. The judge passes every row, so this counts only what the rules lose.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import synth

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from methods.scripted_steps import write_rows
from methods.teacher import entry, strong
from mock_server import MockServer, last

DATA = Path(os.environ["SYNTH_TEST_DATA"], "strong")


def read(path):
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


def measure(lang, half, folder):
    """Returns the number of distinct rows, and the rejections."""
    documents = read(DATA / lang / "documents.jsonl")[half - 1 :: 2]
    texts = {x["id"]: " ".join(x["text"].replace("#", "").split()) for x in documents}
    rows = {name: {} for name in texts}
    for row in read(DATA / lang / "qa.jsonl"):
        if row["document_id"] in rows and not row["declines"]:
            rows[row["document_id"]][row["question"]] = entry(
                "fact", row["answer"], row["question"]
            )

    def whole(body):
        if "Cover only" in last(body) or "只针对" in last(body):
            return {"rows": []}
        name = next(name for name, text in texts.items() if text[:600] in last(body))
        return {"rows": list(rows[name].values())}

    every = [one for own in rows.values() for one in own.values()]
    server = MockServer(strong(every, whole=whole, answer="Yes"))
    corpus = write_rows(folder / "in.jsonl", ({"text": texts[x]} for x in texts if rows[x]))
    made = synth.generate(
        "self-qa",
        corpus=corpus,
        kinds=["fact"],
        max_chars=200_000,
        entailment_model="judge",
        model=synth.Model(base_url=server.url),
        out=folder / "rows",
    )
    server.close()
    filtered = synth.filter(made, out=folder / "filtered")
    drops = [*made.rejections(), *filtered.rejections()]
    assert made.manifest.stats["teacher_is_strong"]
    assert filtered.kept + len(drops) == len(every)
    return len(every), drops


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--half", type=int, choices=(1, 2), default=2, help="rules follow the first"
    )
    parser.add_argument("--show", action="store_true", help="print each row that is dropped")
    given = parser.parse_args()
    for lang in ("en", "zh"):
        with tempfile.TemporaryDirectory() as folder:
            count, drops = measure(lang, given.half, Path(folder))
        print(
            f"{lang}: kept {count - len(drops)} of {count}", dict(Counter(x.reason for x in drops))
        )
        for drop in drops if given.show else ():
            print(f"  {drop.reason} ({drop.detail}): {drop.record.prompt} | {drop.record.answer}")


if __name__ == "__main__":
    main()
