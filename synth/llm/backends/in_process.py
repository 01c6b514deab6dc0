"""Runs a batching engine on a thread of this process."""

import asyncio
import gc
import sys
from typing import Any, Protocol

from synth.core.errors import StoppedEarly, SynthError, require
from synth.core.memory import return_freed_memory
from synth.core.torch_thread import torch_thread
from synth.llm.backends.chat_format import ChatFormat, EnginePrompt
from synth.llm.base_models import own_turn, plain_template
from synth.llm.request import Backend, Reply, Request
from synth.llm.settings import DEFAULT_MODEL, ModelSettings
from synth.llm.weights import hub_options, weights_identity

_IS_BASE = "{} has no chat template, so it is given the plain one that synth train would use."


class Engine(Protocol):
    """Requests join and leave a running batch between steps."""

    tokenizer: Any
    context_length: int
    takes_images: bool

    def add_images(self, prompt: EnginePrompt, chat: ChatFormat) -> None:
        """Set the prompt's `image_inputs`, and put each image's tokens in its place."""

    def add(self, key: str, prompt: EnginePrompt, request: Request, seed: int) -> None: ...

    def step(self) -> dict[str, tuple[Reply, list[int]]]:
        """Advance the batch, and give the replies that ended, with their tokens, by key."""

    def close(self) -> None: ...


class InProcessBackend(Backend):
    in_process = True

    def __init__(self, model: ModelSettings) -> None:
        self.concurrency = model.concurrency or (256 if model.kind == "vllm" else 32)
        self._model = model
        self._name = model.name or DEFAULT_MODEL
        self._thread = torch_thread()
        self._engine: Engine | None = None
        self._chat: ChatFormat
        self._is_base = False
        self._running: dict[str, tuple[EnginePrompt, Request]] = {}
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
                if self._is_base:
                    self.observer.note(_IS_BASE.format(self._name))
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
            prompt = self._prompt(engine, request)
            if isinstance(prompt, Reply):
                ended[key] = prompt
            else:
                engine.add(key, prompt, request, seed)
                self._running[key] = prompt, request
        for key, (reply, written) in engine.step().items():
            prompt, request = self._running.pop(key)
            if request.tools and request.scored is None:
                reply = self._chat.with_calls(reply, prompt, written, request.tools)
            elif request.scored is None:
                reply = self._chat.with_reasoning(reply, prompt, written)
            ended[key] = own_turn(reply) if self._is_base else reply
        return ended

    def _prompt(self, engine: Engine, request: Request) -> EnginePrompt | Reply:
        prompt = self._chat.prompt(request)
        if isinstance(prompt, Reply):
            return prompt
        if prompt.images and len(prompt.tokens) < engine.context_length:
            engine.add_images(prompt, self._chat)
        if (length := len(prompt.tokens)) >= engine.context_length:
            sizes = f"{length:,} prompt tokens; the model takes {engine.context_length:,}"
            return Reply(finish="too_long", error=sizes)
        return prompt

    def _load(self) -> Engine:
        from synth.llm.backends.local_engine import LocalEngine
        from synth.llm.backends.vllm_engine import VllmEngine

        kind = VllmEngine if self._model.kind == "vllm" else LocalEngine
        sampling = dict(self._model.extra_body)
        variables = sampling.pop("chat_template_kwargs", {})
        options = dict(self._model.engine)
        if kind is LocalEngine and not self.is_tested:
            options.setdefault("quantization", "auto")
        try:
            engine = kind(self._name, options, sampling)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise SynthError(f"Cannot load {self._name} ({cause}). Check --engine.") from error
        load_processor = self._load_processor if engine.takes_images else None
        has_template = load_processor or getattr(engine.tokenizer, "chat_template", True)
        if self.is_tested and not has_template:
            has_bos = engine.tokenizer.bos_token_id in engine.tokenizer.encode("a")[:1]
            engine.tokenizer.chat_template, self._is_base = plain_template(has_bos), True
        self._chat = ChatFormat(self._name, engine.tokenizer, load_processor, variables)
        return engine

    def _load_processor(self) -> Any:
        hub = hub_options(self._model.engine)
        processors = require("transformers", "local").AutoProcessor
        return processors.from_pretrained(self._name, trust_remote_code=False, **hub)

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
            self._engine, self._running = None, {}
            gc.collect()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()
            return_freed_memory()  # for a trainer, which is another process
