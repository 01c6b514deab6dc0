"""Encodes a stream of records in batches, in order, on all cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import Any

from synth.encoding.fitting import Fitter
from synth.encoding.formats import leading_ids
from synth.encoding.samples import Refusal, Sample
from synth.encoding.vocabulary import Vocabulary
from synth.errors import SynthError
from synth.records import Document, Example, Record, Rejection

_BATCH_CHARS = 250_000
Outcome = tuple[Record, Sample] | Rejection


class Encoder:
    """`fitter` is called at the first example: documents need no chat template."""

    def __init__(self, tokenizer: Any, fitter: Callable[[], Fitter]) -> None:
        self._tokenizer, self._make_fitter = tokenizer, fitter
        self.fitter: Fitter | None = None

    def encode(self, records: Iterable[Record | Rejection]) -> Iterator[Outcome]:
        # The tokenizer works outside the GIL, so one batch is rendered while another is tokenized.
        pending: deque[Future[list[Outcome]]] = deque()
        with ThreadPoolExecutor(2) as pool:
            for batch in self._batches(records):
                pending.append(pool.submit(self._encode, batch))
                if len(pending) > 2:
                    yield from pending.popleft().result()
            for future in pending:
                yield from future.result()

    def _batches(self, records: Iterable[Record | Rejection]) -> Iterator[list[Record | Rejection]]:
        batch, size = [], 0
        for record in records:
            batch.append(record)
            size += 200  # what a template adds, and a bound on the number of records
            if isinstance(record, Example):
                self.fitter = self.fitter or self._make_fitter()
                size += sum(len(message.content) for message in record.messages)
            elif isinstance(record, Document):
                size += len(record.text)
            if size >= _BATCH_CHARS:
                yield batch
                batch, size = [], 0
        yield batch

    def _encode(self, batch: list[Record | Rejection]) -> list[Outcome]:
        chats = iter(self._examples([one for one in batch if isinstance(one, Example)]))
        texts = iter(self._documents([one for one in batch if isinstance(one, Document)]))
        outcomes: list[Outcome] = []
        for record in batch:
            if isinstance(record, Rejection):
                outcomes.append(record)
            else:
                made = next(chats if isinstance(record, Example) else texts)
                outcomes.append(made.of(record) if isinstance(made, Refusal) else (record, made))
        return outcomes

    def _examples(self, examples: list[Example]) -> Iterator[Sample | Refusal]:
        if not (examples and self.fitter):
            return
        for example, sample in zip(examples, self.fitter.format.encode(examples), strict=True):
            made = sample if isinstance(sample, Refusal) else self.fitter.fit(example, sample)
            if isinstance(made, Sample):
                roles = [message.role for message in example.messages if message.role != "system"]
                if roles[0] != "user" or any(a == b != "tool" for a, b in pairwise(roles)):
                    made.remarks.add("irregular_roles")
                if roles[-1] != "assistant" and made is sample:
                    made.remarks.add("unanswered_end")
            yield made

    def _documents(self, documents: list[Document]) -> Iterator[Sample | Refusal]:
        eos, texts = self._tokenizer.eos_token_id, [document.text for document in documents]
        if eos is None:
            raise SynthError("This tokenizer has no EOS token to end documents with. Use another.")
        vocabulary, bos = self._plain
        for document, ids in zip(documents, vocabulary.encode_plain(texts), strict=True):
            remarks = {"control_text"} if vocabulary.spelled(document.text) else set()
            tokens = [*bos, *ids, eos]
            sample = Sample.masked(document.id, tokens, [(0, len(tokens))], remarks)
            yield sample if ids else Refusal("nothing_trained", "the document is empty")

    @cached_property
    def _plain(self) -> tuple[Vocabulary, list[int]]:
        return Vocabulary(self._tokenizer), leading_ids(self._tokenizer)
