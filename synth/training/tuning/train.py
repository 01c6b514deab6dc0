"""`synth train`: encode, then fine-tune, into a folder that is itself a model."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError
from synth.core.options import (
    Columns,
    Incidental,
    Input,
    Location,
    NameOrPath,
    Seed,
    Source,
    spelled,
)
from synth.core.records import digest
from synth.io.runs.folder import RunWriter
from synth.io.runs.manifest import Manifest
from synth.io.runs.progress import duration
from synth.io.runs.run import Run
from synth.io.runs.run_state import finished_manifest
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand, fingerprint
from synth.llm.weights import lacks_weights, weights_identity
from synth.training.encoding.encode import encode
from synth.training.encoding.fitting import Overflow
from synth.training.encoding.samples import TrainOn
from synth.training.tuning import train_folder, train_pairs, train_rows
from synth.training.tuning.launch import launch, require_trainer
from synth.training.tuning.machine import this_machine
from synth.training.tuning.modelfile import system_line
from synth.training.tuning.options import Plan, Tuning
from synth.training.tuning.sizing import USUAL_ROW, Sizing
from synth.training.tuning.student import read_student
from synth.training.tuning.train_folder import CHECKPOINTS, MODELFILE, TrainedOn, TunedRun

_ENCODE_OPTIONS = ("validation", "chat_template", *train_rows.MASK_OPTIONS)


class Train(Stage):
    """Fine-tune a model on examples, documents, preference pairs, or a run of synth encode.

    The loss masks are encode's. Run the same command again to resume.
    """

    example = "runs/good --model Qwen/Qwen2.5-0.5B-Instruct --validation 0.05 --out runs/student"
    output = "model"
    kind = None

    source: Input
    model: NameOrPath[Location]
    """the model to start from: a hub name or a folder"""
    out: Incidental[Location]
    """the folder to write; it then works as --model"""
    method: Literal["sft", "dpo"] | None = None
    """default: dpo for preference pairs, and else sft"""
    held_out: Source | None = None
    """examples to measure the loss on, before and after"""
    validation: float = Field(0, ge=0, lt=1)
    """or the share of the input to hold out, such as 0.05"""
    chat_template: NameOrPath[Location | None] = None
    """a Jinja file or chatml (default: the model's own, if any)"""
    template_vars: dict[str, Any] | None = None
    """variables for the template, as in: enable_thinking=false"""
    train_on: TrainOn | None = None
    """all assistant turns, the last one, or user and tool turns too (default: assistant)"""
    max_length: int | None = Field(None, ge=2)
    """the most tokens in a row (default: the tokenizer's limit)"""
    overflow: Overflow | None = None
    """what becomes of a longer example, as in encode (default: drop)"""
    columns: Columns = None
    seed: Seed = 0
    update: Incidental[bool] = False
    """start again if the data, model or settings changed"""
    tuning: Tuning | None = None

    def spends(self) -> bool:
        return True

    def check(self) -> None:
        """Refuse a training that cannot work, before a recipe buys its data."""
        if self.held_out and self.validation:
            raise SynthError("Give --held-out or --validation, not both.")
        if self._tuning.tokens and "epochs" in self._tuning.model_fields_set:
            raise SynthError("Give --tokens or --epochs, not both.")
        require_trainer(self._tuning.trainer, self.method)
        old, hashes = finished_manifest(Path(self.out)), self._model_hashes
        if not (old and old.hashes.items() >= hashes.items()):
            self._sizing.choose()
            if self._sizing.student.parameters and lacks_weights(self._base):
                raise SynthError(
                    f"{self._base} has a config.json, and no weights. Download it again."
                )

    def execute(self) -> Run:
        encoded, is_dpo = train_rows.encoded_run(self.source), self.method == "dpo"
        if encoded and self._encode_options:
            option = spelled(min(self._encode_options))
            raise SynthError(f"{encoded.path} is encoded already. Give {option} to encode.")
        if not (self.method or encoded):
            is_dpo = train_pairs.holds_pairs(self.source, self.columns)
        require_trainer(self._tuning.trainer, "dpo" if is_dpo else "sft")
        if is_dpo and (encoded or self.train_on or self.overflow not in (None, "drop")):
            raise SynthError("DPO takes whole pairs: no encoded run, --train-on or --overflow.")
        hashes = self._hashes(is_dpo)
        if (old := finished_manifest(Path(self.out))) and train_folder.trained_with(old) == hashes:
            return TunedRun(self.out)
        sizing = replace(self._sizing, is_dpo=is_dpo)
        sizing.choose()
        with self.open_run() as run, ExitStack() as cleanup:
            run.manifest.hashes = hashes
            tuning, resumes = train_folder.resume_or_restart(run, self._tuning, self.update)
            if train_folder.has_model(run.previous):  # which may be shared, however this run ends
                cleanup.callback(train_folder.remove_rows, run.path)
            plan = self._plan(run, encoded, resumes, replace(sizing, tuning=tuning))
            _fit(plan, train_rows.trained_on(encoded or Run(run.path / "steps" / "encode")), run)
            train_folder.remove_rows(run.path)
        shutil.rmtree(plan.folder)
        read = [*self.inputs(), *expand(self.inputs()), self.chat_template or "", plan.tokenizer]
        train_folder.hide_local_paths(run.path, read)
        return TunedRun(self.out)

    def inputs(self) -> list[Location]:
        return [*super().inputs(), *([self._base] if Path(self._base).exists() else [])]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"tuning": self._tuning}

    def recipe_notes(self, manifest: Manifest) -> list[str]:
        return [
            f"The student is {self.model}; --set {Path(self.out).name}.model=NAME changes it.",
            f"Use the tuned model with --model {self.out}",
        ]

    @property
    def _base(self) -> str:
        return os.path.expanduser(self.model)  # noqa: PTH111

    @property
    def _tuning(self) -> Tuning:
        return self.tuning or Tuning()

    @property
    def _encode_options(self) -> dict[str, Any]:
        """The options for `encode` that were given."""
        return {name: value for name in _ENCODE_OPTIONS if (value := getattr(self, name))}

    @cached_property
    def _model_hashes(self) -> dict[str, str]:
        """The hashes of the base model and the tuning. Refuses a --model that is no model."""
        hashes = {"--model": weights_identity(self._base, {}).rpartition("@")[2]}
        return hashes | {spelled(x): digest(y) for x, y in self._tuning.essentials().items() if y}

    def _hashes(self, is_dpo: bool) -> dict[str, str]:
        """A hash for each input and option that is set, and that shapes the weights."""
        chosen = {"seed": self.seed, "columns": self.columns, **self._encode_options}
        if self.train_on == "assistant":  # the default, spelt out, is no change
            del chosen["train_on"]
        if template := self.chat_template:
            is_file = Path(template).is_file()
            chosen["chat_template"] = fingerprint(template) if is_file else str(template)
        read = {"data": self.source, "--held-out": self.held_out}
        hashes = {
            name: train_rows.data_fingerprint(source) for name, source in read.items() if source
        }
        hashes |= self._model_hashes | {spelled(x): digest(y) for x, y in chosen.items() if y}
        return hashes | {"--method": "dpo"} if is_dpo else hashes

    @cached_property
    def _sizing(self) -> Sizing:
        """As far as it is known before any row is read."""
        is_dpo, longest = self.method == "dpo", min(self.max_length or USUAL_ROW, USUAL_ROW)
        return Sizing(self._tuning, read_student(self._base), this_machine(), is_dpo, longest)

    def _encoded(self, source: Source, columns: Columns, resumes: bool, run: RunWriter) -> Run:
        """A training that resumes keeps the rows, and the validation split, that it began with."""
        step = run.path / "steps" / "encode"
        template = self.chat_template or train_rows.template_if_none(self._base, run)
        if not (resumes and finished_manifest(step)):
            options = self._encode_options | {"chat_template": template, "columns": columns}
            encode(source, tokenizer=self._base, out=step, seed=self.seed, **options)
        encoded = Run(step)
        encoded.manifest.stats["tokenizer"] = str(self._base)  # the folders may have moved since
        if encoded.manifest.stats["chat_template"] and template != self.chat_template:
            run.manifest.notes.append("The model had no chat template, and gets a plain one.")
        return encoded

    def _plan(self, run: RunWriter, encoded: Run | None, resumes: bool, sizing: Sizing) -> Plan:
        """Encode the rows, count them in the manifest, and size the training to them."""
        source, held_out, columns, is_dpo = self.source, self.held_out, self.columns, sizing.is_dpo
        if is_dpo:
            steps = run.path / "steps"
            source = sides = train_pairs.write_sides(source, columns, steps / "sides")
            if held_out:
                held_out = train_pairs.write_sides(held_out, columns, steps / "held-out-sides")
            columns = None
        encoded = encoded or self._encoded(source, columns, resumes, run)
        train_rows.check_rows(encoded, self._base)
        for rejection in train_pairs.lost_pairs(sides, encoded) if is_dpo else encoded.rejections():
            run.reject(train_folder.without_text(rejection))
        run.manifest.counts.kept = encoded.kept
        run.manifest.counts.unused = encoded.manifest.counts.unused
        files, notes = train_rows.token_files(encoded), train_folder.notes_without_text(encoded)
        if held_out:
            measured = train_rows.encoded_run(held_out) or train_rows.encode_like(
                encoded, held_out, run, columns
            )
            train_rows.check_rows(measured, self._base)
            files[1:] = train_rows.token_files(measured)
            notes.append(train_rows.held_out_note(measured))
        if is_dpo:
            files = train_pairs.join_all(files, run, has_own_held_out=bool(held_out))
        else:
            run.manifest.notes += notes
        stats, longest = encoded.manifest.stats, train_rows.longest_row(encoded)
        return Plan(
            model=self._base,
            tokenizer=stats["tokenizer"],
            chat_template=train_rows.template_to_save(encoded, run),
            template_vars=stats.get("template_vars") or {},
            stop_token_ids=stats["stop_token_ids"],
            longest=longest,
            data=files[0],
            held_out=files[1] if files[1:] else None,
            folder=run.path / CHECKPOINTS,
            seed=self.seed,
            is_dpo=is_dpo,
            tuning=sizing.tuning,
            setup=replace(sizing, longest=longest).choose(),
        )


train = as_function(Train, "train")


def _fit(plan: Plan, trained_on: TrainedOn, run: RunWriter) -> None:
    """Train, move the model into the run, and note its figures."""
    try:
        stats = launch(plan, run.progress, run.path / train_folder.LOG)
    except KeyboardInterrupt:
        if not train_folder.has_model(run.previous):
            run.manifest.status = "interrupted"
        raise
    if (modelfile := plan.folder / "model" / MODELFILE).is_file():
        with modelfile.open("a", encoding="utf-8") as lines:
            lines.write(line := system_line(trained_on.system))
        if trained_on.system and not line:
            stats["notes"].append(
                "The Modelfile cannot spell the rows' system prompt. For Ollama, use synth export "
                "--format gguf, which builds it in."
            )
    for file in sorted((plan.folder / "model").iterdir()):
        file.replace(run.stage(file.name, "model"))
    shutil.rmtree(run.path / "adapter", ignore_errors=True)
    if not plan.setup.full:
        (plan.folder / "adapter").replace(run.path / "adapter")
    setup, saving_notes = plan.setup, stats.pop("notes")
    run.manifest.stats = stats | {"setup": setup.model_dump(), "trained_on": trained_on._asdict()}
    method = "every weight" if setup.full else "a LoRA adapter, now merged,"
    resumed = f", resumed at step {stats['resumed_at']:,}" if stats["resumed_at"] else ""
    objective = " by DPO" if plan.is_dpo else ""
    steps = "1 step" if stats["steps"] == 1 else f"{stats['steps']:,} steps"
    notes = [
        f"Trained {method}{objective} for {steps} on {stats['device']}{resumed}.",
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
