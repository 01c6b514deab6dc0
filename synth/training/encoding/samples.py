"""An encoded record, the interface of chat formats, and the choice of messages to train."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from synth.core.records import Example, Reject

IGNORED = -100
NO_REASONING = "no_reasoning:"  # a remark, followed by the variable that turns thinking off
THINKING_SWITCHES = ("enable_thinking", "thinking")
TrainOn = Literal["assistant", "last", "everything"]


@dataclass(slots=True)
class Sample:
    """Token ids, unshifted labels, and what the summary should count about them."""

    id: str
    ids: "array[int]"
    labels: "array[int]"
    remarks: set[str]

    @classmethod
    def masked(
        cls, id: str, tokens: Sequence[int], trained: Iterable[tuple[int, int]], remarks: set[str]
    ) -> "Sample":
        ids, labels = array("i", tokens), array("i", [IGNORED]) * len(tokens)
        for start, end in trained:
            labels[start:end] = ids[start:end]
        return cls(id, ids, labels, remarks)

    def part(self, start: int, end: int) -> "Sample":
        return Sample(self.id, self.ids[start:end], self.labels[start:end], self.remarks)

    def trained(self) -> int:
        """How many tokens are trained. The first never is, since no token comes before it."""
        return len(self.labels) - 1 - self.labels[1:].tobytes().count(_IGNORED_BYTES)


_IGNORED_BYTES = array("i", [IGNORED]).tobytes()  # searching bytes boxes no integers


class ChatFormat(Protocol):
    source: str  # the Jinja text, or the name of a format that Jinja cannot express
    train_on: TrainOn
    stop_ids: list[int]
    default_system: str
    warnings: list[str]

    def encode(self, examples: Sequence[Example]) -> list[Sample | Reject]: ...


def prompts(example: Example, train_on: TrainOn) -> list[int]:
    """The positions of the other messages whose text is trained.

    Never a system prompt: rows share it, so the model would learn to recite it.
    """
    roles = ("user", "tool") if train_on == "everything" else ()
    return [i for i, message in enumerate(example.messages) if message.role in roles]


def answers(example: Example, train_on: TrainOn) -> list[int]:
    """The positions of the messages to train. A greeting that opens the chat answers nothing."""
    if example.media:
        raise Reject("has_media", "media files need a processor; use 'synth export'")
    messages = example.messages
    found = [i for i, message in enumerate(messages) if i and message.role == "assistant"]
    if not found:
        raise Reject("no_answer", "no assistant turn follows a prompt")
    if train_on == "everything" and not all(messages[i].weight for i in found):
        raise Reject("marked_bad", "an answer is marked as bad, and --train-on would train it")
    found = [i for i in (found[-1:] if train_on == "last" else found) if messages[i].weight]
    if not found:
        raise Reject("marked_bad", "no answer that is to be trained is left")
    for i in found:
        if not (messages[i].tool_calls or messages[i].content.strip()):
            raise Reject("empty_answer", f"message {i + 1} has neither text nor a tool call")
    return found
