import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from synth.llm.backends.local_attention import decoding_groups  # noqa: E402
from synth.llm.backends.local_forward import PACKABLE, choose_forward  # noqa: E402
from synth.llm.weights import weights_identity  # noqa: E402


def tiny_model(kind):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    more = {
        "gemma3_text": {"sliding_window": 5},
        "mistral": {"sliding_window": 5},
        "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    }.get(kind, {})
    tokens = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes | heads | tokens | more)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize("kind", [*sorted(PACKABLE), "gemma2"])
def test_batched_logits_equal_the_plain_model(kind):
    plain = tiny_model(kind)
    forward = choose_forward(copy.deepcopy(plain))
    prefix = list(range(3, 15))
    prompts = [[*prefix, 20, 21], [*prefix, 30], [40, 41, 42], [*prefix, 30], [*prefix[:6], 9]]
    batch = []
    for step in range(8):
        if prompts:
            batch.append(forward.start(prompts.pop(0)))
        for row, logits in zip(batch, forward(batch), strict=True):
            expected = plain(torch.tensor([row.tokens])).logits[0, -1]
            torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
            row.tokens.append(5 + step)
        if step in (2, 5):
            forward.finish(batch.pop(0))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("kind", ["llama", "granite", "gemma3_text"])
def test_rows_that_share_a_long_prefix_attend_to_it_together(kind, dtype, tolerance):
    plain = tiny_model(kind).to(dtype)
    for layer in plain.model.layers:  # else attention is nearly even, and any weights would do
        layer.self_attn.q_proj.weight.data *= 30
    forward = choose_forward(copy.deepcopy(plain))
    prefix = torch.randint(3, 50, (300,)).tolist()
    batch = []
    for prompt in ([*prefix, 4], [*prefix, 5, 6], prefix[:140], [7, 8], [*prefix, 4]):
        batch.append(forward.start(list(prompt)))
        for row, logits in zip(batch, forward(batch), strict=True):
            expected = plain(torch.tensor([row.tokens])).logits[0, -1]
            torch.testing.assert_close(logits, expected, atol=tolerance, rtol=tolerance)
            row.tokens.append(9)
    assert max(len(group.rows) for group in decoding_groups(batch)) >= 3


def test_a_shared_prefix_is_computed_once():
    forward = choose_forward(tiny_model("llama"))
    for n in range(20):
        row = forward.start([*range(3, 13), 20 + n, 49] if n % 2 else [*range(30, 45), n])
        assert row.computed >= 10 * (n > 1)
        forward([row])
        forward.finish(row)


def test_a_folder_is_identified_by_its_weights(tmp_path):
    model = tiny_model("llama")
    model.save_pretrained(tmp_path)
    before = weights_identity(str(tmp_path), {})
    assert weights_identity(str(tmp_path), {}) == before
    model.model.layers[1].self_attn.q_proj.weight.data += 1
    model.save_pretrained(tmp_path)
    assert weights_identity(str(tmp_path), {}) != before


def test_one_sequences_image_does_not_shift_anothers_positions():
    text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 50}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.3}
    text |= {"rope_parameters": {"rope_type": "default", "mrope_section": [4, 2, 2]}}
    vision = {"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2, "patch_size": 2}
    config = transformers.Qwen2VLConfig(text_config=text, vision_config=vision, image_token_id=9)
    torch.manual_seed(0)
    plain = transformers.Qwen2VLForConditionalGeneration(config).eval()
    forward = choose_forward(copy.deepcopy(plain))
    pictured, bare = forward.start([3, *[9] * 9, 4]), forward.start([3, 4, 5])
    image = {"pixel_values": torch.randn(36, 24), "image_grid_thw": torch.tensor([[1, 6, 6]])}

    def image_inputs():
        return image | {"mm_token_type_ids": (torch.tensor([pictured.tokens]) == 9).long()}

    pictured.image_inputs = transformers.BatchFeature(image_inputs())
    for token in (5, 6, 7):
        expected = [
            plain(torch.tensor([pictured.tokens]), **image_inputs()).logits[0, -1],
            plain(torch.tensor([bare.tokens])).logits[0, -1],
        ]
        logits = forward([pictured, bare])
        torch.testing.assert_close(logits, torch.stack(expected), atol=1e-4, rtol=1e-4)
        pictured.tokens.append(token)
        bare.tokens.append(token)
