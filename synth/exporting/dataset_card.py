"""The dataset card of an exported file, or of a dataset on the Hub."""

import re
from collections import Counter, defaultdict
from pathlib import Path, PureWindowsPath

import yaml

from synth.records import Document, Record, digest
from synth.text.listing import listed

# The hash tells a card that nobody has edited, which alone may be replaced.
_SIGNATURE = "<!-- Written by synth export: {} -->\n"
_MOST_VALUES = 10


class DatasetCard:
    def __init__(self) -> None:
        self._origins: dict[str, Counter[str]] = defaultdict(Counter)
        self._has_documents = False

    def add(self, record: Record) -> None:
        meta = record.meta
        origin = {"Language": meta.lang, "Method": meta.strategy, "Model": meta.model}
        for name, value in (origin | {"Source": meta.source}).items():
            if value:
                self._origins[name][value] += 1
        self._has_documents |= isinstance(record, Document)

    def save(self, data: Path, lines: list[str]) -> Path | None:
        """Write README.md, or a card named after `data` if that is somebody else's."""
        text = self._text(data.name, data.name, lines, self._origins | {"Source": Counter()})
        for path in (data.with_name("README.md"), data.with_name(f"{data.name}.md")):
            old = path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
            if old is None or is_unedited(old, data.name):
                path.write_text(_signed(text, data.name), encoding="utf-8")
                return path
        return None

    def for_hub(self, name: str, files: object, lines: list[str], licence: str) -> str:
        """It names files and local models without the folders above them."""
        origins = defaultdict[str, Counter[str]](Counter)
        for what, counts in self._origins.items():
            for value, count in counts.items():
                is_path = what == "Source" or value.count("/") > 1 or Path(value).exists()
                origins[what][PureWindowsPath(value).name if is_path else value] += count
        return _signed(self._text(name, files, lines, origins, licence), name)

    def _text(
        self,
        name: str,
        files: object,
        lines: list[str],
        origins: dict[str, Counter[str]],
        licence: str = "",
    ) -> str:
        header = {
            "license": licence,
            "language": sorted(origins["Language"]),
            "task_categories": ["text-generation"],
            "tags": ["synthetic"] if origins["Model"] else [],
            "configs": [{"config_name": "default", "data_files": files}],
        }
        front = yaml.safe_dump({k: v for k, v in header.items() if v}, allow_unicode=True)
        told = [f"{what}: {_ranked(counts)}" for what, counts in origins.items() if counts]
        facts = "".join(f"- {_plain(line)}\n" for line in lines + told)
        about = (
            "Texts for training" if self._has_documents else "Examples for supervised fine-tuning"
        )
        return (
            f"---\n{front}---\n\n# {_plain(name)}\n\n{about}.\n\n{facts}\n## Licence\n\n"
            f"{_plain(licence) or 'Not stated'}. The terms of the source data, and of any model "
            "that wrote it, may apply.\n\n"
        )


def is_unedited(card: str, name: str) -> bool:
    return card == _signed("".join(card.splitlines(True)[:-1]), name)


def _ranked(counts: Counter[str]) -> str:
    return listed([f"{value} ({count:,})" for value, count in counts.most_common()], _MOST_VALUES)


def _signed(text: str, name: str) -> str:
    return text + _SIGNATURE.format(digest([name, text]))


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", " ".join(text.split()))
