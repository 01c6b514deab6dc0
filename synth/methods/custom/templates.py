"""A spec's Jinja templates, whose names are checked before anything is sent."""

import json
from collections.abc import Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes

from synth.core.errors import unknown
from synth.core.records import Reject
from synth.io.yaml_file import Place, YamlFile
from synth.text.allowance import OverLimit, Overruns
from synth.text.user_templates import BoundedJinja

Names = Mapping[str, Any]  # what a template may read, each with its JSON Schema if it has one


def as_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own `tojson` would sort the keys, and escape Chinese, apostrophes and brackets."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=str)


def as_text(value: Any) -> Any:
    if isinstance(value, dict | list | bool):
        return as_json(value)
    if isinstance(value, float):  # 0.1 + 0.2
        return float(f"{value:.12g}")
    return "" if value is None else value


class _Jinja(BoundedJinja):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the field, and not the dict's method."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


_JINJA = _Jinja(
    {"tojson": as_json},
    undefined=StrictUndefined,
    finalize=as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Template:
    def __init__(self, source: str, names: Names, file: YamlFile, place: Place) -> None:
        self._file, self._place, self._overruns = file, place, Overruns()
        try:
            tree = _JINJA.parse(source)
            self._compiled = _JINJA.from_string(source)
        except TemplateSyntaxError as error:
            problem = f"This is not a valid template: {str(error.message).rstrip('.')}."
            raise file.error(place, problem, error.lineno - 1) from None
        self.reads = meta.find_undeclared_variables(tree)
        for node in tree.find_all(nodes.Name):
            if node.name in self.reads - names.keys():
                problem = f"{unknown('name', node.name, names)} Only earlier steps can be read."
                raise file.error(place, problem, node.lineno - 1)
        for lookup in tree.find_all(nodes.Getattr):
            fields = _fields(lookup.node, {name: names[name] for name in self.reads})
            if fields and lookup.attr not in fields and not hasattr(dict, lookup.attr):
                raise file.error(place, unknown("field", lookup.attr, fields), lookup.lineno - 1)
        for name in names:
            if source.strip() == name:
                raise file.error(place, f'For its value, write "{{{{ {name} }}}}".')
            if f"{{{name}}}" in source.replace("{{", "").replace("}}", "") and not self.reads:
                raise file.error(place, f"Write {{{{ {name} }}}}, with two braces on each side.")

    def render(self, row: Mapping[str, Any]) -> str:
        with self._overruns.counted():
            try:
                return self._compiled.render(row).strip()
            except OverLimit as error:
                raise OverLimit(str(self._file.error(self._place, error))) from None
            except Exception as error:  # it may depend on the row, as an optional field does
                problem = str(self._file.error(self._place, error))
                raise Reject("template_failed", problem) from None


def _fields(node: nodes.Node, names: Names) -> Mapping[str, Any]:
    schema = None
    if isinstance(node, nodes.Name):
        schema = names.get(node.name)
    elif isinstance(node, nodes.Getattr):
        schema = _fields(node.node, names).get(node.attr)
    return schema.get("properties", {}) if isinstance(schema, dict) else {}
