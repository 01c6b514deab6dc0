"""`synth select`: the best N examples, with diversity and balance, beside a random N."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from synth.core.command import as_function
from synth.core.errors import SynthError, require
from synth.core.options import Columns, Incidental, Input, Location, Seed, as_list
from synth.core.records import Example, Reject, digest
from synth.curate.selection import baseline
from synth.curate.selection import topics as topic_model
from synth.curate.selection.choosing import Places, choose
from synth.curate.selection.measures import LENGTH, RANDOM, Measures
from synth.curate.selection.vectors import RowVectors, embed
from synth.io.examples.example_reader import read_examples
from synth.io.runs.folder import RunWriter
from synth.io.runs.held import Held, ReadOnce, Shelf
from synth.io.runs.stage import Stage
from synth.llm.model import ModelChoice
from synth.llm.runner.budget import Budget
from synth.text.embeddings import DEFAULT_EMBEDDER
from synth.text.meanings import Meanings, threshold_without_model
from synth.text.vector_pool import BLOCK, Match, VectorPool

TOPIC = "topic"
_USUAL_TOPICS = 20
_VECTORS_VERSION = 2  # a folder's vectors are made anew when this changes


class Select(Stage):
    """Keep the best N examples by a score, and leave the rest unused.

    Ties are broken at random. The summary sets the choice beside a random one.
    """

    example = "runs/scored --n 1000 --diverse --out runs/best"

    source: Input
    n: int = Field(ge=1)
    """rows to keep"""
    by: str | Sequence[str] = "score"
    """the column to rank by, or length or random; several are multiplied"""
    lowest: bool = False
    """take the lowest, as for a loss"""
    balance: str | Sequence[str] = ()
    """equal rows for each value of these columns, or each topic (downloads a model)"""
    topics: int | None = Field(None, ge=2)
    """how many to find, if no column is called topic (default: 20)"""
    name_topics: bool = False
    """have the model name them"""
    diverse: bool = False
    """pass over a request that means the same as a chosen one (downloads a model)"""
    similarity: float | None = Field(None, gt=0, le=1)
    """the cosine at which it does (default: set from the model and the rows)"""
    embedding_model: str = DEFAULT_EMBEDDER
    """a hub name or a folder"""
    vectors: Location | None = None
    """a .npy file with your own embedding of each row"""
    seed: Seed = 0
    model: ModelChoice = None
    budget: Incidental[Budget | None] = None
    columns: Columns = None

    def spends(self) -> bool:
        return self.name_topics

    def write(self, run: RunWriter) -> None:
        run.manifest.hashes = self.input_hashes()
        with ReadOnce(read_examples(self.source, self.columns), run.path) as rows:
            self._select(rows, run)

    def _select(self, rows: ReadOnce[Example], run: RunWriter) -> None:
        meanings = cache(lambda: Meanings(rows.readable(), self.embedding_model))
        balance, seed = as_list(self.balance), self.seed % 2**63
        by, with_numbers = as_list(self.by), self.diverse and bool(self.vectors)
        measures = Measures(by, balance, with_numbers)
        measures.read(rows.readable())
        scores, finds_topics = _scores(measures), self._finds_topics(measures, balance)
        groups, names = np.array(measures.groups), list(measures.names)
        if self.diverse or finds_topics:
            table = self._vectors(rows.readable(), len(scores), meanings, run)
        if finds_topics:
            groups = topic_model.clusters(table, self.topics or _USUAL_TOPICS, seed)
            found = topic_model.describe(rows.readable(), groups, seed)
            names = [topic.words for topic in found]
            if self.name_topics:
                names = topic_model.named_by_model(found, run, self.model, self.budget)
            names = topic_model.distinct(names)
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(scores)))
        ranking = shuffled[np.argsort(scores[shuffled] * (1 if self.lowest else -1), kind="stable")]
        repeats: dict[int, Match] = {}
        admit = None
        if self.diverse:
            usual = threshold_without_model if self.vectors else meanings().threshold
            run.manifest.stats["similarity"] = similarity = self.similarity or usual(table.sample())
            own = measures.numbers if self.vectors else map(meanings().group, rows.readable())
            kinds = np.fromiter(own, np.int64)
            admit = partial(_admit, VectorPool(similarity), table, kinds, repeats)
        chosen = choose(ranking, groups, self.n, admit)
        labels = (names[group] for group in groups) if finds_topics else None
        with Shelf(run.path) as later:
            _write(rows.held(run.reject), chosen, scores, repeats, labels, run, later)
        sets = {"all": shuffled, "chosen": chosen, "random": shuffled[: len(chosen)]}
        run.manifest.stats |= baseline.figures(sets, measures, groups, names if balance else [])
        run.manifest.notes += baseline.notes(run.manifest.stats, self.n)

    def _finds_topics(self, measures: Measures, balance: list[str]) -> bool:
        """Whether topics are to be found by clustering. Refuses options that depend on that."""
        finds = TOPIC in map(str.lower, balance) and bool(self.topics or not measures.has(TOPIC))
        if (self.topics or self.name_topics) and not finds:
            raise SynthError("--topics and --name-topics need --balance topic. Give both.")
        if finds and balance[1:]:
            raise SynthError("Topics that Synth finds are balanced alone. Give only that.")
        if self.vectors and not (self.diverse or finds):
            raise SynthError("--vectors is for --diverse and --balance topic. Add one.")
        measures.refuse_missing("--balance", () if finds else balance, "source", TOPIC)
        return finds

    def _vectors(
        self,
        examples: Iterator[Example],
        rows: int,
        meanings: Callable[[], Meanings],
        run: RunWriter,
    ) -> RowVectors:
        require("faiss", "embed")
        made_from = [run.manifest.hashes["source"], self.columns, self.embedding_model]
        key = digest([*made_from, _VECTORS_VERSION])
        file = self.vectors or embed(examples, rows, meanings, run, key)
        return RowVectors(Path(file), rows)


select = as_function(Select, "select")


def _scores(measures: Measures) -> NDArray[np.float64]:
    scores = np.array(measures.scores)
    if not len(scores):
        raise SynthError("The input has no readable example. Check it.")
    if measures.by == ["score"] and not measures.has("score"):
        raise SynthError(
            "No row has a score. Get one with 'synth filter --judge --min-score 1', "
            "or give --by COLUMN, --by length or --by random."
        )
    measures.refuse_missing("--by", measures.by, LENGTH, RANDOM)
    if np.isnan(scores).all():
        raise SynthError(f"No row has a number in {' and '.join(measures.by)}. Use another --by.")
    return scores


def _admit(
    pool: VectorPool, table: RowVectors, groups: Places, repeats: dict[int, Match], rows: Places
) -> NDArray[np.bool_]:
    """Which of `rows` repeat no chosen row. The others are added to `repeats`."""
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        matches = pool.admit(table[block], groups[block], block.tolist())
        repeats |= {at: match for at, match in zip(block.tolist(), matches, strict=True) if match}
    return np.array([at not in repeats for at in rows.tolist()])


def _write(
    rows: Iterator[Held],
    chosen: Places,
    scores: NDArray[np.float64],
    repeats: dict[int, Match],
    topics: Iterator[str] | None,
    run: RunWriter,
    later: Shelf,
) -> None:
    """Write the rows in order, but repeats last, when the ids of their originals are known."""
    kept, repeated = set(chosen.tolist()), {key for key, _ in repeats.values()}
    named: dict[Any, str] = {}
    for at, row in enumerate(rows):
        if topics:
            labelled = row.record()
            labelled.meta.extra[TOPIC] = next(topics)
            row = Held.of(labelled)
        if at in repeated:
            named[at] = f"{row.id}: {row.record().prompt[:80]}"
        if at in kept:
            run.keep(row)
        elif at in repeats:
            later.add(row)
        elif math.isnan(scores[at]):
            run.reject(Reject("no_score").located("select", row.record()))
        else:
            run.leave_unused(row)
    for number, (_, (key, cosine)) in enumerate(sorted(repeats.items())):
        drop = Reject("semantic_duplicate", f"cosine {cosine:.3f} with {named[key]}")
        run.reject(drop.rejection("select", later[number].record()))
