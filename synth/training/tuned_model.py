"""Loads the model to be tuned, sets its chat template and stop tokens, and saves the result."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from synth.files.tokenizers import load_tokenizer
from synth.llm.weights import overflows_in_float16
from synth.training.tuning import Plan


def working_dtype(model_type: str) -> Any:
    """The type to compute in: bfloat16 only in hardware, as emulation is several times slower."""
    if torch.cuda.is_available():
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.float32 if overflows_in_float16(model_type) else torch.float16
    native = not torch.accelerator.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class TunedModel:
    def __init__(self, plan: Plan) -> None:
        self._tuning = plan.tuning
        config = AutoConfig.from_pretrained(plan.model, trust_remote_code=False)
        self._stored_dtype = config.dtype or torch.float32
        # Small updates vanish in 16 bits, so whatever is trained is held in 32.
        dtype = torch.float32 if plan.tuning.full else working_dtype(config.model_type)
        torch.manual_seed(plan.seed)  # for the adapter and any new embeddings
        model = self.model = AutoModelForCausalLM.from_pretrained(
            plan.model, dtype=dtype, trust_remote_code=False
        )
        tokenizer = self.tokenizer = load_tokenizer(plan.tokenizer)
        if len(tokenizer) > model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(len(tokenizer))

        known = model.generation_config.eos_token_id
        known = [known] if isinstance(known, int) else known or []
        stops = plan.stop_token_ids
        self.new_stops = [id for id in stops if id not in (*known, tokenizer.eos_token_id)]
        self._new_tokens = [
            *self.new_stops,
            *range(len(load_tokenizer(plan.model)), len(tokenizer)),
        ]
        if plan.chat_template is not None:
            tokenizer.chat_template = plan.chat_template or None
        if stops and tokenizer.eos_token_id not in stops:
            tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
            tokenizer.eos_token = tokenizer.convert_ids_to_tokens(stops[0])
        model.generation_config.eos_token_id = list(dict.fromkeys([*stops, *known])) or None

    def trainable(self) -> Any:
        """The model, or a LoRA adapter on it that also trains new tokens' embeddings.

        An adapter alone cannot learn to write a token whose embedding was never trained.
        """
        if self._tuning.full:
            return self.model
        head = self.model.get_output_embeddings()
        ends = (self.model.get_input_embeddings(), head)
        names = [name for name, module in self.model.named_modules() if module in ends]
        new = sorted(set(self._new_tokens))
        lora = LoraConfig(
            r=self._tuning.lora_rank,
            lora_alpha=2 * self._tuning.lora_rank,
            target_modules="all-linear",
            trainable_token_indices=dict.fromkeys(names, new) if new else None,
            task_type="CAUSAL_LM",
        )
        adapted = get_peft_model(self.model, lora)
        # TRL reads the head's bias, which PEFT's wrapper for trained tokens does not pass on.
        self.model.get_output_embeddings().bias = head.bias
        return adapted

    def save(self, folder: Path) -> None:
        self.model.config.get_text_config().use_cache = True  # the trainer turns it off
        self.model.to(self._stored_dtype).save_pretrained(folder)
        # Named templates would go into a subfolder.
        named = isinstance(self.tokenizer.chat_template, dict)
        self.tokenizer.save_pretrained(folder, save_jinja_files=not named)
