"""Finds where a reply gives its answer, for every kind of question.

A rule lists the places that could be an answer. `Reading.standing` leaves those that the reply
stands by. The words that it goes by are in profiles/<code>/answers.toml.
"""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple, Protocol, TypeVar

import regex
from pydantic import BaseModel

from synth.text.languages import every_language
from synth.text.words import tokens

LONGEST = 12_000  # characters; of a longer reply, the two ends are read
_DEEPEST = 12  # brackets
_NEAR = 120  # characters before a place in which a word can bear on it
_THINKING = ("think", "thought", "reasoning", "scratchpad", "思考")
_TAG = r"[<\[◁]\|?{}[\w:]{{0,12}}?(?:" + "|".join(_THINKING) + r")\w{{0,9}}\|?[>\]▷]"
_THOUGHT_ENDS = regex.compile(rf"(?is).*{_TAG.format('(?:/|end_)')}")
_THOUGHT_OPENS = regex.compile(rf"(?is){_TAG.format('')}.*")
_BRACED = r"(?P<braced>\{(?P<inside>(?:[^{}]++|(?&braced))*+)\})"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
# In this order. "Answer:" is a cue, so each other way to mark an answer becomes that.
_PLAINER = [
    (regex.compile(pattern), plain)
    for pattern, plain in {
        r"<<[^<>]*>>|\\[,!;]|\\(?:left|right|displaystyle)\b|\\[()]|(?<!\\)\\[\[\]]": "",
        r"\$\$|\*\*(?!\d\b(?<=\w\*\*\d))|`|__": "",
        r"(?<!\\)\$(?=\S)([^$\n]+)(?<=[^\s\\])\$(?!\d)": r"\1",
        rf"\\(?:text\w*|math(?:rm|bf)|mbox){_BRACED}": r"\g<inside>",
        rf"\\(?:boxed|fbox){_BRACED}": r"Answer: \g<inside>",
        r"<answer>\s*": "Answer: ",
        r"</answer>": "\n",
        r"\\([%$ ])|\{(,)\}": r"\1\2",
        r"\^\{?\\circ\}?": "°",
        r"\\[dt]frac": r"\\frac",
        r"−|(?<![\w%] ?)–(?=\d)|(?<=[a-z] )–(?=\d)": "-",
        "⁄": "/",
        r"[^\S\n]{2,}|[^\S\n ]": " ",
    }.items()
]
_SENTENCE_END = regex.compile(
    r"(?<!\b(?:[A-Z]|[DMSJ][rst]|Mrs|vs|No(?=\. \d)))\.(?=\s)|[!?。\n]"
    r"|(?<=(?:\bis|:) [A-Z])\.(?= [A-Z][a-z]* [a-z])"  # "is B. The rest", and not an initial
)
_CLAUSE_END = regex.compile(r"[,;:](?!\d)|[()—]|\bbut\b|但是?|而是")
_OWN_QUESTION = regex.compile(r"(?m)^.*(?:\?|\( ?\)|__)\W*\n\W?A[.)、].*\n\W?B[.)、]")
_LABELLED_LINE = regex.compile(
    r"(?m)(?<=\n\n|^(?=Q|问))((?:\w+ )?\w{1,12} ?\d*)(?::|(?<=\d)\.).{0,9}"
)


class _Answers(BaseModel):
    cues: dict[str, str]
    rewrites: dict[str, str]
    units: dict[str, str]
    same_words: dict[str, str]


answer_words = every_language("answers", _Answers)


@cache
def cue(template: str) -> regex.Pattern[str]:
    """A verbose pattern in which <name> stands for that cue, in any language."""

    def joined(name: regex.Match[str]) -> str:
        return "(?:" + "|".join(language.cues[name[1]] for language in answer_words()) + ")"

    return regex.compile(regex.sub(r"<([a-z_]+)>", joined, template), regex.I | regex.X | regex.M)


class Span(NamedTuple):
    start: int
    end: int

    def holds(self, place: "Place") -> bool:
        return self.start <= place.start < self.end


class Place(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


P = TypeVar("P", bound=Place)


def without_thinking(reply: str) -> str:
    """What follows any tag that ends a thought. A thought that never ends leaves nothing."""
    lowered = reply.lower()
    if not any(word in lowered for word in _THINKING):
        return reply.strip()
    ended = _THOUGHT_ENDS.match(reply)
    return _THOUGHT_OPENS.sub("", reply[ended.end() if ended else 0 :]).strip()


def unless_echo(reply: str, question: str) -> str:
    """The reply less its thinking, or nothing if it only says the question back, line for line."""
    text = without_thinking(reply)
    if tokens(text[:40])[:1] != tokens(question[:40])[:1]:
        return text
    asked, said = ([tokens(x) for x in y.splitlines() if x.strip()] for y in (question, text))
    return "" if said[:1] == asked[:1] and all(line in asked for line in said) else text


def only_asks(text: str) -> bool:
    """Whether it ends on a question of some length, and is no more than that one sentence."""
    is_question = text.endswith(("?", "？")) and len(tokens(text)) > 3
    return is_question and len(sentences_of(text.replace("？", "?"))) == 1


def plain_text(text: str) -> str:
    """Without Markdown's emphasis, LaTeX's wrappers and full-width forms."""
    if not text.isascii():
        text = regex.sub("[⁰¹²³⁴-⁹⁻]+", lambda x: f"^{x[0].translate(_SUPERSCRIPTS)}", text)
        text = regex.sub("[¼-¾⅐-⅞]", r" \g<0>", text).replace("，", ", ")
    text = _with_closed_brackets(unicodedata.normalize("NFKC", text))
    for pattern, plain in _PLAINER:
        text = pattern.sub(plain, text)
    return text.strip()


def _with_closed_brackets(text: str) -> str:
    """Less those that open too deep or never close: from each, a pattern would read to the end."""
    opened, dropped = [], set[int]()
    for found in regex.finditer(r"([(\[{])|[)\]}]", text):
        if found[1]:
            opened.append(found.start())
            dropped.update(opened[-1:] if len(opened) > _DEEPEST else ())
        elif opened:
            opened.pop()
    dropped.update(opened)
    return "".join(x for at, x in enumerate(text) if at not in dropped) if dropped else text


def sentences_of(text: str) -> list[Span]:
    """Spans that together cover the text. None is without a word, unless the text is."""
    ends = _SENTENCE_END.finditer(text)
    spans: list[Span] = []
    for end in [*(found.end() for found in ends), len(text)]:
        start = spans[-1].end if spans else 0
        if any(map(str.isalnum, text[start:end])):
            spans.append(Span(start, end))
    return [*spans[:-1], Span(spans[-1].start if spans else 0, len(text))]


class Reading:
    """A reply less its thinking, its echo of the question, and any question that it runs on into.

    `rewrite` is applied to what is left, and all places are in the resulting `text`.
    """

    def __init__(self, reply: str, question: str, rewrite: Callable[[str], str] = str) -> None:
        text = without_thinking(reply)
        if len(text) > LONGEST:
            text = f"{text[: LONGEST // 2]}\n{text[-LONGEST // 2 :]}"
        self.question = question
        self.text = rewrite(_own_words(plain_text(text), question))
        self.sentences = sentences_of(self.text)

    def __getitem__(self, place: Place) -> str:
        return self.text[place.start : place.end]

    def sentence_of(self, place: Place) -> Span:
        return self.sentences[bisect_right(self.sentences, (place.start, len(self.text))) - 1]

    def before(self, place: Place) -> str:
        """What stands before it in its sentence."""
        return self.text[max(self.sentence_of(place).start, place.start - _NEAR) : place.start]

    def after(self, place: Place) -> str:
        return self.text[place.end : min(self.sentence_of(place).end, place.end + _NEAR)]

    @cached_property
    def announcements(self) -> list[Span]:
        """What follows each "The answer is", to the end of its sentence."""
        spans = []
        for found in cue(r"<announces>\W*?(?=[\w\\(\[{√$€£¥-])").finditer(self.text):
            place = Span(*found.span())
            if not self.is_denied(place) and not cue(r"<rejects>\W?\Z").search(self.before(place)):
                spans.append(Span(place.end, self.sentence_of(Span(place.end, place.end)).end))
        return spans

    @cached_property
    def corrected_from(self) -> int:
        """Where the reply last corrects itself, or 0."""
        return max((found.end() for found in cue("<corrects>").finditer(self.text)), default=0)

    @cached_property
    def declines(self) -> bool:
        """Whether it opens by saying that it has no answer."""
        return bool(cue("<declines>").search(self.text[: self.sentences[:2][-1].end]))

    @cached_property
    def _asks_in_negative(self) -> bool:
        asking = [self.question[start:end] for start, end in sentences_of(self.question)]
        return any(cue("<negation>").search(x) for x in asking if cue("<asks_which>").search(x))

    def is_taken_back(self, place: Place) -> bool:
        """Whether a correction follows it, or a refusal such as "I can't say which"."""
        end = self.sentence_of(place).end + _NEAR
        return self.corrected_from > place.start or bool(
            cue("<declines>").search(self.text, place.end, end)
        )

    def is_denied(self, place: Place) -> bool:
        """As in "not Paris" and "B is wrong"."""
        if self._asks_in_negative:  # then "B is not a tree" may choose B
            return bool(cue(r"(?:\bnot|n['’]t|不是|不选)\W*\Z").search(self.before(place)))
        if cue(r"""<denies>[\s"'“‘(《「$€£¥]*\Z""").search(self.before(place)):
            return True
        if cue("<supposes>[^,;]*\\Z").search(self.before(place)) and cue("<contrasts>").search(
            self.text, place.end
        ):
            return True
        gap = r"""[\s"'”’)》」:?-]*(?:\([^()]*\)\ ?)?"""
        return bool(cue(rf"{gap}(?:<rejects>|<is_not>)").match(self.after(place)))

    def is_aside(self, place: Place) -> bool:
        """Whether it stands in a clause such as "although ..." or "because ..."."""
        return bool(cue("<aside>").search(_CLAUSE_END.split(self.before(place))[-1]))

    def is_one_of_two(self, place: Place) -> bool:
        """Whether an "or" joins it to something else."""
        before, after = cue(r"<either>\W*(?:(?:in|at|on|by|an?|the|是)\ ?)?\Z"), cue(r"\W*<either>")
        return bool(before.search(self.before(place)) or after.match(self.after(place)))

    def standing(self, places: Sequence[P]) -> tuple[list[P], bool]:
        """Those that are not denied or corrected, and whether they are announced as the answer."""
        live = [x for row in self._rows(places) if not self._are_denied(row) for x in row]
        live = [x for x in live if not self.is_denied(x)]
        live = [x for x in live if not self[self.sentence_of(x)].rstrip().endswith("?")] or live
        live = [place for place in live if place.start >= self.corrected_from] or live
        for span in reversed(self.announcements):
            if inside := [place for place in live if span.holds(place)]:
                return inside, True
        return live, False

    def _rows(self, places: Sequence[P]) -> list[list[P]]:
        """The places, with those together that only commas, "and" or "or" lie between."""
        rows: list[list[P]] = []
        joins = cue(r"[,\ ]*(?:(?:<either>|<both>|nor)\ ?)?")
        for place in places:
            if not (rows and joins.fullmatch(self.text, rows[-1][-1].end, place.start)):
                rows.append([])
            rows[-1].append(place)
        return rows

    def _are_denied(self, row: Sequence[Place]) -> bool:
        """As in "not A, B or C" and "A and C are wrong". In "not A, B", a new clause has begun."""
        whole = Span(row[0].start, row[-1].end)
        is_list = row[1:] and self.text[row[-2].end : row[-1].start].strip(", ")
        return bool(is_list) and self.is_denied(whole)


def _own_words(text: str, question: str) -> str:
    echo, mark, rest = text.partition("?")
    if mark and len(sentences_of(echo)) <= 3:
        said, asked = tokens(echo), map(tokens, [question, *question.splitlines()[-20:]])
        text = rest.lstrip() if any(x[2:] and said[-len(x) :] == x for x in asked) else text
    first_line = text.find("\n") + 1 or len(text)
    has_choices = "\nB" in text or "\n(B" in text
    ends = [x.start() for x in _OWN_QUESTION.finditer(text, first_line)] if has_choices else []
    for line in _LABELLED_LINE.finditer(text, first_line):  # as the question's own parts are
        is_asked = f"{line[1]}:" in question.replace("：", ":") and not cue("<announces>").match(
            line[0]
        )
        if is_asked or cue("<asks_anew>").match(line[0]):
            ends.append(line.start())
    return text[: min(ends, default=None)].rstrip()
