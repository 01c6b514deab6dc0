"""A recipe's closing sentence: what its model scores, and what that cost."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from synth.app.recipes.step import Step
from synth.core.options import as_list
from synth.io.runs.decisions import read_decisions
from synth.io.runs.journal_file import JOURNAL
from synth.io.runs.manifest import Manifest
from synth.io.runs.progress import duration, money
from synth.llm.journal import Journal, Spent
from synth.llm.runner.budget import cost_of
from synth.training.evaluation.results import Scored
from synth.training.evaluation.reviewed import Rescorer, stored_rows
from synth.training.evaluation.summary import verdict


def last_scores(steps: list[Step]) -> Step | None:
    return next((step for step in reversed(steps) if step.output == "scores"), None)


def result(steps: list[Step], out: Path) -> str:
    """It is about the last eval step, and empty if there is none."""
    last = last_scores(steps)
    if last is None or not (score := (manifest := Manifest.load(last.folder)).stats.get("result")):
        return ""
    if last.scored:
        score = f"{last.options['against']} scored {verdict(manifest)}"
    is_own = any(Path(x).is_relative_to(out) for x in as_list(last.options["source"]))
    is_generated = is_own and any(step.makes_more for step in steps)
    opening = "On test questions that the teacher wrote itself, " if is_generated else ""
    costs = " and ".join(filter(None, [teaching_cost(steps, out), training_cost(steps)]))
    return opening + score.removesuffix(".") + (f"; it cost {costs}." if costs else ".")


def teaching_cost(steps: list[Step], out: Path) -> str:
    """What the journal holds of each step's teacher and judge. A student's replies are free."""
    if not (out / JOURNAL).is_file():
        return ""
    used: list[Spent] = []
    with closing(Journal(out)) as journal:
        prices = journal.recall("prices")
        for step in steps:
            roles = {flag.parameter for flag in step.model_flags()} - step.students
            hashes = Manifest.load(step.folder).hashes if roles else {}
            names = {x if x == "model" else f"{x.removesuffix('_model')} model" for x in roles}
            teachers = {hashes.get(name) for name in names}
            used += [spent for spent in journal.totals(step.folder) if spent.model in teachers]
    if not used:
        return ""
    tokens = f"{sum(x.input_tokens + x.output_tokens for x in used):,} teacher tokens"
    if not all(spent.model in prices for spent in used):
        return tokens
    cost = sum(cost_of(spent, prices) for spent in used)
    return f"{tokens} ({money(cost)} at your prices)"


def training_cost(steps: list[Step]) -> str:
    trainings = [Manifest.load(step.folder).stats for step in steps if step.output == "model"]
    if not (trainings and all("tokens" in stats for stats in trainings)):  # old folders lack them
        return ""
    seconds, tokens = (sum(stats[name] for stats in trainings) for name in ("seconds", "tokens"))
    return f"{duration(seconds)} of training on {tokens:,} tokens"


def aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def reviewed_rows(folder: Path) -> Iterator[Scored]:
    return Rescorer(Manifest.load(folder), stored_rows(folder)).rows(read_decisions(folder))
