"""Tells a copy from a variant: of two texts that are nearly the same, does the later say more?

A copy may differ in layout, in its header and footer, in typos, and in a few plain words.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from os.path import commonprefix
from typing import NamedTuple

from pydantic import BaseModel
from rapidfuzz.distance import Levenshtein

from synth.curate.cleaning.language_limits import SENTENCE_ENDS
from synth.curate.cleaning.typos import without_typos
from synth.text.languages import LANGUAGES, every_language, profile
from synth.text.numerals import number_words
from synth.text.quantities import quantities

_MOST_EDITS = 5000  # words; texts further apart are not compared
_FEW_WORDS = 3  # a longer change is a new statement
_MOVED_WORDS = 8  # a run this long is recognised in another place, and its loss adds nothing
_FOOTER_WORDS = 60
_EDGE_LINES = 4
_SHORT_LINE = 80
_LONGEST_FURNITURE = 300
_HAN = "\u3007\u3040-\u30ff\u3400-\u9fff"
_SIGNS = "$€£¥₹%‰°℃℉±×÷≤≥≠=✓✔✗✘√☑☐"
_TOKEN = re.compile(
    rf"(?:(?<![A-Za-z\d.%°℃-])[-+])?(?:(?<![\w.])\.)?\d+(?:[.,:/]\d+)*"
    rf"|[{_HAN}{_SIGNS}]|[<>](?= ?-?\d)"
    rf"|[^\W\d_{_HAN}]+(?:'[a-z]+)?(?:\+\+?|#)?"
)
_FOLDED = {code + 0xFEE0: chr(code) for code in range(33, 127) if chr(code) not in ",:"}
_FOLDED |= {ord(sign): "-" for sign in "−–‑"} | {ord("’"): "'", ord("￥"): "¥"}
_FOLDABLE = re.compile(f"[{''.join(map(chr, _FOLDED))}]")
# List numbers, quote marks, rules, tags, links' targets, and the commas of thousands.
_LAYOUT = re.compile(
    r"\n[ \t]*(?:(?:\d{1,2}[.)] |\d{1,2}、|>+ (?!\d))|={3,})|</?[a-z][a-z\d]*(?: [^<>\n]*)?/?>"
    r"|\]\([^()\s]*\)|,(?<=\d,)(?=\d{3}(?!\d))"
)
_CASED_UNIT = re.compile(r"[mM](?:W|V|A|Ω|Hz|Pa|J|Wh)|[kKMGT][bB](?:ps)?")  # 5 mW is not 5 MW
_ENDS = tuple(SENTENCE_ENDS)
_DIGITS = re.compile(r"[0-9]+")
_MODEL = re.compile(r"(?<![A-Za-z])[A-Z]{1,8}-?\d+[A-Z]*")
_NAMING_TAGS = ("n", "m", "q", "t", "f", "b", "s", "j")  # jieba's nouns, amounts, times and places


class _Wording(BaseModel):
    """profiles/<code>/variants.toml, where each entry is explained."""

    furniture: re.Pattern[str]
    negations: frozenset[str]
    negating_prefixes: tuple[str, ...]
    figures: frozenset[str]
    contrasts: frozenset[str]


_wordings = every_language("variants", _Wording)


class _Change(NamedTuple):
    """Words of the earlier text, and those that stand in their place in the later."""

    old: range
    new: range


def body_of(text: str) -> str:
    """The text without page numbers, or the notices and dates at its top and bottom."""
    if not text.isascii():
        text = _FOLDABLE.sub(lambda found: found[0].translate(_FOLDED), text)
    lines = [line for line in text.split("\n") if line and not line.isspace()]
    for at in {*range(_EDGE_LINES), *range(len(lines) - _EDGE_LINES, len(lines))}:
        if 0 <= at < len(lines):
            lines[at] = _without_furniture(lines[at])
    return "\n".join(filter(None, lines))


def figures_of(text: str) -> str:
    """A text's digits, which most of its copies share."""
    return "".join(_DIGITS.findall(_LAYOUT.sub("", f"\n{text}")))


def model_of(title: str) -> list[str]:
    """What in a title tells two products apart: a code such as K2 or X-200, or a rating."""
    return [*_MODEL.findall(title), *quantities(title)]


def is_variant(earlier: str, later: str) -> bool:
    """Whether the body `later` says what `earlier` does not."""
    if not _differs(earlier, later):
        return False
    mended = without_typos(earlier, later, _words("figures"))
    return mended == later or _differs(earlier, mended)


def _differs(earlier: str, later: str) -> bool:
    head = commonprefix([earlier, later]).rfind("\n") + 1  # noqa: RUF071 (by character is meant)
    ending = commonprefix([earlier[head:][::-1], later[head:][::-1]])  # noqa: RUF071
    tail = ending.rfind("\n") + 1
    old, new = (_Words(text, head, len(text) - tail) for text in (earlier, later))
    if Levenshtein.distance(old.keys, new.keys, score_cutoff=_MOST_EDITS) > _MOST_EDITS:
        return True
    swaps: Counter[str] = Counter()
    for change in _changes(old.keys, new.keys):
        was, now = old.joined(change.old), new.joined(change.new)
        if _matters(old, new, change):
            return True
        # A word that is replaced throughout is a term, unless it is only spelt otherwise.
        if was and now and not _is_respelt(was, now) and now not in _words("stop_words"):
            swaps[f"{now} for {was}"] += 1
    return any(count > 1 for count in swaps.values())


class _Words:
    """The words, figures and signs of the lines of `text` from `start` to `end`."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self.whole, self.is_at_top, self.is_at_bottom = text, start == 0, end == len(text)
        self.text = _LAYOUT.sub(lambda x: "\n" if x[0][0] == "\n" else "", f"\n{text[start:end]}")
        self.found = list(_TOKEN.finditer(self.text))
        words = (found[0] for found in self.found)
        self.keys = [x if len(x) < 5 and _CASED_UNIT.fullmatch(x) else x.lower() for x in words]

    def joined(self, run: range) -> str:
        return " ".join(self.keys[run.start : run.stop])

    def is_whole_lines(self, run: range) -> bool:
        return all(self._starts_line(at) for at in (run.start, run.stop))

    def _starts_line(self, at: int) -> bool:
        return at == len(self.found) or "\n" in self._gap_before(at)

    def _gap_before(self, at: int) -> str:
        return self.text[self.found[at - 1].end() : self.found[at].start()] if at else "\n"

    def line(self, at: int) -> str:
        place = self.found[at].start()
        end = self.text.find("\n", place)
        return self.text[self.text.rfind("\n", 0, place) + 1 : end if end > 0 else None].strip()

    def is_figure_or_negation(self, at: int) -> bool:
        word = self.keys[at]
        is_figure = not word[0].isalpha() or word in _words("figures")
        return is_figure or word in _words("negations") or word.endswith("n't")

    def is_significant(self, at: int) -> bool:
        """Whether the word is a figure, a unit, a negation, a name, or one of a pair."""
        word, written = self.keys[at], self.found[at][0]
        if self.is_figure_or_negation(at) or word in _words("contrasts"):
            return True
        if any(key[-1].isdigit() for key in self.keys[max(at - 2, 0) : at]):
            return word not in _words("stop_words") or self.keys[at - 1][-1].isdigit()
        line = self.line(at)
        is_label = len(line) < _SHORT_LINE and not line.rstrip("\"'”’)*").endswith(_ENDS)
        if is_label or line.startswith(("#", "|")) or f"`{written}`" in line:
            return True
        if re.match(f"[{_HAN}]", word):
            return self._tag(at).startswith(_NAMING_TAGS)
        if written == word:
            return False
        is_common = word in _words("stop_words") or re.search(rf"\b{re.escape(word)}\b", self.whole)
        starts_sentence = any(mark in self._gap_before(at) for mark in (*_ENDS, "\n"))
        return not (is_common and starts_sentence)

    def _tag(self, at: int) -> str:
        import rjieba

        place = self.found[at].start()
        position = max(place - 12, 0)
        for word, tag in rjieba.tag(self.text[position : place + 12]):
            position += len(word)
            if position > place:
                return str(tag)
        return ""


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    """The stretches between the runs that both texts have."""
    a = b = 0
    for block in Levenshtein.editops(old, new, score_hint=64).as_matching_blocks():
        if (a, b) != (block.a, block.b):
            yield _Change(range(a, block.a), range(b, block.b))
        a, b = block.a + block.size, block.b + block.size


def _matters(old: _Words, new: _Words, change: _Change) -> bool:
    was, now = old.joined(change.old), new.joined(change.new)
    if was.replace(" ", "") == now.replace(" ", "") and not _DIGITS.search(now):
        return False  # a word that was broken at the end of a line
    is_top = new.is_at_top and change.new.start == 0
    is_bottom = new.is_at_bottom and change.new.stop == len(new.keys)
    is_lines = old.is_whole_lines(change.old) and new.is_whole_lines(change.new)
    if not now and (is_lines or len(change.old) >= _MOVED_WORDS):
        return False
    if len(change.new) >= _MOVED_WORDS and f" {now} " in f" {' '.join(old.keys)} ":
        return False
    is_added = is_top and not was and is_lines and not new.line(0).startswith("#")
    is_footer = is_bottom and (is_lines or (not was and len(change.new) > _FEW_WORDS))
    if is_added or is_footer:
        is_long = len(change.new) > _FOOTER_WORDS
        return is_long or any(map(new.is_figure_or_negation, change.new))
    if len(change.new) > _FEW_WORDS:
        return True
    prefixes = tuple(prefix for each in _wordings() for prefix in each.negating_prefixes)
    if any(was == prefix + now or now == prefix + was for prefix in prefixes):
        return True
    return any(map(new.is_significant, change.new)) or any(map(old.is_significant, change.old))


def _is_respelt(was: str, now: str) -> bool:
    return len(now) > 4 and Levenshtein.distance(was, now) <= 2


def _without_furniture(line: str) -> str:
    """The line up to the sentence with a notice, and any quantity in the rest."""
    start = max(len(line) - _LONGEST_FURNITURE, 0)
    matches = (each.furniture.search(line, start) for each in _wordings())
    if not (starts := [found.start() for found in matches if found]):
        return line
    cut = max(line.rfind(end, 0, min(starts)) for end in (". ", "。", "! ", "? ")) + 1
    return " ".join(filter(None, [line[:cut], *quantities(line[cut:])]))


@cache
def _words(name: str) -> frozenset[str]:
    if name == "stop_words":
        return frozenset(word for code in LANGUAGES for word in profile(code).stop_words)
    words = {word for each in _wordings() for word in getattr(each, name)}
    if name == "figures":
        words.update(*number_words())
    return frozenset(words)
