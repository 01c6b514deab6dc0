"""Judges beside people's labels.

SYNTH_TEST_DATA=... python scripts/bench/judges.py PART... --out DIR [--halves reported]

Each set is dealt into two halves. Settings come from the first, and the second is reported.
"""

import argparse
import csv
import json
import os
from pathlib import Path

from sklearn.metrics import roc_auc_score

import synth
from synth.checks.rules.filter_rules import RULES
from synth.checks.support import Claim

DATA = Path(os.environ["SYNTH_TEST_DATA"], "judging")
ENTAILMENT = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
HALVES = {"tuning": slice(0, None, 2), "reported": slice(1, None, 2)}


def begin(half):
    with (DATA / "begin_dev_wow.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[half]
    return [
        {"prompt": x["message"], "output": x["response"], "passage": x["knowledge"]}
        | {"good": x["begin_label"] == "Fully attributable"}
        for x in rows
    ]


def entailment(half, out, **_):
    rows = begin(half)
    return synth.filter(rows[:1], labels=rows, label="good", entailment_model=ENTAILMENT, out=out)


def support(half, **options):
    rows = begin(half)
    return synth.filter(rows[:1], labels=rows, label="good", judge=True, ask="supported", **options)


class Checked(synth.Strategy):
    """Keeps the rows that the methods' support check passes."""

    rows: list[dict]

    def items(self):
        return self.rows

    async def make(self, row, work):
        claim = Claim("", row["passage"], row["output"], row["prompt"])
        support = await self.support_check.support(claim, work)
        self.check("unsupported", self.support_check.fault(support))
        work.keep(synth.Example.of(row["prompt"], row["output"], good=row["good"]))


def auto(half, **options):
    rows = begin(half)
    run = synth.generate(Checked, rows=rows, entailment_model="auto", **options)
    good, right = sum(x["good"] for x in rows), sum(x.meta.extra["good"] for x in run.records())
    return f"{run}\nOf {len(rows)} rows, {good} are supported, and {right} of those are kept."


class Scored(Checked):
    """Keeps every row, with its support."""

    async def make(self, row, work):
        check = self.support_check
        support = await check.support(Claim("", row["passage"], row["text"]), work)
        found = {"support": support.score, "passes": not check.fault(support)}
        work.keep(synth.Example.of(row["source_id"], row["text"], label=row["label"], **found))


def faithbench(half, out, **options):
    """Faithful summaries against unfaithful ones. Those with a benign addition are left out."""
    rows = map(json.loads, (DATA / "faithbench.jsonl").read_text().splitlines())
    rows, lines = [row for row in rows if row["label"] != "benign"][half], []
    for check in (ENTAILMENT, "auto"):  # they share one journal
        run = synth.generate(
            Scored, rows=rows, entailment_model=check, update=True, out=out, **options
        )
        found = [x.meta.extra for x in run.records()]
        good = [x["label"] == "faithful" for x in found]
        kept = [is_good for x, is_good in zip(found, good, strict=True) if x["passes"]]
        lines.append(
            f"{check}: AUC {roc_auc_score(good, [x['support'] for x in found]):.3f}. It keeps "
            f"{sum(kept)} of {sum(good)} faithful, and {kept.count(False)} of "
            f"{good.count(False)} unfaithful."
        )
    return "\n".join(lines)


def strong_rows(lang, width):
    """A strong model's answers, each with `width` characters or more round its evidence."""
    documents, rows = (
        map(json.loads, (DATA.parent / "strong" / lang / name).read_text().splitlines())
        for name in ("documents.jsonl", "qa.jsonl")
    )
    texts = {document["id"]: document["text"] for document in documents}
    for row in rows:
        text, evidence = texts[row["document_id"]], row["evidence"]
        if evidence and not row["declines"] and all(x in text for x in evidence):
            start = min(map(text.index, evidence))
            end = max(text.index(x) + len(x) for x in evidence)
            margin = max(0, (width - (end - start)) // 2)
            if end - start <= 1.25 * width:
                passage = text[max(0, start - margin) : end + margin]
                yield {"prompt": row["question"], "output": row["answer"], "passage": passage}


def strong(half, out, **options):
    lines = []
    for lang, width in (("en", 1200), ("zh", 400)):
        rows = [row | {"good": True} for row in strong_rows(lang, width)][half]
        for check in ("judge", ENTAILMENT, "auto"):  # they share one journal
            given = {"rows": rows, "entailment_model": check, "lang": lang, "update": True}
            run = synth.generate(Checked, out=out / lang, **given, **options)
            lines.append(f"{lang}, {check}: kept {run.kept} of {len(rows)}")
    return "\n".join(lines)


def pairwise(half, **options):
    pairs = [
        {"prompt": x["input"]}
        | {"chosen": x[f"output_{x['label']}"], "rejected": x[f"output_{3 - x['label']}"]}
        for x in json.loads((DATA / "llmbar_natural.json").read_text())[half]
    ]
    return synth.filter(pairs, judge=True, ask="better", skip=RULES, **options)


def main():
    parts = {
        part.__name__: part for part in (entailment, support, auto, faithbench, strong, pairwise)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--base-url")
    parser.add_argument("--halves", nargs="+", choices=HALVES, default=HALVES)
    options = parser.parse_args()
    model = synth.Model(
        name=options.model,
        base_url=options.base_url,
        extra_body={"chat_template_kwargs": {"enable_thinking": False}},
    )
    for part in options.parts:
        for name in options.halves:
            result = parts[part](HALVES[name], out=options.out / f"{part}-{name}", model=model)
            print(f"== {part}, {name} half\n{result}", flush=True)


if __name__ == "__main__":
    main()
