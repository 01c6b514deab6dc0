"""A weak teacher's questions on one fact: it is given each answer, and words the question."""

from dataclasses import dataclass
from itertools import cycle, islice
from math import ceil

from synth.checks.rules.answering import misses_question, premise, repeats_question
from synth.checks.rules.grounding import (
    content_words,
    has_name,
    unsupported_name,
    unsupported_number,
    word_support,
    wording,
)
from synth.core.records import Example
from synth.llm.runner.work import Work
from synth.methods.self_qa.details import details
from synth.methods.self_qa.facts import Fact, without_double_quotes
from synth.methods.self_qa.visit import Visit, agree, read_answers
from synth.methods.shared.grounded import check_stands_alone
from synth.text.languages import profile
from synth.text.phrases import contains, words
from synth.text.shapes import TWO_TEXTS

_MANNERS = ("direct", "reworded")
_AT_ONCE = 6
_FEWEST_ROWS = 4
_FEWEST_WORDS = 2  # that say what a question is about; one more if none is a name or the title's
# The share of a question's words that its fact has: the least, and one that needs no reader.
_LEAST_PREMISE, _PLAIN_PREMISE = 0.5, 0.85


@dataclass
class FactQuestions:
    visit: Visit

    async def write(self, fact: Fact, work: Work) -> None:
        """Write questions whose answer is `fact`. A first visit that gets few asks once more."""
        strategy, number = self.visit.strategy, self.visit.visits.number
        work.subject = fact.text
        check_stands_alone(strategy, Example.of(fact.text), fact.text, work.lang)
        requests = ceil(strategy.pairs_per_fact / _AT_ONCE)
        is_repeat = bool(number or strategy.student_model)
        rows: list[Example] = []
        for turn in range(requests if is_repeat else requests + 1):
            if turn == requests and len(rows) >= min(_FEWEST_ROWS, strategy.pairs_per_fact):
                break
            # A student's questions must not be the ones that it was trained on.
            temperature = 0.9 if is_repeat else 0.6 if turn else 0
            count = ceil(strategy.pairs_per_fact / requests)
            with work.attempt(fact.text):
                pairs = await self._ask(fact, number * requests + turn, count, temperature, work)
                rows += self._screened(fact, pairs, work)
            if strategy.student_model:  # if it knows these, it is asked no more on the fact
                await self._keep_answered(fact, rows, work)
                rows = []
                if not any(isinstance(result, Example) for result in work.results):
                    return
        await self._keep_answered(fact, rows, work)

    async def _ask(
        self, fact: Fact, turn: int, count: int, temperature: float, work: Work
    ) -> list[list[str]]:
        """Short answers with their questions. Each turn goes on to the fact's next details."""
        visit = self.visit
        found = fact.cells or details(fact.text, visit.title, work.lang)
        visit.strategy.check("repeats_question", not found and "it only repeats the title")
        count = min(count, len(found))
        chosen = islice(cycle(found), turn * count, (turn + 1) * count)
        return await work.ask_list(
            "fact_questions",
            "pairs",
            TWO_TEXTS,
            max(count, 1),
            wanted=count,
            title=visit.title,
            fact=without_double_quotes(fact.in_context),
            details=list(map(without_double_quotes, chosen)),
            manner=_MANNERS[turn % len(_MANNERS)],
            styles=visit.strategy.styles_for(visit.passage, work),
            max_tokens=60 + 70 * count,
            temperature=temperature,
        )

    def _screened(self, fact: Fact, pairs: list[list[str]], work: Work) -> list[Example]:
        """The rows that pass the checks which cost nothing."""
        rows, visit, check, lang = [], self.visit, self.visit.strategy.check, work.lang
        for answer, question in pairs:
            short = answer.strip(" .。")
            extra = {"short_answer": short, "evidence": fact.evidence}
            row = visit.row(fact.kind, question, fact.text, **extra)
            with work.attempt(row):
                check("not_a_question", contains(question, fact.text))
                visit.check_one_question(question, lang)
                check("no_subject", self._is_vague(question, lang))
                self._check_answer(question, short, fact, lang)
                check("false_premise", self._false_premise(question, fact, lang))
                visit.check_new(question, f"{fact.text}\n{words(short)}")
                rows.append(row)
        return rows

    def _check_answer(self, question: str, short: str, fact: Fact, lang: str) -> None:
        check = self.visit.strategy.check
        check("unsupported_words", not contains(fact.text, short) and f"not in it: {short}")
        check("repeats_question", repeats_question(question, short, lang))
        check("misses_question", misses_question(question, short, fact.text, lang))

    def _is_vague(self, question: str, lang: str) -> bool:
        """Such as "Who completed the translation?", which fits too many facts."""
        own = content_words(premise(question, lang), lang)
        is_anchored = has_name(question) or own & content_words(self.visit.title, lang)
        return len(own) < _FEWEST_WORDS + (not is_anchored)

    def _false_premise(self, question: str, fact: Fact, lang: str) -> str | None:
        """What the question takes for granted, and has not from the fact or its passage."""
        title, negation = self.visit.title, wording(lang).negation
        known = f"{title}\n{self.visit.passage.text}\n{fact.text}"
        if made_up := unsupported_number(question, known) or unsupported_name(question, known):
            return f"the passage lacks: {made_up}"
        if (denial := negation.search(question)) and not negation.search(fact.text):
            return f"the fact lacks: {denial[0]}"
        if not denial and (denied := _denied(fact.text, lang) & content_words(question, lang)):
            return f"the fact denies: {min(denied)}"
        share = self._premise_share(question, fact, lang)
        return f"the fact has {share:.0%} of its words" if share < _LEAST_PREMISE else None

    def _premise_share(self, question: str, fact: Fact, lang: str) -> float:
        return word_support(premise(question, lang), f"{self.visit.title}\n{fact.in_context}", lang)

    def _is_plain(self, question: str, fact: Fact, lang: str) -> bool:
        """Whether it is the fact's own words round a gap, which leaves a reader nothing to find."""
        given = content_words(f"{self.visit.title}\n{fact.before}", lang)
        own = content_words(premise(question, lang), lang) - given
        share = self._premise_share(question, fact, lang)
        return share >= _PLAIN_PREMISE and len(own) >= _FEWEST_WORDS

    async def _keep_answered(self, fact: Fact, rows: list[Example], work: Work) -> None:
        """The judge must find each reworded question's answer in the fact.

        It may be another detail than was meant, since a row's answer is the whole fact.
        """
        strategy, said = self.visit.strategy, {}
        asked = [x.prompt for x in rows if not self._is_plain(x.prompt, fact, work.lang)]
        if asked and "other_answer" not in strategy.skip:
            asked = list(dict.fromkeys(asked))
            answers = await read_answers(self.visit.title, fact.in_context, asked, work)
            said = dict(zip(asked, answers, strict=True))
        for row in rows:
            with work.attempt(row):
                short = row.meta.extra["short_answer"]
                if not agree(answer := said.get(row.prompt, short), short):
                    is_there = contains(fact.text, answer)
                    strategy.check("other_answer", not is_there and f"it says: {answer or 'none'}")
                    self._check_answer(row.prompt, answer, fact, work.lang)
                    row.meta.extra["short_answer"] = answer
                await strategy.check_unknown(row, work)
                work.keep(row)


def _denied(fact: str, lang: str) -> set[str]:
    """The word after each negation, unless the fact also has it without one."""
    stop_words = profile(lang).stop_words
    first, *rest = (
        [word for word in profile(lang).words(part) if word not in stop_words]
        for part in wording(lang).negation.split(fact)
    )
    affirmed = {*first, *(word for part in rest for word in part[1:])}
    return {part[0] for part in rest if part} - affirmed
