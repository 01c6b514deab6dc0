"""The dataset card of an exported file, or of a dataset on the Hub."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import yaml

from synth.core.records import Document, Record, digest
from synth.text.listing import listed
from synth.text.local_paths import is_rooted, last_name

# The hash tells a card that nobody has edited, which alone may be replaced.
_SIGNATURE = "<!-- Written by synth export: {} -->\n"
_MOST_VALUES = 10


class DatasetCard:
    """It names files and local models without the folders above them."""

    def __init__(self, names_sources: bool = False) -> None:
        self._origins: dict[str, Counter[str]] = defaultdict(Counter)
        self._names_sources = names_sources
        self._has_examples = False

    def add(self, record: Record) -> None:
        meta = record.meta
        origin = {"Language": meta.lang, "Method": meta.strategy, "Model": meta.model}
        if self._names_sources:
            origin["Source"] = meta.source
        for name, value in origin.items():
            if value:
                self._origins[name][value] += 1
        self._has_examples |= not isinstance(record, Document)

    def text(
        self, name: str, configs: list[dict[str, Any]], lines: list[str], licence: str = ""
    ) -> str:
        origins = defaultdict[str, Counter[str]](Counter)
        for what, counts in self._origins.items():
            for value, count in counts.items():
                origins[what][last_name(value) if _is_path(what, value) else value] += count
        header = {
            "license": licence,
            "language": sorted(origins["Language"]),
            "task_categories": ["text-generation"],
            "tags": ["synthetic"] if origins["Model"] else [],
            "configs": configs,
        }
        front = yaml.safe_dump({k: v for k, v in header.items() if v}, allow_unicode=True)
        told = [f"{what}: {_ranked(counts)}" for what, counts in origins.items() if counts]
        facts = "".join(map(fact_line, lines + told))
        about = "Examples for fine-tuning" if self._has_examples else "Texts for training"
        return _signed(
            f"---\n{front}---\n\n# {_plain(name)}\n\n{about}.\n\n{facts}\n## Licence\n\n"
            f"{_plain(licence) or 'Not stated'}. The terms of the source data, and of any model "
            "that wrote it, may apply.\n\n",
            name,
        )


def card_place(data: Path) -> Path | None:
    """README.md, or a card named after `data` if that is somebody else's. None if both are."""
    for path in (data.with_name("README.md"), data.with_name(f"{data.name}.md")):
        if not path.exists() or is_unedited(path.read_text("utf-8", "replace"), data.name):
            return path
    return None


def is_unedited(card: str, name: str) -> bool:
    return card == _signed("".join(card.splitlines(True)[:-1]), name)


def fact_line(fact: str) -> str:
    return f"- {_plain(fact)}\n"


def _is_path(what: str, value: str) -> bool:
    """A model may also be ORG/NAME on the Hub."""
    if what != "Model":
        return what == "Source"
    return is_rooted(value) or "\\" in value or value.count("/") > 1 or Path(value).exists()


def _ranked(counts: Counter[str]) -> str:
    return listed([f"{value} ({count:,})" for value, count in counts.most_common()], _MOST_VALUES)


def _signed(text: str, name: str) -> str:
    return text + _SIGNATURE.format(digest([name, text]))


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", " ".join(text.split()))
