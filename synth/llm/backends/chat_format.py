"""For a model in this process: a request as its tokens, and its tokens as a reply."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rapidfuzz.distance import Prefix

from synth.core.errors import SynthError, require
from synth.llm.backends.reasoning_tokens import CHANNEL_MARKERS, MARKERS, with_think_tags
from synth.llm.backends.tool_call_text import (
    CLOSING_MARKER,
    OPENING_MARKERS,
    split_calls,
    tool_call,
)
from synth.llm.request import Reply, Request

_CALL_MARKERS = {*OPENING_MARKERS, CLOSING_MARKER}


@dataclass
class EnginePrompt:
    text: str
    tokens: list[int]
    scored_tokens: int = 0  # how many of the last tokens are `Request.scored`
    images: list[Any] = field(default_factory=list)  # Pillow's
    image_inputs: Any = None  # what the engine made of the images


class ChatFormat:
    """A model's chat template. `load_processor` is None unless the model takes images."""

    def __init__(
        self,
        name: str,
        tokenizer: Any,
        load_processor: Callable[[], Any] | None,
        variables: dict[str, Any],
    ) -> None:
        self._name, self._tokenizer, self._variables = name, tokenizer, variables
        self._load_processor = load_processor
        # vLLM's Mistral tokenizer has no template, and makes a chat's tokens itself.
        self._is_native = not hasattr(tokenizer, "chat_template")
        if self._is_native:
            specials = zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=True)
            self._controls = dict(specials)
        else:
            added = tokenizer.added_tokens_decoder
            self._controls = {n: token.content for n, token in added.items() if token.special}
        self._markers = {n for n, token in self._controls.items() if token in MARKERS}
        if self._is_native:
            return
        if not (tokenizer.chat_template or (load_processor and self.processor.chat_template)):
            raise SynthError(f"{name} has no chat template. Choose an instruct model.")

    @cached_property
    def processor(self) -> Any:
        if not self._load_processor:
            raise SynthError(f"{self._name} takes no images. Choose a vision model.")
        try:
            return self._load_processor()
        except (ImportError, OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise SynthError(
                f"Cannot load the image processor of {self._name} ({cause})."
            ) from None

    def prompt(self, request: Request) -> EnginePrompt | Reply:
        """The request's tokens, or a failed `Reply`. Raises if the model lacks a feature of it."""
        from jinja2 import TemplateError

        if self._is_native:
            return self._native_prompt(request)
        template = self._tokenizer
        if request.images or not template.chat_template:
            template = self.processor
        try:
            text = self._render(template, request)
            without = {"tools": replace(request, tools=None), "images": replace(request, images=())}
            for feature, bare in without.items():
                if getattr(request, feature) and self._render(template, bare) == text:
                    raise SynthError(
                        f"The chat template of {self._name} ignores {feature}, so the model "
                        f"would never see them. Choose a model that takes {feature}."
                    )
        except (TemplateError, ValueError) as error:
            return Reply(finish="failed", error=f"the chat template says: {error}")
        prompt = EnginePrompt(text, self._encode(text))
        if request.scored is not None:
            # The template may end in a space, which the answer's first token then takes in.
            before = self._encode(text.removesuffix(self._escaped(request.scored.strip())))
            prompt.scored_tokens = len(prompt.tokens) - Prefix.similarity(before, prompt.tokens)
            if not prompt.scored_tokens:
                return Reply(finish="failed", error="the chat template drops the text to score")
        try:
            prompt.images = [_opened(image.data) for image in request.images]
        except (OSError, ValueError):
            return Reply(finish="failed", error="an image is damaged, or too large to open")
        return prompt

    def _native_prompt(self, request: Request) -> EnginePrompt | Reply:
        if request.images:
            raise SynthError(f"To show {self._name} images, add --engine tokenizer_mode=hf.")

        def encode(messages: list[dict[str, Any]], ending: str) -> list[int]:
            options = self._variables | {ending: True, "tokenize": True, "tools": request.tools}
            return list(self._tokenizer.apply_chat_template(messages, **options))

        try:
            tokens = before = encode(request.messages, "add_generation_prompt")
            if request.scored is not None:
                tokens = encode(request.conversation(), "continue_final_message")
        except Exception as error:  # mistral-common's errors have no standard base
            return Reply(finish="failed", error=f"the tokenizer says: {error}")
        return EnginePrompt("", tokens, len(tokens) - Prefix.similarity(before, tokens))

    def with_reasoning(self, reply: Reply, prompt: EnginePrompt, written: list[int]) -> Reply:
        """The reply read again from its tokens, if special ones mark its reasoning."""
        if not self._markers or self._markers.isdisjoint(written + prompt.tokens[-4:]):
            return reply
        whole = Reply.of(self._decoded(prompt, written, set()), finish=reply.finish)
        first_token = {} if written[0] in self._markers else reply.first_token
        return replace(reply, text=whole.text, reasoning=whole.reasoning, first_token=first_token)

    def _decoded(self, prompt: EnginePrompt, written: list[int], more: set[str]) -> str:
        shown = MARKERS | CHANNEL_MARKERS | more
        kept = [n for n in written if n not in self._controls or self._controls[n] in shown]
        return with_think_tags(self._tokenizer.decode(kept), prompt.text)

    def with_calls(
        self, reply: Reply, prompt: EnginePrompt, written: list[int], tools: list[dict[str, Any]]
    ) -> Reply:
        """The reply read again from its tokens, since a call's markers may be special ones."""
        if getattr(self._tokenizer, "response_template", None):
            with suppress(ValueError, LookupError, TypeError):  # a broken call is read below
                said = self._tokenizer.parse_response(written, prefix=prompt.tokens, tools=tools)
                functions = [call["function"] for call in said.get("tool_calls") or []]
                if calls := [tool_call(f["name"], f.get("arguments", {})) for f in functions]:
                    reasoning = said.get("reasoning_content") or said.get("thinking") or ""
                    text = said.get("content") or ""
                    return replace(reply, text=text, reasoning=reasoning, tool_calls=calls)
        whole = Reply.of(self._decoded(prompt, written, _CALL_MARKERS))
        text, calls = split_calls(whole.text, tools)
        return replace(reply, text=text, reasoning=whole.reasoning, tool_calls=calls)

    def _render(self, template: Any, request: Request) -> str:
        messages = self._escaped(request.conversation())
        if template is not self._tokenizer:  # a processor's template takes typed parts
            for message in messages:
                message["content"] = [{"type": "text", "text": message["content"]}]
            if places := [{"type": "image"} for _ in request.images]:
                messages[request.image_turn()]["content"][:0] = places
        options = {"tools": self._escaped(request.tools)} if request.tools else {}
        ending = "add_generation_prompt" if request.scored is None else "continue_final_message"
        options |= {ending: True, "tokenize": False}
        return str(template.apply_chat_template(messages, **self._variables | options))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _escaped(self, value: Any) -> Any:
        """A copy in which a zero-width space keeps a control token's spelling from being one."""
        if isinstance(value, dict):
            return {key: self._escaped(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._escaped(item) for item in value]
        if isinstance(value, str):
            for control in self._controls.values():
                value = value.replace(control, f"{control[0]}\u200b{control[1:]}")
        return value


def _opened(data: bytes) -> Any:
    """The image upright and in RGB."""
    pillow = require("PIL.Image", "local")
    try:
        image = pillow.open(io.BytesIO(data))
    except pillow.DecompressionBombError as error:
        raise ValueError from error
    return require("transformers.image_utils", "local").load_image(image)
