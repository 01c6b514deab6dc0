"""Keeps the placeholders that stand for personal data, such as [EMAIL], out of training text."""

import re
from collections.abc import Collection
from functools import cache

from pydantic import BaseModel

from synth.core.records import Document, Record, Reject, Rejection
from synth.text.blocks import between, blocks, code_spans
from synth.text.chunks import sentences
from synth.text.languages import every_language, guess_language, profile
from synth.text.pages import move_pages
from synth.text.pii import KINDS

PUT_IN = "placeholders"  # the key of `meta.extra` that lists those that cleaning put in
# Synth's own, those of other tools, and what a web page shows for a hidden address.
PLACEHOLDER = re.compile(
    rf"\[(?:{'|'.join(KINDS).upper()}|REDACTED|email\sprotected)\]"
    r"|<(?:EMAIL_ADDRESS|PHONE_NUMBER|CREDIT_CARD|IBAN_CODE)>"
)
_PARAGRAPH = re.compile(r"(?:^.*\S.*\n?)+", re.M)
_ASIDE = re.compile(r" ?(?:\([^()\n]{0,200}\)|（[^（）\n]{0,200}）|<[^<>\n]{0,100}>)")
_ITEM_MARK = re.compile(r"(?:[-*+•>]|\d+[.)、]) +")
_FACT = re.compile(r"\d|@")
_FEWEST_WORDS = 6  # of what is left of a sentence, unless it has a figure or an address


class _Wording(BaseModel):
    """From profiles/<code>/cleaning.toml, where each is explained."""

    button: re.Pattern[str]
    blank: re.Pattern[str]
    clause_break: str
    leaning_clause: re.Pattern[str]


_wordings = every_language("cleaning", _Wording)


def _literal_marks(text: str) -> set[str]:
    """What only looks like a placeholder: the text has it in its code, or as a button's name."""
    code = "\n".join(text[start:end] for start, end in code_spans(text, inline=True))
    buttons = (found[0] for wording in _wordings() for found in wording.button.finditer(text))
    return set(PLACEHOLDER.findall("\n".join([code, *buttons])))


def placeholders_in(document: Document) -> set[str]:
    """The document's placeholders that stand for removed data."""
    if not (found := set(PLACEHOLDER.findall(document.text))):
        return found
    put_in = document.meta.extra.get(PUT_IN)
    inserted = set(put_in) if isinstance(put_in, list) else set()
    return found - (_literal_marks(document.text) - inserted)


def made_up_placeholder(text: str, source: str = "") -> str | None:
    """A placeholder, or a blank such as [your phone number], that `source` does not explain."""
    if "[" not in text and "<" not in text and "【" not in text:
        return None
    blanks = (found[0] for wording in _wordings() for found in wording.blank.finditer(text))
    own = _literal_marks(source)
    unknown = [name for name in PLACEHOLDER.findall(text) if name not in own]
    return next(iter([*unknown, *(blank for blank in blanks if blank not in source)]), None)


def trainable(record: Record | Rejection, stage: str) -> Record | Rejection:
    """`record` itself, unless it is a document with placeholders: then a copy without them."""
    if not isinstance(record, Document) or not (names := placeholders_in(record)):
        return record
    mended = record.model_copy(deep=True)
    mended.text = without_placeholders(record.text, names)
    if not mended.text:
        return Reject("placeholder", f"Nothing is left without {min(names)}").located(stage, record)
    mended.meta.extra.pop(PUT_IN, None)
    move_pages(mended, record.text)
    return mended


def without_placeholders(text: str, names: Collection[str]) -> str:
    """The text less each clause, table cell or line of code that has one of these placeholders."""
    if not any(name in text for name in names):
        return text
    gap = re.compile("|".join(map(re.escape, names)))

    def mended(paragraph: re.Match[str]) -> str:
        return _paragraph_without(paragraph[0], gap) if gap.search(paragraph[0]) else paragraph[0]

    code = [(block.start, block.end) for block in blocks(text) if block.kind == "code"]
    parts = []
    for (start, end), (_, after) in zip(between(code, len(text)), [*code, (0, 0)], strict=True):
        parts.append(re.sub(r"\n\n\n+", "\n\n", _PARAGRAPH.sub(mended, text[start:end])))
        parts += (x for x in text[end:after].splitlines(keepends=True) if not gap.search(x))
    return "".join(parts).strip()


def _paragraph_without(text: str, gap: re.Pattern[str]) -> str:
    parts = []
    # Lines stand apart, unless one goes on in lower case, or with the placeholder itself.
    for line in re.split(r"(?<=\n)(?![a-z]+ )(?!(?<=[a-z]\n)\[)", text):
        if not gap.search(line):
            parts.append(line)
        elif line.lstrip().startswith("#"):
            parts.append(re.sub(rf" ?(?:{gap.pattern})", "", line))
        elif line.count("|") > 1:
            cells = (
                x.replace(x.strip(), _prose_without(x, gap)) if gap.search(x) else x
                for x in line.split("|")
            )
            parts.append("|".join(cells))
        elif rest := _prose_without(line, gap):
            parts.append(line.replace(line.strip(), rest))
    return "".join(parts)


def _prose_without(text: str, gap: re.Pattern[str]) -> str:
    text = _ASIDE.sub(lambda aside: "" if gap.search(aside[0]) else aside[0], text).strip()
    mark = found[0] if (found := _ITEM_MARK.match(text)) else ""
    text, parts, position = text[len(mark) :], [], 0
    for sentence in sentences(text):
        start = text.index(sentence, position)
        if rest := _sentence_without(sentence, gap) if gap.search(sentence) else sentence:
            parts += [text[position:start], rest]
        position = start + len(sentence)
    rest = "".join(parts).strip()
    return rest and mark + rest


def _sentence_without(sentence: str, gap: re.Pattern[str]) -> str:
    """Each run of clauses that is left, and still says something, becomes a sentence."""
    language = profile(guess_language(gap.sub("", sentence)))
    wording = language.topic("cleaning", _Wording)
    end = sentence[-1] if sentence[-1] in language.sentence_ends else ""
    pieces = _clause_break().split(sentence.removesuffix(end))
    runs: list[list[tuple[str, str]]] = [[]]
    for joint, clause in zip(["", *pieces[1::2]], pieces[::2], strict=True):
        if gap.search(clause):
            runs.append([])
        else:
            runs[-1].append((joint, clause))
    kept = []
    for number, run in enumerate(runs):
        # "If it leaks," leads up to what is gone, and "who is on duty" follows from it.
        while run and number < len(runs) - 1 and wording.leaning_clause.match(run[-1][1]):
            run.pop()
        if not run or (number and wording.leaning_clause.match(run[0][1])):
            continue
        text = "".join(joint + clause for joint, clause in run)[len(run[0][0]) :].strip()
        if _FACT.search(text) or language.word_count(text) >= _FEWEST_WORDS:
            opens_with_word = text.partition(" ")[0].isalpha()
            kept.append((text[0].upper() + text[1:] if opens_with_word else text) + end)
    return (" " if language.splitter == "spaces" else "").join(kept)


@cache
def _clause_break() -> re.Pattern[str]:
    return re.compile(f"({'|'.join(wording.clause_break for wording in _wordings())})")
