"""The words with which models mark up a reply: labels, chatter and verdicts."""

from collections.abc import Callable

from pydantic import BaseModel

from synth.text.languages import LANGUAGES, profile


class VerdictWords(BaseModel):
    yes: str
    no: str
    denial: str
    unsure: str
    label: str
    goes_on: str
    unit: str
    out_of: str


class Markup(BaseModel):
    """A language's replies.toml. The English one explains the entries."""

    nothing: str
    numeral: str
    preamble: str
    closing: str
    labels: dict[str, str]
    verdicts: VerdictWords


def any_language(part: Callable[[Markup], str]) -> str:
    """A pattern for a piece of markup. Models mix languages, so all are accepted at once."""
    found = (part(profile(code).topic("replies", Markup)) for code in LANGUAGES)
    return f"(?:{'|'.join(found)})"
