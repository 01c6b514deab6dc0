"""A folder that the first release encoded keeps its validation rows while its input stays."""

import re
from pathlib import Path

import orjson
import pyarrow.parquet as pq

from synth.encoding.sides import Records, Sides
from synth.records import Rejection
from synth.runs.run import Run
from synth.runs.run_records import is_run

RULE = "validation_by"  # in the stats of a folder that was divided by today's rule
_NOTE = "The validation rows are those that an earlier release chose for this folder."


def first_release_sides(out: Path, records: Records, share: float, seed: int) -> Sides | None:
    """The sides that `out` has, unless they are today's or the records have changed.

    A model that was trained on the folder would otherwise find its data changed.
    """
    if not is_run(out):
        return None
    run = Run(out)
    settings, stats = run.manifest.settings, run.manifest.stats
    files = [out / name for name in stats.get("rows", ())] if "tokenizer" in stats else []
    same = (settings.get("validation"), settings.get("seed")) == (share, seed)
    if RULE in stats or not same or len(files) != 2 or not all(map(Path.is_file, files)):
        return None
    train, test = map(_ids, files)
    dropped = {getattr(drop.record, "id", "").partition("#")[0] for drop in run.rejections()}
    now = {record.id for record in records if not isinstance(record, Rejection)}
    return Sides(test, notes=[_NOTE]) if train | test <= now <= train | test | dropped else None


def _ids(file: Path) -> set[str]:
    """Of the records in a file. A row may hold several, or one turn of one."""
    if file.suffix == ".parquet":
        rows = pq.read_table(file, columns=["id"])["id"].to_pylist()
    else:
        with file.open("rb") as lines:
            rows = [orjson.loads(line)["id"] for line in lines]
    return {re.sub(r"#\d+$", "", id) for row in rows for id in row.split(",")}
