"""Rows that cost no request: others over again, among retrieved passages or as a longer chat."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from synth.checks.rules.answering import UNANSWERABLE
from synth.checks.rules.grounding import content_words, wording
from synth.core.records import Example, Message
from synth.llm.runner.work import Work
from synth.methods.self_qa.visit import Visit
from synth.methods.shared.passages import topic_of
from synth.text.languages import LANGUAGES

_RETRIEVED = 1 / 16  # of the rows; each is about that many times as long
_BESIDE = 2  # passages beside its own, so that there are as many as `eval --retrieve` shows
_FOLLOWED, _THANKED = 1 / 2, 1 / 3


def with_passages(visit: Visit, rows: Sequence[Example], work: Work) -> Iterator[Example]:
    """The user's turn is worded as `eval --retrieve` words it."""
    for row in rows:
        rng = work.random("retrieved", row.prompt)
        if len(row.messages) > 2 or rng.random() >= _RETRIEVED:
            continue
        shown = visit.strategy.passages.related(row.prompt, visit.passage, _BESIDE)
        shown.insert(rng.choice([0, *range(len(shown) + 1)]), visit.passage)
        passages = [{"title": topic_of(one), "text": one.text} for one in shown]
        variables = {"question": row.prompt, "passages": passages}
        copy = row.model_copy(deep=True)
        turns = work.setting.render("eval/retrieved", work.lang, variables)
        copy.messages[0].content, copy.meta.extra["question"] = turns[-1]["content"], row.prompt
        if copy.meta.extra["kind"] != UNANSWERABLE:
            copy.meta.extra["kind"] = "retrieved"
        yield copy


def follow_ups(visit: Visit, rows: Sequence[Example], work: Work) -> Iterator[Example]:
    """A question on one fact, and then the one on the next fact that names the subject least."""
    subject = content_words(visit.title, work.lang)
    facts = (row for row in rows if row.meta.extra["kind"] == "fact")
    groups = [list(group) for _, group in groupby(facts, lambda row: row.answer)]
    for first, second in pairwise(groups):
        if (rng := work.random("follow-up", first[0].prompt)).random() < _FOLLOWED:
            then = min(second, key=lambda x: len(subject & content_words(x.prompt, work.lang)))
            copy = then.model_copy(deep=True)
            copy.messages[:0] = rng.choice(first).model_copy(deep=True).messages
            copy.meta.extra["kind"] = "follow-up"
            yield copy


def add_thanks(row: Example, work: Work) -> None:
    """End some chats as users do, so that a student has a reply to that."""
    rng = work.random("thanks", row.said_by("user"))
    if work.lang in LANGUAGES and rng.random() < _THANKED:
        said, reply = map(rng.choice, (wording(work.lang).thanks, wording(work.lang).welcomes))
        row.messages += [
            Message(role="user", content=said),
            Message(role="assistant", content=reply),
        ]
        row.meta.extra.pop("short_answer", None)
