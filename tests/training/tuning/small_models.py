"""Model folders for tests, made without the hub: a config, a byte tokenizer, and maybe weights."""

import json

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CHATML = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nBe {{ mood or 'kind' }}.<|im_end|>\n"
    "{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TINY = {
    "vocab_size": 264,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
}


def llama(hidden, inner, layers, heads, kv_heads, vocabulary, **more):
    sizes = {"hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": layers}
    sizes |= {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
    return {"model_type": "llama", "vocab_size": vocabulary, **sizes, **more}


OF_135M = llama(576, 1536, 30, 9, 3, 49152, tie_word_embeddings=True)
OF_600M = llama(1024, 3072, 36, 16, 8, 150000, tie_word_embeddings=True)
OF_7B = llama(3584, 18944, 28, 28, 4, 152064)
OF_70B = llama(8192, 28672, 80, 64, 8, 128256)


def byte_tokenizer(template=CHATML, more=()):
    from transformers import TokenizersBackend

    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    special = ["<pad>", "<|im_start|>", "<|im_end|>", *more]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        [], trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet)
    )
    return TokenizersBackend(
        tokenizer_object=backend, eos_token="<|im_end|>", pad_token="<pad>", chat_template=template
    )


def without_weights(folder, config):
    byte_tokenizer().save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").touch()
    return folder


def with_weights(folder, config, kind="AutoModelForCausalLM"):
    """Random ones, in bfloat16."""
    import transformers

    transformers.set_seed(0)
    getattr(transformers, kind).from_config(config, dtype="bfloat16").save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return folder
