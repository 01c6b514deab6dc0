"""`synth select`: the best N examples, with diversity and balance, beside a random N."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
from numpy.typing import NDArray

from synth.core.errors import SynthError, require
from synth.core.options import Columns, Input, Location, Out, Seed, about, as_list, command
from synth.core.records import Example, Reject, Rejection, digest
from synth.curate.selection import baseline
from synth.curate.selection import topics as topic_model
from synth.curate.selection.choosing import Places, choose
from synth.curate.selection.measures import LENGTH, RANDOM, Measures
from synth.curate.selection.vectors import RowVectors, embed
from synth.io.examples.example_reader import read_examples, readable_examples
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.run import Run
from synth.io.sources.paths import expand, fingerprint
from synth.llm.runner.budget import Budget
from synth.llm.runner.job import ModelChoice
from synth.text.embeddings import DEFAULT_EMBEDDER
from synth.text.meanings import Meanings, threshold_without_model
from synth.text.vector_pool import BLOCK, Match, VectorPool

TOPIC = "topic"
_USUAL_TOPICS = 20
_VECTORS_VERSION = 2  # a folder's vectors are made anew when this changes


@command
def select(
    source: Input,
    *,
    out: Out,
    n: Annotated[int, about("rows to keep", ge=1)],
    by: Annotated[
        str | Sequence[str],
        about("the column to rank by, or length or random; several are multiplied"),
    ] = "score",
    lowest: Annotated[bool, about("take the lowest, as for a loss")] = False,
    balance: Annotated[
        str | Sequence[str],
        about("equal rows for each value of these columns, or each topic (downloads a model)"),
    ] = (),
    topics: Annotated[
        int | None,
        about(f"how many to find, if no column is called topic (default: {_USUAL_TOPICS})", ge=2),
    ] = None,
    name_topics: Annotated[bool, about("have the model name them")] = False,
    diverse: Annotated[
        bool, about("pass over a request that means the same as a chosen one (downloads a model)")
    ] = False,
    similarity: Annotated[
        float | None,
        about("the cosine at which it does (default: set from the model and the rows)", gt=0, le=1),
    ] = None,
    embedding_model: Annotated[str, about("a hub name or a folder")] = DEFAULT_EMBEDDER,
    vectors: Annotated[
        Location | None, about("a .npy file with your own embedding of each row")
    ] = None,
    seed: Seed = 0,
    model: ModelChoice = None,
    budget: Budget | None = None,
    columns: Columns = None,
) -> Run:
    """Keep the best N examples by a score, and leave the rest unused.

    Ties are broken at random. The summary sets the choice beside a random one.
    """
    settings = {name: value for name, value in locals().items() if name != "out"}
    by, balance, seed = as_list(by), as_list(balance), seed % 2**63
    read = partial(read_examples, source, columns)
    examples = partial(readable_examples, source, columns)

    @cache
    def meanings() -> Meanings:
        return Meanings(examples(), embedding_model)

    with open_run(out, "select", settings, kind="example", inputs=expand(source)) as run:
        run.manifest.hashes["source"] = fingerprint(source)
        measures = Measures(by, balance, with_numbers=diverse and bool(vectors))
        measures.read(examples())
        scores = _scores(measures)
        has_topic = TOPIC in map(str.lower, balance)
        finds_topics = has_topic and bool(topics or not measures.has(TOPIC))
        if (topics or name_topics) and not finds_topics:
            raise SynthError("--topics and --name-topics need --balance topic. Give both.")
        if finds_topics and balance[1:]:
            raise SynthError("Topics that Synth finds are balanced alone. Give only that.")
        if vectors and not (diverse or finds_topics):
            raise SynthError("--vectors is for --diverse and --balance topic. Add one.")
        measures.refuse_missing("--balance", () if finds_topics else balance, "source", TOPIC)
        groups, names = np.array(measures.groups), list(measures.names)
        if diverse or finds_topics:
            require("faiss", "embed")
            key = digest(
                [run.manifest.hashes["source"], columns, embedding_model, _VECTORS_VERSION]
            )
            file = vectors or embed(examples(), len(scores), meanings, run, key)
            table = RowVectors(Path(file), len(scores))
        if finds_topics:
            groups = topic_model.clusters(table, topics or _USUAL_TOPICS, seed)
            found = topic_model.describe(examples(), groups, seed)
            names = [topic.words for topic in found]
            if name_topics:
                names = topic_model.named_by_model(found, run, model, budget)
            names = topic_model.distinct(names)
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(scores)))
        ranking = shuffled[np.argsort(scores[shuffled] * (1 if lowest else -1), kind="stable")]
        repeats: dict[int, Match] = {}
        admit = None
        if diverse:
            usual = threshold_without_model if vectors else meanings().threshold
            similarity = similarity or usual(table.sample())
            kinds = measures.numbers if vectors else map(meanings().group, examples())
            pool = VectorPool(similarity)
            admit = partial(_admit, pool, table, np.fromiter(kinds, np.int64), repeats)
        chosen = choose(ranking, groups, n, admit)
        labels = (names[group] for group in groups) if finds_topics else None
        with tempfile.TemporaryFile(dir=run.path) as scratch:
            _write(read(), chosen, scores, repeats, labels, run, scratch)
        sets = {"all": shuffled, "chosen": chosen, "random": shuffled[: len(chosen)]}
        run.manifest.stats = baseline.figures(sets, measures, groups, names if balance else [])
        run.manifest.notes += baseline.notes(run.manifest.stats, n)
        if diverse:
            run.manifest.stats["similarity"] = similarity
    return Run(out)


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
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        matches = pool.admit(table[block], groups[block], block.tolist())
        repeats |= {at: match for at, match in zip(block.tolist(), matches, strict=True) if match}
    return np.array([at not in repeats for at in rows.tolist()])


def _write(
    rows: Iterator[Example | Rejection],
    chosen: Places,
    scores: NDArray[np.float64],
    repeats: dict[int, Match],
    topics: Iterator[str] | None,
    run: RunWriter,
    later: IO[bytes],
) -> None:
    """In the input's order. A repeat is written last, when the row that it repeats has an id."""
    kept, repeated = set(chosen.tolist()), {key for key, _ in repeats.values()}
    named: dict[Any, str] = {}
    at = -1
    for row in rows:
        if isinstance(row, Rejection):
            run.reject(row)
            continue
        at += 1
        if topics:
            row.meta.extra[TOPIC] = next(topics)
        if at in repeated:
            named[at] = f"{row.id}: {row.prompt[:80]}"
        if at in kept:
            run.keep(row)
        elif at in repeats:
            later.write(row.model_dump_json().encode() + b"\n")
        elif math.isnan(scores[at]):
            run.reject(Reject("no_score").located("select", row))
        else:
            run.leave_unused(row)
    later.seek(0)
    for (_, (key, cosine)), line in zip(sorted(repeats.items()), later, strict=True):
        drop = Reject("semantic_duplicate", f"cosine {cosine:.3f} with {named[key]}")
        run.reject(drop.rejection("select", Example.model_validate_json(line)))
