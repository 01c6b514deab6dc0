import json
from itertools import count

import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import TokenizersBackend

import synth
from synth.io import tokenizers

TEXT = ["Hello there, what is two plus two? It is four.\n\nuser assistant system 你好"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small byte-level tokenizer whose pad token is its EOS."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    special = ["<s>", "<|im_start|>", "<|im_end|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet)
    backend.train_from_iterator(TEXT, trainer)
    folder = tmp_path_factory.mktemp("tiny")
    TokenizersBackend(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template="{{ bos_token }}" + CHATML,
    ).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def _load_in_this_process(monkeypatch):
    """A child process that hides torch would cost each test two seconds."""
    monkeypatch.setattr(tokenizers, "find_spec", lambda name: None)


@pytest.fixture
def jsonl(tmp_path):
    """Writes rows to a new file. A list is a chat: of messages, or of alternating texts."""
    numbers = count()

    def row(given):
        if not isinstance(given, list):
            return given
        roles = ("user", "assistant")
        turns = [
            {"role": roles[i % 2], "content": turn} if isinstance(turn, str) else turn
            for i, turn in enumerate(given)
        ]
        return {"messages": turns}

    def write(*rows):
        path = tmp_path / f"input{next(numbers)}.jsonl"
        path.write_text("".join(json.dumps(row(one)) + "\n" for one in rows), encoding="utf-8")
        return path

    return write


@pytest.fixture
def encoded(tmp_path, tiny, jsonl):
    """Encodes rows. The run gains `rows`, `stats`, and `shown`: samples with ⟦trained⟧ text."""
    numbers = count()

    def encode(*rows, template=None, **options):
        out = tmp_path / f"run{next(numbers)}"
        if template:
            options["chat_template"] = out.with_suffix(".jinja")
            options["chat_template"].write_text(template, encoding="utf-8")
        run = synth.encode(jsonl(*rows), out=out, **{"tokenizer": tiny} | options)
        run.stats = run.manifest.stats
        run.rows = pq.read_table(out / "data.parquet").to_pylist()
        run.shown = [
            "".join(f"⟦{text}⟧" if trained else text for text, trained in sample)
            for sample in run.stats["samples"]
        ]
        return run

    return encode
