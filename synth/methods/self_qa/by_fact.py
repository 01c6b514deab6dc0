"""The work cut small, for a weak teacher: it sees one fact, or one piece of a page, at a time.

It writes only questions. Each answer is a checked fact, or the page's own words and code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from synth.checks.rules.answering import misses_question, repeats_question
from synth.checks.rules.grounding import word_support, wording
from synth.core.records import Example
from synth.llm.runner.work import Work
from synth.methods.self_qa.facts import Fact, facts_of, without_double_quotes
from synth.methods.self_qa.pieces import Piece, pieces, table_facts
from synth.methods.self_qa.visit import Visit, agree, read_answers
from synth.methods.shared.grounded import check_stands_alone
from synth.text.languages import LANGUAGES
from synth.text.phrases import contains, words
from synth.text.shapes import TEXT, object_shape

MANNERS = ("direct", "reworded", "reverse")
# With the question first, a small model drifts to what it knows of the subject.
_PAIR = object_shape("answer", "question")
_YES_NO = object_shape("detail", "question", "other")
_PAIRS_AT_ONCE = 4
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
        await work.each(self._cover, [*facts, *cells])
        rows = [x for x in work.results if isinstance(x, Example)]
        if kinds & {"yes-no", "false-premise"}:
            negation = wording(work.lang).negation  # with one, "Yes" could be wrong
            plain = [x for x in facts if not negation.search(x.text)]
            start = visit.visits.number % _FACTS_FOR_A_YES_AND_NO
            chosen = plain[start::_FACTS_FOR_A_YES_AND_NO]
            await work.each(lambda fact, work: self._vary(fact, rows, work), chosen)
        await work.each(self._ask_of, [x for x in pieces(visit.passage) if x.kind in kinds])

    async def _cover(self, fact: Fact, work: Work) -> None:
        """Write questions whose answer is `fact`. A first visit that gets none asks once more."""
        visit, strategy, number = self.visit, self.visit.strategy, self.visit.visits.number
        requests = ceil(strategy.pairs_per_fact / _PAIRS_AT_ONCE)
        wanted = ceil(strategy.pairs_per_fact / requests)
        # A student's questions must not be the ones that it was trained on.
        temperature = 1.0 if strategy.student_model else 0.9 if number else 0.7
        rows: list[Example] = []
        for turn in range(requests if number or strategy.student_model else requests + 1):
            if turn == requests and rows:
                break
            with work.attempt(fact.text):
                pairs = await work.ask_list(
                    "fact_questions",
                    "pairs",
                    _PAIR,
                    wanted + 2,
                    title=visit.title,
                    fact=without_double_quotes(fact.text),
                    count=wanted,
                    manner=MANNERS[(number * requests + turn) % len(MANNERS)],
                    styles=strategy.styles_for(visit.passage, work),
                    max_tokens=100 + 80 * wanted,
                    temperature=temperature,
                )
                rows += self._screened(fact, pairs, work)
            if strategy.student_model:  # if it knows these, it is asked no more on the fact
                await self._keep_answered(fact, rows, work)
                rows = []
                if not any(isinstance(result, Example) for result in work.results):
                    return
        await self._keep_answered(fact, rows, work)

    def _screened(self, fact: Fact, pairs: list[dict[str, str]], work: Work) -> list[Example]:
        """The rows that pass the checks which cost nothing."""
        rows, visit, check, lang = [], self.visit, self.visit.strategy.check, work.lang
        for pair in pairs:
            question, short = pair["question"], pair["answer"].strip(" .。")
            extra = {"short_answer": short, "evidence": fact.evidence}
            row = visit.row(fact.kind, question, fact.text, **extra)
            with work.attempt(row):
                check("not_a_question", contains(question, fact.text))
                visit.check_question(question, lang)
                check("unsupported_words", not contains(fact.text, short) and f"not in it: {short}")
                check("repeats_question", repeats_question(question, short, lang))
                check("misses_question", misses_question(question, short, fact.text, lang))
                visit.check_new(question, f"{fact.text}\n{words(short)}")
                rows.append(row)
        return rows

    async def _keep_answered(self, fact: Fact, rows: list[Example], work: Work) -> None:
        """The judge answers each question from the fact alone, and must give its short answer."""
        strategy = self.visit.strategy
        said = [row.meta.extra["short_answer"] for row in rows]
        if rows and "other_answer" not in strategy.skip:
            said = await read_answers(self.visit.title, fact.text, [x.prompt for x in rows], work)
        for row, answer in zip(rows, said, strict=True):
            with work.attempt(row):
                is_same = agree(answer, row.meta.extra["short_answer"])
                strategy.check("other_answer", not is_same and f"it says: {answer or 'none'}")
                await strategy.check_unknown(row, work)
                work.keep(row)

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
