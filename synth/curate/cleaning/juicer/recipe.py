"""What a Data-Juicer recipe has beside its operators: `text_key`s, and `export_path`."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError
from synth.core.records import Record
from synth.io.runs.flat_rows import arrow_table
from synth.io.runs.jsonl_writer import json_line
from synth.io.runs.run_state import refuse_own_file
from synth.io.sources.rows import JSON_FORMATS, Row, read_rows
from synth.io.text import format_of

# Parameters that say only how to run an operator.
TUNING = {"num_proc", "batch_size", "accelerator", "skip_op_error", "turbo", "auto_op_parallelism"}
TUNING |= {"cpu_required", "mem_required", "gpu_required", "num_cpus", "num_gpus", "memory"}


def text_column(content: dict[str, Any]) -> str | None:
    """The first of `text_keys`, or else the `text_key` that every operator has."""
    if keys := content.pop("text_keys", None):
        return str(keys[0] if isinstance(keys, list) else keys)
    entries = content["process"] if isinstance(content["process"], list) else []
    given = [x for entry in entries if isinstance(entry, dict) for x in entry.values()]
    named = [x.get("text_key") if isinstance(x, dict) else None for x in given]
    return str(named[0]) if named and all(named) else None


def export_target(written: Any, inputs: Iterable[Path | str]) -> Path | None:
    """The file that `export_path` names, or None for the placeholder of published recipes."""
    if not written or "path/to/" in str(written):
        return None
    path = Path(str(written)).expanduser()
    if path.suffix not in (".jsonl", ".json", ".parquet") or "://" in str(written):
        raise SynthError(f"export_path must be a local .jsonl, .json or .parquet file, not {path}.")
    if path.resolve() in (Path(item).resolve() for item in inputs):
        raise SynthError(f"The export_path {path} is also an input. Change it.")
    refuse_own_file(path)
    return path


def export(documents: Iterable[Record], column: str, path: Path) -> None:
    """Write the text and the other columns to `path`, as Data-Juicer would."""
    rows = _in_their_own_shape(documents, column)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    with draft.open("wb") as file:
        if path.suffix == ".jsonl":
            file.writelines(map(json_line, rows))
        elif path.suffix == ".json":
            file.write(json.dumps(list(rows), ensure_ascii=False).encode())
        else:
            import pyarrow.parquet

            pyarrow.parquet.write_table(arrow_table(rows), file)
    draft.replace(path)


def _in_their_own_shape(documents: Iterable[Record], column: str) -> Iterator[dict[str, Any]]:
    """Each document as its source's row. Reading flattens `meta`, so the files are read again."""
    for source, group in groupby(documents, lambda document: document.meta.source):
        has_rows = format_of(file := Path(source)) in (*JSON_FORMATS, ".parquet") and file.is_file()
        rows = (x for x in read_rows(file, [column]) if isinstance(x, Row)) if has_rows else ()
        for document in group:
            row = next((x.data for x in rows if x.place == document.meta.place), None)
            extra, text = document.meta.extra, document.content()["text"]
            if isinstance(row, dict) and column in row:  # a step may have changed another column
                extra = {name: extra.get(name, value) for name, value in row.items()}
            yield extra | {column: text}
