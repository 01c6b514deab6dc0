"""Which rows are compared by their embeddings, by what text, and at which cosine they repeat."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from synth.core.errors import SynthError
from synth.core.records import Example
from synth.text.embeddings import Embedder, Vectors
from synth.text.languages import guess_language, profile
from synth.text.repeats import setting_of
from synth.text.shared_text import SharedText

_NUMBER = re.compile(r"\d+")
_STRAY_SHARE = 0.02  # so few rows may be in a language that the model cannot read
_ENOUGH_ROWS = 50  # for their median cosine to be that of unrelated rows
_NARROWEST = 0.5  # rows that are closer still are mostly repeats, and not on a narrow subject
_DEITA = 0.9  # for vectors of an unknown model, if unrelated ones have a cosine of 0


class Meanings:
    """Embeds what each request of one input does not share with the others."""

    def __init__(self, examples: Iterable[Example], model: str) -> None:
        """Reads all of `examples`, and refuses a model that cannot read their language."""
        self._embedder = Embedder(model)
        self._shared, languages = SharedText(), Counter[str]()
        for request in map(_request, examples):
            self._shared.add(request)
            languages[guess_language(request)] += 1
        scales = self._embedder.scales
        for code, count in languages.items():
            if code not in scales and count > max(1, _STRAY_SHARE * languages.total()):
                raise SynthError(
                    f"The embedding model '{model}' cannot tell {profile(code).name} requests "
                    f"apart, and {count:,} rows have one. Leave out --embedding-model, as the "
                    "default reads English and Chinese."
                )
        self._scales = [scales[code] for code in languages if code in scales]

    def vectors(self, examples: Sequence[Example]) -> Vectors:
        return self._embedder([self._shared.split(_request(example))[1] for example in examples])

    def group(self, example: Example) -> int:
        """`group_of`, and the shared text. A row that the model cannot read has only its equals."""
        request = _request(example)
        is_read = guess_language(request) in self._embedder.scales
        shared = self._shared.split(request)[0] if is_read else [request]
        return hash((group_of(example), *shared))

    def threshold(self, sample: Vectors) -> float:
        """The model's cosine for a repeat, nearer to 1 as far as the rows are all closer."""
        is_enough = len(sample) >= _ENOUGH_ROWS
        spread = 1 - float(np.median(sample @ sample.T)) if is_enough else 2
        gaps = (
            (1 - scale.repeat) * min(1, max(_NARROWEST, spread / (1 - scale.unrelated)))
            for scale in self._scales
        )
        return 1 - min(gaps, default=0)


def threshold_without_model(sample: Vectors) -> float:
    """The cosine of a repeat, for an unknown model: ten times as near as unrelated rows are."""
    cosines = sample @ sample.T
    unrelated = np.median(cosines) if len(sample) >= _ENOUGH_ROWS else cosines.min()
    return 1 - (1 - _DEITA) * (1 - max(0, float(unrelated)))


def group_of(example: Example) -> int:
    """A hash of what embeddings miss: the numbers, language, media and system prompt."""
    request = _request(example)
    unseen = *setting_of(example), *example.said_by("system")
    return hash((numbers_in(request), guess_language(request), *unseen))


def numbers_in(text: str) -> frozenset[str]:
    return frozenset(_NUMBER.findall(text))


def _request(example: Example) -> str:
    return "\n".join(example.said_by("user"))
