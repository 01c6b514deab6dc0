"""Rules for an answer that is one of a known few: a label, a choice, or yes or no."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex

from synth.checks.scorers.reading import Reading, Span, cue, plain_text
from synth.checks.scorers.text_words import key_words, words_of
from synth.checks.scorers.verdict import Verdict, right, undecided, wrong, wrong_unless_reworded
from synth.text.numerals import in_digits
from synth.text.words import UNSPACED, tokens

YES, NO = "yes", "no"
_SPACED = rf"[[\p{{L}}\p{{N}}_]--[{UNSPACED}]]"
_PIECE = regex.compile(rf"[{UNSPACED}]|[[\p{{L}}\p{{N}}]--[{UNSPACED}]]+|[^\s_-]|^-", regex.V1)
# A capital that stands alone, but for the words "A" and "I"; or a small letter that ends a reply.
_LETTER = regex.compile(
    r"(?<![A-Za-z\d'’°]|[A-Za-z]\.)(?:(?![AI] (?!is\b|or\b|and\b|because\b)[a-z]|I['’])[A-Z]"
    r"|(?<=^|\(|(?:is|:|option) )[a-z](?=\)|\W*\Z))(?![A-Za-z\d+#]|\.[A-Za-z]\.)"
)
_NOT = regex.compile(r"n['’]t(?: an?)? ")  # "isn't spam" may give the label "not spam"


class Named(NamedTuple):
    start: int
    end: int
    value: str


def label_verdict(reply: str, question: str, labels: Iterable[str], wanted: str) -> Verdict:
    reading = Reading(reply, question, lambda text: _NOT.sub(" not ", text))
    forms = (
        (x, form) for x in labels for form in (x, _NOT.sub(" not ", x), x.replace("not ", "non-"))
    )
    named = list(_phrases(reading.text, tuple(dict.fromkeys(forms))))
    if not named and not reading.declines:
        return wrong_unless_reworded("it names no label")
    return _verdict(reading, named, wanted, "label")


def choice_verdict(reply: str, question: str, choices: Mapping[str, str], wanted: str) -> Verdict:
    """A choice is named by its letter, or by its text."""
    reading = Reading(reply, question)
    texts = list(_phrases(reading.text, tuple(choices.items())))
    letters = [
        Named(*found.span(), found[0].upper())
        for found in _LETTER.finditer(reading.text)
        if found[0].upper() in choices
        # The C of "vitamin C" is no letter.
        and not any(x.start <= found.start() < x.end > x.start + 1 for x in texts)
    ]
    named: list[Named] = []
    for one in sorted(letters + texts):  # "B. Pine" is one place, to be denied as one
        if named and named[-1].value == one.value and one.start - named[-1].end <= 3:
            one = one._replace(start=named.pop().start)
        named.append(one)
    if not named and not reading.declines:
        shared = set(tokens(reading.text)).intersection(tokens(choices.get(wanted, "")))
        has_sign = shared or cue("<ordinal>").search(reading.text)
        return (undecided if has_sign else wrong_unless_reworded)("it names no choice")
    return _verdict(reading, named, wanted, "choice", {letter.start for letter in letters})


def chosen(text: str, choices: Mapping[str, str]) -> str:
    """The letter of the one choice that a text gives, or nothing."""
    return choice_verdict(text, "", choices, "").found if choices else ""


def yes_or_no_verdict(reply: str, question: str, wanted: str) -> Verdict:
    reading = Reading(reply, question)
    alone = cue(
        r"(?:(?<=(?:^|[^\w\s'’])\ ?)|(?<=<before_verdict>)|(?<=<either>\ ?)|(?<=<both>\ ?))"
        r"(?:(<no>)|<yes>)(?=\ ?(?:$|[^\w\s'’?-])|\ -|\ ?<either>|\ ?<both>|<after_verdict>)"
    )
    named = [Named(*x.span(), NO if x[1] else YES) for x in alone.finditer(reading.text)]
    named = named or _restated(reading)
    if not named and not reading.declines and reading.text:
        return undecided("it says neither yes nor no in so many words")
    return _verdict(reading, named, wanted, "verdict")


def _restated(reading: Reading) -> list[Named]:
    """A verdict in the question's own words, as in "Ice floats on water"."""
    sentence, asked = reading[reading.sentences[0]], words_of(reading.question)
    clause, _, rest = sentence.partition(",")
    affirmed, denials = cue("<negation>|没").subn(" ", clause)
    is_tangled = cue("<negation>|<either>").search(reading.question) or denials > 1
    if is_tangled or reading.declines or (not denials and cue("<negation>").search(rest)):
        return []
    said = [word.stem for word in words_of(affirmed) if word.sort == "han" or not word.is_stop]
    in_order = iter(word.stem for word in asked)
    has_last = any(word.stem in said for word in key_words(asked)[-1:])
    if len(said) + denials < 3 or not has_last or not all(stem in in_order for stem in said):
        return []
    return [Named(0, len(clause), NO if denials else YES)]


def yes_or_no(reference: str) -> str:
    """YES or NO if that is all that a reference says, and otherwise nothing."""
    found = cue(r"(?:(<no>)|<yes>)[.。!]?").fullmatch(reference.strip())
    return "" if not found or reference.strip().lower() == "right" else NO if found[1] else YES


def _verdict(
    reading: Reading, named: list[Named], wanted: str, what: str, letters: Iterable[int] = ()
) -> Verdict:
    """`letters` are the starts of those places that count for more than the others."""
    live, is_announced = reading.standing(named)
    live = [x for x in live if not reading.is_aside(x)] or live
    if not live:
        return wrong(f"it gives no {what}")
    is_announced = is_announced or _stands_first(reading, live[0])
    if not is_announced:
        confirmed = [x for x in live if cue(r"\W*(?:is\ |项?是?)<yes>\b").match(reading.after(x))]
        lettered = [x for x in live if x.start in letters]
        live = confirmed or _concluded(reading, live) or lettered or live
    if _hedges(reading, live):
        return wrong(f"it gives more than one {what}")
    if not is_announced and len({x.value for x in live}) > 1:
        if all(x.value != wanted for x in live):
            return wrong(f"it does not give {wanted}")
        return undecided(f"it speaks of more than one {what}")
    if not is_announced and reading.declines:
        return undecided(f"it declines, and yet names a {what}")
    found = live[0].value
    if reading.corrected_from > live[0].start:
        return undecided(f"it gives {found}, and then corrects itself")
    if (last := _last_word(reading, named)) and last.value != found and last.start > live[0].start:
        return undecided(f"it gives {found}, and ends on {last.value}")
    return right(found) if found == wanted else wrong(f"it gives {found}, not {wanted}", found)


def _stands_first(reading: Reading, place: Named) -> bool:
    """Whether the reply opens with it, as a clause of its own, and does not go through the rest."""
    start = reading.corrected_from if reading.corrected_from <= place.start else 0
    before = reading.text[start : place.start]
    is_first = cue(r"\W*(?:(?:option|it\ is|it's|选项|是)\W*)?").fullmatch(before)
    is_listing = regex.match(r"(?s)A\b.*\n\W*B[.):、]", reading.text[place.start :])
    ends = cue(r"\ ?(?:$|[^\w\s])|<after_verdict>").match(reading.after(place))
    return bool(is_first and ends and not is_listing)


def _last_word(reading: Reading, named: list[Named]) -> Named | None:
    """The last place, if it follows a "so", or closes the reply as in "make that A"."""
    last = named[-1]
    closes = not any(map(str.isalnum, reading.text[last.end :]))
    is_given = closes and cue(r"<becomes>\W*\Z").search(reading.before(last))
    is_concluded = cue(r"<concludes>\W*\Z").search(reading.before(last))
    return last if (is_given or is_concluded) and not reading.is_denied(last) else None


def _concluded(reading: Reading, live: list[Named]) -> list[Named]:
    """Those after a "so" in the last sentence that has any."""
    sentence = reading.sentence_of(live[-1])
    found = cue("<concludes>").search(reading.text, sentence.start, live[-1].start)
    return [x for x in live if Span(found.end(), sentence.end).holds(x)] if found else []


def _hedges(reading: Reading, live: list[Named]) -> bool:
    """As in "A, B", in "B, or maybe it is C", and in "spam or junk" where junk is no label."""
    joins = cue(r"[^\w.。!]*(?:(?:<either>|<both>|\d+\.)[^\w.。!]*){0,2}(?:(?:option|be|是)\W*)?")
    listed = live[:1]
    for one, following in pairwise(live):
        if not joins.fullmatch(reading.text[one.end : following.start]):
            break
        listed.append(following)
    # In "B, A is for beginners", a new clause has begun.
    is_list = listed == live and (listed[2:] or not reading.after(live[-1]).strip()[:1].isalnum())
    others = [x for x in live if x.value != live[0].value]
    is_guess = any(cue("<guesses>").search(reading.before(x)) for x in others)
    return bool(others and is_list) or is_guess or reading.is_one_of_two(live[0])


def _phrases(text: str, phrases: tuple[tuple[str, str], ...]) -> Iterator[Named]:
    """Where each value's phrase stands whole. Of two that overlap, the longer counts."""
    pattern, values = _pattern(phrases)
    for found in pattern.finditer(text):
        yield Named(*found.span(), values[(found.lastindex or 1) - 1])


@lru_cache(64)
def _pattern(phrases: tuple[tuple[str, str], ...]) -> tuple[regex.Pattern[str], list[str]]:
    forms = [
        (value, form)
        for value, phrase in phrases
        for plain in [plain_text(phrase).rstrip(".。")]
        for form in dict.fromkeys([plain, in_digits(plain)])
        if form
    ]
    forms.sort(key=lambda form: -len(form[1]))
    sources = []
    for _, form in forms:
        source = r"[\s_-]?".join(map(regex.escape, _PIECE.findall(form))) or regex.escape(form)
        opening = rf"(?<!{_SPACED}|\d[.,/])" if regex.match(_SPACED, form, regex.V1) else ""
        closing = rf"(?!{_SPACED}|[.,/]\d)" if regex.match(_SPACED, form[-1], regex.V1) else ""
        sources.append(f"{opening}({source}){closing}")
    return regex.compile("|".join(sources) or "(?!)", regex.I | regex.V1), [x for x, _ in forms]
