"""How well a tokenizer fits a text."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Fit:
    tokens_per_character: float
    unknown_rate: float  # of tokens
    round_trip: float  # the share of passages that decode to exactly what they were

    def figures(self) -> tuple[str, str, str]:
        density = f"{self.tokens_per_character:.3f}"
        return density, f"{self.unknown_rate:.2%}", f"{self.round_trip:.1%}"

    def __str__(self) -> str:
        sentence = "{} tokens per character, {} unknown, {} of passages decode exactly"
        return sentence.format(*self.figures())


def measure(tokenizer: Any, passages: list[str]) -> Fit:
    model = json.loads(tokenizer.to_str())["model"]
    unknown = model.get("unk_id", tokenizer.token_to_id(model.get("unk_token") or ""))
    tokens = unknowns = exact = 0
    for start in range(0, len(passages), 1000):
        batch = passages[start : start + 1000]
        rows = [row.ids for row in tokenizer.encode_batch_fast(batch, add_special_tokens=False)]
        decoded = tokenizer.decode_batch(rows, skip_special_tokens=False)
        tokens += sum(map(len, rows))
        unknowns += sum(row.count(unknown) for row in rows)
        exact += sum(map(str.__eq__, batch, decoded))
    return Fit(tokens / sum(map(len, passages)), unknowns / max(tokens, 1), exact / len(passages))


def evenly_spaced(passages: list[str]) -> list[str]:
    """At most 1,000 evenly spaced passages, which is enough for a summary's figures."""
    return passages[:: len(passages) // 1000 + 1]
