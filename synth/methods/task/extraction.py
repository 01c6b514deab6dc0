"""New rows for a task of pure extraction: the teacher's patterns, filled with its values."""

from functools import cached_property
from itertools import chain

from synth.checks.scorers.json_answers import values_in
from synth.checks.tasks.asking import solve
from synth.checks.tasks.forms import place_of
from synth.checks.tasks.task_file import Task, wording
from synth.core.options import as_list
from synth.core.records import Example, Reject, digest
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.work import Work, unless_dry_run
from synth.methods.task.inputs import InputWriter, Order
from synth.methods.task.patterns import GAP, Patterns
from synth.methods.task.screening import Screen
from synth.methods.task.values import Offer, Values
from synth.text.shapes import TEXT

_FILLINGS, _REAL_FILLINGS = 4, 8  # rows from one pattern: the teacher's, and an example's
_VALUES_A_REQUEST, _KNOWN_SHOWN = 10, 6
_REQUESTS_A_FIELD, _MOST_VALUE_REQUESTS = 6, 120
VALUES = "values"  # the origin of an order that makes no row


class PatternWriter(InputWriter):
    def __init__(self, task: Task, screen: Screen, patterns: Patterns) -> None:
        super().__init__(task, screen)
        self._patterns, self._seen = patterns, set[str]()
        self._real = {x.id: own for x in task.examples if (own := patterns.pattern_of(x))}
        taken = [value for known in patterns.known.values() for value in known]
        self._values = {name: Values(name, own, taken) for name, own in patterns.known.items()}

    @property
    def rows_a_request(self) -> int:
        return super().rows_a_request * _FILLINGS

    def preparations(self) -> list[Order]:
        names = self._patterns.fields
        each = max(1, min(_REQUESTS_A_FIELD, _MOST_VALUE_REQUESTS // len(names)))
        return [
            Order(f"{digest(name)}-{number}", VALUES, fields=[name], style=number)
            for name in names
            for number in range(each)
        ]

    async def write(self, order: Order, work: Work) -> None:
        if order.origin == VALUES:
            await self._list_values(order, work)
            return
        like = order.like and self._patterns.pattern_of(order.like)
        gaps = list(dict.fromkeys(GAP.findall(like) if like else order.fields))
        written = await self.ask(
            "patterns",
            "patterns",
            work,
            groups=self._worked_patterns,
            gaps=gaps,
            like=like,
            style=order.style,
        )
        own = [self._real[order.like.id]] if order.like and order.like.id in self._real else []
        await work.each(lambda text, work: self._fill(text, order, work), [*own, *written])

    async def _list_values(self, order: Order, work: Work) -> None:
        """Each request shows other known values, and the gap in another of the examples.

        Every third shows none, and so gets the usual values that the examples happen to lack.
        """
        (name,), rng, number = order.fields, work.random(order.name), order.style or 0
        known = self._patterns.known[name]
        rows = [x for x in self.task.examples if f"{{{name}}}" in self._real.get(x.id, "")]
        before = own = after = ""
        if rows:
            row = rows[number % len(rows)]
            own = next(value for field, value, _ in self._patterns.texts(row) if field == name)
            found = place_of(own, row.prompt)
            assert found
            before, after = row.prompt[: found.start()], row.prompt[found.end() :]
        shown = list(dict.fromkeys(filter(None, [own, *rng.sample(known, len(known))])))
        values = await work.ask_list(
            "values",
            "values",
            TEXT,
            _VALUES_A_REQUEST,
            field=name,
            meaning=self._patterns.meaning(name) or ("" if rows else self.task.description),
            known=[] if number % 3 == 2 else shown[: rng.randint(2, _KNOWN_SHOWN)],
            text=f"{before[-300:]}___{after[:300]}" if rows else "",
            count=_VALUES_A_REQUEST,
            max_tokens=40 + _VALUES_A_REQUEST * max(15, len(own.encode())),
            temperature=0.9,
        )
        plain = (x for x in map(self.screen.tidied, values) if self.screen.is_plain(x))
        async with work.turn():
            offers = self._values[name].offer(x for x in plain if not GAP.search(x))

        async def confirm(offer: Offer, work: Work) -> None:
            said = await self._extracted(Example.of(before + offer.value + after), work)
            fields = [field for field, text in said if wording(text) == wording(offer.value)]
            offer.found_as = name if name in fields else next(iter(fields), "")

        await work.each(confirm, offers if rows else ())

    async def _fill(self, text: str, order: Order, work: Work) -> None:
        is_real = text in self._real.values()
        pattern = text if is_real else self.screen.tidied(text)
        pattern = unless_dry_run(lambda: pattern, next(iter(self._real.values())))
        if fault := self._patterns.fault(pattern, self._pools):
            raise Reject("bad_pattern", fault)
        rng, rest = work.random(pattern), GAP.sub("\0", pattern)
        count = _REAL_FILLINGS if is_real else _FILLINGS
        rows = [self._patterns.filled(pattern, self._pools, rng) for _ in range(count)]
        if not is_real:
            self.screen.check_written(rows[0], work.lang)
            own = f" {wording(rest)} "
            self.screen.check("no_gap", next((x.strip() for x in self._telling if x in own), ""))
        fresh = []
        async with work.turn():
            if is_real and wording(pattern) in self._seen:
                return
            self.screen.check("duplicate", wording(pattern) in self._seen and "the same pattern")
            self._seen.add(wording(pattern))
            for row in rows:
                row.meta = order.meta()
                row.meta.extra["pattern"] = pattern
                with work.attempt(row):
                    self.screen.check_new(row, only_same=True)
                    row.messages[-1].content = self._in_form(row)
                    fresh.append(row)
        if fresh and not is_real:
            said = await self._extracted(fresh[0], work)
            self.screen.check("no_gap", next((x for _, x in said if place_of(x, rest)), ""))
        work.results += fresh

    def _in_form(self, row: Example) -> str:
        try:
            return self.task.form.read(row.answer, row.prompt)
        except ValueError as error:
            raise Reject("bad_pattern", str(error)) from None

    async def _extracted(self, row: Example, work: Work) -> list[tuple[str, str]]:
        """Each field and text that the teacher finds in the input, not shown the answer."""
        reply = (await solve(self.task, row.messages[:1], work, JUDGE)).reply
        said = (pair for answer in values_in(reply.text, dict) for pair in answer.items())
        texts = ((field, x) for field, value in said for x in as_list(value))
        return [(field, x) for field, x in texts if isinstance(x, str) and x.strip()]

    @cached_property
    def _pools(self) -> dict[str, list[str]]:
        return {name: values.pool() for name, values in self._values.items()}

    @cached_property
    def _telling(self) -> list[str]:
        """The values that no example has outside a gap, each as words between spaces."""
        usual = " | ".join(wording(GAP.sub(" ", pattern)) for pattern in self._real.values())
        spaced = (f" {wording(value)} " for value in dict.fromkeys(chain(*self._pools.values())))
        return [value for value in spaced if len(value.encode()) > 4 and value not in f" {usual} "]

    @cached_property
    def _worked_patterns(self) -> list[tuple[list[str], list[str]]]:
        """For each worked example in the prompt, its gaps and its patterns."""
        shown = [self._real[row.id] for row in self.task.shown if row.id in self._real]
        pairs = [shown[at : at + 2] for at in range(0, len(shown), 2)]
        return [(list(dict.fromkeys(GAP.findall("".join(pair)))), pair) for pair in pairs]
