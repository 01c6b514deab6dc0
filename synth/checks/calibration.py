"""How well a judge's scores agree with people's labels."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError
from synth.core.extra import DESIRABLE
from synth.core.options import Columns, Source
from synth.core.records import Example, Reject, Rejection, swapped
from synth.core.statistics import auc, interval, threshold_for
from synth.io.examples.columns import plain
from synth.io.examples.example_reader import read_examples
from synth.io.examples.values import truth
from synth.io.runs.decisions import read_decisions
from synth.io.runs.run_records import locate, record_at
from synth.io.runs.run_state import is_run
from synth.io.sources.paths import expand
from synth.io.sources.rows import strictly
from synth.io.tables.table_reader import cell_text

Scored = Sequence[tuple[float, bool]]


def labelled_rows(source: Source, label: str, columns: Columns) -> list[tuple[Example, bool]]:
    """Rows with a label, as they were before it. `label` is a column, or COLUMN=GOOD VALUE."""
    found: list[tuple[Example, bool]] = []
    for item in expand(source):
        is_reviewed = isinstance(item, Path) and is_run(item) and read_decisions(item)
        if is_reviewed and not label:
            found += _decided(Path(item))
        else:
            rows = strictly(read_examples(item, columns, must_have_columns=False))
            found += ((x, mark) for x in rows if (mark := _mark(x, label or "label")) is not None)
    good = sum(mark for _, mark in found)
    if not 0 < good < len(found):
        raise SynthError(
            f"The labels have {good:,} good rows and {len(found) - good:,} bad ones, and both are "
            "needed. Accept and reject some in 'synth review', or name a column with --label."
        )
    for row, _ in found:
        row.meta.extra.pop(DESIRABLE, None)
        row.messages[-1].weight = 1
    return found


def better_first(rows: Iterable[Example | Rejection], label: str) -> Iterator[Example | Rejection]:
    """Pairs whose label says whether the answer that was read as the chosen one is the better."""
    for row in rows:
        if not (isinstance(row, Example) and row.rejected):
            yield row
        elif (mark := _mark(row, label)) is None:
            yield Reject("no_pair", "it has no label").rejection("filter", row)
        else:
            yield row if mark else swapped(row)


def _decided(run: Path) -> Iterator[tuple[Example, bool]]:
    """The rows that a review accepted or rejected. An edited row has no label."""
    decisions = {id: x for id, x in read_decisions(run).items() if not x.is_edit}
    for id, place in locate(run, decisions).items():
        if isinstance(record := record_at(run, place), Example) and record.prompt:
            yield record, decisions[id].verdict == "accept"


def _mark(row: Example, label: str) -> bool | None:
    name, has_value, good = label.partition("=")
    columns = {plain(key): value for key, value in row.meta.extra.items()}
    value = columns.get(plain(name), columns.get(DESIRABLE) if label == "label" else None)
    if not (text := cell_text(value).strip()):
        return None
    if has_value:
        return text.casefold() in (x.strip().casefold() for x in [good, *good.split(",")])
    if (mark := truth(value)) is None:
        raise SynthError(
            f"{row.meta.source}, {row.meta.place}: the label '{text[:40]}' is no yes or no. "
            f'Name the good values, as in: --label "{name}=FIRST,SECOND"'
        )
    return mark


def calibration(scored: Scored, threshold: float, precision: float) -> dict[str, Any]:
    if len({mark for _, mark in scored}) < 2:
        raise SynthError(
            "No good row, or no bad one, got a score. See that they have what is asked."
        )
    found = {"rows": len(scored), "good": sum(mark for _, mark in scored), "auc": auc(scored)}
    wanted = threshold_for(scored, precision)
    return found | {
        "now": _at(scored, threshold),
        "wanted_precision": precision,
        "wanted": wanted if wanted is None else _at(scored, wanted),
    }


def _at(scored: Scored, threshold: float) -> dict[str, Any]:
    kept = [float(mark) for score, mark in scored if score >= threshold]
    return {
        "threshold": threshold,
        "agreement": sum((score >= threshold) == mark for score, mark in scored) / len(scored),
        "kept": len(kept),
        "precision": sum(kept) / len(kept) if kept else 0,
        "precision_interval": interval(kept, range(len(kept))) if kept else (0, 1),
        "recall": sum(kept) / sum(mark for _, mark in scored),
    }


def calibration_lines(found: dict[str, Any], flag: str, labelled: int) -> list[str]:
    def at(point: dict[str, Any]) -> str:
        low, high = point["precision_interval"]
        return (
            f"{flag} {point['threshold']:g} agrees on {point['agreement']:.0%} and keeps "
            f"{point['recall']:.0%} of the good rows; of the {point['kept']:,} kept, "
            f"{point['precision']:.0%} are good ({low:.0%} to {high:.0%})."
        )

    wanted, unscored = f"precision {found['wanted_precision']:g}", labelled - found["rows"]
    more = f" Another {unscored:,} got no score." if unscored > 0 else ""
    return [
        f"Against {found['rows']:,} labels, {found['good']:,} of them good: "
        f"AUC {found['auc']:.3f}, where 0.5 is chance.{more}",
        f"Now, {at(found['now'])}",
        f"For {wanted}, {at(found['wanted'])} It was chosen on these rows, so expect less."
        if found["wanted"]
        else f"No threshold reaches {wanted} on these rows.",
    ]


def comparison(pairs: Sequence[tuple[list[float], str]]) -> dict[str, float]:
    """From each pair's chances for the chosen answer in both orders, and its longer side."""

    def credit(chance: float) -> float:
        return 0.5 if chance == 0.5 else chance > 0.5

    longer = {"chosen": 1, "neither": 0.5, "rejected": 0}
    return {
        "pairs": len(pairs),
        "agreement": sum(credit(sum(both) / 2) for both, _ in pairs) / len(pairs),
        "in_both_orders": sum(min(both) > 0.5 for both, _ in pairs) / len(pairs),
        "changed_mind": sum((a > 0.5) != (b > 0.5) for (a, b), _ in pairs) / len(pairs),
        "longer_wins": sum(longer[side] for _, side in pairs) / len(pairs),
    }


def comparison_line(found: dict[str, float]) -> str:
    return (
        f"Of {found['pairs']:,} pairs, the judge prefers the chosen answer in "
        f"{found['agreement']:.0%} ({found['in_both_orders']:.0%} in both orders), and changes its "
        f"mind with the order in {found['changed_mind']:.0%}. "
        f'"The longer wins" scores {found["longer_wins"]:.0%}.'
    )
