"""Prompts are sandboxed Jinja files, found as <job>/<lang>/<step>.jinja."""

import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from synth.assets import PROMPTS
from synth.errors import SynthError, unknown
from synth.files.text import read_text
from synth.options import Location
from synth.records import digest
from synth.text.languages import LANGUAGES

COMMON = "common"  # steps that every job may use


class Prompts:
    """A template marks turns with `{% call user() %}`, `assistant()` or `system()`.

    Values are never parsed again, so no text can open a turn or run as Jinja. A template with
    no marks is one user turn. A step named "other/step" is borrowed from another job.
    """

    def __init__(
        self, job: str, overrides: Location | None = None, inline: Mapping[str, str] | None = None
    ) -> None:
        self._job = job
        shipped = _templates(PROMPTS)
        for step, source in (inline or {}).items():
            shipped |= {f"{job}/{lang}/{step}.jinja": source for lang in LANGUAGES}
        own = _templates(Path(overrides)) if overrides else {}
        if overrides and not own:
            raise SynthError(f"{overrides} holds no prompt. Expected {job}/en/STEP.jinja in it.")
        for name in own:
            # A plug-in may have no shipped prompts to compare with.
            if name not in shipped and (PROMPTS / name.split("/")[0]).is_dir() | ("/" not in name):
                raise unknown(f"prompt in {overrides}:", name, shipped)
        self._sources = shipped | own
        self._environment = ImmutableSandboxedEnvironment(
            loader=DictLoader(self._sources),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        for name in own:
            try:
                self._environment.get_template(name)
            except TemplateSyntaxError as error:
                raise SynthError(f"The prompt {name}, line {error.lineno}: {error}") from None

    def hash(self, *borrowed: str) -> str:
        """Of every template that this job may use."""
        folders = (self._job, COMMON, *borrowed)
        return digest({k: v for k, v in self._sources.items() if k.split("/")[0] in folders})

    def render(self, step: str, lang: str, variables: Mapping[str, Any]) -> list[dict[str, Any]]:
        folder, _, stem = step.rpartition("/")
        names = [f"{job}/{lang}/{stem}.jinja" for job in (folder or self._job, COMMON)]
        name = next((name for name in names if name in self._sources), None)
        if name is None:
            raise SynthError(f"There is no prompt {names[0]}. Put it in a folder for --prompts.")
        messages: list[dict[str, Any]] = []

        def turn(role: str) -> Callable[..., str]:
            def add(caller: Callable[[], str]) -> str:
                if content := caller().strip():
                    messages.append({"role": role, "content": content})
                return ""

            return add

        turns = {role: turn(role) for role in ("system", "user", "assistant")}
        try:
            loose = self._environment.get_template(name).render({**variables, **turns}).strip()
        except Exception as error:  # a user's template can fail in any way
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {f.lineno}" for f in frames if f.filename == "<template>"]
            raise SynthError(f"The prompt {name}{''.join(lines[-1:])}: {error}") from error
        return [*messages, {"role": "user", "content": loose}] if loose else messages


def _templates(folder: Path) -> dict[str, str]:
    paths = sorted(folder.rglob("*.jinja"))
    return {path.relative_to(folder).as_posix(): _source(path) for path in paths}


def _source(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.is_relative_to(PROMPTS) else read_text(path)
