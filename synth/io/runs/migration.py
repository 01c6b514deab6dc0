"""Brings what format 1 stored up to format 2. No other code knows of format 1.

Records, rejections, decisions and replies are the same in both. A manifest is upgraded as it is
read, a journal as it is opened, and a checkpoint as its folder is opened for writing.
"""

import sqlite3
from itertools import pairwise
from pathlib import Path
from typing import Any

import orjson

from synth.core.records import digest

FORMAT_VERSION = 2
RECIPE_STEP = "recipe step"  # among a step's hashes: what the recipe last ran it with

# These asked for plain text, which no step reads any more.
_NOW_TYPED = {
    "self-instruct": ("tasks", "input_first", "output_first", "alpaca"),
    "self-align": ("topics", "principled"),
    "self-qa": ("questions",),
    "caption-qa": ("pairs", "heard_pairs"),
}
# The tuning that documents-to-model spelt out, and the same step's today.
_PINNED = {"--full": digest(True), "--learning-rate": digest(3e-4), "--batch-size": digest(10)}
_UNPINNED = {"--full": digest("auto"), "--batch-size": digest(8)}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    hashes, settings, stats = (manifest[name] for name in ("hashes", "settings", "stats"))
    hashes.pop("prompts", None)  # some of the prompts that it stood for are gone
    if RECIPE_STEP in hashes:  # it was signed with the package's version, whatever its stage
        manifest["version"] = "0.1.0"
        manifest["hashes"] = _unpinned(hashes)
    match manifest["command"]:
        case "generate":  # the judge was the default support check
            settings["entailment_model"] = settings.get("entailment_model") or "judge"
        case "table impute" if settings.get("threshold") == 0:  # the default, and so no choice
            del settings["threshold"]
        case "split" if "rule" in stats:
            stats["rule"].pop("alone_by", None)
        case "train":  # the summary says it, of the folder's present place
            manifest["notes"] = [x for x in manifest["notes"] if not x.startswith("Use it with ")]
        case "eval" if "cautions" in stats:  # the lines that review decisions write anew
            stats["summary"] = [x for x in manifest["notes"] if x not in stats["cautions"]]
        case "clean":
            for measure in (x for step in stats.get("steps", ()) for x in step.get("measures", ())):
                measure["dropped"] = measure.get("dropped") or _surely_dropped(measure)
    return manifest | {"format_version": FORMAT_VERSION}


def upgrade_journal(journal: sqlite3.Connection) -> None:
    if journal.execute("PRAGMA user_version").fetchone()[0] >= FORMAT_VERSION:
        return
    with journal:
        journal.execute("BEGIN")
        columns = [row[1] for row in journal.execute("PRAGMA table_info(replies)")]
        if columns and "cached_tokens" not in columns:
            journal.execute("ALTER TABLE replies ADD COLUMN cached_tokens INTEGER DEFAULT 0")
        for name, text in journal.execute("SELECT name, value FROM facts").fetchall():
            fact = orjson.loads(text)
            if name == "prompts":
                fact = {part: _without_typed(templates) for part, templates in fact.items()}
            elif name.endswith("hashes"):
                fact.pop("prompts", None)
            elif name.endswith("options") and fact.get("entailment_model") == "":
                fact["entailment_model"] = "judge"
            journal.execute("REPLACE INTO facts VALUES (?, ?)", (name, orjson.dumps(fact).decode()))
        journal.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def upgrade_checkpoints(run: Path) -> None:
    """A plan now says what the tuning left open, so that a training goes on as it began."""
    plan_file, hashes_file = run / "checkpoints/plan.json", run / "checkpoints/hashes.json"
    if not plan_file.is_file() or "setup" in (plan := orjson.loads(plan_file.read_bytes())):
        return
    if run.parent.name == "steps":
        _replace(hashes_file, _unpinned(orjson.loads(hashes_file.read_bytes())))
    setup = dict(plan["tuning"])
    if setup["full"] and not (setup["learning_rate"] or plan.get("is_dpo")):
        setup["learning_rate"] = 2e-5
    _replace(plan_file, plan | {"setup": setup})


def _unpinned(hashes: dict[str, str]) -> dict[str, str]:
    if not hashes.items() >= _PINNED.items():
        return hashes
    return {name: value for name, value in hashes.items() if name not in _PINNED} | _UNPINNED


def _without_typed(templates: dict[str, str]) -> dict[str, str]:
    return {
        name: source
        for name, source in templates.items()
        if Path(name).stem not in _NOW_TYPED.get(name.partition("/")[0], ())
    }


def _surely_dropped(measure: dict[str, Any]) -> list[int]:
    """For each bin of a cleaning filter's values: its count if all of it is beyond a limit."""
    low, high = measure["min"], measure["max"]
    return [
        count if (low is not None and end <= low) or (high is not None and start > high) else 0
        for count, (start, end) in zip(measure["counts"], pairwise(measure["edges"]), strict=True)
    ]


def _replace(file: Path, value: dict[str, Any]) -> None:
    draft = file.with_suffix(".draft")
    draft.write_bytes(orjson.dumps(value))
    draft.replace(file)
