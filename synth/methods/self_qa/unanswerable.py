"""Questions near a passage's subject that the documents do not answer, each with a refusal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from math import ceil

from synth.checks.rules.answering import UNANSWERABLE
from synth.checks.rules.grounding import content_words, word_support, wording
from synth.core.records import Document, Example
from synth.llm.runner.work import Work, all_of
from synth.methods.self_qa.facts import without_double_quotes
from synth.methods.self_qa.visit import Visit, is_verdict, read_answers
from synth.methods.shared.coverage import statements
from synth.methods.shared.passages import topic_of
from synth.methods.shared.phrases import phrase_in_language
from synth.text.shapes import TWO_TEXTS

# Not shown the passage, a model asks what else a user may; shown it, what the passage just lacks.
# A weak one cannot tell what a passage lacks.
_MANNERS, _WEAK_MANNERS = ("subject", "passage", "neighbours"), ("subject", "neighbours")
_AT_ONCE = 6
_OPENING = 160  # characters, which say what a title such as "Logging" means
_CONSULTED = 2  # passages beside its own
# The share of a question's words in a passage from which that is read for its answer, and from
# which a weak reader is not believed when it finds none.
_MAY_ANSWER, _LIKELY_ANSWERS = 0.5, 0.7


@dataclass
class Unanswerable:
    visit: Visit
    is_weak: bool = False  # the teacher

    async def write(self, count: int, work: Work) -> None:
        requests = ceil(count / _AT_ONCE)
        rng = work.random(self.visit.passage.id, self.visit.visits.number)
        known = _WEAK_MANNERS if self.is_weak else _MANNERS
        manners = islice(cycle(rng.sample(known, len(known))), requests)
        asked: dict[int, list[str]] = {}

        async def ask(turn: tuple[int, str], work: Work) -> None:
            asked[turn[0]] = await self._ask(turn[1], ceil(count / requests), work)

        await work.each(ask, list(enumerate(manners)))
        rows = await self._screened([x for at in sorted(asked) for x in asked[at]], work)
        with work.attempt():
            await self._keep_unanswered(rows, work)

    async def _ask(self, manner: str, count: int, work: Work) -> list[str]:
        """Naming a thing before each question keeps a small model from the obvious ones."""
        visit = self.visit
        opening = without_double_quotes(next(iter(statements(visit.passage)), ""))
        pairs = await work.ask_list(
            "unanswerable",
            "pairs",
            TWO_TEXTS,
            count,
            wanted=count,
            title=visit.title,
            passage=visit.passage.text if manner == "passage" or not visit.title else "",
            opening=opening[:_OPENING],
            manner=manner,
            count=count,
            max_tokens=40 + 40 * count,
            temperature=0.8,
        )
        return [question for _, question in pairs]

    async def _screened(self, questions: Sequence[str], work: Work) -> list[Example]:
        visit, rows = self.visit, []
        for question in questions:
            refusal = work.random(question).choice(wording(work.lang).not_known)
            row = visit.row(UNANSWERABLE, question, await phrase_in_language(refusal, work))
            with work.attempt(row):
                visit.check_one_question(question, work.lang)
                visit.check_new(question, UNANSWERABLE)
                rows.append(row)
        return rows

    async def _keep_unanswered(self, rows: list[Example], work: Work) -> None:
        """To train "I don't know" on a known fact would undo the other rows, so look for one."""
        strategy, own = self.visit.strategy, self.visit.passage
        passages, asked = dict[str, Document](), defaultdict[str, list[str]](list)
        found: dict[str, str] = {}
        for question in (row.prompt for row in rows if "answerable" not in strategy.skip):
            for one in (own, *strategy.passages.related(question, own, _CONSULTED)):
                text = f"{topic_of(one)}\n{one.text}"
                share = word_support(question, text, work.lang)
                if self.is_weak and share >= _LIKELY_ANSWERS:
                    found[question] = f"a passage has {share:.0%} of its words"
                    break
                if share >= _MAY_ANSWER or (one is own and work.lang != one.meta.lang):
                    passages[text] = one
                    asked[text].append(question)
        readings = [read_answers(topic_of(x), x.text, asked[y], work) for y, x in passages.items()]
        found |= {
            question: answer
            for (text, one), answers in zip(passages.items(), await all_of(readings), strict=True)
            for question, answer in zip(asked[text], answers, strict=True)
            if _stands_in(answer, question, one, work.lang)
        }
        for row in rows:
            with work.attempt(row):
                strategy.check("answerable", found.get(row.prompt))
                work.keep(row)


def _stands_in(answer: str, question: str, passage: Document, lang: str) -> bool:
    """Whether an answer comes from the passage, and is neither made up nor the question's echo."""
    if lang != passage.meta.lang:
        return bool(answer)
    new = content_words(answer, lang) - content_words(question, lang)
    return is_verdict(answer, lang) or word_support(" ".join(new), passage.text, lang) >= 0.5
