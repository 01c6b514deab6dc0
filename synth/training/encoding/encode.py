"""`synth encode`: examples and documents to token ids and labels."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from synth.core.errors import SynthError
from synth.core.options import Columns, Input, Location, Out, Seed, about, command
from synth.core.parallel.executors import ExecutorName, RayAddress
from synth.core.parallel.mapping import POOL_OPTIONS, WorkerPool, Workers
from synth.core.records import Document, Example, Record, Rejection
from synth.curate.splitting.sides import Sides
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.io.tokenizers import load_tokenizer
from synth.training.encoding.encoder import Encoder, Outcome
from synth.training.encoding.first_release_split import folder_sides
from synth.training.encoding.fitting import Overflow, one_per_turn
from synth.training.encoding.formats import fitter_for
from synth.training.encoding.megatron import MegatronWriter
from synth.training.encoding.samples import TrainOn
from synth.training.encoding.summary import STORED_SAMPLES, EncodedRun, Tally, notes
from synth.training.encoding.trainer_rows import RowShape, RowWriter
from synth.training.encoding.vocabulary import take_bos

_BLOCK_LENGTH = 2048
_LENGTH_AMONG_CHATS = 512  # a longer row of a document would outweigh the rest of its batch
_NO_LIMIT = 10**9  # tokenizers without a limit claim a huge one


@command
def encode(
    source: Input,
    *,
    tokenizer: Annotated[
        Location, about("a hub name, a folder, a tokenizer.json or a SentencePiece model")
    ],
    out: Out,
    chat_template: Annotated[
        Location | None, about("a Jinja file, chatml or baichuan2 (default: the tokenizer's own)")
    ] = None,
    template_vars: Annotated[
        dict[str, Any] | None, about("variables for the template, as in: enable_thinking=false")
    ] = None,
    train_on: Annotated[
        TrainOn, about("all assistant turns, the last one, or user and tool turns too")
    ] = "assistant",
    per_turn: Annotated[
        bool, about("one sample per assistant turn, for templates that rewrite history")
    ] = False,
    max_length: Annotated[
        int | None,
        about(
            "the most tokens in a row (default: the tokenizer's limit; at most "
            f"{_BLOCK_LENGTH} with --pad, --pack and documents)",
            ge=2,
            le=1 << 24,
        ),
    ] = None,
    overflow: Annotated[
        Overflow, about("drop a longer example, keep the whole turns that fit, or cut it")
    ] = "drop",
    pad: Annotated[bool, about("pad rows to --max-length and add attention_mask")] = False,
    pack: Annotated[bool, about("pack samples into rows of --max-length by best fit")] = False,
    validation: Annotated[
        float, about("the share of records for a validation file, such as 0.05", ge=0, lt=1)
    ] = 0,
    seed: Seed = 0,
    file_format: Annotated[
        Literal["parquet", "jsonl", "megatron"],
        about("how rows are stored; megatron is for documents"),
    ] = "parquet",
    show: Annotated[int, about("print this many samples with their mask", ge=0, le=1000)] = 0,
    columns: Columns = None,
    reading: Reading | None = None,
    workers: Workers = None,
    executor: ExecutorName = "local",
    ray_address: RayAddress = None,
) -> Run:
    """Make input_ids and labels from examples, documents or both.

    An answer and its stop token are trained. A row whose mask cannot be verified is rejected
    with the reason. Documents are trained whole: alone in blocks, and among chats in rows
    of their own.
    """
    settings = {name: value for name, value in locals().items() if name not in POOL_OPTIONS}
    if per_turn and train_on != "assistant":
        raise SynthError("--per-turn trains each assistant turn once. Leave out --train-on.")
    if file_format == "megatron" and (pad or pack or max_length):
        raise SynthError("Megatron cuts its own rows. Leave out --pad, --pack and --max-length.")
    train_on = "last" if per_turn else train_on
    loaded = load_tokenizer(tokenizer)
    bos = take_bos(loaded)
    limit = max_length or (loaded.model_max_length if loaded.model_max_length < _NO_LIMIT else None)
    length = max_length or min(limit or _BLOCK_LENGTH, _BLOCK_LENGTH)
    limit = length if pad or pack else limit
    choice = None if chat_template is None else os.fspath(chat_template)
    pad_ids = [0] if choice == "baichuan2" else [loaded.pad_token_id, loaded.eos_token_id, 0]
    shape = RowShape(length, pad, pack, next(id for id in pad_ids if id is not None))
    chat_options = {"choice": choice, "variables": template_vars or {}, "bos": bool(bos)}
    fitter = partial(fitter_for, limit, overflow, train_on, tokenizer=loaded, **chat_options)
    pool = WorkerPool(workers, executor, ray_address)

    read = partial(read_records, source, columns, reading)
    sides, rule_stats = folder_sides(Path(out), read, validation, seed)

    def write(run: RunWriter, records: Iterable[Record | Rejection], shape: RowShape) -> None:
        records, held_out = _usable(records, sides, run), set(sides.test)
        if per_turn:
            records = _by_turn(records, held_out)

        def writer_of(name: str) -> RowWriter | MegatronWriter:
            if file_format != "megatron":
                return RowWriter(run.stage(name, "tokens"), shape)
            index = run.stage(name.replace(".bin", ".idx"), "index")
            return MegatronWriter(run.stage(name, "tokens"), index, len(loaded))

        encoder, tally = Encoder(loaded, bos, fitter), Tally(loaded, max(show, STORED_SAMPLES))
        rows = _write(run, encoder.encode(records, pool), held_out, writer_of, file_format, tally)
        chat = encoder.fitter and encoder.fitter.format
        stats = run.manifest.stats = {
            "tokenizer": str(Path(tokenizer).resolve() if Path(tokenizer).exists() else tokenizer),
            "chat_template": chat.source if chat else "",
            "template_vars": template_vars or {},
            "default_system": chat.default_system if chat else "",
            "stop_token_ids": chat.stop_ids if chat else [loaded.eos_token_id],
            "pad_token_id": shape.pad_id,
            "max_length": limit if chat else length,
            "padded": pad,
            "packed": pack,
            "rows": rows,
            **tally.stats(),
            **rule_stats,
        }
        if pack:
            stats["fill"] = stats["tokens"] / max(1, length * sum(rows.values()))
        run.manifest.notes += notes(stats) + (chat.warnings if chat else []) + sides.notes

    # Only reading to the end shows that there is no chat, so the first one starts the run anew.
    try:
        with open_run(out, "encode", settings, inputs=source) as run:
            write(run, _until_a_chat(read()), shape)
    except _ChatFound:
        if file_format == "megatron":
            raise SynthError(
                "Megatron's format has no loss mask, and the input has chats. For its SFT loader, "
                "use 'synth export --format messages'."
            ) from None
        if not pack:
            most = length if max_length or pad else min(length, _LENGTH_AMONG_CHATS)
            shape = replace(shape, document_length=most)
        with open_run(out, "encode", settings, inputs=source) as run:
            write(run, read(), shape)
    return EncodedRun(out)


class _ChatFound(Exception):
    """The input is not documents alone."""


def _until_a_chat(records: Iterable[Record | Rejection]) -> Iterator[Record | Rejection]:
    for record in records:
        if isinstance(record, Example):
            raise _ChatFound
        yield record


def _usable(
    records: Iterable[Record | Rejection], sides: Sides, run: RunWriter
) -> Iterator[Record | Rejection]:
    for record in records:
        if isinstance(record, Rejection):
            yield record
        elif placed := sides.placed(record):
            yield placed
        else:
            run.leave_unused(record)


def _by_turn(
    records: Iterable[Record | Rejection], held_out: set[str]
) -> Iterator[Record | Rejection]:
    """Split each chat into one example per answer. Those of a held-out chat join `held_out`."""
    for record in records:
        if not isinstance(record, Example):
            yield record
            continue
        for sample in one_per_turn(record):
            if record.id in held_out:
                held_out.add(sample.id)
            yield sample


def _write(
    run: RunWriter,
    outcomes: Iterable[Outcome],
    held_out: set[str],
    writer_of: Callable[[str], RowWriter | MegatronWriter],
    file_format: str,
    tally: Tally,
) -> dict[str, int]:
    """Write the samples and the rejections. Returns the number of rows in each file."""
    suffix = "bin" if file_format == "megatron" else file_format
    names = [f"data.{suffix}"] + [f"validation.{suffix}"] * bool(held_out)
    with ExitStack() as stack:
        writers = [writer_of(name) for name in names]
        for writer in writers:
            stack.enter_context(writer)
        for outcome in outcomes:
            if isinstance(outcome, Rejection):
                if outcome.reason not in run.manifest.counts.reasons:
                    run.manifest.notes.append(f"First {outcome.reason}: {outcome.detail[:300]}")
                run.reject(outcome)
                continue
            record, sample = outcome
            writer = writers[record.id in held_out]
            (writer.add_document if isinstance(record, Document) else writer.add)(sample)
            tally.add(sample)
            run.manifest.counts.kept += 1
    return {name: writer.rows for name, writer in zip(names, writers, strict=True)}
