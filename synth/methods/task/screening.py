"""The checks of a task's row that cost nothing. Those of its input come before any answer."""

from collections import defaultdict
from collections.abc import Callable

import regex
from ahocorasick_rs import AhoCorasick

from synth.checks.rules.wording import refusal
from synth.checks.rules.wrong_language import wrong_language
from synth.checks.tasks.task_file import Task, wording
from synth.core.records import Example, Reject
from synth.text.replies import bare
from synth.text.rouge_pool import RougePool
from synth.text.words import tokens

NEAR_TEST, _NEAR_ANOTHER = 0.7, 0.9  # ROUGE-L
_LONGEST = 3  # times the longest real input
_ALWAYS_SHORT = 300  # characters
_BLANK = regex.compile(
    r"\[\p{L}[\p{L} _/']*\]|\{+\p{L}[\p{L} _]*\}+|<\p{L}[\p{L} _]*>"
    r"|_{3}|\b[Xx]{3,}\b|[Xx×]{2,}(?=\p{Han})|某某"
)
_OPENING = regex.compile(  # a list mark, a speaker, or both
    r"(?i)^(?:\d{1,2}[.)] |\d{1,2}、|[-•] )?"
    r"(?:(?:input|user|customer|message|输入|用户|客户|顾客)[ \d]*[:：])?"
)
_TELLS_ANSWER = regex.compile(r"(?i)\b(?:label|answer|category) ?:|(?:标签|答案|类别)[:：]")
_QUOTABLE_BYTES = 24  # a shorter test input could be part of any other


class Screen:
    """What the task's real inputs have is no fault in a written one."""

    def __init__(self, task: Task, check: Callable[[str, object], None]) -> None:
        self.check, real = check, [row.prompt for row in task.real_rows()]
        self._has_blanks = any(map(_BLANK.search, real))
        self._tells_answers = any(map(_TELLS_ANSWER.search, real))
        self._is_wrapped = any(_unwrapped(text) != text.strip() for text in real)
        self._longest = max(_ALWAYS_SHORT, _LONGEST * max(map(len, real))) if real else None
        names = [*task.form.labels, *(task.form.schema or {}).get("properties", ())]
        self._names = [x for x in names if "_" in x and not any(x in text for text in real)]
        self._test = RougePool(NEAR_TEST)
        for row in task.test:
            self._test.add(row.prompt, row.meta.where)
        quotable = {f" {wording(row.prompt)} ": row.meta.where for row in task.test}
        self._quotable = [x for x in quotable.items() if len(x[0].encode()) > _QUOTABLE_BYTES]
        self._quotes = AhoCorasick([text for text, _ in self._quotable])
        refuses = any(refusal(row.answer, task.language) for row in task.examples)
        self._may_refuse = bool(task.form.shape) or refuses
        self._label_of = task.label_of
        self._seen: set[str] = set()
        self._by_label = defaultdict[str, RougePool](lambda: RougePool(_NEAR_ANOTHER))
        for row in task.examples:
            self.add(row)

    def tidied(self, text: str) -> str:
        """A written input without the quotes, list mark or speaker that a model put around it."""
        return text if self._is_wrapped else _unwrapped(text)

    def is_plain(self, text: str) -> bool:
        """Whether it has a word, and no blank to fill in."""
        return bool(tokens(text)) and (self._has_blanks or not _BLANK.search(text))

    def check_written(self, row: Example, lang: str) -> None:
        text, check = row.prompt, self.check
        if not tokens(text):
            raise Reject("empty_reply", "the input has no word")
        blank = not self._has_blanks and _BLANK.search(text)
        check("placeholder", blank and blank[0])
        told = not self._tells_answers and _TELLS_ANSWER.search(text)
        check("scaffolding", told and f"it has '{told[0]}'")
        check("scaffolding", next((f"it names {x}" for x in self._names if x in text), ""))
        is_long = self._longest and len(text) > self._longest
        check("too_long", is_long and f"over {_LONGEST} times the longest real input")
        check("wrong_language", wrong_language(text, lang))

    def check_answer(self, answer: str, lang: str) -> None:
        """The teacher's free text. It may decline only if one of the examples does."""
        self.check("refusal", not self._may_refuse and refusal(answer, lang))

    def check_new(self, row: Example, only_same: bool = False) -> None:
        """Call it in order. With `only_same`, a row may be very like an earlier one."""
        near = self._test.match(row.prompt)
        self.check("contaminated", near and f"ROUGE-L {near.score:.2f} with the test's {near.key}")
        self.check("duplicate", wording(row.prompt) in self._seen and "the same input came before")
        near = None if only_same else self._pool(row).match(row.prompt)
        self.check("duplicate", near and f"ROUGE-L {near.score:.2f} with: {near.key}")
        self.add(row)

    def check_real(self, row: Example) -> None:
        """Call it in order. A log may have a test row inside a prompt of any length."""
        quoted = self._quotes.find_matches_as_indexes(f" {wording(row.prompt)} ")
        self.check(
            "contaminated", quoted and f"it holds the test's {self._quotable[quoted[0][0]][1]}"
        )
        self.check_new(row, only_same=True)

    def is_near_test(self, row: Example) -> bool:
        return bool(self._test.match(row.prompt))

    def add(self, row: Example) -> None:
        self._seen.add(wording(row.prompt))
        self._pool(row).add(row.prompt, row.prompt[:120])

    def _pool(self, row: Example) -> RougePool:
        """One for each label, since a case at the border is meant to resemble another label's."""
        return self._by_label[self._label_of(row)]


def _unwrapped(text: str) -> str:
    text = bare(_OPENING.sub("", text.strip()))
    return text[1:-1].strip() if text[:1] + text[-1:] in ("''", "‘’") else text
