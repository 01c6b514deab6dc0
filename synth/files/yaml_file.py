"""A YAML file that people write by hand, with the line of each value for error messages."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson
import yaml

from synth.errors import SynthError
from synth.files.text import read_text

Place = Sequence[str | int]
_QUOTE = "Put a text that starts with {{, or holds ': ' or ' #', in quotes."
_WORDS = ("true", "false", "null")
_MOST_VALUES = 1_000_000  # aliases can make a small file stand for a huge one


class YamlFile:
    """Keys are always text. So are `no`, dates, `007` and a listed `3.10`, unlike in YAML 1.1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[tuple[str | int, ...], int] = {}
        try:
            root = yaml.compose(read_text(path), yaml.SafeLoader)
            self.content = None if root is None else self._value(root, ())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = f"this is not YAML ({error.problem}). Check the indentation. {_QUOTE}"
            raise SynthError(f"{path}, line {line}: {problem}") from None
        except (yaml.YAMLError, RecursionError):
            raise SynthError(f"{path} is not a YAML file.") from None

    def error(self, place: Place, problem: object, lines_below: int = 0) -> SynthError:
        """At the deepest part of `place` that the file has."""
        found: tuple[str | int, ...] = ()
        for part in place:
            found += (part,) * ((*found, part) in self._lines)
        line = self._lines.get(found, 1) + lines_below
        return SynthError(f"{self.path}, line {line}: {problem}")

    def _value(self, node: yaml.Node, place: tuple[str | int, ...]) -> Any:
        is_block = isinstance(node, yaml.ScalarNode) and node.style in ("|", ">")
        if is_block or place not in self._lines:
            self._lines[place] = node.start_mark.line + 1 + is_block
        if len(self._lines) > _MOST_VALUES:
            raise SynthError(f"{self.path} has over {_MOST_VALUES:,} values. Shorten it.")
        if isinstance(node, yaml.SequenceNode):
            items = [self._value(item, (*place, at)) for at, item in enumerate(node.value)]
            pairs = list(zip(items, node.value, strict=True))
            if any(isinstance(x, float) and str(x) != item.value for x, item in pairs):
                return [item.value if isinstance(x, float) else x for x, item in pairs]  # 3.10
            return items
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, place)
        merged, own = dict[str, Any](), dict[str, Any]()
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(place, _QUOTE)
            self._lines[(*place, key.value)] = key.start_mark.line + 1
            if key.value in own:
                raise self.error((*place, key.value), f"'{key.value}' is given twice. Remove one.")
            if key.value == "<<" and isinstance(item, yaml.MappingNode):
                merged |= self._value(item, place)
            else:
                own[key.value] = self._value(item, (*place, key.value))
        return merged | own

    def _scalar(self, node: yaml.ScalarNode, place: Place) -> Any:
        if node.style == '"' and "\b" in node.value:
            raise self.error(place, "In double quotes, \\b is a backspace. Use single quotes.")
        after = (node.end_mark.buffer or "")[node.end_mark.pointer :][:3]
        if not node.style and " " in node.value and re.match(r" #\w", after):
            raise self.error(place, f"' #' starts a comment here. {_QUOTE}")
        return node.value if node.style else _plain_value(node.value)


def _plain_value(text: str) -> Any:
    """As JSON reads it, or else as text."""
    try:
        return orjson.loads(text.lower() if text.lower() in _WORDS else text)
    except orjson.JSONDecodeError:
        return None if text in ("", "~") else text
