"""Encodes examples with a Jinja chat template."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import TemplateSyntaxError

from synth.core.errors import SynthError
from synth.core.records import INLINE_REASONING, Example, Reject
from synth.training.encoding.masks import Masker, Span
from synth.training.encoding.samples import NO_REASONING, Sample, TrainOn, answers, prompts
from synth.training.encoding.template import Template
from synth.training.encoding.vocabulary import SafeTokenizer, any_of
from synth.training.encoding.written_calls import call_syntax, marker_spans, with_calls_as_text


class _Rendered(NamedTuple):
    id: str
    text: str
    spans: list[Span]
    skipped: int  # characters whose ids are known
    remarks: set[str]


class TemplateFormat:
    """Encodes with the template `source`, or for chats with tools with `tool_source`, if given."""

    def __init__(
        self,
        tokenizer: Any,
        source: str,
        variables: Mapping[str, Any],
        train_on: TrainOn,
        tool_source: str | None = None,
    ) -> None:
        self.source, self.train_on = source, train_on
        self._vocabulary = SafeTokenizer(tokenizer, source + (tool_source or ""))
        controls, given = self._vocabulary.controls, tokenizer.special_tokens_map | variables
        self._plain = self._masker(source, given)
        self._with_tools = self._masker(tool_source, given) if tool_source else self._plain
        self._syntax = call_syntax(source + (tool_source or ""))
        stops = dict.fromkeys(self._plain.template.stops + self._with_tools.template.call_stops)
        self._vocabulary.protect(*stops)
        self.stop_ids = [controls[stop] for stop in stops if stop in controls]
        self._preamble, self._skipped, self._preamble_ids = self._find_preamble()
        self.default_system = self._plain.template.default_system
        self.warnings = [
            f"The template ends turns with {stop}, which is not a control token of this "
            "tokenizer, so generation will not stop there. Is the template this model's?"
            for stop in stops
            if stop not in controls
        ]
        self.warnings += [
            f"The template never reads {name}." for name in variables if name not in source
        ]

    def _masker(self, source: str, variables: Mapping[str, Any]) -> Masker:
        try:
            return Masker(Template(source, variables, self._vocabulary.controls))
        except TemplateSyntaxError as error:
            problem = f"it is not valid Jinja at line {error.lineno} ({error.message})"
        except Reject as error:
            problem = f"on a plain question and answer, {error.detail}"
        raise SynthError(
            f"The chat template cannot be masked: {problem.rstrip('.')}. "
            "Give another with --chat-template FILE, or --chat-template chatml."
        )

    def _find_preamble(self) -> tuple[str, int, list[int]]:
        """Find the text that most chats start with, so that it is tokenized only once.

        A default system prompt is one. The ids are exact if the text is cut before a control
        token. Returns the text with that token, and the length and ids without it.
        """
        sample, vocabulary = self._plain.template.sample, self._vocabulary
        opening = sample.text[: sample.start(sample.shown[0])]
        for token in list(re.finditer(any_of(vocabulary.controls), opening))[-1:]:
            texts = [sample.text, opening[: token.start()], sample.text[token.start() :]]
            whole, head, rest = (one.ids for one in vocabulary.encode(texts, [False] * 3))
            if whole == head + rest and rest[0] in vocabulary.control_ids:
                return opening[: token.end()], token.start(), head
        return "", 0, []

    def encode(self, examples: Sequence[Example]) -> list[Sample | Reject]:
        chats = [self._render(example) for example in examples]
        good = [chat for chat in chats if isinstance(chat, _Rendered)]
        escaped = ["control_text" in chat.remarks for chat in good]
        encodings = iter(self._vocabulary.encode([c.text[c.skipped :] for c in good], escaped))
        return [self._label(c, next(encodings)) if isinstance(c, _Rendered) else c for c in chats]

    def _render(self, example: Example) -> _Rendered | Reject:
        masker = self._with_tools if example.tools else self._plain
        plain = [message.to_row() for message in example.messages]
        for message in plain:
            message.pop("weight", None)
        chat, tools = list(map(self._escaped, plain)), self._vocabulary.escape(example.tools)
        remarks = {"control_text"} if (chat, tools) != (plain, example.tools) else set()
        if tools and not masker.template.shows_tools:
            remarks.add("tools_dropped")
        if not all(message.weight for message in example.messages):
            remarks.add("marked_bad")
        has_calls = any(message.tool_calls for message in example.messages)
        if self._syntax and has_calls and not masker.template.shows_calls:
            chat = [with_calls_as_text(message, self._syntax) for message in chat]
            remarks.add("calls_written")
        if masker.template.thinking_switch and not _reasons(example):
            remarks.add(f"{NO_REASONING}{masker.template.thinking_switch}")
        try:
            trained, asked = answers(example, self.train_on), prompts(example, self.train_on)
            text, spans = masker.mask(chat, tools, trained, remarks, asked)
        except Reject as error:
            return error
        skipped = self._skipped if text.startswith(self._preamble) else 0
        return _Rendered(example.id, text, spans, skipped, remarks)

    def _escaped(self, message: dict[str, Any]) -> dict[str, Any]:
        if len(message) == 2 and not self._vocabulary.spelled(message["content"]):
            return message
        escape = self._vocabulary.escape
        escaped: dict[str, Any] = escape(message)
        if message["role"] != "assistant":
            return escaped
        parts = INLINE_REASONING.match(message["content"])
        thought = parts[1] + escape(parts[2]) + parts[3] if parts else ""
        answer = parts[4] if parts else message["content"]
        return escaped | {"content": thought + self._escaped_around_calls(answer)}

    def _escaped_around_calls(self, answer: str) -> str:
        """A call's markers are the model's own tokens. A mere mention of one stays text."""
        escape, done, position = self._vocabulary.escape, "", 0
        for start, end in marker_spans(answer, self._syntax) if self._syntax else ():
            done, position = done + escape(answer[position:start]) + answer[start:end], end
        return str(done + escape(answer[position:]))

    def _label(self, rendered: _Rendered, encoding: Any) -> Sample | Reject:
        vocabulary, skipped, trained = self._vocabulary, rendered.skipped, []
        head, ids = self._preamble_ids if skipped else [], encoding.ids
        for span in rendered.spans:
            start, end = vocabulary.covering(encoding, span.start - skipped, span.end - skipped)
            if ids[start] in vocabulary.control_ids:
                # A header's token overlaps the answer if it swallows the space after it.
                left, right = (skipped + edge for edge in encoding.token_to_chars(start))
                start += left < span.start and not rendered.text[span.start : right].strip()
            if span.stop in vocabulary.controls:
                clean = ids[end - 1] == vocabulary.controls[span.stop]
            else:  # ordinary text, whose last token must not reach into the next header
                right = skipped + encoding.token_to_chars(end - 1)[1]
                clean = not (span.stop and rendered.text[span.end : right].strip())
            if not clean:
                return Reject("no_stop_token", f"{span.stop} is not one token after an answer")
            trained.append((len(head) + start, len(head) + end))
        return Sample.masked(rendered.id, head + ids, trained, rendered.remarks)


def _reasons(example: Example) -> bool:
    """Whether the last answer has reasoning, or the system prompt has a switch of its own."""
    if any("/no_think" in text for text in example.said_by("system")):
        return True
    answers = (message for message in reversed(example.messages) if message.role == "assistant")
    last = next(answers, None)
    return not last or bool(last.reasoning_content or INLINE_REASONING.match(last.content))
