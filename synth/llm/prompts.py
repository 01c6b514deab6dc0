"""Prompts are sandboxed Jinja files, found as <job>/<lang>/<step>.jinja."""

import json
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, StrictUndefined, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from synth.core.assets import PROMPTS
from synth.core.errors import SynthError, unknown
from synth.core.options import Location
from synth.core.records import digest
from synth.io.text import read_text
from synth.text.languages import LANGUAGES, is_language, profile_code
from synth.text.user_templates import BoundedJinja

COMMON = "common"  # steps that every job may use
Templates = Mapping[str, str]  # sources by file name
_ROLES = ("system", "user", "assistant")


@dataclass
class Prompts:
    """A job's templates: the shipped ones, then a plug-in's `inline` ones, then the user's.

    A template marks turns with `{% call user() %}`, `assistant()` or `system()`. Values are never
    parsed again, so no text can open a turn or run as Jinja. A template with no marks is one user
    turn. A step named "other/step" is borrowed from another job.
    """

    job: str
    overrides: Location | None = None
    inline: Templates = field(default_factory=dict)  # by step, for every language
    borrowed: tuple[str, ...] = ()  # the other jobs whose steps it uses
    shipped: Templates = field(default_factory=lambda: _templates(PROMPTS))  # or a folder's copies
    added: Templates = field(default_factory=dict)  # shipped since that folder was made

    def __post_init__(self) -> None:
        inline = {
            f"{self.job}/{lang}/{step}.jinja": source
            for step, source in self.inline.items()
            for lang in LANGUAGES
        }
        self._defaults = {**self.added, **self.shipped, **inline}
        own = self._own = _templates(Path(self.overrides)) if self.overrides else {}
        if self.overrides and not own:
            raise SynthError(
                f"{self.overrides} holds no prompt. Expected {self.job}/en/STEP.jinja in it."
            )
        for name in own:
            if _as_shipped(name) in self._defaults:
                continue
            # A plug-in may have no shipped prompts to compare with.
            if "/" not in name or (PROMPTS / name.split("/")[0]).is_dir():
                raise unknown(f"prompt in {self.overrides}:", name, self._defaults)
        self._hashed = {**self.shipped, **inline, **own}
        self._sources = self._defaults | own
        self._variables: dict[str, frozenset[str]] = {}
        self._find = cache(self._look_up)
        for name in [*inline, *own]:
            try:
                self._environment.get_template(name)
            except TemplateSyntaxError as error:
                raise SynthError(f"The prompt {name}, line {error.lineno}: {error}") from None

    @cached_property
    def _environment(self) -> ImmutableSandboxedEnvironment:
        kind = BoundedJinja if self.overrides else ImmutableSandboxedEnvironment
        return _environment(kind, self._sources)

    def hash(self) -> str:
        """A digest of every template that this job may use. Folders store it: keep it stable."""
        folders = (self.job, COMMON, "shape", *self.borrowed)
        return digest({k: v for k, v in self._hashed.items() if k.split("/")[0] in folders})

    def variables(self, step: str) -> frozenset[str]:
        """The names that a step's template reads, in any language, overridden or not."""
        if step not in self._variables:
            names = {name for lang in LANGUAGES if (name := self._find(step, lang))}
            read, seen = set[str](), set[str]()
            while names:
                seen.add(name := names.pop())
                for source in {self._sources.get(name, ""), self._defaults.get(name, "")}:
                    tree = self._environment.parse(source)
                    read |= meta.find_undeclared_variables(tree)
                    names |= set(filter(None, meta.find_referenced_templates(tree))) - seen
            self._variables[step] = frozenset(read)
        return self._variables[step]

    def is_shipped(self, step: str, lang: str) -> bool:
        return self._find(step, lang) in self.shipped

    def lacks_json(self, step: str, lang: str) -> bool:
        """Whether the user has replaced a step's template with one that does not ask for JSON."""
        name = self._find(step, lang) or ""
        return name in self._own and "json" not in self._own[name].lower()

    def _look_up(self, step: str, lang: str) -> str | None:
        folder, _, stem = step.rpartition("/")
        jobs, codes = (folder or self.job, COMMON), (lang, profile_code(lang))
        names = (f"{job}/{code}/{stem}.jinja" for job in jobs for code in codes)
        return next((name for name in names if name in self._sources), None)

    def render(self, step: str, lang: str, variables: Mapping[str, Any]) -> list[dict[str, Any]]:
        if (name := self._find(step, lang)) is None:
            if self.inline:
                raise unknown(f"step in the prompts of {self.job}:", step, self.inline)
            folder, _, stem = step.rpartition("/")
            raise SynthError(
                f"There is no prompt {folder or self.job}/{lang}/{stem}.jinja. "
                "Put it in a folder for --prompts."
            )
        messages: list[dict[str, Any]] = []

        def add_turn(role: str, caller: Callable[[], str]) -> str:
            if content := caller().strip():
                messages.append({"role": role, "content": content})
            return ""

        turns = {role: partial(add_turn, role) for role in _ROLES}
        try:
            template = self._environment.get_template(name)
            template.globals = self._environment.globals  # its own are slow to copy
            loose = template.render({**variables, **turns}).strip()
        except Exception as error:  # a user's template can fail in any way
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {f.lineno}" for f in frames if f.filename == "<template>"]
            raise SynthError(f"The prompt {name}{''.join(lines[-1:])}: {error}") from error
        return [*messages, {"role": "user", "content": loose}] if loose else messages


def variables_in(source: str) -> set[str]:
    """The names that a step must pass to a template: all it reads, less those that any gets."""
    tree = _environment(ImmutableSandboxedEnvironment, {}).parse(source)
    return meta.find_undeclared_variables(tree) - {*_ROLES, "language"}


def _environment(
    kind: type[ImmutableSandboxedEnvironment], sources: Templates
) -> ImmutableSandboxedEnvironment:
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "auto_reload": False}
    environment = kind(loader=DictLoader(sources), undefined=StrictUndefined, **options)
    # Jinja's own `tojson` is for HTML: it sorts the keys, and escapes Chinese and apostrophes.
    environment.filters["json"] = partial(json.dumps, ensure_ascii=False)
    return environment


def _as_shipped(name: str) -> str:
    """The shipped file that `name` stands in for: a user may add a language to a step."""
    parts = name.split("/")
    if len(parts) == 3 and is_language(parts[1]):
        parts[1] = profile_code(parts[1])
    return "/".join(parts)


def _templates(folder: Path) -> dict[str, str]:
    paths = sorted(folder.rglob("*.jinja"))
    return {path.relative_to(folder).as_posix(): _source(path) for path in paths}


def _source(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.is_relative_to(PROMPTS) else read_text(path)
