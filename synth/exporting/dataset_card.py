"""The dataset card of an exported file."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import yaml

from synth.records import Example, digest

# The hash tells a card that nobody has edited, which alone may be replaced.
_SIGNATURE = "<!-- Written by synth export: {} -->\n"
_MOST_VALUES = 10


class DatasetCard:
    def __init__(self) -> None:
        self._origins: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, example: Example) -> None:
        meta = example.meta
        origin = {"Language": meta.lang, "Method": meta.strategy, "Model": meta.model}
        for name, value in origin.items():
            if value:
                self._origins[name][value] += 1

    def save(self, data: Path, lines: list[str]) -> Path | None:
        """Write README.md, or a card named after `data` if that is somebody else's."""
        text = self._text(data.name, lines)
        for path in (data.with_name("README.md"), data.with_name(f"{data.name}.md")):
            old = path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
            if old is None or old == _signed("".join(old.splitlines(True)[:-1]), data.name):
                path.write_text(_signed(text, data.name), encoding="utf-8")
                return path
        return None

    def _text(self, name: str, lines: list[str]) -> str:
        header = {
            "language": sorted(self._origins["Language"]),
            "task_categories": ["text-generation"],
            "tags": ["synthetic"] if self._origins["Model"] else [],
            "configs": [{"config_name": "default", "data_files": name}],
        }
        front = yaml.safe_dump({k: v for k, v in header.items() if v}, allow_unicode=True)
        origins = [
            f"{what}: " + ", ".join(f"{v} ({n:,})" for v, n in counts.most_common(_MOST_VALUES))
            for what, counts in self._origins.items()
            if counts
        ]
        facts = "".join(f"- {_plain(line)}\n" for line in lines + origins)
        return (
            f"---\n{front}---\n\n# {_plain(name)}\n\nExamples for supervised fine-tuning.\n\n"
            f"{facts}\n## Licence\n\nNot stated. The terms of the source data, and of any model "
            "that wrote it, may apply.\n\n"
        )


def _signed(text: str, name: str) -> str:
    return text + _SIGNATURE.format(digest([name, text]))


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", " ".join(text.split()))
