"""The groups that a split keeps whole. A group's key comes from one record alone."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from synth.core.records import Document, Example, Record, digest, document_of, preference_of
from synth.io.examples.columns import plain
from synth.io.tables.table_reader import cell_text
from synth.text.replies import says_nothing
from synth.text.words import tokens

GroupBy = Literal["passage", "document", "family", "question"]
_TEXT_COLUMNS = ("passage", "oraclecontext", "context", "paragraph", "段落", "上下文", "原文")
_PASSAGE_COLUMNS = (*_TEXT_COLUMNS, "passageid", "contextid", "paragraphid")
_INPUT_COLUMNS = ("input", "rowinput")  # where the reader leaves a `context` beside a question
_REPEAT = re.compile(r"(?<=^[0-9a-f]{16})(-\d+)+$")  # how `Ids` numbers equal records


def group_keys(record: Record, by: GroupBy) -> list[str]:
    """The record's groups: one, unless it was made from several passages.

    A record that lacks what `by` names is grouped by the next best thing that it has.
    """
    return named_groups(record, by) or [own_key(record)]


def named_groups(record: Record, by: GroupBy) -> list[str]:
    """The groups that a record names. Empty for an example that shares nothing with others."""
    if by == "question":
        own = record.text if isinstance(record, Document) else record.prompt
        return [_wording(cell_text(record.meta.extra.get("question")) or own)]
    if by == "document" and _names_a_document(record):
        return _listed(record, "documents") or [document_of(record)]
    if parents := _listed(record, "parents"):
        return parents
    passage, family = _column(record, _PASSAGE_COLUMNS), ancestor_of(record)
    key = (family or passage) if by == "family" else (passage or family)
    if isinstance(record, Document):  # it may be a passage itself
        return [key or own_key(record)]
    key = key or _column(record, _INPUT_COLUMNS)
    return [key] if key else []


def own_key(record: Record) -> str:
    """The group of the records that are made from this one."""
    if isinstance(record, Document):
        return digest(record.text.strip())
    if preference_of(record):
        return digest(record.said_by("user"))
    return _REPEAT.sub("", record.id) if "-" in record.id else record.id


def prompt_keys(record: Record) -> tuple[str, str]:
    """Hashes of all that a record asks, and of its first request alone.

    Neither heeds case, spacing or punctuation, nor the passages drawn for a RAFT row.
    """
    if isinstance(record, Document):
        return (own_key(record),) * 2
    asked = record.said_by("user")
    if is_raft(record):
        asked[:1] = [cell_text(record.meta.extra.get("question")) or record.prompt]
    asked, system = list(map(_wording, asked)), record.said_by("system")
    first = digest([asked[:1], record.media])
    return digest([asked, record.media, system]) if system or asked[1:] else first, first


def is_raft(record: Record) -> bool:
    return isinstance(record, Example) and "has_passage" in record.meta.extra


def passage_of(record: Record) -> str:
    """The text of the passage that the record was made from, if it has it."""
    return _text(record, _TEXT_COLUMNS)


def paragraphs(example: Example) -> tuple[str, ...]:
    """The paragraphs of its passage, or of the context that comes with its question."""
    if not (text := _text(example, _TEXT_COLUMNS + _INPUT_COLUMNS)):
        return ()
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split("\n\n")))))


def answering_paragraph(example: Example) -> str:
    """The paragraph that has most of the word pairs of its question and answer."""
    asked, given = example.prompt, paragraphs(example)
    for paragraph in given:
        asked = asked.replace(paragraph, "")
    pairs = set(pairwise(tokens(f"{asked} {example.answer}")))
    return max(given, key=lambda text: len(pairs & {*pairwise(tokens(text))}), default="")


def shows_passage(record: Record) -> bool:
    """Whether an example's prompt holds its passage, or others in place of it."""
    if isinstance(record, Document) or not (passage := passage_of(record)):
        return False
    given = (turn.content for turn in record.messages if turn.role != "assistant")
    return is_raft(record) or any(passage in text for text in given)


def _wording(text: str) -> str:
    return " ".join(tokens(text)) or text


def unplaced_passages(record: Record) -> list[str]:
    """The ids of a record's further passages, if it does not say what documents they lie in."""
    parents = [] if _listed(record, "documents") else _listed(record, "parents")
    return [id for id in parents if id != record.meta.parent]


def _listed(record: Record, name: str) -> list[str]:
    values = record.meta.extra.get(name)
    return list(map(str, values)) if isinstance(values, list) else []


def lacks(record: Record, by: GroupBy) -> bool:
    """Whether an example does not say what passage, document or family it is of."""
    if by == "question" or isinstance(record, Document):
        return False
    if by == "document":
        return not _names_a_document(record)
    return not (ancestor_of(record) or _column(record, _PASSAGE_COLUMNS + _INPUT_COLUMNS))


def ancestor_of(record: Record) -> str:
    """The id of the earliest record or passage that this one says it was made from."""
    return str(record.meta.extra.get("root") or record.meta.parent)


def _column(record: Record, names: tuple[str, ...]) -> str:
    """The id that Synth would give to the passage in one of these columns."""
    text = _text(record, names)
    return text and digest(text)


def _text(record: Record, names: tuple[str, ...]) -> str:
    extra = record.meta.extra
    for column in _columns_named(tuple(extra), names):
        if (text := cell_text(extra[column]).strip()) and not says_nothing(text):
            return text
    return ""


@lru_cache(maxsize=1024)
def _columns_named(columns: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    found = {plain(column): column for column in columns}
    return [found[name] for name in names if name in found]


def _names_a_document(record: Record) -> bool:
    """Whether it has a title, or a source that is more than a file of rows."""
    meta = record.meta
    named = meta.extra.get("document") or meta.extra.get("title")
    is_row = re.search(r"(line|row) \d+$", meta.place)
    return bool(named or (meta.source and not is_row))
