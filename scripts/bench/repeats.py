"""How many planted copies are found, and how many distinct rows are dropped.

SYNTH_TEST_DATA=... python scripts/bench/repeats.py dedup|tasks|questions|semantic [MODEL]

It also measures an older release that PYTHONPATH names.
"""

import gzip
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import synth
from synth.checks.rules.filter_rules import RULES

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from methods.scripted_steps import script, write_rows
from mock_server import MockServer

DATA = Path(os.environ["SYNTH_TEST_DATA"])
EDITS = ("exact", "case", "polite", "dropped", "added", "changed")
TOKENIZER, STEPS = "HuggingFaceTB/SmolLM2-135M-Instruct", ("dedup", "filter", "encode")


def read(name):
    text = (gzip.open if name.endswith(".gz") else open)(DATA / name, "rt", encoding="utf-8").read()
    return json.loads(text) if text[0] == "[" else list(map(json.loads, text.split("\n")[:-1]))


def edited(text, edit, lang, rng):
    """A copy: in capitals without its last mark, more polite, or with one random word edited."""
    if edit == "exact":
        return text
    if edit == "case":
        return text.upper().rstrip(".?。？")
    if edit == "polite":
        return f"请问，{text}" if lang == "zh" else f"Could you please {text[0].lower()}{text[1:]}"
    word = rng.choice(list(re.finditer(r"[\u4e00-\u9fff]{1,2}|[^\W\u4e00-\u9fff]+", text)))
    other = "简要" if lang == "zh" else "simple"
    gap = "" if lang == "zh" else " "
    new = {"dropped": "", "added": other + gap + word[0], "changed": other}[edit]
    return text[: word.start()] + new + text[word.end() :]


def planted(name, rows, lang, scratch, count=600):
    """`rows` are Alpaca's columns. A copy has an edited instruction, and the rest as it was."""
    rng, rows = random.Random(0), list({json.dumps(row): row for row in rows}.values())
    copies = [
        row | {"instruction": edited(row["instruction"], edit, lang, rng), "edit": edit}
        for row, edit in zip(rng.sample(rows, count), EDITS * count, strict=False)
    ]
    path, start = write_rows(scratch / "rows.jsonl", rows + copies), time.process_time()
    run = synth.dedup(path, out=scratch / name.replace(" ", "-"))
    seconds = time.process_time() - start
    drops = Counter(drop.record.meta.extra.get("edit") for drop in run.rejections())
    lost = drops.pop(None, 0)
    by_edit = ", ".join(f"{edit} {drops[edit]}" for edit in EDITS)
    print(f"{name}: {lost:,} of {len(rows):,} rows dropped, in {seconds:.1f} s;", end=" ")
    print(f"{drops.total()} of {count} copies found ({by_edit})")


def dedup(scratch):
    for lang in ("en", "zh"):
        planted(f"bare {lang}", read(f"instructions/alpaca_{lang}.jsonl.gz"), lang, scratch)
        planted(f"answered {lang}", read(f"chats/alpaca_{lang}_demo.json"), lang, scratch)
    chats = (row["conversations"] for row in read("chats/sharegpt_zh_medical.jsonl"))
    rows = [{"instruction": asked["value"], "output": said["value"]} for asked, said, *_ in chats]
    planted("medical zh", rows, "zh", scratch)


def task_rows(task, side):
    description = json.loads((DATA / "tasks" / task / "task.json").read_bytes())["description"]
    return [{"instruction": description, **row} for row in read(f"tasks/{task}/{side}.jsonl")]


def tasks(scratch):
    for task in ("banking", "weather_slots"):
        for side in ("train", "test"):
            rows, out = task_rows(task, side), scratch / f"{task}-{side}"
            path = write_rows(scratch / "rows.jsonl", rows)
            options = "--input", path, "--set", f"encode.tokenizer={TOKENIZER}", "--out", out
            command = sys.executable, "-m", "synth", "run", "chats-to-training", *options
            subprocess.run(command, check=True, capture_output=True)
            kept = (f"{x} {synth.Run(out / 'steps' / x).kept}" for x in STEPS)
            print(f"{task} {side}: of {len(rows)} rows, these steps keep: {', '.join(kept)}")


def questions(scratch):
    """A strong model's questions and answers, served as the replies to plain self-qa."""
    for lang in ("en", "zh"):
        documents, asked = read(f"strong/{lang}/documents.jsonl"), defaultdict(dict)
        for row in read(f"strong/{lang}/qa.jsonl"):
            if not row["declines"]:
                asked[row["document_id"]][row["question"]] = row["answer"]
        for half in (0, 1):
            served = [(x["text"], list(asked[x["id"]].items())[:10]) for x in documents[half::2]]
            run = served_run(served, scratch / f"{lang}-{half}")
            lost, total = run.manifest.counts.reasons.get("duplicate", 0), run.kept + run.rejected
            print(f"{lang}, half {half + 1}: {lost} of {total} distinct questions are duplicates")


def served_run(served, out):
    """Each document is one passage, and only the rule `duplicate` applies."""
    answers = {question: answer for _, pairs in served for question, answer in pairs}

    def listed(body):
        pairs = next(x for text, x in served if text in body["messages"][-1]["content"])
        return "\n".join(f"{at}. {question}" for at, (question, _) in enumerate(pairs, 1))

    def answer(body):
        return next(x for asked, x in answers.items() if asked in body["messages"][-1]["content"])

    served = [(" ".join(text.replace("#", "").split()), pairs) for text, pairs in served]
    corpus = write_rows(out.with_suffix(".jsonl"), [{"text": text} for text, _ in served])
    server = MockServer(script(questions=listed, grounded_answer=answer))
    skip = "not_a_question source_reference no_subject wrong_language unsupported"
    options = {"skip": f"{skip} unsupported_words unsupported_number".split(), "questions": 10}
    try:
        model = synth.Model(base_url=server.url)
        return synth.generate(
            "self-qa", corpus=corpus, out=out, model=model, max_chars=100_000, **options
        )
    finally:
        server.close()


def semantic(scratch, model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"):
    """`filter --semantic-dedup` on distinct rows, and on 100 copies with a word added."""
    sets = {("en", "banking"): task_rows("banking", "test")}
    for lang in ("en", "zh"):
        sets[lang, "alpaca"] = read(f"chats/alpaca_{lang}_demo.json")[500:]
        asked = {x["question"]: x for x in read(f"strong/{lang}/qa.jsonl") if not x["declines"]}
        sets[lang, "strong"] = [{"instruction": x, "output": asked[x]["answer"]} for x in asked]
    for (lang, name), rows in sets.items():
        rng, rows = random.Random(0), list({json.dumps(row): row for row in rows}.values())
        column = "input" if name == "banking" else "instruction"
        copies = [
            row | {column: edited(row[column], "added", lang, rng), "edit": "added"}
            for row in rng.sample(rows, 100)
        ]
        path, out = write_rows(scratch / "rows.jsonl", rows + copies), scratch / f"{name}-{lang}"
        try:
            run = synth.filter(
                path, out=out, semantic_dedup=True, embedding_model=model, skip=list(RULES)
            )
        except synth.SynthError as error:
            print(f"{name} {lang}: {error}")
            continue
        drops = Counter(drop.record.meta.extra.get("edit") for drop in run.rejections())
        cosine = run.manifest.stats.get("similarity", 0.92)
        print(f"{name} {lang}: {drops[None]} of {len(rows)} rows dropped;", end=" ")
        print(f"{drops['added']} of 100 copies found, at a cosine of {cosine:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        globals()[sys.argv[1]](Path(folder), *sys.argv[2:])
