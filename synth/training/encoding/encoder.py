"""Encodes a stream of records in batches, in order, on all cores."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any

import orjson

from synth.core.errors import SynthError
from synth.core.parallel.mapping import WorkerPool
from synth.core.records import Document, Example, Record, Reject, Rejection
from synth.io.batching import batches
from synth.training.encoding.fitting import Overflow, fit
from synth.training.encoding.samples import ChatFormat, Sample
from synth.training.encoding.vocabulary import SafeTokenizer

_BATCH_CHARS = 250_000
MAX_CHAT_BYTES = 4_000_000  # a tokenizer takes about 110 times a text's size in memory
_WORD_GAP = re.compile(r"(?<=\S) (?=\S)|(?<=\S\n)(?=\S)")
Outcome = tuple[Record, Sample] | Rejection


@dataclass
class Encoder:
    """Turns records into samples. The chat format is made at the first example, if one comes."""

    tokenizer: Any
    bos: list[int]
    make_format: Callable[[], ChatFormat]
    limit: int | None
    overflow: Overflow
    format: ChatFormat | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.tokenizer, self.bos, self.make_format, self.limit, self.overflow)

    def encode(self, records: Iterable[Record | Rejection], pool: WorkerPool) -> Iterator[Outcome]:
        def is_large(batch: list[Record | Rejection]) -> bool:
            """Several at once would take too much memory."""
            return len(batch) == 1 and self._size(batch[0]) > _BATCH_CHARS

        grouped = batches(map(_unless_huge, records), self._size, _BATCH_CHARS)
        for batch, results in pool.map(self, grouped, stays_here=is_large):
            for record, made in zip(batch, results, strict=True):
                if isinstance(record, Rejection):
                    yield record
                elif isinstance(made, Reject):
                    yield made.located("encode", record)
                elif made:
                    yield record, made

    def _size(self, record: Record | Rejection) -> int:
        """Roughly the record's characters. The first example also makes the format."""
        size = 200  # what a template adds, and a bound on the number of records
        if isinstance(record, Example):
            self.format = self.format or self.make_format()
            size += sum(len(message.content) for message in record.messages)
        elif isinstance(record, Document):
            size += len(record.text)
        return size

    def __call__(self, batch: list[Record | Rejection]) -> list[Sample | Reject | None]:
        chats = iter(self._examples([one for one in batch if isinstance(one, Example)]))
        texts = iter(self._documents([one for one in batch if isinstance(one, Document)]))
        return [
            None if isinstance(x, Rejection) else next(chats if isinstance(x, Example) else texts)
            for x in batch
        ]

    def _examples(self, examples: list[Example]) -> Iterator[Sample | Reject]:
        chat = self.format = self.format or self.make_format()
        for example, sample in zip(examples, chat.encode(examples), strict=True):
            if isinstance(sample, Reject):
                yield sample
                continue
            made = fit(example, sample, chat, self.limit, self.overflow)
            if isinstance(made, Sample):
                roles = tuple([message.role for message in example.messages])
                if _irregular(roles):
                    made.remarks.add("irregular_roles")
                if example.rejected:
                    made.remarks.add("pair")
                if roles[-1] != "assistant" and made is sample:
                    made.remarks.add("unanswered_end")
            yield made

    def _documents(self, documents: list[Document]) -> Iterator[Sample | Reject]:
        eos, texts = self.tokenizer.eos_token_id, [document.text for document in documents]
        if eos is None:
            raise SynthError("This tokenizer has no EOS token to end documents with. Use another.")
        vocabulary = self._vocabulary
        is_huge = len(texts) == 1 and len(texts[0]) > MAX_CHAT_BYTES // 4
        encoded = [self._piecewise(texts[0])] if is_huge else vocabulary.encode_plain(texts)
        for document, ids in zip(documents, encoded, strict=True):
            remarks = {"control_text"} if vocabulary.spelled(document.text) else set()
            tokens = array("i", chain(self.bos, ids, [eos]))
            sample = Sample.masked(document.id, tokens, [(0, len(tokens))], remarks)
            yield sample if ids else Reject("nothing_trained", "the document is empty")

    def _piecewise(self, text: str) -> Sequence[int]:
        """Cut before a word's space, where tokenizers start a new token anyway."""
        ids, start = array("i"), 0
        while start < len(text):
            gap = _WORD_GAP.search(text, start + _BATCH_CHARS, start + 2 * _BATCH_CHARS)
            end = gap.start() if gap else start + 2 * _BATCH_CHARS
            ids.extend(self._vocabulary.encode_plain([text[start:end]])[0])
            start = end
        return ids

    @cached_property
    def _vocabulary(self) -> SafeTokenizer:
        return SafeTokenizer(self.tokenizer)


def _unless_huge(record: Record | Rejection) -> Record | Rejection:
    if not isinstance(record, Example):
        return record
    size = len(orjson.dumps([vars(message) for message in record.messages] + record.tools))
    if size <= MAX_CHAT_BYTES:
        return record
    problem = f"it has {size / 1e6:.1f} MB of text, and a chat may have {MAX_CHAT_BYTES // 10**6}"
    return Reject("too_long", problem).located("encode", record)


@lru_cache(1024)
def _irregular(roles: tuple[str, ...]) -> bool:
    turns = [role for role in roles if role != "system"]
    return turns[0] != "user" or any(a == b != "tool" for a, b in pairwise(turns))
