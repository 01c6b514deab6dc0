"""Runs a batching engine on a thread of this process."""

import asyncio
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from synth.errors import StoppedEarly, SynthError
from synth.llm.request import Reply, Request
from synth.llm.settings import DEFAULT_MODEL, ModelSettings
from synth.llm.weights import weights_identity


class Engine(Protocol):
    """Requests join and leave a running batch between steps."""

    tokenizer: Any
    context_length: int

    def add(self, key: str, prompt: list[int], request: Request, seed: int) -> None: ...

    def step(self) -> dict[str, Reply]:
        """Advance the batch, and give the replies that ended, by key."""

    def close(self) -> None: ...


class InProcessBackend:
    in_process = True
    status = ""

    def __init__(self, model: ModelSettings) -> None:
        self.concurrency = model.concurrency or (256 if model.kind == "vllm" else 16)
        self._model = model
        self._name = model.name or DEFAULT_MODEL
        self._thread = ThreadPoolExecutor(1)
        self._engine: Engine | None = None
        self._arrivals: list[tuple[str, Request, int]] = []
        self._replies: dict[str, asyncio.Future[Reply]] = {}
        self._driver: asyncio.Task[None] | None = None

    async def identify(self) -> str:
        return weights_identity(self._name, self._model.engine)

    async def complete(self, request: Request, key: str, seed: int) -> Reply:
        self._arrivals.append((key, request, seed))
        self._replies[key] = asyncio.get_running_loop().create_future()
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return await self._replies[key]

    async def _drive(self) -> None:
        try:
            while self._replies:
                arrivals, self._arrivals = self._arrivals, []
                ended = await asyncio.wrap_future(self._thread.submit(self._step, arrivals))
                for key, reply in ended.items():
                    if not (waiter := self._replies.pop(key)).done():
                        waiter.set_result(reply)
        except Exception as error:
            if "out of memory" in str(error):
                error = StoppedEarly("The model ran out of memory. Lower --concurrency.")
            for waiter in self._replies.values():
                if not waiter.done():
                    waiter.set_exception(error)

    def _step(self, arrivals: list[tuple[str, Request, int]]) -> dict[str, Reply]:
        self.status = "" if self._engine else f"loading {self._name}"
        engine = self._engine = self._engine or self._load()
        ended = {}
        for key, request, seed in arrivals:
            prompt = self._prompt(engine.tokenizer, request)
            if isinstance(prompt, Reply):
                ended[key] = prompt
            elif len(prompt) >= engine.context_length:
                sizes = f"{len(prompt):,} prompt tokens; the model takes {engine.context_length:,}"
                ended[key] = Reply(finish="too_long", error=sizes)
            else:
                engine.add(key, prompt, request, seed)
        return ended | engine.step()

    def _load(self) -> Engine:
        from synth.llm.backends.local_engine import LocalEngine
        from synth.llm.backends.vllm_engine import VllmEngine

        kind = VllmEngine if self._model.kind == "vllm" else LocalEngine
        sampling = dict(self._model.extra_body)
        sampling.pop("chat_template_kwargs", None)
        try:
            engine = kind(self._name, dict(self._model.engine), sampling)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise SynthError(f"Cannot load {self._name} ({cause}). Check --engine.") from error
        if not engine.tokenizer.chat_template:
            raise SynthError(f"{self._name} has no chat template. Choose an instruct model.")
        return engine

    def _prompt(self, tokenizer: Any, request: Request) -> list[int] | Reply:
        from jinja2 import TemplateError

        controls = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        messages = [m | {"content": _defused(m["content"], controls)} for m in request.messages]
        variables = self._model.extra_body.get("chat_template_kwargs", {})
        try:
            text = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False, **variables
            )
        except TemplateError as error:
            return Reply(finish="failed", error=f"the chat template says: {error}")
        return list(tokenizer.encode(text, add_special_tokens=False))

    def all_waiting(self) -> None:
        pass

    def abandon(self) -> None:
        if self._driver:
            self._driver.cancel()
        for waiter in self._replies.values():
            waiter.cancel()
        self._replies, self._arrivals = {}, []

    async def close(self) -> None:
        self.abandon()
        await asyncio.wrap_future(self._thread.submit(self._unload))

    def _unload(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None
            gc.collect()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()


def _defused(text: str, controls: list[str]) -> str:
    """A zero-width space keeps a control token's spelling from becoming the token."""
    for control in controls:
        text = text.replace(control, f"{control[0]}\u200b{control[1:]}")
    return text
