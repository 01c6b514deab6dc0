"""The words with which models mark up a reply: labels, chatter and verdicts."""

from pydantic import BaseModel

from synth.text.languages import every_language


class _Markup(BaseModel):
    """A language's replies.toml. The English one explains the entries."""

    chatter: dict[str, str]
    labels: dict[str, str]
    verdicts: dict[str, str]


_markups = every_language("replies", _Markup)


def markup(table: str, *keys: str) -> str:
    """A pattern for any of these entries of replies.toml, in any language: models mix them."""
    found = (getattr(language, table)[key] for language in _markups() for key in keys)
    return f"(?:{'|'.join(found)})"
