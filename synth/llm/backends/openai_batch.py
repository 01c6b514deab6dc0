"""OpenAI's Batch API: whatever is waiting goes out as files, and is collected when done."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Final

import openai
import orjson

from synth.core.errors import StoppedEarly, SynthError
from synth.llm.backends.complaints import Complaint
from synth.llm.backends.dialect import Dialect
from synth.llm.backends.http_server import parse_json
from synth.llm.backends.openai_backend import OpenAIBackend
from synth.llm.backends.openai_format import read_response
from synth.llm.backends.probing import out_of_credit, settings_of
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
        self._server = self._replicas.all[0].server
        self._url = self._server.url
        self._client = openai.AsyncOpenAI(
            api_key=self._server.key or "none",
            base_url=model.addresses[0],
            timeout=model.timeout,
            max_retries=0,
        )
        self._api = self._client.with_options(max_retries=model.retries)
        self._waiting: dict[str, tuple[Request, asyncio.Future[Reply]]] = {}
        # By input file: the batch made from it, and the requests that it still owes.
        self._out: dict[str, Any] = {}
        self._round: asyncio.Task[None] | None = None
        self._schemaless: set[str] = set()  # the keys that go without their schema
        self._taken_schemas: set[bytes] = set()

    async def identify(self) -> str:
        """The model's name. It also loads what the model refused, which takes a batch to learn."""
        name = await super().identify()
        known = self._journal.recall(f"refusals of {name}")
        if known.get("url") == self._url:
            dialect = Dialect(*known["dialect"])
            if self._model.temperature is not None:  # the user's own is never dropped
                dialect = dialect._replace(temperature=Dialect().temperature)
            self._prober.dialect, self._schemaless = dialect, set(known["schemaless"])
            self._refused_schemas = set(map(str.encode, known["schemas"]))
        return name

    async def complete(self, request: Request, key: str, seed: int) -> Reply:
        if request.scored is not None:
            raise SynthError("The Batch API cannot score a given text. Leave out --batch.")
        await self._replicas.served()
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting[key] = request, reply
        return await reply

    async def after_retries(self, request: Request, key: str, fault: Transient) -> Reply | None:
        assert isinstance(fault, Complaint)
        return None if fault.retries is None else fault.against_row()

    def all_waiting(self) -> None:
        if self._waiting and (self._round is None or self._round.done()):
            self._round = asyncio.create_task(self._guarded_round())

    def abandon(self) -> None:
        """Batches that are out stay saved, and the next run collects them."""
        if self._round:
            self._round.cancel()
        for _, reply in self._waiting.values():
            reply.cancel()

    async def close(self) -> None:
        await self._client.close()
        await super().close()

    async def _guarded_round(self) -> None:
        try:
            try:
                await self._run_round()
            except openai.APIStatusError as error:
                text = self._server.quoted(Complaint.of(error.status_code, error.body).text)
                if error.status_code == 401:
                    raise self._prober.bad_key(text) from None
                raise StoppedEarly(
                    f"The Batch API at {self._url} answered {error.status_code} "
                    f"({text}). Run again, or leave out --batch if it has none."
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
            # A failure that was journalled before the batch went out is being asked again.
            again = entry.get("again", ())
            entry["keys"] = [key for key in entry["keys"] if self._is_owed(key, key in again)]
        self._out = {file: entry for file, entry in self._out.items() if entry["keys"]}
        sent = {key for entry in self._out.values() for key in entry["keys"]}
        dialect = self._prober.dialect
        for lines in self._files([key for key in self._waiting if key not in sent]):
            self.status = f"uploading {len(lines):,} requests"
            content = ("synth.jsonl", b"".join(lines.values()))
            file = await self._api.files.create(file=content, purpose="batch")
            again = {key: True for key in lines if self._journal.get(key)}
            self._out[file.id] = {"batch": None, "keys": list(lines), "again": again}
            self._out[file.id]["dialect"] = list(dialect)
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

    def _is_owed(self, key: str, is_asked_again: bool) -> bool:
        reply = self._journal.get(key)
        return not reply or (reply.has_failed and is_asked_again)

    def _files(self, keys: list[str]) -> Iterator[dict[str, bytes]]:
        lines: dict[str, bytes] = {}
        size = 0
        for key in keys:
            request = self._waiting[key][0]
            request = replace(request, schema=None) if key in self._schemaless else request
            body = orjson.Fragment(self._body(request, self._prober.dialect))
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
                if line.strip() and (result := parse_json(line)).get("response"):
                    responses[result["custom_id"]] = result["response"]
        fault, entry, owed = _fault(batch), self._out[file], []
        outcomes = {
            key: self._read_line(responses.get(key), self._waiting[key][0])
            for key in entry["keys"]
            if key in self._waiting
        }
        replied = [key for key, outcome in outcomes.items() if isinstance(outcome, Reply)]
        answered = {settings_of(self._waiting[key][0]) for key in replied}
        self._note_schemas(replied)
        # A line that went out with fields that have since been given up is not its row's fault.
        dialect, cleared = Dialect(*entry.get("dialect", ())), dict[object, SynthError | None]()
        for key in entry["keys"]:
            if not (outcome := outcomes.get(key)):
                owed.append(key)
                continue
            request, settings = self._waiting[key][0], settings_of(self._waiting[key][0])
            if isinstance(outcome, Complaint) and not outcome.may_pass:
                if outcome.status == 402:
                    fault = out_of_credit(outcome)
                    continue
                if settings not in cleared:
                    cleared[settings] = await self._blame(request, settings in answered)
                if cleared[settings]:
                    fault = cleared[settings]
                    continue
                if self._prober.dialect == dialect and not self._drops_schema(request, key):
                    outcome = outcome.against_row()
            if isinstance(outcome, Reply):
                owed.append(key)  # until the journal has it
            if isinstance(outcome, Reply) or not fault:
                self._settle(key, outcome)
        entry["keys"] = [key for key in owed if key in responses]
        entry["again"] = {key: True for key in entry.get("again", ()) if key not in outcomes}
        self._save()
        return fault

    def _read_line(self, response: Any, request: Request) -> Reply | Complaint:
        if not response:
            return Complaint(text="a batch left requests unanswered")
        try:
            reply = read_response(response["status_code"], response["body"], request)
        except Complaint as complaint:
            complaint.text = self._server.quoted(complaint.text)
            if complaint.billed:
                self.observer.billed(complaint.billed, request)
            return complaint
        reply.error = self._server.quoted(reply.error)
        return self._checked(request, reply)

    async def _blame(self, request: Request, has_answered_others: bool) -> SynthError | None:
        """The error if a line's fault is not its own. A probe goes at once, outside any batch."""
        if has_answered_others:
            return None
        try:
            await self._check_server(request)
        except SynthError as error:
            return error
        except Complaint as complaint:
            return StoppedEarly(f"A whole batch was refused, and a test failed ({complaint}).")
        return None

    def _note_schemas(self, answered: list[str]) -> None:
        """A schema is refused if requests are answered without it, and none ever was with it."""
        for key in sorted(answered, key=self._schemaless.__contains__):
            if (request := self._as_sent(self._waiting[key][0])).schema is None:
                continue
            if key not in self._schemaless:
                self._taken_schemas.add(orjson.dumps(request.schema))
            elif orjson.dumps(request.schema) not in self._taken_schemas:
                self._refuse_schema(request)

    def _drops_schema(self, request: Request, key: str) -> bool:
        if request.schema is None or key in self._schemaless:
            return False
        self._schemaless.add(key)
        return True

    def _settle(self, key: str, outcome: Reply | Exception) -> None:
        _, reply = self._waiting.pop(key)
        if reply.done():
            return
        if isinstance(outcome, Reply):
            reply.set_result(outcome)
        else:
            reply.set_exception(outcome)

    def _save(self) -> None:
        refusals = {"url": self._url, "dialect": list(self._prober.dialect)}
        refusals["schemaless"] = sorted(self._schemaless)
        refusals["schemas"] = sorted(map(bytes.decode, self._refused_schemas))
        self._journal.remember(f"refusals of {self._name}", refusals)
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
