"""Jinja for templates that a user wrote: sandboxed, and held to a size and a time.

Jinja's own sandbox keeps a template from reaching Python, but not from filling the memory. Here
each value that a template makes is measured, and what could be huge is estimated beforehand.
"""

import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MappingView
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from itertools import chain
from typing import Any

from jinja2 import Environment, Template, TemplateSyntaxError, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from synth.text.allowance import Clock, OverLimit

MOST_CHARS = 10_000_000  # in one value
MOST_COUNT = 100_000  # as a width, or as the bits of a number; Jinja allows a range as many items
_MOST_CHARS_IN_ALL = 20 * MOST_CHARS
_CHARS_AN_ITEM = 8
_TAKE_A_COUNT = {"center", "ljust", "rjust", "zfill", "to_bytes", "batch", "slice", "round"}
_REPEAT_AN_ARGUMENT = {"expandtabs", "indent", "join", "replace", "translate", "wordwrap"}
_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?([-#+ \d*.]*)")
_CONTAINERS = (list, tuple, set, dict, MappingView)


class _Rendering:
    def __init__(self) -> None:
        self.clock, self._chars = Clock("The template"), 0

    def measured(self, value: Any) -> Any:
        self.clock.step()
        self._chars += (size := _size(value))
        _refuse_if_large(size)
        if self._chars > _MOST_CHARS_IN_ALL:
            raise OverLimit(
                f"The template makes over {_MOST_CHARS_IN_ALL:,} characters in all. Simplify it."
            )
        return value


_RENDERING: ContextVar[_Rendering | None] = ContextVar("rendering", default=None)


def _rendering() -> _Rendering:
    """The rendering in progress, or a new one while Jinja folds constants in compiling."""
    return _RENDERING.get() or _Rendering()


class _BoundedTemplate(Template):
    def render(self, *args: Any, **kwargs: Any) -> str:
        token = _RENDERING.set(_Rendering())
        try:
            return super().render(*args, **kwargs)
        except MemoryError:
            raise OverLimit("The template needs too much memory. Simplify it.") from None
        finally:
            _RENDERING.reset(token)


class BoundedJinja(ImmutableSandboxedEnvironment):
    """Rendering raises `OverLimit` past a limit. `filters` are added to Jinja's own."""

    template_class = _BoundedTemplate
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, filters: Mapping[str, Any] | None = None, **options: Any) -> None:
        super().__init__(**options)
        given = {**self.filters, **(filters or {})}
        self.filters = {name: _bounded(name, function) for name, function in given.items()}
        self.filters |= {"_measured": _measured, "_timed": _timed}
        self.tests = {name: _bounded("", function) for name, function in self.tests.items()}
        del self.globals["lipsum"]  # it is random, so its prompts could never be replayed

    def parse(self, source: str, name: str | None = None, filename: str | None = None) -> Any:
        try:
            return super().parse(source, name, filename)
        except (RecursionError, ValueError):
            raise _too_intricate() from None

    def compile(self, source: Any, name: Any = None, *args: Any, **kwargs: Any) -> Any:
        try:
            parsed = self.parse(source, name) if isinstance(source, str) else source
            tree = _Measuring().visit(parsed).set_environment(self)
            return super().compile(tree, name, *args, **kwargs)
        except (RecursionError, SyntaxError, MemoryError):
            raise _too_intricate() from None

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = {"*": left.bit_length() + right.bit_length()}
            bits["**"] = (left.bit_length() - 1) * right
            if bits.get(operator, 0) > MOST_COUNT:
                raise OverLimit(
                    f"The template makes a number of over {MOST_COUNT:,} bits. Use a smaller one."
                )
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            count, repeated = (left, right) if isinstance(left, int) else (right, left)
            _refuse_if_large(count * _size(repeated))
        elif operator == "%" and isinstance(left, str):
            _check_format(_PERCENT_FIELD.findall(left), right)
        return _rendering().measured(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps str.format
        owner = getattr(method, "__self__", None)
        if isinstance(owner, str | bytes | int):
            args = tuple(map(_listed, args))
            given = [*args, *(x for key, x in kwargs.items() if not key.startswith("_"))]
            if method.__name__.startswith("format"):
                fields = string.Formatter().parse(str(owner))
                _check_format([spec for _, _, spec, _ in fields if spec is not None], given)
            elif method.__name__ == "join" and given:
                _check_call("join", given[0], [owner])
            else:
                _check_call(method.__name__, owner, given)
        return _rendering().measured(super().call(context, function, *args, **kwargs))

    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        kept, size = [], 0
        for part in parts:
            kept.append(part)
            _refuse_if_large(size := size + len(part) + 1)
        return str(_rendering().measured("".join(kept)))


def try_chat_template(source: str, usual: Environment, variables: Mapping[str, Any]) -> None:
    """Raise `OverLimit` if it passes a limit on a short chat. `usual` is the one to run it later.

    Raises `TemplateSyntaxError` too. Any other fault is left for that environment to report.
    """
    jinja = BoundedJinja(usual.filters, extensions=list(map(type, usual.extensions.values())))
    chat = [{"role": role, "content": "Hello."} for role in ("system", "user", "assistant")]
    template = jinja.from_string(source)
    for messages in (chat, chat[1:2]):
        given = {"messages": messages, "add_generation_prompt": messages is not chat}
        try:
            template.render({**usual.globals, **variables, **given})
        except OverLimit as error:
            raise OverLimit(f"The chat template cannot be used. {error}") from None
        except Exception:
            continue


class _Measuring(NodeTransformer):
    """Sends what is printed, joined, sliced or listed through `_measured`, and times each loop."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        is_slice = isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
        is_tuple = isinstance(node, nodes.Tuple) and node.ctx == "load"
        if isinstance(node, nodes.For):
            node.iter = _through("_timed", node.iter)
        elif isinstance(node, nodes.Output):
            node.nodes = [
                x if isinstance(x, nodes.TemplateData) else _through("_measured", x)
                for x in node.nodes
            ]
        elif is_slice or is_tuple or isinstance(node, nodes.Concat | nodes.List | nodes.Dict):
            return _through("_measured", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


@pass_context  # so that Jinja does not call it while compiling
def _measured(_: Context, value: Any) -> Any:
    return _rendering().measured(value)


@pass_context
def _timed(_: Context, items: Iterable[Any]) -> Iterator[Any]:
    clock = _rendering().clock
    for item in items:
        clock.step()
        yield item


def _bounded(name: str, function: Any) -> Callable[..., Any]:
    at = int(hasattr(function, "jinja_pass_arg"))  # the value comes after Jinja's own argument
    is_checked = name in {*_TAKE_A_COUNT, *_REPEAT_AN_ARGUMENT, "format", "sum", "tojson"}

    @wraps(function)
    def bounded(*args: Any, **kwargs: Any) -> Any:
        if is_checked:
            args = tuple(map(_listed, args))
            _check_call(name, args[at], [*args[at + 1 :], *kwargs.values()])
        return _rendering().measured(function(*args, **kwargs))

    return bounded


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def _check_call(name: str, value: Any, arguments: list[Any]) -> None:
    """Refuse a filter or method whose result could be far larger than what it is given."""
    count = max((abs(x) for x in arguments if isinstance(x, int)), default=0)
    if name == "format":
        _check_format(_PERCENT_FIELD.findall(str(value)), arguments)
    elif name in _TAKE_A_COUNT and count > MOST_COUNT:
        raise OverLimit(f"The template gives {name} a number over {MOST_COUNT:,}. Lower it.")
    elif name == "sum" and any(isinstance(x, list | tuple) for x in arguments):
        _refuse_if_large(len(value) * _size(value) // 100)  # each addition copies all before it
    elif name in _REPEAT_AN_ARGUMENT or name == "tojson":
        longest = max(map(_size, arguments), default=0)
        each = longest if name in ("replace", "wordwrap") else max(count, longest)
        _refuse_if_large(_places(name, value, arguments) * each)


def _places(name: str, value: Any, arguments: list[Any]) -> int:
    """At how many places, at most, a call repeats one of its arguments."""
    if name == "join" and isinstance(value, Collection):
        return len(value)
    sought = {"indent": "\n", "expandtabs": "\t"}.get(name)
    if name == "replace" and arguments:
        sought = str(arguments[0])
    if sought is not None:
        return 1 + str(value).count(sought)
    return 1 + _size(value) // _CHARS_AN_ITEM


def _check_format(fields: list[str], values: Any) -> None:
    """`fields` has each field's width and precision. One with * or { takes them from `values`."""
    _refuse_if_large(size := _size(values))
    widths = " ".join(fields)
    if "*" in widths or "{" in widths:
        widths += f" {values}"
    widest = max((int(digits[:12]) for digits in re.findall(r"[1-9]\d*", widths)), default=0)
    _refuse_if_large(len(fields) * (widest + size))


def _size(value: Any) -> int:
    """About how many characters it would print as. Counting stops past the limit."""
    if isinstance(value, str | bytes):
        return len(value)
    size, waiting = 0, [value]
    while waiting and size <= MOST_CHARS:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, _CONTAINERS):
            size += _CHARS_AN_ITEM * len(item)
            waiting += chain(item, item.values()) if isinstance(item, dict) else item  # type: ignore[arg-type]
        else:
            with suppress(AttributeError):  # a namespace prints all that it holds
                waiting.append(object.__getattribute__(item, "_Namespace__attrs"))
    return size


def _refuse_if_large(size: int) -> None:
    if size > MOST_CHARS:
        raise OverLimit(
            f"The template makes a text or list of over {MOST_CHARS:,} characters. Simplify it."
        )


def _too_intricate() -> TemplateSyntaxError:
    return TemplateSyntaxError("it is nested too deeply, or has too long a number", 1)
