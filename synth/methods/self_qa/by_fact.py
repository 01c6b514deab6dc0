"""The work cut small, for a weak teacher: it sees one fact, or one piece of a page, at a time.

It writes only questions. Each answer is the page's own words or code, or a checked translation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from synth.checks.rules.grounding import word_support, wording
from synth.core.records import Example
from synth.llm.runner.work import Work
from synth.methods.self_qa.fact_questions import FactQuestions
from synth.methods.self_qa.facts import Fact, facts_of, without_double_quotes
from synth.methods.self_qa.pieces import Piece, pieces, table_facts
from synth.methods.self_qa.visit import Visit, agree, is_verdict
from synth.methods.shared.grounded import check_stands_alone
from synth.text.languages import LANGUAGES
from synth.text.phrases import contains, words
from synth.text.shapes import TEXT, object_shape

_YES_NO = object_shape("detail", "question", "other")
_FACTS_FOR_A_YES_AND_NO = 2
_ON_A_PIECE, _OF_ITS_WORDS = 3, 0.6  # questions; the least share of theirs that the piece has


@dataclass
class ByFact:
    visit: Visit

    async def write(self, work: Work) -> None:
        visit, strategy = self.visit, self.visit.strategy
        kinds, earlier = strategy.wanted_kinds, len(work.results)
        if work.lang != visit.passage.meta.lang or work.lang not in LANGUAGES:
            kinds = set()  # the others need the page's own words, or a profile's
        facts = await facts_of(strategy, visit.passage, work)
        if visit.visits.number:
            del work.results[earlier:]  # the first visit has counted the facts that it dropped
        cells = table_facts(visit.passage) if "table" in kinds else []
        await work.each(FactQuestions(visit).write, [*facts, *cells])
        rows = [x for x in work.results if isinstance(x, Example)]
        if kinds & {"yes-no", "false-premise"}:
            negation = wording(work.lang).negation  # with one, "Yes" could be wrong
            plain = [x for x in facts if not (x.before or negation.search(x.text))]
            start = visit.visits.number % _FACTS_FOR_A_YES_AND_NO
            chosen = plain[start::_FACTS_FOR_A_YES_AND_NO]
            await work.each(lambda fact, work: self._vary(fact, rows, work), chosen)
        await work.each(self._ask_of, [x for x in pieces(visit.passage) if x.kind in kinds])

    async def _vary(self, fact: Fact, asked: Sequence[Example], work: Work) -> None:
        """A question that the fact affirms. With one detail exchanged, the fact denies it."""
        visit, check, phrases = self.visit, self.visit.strategy.check, wording(work.lang)
        options = {"max_tokens": 150, "temperature": 0.5, "show_schema": False}
        work.subject = fact.text
        reply = await work.ask(
            "yes_no",
            shape=_YES_NO,
            title=visit.title,
            fact=without_double_quotes(fact.text),
            **options,
        )
        detail, question, other = (reply[x].strip() for x in ("detail", "question", "other"))
        visit.check_question(question, work.lang)
        is_swappable = contains(fact.text, detail) and question.count(detail) == 1
        check("misses_question", not is_swappable and f"the fact or the question lacks: {detail}")
        check("misses_question", not phrases.asks_yes_or_no.search(question) and "no yes or no")
        share = word_support(question, f"{visit.title}\n{fact.text}", work.lang)
        check("unsupported_words", share < 0.8 and f"{share:.0%} of the question's found")
        is_false = words(other) and not (
            contains(visit.passage.text, other) or agree(other, detail)
        )
        check("unsupported", not is_false and f"the passage may allow this too: {other}")
        is_alike = _form(other) == _form(detail) and not is_verdict(other, work.lang)
        check("unsupported", not is_alike and f"it cannot stand for '{detail}': {other}")
        visit.check_new(question, fact.text)
        kinds, extra = visit.strategy.wanted_kinds, {"evidence": fact.evidence}
        both = {"yes": question, "no": question.replace(detail, other)}
        for side, text in both.items() if "yes-no" in kinds else ():
            answer = phrases.verdict.format(getattr(phrases, side), fact.text)
            work.keep(visit.row("yes-no", text, answer, short_answer=side, **extra))
        premises = (x.prompt for x in asked if x.answer == fact.text and detail in x.prompt)
        if "false-premise" in kinds and (text := next(premises, "")):
            opening = work.random(text).choice(phrases.corrections)
            answer = phrases.verdict.format(opening, fact.text)
            work.keep(visit.row("false-premise", text.replace(detail, other), answer, **extra))

    async def _ask_of(self, piece: Piece, work: Work) -> None:
        visit, strategy = self.visit, self.visit.strategy
        work.subject = piece.text
        check_stands_alone(strategy, Example.of(piece.text), piece.prose, work.lang)
        questions = await work.ask_list(
            "how_to",
            "questions",
            TEXT,
            _ON_A_PIECE,
            title=visit.title,
            passage=piece.text,
            kind=piece.kind,
            max_tokens=50 * _ON_A_PIECE,
            temperature=0.9 if visit.visits.number else 0.4,
        )
        for question in questions:
            with work.attempt(row := visit.row(piece.kind, question, piece.text)):
                visit.check_question(question, work.lang)
                share = word_support(question, f"{visit.title}\n{piece.text}", work.lang)
                strategy.check("misses_question", share < _OF_ITS_WORDS and f"{share:.0%} found")
                visit.check_new(question, piece.text)
                work.keep(row)


def _form(detail: str) -> tuple[bool, bool]:
    """A number is to be exchanged for a number, and a name for a name."""
    return any(map(str.isdigit, detail)), detail != detail.lower()
