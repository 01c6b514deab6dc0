"""`synth table impute`: a record less one cell; what was its value?"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import Location
from synth.core.records import Reject
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Manifest
from synth.io.runs.run_state import DATA, is_run, run_kind
from synth.io.runs.stage import RowWords
from synth.io.tables.sheet import Names, Sheet, SheetName, TableFile, phrase, plain, read_sheet
from synth.llm.model import Model
from synth.llm.request import Reply
from synth.llm.runner.calls import build_call
from synth.llm.runner.work import Work, whole
from synth.tables import task
from synth.tables.blocking import RowIndex
from synth.tables.evidence import Dependencies, Evidence
from synth.tables.labels import right_values
from synth.tables.new_table import save_edited
from synth.tables.task import Finding, Key, Truth
from synth.tables.wrong_cells import SUSPECTS, Errors
from synth.text.replies import bare, says_nothing, short_value

SURE = 0.8  # see "Table repair" in docs/measurements.md
LEFT_EMPTY = "left_empty"  # in `stats`: the cells that still have no value
_REPLY_LIMIT, _FURTHER_ANSWERS = 96, 4


class FillCells(task.TaskStage):
    """Fill empty cells, into a copy of the table. A doubtful guess goes to rejected.jsonl.

    --labels is a completed copy of the table, or a list of line, column and value.
    """

    name = "table impute"
    example = "stock.csv --column city --out runs/filled"
    row_words = RowWords("Cells tried", "Filled", "Too doubtful")

    source: TableFile
    column: Names = None
    """the columns to fill (default: all that have some values)"""
    missing: Names = None
    """texts that also mean no value, such as N/A"""
    errors: Location | None = None
    """a 'table errors' run, whose flagged cells are replaced too"""
    similar_rows: int = Field(3, ge=0, le=20)
    """show this many of the most similar rows that have the value"""
    sheet: SheetName = None
    threshold: float = Field(SURE, ge=0, le=1)
    """the least confidence of a value that is written"""

    def task(self) -> "Impute":
        return Impute(self)


table_impute = as_function(FillCells, "table_impute")


class Impute(task.Task):
    step, kind = "impute", "filled_cell"

    def __init__(self, options: FillCells) -> None:
        table = read_sheet(options.source, options.sheet, options.column)
        self.options, self.table, self.sheets = options, table, [table]
        flagged = _flagged(Path(options.errors), table) if options.errors else set()
        blanks = {"", *map(plain, options.missing or ())}
        rows = {
            line: [
                "" if plain(c) in blanks or (line, n) in flagged else c for n, c in enumerate(row)
            ]
            for line, row in table.records.items()
        }
        self.known = Sheet(table.path, table.name, table.header, rows)
        usual = [
            n for n, some in enumerate(self.known.values) if some and table.header[n] != SUSPECTS
        ]
        self.columns = table.indices(options.column) if options.column else usual
        self.dependencies = Dependencies(self.known)
        self.lines, self.index = list(rows), RowIndex(rows.values() if options.similar_rows else ())
        self.filled = np.array([list(map(bool, row)) for row in rows.values()], bool).T
        # The commonest spelling of each value comes last, and wins.
        self.spellings = [
            {plain(value): value for value, _ in reversed(values.most_common())}
            for values in self.known.values
        ]

    @cached_property
    def numeric(self) -> list[bool]:
        return [bool(values) and not any(map(_has_letter, values)) for values in self.spellings]

    def questions(self) -> Iterator[Key]:
        for line, row in self.known.rows.items():
            yield from ((line, index) for index in self.columns if not row[index])

    def show(self, key: Key) -> dict[str, Any]:
        line, index = key
        known, most = self.known, self.options.similar_rows
        others = [n for n in range(len(known.columns)) if n != index]
        cells = [known.rows[line][n] for n in others]
        nearest = self.index.nearest(cells, most + 1, self.filled[index])
        similar = [self.lines[at] for at in nearest if self.lines[at] != line][:most]
        return {
            "record": known.record(line, others),
            "column": known.columns[index],
            "similar": [known.record(other, [*others, index]) for other in reversed(similar)],
        }

    def describe(self, key: Key) -> Finding:
        line, index = key
        column, old = self.table.columns[index], self.table.rows[line][index]
        return {"line": line, "column": column, "old_value": old}

    def evidence(self, key: Key) -> Evidence | None:
        return self.dependencies.usual_value(*key)

    def settled(self, evidence: Evidence) -> Finding:
        return {"value": evidence.value, "confidence": evidence.value_chance}

    def verdict(self, finding: Finding, threshold: float) -> str:
        return str(finding["value"]) if finding["confidence"] >= threshold else ""

    def doubt(self, finding: Finding) -> str:
        return f"its guess, '{finding['value']}', has {super().doubt(finding)}"

    async def answer(self, key: Key, case: Finding, known: Evidence | None, work: Work) -> Finding:
        reply = await work.reply(
            self.step, case=case, max_tokens=_REPLY_LIMIT, temperature=0, logprobs=True
        )
        value = self._value_in(reply, key[1])
        if (chance := _probability(reply, value)) is None:
            chance = await self._agreement(value, key[1], case, work)
        written = {"value": value, "confidence": chance}
        if not known:
            return written
        usual = self.settled(known) | {"reason": case["evidence"]}
        doubted, surer = sorted([usual, written], key=lambda finding: finding["confidence"])
        if plain(known.value) != plain(value):  # at most one of the two is right
            high, low = surer["confidence"], doubted["confidence"]
            surer["confidence"] = high * (1 - low) / (1 - high * low)
        return surer

    async def _agreement(self, value: str, column: int, case: Finding, work: Work) -> float:
        """For a model that gives no probabilities: how long its sampled answers stay the same."""
        limit = Model.of(self.options.model).max_tokens or _REPLY_LIMIT
        fixed = {"max_tokens": limit, "temperature": 1}
        call = build_call(work.setting, work.lang, self.step, (), {"case": case}, fixed)
        for agreed in range(_FURTHER_ANSWERS):
            try:
                again = self._value_in(await work.send(call), column)
            except Reject as drop:
                if drop.reason == "no_reply":  # the next run asks again
                    raise
                again = ""
            if plain(again) != plain(value):
                return agreed / _FURTHER_ANSWERS
        return 1

    def _value_in(self, reply: Reply, column: int) -> str:
        spellings, name = self.spellings[column], re.escape(self.known.columns[column])
        value, _, rest = short_value(reply.text, "answer").partition("\n")
        if not rest:
            whole(reply)
        value = bare(re.sub(rf"(?i)^\**{name}\**\s*[:：]\**", "", value))
        sentence = rf"(?i).{{0,4}}{name}(?:{phrase('is_').pattern})(.+?)[.。]?"
        value = bare(told[1]) if (told := re.fullmatch(sentence, value)) else value
        if spelled := spellings.get(plain(value)) or spellings.get(plain(value).rstrip(".。")):
            value = spelled
        elif says_nothing(value) or phrase("no_value").match(value):
            raise Reject("no_value", reply.text[:200])
        elif spellings and len(value) > 2 * max(map(len, spellings)) + 10:
            raise Reject("not_a_value", f"far longer than the column's values: {value[:200]}")
        elif self.numeric[column] and _has_letter(value):
            raise Reject("not_a_value", f"words in a column of numbers: {value}")
        return " ".join(value.split())

    def truth(self, file: Location) -> Truth:
        right = right_values(file, self.table).items()
        return {key: text.strip() for key, text in right if key[1] in self.columns and text.strip()}

    def score(self, found: Mapping[Key, Finding], truth: Truth, asked: set[Key]) -> Finding:
        keys = asked & truth.keys()
        written = keys & set(found)
        hits = sum(plain(found[key]["value"]) == plain(str(truth[key])) for key in written)
        scores = {"accuracy": hits / max(len(keys), 1), "labelled": len(keys)}
        return scores | {"precision": hits / max(len(written), 1), "written": len(written)}

    def rest(self, manifest: Manifest) -> str:
        left = "left empty or flagged" if self.options.errors else "left empty"
        return f"{left} {manifest.stats[LEFT_EMPTY]:,}"

    def _empty_cells(self) -> int:
        """In the columns that --column names, or else in all, whether or not they are tried."""
        header = self.table.header
        every = [n for n, name in enumerate(header) if name != SUSPECTS]
        columns = self.columns if self.options.column else every
        return sum(not row[n] for row in self.known.rows.values() for n in columns)

    def save(self, run: RunWriter, found: Mapping[Key, Finding]) -> None:
        edits: dict[int, dict[int, str]] = {}
        for (line, index), finding in found.items():
            edits.setdefault(line, {})[index] = finding["value"]
        save_edited(run, self.table, edits)
        notes, values = run.manifest.notes, self.known.values
        run.manifest.stats[LEFT_EMPTY] = self._empty_cells() - len(found)
        if doubtful := run.manifest.counts.reasons.get("below_threshold"):
            notes.append(
                f"Guesses too doubtful to write: {doubtful:,}. Each is in rejected.jsonl, and a "
                "lower --threshold writes it at no cost."
            )
        empty = [name for name, some in zip(self.table.columns, values, strict=True) if not some]
        if empty and not self.options.column:
            notes.append(f"Left as they are, unless named with --column: {', '.join(empty)}.")
        marks = sorted({text for n in self.columns for text in values[n] if says_nothing(text)})
        if marks:
            notes.append(f"Taken as values, unless named with --missing: {', '.join(marks[:5])}.")


def _probability(reply: Reply, value: str) -> float | None:
    """The model's probability of `value`, or None if the reply's tokens do not tell."""
    if reply.reasoning:
        return None
    is_bare = plain(reply.text).rstrip(".。") == plain(value).rstrip(".。")
    if reply.token_logprobs:
        chance = math.exp(sum(reply.token_logprobs))
        return chance if is_bare or chance >= SURE else None  # the doubt may be in the wording
    # Decoding is greedy, so the likeliest first token is the one that was written.
    first = max(reply.first_token.values(), default=None)
    return first if is_bare or (first and first < SURE) else None  # "The" is sure of no city


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))


def _flagged(run: Path, table: Sheet) -> set[Key]:
    if not is_run(run) or run_kind(run) != Errors.kind:
        raise SynthError(f"{run} is not a 'synth table errors' run. Give that command's --out.")
    keys = set()
    for finding in map(orjson.loads, (run / DATA).read_bytes().splitlines()):
        line, index = finding["line"], table.index(finding["column"])
        if table.records.get(line, [])[index : index + 1] != [finding["value"]]:
            raise SynthError(f"{run} was made from another table: line {line} differs. Rerun it.")
        keys.add((line, index))
    return keys
