"""Whether a text holds a phrase, whatever its case, punctuation and articles."""

import re
import unicodedata

import regex

_ARTICLES = frozenset(("a", "an", "the"))
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
_HAN_DIGIT = "[一二两三四五六七八九]"
# Unlike `text.words.tokens`, this keeps a number whole, so that 4 is not found in 4.5 or -4.
_WORD = regex.compile(
    rf"(?:{_HAN_DIGIT}?[十百千万亿]+零?)+{_HAN_DIGIT}?"
    rf"|[{_UNSPACED}]"
    rf"|(?:(?<!{_LETTER}|[-%)]|\d[ \p{{Han}}])-(?=\d))?"  # a minus sign, and not a range's dash
    rf"(?:{_LETTER}|(?<=\d)\.(?=\d))+(?:(?<=\pL)(?:\+\+|#))?",
    regex.V1,
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_INITIALS = re.compile(r"(?<![a-z0-9.])[a-z](?:\.[a-z])+(?![a-z0-9])")


def folded(text: str) -> str:
    # NFKC would make a Chinese comma between two numbers look like a thousands separator.
    return unicodedata.normalize("NFKC", text.replace("，", ", ")).replace("−", "-")


def words(text: str) -> list[str]:
    """Without case or punctuation. Each Han character is a word, and so is each whole number."""
    text = _THOUSANDS.sub("", folded(text).casefold())
    return _WORD.findall(_INITIALS.sub(lambda found: found[0].replace(".", ""), text))


def comparable(answer: str, reference: str) -> tuple[str, str]:
    """Both texts as words between spaces, less articles."""
    said, wanted = words(answer), words(reference)
    if not wanted:  # a sign such as "%"
        return folded(answer).strip(), folded(reference).strip()
    dropped = _ARTICLES - {wanted[-1]}  # in "vitamin A", it is no article
    said, wanted = ([word for word in text if word not in dropped] for text in (said, wanted))
    return f" {' '.join(said)} ", f" {' '.join(wanted)} "


def contains(answer: str, reference: str) -> bool:
    """Whether the reference is in the answer as whole words."""
    said, wanted = comparable(answer, reference)
    return bool(wanted) and wanted in said
