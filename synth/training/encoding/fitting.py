"""Fits examples into the maximum length."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import Literal

from synth.core.records import Example, Message, Reject
from synth.training.encoding.samples import ChatFormat, Sample

Overflow = Literal["drop", "turns", "cut"]


def one_per_turn(example: Example) -> Iterator[Example]:
    """One example for each answer, holding the chat up to and including that answer."""
    ends = _answer_ends(example.messages)
    if not ends or (len(ends) == 1 and all(message.weight for message in example.messages)):
        yield example
        return
    for number, end in enumerate(ends, 1):
        update = {"id": f"{example.id}#{number}", "messages": example.messages[:end]}
        yield example.model_copy(update=update)


def fit(
    example: Example, sample: Sample, chat: ChatFormat, limit: int | None, overflow: Overflow
) -> Sample | Reject:
    """The example's sample, shortened as `overflow` says if it has over `limit` tokens."""
    length = len(sample.ids)
    if limit is None or length <= limit:
        return sample
    problem = f"{length:,} tokens, and the limit is {limit:,}"
    if overflow == "drop":
        return Reject("too_long", f"{problem}; see --max-length and --overflow")
    if overflow == "turns":
        shorter = _whole_turns(example, chat, limit)
        return shorter or Reject("too_long", f"{problem}; not even one exchange fits")
    sample = sample.part(0, limit)
    sample.remarks.add("cut")
    if sample.trained():
        return sample
    return Reject("nothing_trained", f"{problem}; the cut would leave only the prompt")


def _whole_turns(example: Example, chat: ChatFormat, limit: int) -> Sample | None:
    messages = example.messages
    ends = _answer_ends(messages)
    if chat.train_on == "last":  # then the oldest turns go first
        system = [message for message in messages[:1] if message.role == "system"]
        starts = [i for i in range(ends[-1]) if messages[i].role == "user"]
        longest_first = [system + messages[start : ends[-1]] for start in starts]
    else:
        longest_first = [messages[:end] for end in reversed(ends)]

    @cache  # each is rendered anew, since templates treat a chat's last turn differently
    def fitting(choice: int) -> Sample | None:
        shorter = example.model_copy(update={"messages": longest_first[choice]})
        (sample,) = chat.encode([shorter])
        return sample if isinstance(sample, Sample) and len(sample.ids) <= limit else None

    choice = bisect_left(range(len(longest_first)), True, key=lambda i: bool(fitting(i)))
    if sample := fitting(choice) if choice < len(longest_first) else None:
        sample.remarks.add("shortened")
    return sample


def _answer_ends(messages: list[Message]) -> list[int]:
    """The position after each answer that is to be trained."""
    return [i + 1 for i, x in enumerate(messages) if i and x.role == "assistant" and x.weight]
