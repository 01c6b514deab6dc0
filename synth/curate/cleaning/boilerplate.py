"""RefinedWeb's line corrections (Penedo et al., 2023, appendix G.2)."""

import re
from collections.abc import Iterator
from typing import Literal, get_args

from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.language_limits import SENTENCE_ENDS, limits_of
from synth.curate.cleaning.operators import Filter, Mapper, Measure, Operator, Share
from synth.text.blocks import outside_code
from synth.text.languages import profile
from synth.text.quantities import quantities

LineKind = Literal["phrase", "navigation", "counter", "upper_case", "digits", "one_word"]
_SHORT_WORDS = 10
_LONG_LINE = 300  # if it ends a sentence too, it is prose
# Markdown's headings, tables, rules, tags and formulas
_STRUCTURE = re.compile(r"#{1,6} |\||\W*$|</?\w+>$|.*(?:\$\S+\$|\$\$|[\\=])")
_ITEM = re.compile(r"[-*+•] |\d+[.)、] ?\D")
_SEPARATOR = re.compile(r" [>·/] |[|｜»›丨]|>(?=[^ -~])")


class _LineRules(Operator):
    kinds: tuple[LineKind, ...] = get_args(LineKind)

    def _is_boilerplate(self, line: str, draft: Draft) -> bool:
        line = line.strip()
        found = any(kind in self.kinds for kind in _kinds_of(line, draft))
        return found and not _STRUCTURE.match(line) and not quantities(line)


def _kinds_of(line: str, draft: Draft) -> Iterator[LineKind]:
    if not line or (len(line) > _LONG_LINE and line[-1] in SENTENCE_ENDS):
        return
    letters = sum(map(str.isalpha, line))
    if not letters:
        yield "digits"
    if letters > 3 and sum(map(str.isupper, line)) > 0.8 * letters:
        yield "upper_case"
    if not (known := limits_of(draft.lang)):
        return
    language, lower = profile(draft.lang), line.lower()
    words = language.word_count(line)
    if words <= 2 * _SHORT_WORDS and not re.search(r"\w", known.counter.sub("", lower)):
        yield "counter"
    if words <= _SHORT_WORDS and known.boilerplate.search(lower):
        yield "phrase"
    if line[-1] in SENTENCE_ENDS + ':：,，"”' or _ITEM.match(line):
        return
    links = len(_SEPARATOR.split(line))
    if links > 2 and words <= 3 * links:
        yield "navigation"
    if words <= 3 and len(language.words(line)) == 1:
        yield "one_word"


class Boilerplate(_LineRules, Mapper):
    """Removes menus, counters and notices. Headings, tables, code and ratings (230 V) stay."""

    def map(self, draft: Draft) -> str:
        def without(text: str) -> str:
            lines = text.split("\n")
            kept = [line for line in lines if not self._is_boilerplate(line, draft)]
            return text if len(kept) == len(lines) else re.sub("\n\n\n+", "\n\n", "\n".join(kept))

        return outside_code(without, draft.text).strip("\n")


class BoilerplateShare(_LineRules, Filter):
    """Rejects a document if too many of its words are in the lines that `boilerplate` removes."""

    max: Share = 0.05

    def measure(self, draft: Draft) -> Iterator[Measure]:
        found: list[str] = []

        def collect(text: str) -> str:
            found.extend(line for line in text.split("\n") if self._is_boilerplate(line, draft))
            return text

        outside_code(collect, draft.text)
        words = len(draft._split("\n".join(found)))
        yield Measure("boilerplate_words", words and words / len(draft.words), max=self.max)
