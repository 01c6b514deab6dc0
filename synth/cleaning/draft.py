"""A document's current text, as it is handed to each step of a recipe."""

from functools import cached_property

from synth.cleaning.letters import Codes, Indices, letters_of
from synth.records import Meta
from synth.text.languages import LANGUAGES, identify_language, profile
from synth.text.words import tokens


class Draft:
    """What an operator sees. Each view of the text is computed once, and shared by all steps."""

    def __init__(self, text: str, meta: Meta | None = None, lang: str = "") -> None:
        self.text = text
        self.meta = meta or Meta()
        self._lang = lang

    @property
    def lang(self) -> str:
        """An ISO 639 code. It is fixed when first asked for."""
        self._lang = self._lang or self._language[0]
        return self._lang

    @property
    def url(self) -> str:
        return str(self.meta.extra.get("url") or "")

    @cached_property
    def words(self) -> list[str]:
        """The words, in lower case and without punctuation."""
        return self._split(self.text)

    @cached_property
    def lines(self) -> list[str]:
        """The lines that are not blank, stripped."""
        return list(filter(None, map(str.strip, self.text.split("\n"))))

    @cached_property
    def _letters(self) -> tuple[Codes, Indices]:
        return letters_of(self.text)

    @cached_property
    def _language(self) -> tuple[str, float]:
        return identify_language(self.text)

    def _split(self, text: str) -> list[str]:
        return profile(self.lang).words(text) if self.lang in LANGUAGES else tokens(text)
