import struct

import numpy as np
import pytest

import synth

pytestmark = pytest.mark.model
TOKENIZERS = {"HuggingFaceTB/SmolLM2-135M-Instruct": "<u2", "HuggingFaceTB/SmolLM3-3B": "<i4"}


@pytest.mark.parametrize(("name", "kind"), TOKENIZERS.items())
def test_each_document_is_one_indexed_sequence(name, kind, tmp_path):
    from transformers import AutoTokenizer

    texts = ["One two. " * 3000, "你好。", "Three."]
    synth.encode([{"text": x} for x in texts], tokenizer=name, file_format="megatron", out=tmp_path)
    index, tokenizer = (tmp_path / "data.idx").read_bytes(), AutoTokenizer.from_pretrained(name)
    code = 8 if kind == "<u2" else 4
    assert struct.unpack_from("<9sQBQQ", index) == (b"MMIDIDX\0\0", 1, code, 3, 4)
    numbers = struct.unpack("<3i3q4q", index[34:])
    assert numbers[6:] == (0, 1, 2, 3)
    for text, length, offset in zip(texts, numbers[:3], numbers[3:6], strict=True):
        ids = np.fromfile(tmp_path / "data.bin", kind, length, offset=offset).tolist()
        assert tokenizer.decode(ids) == text + tokenizer.eos_token


def test_chats_are_refused(tmp_path):
    rows, name = [{"prompt": "Q", "output": "A"}], next(iter(TOKENIZERS))
    with pytest.raises(synth.SynthError, match="no loss mask"):
        synth.encode(rows, tokenizer=name, file_format="megatron", out=tmp_path)
