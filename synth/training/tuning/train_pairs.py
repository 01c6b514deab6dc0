"""Preference pairs on their way to DPO: each side is encoded as a chat, and the two are joined."""

from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError
from synth.core.options import Columns, Source
from synth.core.records import (
    Document,
    Example,
    Reject,
    Rejection,
    digest,
    has_equal_sides,
    sides_of,
)
from synth.io.any_records import read_records
from synth.io.examples.example_reader import read_examples
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.io.sources.paths import expand
from synth.training.tuning.options import SIDES

_ROWS_THAT_DECIDE = 1000


def holds_pairs(source: Source, columns: Columns) -> bool:
    """Whether the first rows are preference pairs. Refuses a mixture."""
    opening = islice(read_records(source, columns), _ROWS_THAT_DECIDE)
    records = takewhile(lambda record: not isinstance(record, Document), opening)
    kinds = {bool(record.rejected) for record in records if isinstance(record, Example)}
    if len(kinds) == 2:
        raise SynthError(
            "Some rows are preference pairs and some are not. Add --method dpo to train on the "
            "pairs, or --method sft to train on every chosen or only answer."
        )
    return True in kinds


def write_sides(source: Source, columns: Columns, out: Path) -> Run:
    """Two chats for each pair, in which only the turns that differ are to be trained."""
    with open_run(out, "train", {}, kind="example", inputs=expand(source)) as run:
        for pair in read_examples(source, columns):
            if isinstance(pair, Rejection):
                run.reject(pair)
            elif not pair.rejected or has_equal_sides(pair):
                drop = Reject("same_answers") if pair.rejected else Reject("no_pair")
                run.reject(drop.located("train", pair))
            else:
                asked, *endings = sides_of(pair)
                asked = [x.model_copy(update={"weight": int(x.role != "assistant")}) for x in asked]
                # So that --validation leaves a prompt's chats on one side.
                pair.meta.parent = pair.meta.parent or digest(pair.said_by("user"))
                for side, ending in zip(SIDES, endings, strict=True):
                    ending = [x.model_copy(update={"weight": 1}) for x in ending]
                    chat = {"id": f"{pair.id}/{side}", "messages": asked + ending, "rejected": []}
                    run.keep(pair.model_copy(update=chat))
    if not (sides := Run(out)).kept:
        raise SynthError("No row has a rejected answer. Name it with --columns rejected=NAME.")
    return sides


def join_all(tokens: list[Path], run: RunWriter, has_own_held_out: bool) -> list[Path]:
    """Join the sides in the training file and in any held-out file, and count pairs in `run`."""
    files = [run.path / "steps" / f"pairs-{at}.parquet" for at in range(len(tokens))]
    pairs = list(map(_join_sides, tokens, files))
    run.manifest.counts.kept = pairs[0] if has_own_held_out else sum(pairs)
    run.manifest.counts.unused //= 2
    return files


def _join_sides(tokens: Path, out: Path) -> int:
    """Write one row for each pair whose sides were both encoded. Returns how many."""
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(tokens)
    places = {id: at for at, id in enumerate(table["id"].to_pylist())}
    pairs = dict.fromkeys(id.rpartition("/")[0] for id in places)
    whole = [pair for pair in pairs if all(f"{pair}/{side}" in places for side in SIDES)]
    if not whole:
        reasons = Run(tokens.parent).manifest.counts.commonest()
        raise SynthError(f"No pair has both sides left ({reasons}). Mend the rows or options.")
    columns = {
        f"{side}_{name}": table[name].take([places[f"{pair}/{side}"] for pair in whole])
        for side in SIDES
        for name in ("input_ids", "labels")
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), out)
    return len(whole)


def lost_pairs(sides: Run, encoded: Run) -> list[Rejection]:
    """One rejection for each row of the input, however many of its sides failed."""
    lost = {
        getattr(drop.record, "id", "").rpartition("/")[0]: drop for drop in encoded.rejections()
    }
    return [*sides.rejections(), *lost.values()]


def accuracy_notes(found: dict[str, Any]) -> list[str]:
    def shown(name: str) -> str:
        return "{:.0%} ({:.0%} to {:.0%})".format(*found[name])

    return [
        f"Held-out preference accuracy, on {found['pairs']:,} pairs: {shown('reward')}. That is "
        "how often training favoured the chosen answer over the rejected one; chance is 50%.",
        f"The chosen answer is the likelier, token by token, in {shown('likelier_before')} before "
        f"and {shown('likelier_after')} after.",
    ]
