"""The figures of an encode run, and how they and the loss mask are shown."""

import os
import re
import sys
from collections import Counter
from itertools import groupby
from typing import Any

import numpy as np

from synth.core.records import Example, Record, Rejection
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.text.terminal import escaped
from synth.training.encoding.samples import IGNORED, NO_REASONING, THINKING_SWITCHES, Sample

STORED_SAMPLES = 5
_SAMPLE_TOKENS = 4096
_BINS = 20
_RANKS = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_OVER_THE_LIMIT = re.compile(r"([\d,]+) tokens, and the limit is")  # as `fit` words it
_REMARKS = {
    "unknown_tokens": "Text that the tokenizer cannot spell became its unknown token: {}. "
    "See 'synth tokenizer extend'.",
    "cut": "Cut at the maximum length, usually losing the stop token: {}.",
    "shortened": "Shortened by whole turns: {}.",
    "history_rewritten": "The template rewrites earlier answers, for instance by dropping their "
    "reasoning, so they are not trained as they would be generated: {}. --per-turn is advisable.",
    "prompt_differs": "The last answer does not continue the prompt that the template gives at "
    "inference, which may open or close a reasoning block: {}. Try --template-vars "
    "enable_thinking=false for answers without reasoning, and true for those with it.",
    "reasoning_dropped": "The template leaves out an answer's reasoning: {}.",
    "content_dropped": "The template leaves out the text beside a tool call: {}.",
    "answer_changed": "The template edits an answer's text: {}. Look at them with --show.",
    "calls_written": "The template ignores tool_calls, so each was written into its answer in "
    "the form that the template asks of the model: {}.",
    "marked_bad": "An answer that is marked as bad stays in the chat, and is not trained: {}.",
    **{
        f"{NO_REASONING}{switch}": "The template tells the model to think, and the answer has no "
        f"reasoning: {{}}. Add --template-vars {switch}=false."
        for switch in THINKING_SWITCHES
    },
    "tools_dropped": "The template leaves out the tool definitions: {}.",
    "control_text": "A control token's spelling was kept as ordinary text: {}.",
    "stop_added": "The template leaves the last turn open, so its stop token was added: {}.",
    "irregular_roles": "Kept as they are, though user and assistant do not alternate: {}.",
    "pair": "Only the chosen answer of a pair is encoded: {}. 'synth train' does DPO on pairs.",
    "unanswered_end": "Kept with a last turn that has no answer: {}.",
}


class Tally:
    """Counts the samples that are kept, before any padding or packing, and those too long."""

    def __init__(self, tokenizer: Any, samples: int) -> None:
        self.remarks: Counter[str] = Counter()
        self._lengths: Counter[int] = Counter()
        self._too_long: Counter[int] = Counter()
        self._trained = 0
        self._decode = tokenizer.backend_tokenizer.decode
        self._samples: list[list[tuple[str, bool]]] = []
        self._wanted = samples
        self._systems: set[str] = set()  # no more than two
        self._user_turns: set[int] = set()
        # Byte-level tokenizers need no unknown token, and often give that name to EOS or BOS.
        others = (tokenizer.eos_token_id, tokenizer.bos_token_id)
        self._unknown = None if tokenizer.unk_token_id in others else tokenizer.unk_token_id

    def add(self, record: Record, sample: Sample) -> None:
        if isinstance(record, Example):
            first = record.messages[0]
            self._user_turns.add(len(record.said_by("user")))
            if len(self._systems) < 2:
                self._systems.add(first.content if first.role == "system" else "")
        self._lengths[len(sample.ids)] += 1
        self._trained += sample.trained() + (sample.labels[0] != IGNORED)
        for remark in sample.remarks:
            self.remarks[remark] += 1
        if self._unknown is not None and self._unknown in np.frombuffer(sample.ids, np.intc):
            self.remarks["unknown_tokens"] += 1
        if len(self._samples) < self._wanted:
            self._samples.append(self._pieces(sample))

    def add_rejection(self, rejection: Rejection) -> None:
        if found := _OVER_THE_LIMIT.search(rejection.detail):
            self._too_long[int(found[1].replace(",", ""))] += 1

    def _pieces(self, sample: Sample) -> list[tuple[str, bool]]:
        pieces, end, text = [], 0, ""
        for trained, run in groupby(label != IGNORED for label in sample.labels[:_SAMPLE_TOKENS]):
            end += len(list(run))
            # Decoding a run alone would lose the space that it starts with.
            longer = self._decode(sample.ids[:end].tolist(), skip_special_tokens=False)
            pieces.append((longer[len(text) :], trained))
            text = longer
        if len(sample.ids) > end:
            pieces.append((f" … ({len(sample.ids):,} tokens)", False))
        return pieces

    def stats(self) -> dict[str, Any]:
        tokens = sum(length * count for length, count in self._lengths.items())
        return {
            "tokens": tokens,
            "trained_tokens": self._trained,
            "trained_share": self._trained / max(tokens, 1),
            **self._length_stats(),
            "remarks": dict(self.remarks),
            "samples": self._samples,
            "shared_system": min(self._systems) if len(self._systems) == 1 else "",
            "single_turns": self._user_turns == {1},
        }

    def _length_stats(self) -> dict[str, Any]:
        """Both histograms have the same bins. The last one takes all that is longer still."""
        both, longest = self._lengths + self._too_long, max(self._lengths, default=0)
        end = max(longest, min(max(both, default=0), 2 * min(self._too_long, default=0)))
        width = end // _BINS + 1

        def binned(lengths: Counter[int]) -> list[int]:
            counts = [0] * (end // width + 1 if both else 0)
            for length, count in lengths.items():
                counts[min(length, end) // width] += count
            return counts

        bins = [[i * width, (i + 1) * width, n] for i, n in enumerate(binned(self._lengths))]
        stats = {"length_percentiles": _percentiles(self._lengths), "length_histogram": bins}
        too_long = {
            "rows": self._too_long.total(),
            "histogram": binned(self._too_long),
            "percentiles_of_all": _percentiles(both),
        }
        return stats | ({"too_long": too_long} if self._too_long else {})


def _percentiles(counts: Counter[int]) -> dict[str, int]:
    lengths = np.repeat(list(counts) or [0], list(counts.values()) or [1])
    values = np.percentile(lengths, list(_RANKS.values()), method="inverted_cdf")
    return dict(zip(_RANKS, map(int, values), strict=True))


def percentiles_text(percentiles: dict[str, int], separator: str = ", ") -> str:
    return separator.join(f"{name} {value:,}" for name, value in percentiles.items())


def notes(stats: dict[str, Any]) -> list[str]:
    rows = ", ".join(f"{count:,} in {name}" for name, count in stats["rows"].items())
    lines = [
        f"Rows: {rows}" + (f"; {stats['fill']:.1%} full." if stats["packed"] else "."),
        f"Tokens: {stats['tokens']:,}, of which {stats['trained_share']:.1%} are trained.",
        f"Lengths: {percentiles_text(stats['length_percentiles'])}.",
    ]
    if too_long := stats.get("too_long"):
        whole = percentiles_text(too_long["percentiles_of_all"])
        lines.append(f"Lengths with the {too_long['rows']:,} that were too long: {whole}.")
    if stats["default_system"]:
        lines.append(
            f'To a chat without a system prompt, the template adds: "{stats["default_system"]}"'
        )
    return lines + [
        sentence.format("1 row" if count == 1 else f"{count:,} rows")
        for remark, sentence in _REMARKS.items()
        if (count := stats["remarks"].get(remark))
    ]


class EncodedRun(Run):
    """A run whose printed summary starts with the samples that --show asked for."""

    def __str__(self) -> str:
        coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        return "\n".join([*shown_samples(self.manifest, coloured), super().__str__()])


def shown_samples(manifest: Manifest, coloured: bool = False) -> list[str]:
    style, legend = ("\x1b[30;42m{}\x1b[0m", "green") if coloured else ("⟦{}⟧", "in ⟦ ⟧")
    lines = []
    for number, pieces in enumerate(manifest.stats["samples"][: manifest.settings["show"]], 1):
        parts = [(style if trained else "{}").format(escaped(text)) for text, trained in pieces]
        lines += [f"--- Sample {number}: trained tokens are {legend}", "".join(parts)]
    return lines
