"""`synth encode`: examples and documents to token ids and labels."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import Columns, Input, Location, NameOrPath, Seed
from synth.core.parallel.mapping import WorkerPool
from synth.core.records import Document, Example, Record, Rejection
from synth.curate.splitting.division import Rule, validation_sides
from synth.curate.splitting.sides import Records, Sides
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.io.runs.stage import Stage
from synth.io.tokenizers import load_tokenizer
from synth.training.encoding.encoder import Encoder, Outcome
from synth.training.encoding.fitting import Overflow, one_per_turn
from synth.training.encoding.formats import chat_format
from synth.training.encoding.megatron import MegatronWriter
from synth.training.encoding.samples import TrainOn
from synth.training.encoding.summary import STORED_SAMPLES, EncodedRun, Tally, notes, shown_samples
from synth.training.encoding.trainer_rows import RowShape, RowWriter
from synth.training.encoding.vocabulary import take_bos

_BLOCK_LENGTH = 2048
_LENGTH_AMONG_CHATS = 512  # a longer row of a document would outweigh the rest of its batch
_NO_LIMIT = 10**9  # tokenizers without a limit claim a huge one


class Encode(WorkerPool, Stage):
    """Make input_ids and labels from examples, documents or both.

    An answer and its stop token are trained. A row whose mask cannot be verified is rejected
    with the reason. Documents are trained whole: alone in blocks, and among chats in rows
    of their own.
    """

    example = "runs/good --tokenizer Qwen/Qwen2.5-7B-Instruct --show 1 --out runs/tokens"
    output = "tokens"
    kind = None
    must_keep_rows = True
    report_section = "tokens"

    source: Input
    tokenizer: NameOrPath[Location]
    """a hub name, a folder, a tokenizer.json or a SentencePiece model"""
    chat_template: NameOrPath[Location | None] = None
    """a Jinja file, chatml or baichuan2 (default: the tokenizer's own)"""
    template_vars: dict[str, Any] | None = None
    """variables for the template, as in: enable_thinking=false"""
    train_on: TrainOn = "assistant"
    """all assistant turns, the last one, or user and tool turns too"""
    per_turn: bool = False
    """one sample per assistant turn, for templates that rewrite history"""
    max_length: int | None = Field(None, ge=2, le=1 << 24)
    """the most tokens in a row (default: the tokenizer's limit; at most 2048 with --pad, --pack
    and documents)"""
    overflow: Overflow = "drop"
    """drop a longer example, keep the whole turns that fit, or cut it"""
    pad: bool = False
    """pad rows to --max-length and add attention_mask"""
    pack: bool = False
    """pack samples into rows of --max-length by best fit"""
    validation: float = Field(0, ge=0, lt=1)
    """the share of records for a validation file, such as 0.05"""
    seed: Seed = 0
    file_format: Literal["parquet", "jsonl", "megatron"] = "parquet"
    """how rows are stored; megatron is for documents"""
    show: int = Field(0, ge=0, le=1000)
    """print this many samples with their mask"""
    columns: Columns = None
    reading: Reading | None = None

    def check(self) -> None:
        if self.per_turn and self.train_on != "assistant":
            raise SynthError("--per-turn trains each assistant turn once. Leave out --train-on.")
        if self.file_format == "megatron" and (self.pad or self.pack or self.max_length):
            raise SynthError(
                "Megatron cuts its own rows. Leave out --pad, --pack and --max-length."
            )
        _ = self._loaded

    def check_reads(self, kind: str | None) -> None:
        if kind == "example" and not (self._loaded.chat_template or self.chat_template):
            raise SynthError(
                f"{self.tokenizer} has no chat template. "
                "Give one, as in: --set STEP.chat_template=chatml"
            )

    def execute(self) -> Run:
        read = partial(read_records, self.source, self.columns, self.reading)
        rule = Rule(self.validation, "passage", self.seed)
        sides = validation_sides(read, rule) if self.validation else Sides()
        bos, shape = take_bos(self._loaded), self._row_shape()
        # Only reading to the end shows that there is no chat, so the first one starts the run anew.
        try:
            with self.open_run() as run:
                self._encode(_until_a_chat(read()), sides, bos, shape, run)
        except _ChatFound:
            if self.file_format == "megatron":
                raise SynthError(
                    "Megatron's format has no loss mask, and the input has chats. For its SFT "
                    "loader, use 'synth export --format messages'."
                ) from None
            if not self.pack:
                most = shape.length if self.max_length or self.pad else _LENGTH_AMONG_CHATS
                shape = replace(shape, document_length=min(shape.length, most))
            with self.open_run() as run:
                self._encode(read(), sides, bos, shape, run)
        return EncodedRun(self.out)

    def recipe_notes(self, manifest: Manifest) -> list[str]:
        return shown_samples(manifest)

    @cached_property
    def _loaded(self) -> Any:
        return load_tokenizer(self.tokenizer)

    @property
    def _limit(self) -> int | None:
        """The most tokens in a chat's row, unless rows are padded or packed."""
        own = self._loaded.model_max_length
        return self.max_length or (own if own < _NO_LIMIT else None)

    def _row_shape(self) -> RowShape:
        length = self.max_length or min(self._limit or _BLOCK_LENGTH, _BLOCK_LENGTH)
        own = [] if self.chat_template == "baichuan2" else ["pad_token_id", "eos_token_id"]
        pad_ids = (getattr(self._loaded, name) for name in own)
        return RowShape(length, self.pad, self.pack, next((x for x in pad_ids if x is not None), 0))

    def _encode(
        self, records: Records, sides: Sides, bos: list[int], shape: RowShape, run: RunWriter
    ) -> None:
        records, held_out, loaded = _placed(records, sides, run), set(sides.test), self._loaded
        records = _by_turn(records, held_out) if self.per_turn else records
        limit = shape.length if self.pad or self.pack else self._limit
        choice = os.fspath(self.chat_template) if self.chat_template else None
        variables, train_on = self.template_vars or {}, "last" if self.per_turn else self.train_on
        make_format = partial(chat_format, loaded, choice, variables, train_on, bool(bos))
        encoder = Encoder(loaded, bos, make_format, limit, self.overflow)
        tally = Tally(loaded, max(self.show, STORED_SAMPLES))
        rows = self._write(encoder.encode(records, self), held_out, shape, tally, run)
        chat, path = encoder.format, Path(self.tokenizer)
        stats = run.manifest.stats = {
            "tokenizer": str(path.resolve() if path.exists() else self.tokenizer),
            "chat_template": chat.source if chat else "",
            "template_vars": variables,
            "default_system": chat.default_system if chat else "",
            "stop_token_ids": chat.stop_ids if chat else [loaded.eos_token_id],
            "pad_token_id": shape.pad_id,
            "max_length": limit if chat else shape.length,
            "padded": self.pad,
            "packed": self.pack,
            "rows": rows,
            **tally.stats(),
        }
        if self.pack:
            stats["fill"] = stats["tokens"] / max(1, shape.length * sum(rows.values()))
        run.manifest.notes += notes(stats) + (chat.warnings if chat else []) + sides.notes

    def _write(
        self,
        outcomes: Iterable[Outcome],
        held_out: set[str],
        shape: RowShape,
        tally: Tally,
        run: RunWriter,
    ) -> dict[str, int]:
        """Write the samples and the rejections. Returns the number of rows in each file."""
        writers: dict[str, RowWriter | MegatronWriter] = {}
        with ExitStack() as stack:
            for stem in ("data", "validation") if held_out else ("data",):
                if self.file_format == "megatron":
                    name = f"{stem}.bin"
                    files = run.stage(name, "tokens"), run.stage(f"{stem}.idx", "index")
                    writers[name] = MegatronWriter(*files, len(self._loaded))
                else:
                    name = f"{stem}.{self.file_format}"
                    writers[name] = RowWriter(run.stage(name, "tokens"), shape)
                stack.enter_context(writers[name])
            by_side = list(writers.values())
            for outcome in outcomes:
                if isinstance(outcome, Rejection):
                    if outcome.reason not in run.manifest.counts.reasons:
                        run.manifest.notes.append(f"First {outcome.reason}: {outcome.detail[:300]}")
                    run.reject(outcome)
                    tally.add_rejection(outcome)
                    continue
                record, sample = outcome
                writer = by_side[record.id in held_out]
                (writer.add_document if isinstance(record, Document) else writer.add)(sample)
                tally.add(record, sample)
                run.manifest.counts.kept += 1
        return {name: writer.rows for name, writer in writers.items()}


encode = as_function(Encode, "encode")


class _ChatFound(Exception):
    """The input is not documents alone."""


def _until_a_chat(records: Records) -> Iterator[Record | Rejection]:
    for record in records:
        if isinstance(record, Example):
            raise _ChatFound
        yield record


def _placed(records: Records, sides: Sides, run: RunWriter) -> Iterator[Record | Rejection]:
    for record in records:
        if isinstance(record, Rejection):
            yield record
        elif placed := sides.placed(record):
            yield placed
        else:
            run.leave_unused(record)


def _by_turn(records: Records, held_out: set[str]) -> Iterator[Record | Rejection]:
    """Split each chat into one example per answer. Those of a held-out chat join `held_out`."""
    for record in records:
        if not isinstance(record, Example):
            yield record
            continue
        for sample in one_per_turn(record):
            if record.id in held_out:
                held_out.add(sample.id)
            yield sample
