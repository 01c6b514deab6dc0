"""One request as a method words it: a step's template, its variables, and the request's options."""

import difflib
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from synth.core.errors import SynthError, unknown
from synth.core.options import as_list
from synth.core.records import Message
from synth.io.media.image_files import read_image
from synth.llm.prompts import Prompts
from synth.llm.request import Request
from synth.llm.settings import ModelSettings
from synth.text.languages import ASCII_LANGUAGE, LANGUAGES, profile
from synth.text.shapes import Shape, Toolbox, shape_of

MAIN, JUDGE = "model", "judge"
WRITING = {"max_tokens": 1024, "temperature": 0.7, "logprobs": False}
TYPED = ("role", "images", "shape", "show_schema", "tools")
# What other libraries call their request options. A model would never get these.
_FOREIGN = (
    *("best_of", "extra_body", "frequency_penalty", "functions", "grammar", "guided_choice"),
    *("guided_json", "guided_regex", "json_mode", "json_schema", "k", "logit_bias"),
    *("max_completion_tokens", "max_new_tokens", "min_p", "model", "n", "output_schema"),
    *("presence_penalty", "reasoning_effort", "repetition_penalty", "response_format"),
    *("response_model", "retries", "schema", "seed", "stop", "stream", "structured_outputs"),
    *("timeout", "tool_choice", "top_k", "top_logprobs", "top_p"),
)


@dataclass(frozen=True)
class Setting:
    """What all the items of a job have in common."""

    job: str
    prompts: Prompts
    variables: Mapping[str, Any]  # for every template
    seed: int
    roles: tuple[str, ...]
    model_names: Mapping[str, str] = field(default_factory=dict)  # by role
    notes: dict[str, None] = field(default_factory=dict)  # lines for the summary, each once

    def model_name(self, role: str = MAIN) -> str:
        """A role that has no model of its own is played by the main one."""
        return self.model_names.get(role) or self.model_names.get(MAIN, "")

    def has_model(self, role: str) -> bool:
        return role in self.model_names

    def render(self, step: str, lang: str, variables: Mapping[str, Any]) -> list[dict[str, Any]]:
        named = {"language": profile(lang).name}
        return self.prompts.render(step, lang, {**named, **self.variables, **variables})


@dataclass(frozen=True, slots=True)
class Call:
    """A request before its model's own options are applied to it."""

    step: str
    request: Request
    role: str = MAIN
    writes: bool = True  # false for a verdict or a score, whose limit --max-tokens leaves alone
    shape: Shape | None = None
    toolbox: Toolbox | None = None
    draw: str = ""  # what tells this item's sampled replies from others', if not its place
    lang: str = ASCII_LANGUAGE  # of the work that it belongs to
    any_limit: bool = False  # it is greedy, and a reply that ended under another limit will do

    def role_among(self, roles: Container[str]) -> str:
        """Its own role if that has a model, or else the main one."""
        return self.role if self.role in roles else MAIN

    def sent_to(self, model: ModelSettings) -> Request:
        """The request under a model's own sampling options, which apply to what it writes."""
        asked = self.request
        limit = (self.writes and model.max_tokens) or asked.max_tokens
        is_sampled = self.writes and asked.temperature > 0
        own = is_sampled and model.temperature is not None
        return Request(
            asked.messages,
            limit + (0 if asked.scored else model.thinking_tokens),
            model.temperature or 0 if own else asked.temperature,
            model.top_p if is_sampled else None,
            *(asked.logprobs, asked.schema, asked.tools, asked.images, asked.scored),
        )


def build_call(
    setting: Setting,
    lang: str,
    step: str,
    history: Iterable[Message],
    given: Mapping[str, Any],
    fixed: Mapping[str, Any] | None = None,
) -> Call:
    """Sort a step's keyword arguments into options and variables, and render its prompt.

    `fixed` holds the options of a request that writes nothing, which has only a role and images.
    """
    read = setting.prompts.variables(step)
    known = TYPED[:2] if fixed else (*WRITING, *TYPED)
    options, variables = {"role": MAIN, **WRITING, **(fixed or {})}, {}
    for name, value in given.items():
        # A template may have a variable of its own called `shape`, `tools`, `images` or `role`.
        is_variable = name in TYPED and name in read and not isinstance(value, type)
        if name not in known or is_variable:
            variables[name] = value
        elif value is not None:
            options[name] = value
    messages = setting.render(step, lang, given) + [_as_history(turn) for turn in history]
    for name in variables.keys() - read:
        _report_unread(name, known, setting, step, lang)
    limit, temperature = options["max_tokens"], options["temperature"]
    are_numbers = isinstance(limit, int) and isinstance(temperature, int | float)
    if not (are_numbers and limit > 0 and temperature >= 0):
        raise SynthError(
            f"The step '{step}' needs a whole max_tokens above 0, and a temperature of 0 or more."
        )
    role, shape, tools = options.pop("role"), options.pop("shape", None), options.pop("tools", None)
    if role not in setting.roles:
        raise unknown(f"role in the step '{step}':", str(role), setting.roles)
    if shape is not None and tools:
        raise SynthError(f"The step '{step}' has both shape= and tools=. Give one of them.")
    shape, toolbox = None if shape is None else shape_of(shape), Toolbox(tools) if tools else None
    options["schema"] = shape and shape.schema
    # The worked examples are in English, and a model would follow them.
    if lang not in LANGUAGES and "language" in read and setting.prompts.is_shipped(step, lang):
        _append(messages, setting.render("shape/language", lang, {}))
    # A server that constrains its decoding still shows the model no schema.
    if (options.pop("show_schema", True) or setting.prompts.lacks_json(step, lang)) and shape:
        schema = orjson.dumps(shape.schema).decode()
        _append(messages, setting.render("shape/schema", lang, {"schema": schema}))
    options["images"] = tuple(map(read_image, as_list(options.get("images", ()))))
    request = Request(messages, tools=toolbox.definitions if toolbox else None, **options)
    return Call(step, request, role, not fixed, shape, toolbox, lang=lang)


def _append(messages: list[dict[str, Any]], rendered: list[dict[str, Any]]) -> None:
    """Add a user turn's text to the last user turn."""
    added = rendered[-1]
    if messages and messages[-1]["role"] == "user":
        added["content"] = f"{messages.pop()['content']}\n\n{added['content']}"
    messages.append(added)


def _report_unread(name: str, known: Iterable[str], setting: Setting, step: str, lang: str) -> None:
    """Refuse an argument that the template lacks if it looks like an option, or else note it."""
    prompts = setting.prompts
    is_variable = any(name in prompts.variables(other) for other in prompts.inline)
    options = (*WRITING, *TYPED, *_FOREIGN)
    if not is_variable and difflib.get_close_matches(name, options, n=1, cutoff=0.8):
        raise SynthError(
            f"The step '{step}' was given {name}=, which is neither in its template nor one of "
            f"its request options ({', '.join(known)}). Other request fields go in --extra-body."
        )
    if not prompts.is_shipped(step, lang):
        setting.notes[f"The step '{step}' is given {name}=, which its template never uses."] = None


def _as_history(turn: Message) -> dict[str, Any]:
    row = turn.to_row()
    row.pop("reasoning_content", None)  # some servers refuse earlier reasoning
    row.pop("weight", None)
    return row
