"""`synth train`: encode, then fine-tune, into a folder that is itself a model."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, Literal

from synth.core.errors import SynthError
from synth.core.options import (
    Columns,
    Input,
    Location,
    Seed,
    Source,
    about,
    as_list,
    command,
    spelled,
)
from synth.core.records import digest
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.progress import duration
from synth.io.runs.run import Run
from synth.io.runs.run_records import is_run
from synth.io.sources.paths import expand, fingerprint
from synth.io.tokenizers import load_tokenizer
from synth.llm.weights import lacks_weights
from synth.training.encoding.encode import encode
from synth.training.encoding.fitting import Overflow
from synth.training.encoding.samples import TrainOn
from synth.training.encoding.vocabulary import take_bos
from synth.training.tuning import train_folder, train_pairs, train_ties
from synth.training.tuning.launch import launch, require_trainer
from synth.training.tuning.machine import this_machine
from synth.training.tuning.options import PLAIN_TEMPLATE, Plan, Tuning
from synth.training.tuning.sizing import USUAL_ROW, Sizing
from synth.training.tuning.student import read_student
from synth.training.tuning.train_folder import CHECKPOINTS, TunedRun

_MASK_SETTINGS = ("template_vars", "train_on", "per_turn", "max_length", "overflow")


@command
def train(
    source: Input,
    *,
    model: Annotated[Location, about("the model to start from: a hub name or a folder")],
    out: Annotated[Location, about("the folder to write; it then works as --model")],
    method: Annotated[
        Literal["sft", "dpo"] | None, about("default: dpo for preference pairs, and else sft")
    ] = None,
    held_out: Annotated[
        Source | None, about("examples to measure the loss on, before and after")
    ] = None,
    validation: Annotated[
        float, about("or the share of the input to hold out, such as 0.05", ge=0, lt=1)
    ] = 0,
    chat_template: Annotated[
        Location | None, about("a Jinja file or chatml (default: the model's own, if any)")
    ] = None,
    template_vars: Annotated[
        dict[str, Any] | None, about("variables for the template, as in: enable_thinking=false")
    ] = None,
    train_on: Annotated[
        TrainOn | None,
        about("all assistant turns, the last one, or user and tool turns too (default: assistant)"),
    ] = None,
    max_length: Annotated[
        int | None, about("the most tokens in a row (default: the tokenizer's limit)", ge=2)
    ] = None,
    overflow: Annotated[
        Overflow | None, about("what becomes of a longer example, as in encode (default: drop)")
    ] = None,
    columns: Columns = None,
    seed: Seed = 0,
    update: Annotated[bool, about("start again if the data, model or settings changed")] = False,
    tuning: Tuning | None = None,
) -> Run:
    """Fine-tune a model on examples, documents, preference pairs, or a run of synth encode.

    The loss masks are encode's. Run the same command again to resume.
    """
    settings = dict(locals())
    base, tuning = os.path.expanduser(model), tuning or Tuning()  # noqa: PTH111
    shape: dict[str, Any] = {"validation": validation, "chat_template": chat_template}
    shape |= {"max_length": max_length, "overflow": overflow}
    shape |= {"template_vars": template_vars, "train_on": train_on}
    shape = {name: value for name, value in shape.items() if value}
    _check_options(settings)
    encoded = _encoded_run(source)
    if encoded and shape:
        raise SynthError(
            f"{encoded.path} is encoded already. Give {spelled(min(shape))} to encode."
        )

    hashes = {
        "data": _fingerprint(source),
        "--held-out": _fingerprint(held_out) if held_out else "",
    }
    hashes |= train_ties.of_tuning(base, tuning)
    chosen = {"seed": seed, "columns": columns, **shape}
    if train_on == "assistant":  # the default, spelt out, is no change
        del chosen["train_on"]
    if chat_template:
        is_file = Path(chat_template).is_file()
        chosen["chat_template"] = fingerprint(chat_template) if is_file else str(chat_template)
    hashes |= {spelled(name): digest(value) for name, value in chosen.items() if value}
    ties = {name: value for name, value in hashes.items() if value}
    is_dpo = method == "dpo" if method or encoded else train_pairs.holds_pairs(source, columns)
    require_trainer(tuning.trainer, is_dpo)
    if is_dpo and (encoded or train_on or overflow not in (None, "drop")):
        raise SynthError("DPO takes whole pairs: no encoded run, --train-on or --overflow.")
    # The first release trained on the chosen answers, and such a folder stays finished.
    if not (is_dpo and method) and train_ties.is_finished(Path(out), ties, tuning):
        return TunedRun(out)
    if is_dpo and train_ties.is_finished(Path(out), ties := ties | {"--method": "dpo"}, tuning):
        return TunedRun(out)
    sizing = _sizing(base, tuning, is_dpo, max_length)
    sizing.choose()

    inputs = [base, *expand(source)]
    named = [*inputs, *expand(held_out or ()), *as_list(source), *as_list(held_out or ())]
    with (
        open_run(out, "train", settings | {"tuning": tuning}, inputs=inputs) as run,
        ExitStack() as cleanup,
    ):
        tuning = train_ties.tie(run, ties, tuning, update)
        if train_ties.has_model(run.previous):  # which may be shared, however this run ends
            cleanup.callback(train_folder.remove_rows, run.path)
        if is_dpo:
            source = sides = train_pairs.write_sides(source, columns, run.path / "steps/sides")
            held_out = held_out and train_pairs.write_sides(
                held_out, columns, run.path / "steps/held-out-sides"
            )
            columns = None
        if not encoded:
            shape["chat_template"] = chat_template or _template_if_none(base, run)
            step = run.path / "steps" / "encode"
            encoded = encode(source, tokenizer=base, out=step, columns=columns, seed=seed, **shape)
            if encoded.manifest.stats["chat_template"] and shape["chat_template"] != chat_template:
                run.manifest.notes.append("The model had no chat template, and gets a plain one.")
        _check_rows(encoded, base)
        for rejection in train_pairs.lost_pairs(sides, encoded) if is_dpo else encoded.rejections():
            run.reject(train_folder.without_text(rejection))
        run.manifest.counts.kept = encoded.kept
        run.manifest.counts.unused = encoded.manifest.counts.unused
        run.manifest.notes += [] if is_dpo else train_folder.notes_without_text(encoded)
        data, *split = _token_files(encoded)
        longest = _longest_row(encoded)
        if held_out:
            measured = _encoded_run(held_out) or _encode_like(encoded, held_out, run, columns)
            _check_rows(measured, base)
            split = _token_files(measured)
            run.manifest.notes += [] if is_dpo else [_held_out_note(measured)]
        if is_dpo:
            data, *split = _joined([data, *split], run, is_input=[True, not held_out])
        stats = encoded.manifest.stats
        plan = Plan(
            model=base,
            tokenizer=stats["tokenizer"],
            chat_template=_template_to_save(encoded, run),
            template_vars=stats.get("template_vars") or {},
            stop_token_ids=stats["stop_token_ids"],
            longest=longest,
            data=data,
            held_out=split[0] if split else None,
            folder=run.path / CHECKPOINTS,
            seed=seed,
            is_dpo=is_dpo,
            tuning=Tuning(**tuning.model_dump(include=set(Tuning.model_fields))),
            setup=replace(sizing, tuning=tuning, longest=longest).choose(),
        )
        _fit(plan, run)
        train_folder.remove_rows(run.path)
    shutil.rmtree(plan.folder)
    train_folder.hide_places(run.path, [*named, chat_template or "", plan.tokenizer])
    return TunedRun(out)


def check_training(arguments: Mapping[str, Any]) -> None:
    """Refuse a training that cannot work here, before its data is paid for.

    `arguments` are `train`'s, validated. The source need not exist yet, but the model must.
    """
    _check_options(arguments)
    base = os.path.expanduser(arguments["model"])  # noqa: PTH111
    tuning, is_dpo = arguments.get("tuning") or Tuning(), arguments.get("method") == "dpo"
    require_trainer(tuning.trainer, is_dpo)
    if not train_ties.was_tuned(Path(arguments["out"]), train_ties.of_tuning(base, tuning), tuning):
        sizing = _sizing(base, tuning, is_dpo, arguments.get("max_length"))
        sizing.choose()
        if sizing.student.parameters and lacks_weights(base):
            raise SynthError(f"{base} has a config.json, and no weights. Download it again.")


def _check_options(arguments: Mapping[str, Any]) -> None:
    if arguments.get("held_out") and arguments.get("validation"):
        raise SynthError("Give --held-out or --validation, not both.")
    tuning = arguments.get("tuning") or Tuning()
    if tuning.tokens and "epochs" in tuning.model_fields_set:
        raise SynthError("Give --tokens or --epochs, not both.")


def _sizing(base: str, tuning: Tuning, is_dpo: bool, max_length: int | None) -> Sizing:
    longest = min(max_length or USUAL_ROW, USUAL_ROW)
    return Sizing(tuning, read_student(base), this_machine(), is_dpo, longest)


def _longest_row(encoded: Run) -> int:
    """Packed rows fill the maximum length. The lengths of documents are from before their cuts."""
    stats = encoded.manifest.stats
    longest: int = stats["length_percentiles"]["max"]
    return int(
        stats["max_length"] if stats["packed"] else min(longest, stats["max_length"] or longest)
    )


def _held_out_note(measured: Run) -> str:
    reasons = f" ({measured.manifest.counts.commonest()})" if measured.rejected else ""
    return f"Held out: kept {measured.kept:,}, rejected {measured.rejected:,}{reasons}."


def _joined(sides: list[Path], run: RunWriter, is_input: list[bool]) -> list[Path]:
    files = [run.path / "steps" / f"pairs-{at}.parquet" for at in range(len(sides))]
    counts = run.manifest.counts
    counts.kept = sum(compress(list(map(train_pairs.join_sides, sides, files)), is_input))
    counts.unused //= 2
    return files


def _encoded_run(source: Source) -> Run | None:
    items = expand(source)
    runs = [Run(item) for item in items if isinstance(item, Path) and is_run(item)]
    encoded = [run for run in runs if run.manifest.command == "encode"]
    if encoded and len(items) > 1:
        raise SynthError(f"{encoded[0].path} is encoded, so it must be the only input.")
    if encoded and encoded[0].manifest.status != "done":
        raise SynthError(f"{encoded[0].path} is unfinished. Run synth encode again.")
    if encoded and "data.bin" in encoded[0].manifest.outputs:
        raise SynthError(f"{encoded[0].path} is in Megatron's format. Give its documents instead.")
    return next(iter(encoded), None)


def _token_files(encoded: Run) -> list[Path]:
    """The training rows, then any validation rows."""
    return [encoded.path / name for name in encoded.manifest.stats["rows"]]


def _fingerprint(source: Source) -> str:
    encoded = _encoded_run(source)
    return fingerprint(_token_files(encoded) if encoded else source)


def _template_if_none(base: str, run: RunWriter) -> Path | None:
    tokenizer = load_tokenizer(base)
    if tokenizer.chat_template:
        return None
    start = "{{- bos_token }}\n" * len(take_bos(tokenizer))
    return _template_file(start + PLAIN_TEMPLATE.read_text(encoding="utf-8"), run)


def _template_file(template: str, run: RunWriter) -> Path:
    path = run.path / CHECKPOINTS / "chat_template.jinja"
    path.write_text(template, encoding="utf-8")
    return path


def _check_rows(encoded: Run, base: str) -> None:
    stats, reasons = encoded.manifest.stats, encoded.manifest.counts.commonest()
    if not all(stats["rows"].values()):
        first = next((f" The first: {drop.detail[:300]}." for drop in encoded.rejections()), "")
        raise SynthError(f"No usable row is left ({reasons or 'the input is empty'}).{first}")
    if Path(stats["tokenizer"]).resolve() != Path(base).resolve():
        used, own = (load_tokenizer(name).get_vocab() for name in (stats["tokenizer"], base))
        if not used.items() >= own.items():  # an extended tokenizer keeps every id
            raise SynthError(
                f"{encoded.path} was encoded with {stats['tokenizer']}, whose ids are not the "
                f"model's. Encode again with --tokenizer {base}."
            )


def _encode_like(encoded: Run, source: Source, run: RunWriter, columns: Columns) -> Run:
    """The held-out rows get the same template and kind of mask as the training rows."""
    settings, stats = encoded.manifest.settings, encoded.manifest.stats
    template: Any = settings["chat_template"]
    if template not in (None, "chatml", "baichuan2") and stats["chat_template"]:
        template = _template_file(stats["chat_template"], run)  # the user's may have changed
    return encode(
        source,
        tokenizer=stats["tokenizer"],
        out=run.path / "steps" / "held-out",
        chat_template=template,
        columns=columns,
        **{name: settings[name] for name in _MASK_SETTINGS},
    )


def _template_to_save(encoded: Run, run: RunWriter) -> str | None:
    template: str = encoded.manifest.stats["chat_template"]
    if template == "baichuan2":
        run.manifest.notes.append("Baichuan2's format is no Jinja template, so none is saved.")
        return ""
    return template if template and encoded.manifest.settings["chat_template"] else None


def _fit(plan: Plan, run: RunWriter) -> None:
    try:
        stats = launch(plan, run.progress, run.path / train_folder.LOG)
    except KeyboardInterrupt:
        if not train_ties.has_model(run.previous):
            run.manifest.status = "interrupted"
        raise
    for file in sorted((plan.folder / "model").iterdir()):
        file.replace(run.stage(file.name, "model"))
    shutil.rmtree(run.path / "adapter", ignore_errors=True)
    if not plan.setup.full:
        (plan.folder / "adapter").replace(run.path / "adapter")
    setup, saving_notes = plan.setup, stats.pop("notes")
    run.manifest.stats = stats | {"setup": setup.model_dump()}
    method = "every weight" if setup.full else "a LoRA adapter, now merged,"
    resumed = f", resumed at step {stats['resumed_at']:,}" if stats["resumed_at"] else ""
    steps = f"{stats['steps']:,} step{'s' * (stats['steps'] != 1)}"
    notes = [
        f"Trained {method}{' by DPO' * plan.is_dpo} for {steps} on {stats['device']}{resumed}.",
        f"Learning rate {plan.tuning.trainer.get('learning_rate', setup.learning_rate)}, "
        f"{setup.batch_size:,} rows a step, in {setup.compute_type}.",
        f"Tokens trained: {stats['tokens']:,}, and passes over the data: {stats['epochs']:.3g}. "
        f"Time: {duration(stats['seconds'])}.",
    ]
    notes += [
        f"The model did not stop on {token} before, and may need hundreds of steps to learn it. "
        "If its answers run on, use a --chat-template that ends them with the model's own EOS."
        for token in stats["new_stop_tokens"]
    ]
    if plan.held_out and plan.is_dpo:
        notes += train_pairs.accuracy_notes(stats["preference"])
    elif plan.held_out:
        losses = f"{stats['loss_before']:.3f} before, {stats['loss_after']:.3f} after"
        notes.append(f"Held-out loss per trained token: {losses}.")
    else:
        notes.append("Add --held-out FILE or --validation 0.05 to measure what a training gives.")
    run.manifest.notes += notes + saving_notes
