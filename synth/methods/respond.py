"""Answers given instructions, and nothing else."""

from collections.abc import Iterator

from synth.methods.judge import without_scores
from synth.methods.shared.seeds import SeededStrategy
from synth.options import Source
from synth.records import Example, Message, Reject
from synth.runner.work import Work, whole

_OF_THE_OLD_ANSWER = (
    *("support", "principles", "brief_answer", "brief_model", "verbose_failed", "chat_ended"),
)


class Respond(SeededStrategy):
    """You have instructions: answer each, in order.

    A row's last user turn is answered. Its system prompt, history and tools are
    kept, and an answer that it already has is replaced.
    """

    name = "respond"
    threshold_options = ("keep_reasoning",)

    seeds: Source
    """the instructions: files, folders, a run folder or a Hugging Face dataset"""
    keep_reasoning: bool = False
    """store the model's reasoning in the answer's reasoning_content"""

    def items(self) -> Iterator[Example]:
        return self.read_seeds()

    def total(self) -> int:
        return self.seed_languages.total()

    def _most_yield(self, with_n: bool) -> int | None:
        return 1

    async def make(self, item: Example, work: Work) -> None:
        work.lang = self.lang or self._language_of(item.prompt)
        if item.images or item.videos:
            raise Reject("has_media", "the model is sent text only")
        turns = list(item.messages)
        while turns and turns[-1].role == "assistant":
            turns.pop()
        history = [turn for turn in turns if turn.role != "system"]
        if not history:
            raise Reject("no_instruction")
        system = self.system or "\n\n".join(item.said_by("system"))
        reply = whole(await work.reply("answer", history, system_prompt=system, tools=item.tools))
        reasoning = reply.reasoning if self.keep_reasoning else ""
        answer = Message(role="assistant", content=reply.text, reasoning_content=reasoning)
        turns.append(answer.model_copy(update={"tool_calls": list(reply.tool_calls)}))
        extra = without_scores(item.meta.extra, *_OF_THE_OLD_ANSWER)
        lang = work.lang if self._continues_first_release else self._language_of(item.prompt)
        meta = item.meta.model_copy(update={"parent": item.id, "lang": lang, "extra": extra})
        work.keep(item.model_copy(update={"id": "", "messages": turns, "meta": meta}))
