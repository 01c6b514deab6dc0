"""Reads true answers: the right values of cells, or which pairs match."""

from collections.abc import Callable, Iterator

from synth.core.errors import SynthError
from synth.core.options import Location
from synth.io.tables.sheet import Sheet, plain, read_sheet
from synth.tables.task import Key
from synth.text.verdicts import yes_or_no


def right_values(file: Location, table: Sheet) -> dict[Key, str]:
    """From a list of cells, or from a corrected copy of the table."""
    labels = read_sheet(file)
    place, column = labels.find("line", "tid"), labels.find("column", "attribute")
    value = labels.find("value", "correct_val")
    if place is None or column is None or value is None:
        return _corrected_copy(labels, table)
    # HoloClean's tid counts rows from 0.
    by_position = plain(labels.columns[place]) == "tid"
    lines = {str(n if by_position else line): line for n, line in enumerate(table.rows)}
    columns = {plain(name): index for index, name in enumerate(table.columns)}
    found = {}
    for row, look_up in _rows(labels):
        key = look_up(place, lines, table), look_up(column, columns, table)
        found[key] = row[value]
    return {key: text for key, text in found.items() if key[0] in table.records}


def _corrected_copy(labels: Sheet, table: Sheet) -> dict[Key, str]:
    columns = [(table.find(name), at) for at, name in enumerate(labels.columns)]
    if len(labels.rows) != len(table.rows) or any(index is None for index, _ in columns):
        raise SynthError(
            f"{labels.path} does not fit {table.path}. Give a corrected copy with the same "
            f"{len(table.rows):,} rows, or a list with the columns line, column and value."
        )
    return {
        (line, index): row[at]
        for line, (row, _) in zip(table.rows, _rows(labels), strict=True)
        for index, at in columns
        if index is not None and line in table.records
    }


def listed_pairs(
    file: Location, names: list[dict[str, int]], tables: list[Sheet]
) -> dict[Key, bool]:
    """Each row names a left and a right, and may have a label. Without one, it is a match."""
    pairs = read_sheet(file)
    label = pairs.find("label", "match", "gold", "answer", "标签")
    others = [at for at in range(len(pairs.columns)) if at != label]
    left, right = pairs.find("left", "ltable_id"), pairs.find("right", "rtable_id")
    if left is None or right is None:
        if len(others) != 2:
            raise SynthError(f"{file} needs the columns left and right, and may have label.")
        left, right = others
        if all(plain(pairs.header[at]) in known for at, known in zip(others, names, strict=True)):
            raise SynthError(f"{file} starts with a pair. Add a header: left, right, label.")
    found = {}
    for (row, look_up), line in zip(_rows(pairs), pairs.rows, strict=True):
        said = "1" if label is None else row[label].strip()
        verdict = {"1": 1, "1.0": 1, "0": 0, "0.0": 0}.get(said, yes_or_no(said))
        if verdict is None:
            raise SynthError(f"{file}, line {line}, has the label '{said}'. Write 1 or 0.")
        key = look_up(left, names[0], tables[0]), look_up(right, names[1], tables[1])
        found[key] = bool(verdict)
    return found


def _rows(labels: Sheet) -> Iterator[tuple[list[str], Callable[[int, dict[str, int], Sheet], int]]]:
    """Each row, with a way to look up what one of its cells names."""
    for fault in labels.set_aside():
        if fault.reason == "malformed_row":
            raise SynthError(f"{fault.detail}. Quote any cell that holds the separator.")

    def look_up(at: int, known: dict[str, int], table: Sheet) -> int:
        if (name := plain(row[at])) not in known:
            raise SynthError(
                f"{labels.path}, line {line}, names '{row[at]}', which is not in {table.path}. "
                f"Expected one like '{next(iter(known), '')}'."
            )
        return known[name]

    for line, row in labels.rows.items():  # noqa: B007 (look_up reads it)
        yield row, look_up
