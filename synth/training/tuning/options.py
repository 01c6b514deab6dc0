"""How to fine-tune, and the plan that the training process is handed."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from synth.core.options import Options

PASS_TOKENS = 1024  # in one pass of joined rows, unless one row is longer
JOINED_LOGITS = 1 << 28  # the most that such a pass may hold at once
SIDES = ("chosen", "rejected")  # of a preference pair
FloatType = Literal["float32", "bfloat16", "float16"]
# The rows are final, and the rest has a flag of its own or would publish the model or a key.
_NOT_FOR_TRAINER = {
    *("dataset_kwargs", "max_length", "packing", "assistant_only_loss", "completion_only_loss"),
    *("chat_template_path", "eos_token", "output_dir", "push_to_hub", "hub_token"),
    *("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps"),
    *("fsdp", "deepspeed"),
}


class Tuning(Options):
    """How a model is fine-tuned."""

    full: bool | Literal["auto"] = False
    """train every weight, not a LoRA adapter; a recipe's 'auto' does for a model of up to 1B"""
    lora_rank: int = Field(16, ge=1, le=1024)
    """the rank of the adapter on every linear layer; alpha is twice this"""
    epochs: float = Field(3, gt=0, le=1000)
    """passes over the data"""
    tokens: int | None = Field(None, ge=1)
    """in place of epochs: train on about this many tokens, masked or not, repeating the data"""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """the peak of a cosine schedule (default: by the method, and the size of the model)"""
    batch_size: int = Field(8, ge=1)
    """rows in one optimiser step, over all processes; the default grows to a multiple of them"""
    micro_batch: int = Field(4, ge=1)
    """the most rows in memory at once, on average; fewer are taken if memory is short"""
    processes: int | None = Field(None, ge=1, le=64)
    """copies of the model trained in step through accelerate (default: one per GPU)"""
    checkpoint_minutes: float = Field(5, ge=0)
    """the time between checkpoints; Ctrl-C saves one too"""
    trainer: dict[str, Any] = Field(default_factory=dict)
    """more arguments for TRL's SFTConfig or DPOConfig, such as weight_decay=0.1"""

    @field_validator("trainer")
    @classmethod
    def _leaves_rows_alone(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        if taken := arguments.keys() & _NOT_FOR_TRAINER:
            raise ValueError(f"'{min(taken)}' cannot be set here")
        return arguments

    def essentials(self) -> dict[str, Any]:
        """The settings that shape the weights. The others may change on a resume."""
        shaping = Tuning.model_fields.keys() - {"micro_batch", "processes", "checkpoint_minutes"}
        return self.model_dump(include=shaping)


class Setup(BaseModel):
    """A `Tuning` made definite for one student on one machine."""

    full: bool
    learning_rate: float
    batch_size: int
    micro_batch: int
    processes: int
    compute_type: FloatType
    weight_type: FloatType
    recomputes: bool  # activations are computed again for the backward pass, and not kept
    joins_rows: bool  # a step's rows lie end to end, if the model allows


class Plan(BaseModel):
    """All that the training process needs to know."""

    model: str
    tokenizer: str
    chat_template: str | None  # None keeps the tokenizer's own
    template_vars: dict[str, Any]
    stop_token_ids: list[int]
    longest: int  # tokens in a row
    data: Path
    held_out: Path | None
    folder: Path  # for checkpoints, and the results until they are moved out
    seed: int
    is_dpo: bool = False  # then each row is a pair
    tuning: Tuning
    setup: Setup

    @property
    def reports(self) -> Path:
        return self.folder / "reports"

    @property
    def stop_file(self) -> Path:
        """Creating it asks all processes to save and exit. A signal would not reach them all."""
        return self.folder / "stop"
