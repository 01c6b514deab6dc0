"""Has Ollama cut text into words as the model's tokenizer does, as far as it can be made to.

It knows a tokenizer's rule by the hash of the pattern in its Split step. A tokenizer with GPT-2's
rule has no such step, and gets a default that cuts "I'm" into three. Qwen2's rule is mostly nearer.
A Split step that joins its matches again names that rule to Ollama, and changes no token elsewhere.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Regex, Tokenizer
from tokenizers import pre_tokenizers as steps

_QWEN2 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_DEFAULT = (
    r"[\p{P}\$\+<=>\^~\|]+",
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)",
    r"\p{N}+",
    r"[0-9][0-9][0-9]",
)


def name_nearest_rule(file: Path, rows: Sequence[Sequence[int]]) -> None:
    """Name Qwen2's rule in a tokenizer.json, if it gives more of these rows' tokens."""
    tokenizer = Tokenizer.from_file(str(file))
    own = json.loads(tokenizer.to_str())["pre_tokenizer"] or {}
    kinds = [step.get("type") for step in own.get("pretokenizers", [own])]
    if "ByteLevel" not in kinds or "Split" in kinds:
        return
    rule, texts = tokenizer.pre_tokenizer, tokenizer.decode_batch(rows, skip_special_tokens=False)

    def tokens() -> set[tuple[int, tuple[int, int]]]:
        encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
        return {(row, span) for row, one in enumerate(encodings) for span in one.offsets}

    def missed(*patterns: str) -> int:
        splits = [steps.Split(Regex(pattern), "isolated") for pattern in patterns]
        tokenizer.pre_tokenizer = steps.Sequence([*splits, steps.ByteLevel(False, use_regex=False)])
        return len(right - tokens())

    right = tokens()
    if missed(_QWEN2) < missed(*_DEFAULT):
        tokenizer.pre_tokenizer = steps.Sequence([steps.Split(Regex(_QWEN2), "contiguous"), rule])
        tokenizer.save(str(file))
