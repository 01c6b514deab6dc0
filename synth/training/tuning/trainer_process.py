"""The training process: TRL's trainers on rows that are already encoded and masked."""

import glob
import json
import math
import os
import shutil
import socket
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import torch
from accelerate.utils import broadcast_object_list
from datasets import Dataset
from transformers import TrainerCallback
from trl import DPOConfig, SFTConfig, SFTTrainer

from synth.core.errors import SynthError
from synth.core.memory import keep_freed_memory
from synth.training.encoding.samples import IGNORED
from synth.training.tuning.cpu_batches import (
    attend_row_by_row,
    can_join_rows,
    can_share_prefix,
    passes,
    summed_loss,
)
from synth.training.tuning.options import Plan
from synth.training.tuning.preference_trainer import PreferenceTrainer, accuracies, collate
from synth.training.tuning.reports import Reporter
from synth.training.tuning.tuned_model import TunedModel, save_adapter

_CURVE_POINTS = _SAMPLED_ROWS = 200
_OTHER_LOSSES = {"loss_type", "label_smoothing_factor", "padding_free", "use_liger_kernel"}
_LAUNCHED = "SYNTH_LAUNCHED"


class _Trainer(SFTTrainer):  # type: ignore[misc]
    joins_rows = shares_prefix = False

    def training_step(self, model: Any, inputs: Any, *rest: Any, **named: Any) -> Any:
        """Counts tokens in the trainer's state, which checkpoints keep."""
        mask = inputs.get("attention_mask", torch.ones_like(inputs["input_ids"]))
        total = self.accelerator.gather(mask.sum().to(self.args.device)).sum()
        self.state.num_input_tokens_seen += int(total)
        step = super().training_step
        parts = passes(inputs, self.shares_prefix) if self.joins_rows else [inputs]
        return sum(step(model, part, *rest, **named) for part in parts)

    def compute_loss(self, model: Any, inputs: Any, *rest: Any, **named: Any) -> Any:
        if not (self.joins_rows and model.training):
            return super().compute_loss(model, inputs, *rest, **named)
        return summed_loss(model, inputs) / named["num_items_in_batch"].clamp(min=1)

    def prediction_step(self, model: Any, inputs: Any, *rest: Any, **named: Any) -> Any:
        """A row's summed loss. A mean of rows' means would favour short answers."""
        loss, *others = super().prediction_step(model, inputs, *rest, **named)
        return loss * (inputs["labels"][:, 1:] != IGNORED).sum().to(loss.device), *others

    def held_out_losses(self) -> list[float | None]:
        """Nats per trained token, before training and now."""
        if (rows := self.eval_dataset) is None:
            return [None, None]
        before = next(entry for entry in self.state.log_history if "eval_loss" in entry)
        tokens = sum(len(labels) - 1 - labels[1:].count(IGNORED) for labels in rows["labels"])
        return [round(x["eval_loss"] * len(rows) / tokens, 4) for x in (before, self.evaluate())]


class _StepCallback(TrainerCallback):  # type: ignore[misc]
    """Reports each step, and asks for checkpoints by the clock."""

    def __init__(self, plan: Plan, report: Reporter) -> None:
        self.stopped, self._report = False, report
        self._plan, self._saved_at = plan, time.monotonic()
        self._stepped_at = self._saved_at

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._report(step=state.global_step, steps=state.max_steps, activity="training")

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._stepped_at = time.monotonic()

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        self._report(activity="measuring the held-out loss")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        due = time.monotonic() - self._saved_at >= 60 * self._plan.tuning.checkpoint_minutes
        # Every process must take the same decision.
        due, self.stopped = broadcast_object_list([due, self._plan.stop_file.exists()])
        control.should_training_stop |= self.stopped
        control.should_save = due or control.should_training_stop
        if due:
            self._saved_at = time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
        if "loss" not in logs:
            return
        state.log_history[-1]["seconds"] = time.monotonic() - self._stepped_at
        step, steps, loss = state.global_step, state.max_steps, logs["loss"]
        if not math.isfinite(loss):
            raise SynthError(f"The loss is {loss} at step {step}. Lower the learning rate.")
        self._report(step=step, steps=steps, activity=f"step {step:,}/{steps:,}, loss {loss:.3f}")


def fit(plan: Plan, report: Reporter) -> None:
    """Train, or go on from the last checkpoint, and leave the model in the plan's folder."""
    arguments, tuned, callback = _arguments(plan), TunedModel(plan), _StepCallback(plan, report)
    keep_freed_memory()
    with arguments.main_process_first():
        rows = _rows(plan.data, plan.folder).shuffle(seed=plan.seed, keep_in_memory=True)
        held_out = plan.held_out and _rows(plan.held_out, plan.folder)
        checkpoint = _last_checkpoint(plan.folder)
    ids = [name for name in rows.column_names if name.endswith("input_ids")]
    lengths: Any = sum(pc.list_value_length(rows.data.column(name)).to_numpy() for name in ids)
    _set_duration(arguments, plan, lengths)
    parts = {"train_dataset": rows, "processing_class": tuned.tokenizer, "callbacks": [callback]}
    if plan.is_dpo:
        trainer = PreferenceTrainer(tuned.trainable(), None, arguments, collate, **parts)
        margins = trainer.margins(trainer.model, held_out)  # a checkpoint is loaded only later
    else:
        # Not a call of evaluate(): after one, accelerate would no longer keep processes in step.
        arguments.eval_on_start = bool(held_out and not checkpoint)
        joins_rows = _join_rows(arguments, plan, tuned.model, rows)
        shares_prefix = joins_rows and can_share_prefix(tuned.model, plan.longest)
        trainer = _Trainer(tuned.trainable(), arguments, eval_dataset=held_out, **parts)
        trainer.joins_rows, trainer.shares_prefix = joins_rows, shares_prefix
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if callback.stopped:
        return
    if not plan.setup.full:
        if trainer.is_world_process_zero():
            save_adapter(trainer.model, plan.folder / "adapter")
        trainer.model.merge_and_unload()
    tuned.round_as_saved()  # the figures below are of the model that the user gets
    before, after = (None, None) if plan.is_dpo else trainer.held_out_losses()
    preference = {}
    if plan.is_dpo and held_out:
        preference["preference"] = accuracies(margins, trainer.margins(trainer.model, held_out))
    if trainer.is_world_process_zero():
        notes = tuned.save(plan.folder / "model", rows[:_SAMPLED_ROWS][ids[0]])
        curve = [[x["step"], round(x["loss"], 4)] for x in trainer.state.log_history if "loss" in x]
        figures = {
            "steps": trainer.state.global_step,
            "tokens": trainer.state.num_input_tokens_seen,
            "epochs": round(trainer.state.num_input_tokens_seen / int(lengths.sum()), 3),
            "seconds": round(sum(x.get("seconds", 0) for x in trainer.state.log_history), 1),
            "resumed_at": _step(checkpoint) if checkpoint else 0,
            "device": arguments.device.type,
            "processes": arguments.world_size,
            "new_stop_tokens": tuned.tokenizer.convert_ids_to_tokens(tuned.new_stops),
            "notes": notes,
            "loss_before": before,
            "loss_after": after,
            "training_loss": curve[:: len(curve) // _CURVE_POINTS + 1],
        }
        report(result=figures | preference)


def _arguments(plan: Plan) -> Any:
    setup = plan.setup
    arguments: dict[str, Any] = {
        "output_dir": str(plan.folder),
        "learning_rate": setup.learning_rate,
        "lr_scheduler_type": "cosine",
        "per_device_train_batch_size": setup.micro_batch,
        "gradient_accumulation_steps": setup.batch_size // setup.processes // setup.micro_batch,
        "per_device_eval_batch_size": 1,
        "seed": plan.seed,
        "use_cpu": not torch.accelerator.is_available(),
        "bf16": setup.compute_type == "bfloat16",
        "fp16": setup.compute_type == "float16",
        "activation_checkpointing": setup.recomputes,
        "ddp_find_unused_parameters": True,  # text reaches no vision tower, nor every expert
        "max_length": None,
        "save_strategy": "no",
        "save_total_limit": 1,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "report_to": "none",
    }
    if plan.is_dpo:  # the reference's scores are computed once, so no second model is held
        arguments |= {"precompute_ref_log_probs": True, "remove_unused_columns": False}
        arguments["include_num_input_tokens_seen"] = "non_padding"
    else:
        arguments["train_sampling_strategy"] = "batch_rebalance"  # random steps, with less padding
        arguments["dataset_kwargs"] = {"skip_prepare_dataset": True}
    try:
        return (DPOConfig if plan.is_dpo else SFTConfig)(**arguments | plan.tuning.trainer)
    except (TypeError, ValueError) as error:
        raise SynthError(f"TRL refuses the trainer's arguments: {error}.") from error


def _join_rows(arguments: Any, plan: Plan, model: Any, rows: Any) -> bool:
    """Lay rows end to end if the setup, the loss and the model allow. Returns whether they do."""
    joins = bool(
        plan.setup.joins_rows
        and "seq_lengths" not in rows.column_names
        and not plan.tuning.trainer.keys() & _OTHER_LOSSES
        and can_join_rows(model)
    )
    if joins:
        attend_row_by_row()
        arguments.per_device_train_batch_size = plan.setup.batch_size
        arguments.gradient_accumulation_steps = 1
    return joins


def _set_duration(arguments: Any, plan: Plan, lengths: Any) -> None:
    tuning = plan.tuning
    epochs = tuning.tokens / int(lengths.sum()) if tuning.tokens else tuning.epochs
    # Rounded down: the first step of a warm-up learns nothing, and may be the only one.
    warmup = int(0.03 * epochs * len(lengths) / plan.setup.batch_size)
    for name, value in {"num_train_epochs": epochs, "warmup_steps": warmup}.items():
        setattr(arguments, name, tuning.trainer.get(name, value))


def _rows(path: Path, folder: Path) -> Any:
    read = Dataset.from_parquet if path.suffix == ".parquet" else Dataset.from_json
    # Under its own name, a path with brackets or stars in it would be taken for a pattern.
    rows = read(glob.escape(str(path)), cache_dir=str(folder / "rows"))
    if "attention_mask" not in rows.column_names:
        return rows
    return rows.map(_unpadded, remove_columns="attention_mask")


def _unpadded(row: dict[str, Any]) -> dict[str, Any]:
    return {name: row[name][: sum(row["attention_mask"])] for name in ("input_ids", "labels")}


def _step(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def _last_checkpoint(folder: Path) -> Path | None:
    """The newest complete checkpoint. One whose state file was cut short by a kill is deleted."""
    for checkpoint in sorted(folder.glob("checkpoint-*"), key=_step, reverse=True):
        try:
            json.loads((checkpoint / "trainer_state.json").read_bytes())
            return checkpoint
        except (OSError, ValueError):
            shutil.rmtree(checkpoint)
    return None


def main(plan_file: str) -> None:
    plan = Plan.model_validate_json(Path(plan_file).read_bytes())
    report = Reporter(plan.reports)
    try:
        _spread(plan_file, plan.setup.processes)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        fit(plan, report)
    except Exception as error:
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0]
        if "out of memory" in cause or "allocate memory" in cause:
            cause = "Training ran out of memory. Lower the micro-batch or the maximum length."
        elif not isinstance(error, SynthError):
            cause = f"Training failed ({type(error).__name__}: {cause})."
        report(error=cause)
        sys.exit(1)


def _end_with_parent() -> None:
    """The parent holds the other end of the standard input, and writes nothing to it."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _spread(plan_file: str, processes: int) -> None:
    """Become accelerate's launcher, if there are several processes, or GPUs to choose from."""
    gpus = torch.cuda.device_count()
    if _LAUNCHED not in os.environ and max(processes, gpus) > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus))))
        os.environ[_LAUNCHED] = "1"
        launcher = ["-m", "accelerate.commands.launch", f"--num_processes={processes}"]
        launcher += ["--num_machines=1", "--multi_gpu"] if processes > 1 else ["--num_machines=1"]
        launcher += [f"--gpu_ids={','.join(visible.split(',')[:processes]) or 'all'}"]
        launcher += [f"--main_process_port={_free_port()}", "-m", __spec__.name]
        os.execv(sys.executable, [sys.executable, *launcher, plan_file])


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


if __name__ == "__main__":
    main(sys.argv[1])
