"""When one example repeats another: it asks the same thing, and gets the same answer.

Only the words in which two requests differ are looked at, so an instruction, template, passage or
subject that both hold counts for nothing, in a file of any size.

The requests must have the same gist, and the answers must agree. A request may also have a word or
two changed, if its ROUGE-L is above the threshold and the answer shows that the change meant
nothing. A label, a yes or a stock reply shows no such thing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import orjson
from rapidfuzz.fuzz import partial_ratio

from synth.core.records import Example, Message, preference_of, sensor_files
from synth.text.gist import differences, gist, has_decisive, yes_or_no
from synth.text.languages import guess_language, profile
from synth.text.rouge_pool import Match, rouge_l
from synth.text.words import tokens

_MOST_CHANGED = 2  # words of a request
_TWO_CLAUSES = 6  # words; fewer in another order are another thing: 牛奶 and 奶牛
_SENTENCE = 4  # words; a shorter answer is a label or a value
_PROSE = 8  # words; in a shorter answer, each of them counts
_TELLING = 20  # words; two questions hardly get such an answer by chance
_STOCK = 4  # an answer to this many different requests says nothing about them
_SPOKEN_OF = 0.4  # of a request's content words
_REWRITE, _SHORTEST_REWRITE, _LONGEST_REWRITE = 85, 3, 2000  # per cent alike; words; characters
_END_CHARS, _END_TOKENS = 200, 12
_MOST_COMPARED = 32  # earlier rows under one key


class Exchange(NamedTuple):
    request: str
    answer: str = ""


@dataclass(frozen=True)
class Chat:
    """What is compared of an example."""

    exchanges: tuple[Exchange, ...]
    setting: tuple[object, ...] = ()  # must be equal: media, tools, a preference label
    passage: str = ""  # what the answer was taken from
    is_faulty: bool = False  # its answer does not keep it apart from a sound row

    @classmethod
    def of(cls, example: Example) -> Self:
        exchanges: list[Exchange] = []
        for is_request, run in groupby(example.messages, lambda x: x.role in ("system", "user")):
            if is_request:
                exchanges += (Exchange(turn.content) for turn in run)
            else:
                request = exchanges.pop().request if exchanges else ""
                exchanges.append(Exchange(request, "\n".join(map(_written, run))))
        if example.rejected:
            exchanges.append(Exchange("", "\n".join(map(_written, example.rejected))))
        passage = "" if example.media else example.meta.extra.get("passage")  # captions omit much
        return cls(tuple(exchanges), whole_setting(example), str(passage or ""))

    def without_long_answers(self) -> Self:
        """A copy without its long answers, which a model words anew each time it is asked."""
        kept = (Exchange(x.request) if _is_long(x.answer) else x for x in self.exchanges)
        return replace(self, exchanges=tuple(kept))

    @property
    def requests(self) -> str:
        return "\n".join(exchange.request for exchange in self.exchanges)

    @property
    def is_answered(self) -> bool:
        return any(exchange.answer for exchange in self.exchanges)

    @cached_property
    def request_key(self) -> int:
        """Equal for requests with the same words in their gists."""
        return hash((self.setting, *(tuple(sorted(gist(x.request))) for x in self.exchanges)))

    @cached_property
    def answer_keys(self) -> list[tuple[int, ...]]:
        """Of each exchange with a long answer, one for its start and one for its end."""
        return [_ends(exchange.answer) for exchange in self.exchanges]

    @cached_property
    def keys(self) -> list[int]:
        """Hashes of the request, passage and answers. A row and its repeat share at least one."""
        passage = [hash(self.passage)] if self.passage else []
        answers = dict.fromkeys(key for ends in self.answer_keys for key in ends)
        return [self.request_key, *passage, *answers]


class _Kept(NamedTuple):
    chat: Chat
    name: str
    is_reference: bool


class RepeatPool:
    """The rows kept so far. Each new one is compared only with those that share a key with it."""

    def __init__(self, threshold: float = 0.7) -> None:
        self.threshold = threshold
        self._kept: dict[int, list[_Kept]] = defaultdict(list)
        self._requests_of: dict[int, tuple[int, ...]] = {}  # by answer key, up to _STOCK

    def expect(self, chat: Chat) -> None:
        """Count a row's answers, so that a stock reply is known as one from its first use."""
        for ends in chat.answer_keys:
            for key in ends:
                requests = self._requests_of.get(key, ())
                if len(requests) < _STOCK and chat.request_key not in requests:
                    self._requests_of[key] = (*requests, chat.request_key)

    def add(self, chat: Chat, name: str) -> None:
        """Add a row to compare with. If it has no answer, any answer to it is a repeat."""
        self.expect(chat)
        self._store(_Kept(chat, name, is_reference=True))

    def admit(self, chat: Chat, name: str) -> Match | None:
        """The row that `chat` repeats. If there is none, it joins the pool."""
        self.expect(chat)
        for old in self._candidates(chat):
            if (score := self._score(chat, old)) > self.threshold:
                return Match(old.name, score)
        self._store(_Kept(chat, name, is_reference=False))
        return None

    def _keys(self, chat: Chat) -> list[int]:
        """The keys to store a row under: one for its exact answers, and its rare `Chat.keys`."""
        whole = hash((chat.request_key, *(exchange.answer for exchange in chat.exchanges)))
        return [whole, *filter(self._is_rare, chat.keys)]

    def _store(self, row: _Kept) -> None:
        for key in self._keys(row.chat):
            self._kept[key].append(row)

    def _candidates(self, chat: Chat) -> Iterator[_Kept]:
        lists = [self._kept.get(key, [])[:_MOST_COMPARED] for key in self._keys(chat)]
        return iter({id(row): row for rows in lists for row in rows}.values())

    def _is_rare(self, key: int) -> bool:
        return len(self._requests_of.get(key, ())) < _STOCK

    def _score(self, new: Chat, kept: _Kept) -> float:
        """1 for a repeat with the same gist, the ROUGE-L of a reworded one, and otherwise 0."""
        old, score = kept.chat, 1.0
        if new.setting != old.setting or len(new.exchanges) != len(old.exchanges):
            return 0
        gives_way = new.is_faulty and not old.is_faulty
        any_answer = gives_way or (kept.is_reference and not old.is_answered)
        passage = new.passage if new.passage == old.passage else ""
        for one, other, ends in zip(new.exchanges, old.exchanges, new.answer_keys, strict=True):
            if _is_about_wording(one, other):
                return 0
            if same_request(one.request, other.request):
                if not (any_answer or not one.answer or same_answer(one.answer, other.answer)):
                    return 0
            elif _is_reworded(one, other, any(map(self._is_rare, ends)), passage):
                score = min(score, rouge_l(one.request, other.request))
            else:
                return 0
        return score


def setting_of(example: Example) -> tuple[object, ...]:
    """What must be equal for two rows to repeat each other: the preference label and the files."""
    return (preference_of(example), *example.media, *sensor_files(example))


def whole_setting(example: Example) -> tuple[object, ...]:
    """That, with the names of its tools, and the turns that are not trained."""
    tools = [str(tool.get("function", tool).get("name")) for tool in example.tools]
    untrained = [at for at, turn in enumerate(example.messages) if not turn.weight]
    return (*setting_of(example), tuple(sorted(set(tools))), tuple(untrained))


def is_sentence(answer: str) -> bool:
    """Whether an answer could be put in other words, as a label, value, call or code could not."""
    is_one_name = answer.isascii() and " " not in answer  # such as lost_or_stolen_card
    is_data = is_one_name or answer.lstrip().startswith(("{", "[", "<", "```"))
    return not is_data and _length(answer) >= _SENTENCE


def is_prose(answer: str) -> bool:
    return _is_long(answer) and is_sentence(answer)


def same_answer(one: str, other: str) -> bool:
    """Whether they are one text, or one is prose that only adds a little to the other."""
    if one == other or plain_answer(one) == plain_answer(other):
        return True
    if not (is_prose(one) and is_prose(other)) or rouge_l(one, other) < 0.8:
        return False
    if all(differences(tokens(one), tokens(other))):
        return False
    mine, theirs = differences(gist(one), gist(other))
    return not has_decisive(mine + theirs, one, other)


def plain_answer(answer: str) -> str:
    """Without case, spacing and a last full stop. All else may tell two labels apart: A and A-."""
    return " ".join(answer.casefold().split()).rstrip(".!。！")


def same_request(one: str, other: str) -> bool:
    """Whether they have one gist, though a clause may have moved from one end to the other."""
    if one == other:
        return True
    words = gist(one)
    mine, theirs = " ".join(words), " ".join(gist(other))
    if len(words) < _TWO_CLAUSES or len(mine) != len(theirs):
        return mine == theirs
    return f" {mine} " in f" {theirs} {theirs} "


def _is_about_wording(one: Exchange, other: Exchange) -> bool:
    """Whether they differ at all, and the answer gives the text back, as a correction does."""
    answer = one.answer
    if len(answer) > min(_LONGEST_REWRITE, 1.3 * len(one.request)):
        return False
    is_label = (answer.isascii() and " " not in answer) or _length(answer) < _SHORTEST_REWRITE
    if is_label or one.request.split() == other.request.split():
        return False
    return any(partial_ratio(answer, x.request, score_cutoff=_REWRITE) for x in (one, other))


def _speaks_of(exchange: Exchange, changed: set[str]) -> bool:
    """Whether the answer has a good part of its request's subject, as a stock reply has not."""
    subject = set(gist(exchange.request)) - changed
    subject -= profile(guess_language(exchange.request)).stop_words
    return len(subject & set(gist(exchange.answer))) >= max(2, _SPOKEN_OF * len(subject))


def _is_reworded(one: Exchange, other: Exchange, is_telling: bool, passage: str) -> bool:
    """Whether a small change of words left the question as it was, to judge by the answers."""
    if not one.answer or not (is_telling or passage) or not rouge_l(one.request, other.request):
        return False
    mine, theirs = differences(gist(one.request), gist(other.request))
    most = 2 * _MOST_CHANGED if not "".join(mine + theirs).isascii() else _MOST_CHANGED
    if max(len(mine), len(theirs)) > most:
        return False
    if has_decisive(mine + theirs, one.request, other.request):
        return False
    changed = {*mine, *theirs}
    said, told = Counter(gist(one.answer)), Counter(gist(other.answer))
    echoed = changed & {*(said - told), *(told - said)}
    # Words that the source has name two things in it. One that it lacks is the asker's own.
    source = (passage or one.answer).lower()
    if all(side and all(word[:5] in source for word in side) for side in (mine, theirs)):
        return False
    is_telling = is_telling and _speaks_of(one, changed)
    if is_telling and not echoed and same_answer(one.answer, other.answer):
        return True
    if not passage or yes_or_no(one.answer):
        return False
    rest = [[word for word in gist(x.answer) if word not in changed] for x in (one, other)]
    return bool(rest[0]) and rest[0] == rest[1]


def _ends(answer: str) -> tuple[int, ...]:
    start = tokens(answer[:_END_CHARS])
    if len(start) < _TELLING * profile(guess_language(answer[:_END_CHARS])).tokens_per_word:
        return ()
    end = tokens(answer[-_END_CHARS:])
    return hash(tuple(start[:_END_TOKENS])), hash(tuple(end[-_END_TOKENS:]))


def _is_long(answer: str) -> bool:
    return _length(answer) >= _PROSE


def _length(answer: str) -> float:
    start = answer[:_END_CHARS]
    return profile(guess_language(start)).word_count(start)


def _written(turn: Message) -> str:
    """A turn as one text: its calls without ids and with sorted keys, reasoning and content."""
    if not (turn.tool_calls or turn.reasoning_content):
        return turn.content
    calls = [call.get("function", call) for call in turn.tool_calls]
    dumped = orjson.dumps(calls, default=str, option=orjson.OPT_SORT_KEYS) if calls else b""
    return "\n".join(filter(None, (dumped.decode(), turn.reasoning_content, turn.content)))
