"""`synth mix`: draws records from several inputs by weight, and shuffles them."""

import math
import os
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import orjson
from pydantic import Field

from synth.core.assets import SEEDS
from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import (
    Columns,
    Location,
    NameOrPath,
    Positional,
    Rows,
    Seed,
    Source,
    as_list,
)
from synth.core.records import Document, Ids, Record, Rejection, digest
from synth.curate.cleaning.letters import Indices
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading
from synth.io.examples.example_reader import check_columns, read_examples
from synth.io.runs.folder import RunWriter
from synth.io.runs.held import Held, Shelf
from synth.io.runs.manifest import Manifest
from synth.io.runs.run_state import MIXED
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand, fingerprint
from synth.io.tokenizers import load_tokenizer
from synth.text.languages import guess_language
from synth.text.placeholders import trainable

_BATCH = 256
_MOST_EPOCHS = 1000
_GENERAL_SHARE = 0.1
_BUILT_IN = "the built-in chats"
_MENDED = "documents_with_placeholders"
_LANGUAGE_SAMPLE = 200  # records of each input


@dataclass
class _Part:
    """One input, and where its records are on the shelf."""

    source: Location
    weight: float
    places: range = range(0)
    sizes: "array[int]" = field(default_factory=lambda: array("q"))


class Mix(Stage):
    """Mix documents and examples by weight, or add general chats to them, and shuffle them.

    Records that the mix has no room for go to unused.jsonl.
    """

    example = "runs/questions:3 general.jsonl:1 --out runs/mixed"
    kind = MIXED

    source: Positional[Source]
    """inputs as IN:WEIGHT; the weight is 1 if left out"""
    by: Literal["rows", "tokens"] = "rows"
    """what the weights and --n count"""
    n: int | None = Field(None, ge=1)
    """the size of the mix (default: the largest without repeats)"""
    repeat: bool = False
    """use an input more than once if its share needs it"""
    tokenizer: NameOrPath[Location | None] = None
    """a name or path, for --by tokens"""
    general: Rows[Location | None] = None
    """take every record of the inputs, and add a share of these general chats"""
    general_share: float | None = Field(None, ge=0, lt=1)
    """that share of the mix (default: 0.1); without --general, they are built-in ones"""
    seed: Seed = 0
    columns: Columns = None
    reading: Reading | None = None

    def check(self) -> None:
        weights = [_parse(one).weight for one in as_list(self.source)]
        if (self.by == "tokens") != bool(self.tokenizer):
            raise SynthError("--by tokens and --tokenizer go together. Give both or neither.")
        if not any(weights):
            raise SynthError("Give at least one input a weight above 0.")
        if self._share is not None and (self.n or set(weights) != {1}):
            raise SynthError(
                "With general chats, every input is taken whole. Leave out weights and --n."
            )
        if self.tokenizer:
            load_tokenizer(self.tokenizer)

    def inputs(self) -> list[Location]:
        sources = [_parse(one).source for one in as_list(self.source)]
        return [*sources, self.general] if self.general else sources

    def write(self, run: RunWriter) -> None:
        parts = [_parse(one) for one in as_list(self.source)]
        check_columns(expand([part.source for part in parts]), self.columns)
        run.manifest.hashes["input"] = digest(list(map(fingerprint, self.inputs())))
        with Shelf(run.path) as shelf:
            quotas = self._stored(parts, shelf, run)
            generator, chosen, ids = np.random.default_rng(self.seed % 2**64), [], Ids()
            for part, quota in zip(parts, quotas, strict=True):
                drawn = self._draw(part, quota, generator)
                chosen.append(part.places.start + drawn)
                _describe(run, part, drawn, self.by)
            for at in generator.permutation(np.concatenate(chosen)).tolist():
                run.keep(_numbered(shelf[at], ids))
            for part, taken in zip(parts, chosen, strict=True):
                for at in sorted(set(part.places).difference(taken.tolist())):
                    run.leave_unused(_numbered(shelf[at], ids))
        if mended := run.manifest.stats.get(_MENDED):
            run.manifest.notes.append(
                f"{mended:,} documents lost their clauses with a placeholder, such as [EMAIL]."
            )

    def recipe_notes(self, manifest: Manifest) -> list[str]:
        return manifest.notes

    @property
    def _share(self) -> float | None:
        return _GENERAL_SHARE if self.general and self.general_share is None else self.general_share

    def _stored(self, parts: list[_Part], shelf: Shelf, run: RunWriter) -> list[int]:
        """Read the inputs onto the shelf, and give their quotas. General chats join `parts`."""
        measure = _token_counter(self.tokenizer) if self.tokenizer else lambda rows: [1] * len(rows)
        share, general = self._share, self.general
        for part in parts:
            found = read_records(part.source, self.columns, self.reading, must_have_columns=False)
            _store(found, part, shelf, run, measure, may_be_empty=share is not None)
        if not len(shelf):
            raise SynthError("The inputs hold nothing to mix. Check them.")
        if share is None:
            weights = sum(part.weight for part in parts)
            fits = [sum(part.sizes) * weights / part.weight for part in parts if part.weight]
            total = self.n or math.floor((max if self.repeat else min)(fits) + 1e-6)
            return _apportion(total, [part.weight / weights for part in parts])
        quotas = [sum(part.sizes) for part in parts]
        if share:
            chats, columns = _Part(general or _BUILT_IN, share), self.columns if general else None
            files = general or _built_in_chats(_language(parts, shelf))
            found = read_examples(files, columns, must_have_columns=False)
            _store(found, chats, shelf, run, measure)
            quotas.append(self._general_quota(chats, sum(quotas), run))
            parts.append(chats)
        return quotas

    def _general_quota(self, chats: _Part, rest: int, run: RunWriter) -> int:
        """How many rows or tokens of `chats` give them their share beside `rest` others."""
        share, available = chats.weight, sum(chats.sizes)
        wanted = max(round(rest * share / (1 - share)), 1)
        quota = wanted if self.repeat else min(wanted, available)
        reached = run.manifest.stats["general_share"] = quota / (rest + quota)
        which = "" if self.general else " (built-in ones, which a model wrote)"
        note = f"General chats{which} are {reached:.1%} of the {self.by}."
        if quota < wanted:
            note += (
                f" {share:.1%} would take {wanted:,} {self.by}, and there are {available:,}: "
                "name a larger set with --general, or allow --repeat."
            )
        run.manifest.notes.append(note)
        return quota

    def _draw(self, part: _Part, quota: int, generator: np.random.Generator) -> Indices:
        """Positions of random records that fill the quota. None repeats until all are used."""
        sizes = np.asarray(part.sizes)
        available = int(sizes.sum())
        epochs, rest = divmod(quota, max(available, 1))
        if quota > available * (_MOST_EPOCHS if self.repeat else 1):
            remedy = "Lower --n or its weight" + ("" if self.repeat else ", or allow --repeat")
            raise SynthError(
                f"{part.source} has {available:,} {self.by}, and its share is {quota:,}. {remedy}."
            )
        order = generator.permutation(len(sizes))
        middles = sizes[order].cumsum() - sizes[order] / 2  # stop as near to the quota as can be
        return np.concatenate([np.tile(order, epochs), order[middles < rest]])


mix = as_function(Mix, "mix")


def _parse(entry: Location) -> _Part:
    """An input that is given as IN or as IN:WEIGHT."""
    name, _, number = os.fspath(entry).replace("：", ":").rpartition(":")
    if not name or Path(entry).exists():
        return _Part(entry, 1)
    try:
        weight = float(number.removesuffix("%"))
    except ValueError:
        if not Path(name).exists():  # the colon is part of a name
            return _Part(entry, 1)
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise SynthError(f"The weight in {entry} must be a number, 0 or more, as in {name}:0.5.")
    return _Part(os.fspath(entry)[: len(name)], weight)


def _token_counter(name: Location) -> Callable[[list[Record]], list[int]]:
    backend = load_tokenizer(name).backend_tokenizer

    def count(records: list[Record]) -> list[int]:
        encoded = backend.encode_batch_fast(list(map(_text_of, records)), add_special_tokens=False)
        return [max(len(tokens), 1) for tokens in encoded]

    return count


def _text_of(record: Record) -> str:
    if isinstance(record, Document):
        return record.text
    turns = []
    for turn in record.messages:
        calls = orjson.dumps(turn.tool_calls).decode() if turn.tool_calls else ""
        turns.append(turn.reasoning_content + turn.content + calls)
    return "\n".join(turns)


def _store(
    found: Iterator[Record | Rejection],
    part: _Part,
    shelf: Shelf,
    run: RunWriter,
    measure: Callable[[list[Record]], list[int]],
    may_be_empty: bool = False,
) -> None:
    problem, start = "", len(shelf)
    while batch := [_trainable(record, run) for record in islice(found, _BATCH)]:
        for record in batch:
            if isinstance(record, Rejection):
                problem = problem or f" {record.detail}"
                run.reject(record)
            else:
                shelf.add(Held.of(record))
        part.sizes.extend(measure([r for r in batch if not isinstance(r, Rejection)]))
    part.places = range(start, len(shelf))
    if not part.places and (problem or not may_be_empty):
        raise SynthError(f"{part.source} holds nothing to mix.{problem or ' Leave it out.'}")


def _trainable(record: Record | Rejection, run: RunWriter) -> Record | Rejection:
    if (mended := trainable(record, "mix")) is not record:
        run.manifest.stats[_MENDED] = run.manifest.stats.get(_MENDED, 0) + 1
    return mended


def _numbered(held: Held, ids: Ids) -> Held:
    """With an id of its own, though it is repeated or two inputs hold it."""
    if (id := ids.unique(held.id)) == held.id:
        return held
    return Held.of(held.record().model_copy(update={"id": id}))


def _built_in_chats(lang: str) -> list[Location]:
    """Tasks, and short questions: without those, a student declines or recites at each one."""
    return [SEEDS / f"{lang}.jsonl", SEEDS / "chats" / f"{lang}.jsonl"]


def _language(parts: list[_Part], shelf: Shelf) -> str:
    """The language of most records."""
    votes: Counter[str] = Counter()
    for part in parts:
        step = len(part.places) // _LANGUAGE_SAMPLE + 1
        for at in part.places[::step]:
            votes[guess_language(_text_of(shelf[at].record()))] += step
    return votes.most_common(1)[0][0]


def _apportion(total: int, shares: list[float]) -> list[int]:
    """Whole numbers that add up to `total`, by largest remainder."""
    exact = np.array(shares) * total
    quotas = np.floor(exact + 1e-9).astype(int)
    quotas[np.argsort(quotas - exact, kind="stable")[: total - quotas.sum()]] += 1
    return list(map(int, quotas))


def _describe(run: RunWriter, part: _Part, drawn: Indices, by: str) -> None:
    rows, size = len(drawn), int(np.asarray(part.sizes)[drawn].sum())
    name, available = os.fspath(part.source), sum(part.sizes)
    run.manifest.stats.setdefault("inputs", []).append(
        {"source": name, "weight": part.weight, "rows": rows, by: size, "available": available}
    )
    note = f"{name}: {size:,} of its {available:,} {by}"
    if size > available:
        note = f"{name}: {size:,} {by}, by repeating its {available:,}"
    elif part.weight and available and not rows:
        note += ". Its share is under one record: raise --n or its weight."
    run.manifest.notes.append(note)
