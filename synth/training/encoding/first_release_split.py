"""A folder that an earlier release encoded keeps its validation rows, unless they leak."""

import re
from collections.abc import Callable
from pathlib import Path

import orjson
import pyarrow.parquet as pq

from synth.core.records import Rejection
from synth.curate.splitting.division import Rule, validation_sides
from synth.curate.splitting.sides import Records, Sides
from synth.io.examples.groups import prompt_keys, shows_passage
from synth.io.runs.run import Run
from synth.io.runs.run_records import is_run

RULE = "validation_by"  # in a folder's stats; the first release wrote none
_BY_ID = "passage"  # its value where lone examples are placed by their ids
_NOTE = "The validation rows are those that an earlier release chose for this folder."


def folder_sides(
    out: Path, read: Callable[[], Records], share: float, seed: int
) -> tuple[Sides, dict[str, str]]:
    """The sides for the folder `out`, and what its stats must record of them.

    A model that was trained on the folder would find its data changed by another rule.
    """
    if not share:
        return Sides(), {}
    rule = Rule(share, "passage", seed)
    if is_run(out):
        run = Run(out)
        settings, stats = run.manifest.settings, run.manifest.stats
        if (settings.get("validation"), settings.get("seed")) == (share, seed):
            if RULE not in stats and (sides := _first_release_sides(run, read())):
                return sides, {}
            if stats.get(RULE) == _BY_ID:
                return validation_sides(read, rule._replace(alone_by="id")), {RULE: _BY_ID}
    return validation_sides(read, rule), {RULE: "passage and prompt"}


def _first_release_sides(run: Run, read: Records) -> Sides | None:
    """The sides that the folder has, unless the records have changed or may be shared."""
    stats = run.manifest.stats
    files = [run.path / name for name in stats.get("rows", ())] if "tokenizer" in stats else []
    if len(files) != 2 or not all(map(Path.is_file, files)):
        return None
    train, test = map(_ids, files)
    dropped = {getattr(drop.record, "id", "").partition("#")[0] for drop in run.rejections()}
    prompts = {}
    for record in read:
        if not isinstance(record, Rejection):
            if shows_passage(record):
                return None
            prompts[record.id] = prompt_keys(record)[0]
    if not train | test <= prompts.keys() <= train | test | dropped:
        return None
    is_shared = {prompts[id] for id in train} & {prompts[id] for id in test}
    return None if is_shared else Sides(test, remarks=[_NOTE])


def _ids(file: Path) -> set[str]:
    """Of the records in a file. A row may hold several, or one turn of one."""
    if file.suffix == ".parquet":
        rows = pq.read_table(file, columns=["id"])["id"].to_pylist()
    else:
        with file.open("rb") as lines:
            rows = [orjson.loads(line)["id"] for line in lines]
    return {re.sub(r"#\d+$", "", id) for row in rows for id in row.split(",")}
