"""Undoes the typos in a copy, so that what still differs from its original was meant."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from synth.text.edits import edited
from synth.text.quantities import quantities

_MOST_EDITS = 20_000  # characters; texts further apart are left as they are
_FEWEST_IN_NOISE = 3
_REACH = 24  # characters on either side in which a word is looked for
_HAN = re.compile("[\u3400-\u9fff]")
_WORD = re.compile(r"[^\W\u3400-\u9fff]+")


class _Spot(NamedTuple):
    """One side of an edit. It is empty where only the other side has a character."""

    text: str
    start: int
    end: int

    @property
    def char(self) -> str:
        return self.text[self.start : self.end]

    @property
    def quantities(self) -> list[str]:
        return quantities(self.text[max(self.start - 4, 0) : self.end + 3])

    @property
    def word(self) -> str:
        """The word that the spot is in. In Chinese, only the dictionary's words are long."""
        start = max(self.start - _REACH, 0)
        around, at = self.text[start : self.end + _REACH], self.start - start
        if not _HAN.match(self.char):
            return next((x[0] for x in _WORD.finditer(around) if x.start() <= at <= x.end()), "")
        import rjieba

        return next(str(word) for word, _, end in rjieba.tokenize(around, hmm=False) if end > at)


def without_typos(original: str, copy: str, figures: frozenset[str]) -> str:
    """`copy` with its slips of a character or two put back. `figures` are the words for numbers.

    One letter may be all that tells two names apart. So a slip counts as a typo only among several
    that spoil plain words, or if it spoils a word that the copy has right elsewhere.
    """
    if Levenshtein.distance(original, copy, score_cutoff=_MOST_EDITS, score_hint=64) > _MOST_EDITS:
        return copy
    slips = [pair for pair in _edits(original, copy) if _may_be_typo(*pair, figures)]
    spoils = {(old.word, new.word): _spoils_word(old, new) for old, new in slips}
    if len(spoils) < _FEWEST_IN_NOISE or sum(spoils.values()) < len(spoils) / 4:
        slips = [pair for pair in slips if _is_right_elsewhere(*pair, figures)]
    return edited(copy, ((new.start, new.end, old.char) for old, new in slips))


def _edits(original: str, copy: str) -> Iterator[tuple[_Spot, _Spot]]:
    for edit in Levenshtein.opcodes(original, copy, score_hint=64):
        if edit.tag != "equal":
            old = _Spot(original, edit.src_start, edit.src_end)
            yield old, _Spot(copy, edit.dest_start, edit.dest_end)


def _may_be_typo(old: _Spot, new: _Spot, figures: frozenset[str]) -> bool:
    """Whether an edit swaps a letter or two, or adds or drops one, outside figures and codes."""
    was, now, chars = old.word, new.word, old.char + new.char
    is_far = len(now) <= len(was) and Levenshtein.distance(was, now) > max(3, len(was) / 2)
    if is_far and all(map(str.islower, chars)):
        return False  # another word, which shares some letters
    if not (old.char and new.char) and (len(chars) > 1 or _HAN.match(chars)):
        return False
    if len(chars) > 4 or not (old.char.isalpha() or new.char.isalpha()):
        return False
    is_figure = {was.lower(), now.lower()} <= figures or {old.char, new.char} <= figures
    is_code = (was + now).isupper() and chars.isalpha() and chars.isascii()  # XL is not XS
    is_unit = old.quantities != new.quantities and len(old.quantities) == len(new.quantities)
    return not (is_figure or is_code or is_unit)


def _spoils_word(old: _Spot, new: _Spot) -> bool:
    """Whether an edit breaks a word. In Chinese, it may just as well make another."""
    is_chinese = _HAN.match(old.char) and _HAN.match(new.char)
    return not is_chinese or (len(old.word) > 1) != (len(new.word) > 1)


def _is_right_elsewhere(old: _Spot, new: _Spot, figures: frozenset[str]) -> bool:
    was, now = old.word, new.word
    if figures & {was.lower(), now.lower(), old.char, new.char} or old.quantities != new.quantities:
        return False
    if re.search(rf"\d ?{re.escape(was)}", old.text[max(old.start - _REACH, 0) : old.end + _REACH]):
        return False  # it may be what the figure counts
    if _HAN.match(old.char):
        return len(was) > 1 and len(now) == 1 and was in new.text
    is_word = was.isalpha() and now.isalpha() and len(was) > 3
    return is_word and was in new.text and not re.search(rf"\b{now}\b", old.text)
