"""`synth classifier`: logistic regression on hashed words, as GPT-3's and Data-Juicer's are."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, ValidationInfo

from synth.core.command import as_function
from synth.core.errors import SynthError, require
from synth.core.options import Positional, Seed, Source
from synth.core.records import Document, Rejection, digest
from synth.core.statistics import auc
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.letters import window_hashes
from synth.curate.cleaning.operators import Filter, Measure, Share
from synth.io.documents.document_reader import Reading, read_documents
from synth.io.runs.decisions import read_decisions
from synth.io.runs.folder import RunWriter
from synth.io.runs.run_records import locate, record_at
from synth.io.runs.run_state import is_run
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand
from synth.text.repetition import word_hashes
from synth.text.words import tokens

WEIGHTS = "classifier.npy"
_FEATURES, _READ_CHARS = 1 << 18, 20_000
_FEWEST, _MOST, _FOLDS = 5, 50_000, 5  # documents of a kind


def features_of(text: str) -> NDArray[np.int32]:
    """The hashed words and word pairs of a text. In Chinese, characters and their pairs."""
    words = word_hashes(tokens(text[:_READ_CHARS]))
    return np.unique(np.append(words, window_hashes(words, 2)) % _FEATURES).astype(np.int32)


class TrainClassifier(Stage):
    """Train a quality classifier on your own good and bad documents, for a cleaning recipe."""

    name = "classifier"
    example = "good/ --bad junk/ --out runs/quality"
    output = "asset"
    kind = None

    source: Positional[Source]
    """good documents, or without --bad a reviewed run of them"""
    bad: Source | None = None
    """documents of the kind to drop"""
    seed: Seed = 0
    reading: Reading | None = None

    def check(self) -> None:
        require("sklearn", "classifier")

    def write(self, run: RunWriter) -> None:
        if self.bad:
            good, bad = (list(_features(x, self.reading, run)) for x in (self.source, self.bad))
        else:
            good, bad = _decided(self.source)
        if min(len(good), len(bad)) < _FEWEST:
            raise SynthError(
                f"There are {len(good)} good and {len(bad)} bad documents. Give {_FEWEST} "
                "or more of each, with --bad or by accepting and rejecting them in 'synth review'."
            )
        weights, stats = _fit(good, bad, self.seed)
        np.save(run.stage(WEIGHTS, "classifier"), weights)
        run.manifest.counts.kept, run.manifest.stats = len(good) + len(bad), stats
        run.manifest.notes += [
            f"Trained on {stats['good']:,} good and {stats['bad']:,} bad documents. "
            f"In {_FOLDS}-fold cross-validation: AUC {stats['auc']:.3f}; a score of 0.5 "
            f"keeps {stats['good_kept']:.0%} of the good and {stats['bad_kept']:.0%} of the bad.",
            f"Use it as a recipe's step: - classifier: {{model: {run.path}}}",
        ]


classifier = as_function(TrainClassifier, "classifier")


def _features(source: Source, reading: Reading | None, run: RunWriter) -> Iterator[Any]:
    seen = set[str]()
    for record in read_documents(source, reading):
        if isinstance(record, Rejection):
            run.reject(record)
        elif len(seen) >= _MOST or (key := digest(record.text)) in seen:
            run.manifest.counts.unused += 1  # a copy would leak across the folds
        else:
            seen.add(key)
            yield features_of(record.text)


def _decided(source: Source) -> tuple[list[Any], list[Any]]:
    """The features of the documents that reviews have accepted, and of those rejected."""
    good, bad = list[Any](), list[Any]()
    for run in (item for item in expand(source) if isinstance(item, Path) and is_run(item)):
        decisions = read_decisions(run)
        for id, place in locate(run, decisions).items():
            if isinstance(record := decisions[id].applied_to(record_at(run, place)), Document):
                side = good if decisions[id].verdict == "accept" else bad
                side.append(features_of(record.text))
    return good, bad


def _fit(good: list[Any], bad: list[Any], seed: int) -> tuple[NDArray[np.float32], dict[str, Any]]:
    from scipy.sparse import csr_matrix
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    sizes = np.array([len(row) for row in good + bad])
    values = np.repeat(np.maximum(sizes, 1) ** -0.5, sizes)
    starts = np.append(0, sizes.cumsum())
    rows = csr_matrix((values, np.concatenate(good + bad), starts), (len(sizes), _FEATURES))
    marks = np.arange(len(sizes)) < len(good)
    model = LogisticRegression(
        C=30, class_weight="balanced", solver="liblinear", dual=True, random_state=seed
    )
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed)
    scores = cross_val_predict(model, rows, marks, cv=folds, method="predict_proba")[:, 1]
    stats = {
        "good": len(good),
        "bad": len(bad),
        "auc": auc(list(zip(scores, marks.tolist(), strict=True))),
        "good_kept": float((scores[marks] >= 0.5).mean()),
        "bad_kept": float((scores[~marks] >= 0.5).mean()),
    }
    model.fit(rows, marks)
    return np.append(model.coef_[0], model.intercept_).astype(np.float32), stats


def _weights_file(value: Any, info: ValidationInfo) -> Path:
    """The run is sought beside the recipe, and then from the current folder."""
    given = Path(value).expanduser()
    for place in (Path(info.context or "") / given, given):
        if (path := place if place.name == WEIGHTS else place / WEIGHTS).is_file():
            return path.resolve()
    raise ValueError(f"{value} is not the --out of 'synth classifier'")


class Classifier(Filter):
    model: Annotated[Path, BeforeValidator(_weights_file)]
    min_score: Share = 0.5

    @cached_property
    def weights(self) -> Any:
        return np.load(self.model)

    def measure(self, draft: Draft) -> Iterator[Measure]:
        found = features_of(draft.text)
        logit = self.weights[found].sum() / max(len(found), 1) ** 0.5 + self.weights[-1]
        draft.meta.extra["quality_score"] = score = round(float(1 + np.tanh(logit / 2)) / 2, 4)
        yield Measure("quality_score", score, self.min_score)

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        return {"min_score": value}
