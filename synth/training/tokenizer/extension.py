"""Learns new pieces on top of a tokenizer's own, so that its old pieces keep their ids.

Merges start from the old segmentation and rank after the old merges. So each one fires, which
merges taken from a separately trained tokenizer often do not.
"""

import heapq
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import regex
from tokenizers import AddedToken, Tokenizer

from synth.core.errors import SynthError
from synth.training.tokenizer.corpus import count_words
from synth.training.tokenizer.merges import Merge, learn_merges

_LETTERS = regex.compile(r"▁?[\p{L}\p{M}]+|\S")  # keeps digits and punctuation out of new pieces
_DIGITS = re.compile("Ġ?[0-9]{2,}|Ġ[0-9]")
_HAN = re.compile("[\u3400-\u9fff]{2,}")
_UNKNOWN_COST = 20  # in tokens: losing a character is worse than spelling it in bytes


def extended(base: Any, passages: list[str], size: int, min_frequency: int) -> Any:
    """A copy of a `tokenizers.Tokenizer` with up to `size` more pieces."""
    spec = json.loads(base.to_str())
    model = spec["model"]
    kind, prefix = model["type"], model.get("continuing_subword_prefix") or ""
    if kind == "WordLevel" or (kind == "BPE" and (prefix or model["end_of_word_suffix"])):
        raise SynthError(
            "Only WordPiece, Unigram and BPE without word-end marks can be extended. "
            "Make a new tokenizer with 'synth tokenizer train'."
        )
    words = count_words(base, passages)
    if kind != "WordPiece" and '"ByteLevel"' not in json.dumps(spec["pre_tokenizer"]):
        words = _cut(words, _LETTERS)
    # A model has learned its arithmetic on the old way of cutting numbers.
    words = Counter({word: count for word, count in words.items() if not _DIGITS.fullmatch(word)})
    old = base.get_vocab()
    characters = _missing(words, old, prefix, model.get("byte_fallback", False), min_frequency)
    spelled = _with_merges(base, characters).model
    unknown = model.get("unk_token") or ""
    segmented = (([token.value for token in spelled.tokenize(w)], n) for w, n in words.items())
    known = old.keys() | {character.piece for character in characters}
    # A word that still has unknown or byte pieces is no material for merges.
    usable = (
        (symbols, count)
        for symbols, count in segmented
        if all(x in known and x != unknown and not x.startswith("<0x") for x in symbols)
    )
    streams = [characters, learn_merges(usable, prefix=prefix, min_frequency=min_frequency)]
    whole: set[str] = set()
    if kind == "WordPiece" and "一二" not in count_words(base, ["一二"]):
        streams.append(_han_words(passages, min_frequency, whole))
    chosen, new = [], set[str]()
    # A character scores at least as high as any merge of it, so it is always chosen before.
    for merge in heapq.merge(*streams, key=lambda merge: -merge.score):
        chosen.append(merge)
        new |= {merge.piece} - old.keys()
        if len(new) == size:
            break
    total = sum(count * len(word) for word, count in words.items())
    tokenizer = _with_merges(base, chosen, total)
    tokenizer.add_tokens([AddedToken(x, normalized=False) for x in sorted(whole & new)])
    return tokenizer


def _cut(words: Counter[str], pattern: Any) -> Counter[str]:
    parts: Counter[str] = Counter()
    for word, count in words.items():
        for part in pattern.findall(word):
            parts[part] += count
    return parts


def _missing(
    words: Counter[str], known: dict[str, int], prefix: str, as_bytes: bool, min_frequency: int
) -> list[Merge]:
    """The characters that have no piece, scored by the tokens that one would save."""
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for symbol in [word[0], *(prefix + x for x in word[1:])] if prefix else word:
            if symbol not in known:
                counts[symbol] += count
    found = [
        Merge("", "", x, n, n * (max(len(x.encode()) - 1, 1) if as_bytes else _UNKNOWN_COST))
        for x, n in counts.items()
        if n >= min_frequency or not as_bytes
    ]
    return sorted(found, key=lambda character: -character.score)


def _han_words(passages: list[str], min_frequency: int, seen: set[str]) -> Iterator[Merge]:
    """Merges of Han characters. They join `seen`, to be matched before BERT splits them apart."""
    for merge in learn_merges(_cut(Counter(passages), _HAN).items(), min_frequency=min_frequency):
        seen.add(merge.piece)
        yield merge


def _with_merges(base: Any, merges: Iterable[Merge], total: int = 10**9) -> Any:
    spec = json.loads(base.to_str())
    model = spec["model"]
    # Added tokens that lie outside the model would be renumbered to follow it.
    added = {token["content"]: token["id"] for token in spec["added_tokens"]}
    if model["type"] == "Unigram":
        scores = dict(model["vocab"])
        outside = [token for token, number in added.items() if number >= len(model["vocab"])]
        model["vocab"] += [(token, min(scores.values())) for token in outside]
        for left, right, piece, frequency, _ in merges:
            if piece not in scores and piece not in added:
                # A piece is used only if it is likelier than its parts together.
                parts = scores.get(left, -math.inf) + scores.get(right, -math.inf)
                scores[piece] = max(math.log(frequency / total), parts + 0.1)
                model["vocab"].append((piece, scores[piece]))
    else:
        ids = model["vocab"] = model["vocab"] | added
        last = max(ids.values())
        for merge in merges:
            if merge.piece not in ids:
                ids[merge.piece] = last = last + 1
            if merge.left and "merges" in model:
                model["merges"].append((merge.left, merge.right))
    return Tokenizer.from_str(json.dumps(spec))
