"""Loads a tokenizer as `AutoTokenizer` would, without remote code and without torch."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError, require

# A lone tokenizer.json does not say which of its special tokens play these parts.
_USUAL_NAMES = {
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>"),
    "eos_token": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
    "pad_token": ("<pad>", "[PAD]"),
}
_WITHOUT_TORCH = f"""
import pickle, sys
sys.modules["torch"] = None
from {__name__} import _load
sys.stdout.buffer.write(pickle.dumps(_load(sys.argv[1])))
"""


def load_tokenizer(name_or_path: str | os.PathLike[str]) -> Any:
    """A fast transformers tokenizer for a hub name, folder, tokenizer.json or SentencePiece model.

    Its `backend_tokenizer` is the `tokenizers.Tokenizer`, with truncation and padding off.
    """
    name = os.path.expanduser(name_or_path)  # noqa: PTH111 (Path would drop a leading "./")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # "PyTorch was not found"
    require("transformers", "encode")
    if Path(name).is_file() or "torch" in sys.modules or not find_spec("torch"):
        loaded = _load(name)
    else:
        # AutoTokenizer imports torch wherever it is installed, for 5 s and 300 MB. Hiding torch
        # in this process would hide it from a later `train` too.
        child = subprocess.run(
            [sys.executable, "-P", "-c", _WITHOUT_TORCH, name], capture_output=True
        )
        loaded = _load(name) if child.returncode else pickle.loads(child.stdout)
    if isinstance(loaded, str):
        raise SynthError(
            f"Cannot load the tokenizer {name}: {loaded}. "
            "Give a hub name, a folder, a tokenizer.json or a SentencePiece model."
        )
    loaded.backend_tokenizer.no_truncation()
    loaded.backend_tokenizer.no_padding()
    return loaded


def _load(name: str) -> Any:
    """The tokenizer, or the cause of the failure as a string, which a child process can return."""
    path = Path(name)
    if not path.exists() and (name[:1] in "./" or path.suffix in (".json", ".model")):
        return "there is no such file or folder"
    configured = (path.parent / "tokenizer_config.json").is_file()
    try:
        if not path.is_file():
            return _from_repository(name)
        if configured and path.name in ("tokenizer.json", "tokenizer.model"):
            return _from_repository(str(path.parent))
        return _from_file(path)
    except Exception as error:  # the libraries raise many types, bare Exception among them
        return str(error).strip().partition("\n")[0].rstrip(".: ")


def _from_repository(name: str) -> Any:
    from transformers import AutoTokenizer, TokenizersBackend

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except ValueError:  # it wants remote code, but its vocabulary file may be a standard one
        tokenizer = None
    if not isinstance(tokenizer, TokenizersBackend):
        try:
            tokenizer = TokenizersBackend.from_pretrained(name)
        except ValueError:
            return "it holds neither a tokenizer.json nor a SentencePiece tokenizer.model"
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        return "its vocabulary file is missing"
    return tokenizer


def _from_file(path: Path) -> Any:
    from transformers import TokenizersBackend

    if path.suffix.lower() != ".json":
        original = require("sentencepiece", "encode").SentencePieceProcessor(str(path))
        with tempfile.TemporaryDirectory() as folder:
            shutil.copyfile(path, Path(folder, "tokenizer.model"))
            tokenizer = TokenizersBackend.from_pretrained(folder)
        text = original.decode(list(range(len(original)))[-5:])
        if tokenizer.encode(text, add_special_tokens=False) != original.encode(text):
            return "transformers would split text differently from this kind of SentencePiece model"
        return tokenizer
    tokenizer = TokenizersBackend(tokenizer_file=str(path))
    for part, names in _USUAL_NAMES.items():
        present = [name for name in names if name in tokenizer.added_tokens_encoder]
        setattr(tokenizer, part, next(iter(present), None))
    return tokenizer
