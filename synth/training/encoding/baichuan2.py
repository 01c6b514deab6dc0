"""Baichuan2's fine-tuning format, whose labels are not a mask over its ids."""

from collections.abc import Sequence
from typing import Any

from synth.core.errors import SynthError
from synth.core.records import Example, Reject
from synth.training.encoding.samples import Sample, TrainOn, answers, prompts
from synth.training.encoding.vocabulary import SafeTokenizer

# The system text stands bare, as in the vendor's inference code.
_MARKERS = {"system": [], "user": [195], "assistant": [196]}
_SPELLINGS = ["<reserved_106>", "<reserved_107>"]
_EOS = 2


class Baichuan2Format:
    source = "baichuan2"
    default_system = ""

    def __init__(self, tokenizer: Any, train_on: TrainOn) -> None:
        if tokenizer.convert_ids_to_tokens([195, 196]) != _SPELLINGS:
            raise SynthError(
                "The baichuan2 format needs Baichuan2's tokenizer, where ids 195 and 196 mark "
                "the speakers. For another base model, use --chat-template chatml."
            )
        self.stop_ids, self.warnings, self.train_on = [_EOS], list[str](), train_on
        self._vocabulary = SafeTokenizer(tokenizer)
        self._vocabulary.protect(*_SPELLINGS)

    def encode(self, examples: Sequence[Example]) -> list[Sample | Reject]:
        texts = [message.content for example in examples for message in example.messages]
        tokens = iter(self._vocabulary.encode_plain(texts))
        return [self._sample(one, [next(tokens) for _ in one.messages]) for one in examples]

    def _sample(self, example: Example, texts: list[list[int]]) -> Sample | Reject:
        messages = example.messages
        if any(message.tool_calls or message.role == "tool" for message in messages):
            return Reject("template_drops_text", "the baichuan2 format has no tool calls")
        try:
            trained = answers(example, self.train_on)
        except Reject as error:
            return error
        if not all(message.weight for message in messages):  # its stop tokens are always trained
            return Reject("marked_bad", "the baichuan2 format cannot leave an answer out")
        with_text = {*trained, *prompts(example, self.train_on)}
        ids, spans, markers = list[int](), [], []
        for i, (message, text) in enumerate(zip(messages, texts, strict=True)):
            if message.role == "user" and (self.train_on != "last" or i - 1 in trained):
                markers.append(len(ids))
            ids += _MARKERS[message.role] + text
            if i in with_text:
                spans.append((len(ids) - len(text), len(ids)))
        ids.append(_EOS)
        spans.append((len(ids) - 1, len(ids)))
        happened = {
            "control_text": any(self._vocabulary.spelled(one.content) for one in messages),
            "reasoning_dropped": any(one.reasoning_content for one in messages),
            "tools_dropped": bool(example.tools),
        }
        sample = Sample.masked(example.id, ids, spans, set(filter(happened.get, happened)))
        for position in markers:
            sample.labels[position] = _EOS  # the model learns to stop where the user comes in
        return sample
