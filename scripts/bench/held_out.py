"""A model's loss on encoded rows, for the training benchmarks."""

import pyarrow.parquet
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

BATCH_TOKENS = 768


def batches(rows):
    """Rows of like length, padded on the right, where no real token can see it."""
    rows = sorted(rows, key=lambda row: -len(row["input_ids"]))
    while rows:
        size = max(1, BATCH_TOKENS // len(rows[0]["input_ids"]))
        batch, rows = rows[:size], rows[size:]
        yield [
            pad_sequence([torch.tensor(row[key]) for row in batch], True, padding)
            for key, padding in (("input_ids", 0), ("labels", -100))
        ]


@torch.inference_mode()
def loss(model, encoded):
    """Nats per trained token of a `synth.encode` run."""
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    rows = pyarrow.parquet.read_table(encoded.path / "data.parquet").to_pylist()
    total = tokens = 0
    for ids, labels in batches(rows):
        trained = labels[:, 1:] != -100
        states = network.base_model(ids, use_cache=False).last_hidden_state[:, :-1][trained]
        total += cross_entropy(network.lm_head(states), labels[:, 1:][trained], reduction="sum")
        tokens += len(states)
    return float(total / tokens)
