"""`synth mix`"""

import math
import os
import tempfile
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Annotated, Literal

import numpy as np
import orjson

from synth.core.assets import SEEDS
from synth.core.errors import SynthError
from synth.core.options import Columns, Location, Out, Seed, about, as_list, command
from synth.core.records import Document, Example, Ids, Record, Rejection, digest
from synth.curate.cleaning.letters import Indices
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading
from synth.io.examples.example_reader import check_columns, read_examples
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.jsonl_writer import json_line
from synth.io.runs.run import Run
from synth.io.runs.run_records import DATA
from synth.io.sources.paths import expand, fingerprint
from synth.io.tokenizers import load_tokenizer
from synth.text.languages import guess_language
from synth.text.placeholders import trainable

_BATCH = 256
_MOST_EPOCHS = 1000
_GENERAL_SHARE = 0.1
_MENDED = "documents_with_placeholders"
_LANGUAGE_SAMPLE = 200  # records of each input


@dataclass
class _Part:
    """One input. Its records wait in a scratch file, so only their offsets take memory."""

    source: Location
    weight: float
    offsets: "array[int]" = field(default_factory=lambda: array("q"))
    sizes: "array[int]" = field(default_factory=lambda: array("q"))


@command
def mix(
    source: Annotated[
        Location | Sequence[Location], about("inputs as IN:WEIGHT; the weight is 1 if left out")
    ],
    *,
    out: Out,
    by: Annotated[Literal["rows", "tokens"], about("what the weights and --n count")] = "rows",
    n: Annotated[
        int | None, about("the size of the mix (default: the largest without repeats)", ge=1)
    ] = None,
    repeat: Annotated[bool, about("use an input more than once if its share needs it")] = False,
    tokenizer: Annotated[Location | None, about("a name or path, for --by tokens")] = None,
    general: Annotated[
        Location | None,
        about("take every record of the inputs, and add a share of these general chats"),
    ] = None,
    general_share: Annotated[
        float | None,
        about(
            f"that share of the mix (default: {_GENERAL_SHARE}); without --general, "
            "the chats are the built-in seed tasks",
            ge=0,
            lt=1,
        ),
    ] = None,
    seed: Seed = 0,
    columns: Columns = None,
    reading: Reading | None = None,
) -> Run:
    """Mix documents and examples by weight, or add general chats to them, and shuffle them.

    Records that the mix has no room for go to unused.jsonl.
    """
    settings = {name: value for name, value in locals().items() if name != "out"}
    parts = [_parse(one) for one in as_list(source)]
    if (by == "tokens") != bool(tokenizer):
        raise SynthError("--by tokens and --tokenizer go together. Give both or neither.")
    if not (weights := sum(part.weight for part in parts)):
        raise SynthError("Give at least one input a weight above 0.")
    share = _GENERAL_SHARE if general and general_share is None else general_share
    if share is not None and (n or any(part.weight != 1 for part in parts)):
        raise SynthError(
            "With general chats, every input is taken whole. Leave out weights and --n."
        )
    inputs = [part.source for part in parts]
    check_columns(expand(inputs), columns)
    inputs += [general] if general else []
    hashes = {"input": digest([fingerprint(one) for one in inputs])}
    measure = _token_counter(tokenizer) if tokenizer else lambda records: [1] * len(records)
    with (
        open_run(out, "mix", settings, inputs=inputs) as run,
        tempfile.TemporaryFile(dir=run.path) as scratch,
    ):
        for part in parts:
            found = read_records(part.source, columns, reading, must_have_columns=False)
            _store(found, part, scratch, run, measure, may_be_empty=share is not None)
        if not any(part.offsets for part in parts):
            raise SynthError("The inputs hold nothing to mix. Check them.")
        run.rows(DATA, "example")
        if share is None:
            fits = [sum(part.sizes) * weights / part.weight for part in parts if part.weight]
            total = n or math.floor((max if repeat else min)(fits) + 1e-6)
            quotas = _apportion(total, [part.weight / weights for part in parts])
        else:
            quotas = [sum(part.sizes) for part in parts]
        if share:
            chats = _Part(general or SEEDS / f"{_language(parts, scratch)}.jsonl", share)
            found = read_examples(
                chats.source, columns if general else None, must_have_columns=False
            )
            _store(found, chats, scratch, run, measure)
            quotas.append(_general_quota(chats, sum(quotas), repeat, by, not general, run))
            parts.append(chats)
        generator, chosen, ids = np.random.default_rng(seed % 2**64), [], Ids()

        def record_at(offset: int) -> Record:
            return ids.stamp(_load(scratch, offset))

        for part, quota in zip(parts, quotas, strict=True):
            drawn = _draw(part, quota, by, repeat, generator)
            chosen.append(np.asarray(part.offsets)[drawn])
            _describe(run, part, len(drawn), int(np.asarray(part.sizes)[drawn].sum()), by)
        for offset in generator.permutation(np.concatenate(chosen)):
            run.keep(record_at(offset))
        for part, taken in zip(parts, chosen, strict=True):
            for offset in np.setdiff1d(part.offsets, taken):
                run.leave_unused(record_at(offset))
        if mended := run.manifest.stats.get(_MENDED):
            run.manifest.notes.append(
                f"{mended:,} documents lost their clauses with a placeholder, such as [EMAIL]."
            )
        run.manifest.hashes = hashes
    return Run(out)


def _parse(entry: Location) -> _Part:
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
        texts = [r.text if isinstance(r, Document) else _text_of(r) for r in records]
        encoded = backend.encode_batch_fast(texts, add_special_tokens=False)
        return [max(len(tokens), 1) for tokens in encoded]

    return count


def _text_of(example: Example) -> str:
    return "\n".join(
        m.reasoning_content
        + m.content
        + (orjson.dumps(m.tool_calls).decode() if m.tool_calls else "")
        for m in example.messages
    )


def _store(
    found: Iterator[Record | Rejection],
    part: _Part,
    scratch: IO[bytes],
    run: RunWriter,
    measure: Callable[[list[Record]], list[int]],
    may_be_empty: bool = False,
) -> None:
    problem = ""
    scratch.seek(0, os.SEEK_END)
    while batch := [_trainable(record, run) for record in islice(found, _BATCH)]:
        for record in batch:
            if isinstance(record, Rejection):
                problem = problem or f" {record.detail}"
                run.reject(record)
                continue
            part.offsets.append(scratch.tell())
            scratch.write(b"D" if isinstance(record, Document) else b"E")
            scratch.write(json_line(record.to_row()))
        part.sizes.extend(measure([r for r in batch if not isinstance(r, Rejection)]))
    if not part.offsets and (problem or not may_be_empty):
        raise SynthError(f"{part.source} holds nothing to mix.{problem or ' Leave it out.'}")


def _trainable(record: Record | Rejection, run: RunWriter) -> Record | Rejection:
    if (mended := trainable(record, "mix")) is not record:
        run.manifest.stats[_MENDED] = run.manifest.stats.get(_MENDED, 0) + 1
    return mended


def _load(scratch: IO[bytes], offset: int) -> Record:
    scratch.seek(offset)
    return (Document if scratch.read(1) == b"D" else Example).model_validate_json(
        scratch.readline()
    )


def _language(parts: list[_Part], scratch: IO[bytes]) -> str:
    """The language of most records."""
    votes: Counter[str] = Counter()
    for part in parts:
        step = len(part.offsets) // _LANGUAGE_SAMPLE + 1
        for offset in part.offsets[::step]:
            record = _load(scratch, offset)
            text = record.text if isinstance(record, Document) else _text_of(record)
            votes[guess_language(text)] += step
    return votes.most_common(1)[0][0]


def _general_quota(
    chats: _Part, rest: int, repeat: bool, by: str, built_in: bool, run: RunWriter
) -> int:
    """What makes the general chats their share. Too few of them are repeated only if asked."""
    share, available = chats.weight, sum(chats.sizes)
    wanted = max(round(rest * share / (1 - share)), 1)
    quota = wanted if repeat else min(wanted, available)
    reached = run.manifest.stats["general_share"] = quota / (rest + quota)
    which = " (the built-in seed tasks, which a model wrote)" * built_in
    note = f"General chats{which} are {reached:.1%} of the {by}."
    if quota < wanted:
        note += (
            f" {share:.1%} would take {wanted:,} {by}, and there are {available:,}: "
            "name a larger set with --general, or allow --repeat."
        )
    run.manifest.notes.append(note)
    return quota


def _apportion(total: int, shares: list[float]) -> list[int]:
    """Whole numbers that add up to `total`, by largest remainder."""
    exact = np.array(shares) * total
    quotas = np.floor(exact + 1e-9).astype(int)
    quotas[np.argsort(quotas - exact, kind="stable")[: total - quotas.sum()]] += 1
    return list(map(int, quotas))


def _draw(
    part: _Part, quota: int, by: str, repeat: bool, generator: np.random.Generator
) -> Indices:
    """Positions of random records that fill the quota. None repeats until all are used."""
    sizes = np.asarray(part.sizes)
    available = int(sizes.sum())
    epochs, rest = divmod(quota, max(available, 1))
    if quota > available * (_MOST_EPOCHS if repeat else 1):
        remedy = "Lower --n or its weight" + ("" if repeat else ", or allow --repeat")
        raise SynthError(
            f"{part.source} has {available:,} {by}, and its share is {quota:,}. {remedy}."
        )
    order = generator.permutation(len(sizes))
    middles = sizes[order].cumsum() - sizes[order] / 2  # stop as near to the quota as can be
    return np.concatenate([np.tile(order, epochs), order[middles < rest]])


def _describe(run: RunWriter, part: _Part, rows: int, size: int, by: str) -> None:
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
