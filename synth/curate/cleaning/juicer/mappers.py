"""Data-Juicer's mappers for prose."""

import re
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

import regex
from pydantic import BeforeValidator, model_validator

from synth.core.errors import require
from synth.core.options import as_list
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.juicer.words import Pattern, Words, stripped
from synth.curate.cleaning.mappers import opencc
from synth.curate.cleaning.operators import Mapper
from synth.text.edits import edited
from synth.text.pii import find_details
from synth.text.user_patterns import user_pattern

_NOT_PLAIN = re.compile(r"[^\t\n -%'-~]")  # ftfy leaves a line without these as it is
_ODD_SPACE = re.compile("[\t\x84\xa0\u2000-\u200d\u202f\u205f\u2060\u3000\ufffc]")
_MARKS = dict(zip("，、。∶：？！（）；–━～´’〈〉【】％►", ",,.::?!();--~''<>[]%-", strict=True))
_MARKS |= dict.fromkeys("„“”«»「」《》", '"') | {"—": " - ", "．": ". ", "…": "..."}
_MARK = re.compile(f"[{''.join(_MARKS)}]")
_SENTENCE = re.compile(r"[^.。!！?？]*(?:[.。!！?？]+[’”]?|$)")


class FixUnicodeMapper(Mapper):
    normalization: Annotated[
        Literal["NFC", "NFKC", "NFD", "NFKD"], BeforeValidator(lambda x: str(x or "NFC").upper())
    ] = "NFC"

    def map(self, draft: Draft) -> str:
        ftfy, lines, is_html = require("ftfy", "clean"), [], False
        for line in re.findall(r"[^\n]*\n?", draft.text):
            is_html |= "<" in line  # from there on, ftfy leaves entities alone
            options = {"normalization": self.normalization, "unescape_html": not is_html}
            lines.append(ftfy.fix_text(line, **options) if _NOT_PLAIN.search(line) else line)
        return "".join(lines)


class PunctuationNormalizationMapper(Mapper):
    def map(self, draft: Draft) -> str:
        return _MARK.sub(lambda mark: _MARKS[mark[0]], draft.text)


class WhitespaceNormalizationMapper(Mapper):
    def map(self, draft: Draft) -> str:
        return _ODD_SPACE.sub(" ", draft.text.strip())


class _Replacing(Mapper):
    pattern: Pattern = None
    repl: str = ""
    _usual: ClassVar[str]

    def map(self, draft: Draft) -> str:
        if self.pattern:
            return user_pattern(self.pattern, regex.S).sub(self.repl, draft.text)
        return regex.sub(self._usual, self.repl, draft.text, flags=regex.S)


class CleanLinksMapper(_Replacing):
    _usual = (
        r"(?i)(?<![a-z\d.@-])(?:[a-z]{2,10}://|mailto:|www\d{0,3}\.|[a-z\d.-]{1,253}\.[a-z]{2,4}/)"
        r"[!#-'*-;=?-\\^-~]*[a-z\d/=_#-]"
    )


class CleanIpMapper(_Replacing):
    _usual = (
        r"(?<![\d.])(?:(25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?1)(?!\.?\d)"
        r"|(?i:(?:[\da-f]{1,4}:){7}[\da-f]{1,4})"
    )


class CleanEmailMapper(_Replacing):
    def map(self, draft: Draft) -> str:
        if self.pattern:
            return super().map(draft)
        emails = (found for found in find_details(draft.text) if found.kind == "email")
        return edited(draft.text, ((start, end, self.repl) for _, start, end in emails))


class ReplaceContentMapper(Mapper):
    pattern: Annotated[list[Pattern], BeforeValidator(as_list)] = []  # noqa: RUF012
    repl: str | list[str] = ""

    @model_validator(mode="after")
    def _one_each(self) -> Self:
        if isinstance(self.repl, list) and len(self.repl) < len(self.pattern):
            raise ValueError("repl must be one text, or one for each pattern")
        return self

    def map(self, draft: Draft) -> str:
        text = draft.text
        for at, pattern in enumerate(self.pattern):
            repl = self.repl if isinstance(self.repl, str) else self.repl[at]
            text = user_pattern(pattern, regex.S).sub(repl, text) if pattern else text
        return text


class RemoveSpecificCharsMapper(Mapper):
    chars_to_remove: str | list[str] = "◆●■►▼▲▴∆▻▷❖♡□"

    def map(self, draft: Draft) -> str:
        return draft.text.translate(dict.fromkeys(map(ord, "".join(self.chars_to_remove))))


def _only_words(text: str, keeps: Callable[[str], bool]) -> str:
    """The text with only the words that `keeps` accepts. Emptied lines and cells go too."""

    def kept(part: str) -> str:
        return " ".join(word for word in part.split(" ") if word and keeps(word))

    lines = ("\t".join(filter(None, map(kept, line.split("\t")))) for line in text.split("\n"))
    return "\n".join(filter(None, lines))


class RemoveLongWordsMapper(Mapper):
    min_len: float = 1
    max_len: float = float("inf")

    def map(self, draft: Draft) -> str:
        def fits(word: str) -> bool:
            length = len(stripped(word) if len(word) > self.max_len else word)
            return self.min_len <= length <= self.max_len

        return _only_words(draft.text, fits)


class RemoveWordsWithIncorrectSubstringsMapper(Words, Mapper):
    """Its words are always those between spaces: joining a model's pieces would lose the spaces."""

    substrings: tuple[str, ...] = ("http", "www", ".com", "href", "//")

    def map(self, draft: Draft) -> str:
        return _only_words(draft.text, lambda x: not any(y in stripped(x) for y in self.substrings))


class RemoveNonChineseCharacterMapper(Mapper):
    keep_alphabet: bool = True
    keep_number: bool = True
    keep_punc: bool = True

    def map(self, draft: Draft) -> str:
        kept = "A-Za-z" if self.keep_alphabet else ""
        kept += "0-9" if self.keep_number else ""
        kept += re.escape(" ,，.。、?？!！：“”《》()（）+-—*/%&＆·•") if self.keep_punc else ""
        return re.sub(f"[^\u4e00-\u9fa5{kept}]+", "", draft.text)


class RemoveRepeatSentencesMapper(Mapper):
    lowercase: bool = False
    ignore_special_character: bool = True
    min_repeat_sentence_length: int = 2

    def map(self, draft: Draft) -> str:
        seen = set[str]()

        def unless_seen(sentence: re.Match[str]) -> str:
            key = sentence[0].strip().lower() if self.lowercase else sentence[0].strip()
            key = re.sub(r"[^\w ]|_", "", key) if self.ignore_special_character else key
            is_new = key not in seen or len(key) < self.min_repeat_sentence_length
            seen.add(key)
            return sentence[0] if is_new else ""

        return "\n".join(_SENTENCE.sub(unless_seen, line) for line in draft.text.split("\n"))


class ChineseConvertMapper(Mapper):
    mode: Literal[
        "s2t", "t2s", "s2tw", "tw2s", "s2hk", "hk2s", "s2twp", "tw2sp", "t2tw", "tw2t", "hk2t",
        "t2hk", "t2jp", "jp2t",
    ] = "s2t"  # fmt: skip

    def map(self, draft: Draft) -> str:
        return str(opencc(self.mode).convert(draft.text))
