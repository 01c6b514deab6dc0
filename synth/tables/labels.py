"""Reads true answers: the right values of cells, or which pairs match."""

from synth.core.errors import SynthError
from synth.core.options import Location
from synth.io.tables.sheet import Sheet, plain, read_sheet
from synth.tables.task import Key
from synth.text.verdicts import yes_or_no


def right_values(file: Location, table: Sheet) -> dict[Key, str]:
    """The right value of each cell that `file` has: a list of cells, or a corrected copy."""
    labels = _read_labels(file)
    place, column = labels.find("line", "tid"), labels.find("column", "attribute")
    value = labels.find("value", "correct_val")
    if place is None or column is None or value is None:
        return _corrected_copy(labels, table)
    # HoloClean's tid counts rows from 0.
    by_position = plain(labels.columns[place]) == "tid"
    lines = {str(n if by_position else line): line for n, line in enumerate(table.rows)}
    columns = {plain(name): index for index, name in enumerate(table.columns)}
    found = {}
    for at, row in labels.rows.items():
        line = _look_up(labels, at, place, lines, table)
        found[line, _look_up(labels, at, column, columns, table)] = row[value]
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
        for line, row in zip(table.rows, labels.rows.values(), strict=True)
        for index, at in columns
        if index is not None and line in table.records
    }


def listed_pairs(
    file: Location, names: list[dict[str, int]], tables: list[Sheet]
) -> dict[Key, bool]:
    """Each row names a left and a right, and may have a label. Without one, it is a match."""
    pairs = _read_labels(file)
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
    for line, row in pairs.rows.items():
        said = "1" if label is None else row[label].strip()
        verdict = {"1": 1, "1.0": 1, "0": 0, "0.0": 0}.get(said, yes_or_no(said))
        if verdict is None:
            raise SynthError(f"{file}, line {line}, has the label '{said}'. Write 1 or 0.")
        one = _look_up(pairs, line, left, names[0], tables[0])
        found[one, _look_up(pairs, line, right, names[1], tables[1])] = bool(verdict)
    return found


def _read_labels(file: Location) -> Sheet:
    labels = read_sheet(file)
    for fault in labels.set_aside():
        if fault.reason == "malformed_row":
            raise SynthError(f"{fault.detail}. Quote any cell that holds the separator.")
    return labels


def _look_up(labels: Sheet, line: int, column: int, known: dict[str, int], table: Sheet) -> int:
    """The row or column of `table` that one cell of `labels` names."""
    if plain(name := labels.rows[line][column]) not in known:
        raise SynthError(
            f"{labels.path}, line {line}, names '{name}', which is not in {table.path}. "
            f"Expected one like '{next(iter(known), '')}'."
        )
    return known[plain(name)]
