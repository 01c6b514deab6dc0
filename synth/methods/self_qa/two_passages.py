"""A question that takes two passages to answer."""

from synth.checks.rules.answering import repeats_question
from synth.checks.rules.grounding import content_words
from synth.llm.runner.work import Work
from synth.methods.self_qa.visit import Visit
from synth.methods.shared.grounded import check_supported
from synth.methods.shared.passages import topic_of
from synth.text.shapes import object_shape

_KIND, _PAIR = "multi-passage", object_shape("question", "answer")


async def ask_of_two(visit: Visit, work: Work) -> None:
    """Each visit pairs the passage with the next most related one."""
    strategy, own, number = visit.strategy, visit.passage, visit.visits.number
    for other in strategy.passages.related(own.text, own, number + 1)[number:]:
        reply = await work.ask(
            "two_passages",
            shape=_PAIR,
            show_schema=False,
            title=visit.title,
            passage=own.text,
            other_title=topic_of(other),
            other=other.text,
            max_tokens=600,
        )
        row = visit.row(_KIND, reply["question"].strip(), reply["answer"].strip())
        row.meta.extra["parents"] = [own.id, other.id]
        row.meta.extra["passage"] = f"{own.text}\n\n{topic_of(other)}\n{other.text}".strip()
        with work.attempt(row):
            for one, rest in ((own, other), (other, own)):
                added = content_words(f"{row.prompt} {row.answer}", work.lang)
                added &= content_words(one.text, work.lang)
                added -= content_words(f"{topic_of(rest)} {rest.text}", work.lang)
                strategy.check("one_passage", not added and f"none of {one.meta.place}")
            visit.check_question(row.prompt, work.lang)
            strategy.check("repeats_question", repeats_question(row.prompt, row.answer, work.lang))
            await check_supported(strategy, row, work)
            visit.check_new(row.prompt, _KIND)
            work.keep(row)
