"""Seed examples: the user's, or the built-in ones."""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from synth.core.assets import SEEDS
from synth.core.errors import SynthError
from synth.core.options import Columns, Source
from synth.core.records import Example
from synth.io.examples.example_reader import read_examples
from synth.io.sources.rows import strictly
from synth.methods.strategy import Strategy
from synth.text.language_detection import language_of
from synth.text.languages import profile_code


class SeededStrategy(Strategy):
    seeds: Source | None = None
    """example files, folders, a run folder or a Hugging Face dataset (default: built-in seeds)"""
    columns: Columns = None

    def read_seeds(self) -> Iterator[Example]:
        """Each with its language."""
        for seed, lang in zip(self._as_written(), self._language_of_each, strict=False):
            seed.meta.lang = lang
            yield seed

    def _as_written(self) -> Iterator[Example]:
        source = self.seeds or SEEDS / f"{profile_code(self.language())}.jsonl"
        return strictly(read_examples(source, self.columns))

    @cached_property
    def _language_of_each(self) -> list[str]:
        """Reads every seed, so a bad one shows before anything is spent."""
        if not (found := [sys.intern(language_of(seed)) for seed in self._as_written()]):
            raise SynthError("There is no example in --seeds. Check the file.")
        return found

    @cached_property
    def seed_languages(self) -> Counter[str]:
        return Counter(self._language_of_each)

    def language(self) -> str:
        if not self.seeds:
            return super().language()
        commonest, _ = self.seed_languages.most_common(1)[0]
        return self.lang or commonest


def instruction_and_input(seed: Example) -> tuple[str, str]:
    instruction, given = seed.meta.extra.get("instruction"), seed.meta.extra.get("input")
    # The pair is stale if the prompt was edited or evolved since.
    if instruction and given and seed.prompt == join_input(instruction, given):
        return instruction, given
    return seed.prompt, ""


def join_input(instruction: str, given: str) -> str:
    return f"{instruction}\n\n{given}" if given else instruction
