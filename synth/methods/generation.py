"""Makes a strategy into a job for the runner, and finishes the examples it keeps."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from synth.core.errors import SynthError, unknown
from synth.core.options import Flag, Location, Mark, as_list, flags, spelled
from synth.core.plugins import source_files
from synth.core.records import Document, Example, Ids, Message, Record, Rejection, digest
from synth.io.runs.folder import RunWriter
from synth.io.sources.paths import fingerprint
from synth.llm.model import Model, ModelChoice
from synth.llm.prompts import Prompts
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.multi_turn import continue_chat
from synth.methods.shared.passages import CorpusStrategy
from synth.methods.strategy import Strategy, split_system
from synth.text.language_detection import evident_language

_ALWAYS_CALLED = ("items", "make", "accept", "language", "passes")


def generation_job(
    strategy: Strategy, n: int | None, overrides: Location | None, judge: ModelChoice = None
) -> Job:
    """A job that runs a fresh copy of `strategy`. `overrides` is a folder of the user's prompts."""
    kind = type(strategy)
    _check_class(kind)
    method, name, ids = strategy.with_options(), kind.name or kind.__name__, Ids()
    options = {option: getattr(method, option) for option in kind.model_fields}
    roles = {flag.parameter for flag in flags(kind) if flag.group is Model}
    inputs = {x.name: x.value_in(method) for x in input_flags(kind) if x.value_in(method)}
    tied = {x: getattr(method, x) for x in ("seed", "system", *kind.prompt_options)}
    variables = {"context": method.context_text, "system_prompt": method.system}
    hashes = {spelled(option): fingerprint(source) for option, source in inputs.items()}
    hashes |= {spelled(option): digest(value) for option, value in tied.items()}
    code = [*source_files(kind), *method.linked_files()]
    coverage = method._coverage if isinstance(method, CorpusStrategy) else None

    async def process(item: Any, work: Work) -> None:
        examples = await _make(method, item, job.kind, work)
        if method.turns > 1:
            await work.each(partial(continue_chat, method), examples)

    def commit(record: Record, run: RunWriter) -> None:
        run.keep(ids.stamp(record))
        if coverage:
            coverage.add_row(record)

    @contextmanager
    def around(run: RunWriter) -> Iterator[None]:
        try:
            yield
        finally:
            method.add_to_manifest(run.manifest)
            if coverage:
                coverage.write(run, "restate" if job.kind == "document" else "ask about")
            run.manifest.notes += method.support_check.notes()

    job = Job(
        name=name,
        prompts=Prompts(name, overrides, kind.prompts, kind.borrows),
        hashes={"strategy": name, **hashes, "language": (lang := method.language())},
        items=method.items(),
        process=process,
        accept=method.accept,
        commit=commit,
        n=n or kind.default_n,
        lang=lang,
        seed=method.seed,
        variables=variables,
        roles={JUDGE: judge} | {role.removesuffix("_model"): options[role] for role in roles},
        command="generate",
        around=around,
        inputs=[location for source in inputs.values() for location in as_list(source)],
        settings={"strategy": name, "n": n, "prompts": overrides, **options, "judge_model": judge},
        stats={"rules": dict(kind.rules)} if isinstance(kind.rules, Mapping) else {},
        options=_guarded_options(method),
        free_hashes={file.name: fingerprint(file) for file in code},
    )
    if "unsupported" in kind.rules and "unsupported" not in method.skip:
        job.warm_up = method.support_check.load
    method.set_up_job(job)
    job.settings = {**job.settings, "n": job.n}
    return job


def input_flags(kind: type[Strategy]) -> list[Flag]:
    """The options that name files, to whose content a folder is tied."""
    named = kind.input_options
    return [x for x in flags(kind) if x.name in named or (x.names_files and not x.has(Mark.FREE))]


def _guarded_options(method: Strategy) -> dict[str, Any]:
    """The options that are neither free to change, nor files or models, which have hashes."""
    kind = type(method)
    left_out = {"lang", *(flag.name for flag in input_flags(kind))}
    left_out.update(*(vars(base).get("threshold_options", ()) for base in kind.__mro__))
    guarded = (x for x in flags(kind) if not (x.has(Mark.FREE) or x.group is Model))
    return {flag.name: flag.value_in(method) for flag in guarded if flag.name not in left_out}


def _check_class(kind: type[Strategy]) -> None:
    """Refuse a plug-in's mistakes that would otherwise fail far from their cause."""
    for option in kind.model_fields.keys() & _ALWAYS_CALLED:
        raise SynthError(f"{kind.__name__} must rename its option '{option}', which is a method.")
    for option in kind.prompt_options:
        if option not in kind.model_fields and not hasattr(kind, option):
            raise unknown(f"option in {kind.__name__}.prompt_options:", option, kind.model_fields)


async def _make(method: Strategy, item: Any, kind: str, work: Work) -> list[Any]:
    """Have the method work on one item. Gives the records that it kept, of the job's `kind`."""
    name, record_type = work.setting.job, Document if kind == "document" else Example
    with work.attempt():
        making: Any = method.make(item, work)
        if not inspect.isawaitable(making):
            raise SynthError(f"Write {name}'s make as 'async def', and await what it asks.")
        if any(isinstance(x, Example) and x not in work.results for x in as_list(await making)):
            raise SynthError(f"{name}'s make returned an example. Pass it to work.keep.")
    for result in work.results:
        if isinstance(result, record_type):
            _finish(result, item, method, work)
        elif not isinstance(result, Rejection):
            kept = type(result).__name__
            raise SynthError(f"{name} kept a {kept}. Keep an Example.of(prompt, answer).")
        elif isinstance(result.record, record_type):  # a review may restore it
            result.record = result.record.model_copy(deep=True)
            _finish(result.record, item, method, work)
    return [result for result in work.results if not isinstance(result, Rejection)]


def _finish(record: Record, item: object, strategy: Strategy, work: Work) -> None:
    """Fill in where a record came from, and its system prompt."""
    meta = record.meta
    meta.strategy = work.setting.job
    if meta.model not in work.setting.model_names.values():  # else another role wrote it
        meta.model = work.setting.model_name()
    meta.lang = meta.lang or _language_used(record) or work.lang
    if isinstance(item, Example | Document) and not meta.parent:
        meta.parent, meta.source, meta.place = item.id, item.meta.source, item.meta.place
    if isinstance(record, Example) and (system := strategy.system_for(record)):
        _, turns = split_system(record)
        record.messages = [Message(role="system", content=system), *turns]


def _language_used(record: Record) -> str | None:
    """The request's language, unless the answer is in another, as a translation is."""
    if isinstance(record, Document):
        return evident_language(record.text)
    asked = evident_language(record.prompt)
    return asked if asked and evident_language(record.answer) in (asked, None) else None
