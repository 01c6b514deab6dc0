"""A document's current text, as it is handed to each step of a recipe."""

from collections.abc import Iterator
from functools import cached_property

from synth.core.records import Meta, Reject
from synth.curate.cleaning.letters import Codes, Indices, letters_of
from synth.text.blocks import without_code
from synth.text.language_detection import identify_language
from synth.text.languages import LANGUAGES, profile
from synth.text.words import tokens

# Words, or hashes of every window, take up to 60 times a text's size.
MOST_CHARS_AT_ONCE = 10_000_000
PIECE_CHARS = 2_000_000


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
        return self._split(self._whole)

    @cached_property
    def lines(self) -> list[str]:
        """The lines that are not blank, stripped."""
        return list(filter(None, map(str.strip, self.text.split("\n"))))

    @cached_property
    def _letters(self) -> tuple[Codes, Indices]:
        return letters_of(self._whole)

    def _letter_pieces(self) -> Iterator[Codes]:
        """The letters a piece at a time, for steps that take a document of any size."""
        if len(self.text) <= PIECE_CHARS:
            yield self._letters[0]
            return
        for start in range(0, len(self.text), PIECE_CHARS):
            yield letters_of(self.text[start : start + PIECE_CHARS])[0]

    @property
    def _whole(self) -> str:
        if len(self.text) > MOST_CHARS_AT_ONCE:
            limit = f"This step takes {MOST_CHARS_AT_ONCE:,} characters at most"
            raise Reject("too_large", f"{limit}. Split the document, or --skip the step.")
        return self.text

    @cached_property
    def _language(self) -> tuple[str, float]:
        return identify_language(without_code(self.text))

    def _split(self, text: str) -> list[str]:
        return profile(self.lang).words(text) if self.lang in LANGUAGES else tokens(text)
