"""One answer beside what it answers, and the wording that the rules look for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from synth.core.records import Example
from synth.text.languages import LANGUAGES, guess_language, profile, profile_code

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.S)
# Code or markup that has no fence.
CODE_LINE = re.compile(r"[{}=\\|_]|[;>]$|\w\(|^(?:import|def|class|SELECT) ", re.M)


class Signs(BaseModel):
    """The wording that gives a fault away, from profiles/<code>/filtering.toml."""

    dangling: re.Pattern[str]
    complete: re.Pattern[str]
    declines: re.Pattern[str]
    sorry: re.Pattern[str]
    negation: re.Pattern[str]
    courtesy: re.Pattern[str]
    goes_on: re.Pattern[str]
    tool_limit: re.Pattern[str]
    speaker: str
    heading: str
    task: str
    field: str
    template: re.Pattern[str]
    thinking: re.Pattern[str]
    names_input: re.Pattern[str]
    announces: re.Pattern[str]
    instructs: re.Pattern[str]
    asks_for_input: re.Pattern[str]


class _FilterPhrases(BaseModel):
    signs: Signs
    requests: dict[str, re.Pattern[str]]


_WORDING = {code: profile(code).topic("filtering", _FilterPhrases) for code in LANGUAGES}
SIGNS = {code: wording.signs for code, wording in _WORDING.items()}


def signs_in(lang: str) -> Signs:
    return SIGNS[profile_code(lang)]


def is_about(topic: str, text: str) -> bool:
    """Whether a request, in any language, touches on one of the profiles' `requests`."""
    return any(wording.requests[topic].search(text) for wording in _WORDING.values())


def without_code(text: str) -> str:
    """`text` with one backtick in the place of each code block and code span."""
    return _CODE.sub("`", text) if "`" in text else text


@dataclass(slots=True)
class Exchange:
    """One answer of a chat, with what the rules need to know of the turns before it."""

    example: Example
    at: int  # the answer's place among the messages
    question: str  # the latest user turn
    answer: str
    prose: str  # the answer less its code
    lang: str  # of the answer's opening

    @property
    def signs(self) -> Signs:
        return signs_in(self.lang)

    @property
    def given(self) -> str:
        """All that the assistant was told before it answered."""
        before = self.example.messages[: self.at]
        return "\n".join(turn.content for turn in before if turn.role != "assistant")

    def asks_for(self, topic: str) -> bool:
        """Whether the user asked for what would otherwise be a fault, such as repetition."""
        return is_about(topic, self.given)


def exchanges(example: Example) -> Iterator[Exchange]:
    """Every assistant turn, but those that only call tools or are marked as bad."""
    question = ""
    for at, turn in enumerate(example.messages):
        text = turn.content.strip()
        if turn.role == "user":
            question = text
        elif turn.role == "assistant" and turn.weight and (text or not turn.tool_calls):
            prose = without_code(text)
            yield Exchange(example, at, question, text, prose, guess_language(prose[:48]))
