"""The entailment model, on tiny random weights."""

import copy

import pytest

from synth.checks.entailment import _computing_in_float32


@pytest.mark.parametrize("family", ["bert", "bart"])  # BART's layers share the table of words
def test_a_table_of_words_in_16_bits_gives_the_scores_of_float32(family):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"vocab_size": 50, "hidden_size": 48, "num_hidden_layers": 1, "decoder_layers": 1}
    config = transformers.AutoConfig.for_model(family, **sizes)
    stored = transformers.AutoModelForSequenceClassification.from_config(config).half().eval()
    wide, lean = copy.deepcopy(stored).float(), _computing_in_float32(stored)
    ids = torch.tensor([[0, 7, 31, 2]])
    assert lean.get_input_embeddings().weight.dtype == torch.float16
    assert torch.equal(lean(ids).logits, wide(ids).logits)
