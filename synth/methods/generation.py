"""Makes a strategy into a job for the runner, and finishes the examples it keeps."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError, unknown
from synth.core.options import Location, as_list, flags
from synth.core.records import Document, Example, Ids, Message, Record, Rejection, digest
from synth.io.runs.folder import RunWriter
from synth.io.sources.paths import fingerprint
from synth.llm.journal import Journal
from synth.llm.model import Model
from synth.llm.prompts import Prompts
from synth.llm.runner.calls import JUDGE
from synth.llm.runner.job import Job, ModelChoice
from synth.llm.runner.work import Work
from synth.methods.shared.multi_turn import continue_chat
from synth.methods.strategy import Strategy
from synth.text.language_detection import evident_language

_ALWAYS_CALLED = ("items", "make", "accept", "language", "total", "inputs", "hashes")


def generation_job(
    strategy: Strategy,
    n: int | None,
    overrides: Location | None,
    judge: ModelChoice = None,
) -> Job:
    _check_class(type(strategy))
    method = strategy.with_options()
    name, ids, n = method.name or type(method).__name__, Ids(), n or method.limit()
    method._wanted = n
    options = {option: getattr(method, option) for option in type(method).model_fields}
    roles = {flag.parameter for flag in flags(type(method)) if flag.group is Model}

    async def process(item: Any, work: Work) -> None:
        if not work.setting.dry_run:
            return await make(item, work)
        # Stand-in replies must not be rejected before they reach the later steps.
        skipped, method.skip = method.skip, list(method.rule_sentences())
        try:
            await make(item, work)
        finally:
            method.skip = skipped  # `items` still applies every rule

    async def make(item: Any, work: Work) -> None:
        with work.attempt():
            making: Any = method.make(item, work)
            if not inspect.isawaitable(making):
                raise SynthError(f"Write {name}'s make as 'async def', and await what it asks.")
            returned = as_list(await making)
            if any(isinstance(one, Example) and one not in work.results for one in returned):
                raise SynthError(f"{name}'s make returned an example. Pass it to work.keep.")
        examples: list[Any] = []
        for result in work.results:
            if isinstance(result, method.record_type):
                _finish(result, item, method, work)
                examples.append(result)
            elif not isinstance(result, Rejection):
                kind = type(result).__name__
                raise SynthError(f"{name} kept a {kind}. Keep an Example.of(prompt, answer).")
            elif isinstance(result.record, method.record_type):  # a review may restore it
                result.record = result.record.model_copy(deep=True)
                _finish(result.record, item, method, work)
        if method.turns > 1:
            await work.each(partial(continue_chat, method), examples)

    @contextmanager
    def around(run: RunWriter) -> Iterator[None]:
        with closing(Journal(run.outermost.path)) as journal:
            method._continues_first_release = journal.began_in_first_release
        job.lang = hashes["language"] = method.language()
        try:
            yield
        finally:
            method.add_to_manifest(run.manifest)

    hashes = {"strategy": name, **dict(method.hashes())}
    job = Job(
        name=name,
        prompts=Prompts(name, overrides, method._inline_prompts(), method.borrows),
        hashes=hashes,
        items=method.items(),
        further_items=method.further_items() if n else (),
        process=process,
        accept=method.accept,
        commit=lambda record, run: run.keep(ids.stamp(record)),
        n=n,
        total=method.total(),
        lang=method.language(),
        seed=method.seed,
        variables={"context": method.context_text, "system_prompt": method.system},
        roles={JUDGE: judge} | {role.removesuffix("_model"): options[role] for role in roles},
        expected_yield=method.expected_yield(),
        most_yield=method._most_yield(with_n=bool(n)),
        feedback=method.feedback,
        command="generate",
        kind=method.record_type.__name__.lower(),
        around=around,
        inputs=method.inputs(),
        settings={"strategy": name, "n": n, "prompts": overrides, **options, "judge_model": judge},
        stats={"rules": dict(method.rules)} if isinstance(method.rules, Mapping) else {},
        options=_guarded_options(method),
        free_hashes=_plug_in_code(type(method))
        | {file.name: fingerprint(file) for file in method._linked_files()[1]},
        notes=method._notes(),
    )
    return job


def _check_class(kind: type[Strategy]) -> None:
    """Name the slips in a plug-in that would otherwise fail far from their cause."""
    for option in kind.model_fields.keys() & _ALWAYS_CALLED:
        raise SynthError(f"{kind.__name__} must rename its option '{option}', which is a method.")
    for option in kind.prompt_options:
        if option not in kind.model_fields and not hasattr(kind, option):
            raise unknown(f"option in {kind.__name__}.prompt_options:", option, kind.model_fields)


def _guarded_options(method: Strategy) -> dict[str, Any]:
    """The options that are neither thresholds, nor files or models, which have hashes."""
    free = {"lang", *method.input_options}
    free.update(*(vars(base).get("threshold_options", ()) for base in type(method).__mro__))
    found = {}
    for flag in flags(type(method)):
        if flag.name not in free and flag.group is not Model:
            value = getattr(method, flag.parameter or flag.name)
            found[flag.name] = (
                getattr(value, flag.field, flag.info.default) if flag.group else value
            )
    return found


def _plug_in_code(kind: type[Strategy]) -> dict[str, str]:
    """An edited plug-in is another job than the one that its folder finished."""
    if kind.__module__.startswith("synth."):
        return {}
    file = Path(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    return {"plug-in": digest(file.read_bytes().hex() if file.is_file() else "")}


def _language_used(example: Record, strategy: Strategy) -> str | None:
    """That of the request, where the answer bears it out: a translation task has two."""
    if strategy._continues_first_release:
        return None
    if isinstance(example, Document):
        return evident_language(example.text)
    asked = evident_language(example.prompt)
    return asked if asked and evident_language(example.answer) in (asked, None) else None


def _finish(example: Record, item: object, strategy: Strategy, work: Work) -> None:
    meta = example.meta
    meta.strategy = work.setting.job
    if meta.model not in work.setting.model_names.values():  # else another role wrote it
        meta.model = work.setting.model_name
    meta.lang = meta.lang or _language_used(example, strategy) or work.lang
    if isinstance(item, Example | Document) and not meta.parent:
        meta.parent, meta.source, meta.place = item.id, item.meta.source, item.meta.place
    if isinstance(example, Example) and (system := strategy.system_for(example)):
        turns = [turn for turn in example.messages if turn.role != "system"]
        example.messages = [Message(role="system", content=system), *turns]
