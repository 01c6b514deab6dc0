"""The columns of a spec that are sampled without shares: numbers, a file's rows, and trees."""

from collections.abc import Awaitable, Callable
from typing import Any

import orjson

from synth.core.errors import SynthError, unknown
from synth.core.options import Location
from synth.io.examples.columns import plain
from synth.io.sources.paths import expand
from synth.io.sources.rows import read_rows, strictly
from synth.llm.runner.work import Work
from synth.methods.custom.spec import Column
from synth.methods.custom.templates import Template
from synth.methods.shared.quota import Slot
from synth.methods.shared.trees import Tree, evenly

Sampler = Callable[[Slot, dict[str, Any], Work], Awaitable[Any]]
MOST_ROWS = 1_000_000


def numbers(name: str, low: float, high: float, decimals: int | None) -> Sampler:
    """Both ends are included. Whole ends give whole numbers, unless `decimals` says otherwise."""
    if decimals is None:
        decimals = 0 if low.is_integer() and high.is_integer() else 2
    scale = 10**decimals

    async def sample(slot: Slot, row: dict[str, Any], work: Work) -> float:
        rng = work.random(name, slot.number, len(slot.failures))
        drawn = rng.randint(round(low * scale), round(high * scale))
        return float(drawn / scale) if decimals else drawn

    return sample


def rows_of(source: Location, column: str) -> list[Any]:
    """Each row of a file, or one column's values. A text file's rows are its lines."""
    rows: list[Any] = []
    for item in expand(source):
        for row in strictly(read_rows(item, [column] if column else [])):
            rows.append(orjson.loads(orjson.dumps(row.data, default=str)))
            if len(rows) > MOST_ROWS:
                raise SynthError(f"{source} has over {MOST_ROWS:,} rows. Give a sample of it.")
    if column:
        known = {plain(key): key for row in rows if isinstance(row, dict) for key in row}
        if plain(column) not in known:
            raise unknown(f"column of {source}:", column, known.values())
        values = (row.get(known[plain(column)]) for row in rows if isinstance(row, dict))
        rows = [value for value in values if value not in (None, "")]
    if not rows:
        raise SynthError(f"{source} has no rows. Check the file.")
    return rows


def drawn_from(name: str, rows: list[Any]) -> Sampler:
    async def sample(slot: Slot, row: dict[str, Any], work: Work) -> Any:
        return rows[evenly(len(rows), slot.number, len(slot.failures), work, name)]

    return sample


def leaves(column: Column, root: Template) -> Sampler:
    async def sample(slot: Slot, row: dict[str, Any], work: Work) -> str:
        line, is_topics = root.render(row), column.persona is None
        tree = Tree("topics" if is_topics else "personas", line, column.width, column.depth)
        return await tree.leaf(work, slot.number, len(slot.failures))

    return sample
