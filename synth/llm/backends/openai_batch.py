"""OpenAI's Batch API: whatever is waiting goes out as files, and is collected when done."""

import asyncio
from collections.abc import Iterator
from typing import Any, Final

import openai
import orjson

from synth.errors import StoppedEarly, SynthError
from synth.llm.backends.openai_backend import OpenAIBackend
from synth.llm.backends.openai_format import parse_completion
from synth.llm.backends.openai_refusals import failure_kind, lacking, needs
from synth.llm.journal import Journal
from synth.llm.request import Reply, Request, Transient
from synth.llm.settings import ModelSettings

ENDPOINT: Final = "/v1/chat/completions"
MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000  # in one file
SETTLE_SECONDS, POLL_SECONDS = 1.0, 30.0
_ENDED = ("completed", "failed", "expired", "cancelled")


class BatchBackend(OpenAIBackend):
    def __init__(self, model: ModelSettings, journal: Journal) -> None:
        super().__init__(model)
        self.concurrency = model.concurrency or 2 * MOST_REQUESTS
        self._journal = journal
        self._api = self._client.with_options(max_retries=model.retries)
        self._waiting: dict[str, tuple[Request, asyncio.Future[Reply]]] = {}
        # By input file: the batch made from it, and the requests that it still owes.
        self._out: dict[str, Any] = {}
        self._round: asyncio.Task[None] | None = None

    async def complete(self, request: Request, key: str, seed: int) -> Reply:
        if request.scored is not None:
            raise SynthError("The Batch API cannot score a given text. Leave out --batch.")
        await self._served()
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting[key] = request, reply
        return await reply

    def all_waiting(self) -> None:
        if self._waiting and (self._round is None or self._round.done()):
            self._round = asyncio.create_task(self._guarded_round())

    def abandon(self) -> None:
        """Batches that are out stay saved, and the next run collects them."""
        if self._round:
            self._round.cancel()
        for _, reply in self._waiting.values():
            reply.cancel()

    async def _guarded_round(self) -> None:
        try:
            try:
                await self._run_round()
            except openai.APIStatusError as error:
                if error.status_code in (401, 402):
                    await self._complaint(error)
                raise StoppedEarly(
                    f"The Batch API at {self._url} answered {error.status_code} "
                    f"({self._message(error)}). Run again, or leave out --batch if it has none."
                ) from None
            except openai.APIConnectionError:
                raise StoppedEarly(
                    f"The connection to {self._url} failed. Run again to collect the batches."
                ) from None
        except Exception as error:
            for key in list(self._waiting):
                self._settle(key, error)
        self.status = ""

    async def _run_round(self) -> None:
        await asyncio.sleep(SETTLE_SECONDS)  # retries of the last round arrive a little later
        self._out = self._journal.recall(f"batches of {self._name}")
        for entry in self._out.values():
            entry["keys"] = [key for key in entry["keys"] if not self._journal.get(key)]
        self._out = {file: entry for file, entry in self._out.items() if entry["keys"]}
        sent = {key for entry in self._out.values() for key in entry["keys"]}
        for lines in self._files([key for key in self._waiting if key not in sent]):
            self.status = f"uploading {len(lines):,} requests"
            content = ("synth.jsonl", b"".join(lines.values()))
            file = await self._api.files.create(file=content, purpose="batch")
            self._out[file.id] = {"batch": None, "keys": list(lines)}
            self._save()
            await self._submit(file.id, is_new=True)
        wanted = self._waiting.keys()
        ended = [
            (file, await self._ended(file))
            for file, entry in self._out.items()
            if not wanted.isdisjoint(entry["keys"])
        ]
        faults = [await self._collect(file, batch) for file, batch in ended]
        if fault := next(filter(None, faults), None):
            raise fault

    def _files(self, keys: list[str]) -> Iterator[dict[str, bytes]]:
        lines: dict[str, bytes] = {}
        size = 0
        for key in keys:
            body = self._body(self._as_sent(self._waiting[key][0], key))
            line = orjson.dumps({"custom_id": key, "method": "POST", "url": ENDPOINT, "body": body})
            if lines and (len(lines) == MOST_REQUESTS or size + len(line) >= MOST_BYTES):
                yield lines
                lines, size = {}, 0
            lines[key] = line + b"\n"
            size += len(lines[key])
        if lines:
            yield lines

    async def _submit(self, file: str, is_new: bool = False) -> str:
        entry = self._out[file]
        if not (entry["batch"] or is_new):  # a kill may have come before the id was saved
            async for batch in self._api.batches.list(limit=100):
                if batch.input_file_id == file:
                    entry["batch"] = batch.id
                    break
        if not entry["batch"]:
            # Never retried: a lost answer could mean a second batch, and a second bill.
            batch = await self._client.batches.create(
                input_file_id=file, endpoint=ENDPOINT, completion_window="24h"
            )
            entry["batch"] = batch.id
        self._save()
        return str(entry["batch"])

    async def _ended(self, file: str) -> openai.types.Batch:
        name, pause = await self._submit(file), SETTLE_SECONDS
        while (batch := await self._api.batches.retrieve(name)).status not in _ENDED:
            counts = batch.request_counts
            self.status = f"{name} is {batch.status}"
            self.status += f", {counts.completed:,}/{counts.total:,}" if counts else ""
            await asyncio.sleep(pause := min(pause * 1.5, POLL_SECONDS))
        return batch

    async def _collect(self, file: str, batch: openai.types.Batch) -> SynthError | None:
        """Settle a batch's requests. Gives the error that should stop the run, if any."""
        responses: dict[str, Any] = {}
        for name in filter(None, (batch.output_file_id, batch.error_file_id)):
            for line in (await self._api.files.content(name)).content.splitlines():
                if line.strip() and (result := orjson.loads(line)).get("response"):
                    responses[result["custom_id"]] = result["response"]
        for key, response in responses.items():
            if response["status_code"] == 200:
                self._proven |= needs(self._waiting[key][0]) if key in self._waiting else {"chat"}
        fault, entry, owed = _fault(batch), self._out[file], []
        for key in entry["keys"]:
            if key not in self._waiting:
                owed.append(key)
                continue
            outcome = self._outcome(responses.get(key), self._waiting[key][0], key)
            if isinstance(outcome, Reply):
                owed.append(key)  # until the journal has it
                self._settle(key, outcome)
            elif isinstance(outcome, SynthError):
                fault = outcome
            elif not fault:
                self._settle(key, outcome)
        entry["keys"] = [key for key in owed if key in responses]
        self._save()
        return fault

    def _outcome(self, response: Any, request: Request, key: str) -> Reply | Exception:
        status = response["status_code"] if response else 500
        if status == 200:
            try:
                return parse_completion(response["body"], request)
            except ValueError as error:
                return Transient(f"in a batch, {error}")
        if status in (408, 429) or status >= 500:
            return Transient("a batch left requests unanswered")
        complaint = str((response["body"].get("error") or {}).get("message"))[:300]
        if self._adapt(complaint, request, key):
            return Transient(complaint)
        if kind := failure_kind(complaint):
            return Reply(finish=kind, error=complaint)
        if unproven := needs(request) - self._proven:
            return SynthError(
                lacking(self._url, unproven, complaint)
                or f"{self._url} refused a whole batch ({complaint}). Check the options."
            )
        return Reply(finish="failed", error=complaint)

    def _settle(self, key: str, outcome: Reply | Exception) -> None:
        _, reply = self._waiting.pop(key)
        if reply.done():
            return
        if isinstance(outcome, Reply):
            reply.set_result(outcome)
        else:
            reply.set_exception(outcome)

    def _save(self) -> None:
        self._journal.remember(f"batches of {self._name}", self._out)


def _fault(batch: openai.types.Batch) -> SynthError | None:
    if batch.status == "cancelled":
        return StoppedEarly(f"{batch.id} was cancelled. Run again to ask for what is missing.")
    if batch.status == "failed":
        errors = (batch.errors and batch.errors.data) or []
        cause = errors[0].message if errors else "no reason given"
        return StoppedEarly(
            f"{batch.id} failed ({cause}). Run again, with a lower --concurrency if it was too "
            "large for the account's queue."
        )
    return None
