"""What the report says of one run. A figure that does not apply to the run is empty."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise
from os.path import commonprefix, dirname
from pathlib import Path
from typing import Any, NamedTuple

from synth.app.reporting import charts, diversity, findings
from synth.app.reporting.charts import Chart
from synth.app.reporting.contrast import Contrast, Embeddings
from synth.app.reporting.coverage import coverage
from synth.app.reporting.outcomes import outcomes
from synth.app.reporting.recipe_notes import recipe_notes
from synth.app.reporting.run_info import is_recipe, sentences_of, stage_of
from synth.app.reporting.sides import Sides
from synth.app.reporting.status import RunStatus, spending
from synth.app.reporting.survey import Excerpt, Survey
from synth.io.runs.decisions import read_decisions
from synth.io.runs.manifest import Counts, Manifest
from synth.io.runs.review_notes import effects, status_of
from synth.io.runs.run_records import locate
from synth.io.runs.run_state import REJECTED, UNUSED, is_run
from synth.text.local_paths import is_rooted
from synth.training.encoding.summary import percentiles_text
from synth.training.evaluation.results import GENERAL
from synth.training.evaluation.reviewed import Rescorer, stored_rows

_YIELD_WINDOWS = 30
_ROUNDING = 0.001  # by which the survey may lower a score
_MOST_EMPTY_BINS = 25
_EXCERPT_CHARS = 140  # that cleaning stores, from the first change on


class FunnelRow(NamedTuple):
    """One row of the funnel. Its bar covers the records from `start` to `start + size`."""

    kind: str
    name: str
    start: int
    size: int
    stage: str = ""
    samples: Sequence[Excerpt] = ()


class Figures:
    """What the template shows of the run in `folder`, which is `root` or one of its steps."""

    def __init__(self, run: RunStatus, root: Path, seed: int, embeddings: Embeddings) -> None:
        folder, self.status = run
        self.name = "/".join(folder.relative_to(root).parts[1::2])  # less each "steps"
        is_made = is_run(folder)
        self.manifest = Manifest.load(folder) if is_made else Manifest(command="")
        self.is_recipe = is_recipe(self.manifest)
        if self.is_recipe:
            self.manifest = _own_part(self.manifest, self.status)
        stage = stage_of(self.manifest)
        self.words, self.section = stage.row_words, stage.report_section
        self.usage, self.bills = spending(folder) or (self.manifest.usage, [])
        self.stats = self.manifest.stats
        self.sentences = sentences_of(folder) if is_made else {}
        decisions = read_decisions(folder) if self.manifest.outputs else {}
        places = locate(folder, decisions) if decisions else {}
        if self.is_recipe:  # what it restores was dropped by a step, and joins that step's funnel
            self.manifest.counts.rejected = sum(
                status_of(decisions[id], place) == "restored" for id, place in places.items()
            )
        accepted = {place for id, place in places.items() if decisions[id].verdict == "accept"}
        sides = Sides(folder, self.manifest, seed) if self.manifest.command == "generate" else None
        watch = sides.add if sides else None
        self.survey = Survey(folder, self.manifest.outputs, accepted, seed, watch)
        self.contrast = None
        if sides and sides.made.sample.seen > 1:
            self.contrast = Contrast(sides, embeddings, seed)
        self.review, self.gone = effects(folder, decisions, places)
        counts = self.manifest.counts
        self.candidates = counts.kept + counts.rejected + counts.unused
        self.kept = counts.kept - self.review["rejected"] + self.review["restored"]
        self.unused = counts.unused - sum(place.file == UNUSED for place in places.values())
        self.rejected = self.candidates - self.kept - self.unused
        drops = {key: found.seen for key, found in self.survey.drops.items()}
        self.questions = findings.questions(self.manifest, drops) if self.words.no else None
        self.matches = findings.matches(folder, self.manifest, dict(self.survey.findings.items))
        self.cleaning = self.stats.get("steps", []) if self.section == "cleaning" else []
        self.is_chats = "Prompts" in self.survey.lengths
        compared = [name for name in ("Prompts", "Documents") if name in self.survey.lengths]
        self.compared = " and ".join(compared).capitalize()  # what diversity is measured on
        self.coverage = coverage(folder, self.manifest)
        self.is_scored = self.section == "scores" and "scores" in self.stats
        if self.is_scored and (rescorer := Rescorer.of(folder, self.manifest)):
            rescorer.put_scores(decisions, general := stored_rows(folder, GENERAL))
            self.outcomes = outcomes(rescorer.rows(decisions), self.stats, seed)
            self.general = general and outcomes(general, self.stats["general"], seed)
        # An evaluation's other notes are its scores, which have sections.
        self.notes = self.stats["cautions"] if self.is_scored else self.manifest.notes
        if self.is_recipe:
            steps = (step for step in folder.glob("steps/*") if is_run(step))
            self.notes = list(
                recipe_notes(self.manifest, {x.name: Manifest.load(x) for x in steps})
            )

    @property
    def paths(self) -> list[Any]:
        """JSON values that hold the paths of the run's inputs and models."""
        pages = (*self.coverage.gaps, *self.coverage.covered) if self.coverage else ()
        shared = commonprefix([page.name for page in pages if is_rooted(page.name)])  # noqa: RUF071
        return [self.manifest.settings, self.stats.get("tokenizer"), dirname(shared)]  # noqa: PTH120

    def model_name(self, identity: str) -> str:
        """What to call a model of the journal. Two with one name keep the start of their hashes."""
        for role, name in self.stats["models"].items() if self.is_scored else ():
            if self.manifest.hashes.get(role if role == "model" else f"{role} model") == identity:
                return str(name)
        name, _, version = identity.partition("@")
        namesakes = {x.spent.model for x in self.bills if x.spent.model.partition("@")[0] == name}
        name = "(a model folder)" if name == "folder" and version else name
        return f"{name} {version[:8]}".strip() if len(namesakes) > 1 else name

    def funnel(self) -> Iterator[FunnelRow]:
        """Reasons in the order of a cleaning recipe, or else the commonest first."""
        order = {step["name"]: number for number, step in enumerate(self.cleaning)}
        drops = list(self.survey.drops.items())
        drops.sort(key=lambda drop: (order.get(drop[0][0], -1), -drop[1].seen))
        whole = self.words.candidates
        if self.questions and self.questions.rows_set_aside:
            whole += ", and rows set aside"
        yield FunnelRow("all", whole, 0, left := self.candidates)
        for (stage, reason), found in drops:
            is_a_no = reason == "below_threshold" and self.words.no
            kind, name = ("unused", self.words.no) if is_a_no else ("rejected", reason)
            yield FunnelRow(kind, name, left := left - found.seen, found.seen, stage, found.items)
        if self.is_recipe and (dropped := self.manifest.counts.rejected):
            yield FunnelRow("rejected", "Dropped by a step", left := left - dropped, dropped)
        if unused := self.manifest.counts.unused:
            yield FunnelRow("unused", "Not needed", left := left - unused, unused)
        if rejected := self.review["rejected"]:
            yield FunnelRow("rejected", "Rejected in review", left := left - rejected, rejected)
        if restored := self.review["restored"]:
            yield FunnelRow("kept", "Restored in review", left, restored)
        samples = self.survey.kept.items
        yield FunnelRow(self.words.colour, self.words.kept, 0, self.kept, samples=samples)

    @cached_property
    def lengths(self) -> list[Chart]:
        found = [
            charts.distribution(f"{name}, in characters", counts)
            for name, counts in self.survey.lengths.items()
        ]
        return [*found, _token_lengths(self.stats)] if self.stats.get("length_histogram") else found

    @cached_property
    def scores(self) -> list[Chart]:
        settings = self.manifest.settings
        limits = {"score": settings.get("min_score"), "confidence": settings.get("threshold")}
        found = []
        for name, (kept, rejected) in self.survey.scores.items():
            values = [*kept, *rejected]
            high = math.ceil(max(values))
            is_share = min(values) >= 0 and high <= 1
            span = (0, 1) if is_share else (min(math.floor(min(values)), high - 1), high)
            least = {}
            if limit := limits.get(name):  # it was not applied if kept rows lie under it
                under = sum(count for value, count in kept.items() if value < limit - _ROUNDING)
                least = {"min": limit} if under <= self.review["restored"] else {}
            title = name.replace("_", " ").capitalize()
            if self.words.colour == "rejected":  # what is kept is what is wrong
                kept, rejected = rejected, kept
            found.append(charts.distribution(title, kept, rejected, span=span, limits=least))
        return found

    @cached_property
    def groups(self) -> dict[str, Any]:
        """For each property, such as language, its values' shares of all kept records."""
        whole = max((counts.total() for counts in self.survey.groups.values()), default=0)
        groups = {
            name: counts + Counter({"(none)": whole - counts.total()})
            for name, counts in self.survey.groups.items()
        }
        return {name: charts.ranked(counts) for name, counts in groups.items() if len(counts) > 1}

    @cached_property
    def diversity(self) -> dict[str, Any]:
        if len(self.survey.texts.items) < 2:
            return {}
        firsts, answers = zip(*self.survey.texts.items, strict=True)
        nearest = diversity.nearest_rouge(firsts)
        limit = self.manifest.settings.get("threshold")
        # Most commands keep alike prompts whose answers differ, so the threshold is no limit.
        limits = (
            {"limit": limit} if isinstance(limit, float) and max(nearest.scores) <= limit else {}
        )
        texts = {self.compared: firsts, "Answers": answers}
        return {
            "nearest": nearest,
            "chart": charts.distribution(
                "Nearest ROUGE-L", Counter(nearest.scores), span=(0, 1), limits=limits
            ),
            "ngrams": {k: diversity.distinct_ngrams(v) for k, v in texts.items() if any(v)},
            "verbs": charts.ranked(diversity.leading_verbs(firsts)) if self.is_chats else [],
        }

    @cached_property
    def yields(self) -> list[Chart]:
        points = [[0, 0, 0], *self.stats.get("yield", [])]
        if len(points) < 3 or self.survey.findings.items:  # findings are not a matter of yield
            return []
        items, kept, rejected = zip(*points, strict=True)
        windows = pairwise(points[:: len(points) // _YIELD_WINDOWS + 1])
        shares = {
            b[0]: 100 * (b[1] - a[1]) / total
            for a, b in windows
            if (total := b[1] - a[1] + b[2] - a[2])
        }
        totals, axis = {"kept": kept, "rejected": rejected}, "By items worked on"
        found = [charts.lines("Kept and rejected so far", axis, items, totals)]
        if len(shares) > 1:
            recent = {"kept": list(shares.values())}
            found.append(charts.lines("Share kept, over time", axis, list(shares), recent, "%"))
        return found

    @cached_property
    def loss(self) -> Chart | None:
        curve = self.stats.get("training_loss", [])
        drawn = [(step, loss) for step, loss in curve if loss is not None]  # JSON has no NaN
        if len(curve) < 2 or not drawn:
            return None
        steps, losses = zip(*drawn, strict=True)
        caption = f"By optimizer step, from {losses[0]:.3g} to {losses[-1]:.3g}"
        return charts.lines("Training loss", caption, steps, {"kept": losses})


def _token_lengths(stats: dict[str, Any]) -> Chart:
    """The lengths of an encoding's rows, with those that were too long coloured as rejected."""
    bins, kept, too_long = (
        stats["length_histogram"],
        stats["length_percentiles"],
        stats.get("too_long"),
    )
    edges, counts = [0, *(end for _, end, _ in bins)], [count for *_, count in bins]
    figures = too_long["percentiles_of_all"] if too_long else kept
    limit = stats["max_length"]
    limits = {"limit": limit} if limit and kept["max"] <= limit else {}  # a document is not cut
    caption, dropped = percentiles_text(figures, " · "), too_long["histogram"] if too_long else ()
    is_open = figures["max"] >= edges[-1]
    return charts.histogram("Rows, in tokens", caption, edges, counts, dropped, limits, is_open)


def _own_part(recipe: Manifest, status: str) -> Manifest:
    """A recipe's manifest without its steps' rejections, and if unfinished, without any result."""
    if status != "done":
        return Manifest(**recipe.model_dump(include={"command", "message", "usage", "settings"}))
    outputs = {name: kind for name, kind in recipe.outputs.items() if name != REJECTED}
    return recipe.model_copy(update={"counts": Counts(kept=recipe.counts.kept), "outputs": outputs})


def measure_charts(measures: list[dict[str, Any]]) -> list[Chart]:
    """A chart for each measure of a cleaning filter, with those that dropped the most first."""
    return list(map(measure_chart, sorted(measures, key=lambda x: -sum(x["dropped"]))))


def measure_chart(measure: dict[str, Any]) -> Chart:
    """A filter's values, with the documents that broke this limit coloured as rejected."""
    beyond = measure["dropped"]
    edges, counts = list(measure["edges"]), list(measure["counts"])
    low, high = measure["min"], measure["max"]
    width = min(end - start for start, end in pairwise(edges))
    if low is not None and low < edges[0]:  # empty bins bring a distant limit into view
        added = _edges_towards(edges[0], low, width)[::-1]
        edges, counts = added + edges, [0] * len(added) + counts
        beyond = [0] * len(added) + beyond
    if high is not None and high > edges[-1]:
        added = _edges_towards(edges[-1], high, width)
        edges, counts = edges + added, counts + [0] * len(added)
    beyond = beyond + [0] * (len(counts) - len(beyond))
    within = [count - out for count, out in zip(counts, beyond, strict=True)]
    limits = {name: measure[name] for name in ("min", "max") if measure[name] is not None}
    dropped = f"{sum(beyond):,} of {sum(counts):,} dropped"
    caption = f"{measure['lang']} · {dropped}" if measure["lang"] else dropped
    return charts.histogram(measure["name"], caption, edges, within, beyond, limits)


def _edges_towards(edge: float, limit: float, width: float) -> list[float]:
    """The edges of empty bins, about `width` wide, from `edge` as far as `limit`."""
    steps = min(max(round(abs(limit - edge) / width), 1), _MOST_EMPTY_BINS)
    return [edge + (limit - edge) * step / steps for step in range(1, steps)] + [limit]


def difference(before: str, after: str) -> list[list[tuple[str, bool]]]:
    """Each text in pieces, with whether the piece differs from the other text."""
    start = len(commonprefix([before, after]))  # noqa: RUF071 (by character is meant)
    blocks = SequenceMatcher(None, before[start:], after[start:], False).get_matching_blocks()
    sides = []
    for side, text in enumerate((before, after)):
        pieces, at = [(text[:start], False)], start
        for block in (block for block in blocks if block.size > 3):  # shorter ones are chance
            begin = start + block[side]
            pieces += [(text[at:begin], True), (text[begin : (at := begin + block.size)], False)]
        # Both excerpts are cut at one length, so what trails in only one of them is no change.
        is_cut = at > start and len(text) - start >= _EXCERPT_CHARS
        sides.append([*pieces, ("…", False) if is_cut else (text[at:], True)])
    return sides
