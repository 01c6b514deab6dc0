"""`synth split`: train and test sets that share no group."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

from synth.core.errors import SynthError
from synth.core.options import Columns, Input, Location, Out, Seed, about, command
from synth.core.records import Rejection
from synth.curate.splitting.division import Division, Rule
from synth.curate.splitting.sides import Records, Sides
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading
from synth.io.examples.groups import GroupBy, lacks
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.io.runs.run_records import is_run, read_run
from synth.io.sources.paths import expand, fingerprint

SIDES = ("train", "test")
_DEFAULTS = (0.1, "passage", 0)


@command
def split(
    source: Input,
    *,
    out: Out,
    test: Annotated[float, about("the share of groups to hold out", gt=0, lt=1)] = 0.1,
    by: Annotated[GroupBy, about("what the two sides must not share")] = "passage",
    seed: Seed = 0,
    never_empty: Annotated[
        bool, about("if a side would be empty, move the nearest group there")
    ] = False,
    like: Annotated[
        Location | None, about("divide more records exactly as this earlier split did")
    ] = None,
    columns: Columns = None,
    reading: Reading | None = None,
) -> Run:
    """Make the runs RUN/steps/train and RUN/steps/test, which share no group or prompt.

    No test passage is left in a training prompt. A group's side comes from a hash, so it holds
    when the input grows or is reordered.
    """
    settings = {name: value for name, value in locals().items() if name != "out"}
    rule = Rule(test, by, seed)
    earlier: tuple[Records, Records] = ((), ())
    if like:
        if (test, by, seed) != _DEFAULTS or never_empty:
            raise SynthError("--like sets --test, --by, --seed and --never-empty. Leave them out.")
        if not (found := _rule_of(Run(like))):
            raise SynthError(f"--like takes the --out of a synth split, and {like} is not one.")
        rule, earlier = found, (_side(like, "train"), _side(like, "test"))
    elif is_run(Path(out)) and (found := _rule_of(Run(out))) and found[1:3] == (by, seed):
        rule = rule._replace(alone_by=found.alone_by)
    inputs, read = expand(source), partial(read_records, source, columns, reading)
    division = Division(read, rule, earlier)
    share = rule.share
    if not like:
        if (nearest := division.nearest_share()) is None:
            _refuse_if_unread(read())
        share = _share(nearest, test, by, never_empty)
    sides = division.sides(share)
    with open_run(out, "split", settings, inputs=inputs) as run:
        train, held = (run.part(side, "example", inputs) for side in SIDES)
        run.manifest.hashes["source"] = fingerprint(source)
        unnamed = _write(read(), rule.by, sides, run, train, held)
        counts = {"train": train.manifest.counts.kept, "test": held.manifest.counts.kept}
        empty = [side for side in SIDES if not counts[side]]
        if empty and not like:
            raise SynthError(
                f"Every record of the {empty[0]} side shares a prompt or passage with the other "
                "side. Use another --by, --test or --seed."
            )
        run.manifest.stats = {"rule": rule._replace(share=share)._asdict(), **counts}
        run.manifest.notes += [
            f"By {rule.by}: {counts['train']:,} in {train.path}, "
            f"{counts['test']:,} in {held.path}.",
            *(f"The {side} side is empty." for side in empty),
            *sides.notes,
        ]
        if unnamed and (rule.by != "passage" or unnamed < run.manifest.counts.kept):
            run.manifest.notes.append(f"Examples that name no {rule.by}: {unnamed:,}.")
    return Run(out)


def _rule_of(run: Run) -> Rule | None:
    stored = run.manifest.stats.get("rule") if run.manifest.command == "split" else None
    return Rule(**{"alone_by": "id", **stored}) if stored else None


def _side(split: Location, name: str) -> Records:
    folder = Path(split, "steps", name)
    return read_run(folder) if is_run(folder) else ()


def _refuse_if_unread(records: Records) -> None:
    if unread := [record for record in records if isinstance(record, Rejection)]:
        raise SynthError(
            f"Too few records are left to split, as {len(unread):,} rows cannot be read. "
            f"The first: {unread[0].detail[:300]}."
        )


def _share(nearest: float | None, test: float, by: str, never_empty: bool) -> float:
    if nearest is None:
        raise SynthError(
            f"The input has fewer than two separate groups by {by}, so a side would be empty. "
            "Give more records, or another --by."
        )
    if nearest != test and not never_empty:
        side, rounded = ("test", math.ceil) if nearest > test else ("train", math.floor)
        raise SynthError(
            f"With so few groups by {by}, --test {test:g} leaves the {side} side empty. Use "
            f"--test {rounded(nearest * 1e4) / 1e4:g}, another --seed or --by, or --never-empty."
        )
    return nearest


def _write(
    records: Records, by: GroupBy, sides: Sides, run: RunWriter, train: RunWriter, test: RunWriter
) -> int:
    """Returns how many examples lack what `by` names."""
    unnamed = 0
    for record in records:
        if isinstance(record, Rejection):
            run.reject(record)
            continue
        if placed := sides.placed(record):
            (test if record.id in sides.test else train).keep(placed)
            run.manifest.counts.kept += 1
        else:
            run.leave_unused(record)
        unnamed += lacks(record, by)
    return unnamed
