"""The recipe task-to-model on a task with people's labels, and what each of its parts adds.

    python scripts/bench/task_model.py TASK_FOLDER --out RUN [--unlabelled] [--dev] [--seeds 2]
        [--ablate] [--set STEP.OPTION=VALUE ...] [--model NAME] [--base-url URL]

TASK_FOLDER has task.json (a description, a kind and labels), train.jsonl and test.jsonl, whose rows
are an input and an output. For the kind "json", the labels are the names of optional text fields.

The examples are the first two rows of each label in train.jsonl, or else its first 20. With
--unlabelled, the other rows' inputs are the task's real inputs. With --dev, those rows are the test
in place of test.jsonl (every second one, if --unlabelled has the rest): choose settings there.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import synth


def rows_of(file):
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()]


def task_of(folder, unlabelled, dev):
    about, rows = json.loads((folder / "task.json").read_bytes()), rows_of(folder / "train.jsonl")
    task, seen, examples, rest = {"description": about["description"]}, Counter(), [], []
    for row in rows:
        seen[label := row["output"] if about["kind"] == "label" else ""] += 1
        (examples if seen[label] <= (2 if label else 20) else rest).append(row)
    if about["kind"] == "label":
        task["labels"] = about["labels"]
    else:
        fields = {name: {"type": "string"} for name in about["labels"]}
        task["schema"] = {"type": "object", "properties": fields, "additionalProperties": False}
    test = rows_of(folder / "test.jsonl")
    if dev:
        test, rest = (rest[::2], rest[1::2]) if unlabelled else (rest, [])
    inputs = {"inputs": [{"input": row["input"]} for row in rest]} if unlabelled else {}
    return task | inputs | {"examples": examples, "test": test}


def score_of(model, task, out):
    stats = synth.evaluate(task["test"], task=task, model=str(model), out=out).manifest.stats
    return stats["scores"][str(model)][stats["metric"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--unlabelled", action="store_true")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--seeds", type=int, default=2, help="of the last training")
    parser.add_argument("--ablate", action="store_true", help="also train with no second round")
    parser.add_argument("--set", nargs="*", default=[])
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    given = parser.parse_args()
    task, out = task_of(given.folder, given.unlabelled, given.dev), given.out
    changes = {x.partition("=")[0]: json.loads(x.partition("=")[2]) for x in given.set}
    teacher = synth.Model(name=given.model, base_url=given.base_url)
    print(
        run := synth.run("task-to-model", input=task, model=teacher, set=changes, out=out / "run")
    )

    steps = run.path / "steps"
    made = synth.Run(steps / "train").manifest.settings
    tuning = synth.Tuning(**made["tuning"])
    rows = [steps / "generate", steps / "generate" / "examples.jsonl"]
    trainings = {f"seed {seed}": (steps / "mix", seed) for seed in range(1, given.seeds)}
    if given.ablate:
        trainings["without the rows like mistakes"] = rows, 0
    for name, (source, seed) in trainings.items():
        folder = out / name.replace(" ", "-")
        synth.train(source, model=made["model"], tuning=tuning, seed=seed, out=folder / "model")
        print(f"{name}: {score_of(folder / 'model', task, folder / 'eval'):.1%}", flush=True)


if __name__ == "__main__":
    main()
