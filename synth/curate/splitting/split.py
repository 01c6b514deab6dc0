"""`synth split`: train and test sets that share no group."""

import math
from collections.abc import Callable
from pathlib import Path

from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import Columns, Input, Location, Seed
from synth.core.records import Record, Rejection
from synth.curate.splitting.division import Division, Rule
from synth.curate.splitting.sides import Records, Sides
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading
from synth.io.examples.groups import GroupBy
from synth.io.runs.folder import RunWriter
from synth.io.runs.held import ReadOnce
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.io.runs.run_records import read_run
from synth.io.runs.run_state import is_run
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand

_DEFAULTS = (0.1, "passage", 0)


class Split(Stage):
    """Make the runs RUN/steps/train and RUN/steps/test, which share no group or prompt.

    No test passage is left in a training prompt. A group's side comes from a hash, so it holds
    when the input grows or is reordered.
    """

    example = "runs/questions --test 0.2 --by document --out runs/split"
    kind = None
    sides = ("train", "test")

    source: Input
    test: float = Field(0.1, gt=0, lt=1)
    """the share of groups to hold out"""
    by: GroupBy = "passage"
    """what the two sides must not share"""
    seed: Seed = 0
    never_empty: bool = False
    """if a side would be empty, move the nearest group there"""
    like: Location | None = None
    """divide more records exactly as this earlier split did"""
    columns: Columns = None
    reading: Reading | None = None

    def check(self) -> None:
        if self.like and ((self.test, self.by, self.seed) != _DEFAULTS or self.never_empty):
            raise SynthError("--like sets --test, --by, --seed and --never-empty. Leave them out.")

    def execute(self) -> Run:
        found = read_records(self.source, self.columns, self.reading)
        with self.open_run() as run, ReadOnce(found, run.path) as records:
            run.manifest.hashes = self.input_hashes()
            read = records.read
            rule, sides = self._like_earlier(self.like, read) if self.like else self._anew(read)
            train, held = (run.part(side, "example", expand(self.source)) for side in self.sides)
            _write(records, sides, run, train, held)
            counts = {"train": train.manifest.counts.kept, "test": held.manifest.counts.kept}
            empty = [side for side in self.sides if not counts[side]]
            if empty and not self.like:
                raise SynthError(
                    f"Every record of the {empty[0]} side shares a prompt or passage with the "
                    "other side. Use another --by, --test or --seed."
                )
            run.manifest.stats = {"rule": rule._asdict(), **counts}
            run.manifest.notes += [
                f"By {rule.by}: {counts['train']:,} in {train.path}, "
                f"{counts['test']:,} in {held.path}.",
                *(f"The {side} side is empty." for side in empty),
                *sides.notes,
            ]
            unnamed = sides.unnamed
            if unnamed and (rule.by != "passage" or unnamed < run.manifest.counts.kept):
                run.manifest.notes.append(f"Examples that name no {rule.by}: {unnamed:,}.")
        return Run(self.out)

    def recipe_notes(self, manifest: Manifest) -> list[str]:
        return manifest.notes

    def _anew(self, read: Callable[[], Records]) -> tuple[Rule, Sides]:
        division = Division(read, rule := Rule(self.test, self.by, self.seed))
        if (share := division.nearest_share()) is None:
            _refuse_if_unread(read())
            raise SynthError(
                f"The input has fewer than two separate groups by {self.by}, so a side would be "
                "empty. Give more records, or another --by."
            )
        if share != self.test and not self.never_empty:
            side, rounded = ("test", math.ceil) if share > self.test else ("train", math.floor)
            raise SynthError(
                f"With so few groups by {self.by}, --test {self.test:g} leaves the {side} side "
                f"empty. Use --test {rounded(share * 1e4) / 1e4:g}, another --seed or --by, or "
                "--never-empty."
            )
        return rule._replace(share=share), division.sides(share)

    def _like_earlier(self, like: Location, read: Callable[[], Records]) -> tuple[Rule, Sides]:
        if not (stored := Run(like).manifest.stats.get("rule")):
            raise SynthError(f"--like takes the --out of a synth split, and {like} is not one.")
        rule, earlier = Rule(**stored), (_side(like, "train"), _side(like, "test"))
        return rule, Division(read, rule, earlier).sides(rule.share)


split = as_function(Split, "split")


def _side(split: Location, name: str) -> Records:
    folder = Path(split, "steps", name)
    return read_run(folder) if is_run(folder) else ()


def _refuse_if_unread(records: Records) -> None:
    if unread := [record for record in records if isinstance(record, Rejection)]:
        raise SynthError(
            f"Too few records are left to split, as {len(unread):,} rows cannot be read. "
            f"The first: {unread[0].detail[:300]}."
        )


def _write(
    records: ReadOnce[Record], sides: Sides, run: RunWriter, train: RunWriter, test: RunWriter
) -> None:
    for held in records.held(run.reject):
        if placed := held if sides.takes_whole(held.id) else sides.placed(held.record()):
            (test if held.id in sides.test else train).keep(placed)
            run.manifest.counts.kept += 1
        else:
            run.leave_unused(held)
