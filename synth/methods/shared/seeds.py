"""Seed examples: the user's, or the built-in ones."""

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
        source = self.seeds or SEEDS / f"{profile_code(self.language())}.jsonl"
        return strictly(read_examples(source, self.columns))

    @cached_property
    def seed_languages(self) -> Counter[str]:
        """Reads every seed, so a bad one shows before anything is spent."""
        if not (counted := Counter(map(language_of, self.read_seeds()))):
            raise SynthError("There is no example in --seeds. Check the file.")
        return counted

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
