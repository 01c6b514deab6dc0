"""Any OpenAI-compatible server, or several replicas of one."""

import asyncio
import time
from dataclasses import replace

import orjson

from synth.core.errors import SynthError
from synth.llm.backends.complaints import Complaint
from synth.llm.backends.cut_prompts import SUSPICION, CutPrompts
from synth.llm.backends.dialect import NO_PROBABILITIES, Dialect
from synth.llm.backends.http_server import HttpServer, NoResponse, Response, parse_json
from synth.llm.backends.openai_format import NoScores, read_response
from synth.llm.backends.probing import Prober, lacking
from synth.llm.backends.replicas import Replica, Replicas
from synth.llm.request import Backend, Reply, Request, Transient
from synth.llm.settings import ModelSettings

_EMPTY_ACCOUNT_RETRIES = 3  # DashScope gives a passing throttle the same code
_THROTTLE_MEMORY = 300.0  # seconds
_PROBE_PAUSES = (1.0, 4.0, 0.0)


class OpenAIBackend(Backend):
    replies_to_mark = 0  # greedy ones that get probabilities unasked, to know the weights again by

    def __init__(self, model: ModelSettings) -> None:
        self.concurrency = model.concurrency or 32 * len(model.addresses)
        self._model, self._name = model, model.name or ""
        self._replicas = Replicas(model)
        self._prober = Prober(model, self._replicas, self._probe)
        self._cut_prompts = CutPrompts()
        self._is_listed = False
        self._refused_schemas: set[bytes] = set()
        self._throttled: set[str] = set()  # the keys that have had a 429
        self._throttle_passed_at = -_THROTTLE_MEMORY

    async def identify(self) -> str:
        if not self._name:
            served = await self._replicas.served()
            if self._replicas.refuses_key:
                raise self._prober.bad_key("401 for its list of models")
            if len(served) != 1:
                raise SynthError(f"Name a model with --model. {await self._replicas.offer()}")
            self._name = served[0]
        return self._name

    async def complete(self, request: Request, key: str, seed: int) -> Reply:
        if not self._is_listed:
            await self._replicas.served()
            self._is_listed = True
        dialect = self._prober.dialect
        try:
            return await self._ask(request, key)
        except Complaint as complaint:
            if self._prober.dialect != dialect and not complaint.billed:  # it changed meanwhile
                return await self.complete(request, key, seed)
            if complaint.may_pass:
                raise self._with_retry_limit(complaint) from None
            first = complaint
        await self._check_server(request)
        # A complaint of no known kind gets a second attempt: it may have been a moment's fault.
        asks_again = self._prober.dialect != dialect or not first.kind()
        outcome = await self._last_attempts(request, key, first, asks_again)
        if isinstance(outcome, Reply):
            return outcome
        if outcome.may_pass:
            raise outcome
        return await self._against_row(request, outcome)

    async def ask_now(self, request: Request) -> Reply:
        """A reply outside any batch or queue. Raises `SynthError` if a few attempts give none."""
        for pause in _PROBE_PAUSES:
            try:
                return await OpenAIBackend.complete(self, request, "", 0)
            except Complaint as complaint:
                fault = complaint
                await asyncio.sleep(pause)
        raise SynthError(str(fault))

    async def after_retries(self, request: Request, key: str, fault: Transient) -> Reply | None:
        assert isinstance(fault, Complaint)
        dialect = self._prober.dialect
        await self._check_server(request, is_final=True)
        if fault.billed or not fault.status:  # another attempt might be billed too
            return fault.against_row() if fault.retries is not None else None
        asks_again = self._prober.dialect != dialect or fault.throttled
        outcome = await self._last_attempts(request, key, fault, asks_again)
        if isinstance(outcome, Reply):
            return outcome
        # A throttle that names no time, and that no other request has outlasted, will not pass.
        is_alone = time.monotonic() - self._throttle_passed_at > _THROTTLE_MEMORY
        is_too_large = outcome.throttled and outcome.wait is None and is_alone
        if outcome.may_pass and not is_too_large:
            return None
        return await self._against_row(request, outcome)

    async def _against_row(self, request: Request, complaint: Complaint) -> Reply:
        await self._prober.check_account(request, complaint)
        return complaint.against_row()

    def _with_retry_limit(self, complaint: Complaint) -> Complaint:
        """The complaint, with fewer retries if its wording says that they are in vain."""
        if complaint.code == "insufficient_quota" and not self._prober.answered:
            complaint.retries = _EMPTY_ACCOUNT_RETRIES
        elif complaint.throttled and complaint.wait is None and complaint.kind() == "too_long":
            complaint.retries = 1
        return complaint

    async def _check_server(self, request: Request, is_final: bool = False) -> None:
        await self._prober.check_server(request, is_final)
        for note in self._prober.dialect.notes(self._name):
            self.observer.note(note)

    async def _last_attempts(
        self, request: Request, key: str, complaint: Complaint, asks_again: bool
    ) -> Reply | Complaint:
        """Send a request again if `asks_again`, and then without its schema. Gives the outcome."""
        attempts = [request] if asks_again else []
        if self._as_sent(request).schema is not None:
            attempts.append(replace(request, schema=None))
        for attempt in attempts:
            try:
                reply = await self._ask(attempt, key)
            except Complaint as again:
                if again.billed or (again.may_pass and not complaint.may_pass):
                    return again
                complaint = again
                continue
            if attempt is not request and not complaint.throttled:
                self._refuse_schema(request)
            return reply
        return complaint

    def _refuse_schema(self, request: Request) -> None:
        self._refused_schemas.add(orjson.dumps(request.schema))
        self.observer.note(
            f"{self._name} refuses a schema, so replies are only checked against it."
        )

    def _as_sent(self, request: Request) -> Request:
        if self._refused_schemas and orjson.dumps(request.schema) in self._refused_schemas:
            return replace(request, schema=None)
        return request

    def _body(self, request: Request, dialect: Dialect) -> bytes:
        body = dialect.body(self._as_sent(request), self._name) | self._model.extra_body
        if body.get("temperature") == 0 and self._replicas.has_default_penalty:
            body.setdefault("repetition_penalty", 1.0)  # as in process, where greedy has none
        return orjson.dumps(body)

    async def _ask(self, request: Request, key: str) -> Reply:
        started = time.monotonic()
        try:
            reply = await self._send_marked(request, key)
        except Complaint as complaint:
            if complaint.throttled:
                self._throttled.add(key)
            raise
        if key in self._throttled:
            self._throttled.remove(key)
            self._throttle_passed_at = started
        self._prober.note_answer(request, reply, started)
        return self._checked(request, reply)

    async def _send_marked(self, request: Request, key: str) -> Reply:
        """As `_send`, but it adds logprobs to the first `replies_to_mark` plain greedy requests."""
        if self.replies_to_mark and not (
            request.temperature or request.logprobs or request.extras()
        ):
            self.replies_to_mark -= 1
            try:
                return await self._send(replace(request, logprobs=True), self._prober.dialect, key)
            except Complaint as complaint:
                if complaint.billed or complaint.may_pass:
                    raise
        return await self._send(request, self._prober.dialect, key)

    def _checked(self, request: Request, reply: Reply) -> Reply:
        if request.logprobs and reply.text and not reply.first_token:
            self.observer.note(NO_PROBABILITIES.format(self._name))
        reply = self._cut_prompts.check(request, reply)
        if self._cut_prompts.is_suspected:
            self.observer.note(SUSPICION.format(self._name))
        return reply

    async def _probe(self, probe: Request, dialect: Dialect) -> Complaint | None:
        try:
            self.observer.billed(await self._send(probe, dialect, ""), probe)
        except Complaint as complaint:
            return complaint
        return None

    async def _send(self, request: Request, dialect: Dialect, key: str) -> Reply:
        """Try the replicas until one answers. Raises `Complaint` if one bills, or all refuse."""
        body, complaints = self._body(request, dialect), dict[Replica, Complaint]()
        while replica := self._replicas.choose(body, key, complaints):
            replica.count(key, 1)
            try:
                reply = await self._post(replica.server, body, request)
            except asyncio.CancelledError:  # a second attempt was quicker
                replica.failed()
                raise
            except Complaint as complaint:
                if complaint.billed or not complaint.status:
                    replica.failed(is_dead=not complaint.status)
                if complaint.billed:
                    self.observer.billed(complaint.billed, request)
                    raise
                complaints[replica] = complaint
                continue
            finally:
                replica.count(key, -1)
            for other in complaints:
                other.failed()
            for other in self._replicas.all:
                if other.was_left_out and other is not replica:
                    note = f"{other.server.url} was left out while it gave no answers."
                    self.observer.note(note, lasts=False)
                    other.was_left_out = False
            replica.answered()
            return reply
        raise min(complaints.values(), key=lambda one: (one.may_pass, not one.status))

    async def _post(self, server: HttpServer, body: bytes, request: Request) -> Reply:
        try:
            return self._read(server, await server.chat(body), request)
        except NoResponse as error:
            billed = request.unknown_bill() if error.was_working else None
            raise Complaint(text=str(error), billed=billed) from None

    def _read(self, server: HttpServer, response: Response, request: Request) -> Reply:
        try:
            payload = parse_json(response.body)
        except ValueError:
            payload = response.body.decode(errors="replace")
        try:
            reply = read_response(response.status, payload, request)
        except Complaint as complaint:
            complaint.text, complaint.wait = server.quoted(complaint.text), response.retry_after
            raise
        except NoScores as error:
            self.observer.billed(error.billed, request)
            raise lacking(server.url, "scored", error) from None
        reply.error = reply.error and server.quoted(reply.error)
        return reply

    async def close(self) -> None:
        await self._replicas.close()
