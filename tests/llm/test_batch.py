"""The Batch API, against a local mock of its files and batches routes."""

import json
import re

import pytest
from aiohttp import web
from backend_calls import WEATHER
from mock_server import completion, last
from scripted_model import echo, self_instruct

import synth
from synth.llm.backends import openai_batch


class Batches:
    def __init__(self, serve, script):
        self.script = script
        self.files, self.batches, self.asked = {}, [], []
        self.endings = []  # the next batches' states, if not "completed"
        self.fail = set()  # "create" or "poll": the route answers with an error once
        routes = [
            web.post("/v1/files", self.upload),
            web.get("/v1/files/{id}/content", self.content),
            web.post("/v1/batches", self.create),
            web.get("/v1/batches", self.listing),
            web.get("/v1/batches/{id}", self.poll),
        ]
        self.server = serve(self.at_once, routes=routes)
        self.model = synth.Model(base_url=self.server.url, batch=True)

    def at_once(self, body):
        reply = self.script(body)
        return reply if isinstance(reply, str) else web.json_response(reply, status=400)

    def store(self, rows):
        self.files[f"file-{len(self.files)}"] = rows
        return f"file-{len(self.files) - 1}" if rows else None

    def answer(self, route, body):
        if route in self.fail:
            self.fail.remove(route)
            return web.json_response({"error": {"message": "lost"}}, status=400)
        return web.json_response(body)

    async def upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        return web.json_response({"id": self.store(list(map(json.loads, form["file"].file)))})

    async def content(self, request):
        return web.Response(text="\n".join(map(json.dumps, self.files[request.match_info["id"]])))

    async def create(self, request):
        batch = await request.json()
        rows = self.files[batch["input_file_id"]]
        assert {(row["method"], row["url"]) for row in rows} == {("POST", batch["endpoint"])}
        ending = self.endings.pop(0) if self.endings else "completed"
        done = {"completed": len(rows), "failed": 0}.get(ending, len(rows) // 2)
        outputs = []
        errors = [{"custom_id": row["custom_id"], "response": None} for row in rows[done:]]
        for row in reversed(rows[:done]):
            self.asked.append(row["custom_id"])
            reply = self.script(row["body"])
            status, body = (200, completion(reply)) if isinstance(reply, str) else (400, reply)
            result = {
                "custom_id": row["custom_id"],
                "response": {"status_code": status, "body": body},
            }
            (outputs if status == 200 else errors).append(result)
        batch |= {
            "id": f"batch_{len(self.batches)}",
            "states": ["validating", "in_progress", ending],
            "output_file_id": self.store(outputs),
            "error_file_id": self.store(errors),
            "errors": {"data": [{"message": "queue is full"}]},
        }
        self.batches.append(batch)
        return self.answer("create", batch)

    async def listing(self, _):
        return web.json_response({"data": self.batches, "has_more": False})

    async def poll(self, request):
        batch = self.batches[int(request.match_info["id"].removeprefix("batch_"))]
        state = batch["states"].pop(0) if len(batch["states"]) > 1 else batch["states"][0]
        return self.answer("poll", batch | {"status": state})


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(openai_batch, "SETTLE_SECONDS", 0.3)
    monkeypatch.setattr(openai_batch, "POLL_SECONDS", 0.01)


@pytest.fixture
def respond(tmp_path):
    (tmp_path / "in.txt").write_text("".join(f"Question {n}?\n" for n in range(20)))

    def run(api):
        files = {"seeds": tmp_path / "in.txt", "out": tmp_path / "run"}
        run = synth.generate("respond", model=api.model, **files)
        assert all(record.answer.endswith(record.prompt) for record in run.records())
        return run

    return run


@pytest.mark.parametrize(
    ("limit", "value", "files"), [("MOST_REQUESTS", 8, 3), ("MOST_BYTES", 2600, 2)]
)
def test_files_are_split_at_the_limits(serve, respond, monkeypatch, limit, value, files):
    monkeypatch.setattr(openai_batch, limit, value)
    api = Batches(serve, echo)
    assert respond(api).kept == respond(api).kept == 20
    assert (len(api.batches), len(api.asked), api.server.requests) == (files, 20, [])


def test_native_thinking_is_no_part_of_the_answer(serve, respond):
    run = respond(Batches(serve, lambda body: f"[THINK]Hm.[/THINK]{echo(body)}"))
    assert run.kept == 20
    assert not any("Hm." in record.answer for record in run.records())


@pytest.mark.parametrize("route", ["create", "poll"])
def test_a_restart_collects_rather_than_resubmits(serve, respond, route):
    api = Batches(serve, echo)
    api.fail.add(route)
    with pytest.raises(synth.StoppedEarly):
        respond(api)
    assert respond(api).kept == 20
    assert len(api.batches) == 1


def test_an_expired_batch_gives_what_it_has_and_the_rest_is_asked_again(serve, respond):
    api = Batches(serve, echo)
    api.endings = ["expired"]
    assert respond(api).kept == len(api.asked) == 20


@pytest.mark.parametrize(("ending", "says"), [("failed", "queue is full"), ("cancelled",) * 2])
def test_a_failed_or_cancelled_batch_stops_the_run(serve, respond, ending, says):
    api = Batches(serve, echo)
    api.endings = [ending]
    with pytest.raises(synth.StoppedEarly, match=says):
        respond(api)
    assert respond(api).kept == len(api.asked) == 20


def test_a_refused_line_is_a_rejection_and_a_refused_field_is_adapted(serve, respond):
    def script(body):
        if "max_tokens" in body:
            return {"error": {"message": "Use 'max_completion_tokens' instead."}}
        return {"error": {"message": "Input too long"}} if " 3?" in last(body) else echo(body)

    assert respond(Batches(serve, script)).manifest.counts.reasons == {"prompt_too_long": 1}


def test_a_failed_line_is_asked_again_on_request(serve, respond):
    api = Batches(serve, lambda b: {"error": {"message": "No."}} if " 3?" in last(b) else echo(b))
    assert (respond(api).kept, respond(api).kept, len(api.asked)) == (19, 19, 20)
    api.script, api.model = echo, api.model.model_copy(update={"retry_failed": True})
    api.fail.add("poll")
    with pytest.raises(synth.StoppedEarly):
        respond(api)
    assert (respond(api).kept, len(api.asked)) == (20, 21)


def test_a_pool_loop_gives_the_same_data_in_about_the_rounds_foretold(serve, tmp_path):
    api = Batches(serve, self_instruct)
    options = {"out": tmp_path / "batch", "n": 150, "model": api.model}
    preview = str(synth.generate("self-instruct", dry_run=True, **options))
    foretold = int(re.search(r"about (\d+) rounds", preview)[1])
    batched = synth.generate("self-instruct", **options)
    model = synth.Model(base_url=serve(self_instruct).url)
    direct = synth.generate("self-instruct", out=tmp_path / "direct", n=150, model=model)
    assert list(batched.records()) == list(direct.records())
    assert 5 == foretold <= len(api.batches) <= 3 * foretold


class Pets(synth.Strategy):
    """Asks three times, with a schema or with a tool."""

    name = "pets"
    prompts = {"ask": "Pet {{ number }}"}  # noqa: RUF012
    feature: str

    def items(self):
        return range(3)

    async def make(self, number, work):
        options = {"shape": {"type": "object"}} if self.feature == "shape" else {"tools": [WEATHER]}
        if self.feature == "scored":
            await work.logprob("ask", "A cat.", number=number)
        await work.ask("ask", number=number, **options)
        work.keep(synth.Example.of(f"Pet {number}", "A cat."))


@pytest.mark.parametrize("says", ["Invalid 'response_format'", "Bad request"])
def test_a_batch_with_a_refused_schema_is_sent_again_without_it(serve, tmp_path, says):
    api = Batches(serve, lambda b: {"error": {"message": says}} if "response_format" in b else "{}")
    assert synth.generate(Pets, feature="shape", out=tmp_path, model=api.model).kept == 3
    assert len(api.asked) == 6


def test_refused_tools_stop_the_run_and_are_held_against_no_row(serve, tmp_path):
    api = Batches(serve, lambda b: {"error": {"message": "Bad request"}} if "tools" in b else "OK")
    with pytest.raises(synth.SynthError, match="takes no tools"):
        synth.generate(Pets, feature="tools", out=tmp_path, model=api.model)
    api.script = lambda body: body["tools"][0]["function"]["name"]
    assert synth.generate(Pets, feature="tools", out=tmp_path, model=api.model).kept == 3


def test_a_batch_cannot_score(serve, tmp_path):
    api = Batches(serve, echo)
    with pytest.raises(synth.SynthError, match="Leave out --batch"):
        synth.generate(Pets, feature="scored", out=tmp_path, model=api.model)
    assert not api.batches


def fussy(body):
    if "max_tokens" in body or "temperature" in body:
        return {"error": {"message": "Unsupported parameter."}}
    return echo(body)


def test_a_resumed_run_sends_no_field_that_the_model_refused(serve, answer_rows):
    api = Batches(serve, fussy)
    flags = ("--base-url", api.server.url, "--batch")
    assert answer_rows(*flags, "--n", 5)[2].kept == 5
    batches, probes = len(api.batches), len(api.server.requests)
    assert answer_rows(*flags, "--n", 10)[2].kept == 10
    assert (len(api.batches), len(api.server.requests)) == (batches + 1, probes)
    assert answer_rows(*flags, "--update", "--temperature", 0.3)[0] == 2  # the user's own is sent


def test_lines_that_went_out_with_a_refused_field_are_asked_again(serve, respond, monkeypatch):
    monkeypatch.setattr(openai_batch, "MOST_REQUESTS", 8)
    assert respond(Batches(serve, fussy)).kept == 20


def test_a_resumed_run_sends_no_schema_that_the_model_refused(serve, tmp_path):
    api = Batches(
        serve, lambda b: {"error": {"message": "No."}} if "response_format" in b else "{}"
    )
    for n in (1, 3):
        assert synth.generate(Pets, feature="shape", n=n, out=tmp_path, model=api.model).kept == n
    assert len(api.asked) == 1 + 3
