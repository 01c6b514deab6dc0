"""Makes a strategy into a job for the runner, and finishes the examples it keeps."""

from functools import partial
from typing import Any

from synth.errors import SynthError
from synth.llm.prompts import Prompts
from synth.methods.shared.multi_turn import continue_chat
from synth.methods.strategy import CHAT_RULES, Strategy
from synth.options import Location
from synth.records import Document, Example, Ids, Message, Rejection
from synth.runner.job import Job
from synth.runner.work import Work
from synth.runs.folder import RunWriter


def generation_job(strategy: Strategy, n: int | None, overrides: Location | None) -> Job:
    name = strategy.name or type(strategy).__name__
    prompts = Prompts(name, overrides, strategy.prompts)
    ids = Ids()
    # A dry run's stand-in replies must not be rejected before they reach the later steps.
    faults = {*strategy.rules, *CHAT_RULES, *strategy.skip}
    lenient = strategy.model_copy(update={"skip": list(faults)})

    async def process(item: Any, work: Work) -> None:
        method = lenient if work.setting.dry_run else strategy
        with work.attempt():
            await method.make(item, work)
        examples = []
        for result in work.results:
            if isinstance(result, Example):
                _finish(result, item, method, work)
                examples.append(result)
            elif not isinstance(result, Rejection):
                kind = type(result).__name__
                raise SynthError(f"{name} kept a {kind}. Keep an Example.of(prompt, answer).")
            elif isinstance(result.record, Example):  # a review may restore it
                result.record = result.record.model_copy(deep=True)
                _finish(result.record, item, method, work)
        if method.turns > 1:
            await work.each(partial(continue_chat, method), examples)

    def commit(example: Example, run: RunWriter) -> None:
        strategy.accept(example)
        run.keep(ids.stamp(example))

    return Job(
        name=name,
        prompts=prompts,
        hashes={"strategy": name, "prompts": prompts.hash(*strategy.borrows)}
        | dict(strategy.hashes()),
        items=strategy.items(),
        process=process,
        commit=commit,
        n=n or strategy.limit(),
        total=strategy.total(),
        lang=strategy.language(),
        seed=strategy.seed,
        variables={"context": strategy.context_text, "system_prompt": strategy.system},
        expected_yield=strategy.expected_yield(),
        feedback=strategy.feedback,
    )


def _finish(example: Example, item: object, strategy: Strategy, work: Work) -> None:
    meta = example.meta
    meta.strategy, meta.model = work.setting.job, work.setting.model_name
    meta.lang = meta.lang or work.lang
    if isinstance(item, Example | Document) and not meta.parent:
        meta.parent, meta.source, meta.place = item.id, item.meta.source, item.meta.place
    if system := strategy.system_for(example):
        turns = [turn for turn in example.messages if turn.role != "system"]
        example.messages = [Message(role="system", content=system), *turns]
