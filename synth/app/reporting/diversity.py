"""How varied a sample of texts is, by Self-Instruct's measures and by distinct n-grams."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from synth.text.languages import guess_language, profile
from synth.text.words import tokens

QUERIES = 1000
COMPARED_TOKENS = 128  # the LCS is quadratic
_CLOSEST = 3
_OPENING_CHARS = 300


class _TaskWords(BaseModel):
    leading_verb: re.Pattern[str]


class Nearest(NamedTuple):
    scores: list[float]  # of each text asked about, with its nearest neighbour
    closest: list[tuple[float, str, str]]


def nearest_rouge(texts: Sequence[str]) -> Nearest:
    """Compares evenly spaced texts, at most `QUERIES`, with all the others."""
    ids: dict[str, int] = {}
    split = (tokens(text)[:COMPARED_TOKENS] or [text] for text in texts)
    packed = ["".join(chr(ids.setdefault(word, len(ids))) for word in words) for words in split]
    asked = np.linspace(0, len(texts) - 1, min(len(texts), QUERIES)).round().astype(int)
    # On token sequences, Indel similarity is the ROUGE-L F1.
    table = cdist([packed[i] for i in asked], packed, scorer=Indel.normalized_similarity)
    table[np.arange(len(asked)), asked] = -1
    scores = table.max(axis=1).astype(float).round(4).tolist()
    pairs = {
        (score, *sorted((texts[one], texts[other])))
        for score, one, other in zip(scores, asked, table.argmax(axis=1), strict=True)
    }
    return Nearest(scores, sorted(pairs, reverse=True)[:_CLOSEST])


def distinct_ngrams(texts: Sequence[str], sizes: Sequence[int] = (1, 2, 3, 4)) -> list[float]:
    """For each size, the share of n-grams that are distinct."""
    split, shares = [tokens(text) for text in texts], []
    for size in sizes:
        found: set[int] = set()
        for words in split:
            found.update(map(hash, zip(*(words[i:] for i in range(size)), strict=False)))
        shares.append(len(found) / max(sum(max(len(words) - size + 1, 0) for words in split), 1))
    return shares


def leading_verbs(prompts: Sequence[str]) -> Counter[str]:
    """Prompts without a known verb or question word are counted under the empty string."""
    verbs = Counter[str]()
    for prompt in prompts:
        opening = prompt.lstrip()[:_OPENING_CHARS]
        wording = profile(guess_language(opening)).topic("report", _TaskWords)
        found = wording.leading_verb.search(opening)
        verbs[found[1].lower() if found else ""] += 1
    return verbs
