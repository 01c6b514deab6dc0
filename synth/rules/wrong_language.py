"""Whether an answer is in the language that was wanted."""

from collections import defaultdict

import regex

from synth.rules.exchange import CODE_LINE, SIGNS, Exchange, without_code
from synth.text.languages import LANGUAGES, guess_language, profile

OTHER = "another language"
# Greek is left out: formulas use it.
_OTHER_WORD = regex.compile(r"[\p{L}--[\p{Latin}\p{Han}\p{Greek}\p{Common}]]{1,4}", regex.V1)
_ASCII = guess_language("")
_SAMPLE = 80


def wrong_language(exchange: Exchange, wanted: str | None = None) -> str | None:
    text = exchange.prose
    size = int(_SAMPLE * profile(exchange.lang).length_scale)
    sample = text if len(text) < 2 * size else f"{text[:size]} {text[-size:]}"
    written = _words_by_language(sample)
    used = max(written, key=written.__getitem__)
    if used == wanted or not written[used]:
        return None
    if not wanted and used != OTHER and profile(used).script.search(exchange.question[:2]):
        return None
    asked = _words_by_language(without_code(exchange.given)[:20_000])
    expected = wanted or max(asked, key=asked.__getitem__)
    if used == expected or not (wanted or asked[expected]):
        return None
    # A request that quotes a text may be answered in that text's language.
    if not wanted and asked[used] >= min(5, asked[expected] / 2):
        return None
    written = _words_by_language(text[:20_000])
    if written[expected] > written[used] / 4 or _is_neutral(sample, used, written[used]):
        return None
    # So may one about a word, such as "用 opulent 造句".
    if not wanted and used != OTHER and written[used] < 30:
        quoted = {word.lower() for word in profile(used).script.findall(exchange.question)}
        if quoted and all(word in text.lower() for word in quoted):
            return None
    if exchange.asks_for("language"):
        return None
    return f"the answer is in {_named(used)}, not {_named(expected)}"


def _words_by_language(text: str) -> dict[str, float]:
    counts = defaultdict[str, float](float)
    counts[OTHER] = 0 if text.isascii() else len(_OTHER_WORD.findall(text))
    for code in [_ASCII] if text.isascii() else LANGUAGES:
        language = profile(code)
        words = language.script.findall(text)
        foreign = SIGNS[code].foreign.findall(text) if words else []
        is_foreign = len(set(foreign)) > 2 and len(foreign) > sum(
            word.lower() in language.stop_words for word in words
        )
        counts[code] = 0 if is_foreign else len(words) / language.tokens_per_word
        counts[OTHER] += is_foreign * len(words) / language.tokens_per_word
    return counts


def _is_neutral(text: str, used: str, words: float) -> bool:
    """Names, terms, labels and code are written in ASCII in every language."""
    if not text.isascii() and used != _ASCII:
        return words < 2
    language = profile(_ASCII)
    stop_words = sum(word in language.stop_words for word in language.words(text))
    return (
        words < 3
        or (used != OTHER and not stop_words)
        or len(CODE_LINE.findall(text)) > 1
        or bool(CODE_LINE.match(text))
    )


def _named(code: str) -> str:
    return code if code == OTHER else profile(code).name
