"""Caption to QA (Macaw-LLM, arXiv 2306.09093): a text model writes as if it saw the scene."""

import posixpath
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from synth.checks.rules.wrong_language import wrong_language
from synth.checks.support import Claim
from synth.core.options import Free, Source
from synth.core.records import Document, Example, Reject, Rejection
from synth.io.media.captions import read_captions
from synth.io.media.media_types import MEDIA_MARK
from synth.llm.runner.job import Job
from synth.llm.runner.work import Work
from synth.methods.shared.grounded import check_claim, check_stands_alone, check_supported
from synth.methods.shared.passages import usable
from synth.methods.shared.repeats import check_not_repeated
from synth.methods.shared.shuffling import shuffled
from synth.methods.strategy import Strategy
from synth.text.language_detection import language_of
from synth.text.repeats import Chat, Exchange, RepeatPool
from synth.text.shapes import object_shape
from synth.text.words import tokens

_PAIR = object_shape("question", "answer")


class CaptionQA(Strategy):
    """You have captioned images, sounds or videos: write questions and answers about each."""

    name = "caption-qa"
    rules = (
        *("source_reference", "duplicate", "unsupported_words", "unsupported_number"),
        "unsupported",
    )
    example = "--captions captions_val2017.json --n 500"

    captions: Source
    """COCO or AVSD files, subtitles, or rows of a media path and its captions"""
    questions: int = Field(3, ge=1, le=10)
    """questions to ask about each file"""
    media_root: Free[str] = ""
    """a folder or URL to put before each relative media path"""
    show_image: bool = False
    """for a vision model: show it each image, and check the answers against that"""

    def items(self) -> Iterator[Document | Rejection]:
        return usable(shuffled(read_captions(self.captions), self.seed), "caption in --captions")

    def set_up_job(self, job: Job) -> None:
        job.most_yield, job.expected_yield = self.questions, self.questions * 0.7
        if self.show_image:  # the judge checks an image
            job.warm_up = None

    # The paper's one step.

    async def make(self, item: Document, work: Work) -> None:
        work.lang = self.lang or language_of(item)
        medium = item.meta.extra["medium"]
        shown: dict[str, Any] = {"captions": item.text.split("\n"), "count": self.questions}
        shown |= {"max_tokens": 40 + 100 * self.questions, "temperature": 0.5}
        step, most = "pairs", self.questions + 2
        if self.show_image and medium == "image":  # ours: a vision model sees it too
            step, most = "seen_pairs", self.questions
            shown |= {"images": [self._path(item)], "show_schema": True}
        elif form := item.meta.extra.get("form", "sound" if medium == "audio" else ""):
            step, shown["medium"], shown["form"] = "heard_pairs", medium, form
        else:
            shown["medium"] = medium
        written = await work.ask_list(step, "pairs", _PAIR, most, **shown)
        pairs = [self.row(**pair, scene=item) for pair in written]
        for spare in pairs[self.questions :]:
            work.reject("too_many_questions", f"more than {self.questions}", spare)
        await self.keep_sound(pairs[: self.questions], work)

    def row(self, question: str, answer: str, scene: Document) -> Example:
        """In LLaMA-Factory's form: one mark in the text for each media path."""
        medium = scene.meta.extra["medium"]
        example = Example.of(f"<{medium}>{question}", answer, passage=scene.text)
        return example.with_media(medium, self._path(scene))

    def _path(self, scene: Document) -> str:
        path: str = scene.meta.extra["media"]
        is_whole = "://" in path or scene.meta.extra.get("form") == "speech"
        return path if is_whole else posixpath.join(self.media_root, path)

    # Synth's own checks, which the paper does not have.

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
        """Keep a pair that its captions or its image bear out, since models invent detail."""
        if self.show_image and pair.images:
            check_stands_alone(self, pair, pair.answer, work.lang)
            claim = Claim("", "", pair.answer, MEDIA_MARK.sub("", pair.prompt), pair.images)
            await check_claim(self, claim, work, pair)
        else:
            await check_supported(self, pair, work)
        work.keep(pair)
