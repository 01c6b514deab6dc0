"""Keeps work in another language from the embedded model, which would answer it with nonsense."""

from collections.abc import Collection

from synth.core.errors import SynthError
from synth.core.records import Reject
from synth.llm.model import Model
from synth.llm.runner.calls import JUDGE, MAIN, Call
from synth.llm.settings import DEFAULT_MODEL
from synth.text.languages import ASCII_LANGUAGE, OTHER, profile, words_by_language

_CAPABLE_MODEL = "Qwen/Qwen2.5-7B-Instruct"
_MOST_STRAYS = 0.1  # of the items: a few among English ones are rejected, and more stop the run


class EnglishOnly:
    """The check for one run. Models in `scored_roles` may be asked what they cannot do."""

    def __init__(self, scored_roles: Collection[str]) -> None:
        self._flags = {MAIN: "--model", JUDGE: "--judge-model"}
        self._scored_roles = scored_roles
        self._strays: set[int] = set()
        self.items = 0  # started so far

    def check(self, call: Call, role: str, model: Model, item: int) -> None:
        """Raise if `model`, in `role`, is the embedded one and `call` is not in English."""
        is_embedded = model.kind != "openai" and model.name in (None, DEFAULT_MODEL)
        if not is_embedded or role not in self._flags or role in self._scored_roles:
            return
        if (code := _language(call)) == ASCII_LANGUAGE:
            return
        name = code if code == OTHER else profile(code).name
        self._strays.add(item)
        if len(self._strays) <= _MOST_STRAYS * self.items:
            raise Reject("not_english", f"It is in {name}.")
        flag = self._flags[role]
        raise SynthError(
            f"This work is in {name}, and the embedded model, {DEFAULT_MODEL}, knows only English. "
            f"Name one that can do it, as in {flag} {_CAPABLE_MODEL}, or a server with "
            f"{flag.removesuffix('model')}base-url."
        )


def _language(call: Call) -> str:
    """That of the call's prompts, or else the commonest in its last user turn or system turn."""
    if call.lang != ASCII_LANGUAGE:
        return call.lang
    last = {turn["role"]: turn["content"] for turn in call.request.messages}
    for role in ("user", "system"):
        words = words_by_language(last.get(role, ""))
        if (code := max([ASCII_LANGUAGE, *words], key=words.__getitem__)) != ASCII_LANGUAGE:
            return code
    return ASCII_LANGUAGE
