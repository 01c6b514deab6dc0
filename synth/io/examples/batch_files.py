"""OpenAI's Batch API keeps requests and results in separate files. This joins them by custom_id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from synth.core.errors import SynthError
from synth.core.records import Rejection, digest
from synth.io.examples.log_rows import failure_of, is_batch_result
from synth.io.sources.rows import JSON_FORMATS, Row, read_rows
from synth.io.text import format_of


class _Half(NamedTuple):
    source: str
    value: Any  # a request's hash, or a result's `response` and `error`


class _Index(NamedTuple):
    requests: dict[str, list[_Half]]  # by custom_id
    results: dict[str, list[_Half]]


class Batches:
    """The batch files among one input's `items`. They are looked for only if a row is of one."""

    def __init__(self, items: Sequence[Path | str]) -> None:
        self._items = items
        self.result_files: set[str] = set()  # whose rows have gone to their requests

    def joined(self, rows: Iterable[Row | Rejection]) -> Iterator[Row | Rejection]:
        """The rows, with each request given its result. With no results, requests stay prompts."""
        for row in rows:
            data = None if isinstance(row, Rejection) else row.data
            if not (isinstance(row, Row) and isinstance(data, dict) and "custom_id" in data):
                yield row
            elif _is_request(data) and self._index.results:
                yield self._with_result(row, data)
            elif not is_batch_result(data):
                yield row
            elif str(data["custom_id"]) in self._index.requests:
                self.result_files.add(row.source)
            elif self._index.requests:
                yield row.rejected("incomplete_log", f"no request has the id {data['custom_id']}")
            else:
                raise SynthError(
                    f"{row.source} has a batch's results, which lack the prompts. "
                    "Give the batch's file of requests too, or the folder that holds both."
                )

    def _with_result(self, row: Row, request: dict[str, Any]) -> Row | Rejection:
        name, folder = str(request["custom_id"]), Path(row.source).parent
        asked, results = self._index.requests.get(name, []), self._index.results.get(name, [])
        if _is_ambiguous(asked, results):  # each batch may count from 1
            asked = [x for x in asked if Path(x.source).parent == folder]
            results = [x for x in results if Path(x.source).parent == folder]
            if not results or _is_ambiguous(asked, results):
                raise SynthError(
                    f"{row.source}, {row.place}: several batches have the custom_id '{name}'. "
                    "Put each batch's requests and results in a folder of their own."
                )
        if not results:
            return row.rejected("request_failed", f"no result has the id {name}")
        best = min(results, key=lambda x: bool(failure_of(x.value)))  # a retry may have worked
        return Row(request | best.value, row.source, row.place)

    @cached_property
    def _index(self) -> _Index:
        index = _Index(defaultdict(list), defaultdict(list))
        for source, data in chain.from_iterable(map(_batch_rows, self._items)):
            if _is_request(data):
                index.requests[str(data["custom_id"])].append(_Half(source, digest(data["body"])))
            elif is_batch_result(data):
                outcome = {key: data.get(key) for key in ("response", "error")}
                index.results[str(data["custom_id"])].append(_Half(source, outcome))
        return index


def _is_request(data: dict[str, Any]) -> bool:
    return "custom_id" in data and isinstance(data.get("body"), dict) and "response" not in data


def _is_ambiguous(requests: list[_Half], results: list[_Half]) -> bool:
    answers = sum(not failure_of(result.value) for result in results)
    return len({request.value for request in requests}) > 1 or answers > len(requests)


def _batch_rows(item: Path | str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Nothing, unless its first rows are a batch's."""
    if isinstance(item, Path) and format_of(item) not in (*JSON_FORMATS, ".parquet"):
        return
    with suppress(SynthError):  # a damaged file is named when its own turn comes
        rows = (x for x in read_rows(item) if isinstance(x, Row))
        found = ((x.source, x.data) for x in rows if isinstance(x.data, dict))
        head = list(islice(found, 20))
        if any("custom_id" in data for _, data in head):
            yield from chain(head, found)
