"""The files go to real trainers unchanged."""

import math

import datasets
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

pytestmark = pytest.mark.model
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = [["Name a colour.", "Blue."], ["2+2?\n\n1. Add", "Four.", "And 3?", "Seven."]]
SETTINGS = {"max_steps": 1, "use_cpu": True, "report_to": "none", "save_strategy": "no"}


@pytest.fixture(scope="module")
def model():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    model.requires_grad_(False).model.norm.requires_grad_(True)  # a quick backward pass
    return model


def test_ids_equal_apply_chat_template(encoded):
    chat = [
        {"role": r, "content": text}
        for r, text in zip(["user", "assistant"] * 2, CHATS[1], strict=True)
    ]
    expected = AutoTokenizer.from_pretrained(MODEL).apply_chat_template(chat)["input_ids"]
    assert encoded(chat, tokenizer=MODEL).rows[0]["input_ids"] == expected


def test_every_layout_trains_with_the_loss_of_its_parts(encoded, model, tmp_path):
    import torch
    from trl import SFTConfig, SFTTrainer

    total = count = 0
    for row in encoded(*CHATS, tokenizer=MODEL).rows:
        labels = sum(label != -100 for label in row["labels"])
        loss = model(torch.tensor([row["input_ids"]]), labels=torch.tensor([row["labels"]])).loss
        total, count = total + loss.item() * labels, count + labels

    def loss(trainer, **options):
        run = encoded(*CHATS, tokenizer=MODEL, max_length=128, **options)
        assert len(run.rows) == (1 if options.get("pack") else 2)
        rows = datasets.Dataset.from_parquet(str(run.path / "data.parquet"), cache_dir=tmp_path)
        common = {"output_dir": tmp_path / "model", "learning_rate": 0, **SETTINGS}
        if trainer is Trainer:
            args = TrainingArguments(**common)
        else:
            args = SFTConfig(max_length=None, bf16=False, gradient_checkpointing=False, **common)
        return trainer(model=model, args=args, train_dataset=rows).train().training_loss

    losses = {
        "Trainer, padded": loss(Trainer, pad=True),
        "Trainer, packed": loss(Trainer, pack=True, pad=True),
        "SFTTrainer, plain": loss(SFTTrainer),
        "SFTTrainer, packed": loss(SFTTrainer, pack=True),
    }
    assert math.isfinite(total)
    assert losses == pytest.approx(dict.fromkeys(losses, total / count), rel=1e-3)
