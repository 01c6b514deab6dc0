"""Steps that repair or convert text."""

import re
import unicodedata
from functools import cache
from typing import Any, Literal

import regex

from synth.core.errors import require
from synth.core.options import as_list
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.operators import Entries, Mapper
from synth.text.blocks import outside_code
from synth.text.languages import LANGUAGES, profile
from synth.text.pii import KINDS, Kind, replace_pii
from synth.text.placeholders import PLACEHOLDER, PUT_IN

_TERMINAL_CODE = re.compile(r"\x1b(?:\[[\d;?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_INVISIBLE = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u2060\ufeff\ufffc\ufffe\uffff]")
_LINE_BREAK = re.compile("\r\n?|[\v\f\x85\u2028\u2029]")
# Ligatures, and the radicals that PDFs put for the Han characters that they resemble.
_LOOKALIKE = re.compile("[\ufb00-\ufb06\u2f00-\u2fd5]")
# UTF-8 read in a one-byte encoding leaves such a pair. ftfy is slow, so it sees only these lines.
_MAYBE_MOJIBAKE = re.compile(
    "[\x80-\x9f]|[ÃÂ] |[\xc2-\u045f√‚][\x80-\u045f\u2013-\u203a€™№\u2202-\u25ca]"
)
_ODD_SPACE = re.compile("[\xa0\u1680\u2000-\u200a\u202f\u205f]")
_INNER_SPACES = re.compile(r"(?<=\S) {2,}")
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-9]|d[89a-f])([0-9a-f]{4})", re.I)  # no surrogate
_ESCAPE = re.compile(r"(\\(?:u[0-9a-fA-F]{4}|.))")
_KEPT_COLUMNS = ("id", "url", "page_starts", "cut_repeats_of")
_ASCII_MARKS = str.maketrans(
    dict(zip("。、“”„«»「」『』‘’《》〈〉【】–—", '.,"""""""""\'\'""<>[]--', strict=True))
)


class Unicode(Mapper):
    """Repairs mojibake, HTML entities and stray control characters. Punctuation and code stay."""

    def map(self, draft: Draft) -> str:
        text = _TERMINAL_CODE.sub("", draft.text) if "\x1b" in draft.text else draft.text
        text = text.replace("\r\n", "\n")
        if (repaired := self._repair(text)) == text:
            return text
        if (prose_only := outside_code(self._repair, text, inline=True)) == repaired:
            return repaired
        if outside_code(self._decode, text, inline=True) == text:
            return prose_only
        # The prose was read in the wrong encoding, and so was the code.
        return outside_code(self._repair, self._decode(text), inline=True)

    def _repair(self, text: str) -> str:
        text = self._decode(
            require("ftfy", "clean").fixes.unescape_html(text) if "&" in text else text
        )
        if not text.isascii():
            text = _LOOKALIKE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
        return unicodedata.normalize("NFC", _INVISIBLE.sub("", _LINE_BREAK.sub("\n", text)))

    @staticmethod
    def _decode(text: str) -> str:
        if text.isascii() or not _MAYBE_MOJIBAKE.search(text):
            return text
        fix = require("ftfy", "clean").fix_encoding
        return "\n".join(fix(x) if _MAYBE_MOJIBAKE.search(x) else x for x in text.split("\n"))


class Whitespace(Mapper):
    """Trims line ends, and shortens runs of spaces and blank lines. Indentation and code stay."""

    def map(self, draft: Draft) -> str:
        text = draft.text
        if self._shorten(self._trim(text)) != text:
            text = outside_code(self._shorten, outside_code(self._trim, text), inline=True)
        return text.strip("\n")

    @staticmethod
    def _trim(text: str) -> str:
        return "\n".join(map(str.rstrip, text.split("\n")))

    @staticmethod
    def _shorten(text: str) -> str:
        text = _ODD_SPACE.sub(" ", text)
        return re.sub("\n\n\n+", "\n\n", _INNER_SPACES.sub(" ", text) if "  " in text else text)


class Pii(Mapper):
    """Replaces personal data and secrets, in the title and the other columns too."""

    kinds: tuple[Kind, ...] = KINDS
    allow: Entries = ()

    def map(self, draft: Draft) -> str:
        extra, text = draft.meta.extra, self.replace(draft.text)
        extra.update(self._within(extra))
        if text != draft.text:
            names = set(PLACEHOLDER.findall(text))
            put_in = {name for name in names if text.count(name) > draft.text.count(name)}
            extra[PUT_IN] = sorted(put_in.union(as_list(extra.get(PUT_IN) or [])))
        return text

    def replace(self, text: str) -> str:
        return replace_pii(text, self.kinds, self.allow)

    def replace_raw(self, row: str) -> str:
        """`replace` for the raw text of an unreadable row, where JSON escapes can hide a match."""
        row = self.replace(_ESCAPED_LETTER.sub(lambda found: chr(int(found[1], 16)), row))
        return "".join(map(self.replace, _ESCAPE.split(row)))

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {k: v if k in _KEPT_COLUMNS else self._within(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(self._within, value))
        if isinstance(value, str | int) and (new := self.replace(str(value))) != str(value):
            return new
        return value


class Case(Mapper):
    to: Literal["lower", "upper"] = "lower"

    def map(self, draft: Draft) -> str:
        return draft.text.lower() if self.to == "lower" else draft.text.upper()


class Punctuation(Mapper):
    to: Literal["ascii", "none"] = "ascii"

    def map(self, draft: Draft) -> str:
        if self.to == "none":
            return regex.sub(r"\p{P}+", "", draft.text)
        return regex.sub(
            r"(?V1)[[\p{P}～]--\p{ASCII}]+",
            lambda marks: unicodedata.normalize("NFKC", marks[0]).translate(_ASCII_MARKS),
            draft.text,
        )


class StopWords(Mapper):
    """Removes the stop words of the document's language."""

    def map(self, draft: Draft) -> str:
        if draft.lang not in LANGUAGES:
            return draft.text
        language = profile(draft.lang)
        if language.splitter == "spaces":
            pieces = re.findall(r"\w[\w'’-]* ?|\W+", draft.text)
        else:
            pieces = require("rjieba", "clean").cut(draft.text)
        return "".join(p for p in pieces if p.strip().lower() not in language.stop_words)


class ChineseScript(Mapper):
    to: Literal["simplified", "traditional"] = "simplified"

    def map(self, draft: Draft) -> str:
        converter = opencc("t2s" if self.to == "simplified" else "s2t")
        # Japanese shares the characters, and must not be converted.
        return draft.text if draft.lang == "ja" else str(converter.convert(draft.text))


@cache
def opencc(mode: str) -> Any:
    return require("opencc", "clean").OpenCC(mode)
