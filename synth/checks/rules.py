"""The rules of `synth filter`. Each gives its evidence, or None if it finds no fault."""

from collections.abc import Collection

from synth.checks.wording import apology, missing_input
from synth.errors import unknown
from synth.records import Example
from synth.text.languages import guess_language

RULES = (
    "empty_answer",
    "unfinished",
    "loop",
    "refusal",
    "scaffolding",
    "thinking",
    "echo",
    "wrong_language",
    "missing_input",
    "pii",
)


class Rules:
    def __init__(
        self, skip: Collection[str] = (), lang: str | None = None, allow: Collection[str] = ()
    ) -> None:
        for name in set(skip) - set(RULES):
            raise unknown("rule", name, RULES)
        self._skip = skip

    def fault(self, example: Example) -> tuple[str, str] | None:
        lang = guess_language(example.prompt)
        found = {
            "empty_answer": not example.answer.strip() and "no text",
            "refusal": example.meta.strategy != "self-align" and apology(example.answer, lang),
            "missing_input": missing_input(example.prompt, lang),
        }
        return next(((k, v) for k, v in found.items() if v and k not in self._skip), None)
