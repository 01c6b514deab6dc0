"""Finds the characters of a rendered chat that the model has to produce.

An answer starts where the prompt that the model would be given stops agreeing with the rendered
chat, and ends with the first stop token after the answer's last text.
"""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from synth.core.records import Reject
from synth.training.encoding.rendering import MARK, Chat, Layout, Piece
from synth.training.encoding.template import Template
from synth.training.encoding.vocabulary import any_of

_MOST_OPENINGS = 4096
_LEFT_OUT = {
    "content": "the template leaves out the text of {}",
    "call": "the template leaves out the tool call of {}; give one that writes tool calls with "
    "--chat-template, or write them as text",
}


class Span(NamedTuple):
    start: int
    end: int
    stop: str  # empty for a prompt, or where the template runs on into the next answer


class Masker:
    def __init__(self, template: Template) -> None:
        self.template = template
        self._stop = re.compile(any_of(template.stops))
        self._call_stop = re.compile(any_of(template.call_stops))
        self._openings: dict[tuple[str, str], tuple[int, bool]] = {}

    def mask(
        self,
        chat: Chat,
        tools: Any,
        trained: Collection[int],
        remarks: set[str],
        trained_text: Collection[int] = (),
    ) -> tuple[str, list[Span]]:
        """The rendered text and the spans to train. Warnings go into `remarks`.

        `trained` are answers. Of the messages in `trained_text` only their own text counts, and
        nothing that the template puts around it.
        """
        layout = self.template.layout(chat, tools)
        self._check_losses(layout, trained, remarks)
        text, shown, first = layout.text, layout.shown, 0
        spans: list[Span] = []
        for last, piece in enumerate(shown):
            following = shown[last + 1] if last + 1 < len(shown) else None
            if following and following.message == piece.message:
                continue
            if piece.message in trained:
                start = self._start(layout, first, tools, piece.message == max(trained), remarks)
                calls = any(own.kind == "call" for own in shown[first : last + 1])
                if piece.kind == "content" and layout.start(piece) == piece.end:
                    remarks.add("answer_changed")
                limit = layout.start(following) if following else len(text)
                stop = (self._call_stop if calls else self._stop).search(text, piece.end, limit)
                if stop:
                    end, word = stop.end(), stop[0]
                elif not following:
                    word = (self.template.call_stops if calls else self.template.stops)[0]
                    text += word
                    end = len(text)
                    remarks.add("stop_added")
                elif (
                    chat[following.message]["role"] == "assistant"
                    and not layout.after(last).strip()
                ):
                    end, word = piece.end, ""
                else:
                    raise Reject(
                        "no_stop_token",
                        f"the template puts no stop token after message {piece.message + 1}",
                    )
                spans.append(Span(max(start, spans[-1].end if spans else 0), end, word))
            first = last + 1
        texts = (Span(layout.start(x), x.end, "") for x in shown if x.message in trained_text)
        return text, spans + [span for span in texts if span.start < span.end]

    def _check_losses(self, layout: Layout, trained: Collection[int], remarks: set[str]) -> None:
        if self.template.rewrites_history and len(trained) > 1:
            remarks.add("history_rewritten")
        for piece in layout.dropped:
            message = layout.marked[piece.message]
            if piece.kind == "call" or (piece.kind == "content" and "tool_calls" not in message):
                where = f"message {piece.message + 1} ({message['role']})"
                raise Reject("template_drops_text", _LEFT_OUT[piece.kind].format(where))
            if piece.message in trained:
                earlier = piece.message < max(trained) and self._shown_when_last(layout, piece)
                remarks.add("history_rewritten" if earlier else f"{piece.kind}_dropped")
        if missing := set(trained) - {piece.message for piece in layout.shown}:
            raise Reject(
                "empty_answer", f"the template shows nothing of message {min(missing) + 1}"
            )

    def _shown_when_last(self, layout: Layout, piece: Piece) -> bool:
        try:
            return piece.mark in self.template.render(layout.marked[: piece.message + 1])
        except Reject:
            return False

    def _start(self, layout: Layout, first: int, tools: Any, last: bool, remarks: set[str]) -> int:
        """Where the turn whose first piece is `shown[first]` starts."""
        piece, previous = layout.shown[first], layout.shown[first - 1]
        if not first:
            raise Reject("unsure_mask", f"no text comes before message {piece.message + 1}")
        if previous.message > piece.message:  # text that the template moved behind the tool results
            return layout.start(piece)
        gap = layout.after(first - 1)
        key = (layout.marked[previous.message]["role"], gap)
        if not (opening := self._openings.get(key)):
            prompt = self.template.render(layout.marked[: piece.message], tools, prompt=True)
            _, found, tail = prompt.rpartition(previous.mark)
            if not found:
                raise Reject("unsure_mask", f"the prompt for message {piece.message + 1} differs")
            tail = MARK.sub("", tail) + self.template.missing_prompt
            before, header, _ = gap.partition(self.template.header or "\0")
            length = max(self.template.agreed(tail, gap), len(before + header) if header else 0)
            opening = (length, gap.startswith(tail.rstrip()))
            if len(self._openings) < _MOST_OPENINGS:
                self._openings[key] = opening
        if last and not opening[1]:
            remarks.add("prompt_differs")
        return previous.end + opening[0]
