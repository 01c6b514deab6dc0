"""Has Megatron's own reader give back what `synth encode --file-format megatron` wrote.

pip install --no-deps --target DIR megatron-core
PYTHONPATH=DIR python scripts/check_megatron.py DOCUMENTS [TOKENIZER...]
"""

import importlib.util
import sys
import tempfile
import types
from pathlib import Path

from transformers import AutoTokenizer

import synth

TOKENIZERS = ["HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM3-3B"]  # 16 and 32 bits


def reader():
    """The packages above it would import all of Megatron, which needs CUDA's libraries."""
    (root,) = importlib.util.find_spec("megatron").submodule_search_locations
    for name in ("core", "core.datasets"):
        package = sys.modules[f"megatron.{name}"] = types.ModuleType(name)
        package.__path__ = [str(Path(root, *name.split(".")))]
    sys.modules["megatron.core.utils"] = types.SimpleNamespace(log_single_rank=lambda *_: None)
    return importlib.import_module("megatron.core.datasets.indexed_dataset").IndexedDataset


def main(source, *names):
    texts, dataset = [document.text for document in synth.read_documents(source)], reader()
    for name in names or TOKENIZERS:
        tokenizer = AutoTokenizer.from_pretrained(name)
        with tempfile.TemporaryDirectory() as out:
            synth.encode(source, tokenizer=name, file_format="megatron", out=out)
            read = dataset(f"{out}/data")
            assert list(read.document_indices) == list(range(len(texts) + 1))
            for at, text in enumerate(texts):
                assert read[at].tolist() == [*tokenizer(text).input_ids, tokenizer.eos_token_id]
            print(
                f"{name}: {len(read):,} documents, {read.sequence_lengths.sum():,} ids, all equal"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
