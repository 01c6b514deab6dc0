"""A finished run, as commands return it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError
from synth.core.options import Location
from synth.core.records import Record, Rejection
from synth.io.runs.flat_rows import arrow_table, flat_row
from synth.io.runs.manifest import Manifest, Usage
from synth.io.runs.progress import duration, money
from synth.io.runs.review_notes import review_notes
from synth.io.runs.run_records import read_run
from synth.io.runs.run_state import REJECTED


class Run:
    """A run folder. `str(run)` is the summary that the command line prints."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self.manifest = Manifest.load(self.path)

    @property
    def kept(self) -> int:
        return self.manifest.counts.kept

    @property
    def rejected(self) -> int:
        return self.manifest.counts.rejected

    def records(self) -> Iterator[Record]:
        """The kept examples or documents, with review decisions applied."""
        return read_run(self.path)

    def rejections(self) -> Iterator[Rejection]:
        with (self.path / REJECTED).open("rb") as lines:
            yield from map(Rejection.model_validate_json, lines)

    def to_pandas(self) -> Any:
        """The kept records as a DataFrame: id, messages or text, your columns, and meta."""
        import pandas

        if self._token_file():
            return self.to_dataset().to_pandas()
        return pandas.DataFrame(map(flat_row, self.records()))

    def to_dataset(self) -> Any:
        """The same as a `datasets.Dataset`, in memory. A column of mixed types is JSON text."""
        import datasets
        import pyarrow.json
        import pyarrow.parquet

        if not (file := self._token_file()):
            return datasets.Dataset(arrow_table(map(flat_row, self.records())))
        if file.suffix == ".bin":
            raise SynthError(f"{file} is in Megatron's format, which has no rows to load.")
        read = pyarrow.parquet.read_table if file.suffix == ".parquet" else pyarrow.json.read_json
        return datasets.Dataset(read(file))

    def _token_file(self) -> Path | None:
        names = (name for name, kind in self.manifest.outputs.items() if kind == "tokens")
        return next((self.path / name for name in names if name.startswith("data.")), None)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, kept={self.kept}, rejected={self.rejected})"

    def __str__(self) -> str:
        counts, usage = self.manifest.counts, self.manifest.usage
        unused = f", unused {counts.unused:,}" if counts.unused else ""
        lines = [f"{self.path}: kept {counts.kept:,}, rejected {counts.rejected:,}{unused}"]
        if counts.reasons:
            lines.append(f"Rejected for: {counts.commonest()}")
        if usage:
            is_made = self.manifest.command == "generate"  # so unused rows were paid for too
            lines += _usage_lines(usage, counts.kept, counts.unused if is_made else 0)
        notes = [*self.manifest.notes, *review_notes(self.path)]
        notes.sort(key=lambda note: note == self.manifest.stats.get("result"))  # it comes last
        return "\n".join([*lines, *notes])


def _usage_lines(usage: Usage, kept: int, spare: int) -> Iterator[str]:
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    left_out = f", with {usage.unpriced_names} unpriced" if usage.unpriced else ""
    cost = "" if usage.cost is None else f" Cost: {money(usage.cost)}{left_out}."
    yield (
        f"Requests: {usage.requests:,} ({usage.sent:,} sent this time). "
        f"Tokens: {usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out. "
        f"Time: {duration(usage.seconds)}.{cost}"
    )
    if usage.lost_tokens:
        yield (
            f"Of those tokens, {usage.lost_tokens:,} went on test requests, and on attempts "
            "that left no reply."
        )
    if kept:
        scale = 1000 / (kept + spare)
        tokens, time = usage.tokens * scale, duration(usage.seconds * scale)
        cost = "" if usage.cost is None or left_out else f", cost {money(usage.cost * scale)}"
        rows = "kept or unused" if spare else "kept"
        yield f"Per 1,000 {rows}: {tokens:,.0f} tokens, {time}{cost}."
