"""Lays samples out as the rows that trainers take, and writes them."""

import math
from array import array
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synth.io.runs.jsonl_writer import json_line
from synth.training.encoding.packing import best_fit
from synth.training.encoding.samples import IGNORED, Sample

# Tokens that wait in memory: one Parquet row group, and what the packer chooses among.
_WINDOW = 2_000_000


@dataclass(frozen=True)
class RowShape:
    length: int  # of padded rows, packed rows and documents' blocks
    pad: bool
    pack: bool
    pad_id: int
    document_length: int | None = None  # among chats: a document has rows of its own, this long


class RowWriter:
    """Writes one split. The file's suffix gives its format."""

    def __init__(self, path: Path, shape: RowShape) -> None:
        self.rows = 0
        self._shape = shape
        self._waiting: list[Sample] = []
        self._tokens = 0
        self._block: Sample | None = None
        # With an attention mask, transformers would not see the boundaries in position_ids.
        mask = ["attention_mask"] if shape.pad else []
        self._names = ["input_ids", "labels"]
        self._names += ["position_ids", "seq_lengths"] if shape.pack else mask
        lists = [(name, pa.list_(pa.int32())) for name in self._names]
        self._schema = pa.schema([("id", pa.string()), *lists])
        self._parquet = path.suffix == ".parquet"
        self._file: Any = pq.ParquetWriter(path, self._schema) if self._parquet else path.open("wb")

    def add(self, sample: Sample) -> None:
        self._waiting.append(sample)
        dense = self._shape.pad and not self._shape.pack
        self._tokens += self._shape.length if dense else len(sample.ids)
        if self._tokens >= _WINDOW:
            self._flush()

    def add_document(self, sample: Sample) -> None:
        """Cut a document into blocks. Unless packing, it first fills the last open block."""
        if most := self._shape.document_length:
            size = len(sample.ids)
            count = math.ceil(size / most)  # of about equal length, so that none is a stub
            for start, end in pairwise(size * i // count for i in range(count + 1)):
                self._add_block(sample.part(start, end))
            return
        length, start = self._shape.length, 0
        if block := self._block:
            start = length - len(block.ids)
            block.id += f",{sample.id}"
            block.ids += sample.ids[:start]
            block.labels += sample.labels[:start]
        blocks = [block] if block else []
        blocks += [sample.part(i, i + length) for i in range(start, len(sample.ids), length)]
        self._block = None if self._shape.pack or len(blocks[-1].ids) == length else blocks.pop()
        for block in blocks:
            self._add_block(block)

    def _add_block(self, block: Sample) -> None:
        if block.trained():  # a lone EOS that opens a block is predicted by nothing
            self.add(block)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        with self._file:
            if not failure:
                if self._block:
                    self._add_block(self._block)
                self._flush()

    def _flush(self) -> None:
        samples, self._waiting, self._tokens = self._waiting, [], 0
        if self._shape.pack:
            bins = best_fit([len(sample.ids) for sample in samples], self._shape.length)
            rows = [self._packed([samples[i] for i in chosen]) for chosen in bins]
        else:
            rows = [self._single(sample) for sample in samples]
        self.rows += len(rows)
        if not self._parquet:
            for id, *lists in rows:
                columns = zip(self._names, map(np.asarray, lists), strict=True)
                self._file.write(json_line({"id": id, **dict(columns)}))
        elif rows:
            ids, *lists = zip(*rows, strict=True)
            self._file.write_table(pa.table([ids, *map(_column, lists)], schema=self._schema))

    def _padding(self, used: int) -> Sample:
        missing = self._shape.length - used
        return Sample("", array("i", [self._shape.pad_id]) * missing, _IGNORED * missing, set())

    def _single(self, sample: Sample) -> tuple[Any, ...]:
        if not self._shape.pad:
            return sample.id, sample.ids, sample.labels
        padding = self._padding(len(sample.ids))
        mask = array("i", [1]) * len(sample.ids) + array("i", [0]) * len(padding.ids)
        return sample.id, sample.ids + padding.ids, sample.labels + padding.labels, mask

    def _packed(self, parts: list[Sample]) -> tuple[Any, ...]:
        id, used = ",".join(part.id for part in parts), sum(len(part.ids) for part in parts)
        if self._shape.pad and used < self._shape.length:
            parts.append(self._padding(used))
        ids, labels, lengths = array("i"), array("i"), array("i", [len(one.ids) for one in parts])
        for part in parts:
            ids += part.ids
            labels += _IGNORED + part.labels[1:]  # or the part before would be taught this token
        positions = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
        return id, ids, labels, positions, lengths


_IGNORED = array("i", [IGNORED])


def _column(lists: Any) -> Any:
    offsets = np.fromiter(accumulate(map(len, lists), initial=0), np.int32)
    return pa.ListArray.from_arrays(offsets, np.frombuffer(b"".join(lists), np.int32))
