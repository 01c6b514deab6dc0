"""What `publish` sends of each record, and in which subset."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from synth.core.errors import SynthError
from synth.core.records import Document, Example, Record, Reject, preference_of
from synth.io.batching import batches
from synth.io.examples.groups import shows_passage
from synth.io.exports.export_formats import FORMATS, ExportRow
from synth.io.exports.preference_formats import PREFERENCE_FORMATS
from synth.io.runs.flat_rows import arrow_table, flat_row
from synth.io.runs.held import ReadOnce
from synth.text.local_paths import folder_hider, is_local_path, is_rooted, last_name, map_texts

_FORMATS = {
    "chats": FORMATS["messages"],
    "pairs": PREFERENCE_FORMATS["dpo"],
    "labelled": PREFERENCE_FORMATS["kto"],
}
SUBSETS = {  # and the columns of each that hold turns
    "chats": ("messages",),
    "pairs": ("prompt", "chosen", "rejected"),
    "labelled": ("prompt", "completion"),
    "documents": (),
}
_ROWS_AT_ONCE = 1000
_DOCUMENTS, _PASSAGES = SOURCE_TEXT = ("documents", "rows that show whole source passages")


class Chosen(NamedTuple):
    subsets: dict[str, dict[str, list[int]]]  # positions, by subset (the default first) and split
    left_out: Counter[str]  # by what they are


def choose(splits: Mapping[str, ReadOnce[Any]], source_text: bool, of_recipe: bool) -> Chosen:
    """Documents go unasked only if they are all that was named, and not a recipe's by-product."""
    has_examples = has_written = False
    for record in (record for split in splits.values() for record in split.readable()):
        has_examples |= isinstance(record, Example)
        has_written |= bool(record.meta.strategy)
    subsets: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    left_out = Counter[str]()
    for split, found in splits.items():
        for position, record in enumerate(found.readable()):
            if isinstance(record, Document):
                is_source = not record.meta.strategy and (has_written or of_recipe)
                is_private = has_examples or is_source
                why = _DOCUMENTS if is_private and not source_text else ""
            else:
                why = _why_not(record, source_text)
            if why:
                left_out[why] += 1
            else:
                subsets[_subset_of(record)][split].append(position)
    sizes = {name: sum(map(len, subset.values())) for name, subset in subsets.items()}
    order = sorted(subsets, key=lambda name: (name == "documents", -sizes[name], name))
    return Chosen({name: subsets[name] for name in order}, left_out)


def _why_not(example: Example, source_text: bool) -> str:
    if not source_text and _is_source_text(example):
        return _PASSAGES
    if example.media:
        raise SynthError(
            f"The record {example.id} has media files, whose files would not go with "
            "it. Upload those and a 'synth export' file with 'hf upload'."
        )
    try:
        _content(example)
    except Reject as error:
        if error.reason == "marked_bad":
            return "rows with an answer marked as bad, which trainers would learn"
        return f"rows that TRL's format cannot hold, for {error.reason}"
    return ""


def _is_source_text(example: Example) -> bool:
    """A RAFT row shows passages, and a backtranslated answer is one."""
    meta = example.meta
    is_passage = meta.strategy == "backtranslation" and not meta.extra.get("is_seed")
    return is_passage or bool(meta.strategy and "passage" in meta.extra and shows_passage(example))


def _subset_of(record: Record) -> str:
    if isinstance(record, Document):
        return "documents"
    return {"": "chats", "pair": "pairs"}.get(preference_of(record), "labelled")


def _content(record: Record) -> ExportRow:
    if isinstance(record, Document):
        return record.content()
    row = _FORMATS[_subset_of(record)].convert(record, set())
    return row[0] if isinstance(row, list) else row


def other_columns(record: Record) -> dict[str, Any]:
    """A record's columns other than its id and content. --labels chooses among them."""
    row, content = flat_row(record), ("id", *record.content())
    origin = {name: value for name, value in row.pop("meta").items() if value and name != "extra"}
    return origin | {name: value for name, value in row.items() if name not in content}


def hub_table(records: Iterable[Record], subset: str, labels: Sequence[str]) -> Any:
    """Each record's id, its content as TRL takes it, and its labels, in Arrow's compact form."""
    import pyarrow

    parts, label_rows = [], []
    for batch in batches(records, lambda _: 1, _ROWS_AT_ONCE):
        rows = [{"id": record.id, **_content(record)} for record in batch]
        parts.append(arrow_table(rows, SUBSETS[subset]))
        label_rows += [_labels(*pair, labels) for pair in zip(batch, rows, strict=True) if labels]
    table = pyarrow.concat_tables(parts, promote_options="permissive")
    labelled = arrow_table(label_rows, ())  # at once, since a late value may change a column's type
    for name, column in zip(labelled.column_names, labelled.columns, strict=True):
        table = table.append_column(name, column)
    return table


def _labels(record: Record, row: ExportRow, labels: Sequence[str]) -> ExportRow:
    """Those that go beside `row`, without local folders."""
    columns = other_columns(record)
    places = [x for x in (record.meta.source, record.meta.model) if is_rooted(x)]
    hide = folder_hider(x.removesuffix(last_name(x)) for x in places)

    def shared(text: str) -> str:
        return last_name(text) if text in places or is_local_path(text) else hide(text)

    present = filter(columns.__contains__, labels)
    return {f"row_{x}" if x in row else x: map_texts(shared, columns[x]) for x in present}
