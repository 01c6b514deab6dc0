"""Whether a question or an answer is in the language that was wanted."""

from synth.checks.rules.exchange import CODE_LINE, Exchange, is_about, without_code
from synth.text.language_detection import QUOTATION, evident_language
from synth.text.languages import ASCII_LANGUAGE, LANGUAGES, OTHER, profile, words_by_language

_END_CHARS = 80  # a long text is first judged by this much of each end


def wrong_language(text: str, wanted: str, request: str = "") -> str | None:
    """The question or answer is not in the language that was wanted.

    Names, terms, quotations, code and translation tasks pass. For an answer, give its `request`
    too: one that speaks of translating, or names a language, may be answered in any.
    """
    text = without_code(text)
    if wanted not in (*LANGUAGES, OTHER):
        return _evidently_other(text, wanted, request)
    ends = _ends(text, wanted)
    used = _main_language(ends)
    if used == wanted == ASCII_LANGUAGE:  # its script is that of many
        return _evidently_other(text, wanted, request)
    if used in (wanted, None):
        return None
    words = words_by_language(text)
    if words[wanted] and _only_quotes(text, wanted, used, words):
        return None
    if _is_neutral(ends, used, words[used]) or is_about("language", request):
        return None
    return f"it is in {_name(used)}, not {_name(wanted)}"


def answer_in_other_language(exchange: Exchange) -> str | None:
    """`wrong_language` where no language is set, so that the request's own is wanted."""
    text = exchange.prose
    used = _main_language(_ends(text, exchange.lang))
    if not used or (used != OTHER and profile(used).script.search(exchange.question[:2])):
        return None
    asked = words_by_language(without_code(exchange.given))
    wanted = max(asked, key=asked.__getitem__)
    # A request that quotes a text may be answered in that text's language.
    if asked[used] >= min(5, asked[wanted] / 2):
        return None
    # So may one about a word, such as "用 opulent 造句".
    if used != OTHER and words_by_language(text)[used] < 30:
        quoted = {word.lower() for word in profile(used).script.findall(exchange.question)}
        if quoted and all(word in text.lower() for word in quoted):
            return None
    return wrong_language(exchange.answer, wanted, exchange.given)


def _evidently_other(text: str, wanted: str, request: str) -> str | None:
    used = evident_language(QUOTATION.sub(" ", text))
    if not used or used == wanted or is_about("language", f"{request}\n{text}"):
        return None
    return f"it is in {_name(used)}, not {_name(wanted)}"


def _ends(text: str, lang: str) -> str:
    size = int(_END_CHARS * (1 if lang == OTHER else profile(lang).length_scale))
    return text if len(text) < 2 * size else f"{text[:size]} {text[-size:]}"


def _main_language(text: str) -> str | None:
    """That of most words, unless they are only the Latin names in another language's sentence."""
    words = words_by_language(text)
    ranked = [code for code in sorted(words, key=words.__getitem__, reverse=True) if words[code]]
    if len(ranked) > 1 and ranked[0] == ASCII_LANGUAGE and OTHER not in ranked:
        return next((code for code in ranked if _has_sentence(text, code)), ranked[0])
    return next(iter(ranked), None)


def _only_quotes(text: str, wanted: str, used: str, words: dict[str, float]) -> bool:
    """Whether a text in two languages is written in `wanted`, and only quotes `used`."""
    own = QUOTATION.sub(" ", text)
    if is_about("language", text) or _main_language(own) == wanted:
        return True
    if OTHER not in (wanted, used) and not _has_sentence(own, wanted):
        return not _has_sentence(own, used)
    return words[wanted] > words[used] / 4


def _has_sentence(text: str, lang: str) -> bool:
    """Whether `text` has a sentence in `lang`, and not only its names or terms."""
    language = profile(lang)
    has_sign = bool(language.sentence_sign.search(text))
    return has_sign or not language.stop_words.isdisjoint(language.words(text))


def _is_neutral(text: str, used: str, words: float) -> bool:
    """Names, terms, labels and code are written in ASCII in every language."""
    if not text.isascii() and used != ASCII_LANGUAGE:
        return words < 2
    return (
        words < 3
        or (used != OTHER and not _has_sentence(text, ASCII_LANGUAGE))
        or len(CODE_LINE.findall(text)) > 1
        or bool(CODE_LINE.match(text))
    )


def _name(code: str) -> str:
    return code if code == OTHER else profile(code).name
