"""`synth split`: train and test sets that share no group."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

from synth.encoding.groups import GroupBy, ancestor_of, lacks
from synth.encoding.sides import Sides, divide, nearest_share, spans_of
from synth.errors import SynthError
from synth.files.any_records import read_records
from synth.files.documents.document_reader import Reading
from synth.files.sources.paths import expand, fingerprint
from synth.options import Columns, Input, Location, Out, Seed, about, command
from synth.records import Document, Record, Rejection
from synth.runs.folder import RunWriter, open_run
from synth.runs.run import Run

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
    """Make the runs RUN/steps/train and RUN/steps/test, which share no group.

    A record's side depends on its group and the seed alone, so it holds when the input grows
    or is reordered.
    """
    settings = {name: value for name, value in locals().items() if name != "out"}
    if like:
        if (test, by, seed) != _DEFAULTS or never_empty:
            raise SynthError("--like sets --test, --by, --seed and --never-empty. Leave them out.")
        rule = _rule_of(like)
        test, by, seed = rule["share"], rule["by"], rule["seed"]
    inputs = expand(source)
    spans = spans_of(read_records(source, columns, reading), by, seed)
    used = test if like else _share(nearest_share(spans.values(), test), test, by, never_empty)
    sides = divide(spans, test, used)
    with (
        open_run(out, "split", settings, inputs=inputs) as run,
        open_run(run.path / "steps/train", "split", {}, kind="example", inputs=inputs) as train,
        open_run(run.path / "steps/test", "split", {}, kind="example", inputs=inputs) as held,
    ):
        run.manifest.hashes["source"] = fingerprint(source)
        cautions = _write(read_records(source, columns, reading), by, sides, run, train, held)
        counts = {"train": train.manifest.counts.kept, "test": held.manifest.counts.kept}
        run.manifest.counts.kept = sum(counts.values())
        run.manifest.stats = {"rule": {"share": used, "by": by, "seed": seed}, **counts}
        run.manifest.notes += [
            f"By {by}: {counts['train']:,} in {train.path}, {counts['test']:,} in {held.path}.",
            *(f"The {side} side is empty." for side in SIDES if not counts[side]),
            *sides.notes,
            *cautions,
        ]
    return Run(out)


def _rule_of(earlier: Location) -> dict[str, Any]:
    manifest = Run(earlier).manifest
    if manifest.command != "split" or "rule" not in manifest.stats:
        raise SynthError(f"--like takes the --out of a synth split, and {earlier} is not one.")
    return dict(manifest.stats["rule"])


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
    records: Iterable[Record | Rejection],
    by: GroupBy,
    sides: Sides,
    run: RunWriter,
    train: RunWriter,
    test: RunWriter,
) -> list[str]:
    """Returns a sentence on each way in which the sides may still share something."""
    whole, derived, unnamed = False, False, 0
    for record in records:
        if isinstance(record, Rejection):
            run.reject(record)
            continue
        if record.id in sides.neither:
            run.leave_unused(record)
        else:
            (test if record.id in sides.test else train).keep(record)
        whole |= isinstance(record, Document) and not ancestor_of(record)
        derived |= "passage" in record.meta.extra
        unnamed += lacks(record, by)
    cautions = []
    if unnamed:
        cautions.append(
            f"Examples that name no {by}, and so may share one with the other side: {unnamed:,}."
        )
    if whole and derived and by in ("passage", "family"):
        cautions.append(
            "A whole document may hold passages of the other side. To part them, use --by document."
        )
    return cautions
