"""Topics: clusters of the requests' embeddings, named by their words or by the model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from synth.checks.rules.grounding import content_words
from synth.core.errors import require
from synth.core.records import Document, Example, Meta
from synth.curate.selection.vectors import RowVectors
from synth.io.runs.folder import RunWriter
from synth.llm.model import ModelChoice
from synth.llm.prompts import Prompts
from synth.llm.runner.budget import Budget
from synth.llm.runner.execute import execute
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work, parsed
from synth.text.languages import guess_language
from synth.text.replies import one_item

_TRAINED_ON, _READ, _SHOWN = 256, 300, 8  # rows of each topic
_ASSIGNED_AT_ONCE = 65_536
_NAMING_WORDS, _SHOWN_CHARS = 3, 200


class Topic(NamedTuple):
    words: str
    requests: list[str]  # a sample


def clusters(vectors: RowVectors, count: int, seed: int) -> NDArray[np.int64]:
    """Each row's cluster, by spherical k-means on a sample. None is empty."""
    faiss, rows = require("faiss", "embed"), len(vectors)
    chosen = np.random.default_rng(seed).choice(rows, min(rows, _TRAINED_ON * count), False)
    sample = vectors[np.sort(chosen)]
    options = {"spherical": True, "nredo": 5, "min_points_per_centroid": 1, "seed": seed % 2**31}
    means = faiss.Kmeans(sample.shape[1], min(count, rows), **options)
    means.train(sample)
    blocks = np.array_split(np.arange(rows), rows // _ASSIGNED_AT_ONCE + 1)
    nearest = np.concatenate([(vectors[block] @ means.centroids.T).argmax(1) for block in blocks])
    return np.unique(nearest, return_inverse=True)[1]


def describe(examples: Iterable[Example], labels: NDArray[np.int64], seed: int) -> list[Topic]:
    """Each cluster's sample of requests, and the words that are common in it and rare outside."""
    sizes = np.bincount(labels)
    is_read = np.random.default_rng(seed).random(len(labels)) * sizes[labels] < _READ
    requests: list[list[str]] = [[] for _ in sizes]
    for example, label, wanted in zip(examples, labels.tolist(), is_read.tolist(), strict=True):
        if wanted:
            requests[label].append(example.prompt[:_SHOWN_CHARS])
    counts = [Counter(word for text in own for word in _words(text)) for own in requests]
    overall, total = sum(counts, Counter[str]()), sum(map(len, requests))
    topics = []
    for own, words in zip(requests, counts, strict=True):
        ranked = sorted(words, key=lambda x: (-words[x] * log(total / overall[x]), x))
        topics.append(Topic(", ".join(ranked[:_NAMING_WORDS]), own[:: len(own) // _SHOWN + 1]))
    return topics


def _words(text: str) -> set[str]:
    return {x for x in content_words(text, guess_language(text)) if len(x) > 1 and x.isalpha()}


def named_by_model(
    topics: Sequence[Topic], run: RunWriter, model: ModelChoice, budget: Budget | None
) -> list[str]:
    """The model's name for each topic, or the topic's words where the reply is of no use."""
    names = [topic.words for topic in topics]

    async def name(number: int, work: Work) -> None:
        topic = topics[number]
        work.lang = guess_language(" ".join(topic.requests))
        reply = await work.ask("name", topic=topic, temperature=0, max_tokens=30)
        text = parsed(one_item(reply)).strip(".。").partition("\n")[0]
        work.keep(Document(id=str(number), text=text, meta=Meta(extra={"words": topic.words})))

    def keep(named: Any, step: RunWriter) -> None:
        names[int(named.id)] = named.text
        step.keep(named)

    job = Job("select", Prompts("select"), range(len(topics)), name, keep, kind="document")
    step = execute(job, run.path / "steps/topics", model, budget, update=True)
    run.manifest.usage = step.manifest.usage
    return names


def distinct(names: Iterable[str]) -> list[str]:
    seen, found = Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(f"{name} {seen[name]}".strip() if seen[name] > 1 or not name else name)
    return found
