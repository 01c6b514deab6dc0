"""The rule for a short answer in words: a name, a date, a phrase, or a list of them."""

import regex

from synth.checks.scorers.reading import Reading, Span, cue, plain_text
from synth.checks.scorers.text_places import Places
from synth.checks.scorers.text_words import Word, key_words, plain_forms, words_of
from synth.checks.scorers.verdict import Verdict, right, undecided, wrong, wrong_unless_reworded

_BRACKETED = regex.compile(r" ?\([^()]*\)")
_COMMA = r"(?:\ ?(?:,\ ?)?(?:<both>|<either>)\ ?|[,;](?!\d{3})\ ?)"
_ITEM = r"(?:[\p{Han}·]{1,8}?|[^\s\p{Han},;:.。、()]++(?:\ [^\s,;:.。、()]++){0,2}?)"
_ITEM_BEFORE = r"(?:[\p{Han}·]{1,8}|(?:[^\s,;:.。、()]++\ ){0,2}[^\s\p{Han},;:.。、()]++)"
_LEAST_SHARE = 0.3  # of the reference's key words; with fewer, a reply is taken to lack it
_EXPLANATION = 25  # words
_MOST_PLACES = 20


def text_verdict(reply: Places, reference: str) -> Verdict:
    text = plain_forms(plain_text(reference))
    text = _BRACKETED.sub("", text) or text
    items = [item for item in cue(_COMMA).split(text) if key_words(words_of(item))]
    has_and = cue("<both>").search(text)
    if len(items) < (2 if has_and else 3):  # "Paris, France" and "May 4, 1990" are no lists
        return _phrase_verdict(reply, text, 1)
    verdicts = [_phrase_verdict(reply, item, len(items)) for item in items]
    worst = min(verdicts, key=Verdict.rank)
    is_address = not has_and and cue("<asks_where>").search(reply.reading.question)
    if is_address and verdicts[0].score and not worst.score:
        return undecided("it has a part of the reference")
    return worst


def _phrase_verdict(reply: Places, text: str, items: int) -> Verdict:
    """`items` is the length of the list that the phrase is, or is a part of."""
    reading = reply.reading
    if not (phrase := words_of(text)):  # a sign such as "@"
        return right(text) if text and text in reading.text else wrong(f"it lacks {text}")
    key = reply.key_of(phrase)
    if not (places := reply.of(text)):
        return _without_it(reply, key)
    live, is_announced = reading.standing(places)
    if not live:
        return wrong("it denies the reference")
    verdicts = (
        _among_others(reply, place, key, items)
        or (None if is_announced else _in_passing(reply, place, key, items))
        or right(reading[place])
        for place in live[:_MOST_PLACES]
    )
    return max(verdicts, key=Verdict.rank)


def _among_others(reply: Places, place: Span, key: list[Word], items: int) -> Verdict | None:
    """The verdict on a reference that is one of a list's items, or a part of a longer name."""
    reading = reply.reading
    sentence, listed = reading[reading.sentence_of(place)], reading[_list_around(reading, place)]
    others, is_bare = (
        len(cue(_COMMA).findall(listed)) + 1 - items,
        len(listed) >= 0.8 * len(sentence),
    )
    if others > 0 and cue("<either>").search(listed):
        # After a term, "or" may bring its other name.
        is_term = reading[place].islower() and not _is_offered(reply, key)
        if cue("<guesses>").search(sentence) or (is_bare and not (is_term and others == 1)):
            return wrong("it lists guesses")
        if is_bare or not is_term:
            return undecided("it offers another answer too")
    is_longer = others > 0 and items > 1 and cue("<both>").search(listed)
    if is_longer or (is_bare and others > 2):
        return undecided("it lists more than the reference does")
    before, after = reading.before(place), reading.after(place)
    if cue(r"(?:<alters>|[a-z]-)\Z").search(before) or cue("<relative>").match(after):
        return undecided("it has the reference as a part of something else")
    return None


def _in_passing(reply: Places, place: Span, key: list[Word], items: int) -> Verdict | None:
    """The verdict on a reference that the reply may mention without giving it as its answer."""
    reading = reply.reading
    if reading.is_taken_back(place) or any(x.start > place.start for x in reading.announcements):
        return undecided("it names the reference, and then may take it back")
    if reading.is_aside(place) or (items == 1 and _answers_otherwise(reply, place, key)):
        return undecided("it may name the reference only in passing")
    if _is_offered(reply, key) and (
        reading.declines or reading.is_one_of_two(place) or not _comes_first(reply, place, key)
    ):
        return undecided("it may only repeat the question's words")
    return None


def _comes_first(reply: Places, place: Span, key: list[Word]) -> bool:
    """Whether it opens the reply, before the question's other options and not in a list of them."""
    reading, question = reply.reading, Places(reply.reading.question, "")
    own = [word for word in question.said if word.is_like(key[0]) or word.is_like(key[-1])]
    lists = [_list_around(question.reading, Span(x.start, x.end)) for x in own[:_MOST_PLACES]]
    lists = [x for x in lists if cue("<either>|<both>").search(question.reading[x])]
    options = {x.stem for x in key_words(question.said) if any(one.holds(x) for one in lists)}
    options -= {word.stem for word in key}
    end = _list_around(reading, place).end
    rivals = (x for x in reply.said if x.start < end and x.stem in options and not place.holds(x))
    return reading.sentences[0].holds(place) and all(map(reading.is_denied, rivals))


def _is_offered(reply: Places, key: list[Word]) -> bool:
    """As in "Is it purple or green?"."""
    return all(word.stem in reply.asked for word in key)


def _answers_otherwise(reply: Places, place: Span, key: list[Word]) -> bool:
    """Whether a short opening has answered before `place`, with something else of its sort."""
    reading, opening = reply.reading, _opening_before(reply, place)
    if not opening or reading.corrected_from or cue(r"<negation>|:\s*\Z").search(reading[opening]):
        return False
    new = [x for x in key_words(reply.said) if opening.holds(x) and x.stem not in reply.asked]
    if key[-1].sort == "word":
        return 0 < len(new) <= len(key)
    return len(new) <= len(key) + 2 and any(word.sort == key[-1].sort for word in new)


def _opening_before(reply: Places, place: Span) -> Span | None:
    """The first sentence, or its first clauses if a later one only speaks of what is in `place`."""
    reading = reply.reading
    opening = next(iter(reading.announcements), reading.sentences[0])
    if opening.end <= place.start:
        return opening
    if not (clause := regex.search(r"[,;](?!\d)([^,;]*)\Z", reading.before(place))):
        return None
    opening = Span(opening.start, place.start - len(clause[0]))
    if len(words_of(clause[1])) > 1:  # as in "The tibia, just below the femur"
        goes_on = cue(r"\W*(?:<both>|<contrasts>|<goes_on>)").match(clause[1])
        return (
            None if goes_on or cue(r"(?:^|:)\W*<sets_scene>").search(reading[opening]) else opening
        )
    # As in "The capital is Cusco, Lima is a port", and not in "As of 2021, Lima is".
    words = (x for x in reply.said if opening.holds(x) and (x.sort == "han" or not x.is_stop))
    is_on_subject = any(word.stem in reply.asked for word in words)
    return opening if is_on_subject and cue("<is_>").match(reading.after(place)) else None


def _list_around(reading: Reading, place: Span) -> Span:
    """The place with any short items that commas, "and" or "or" join to it."""
    start, end, before = place.start, place.end, reading.before(place)
    # Matched from the end, one item at a time.
    while found := cue(rf"(?r)(?<![A-Za-z]){_ITEM_BEFORE}{_COMMA}").match(before):
        start, before = start - len(found[0]), before[: found.start()]
    after = reading.after(place)
    while found := cue(rf"{_COMMA}{_ITEM}(?={_COMMA}|\W*\Z)").match(after):
        end, after = end + len(found[0]), after[found.end() :]
    either = cue(r"\W*<either>").match(after) if end > place.end else None
    return Span(start, end + (either.end() if either else 0))


def _without_it(reply: Places, key: list[Word]) -> Verdict:
    reading, found = reply.reading, [word for word in key if any(map(word.is_like, reply.said))]
    if reading.declines and not reading.sentences[2:] and not found:
        return wrong("it declines")
    lacking = {word.sort for word in key if word not in found} & {"number", "month"}
    others = (x for x in reply.said if x.stem not in reply.asked and not any(map(x.is_like, key)))
    if lacking and any(word.sort in lacking for word in others):
        return wrong("it gives another number or date")
    if len(found) >= max(_LEAST_SHARE * len(key), 2 if key[0].sort == "han" else 1):
        return undecided("it has a part of the reference")
    # A name or a date has few other forms, and a small judge takes another name for one of them.
    if key[-1].sort not in ("word", "han"):
        return wrong("it lacks the reference")
    if key[-1].sort == "word" and len(reply.said) > _EXPLANATION:
        return undecided("it may give the reference in other words")
    return wrong_unless_reworded("it lacks the reference")
