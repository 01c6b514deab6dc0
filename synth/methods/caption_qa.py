"""Caption to QA (Macaw-LLM, arXiv 2306.09093): a text model writes as if it saw the scene."""

import posixpath
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from synth.checks.rules.wrong_language import wrong_language
from synth.core.options import Source
from synth.core.records import Document, Example, Reject, Rejection
from synth.io.media.captions import read_captions
from synth.io.media.media_types import MEDIA_MARK
from synth.llm.runner.work import Work
from synth.methods.shared.facts import object_shape
from synth.methods.shared.grounded import (
    LEANS_TO_YES,
    check_stands_alone,
    check_supported,
)
from synth.methods.shared.passages import usable
from synth.methods.shared.repeats import check_not_repeated
from synth.methods.shared.shuffling import shuffled
from synth.methods.strategy import Strategy
from synth.text.instances import parse_pairs
from synth.text.repeats import Chat, Exchange, RepeatPool
from synth.text.words import tokens


class CaptionQA(Strategy):
    """You have captioned images, sounds or videos: write questions and answers about each."""

    name = "caption-qa"
    rules = (
        *("source_reference", "duplicate", "unsupported_words", "unsupported_number"),
        "unsupported",
    )
    prompt_options = ("questions",)
    threshold_options = ("media_root",)

    captions: Source
    """COCO or AVSD files, subtitles, or rows of a media path and its captions"""
    questions: int = Field(3, ge=1, le=10)
    """questions to ask about each file"""
    media_root: str = ""
    """a folder or URL to put before each relative media path"""
    show_image: bool = False
    """for a vision model: show it each image, and check the answers against that"""

    def items(self) -> Iterator[Document | Rejection]:
        return usable(shuffled(read_captions(self.captions), self.seed), "caption in --captions")

    def _most_yield(self, with_n: bool) -> int | None:
        return self.questions

    def expected_yield(self) -> float:
        return self.questions * 0.7

    # The paper's one step.

    async def make(self, item: Document, work: Work) -> None:
        work.lang = self.lang or self._language_of(item.text)
        medium = item.meta.extra["medium"]
        shown: dict[str, Any] = {"captions": item.text.split("\n"), "count": self.questions}
        shown |= {"max_tokens": 40 + 100 * self.questions, "temperature": 0.5}
        if self.show_image and medium == "image":
            return await self.look(item, shown, work)
        if form := item.meta.extra.get("form", "sound" * (medium == "audio")):
            reply = await work.reply("heard_pairs", medium=medium, form=form, **shown)
        else:
            reply = await work.reply("pairs", medium=medium, **shown)
        pairs = [self.example(*pair, item) for pair in parse_pairs(reply.text)]
        if not pairs:
            raise Reject("unparsed", f"no Question field in: {reply.text[:300]}")
        if reply.finish == "length":
            work.reject("cut_off", "at the reply limit (see --max-tokens)", pairs.pop())
        for spare in pairs[self.questions :]:
            work.reject("too_many_questions", f"more than {self.questions}", spare)
        return await self.keep_sound(pairs[: self.questions], work)

    def example(self, question: str, answer: str, scene: Document) -> Example:
        """In LLaMA-Factory's form: one mark in the text for each media path."""
        medium = scene.meta.extra["medium"]
        example = Example.of(f"<{medium}>{question}", answer, passage=scene.text)
        return example.with_media(medium, self._path(scene))

    def _path(self, scene: Document) -> str:
        path: str = scene.meta.extra["media"]
        is_whole = "://" in path or scene.meta.extra.get("form") == "speech"
        return path if is_whole else posixpath.join(self.media_root, path)

    # Synth's own way with a vision model, and its checks, which the paper does not have.

    async def look(self, scene: Document, shown: dict[str, Any], work: Work) -> None:
        pair = object_shape("question", "answer")
        listed = {"type": "array", "items": pair, "minItems": 1, "maxItems": self.questions}
        shape, image = object_shape(pairs=listed), self._path(scene)
        written = await work.ask("seen_pairs", images=[image], shape=shape, **shown)
        texts = ((x["question"].strip(), x["answer"].strip()) for x in written["pairs"])
        await self.keep_sound([self.example(*pair, scene) for pair in texts], work)

    async def keep_sound(self, pairs: list[Example], work: Work) -> None:
        asked, sound = RepeatPool(), []  # the same question about another scene is a new one
        for pair in pairs:
            with work.attempt(pair):
                self.screen(pair, work.lang)
                exchange = Exchange(MEDIA_MARK.sub("", pair.prompt), pair.answer)
                check_not_repeated(self, asked, Chat((exchange,)))
                sound.append(pair)
        await work.each(self.verify, sound)

    def screen(self, pair: Example, lang: str) -> None:
        if len(MEDIA_MARK.findall(pair.prompt + pair.answer)) > 1:
            raise Reject("media_mark", "a trainer would look for a second file")
        question = MEDIA_MARK.sub("", pair.prompt)
        if not pair.answer or len(tokens(question)) < 2:
            raise Reject("unparsed", "the answer is missing, or the question has under two words")
        check_stands_alone(self, pair, pair.prompt, lang)
        self.check("wrong_language", wrong_language(question, lang))

    async def verify(self, pair: Example, work: Work) -> None:
        """Invented detail is the method's main risk."""
        if not (self.show_image and pair.images):
            await check_supported(self, pair, work)
            return work.keep(pair)
        check_stands_alone(self, pair, pair.answer, work.lang)
        if self.applies("unsupported", work):
            asked = MEDIA_MARK.sub("", pair.prompt)
            yes = await work.confirm("seen", images=pair.images, question=asked, answer=pair.answer)
            self.check("unsupported", yes < LEANS_TO_YES and f"the judge's yes is {yes:.2f}")
            pair.meta.extra["support"] = round(yes, 2)
        return work.keep(pair)
