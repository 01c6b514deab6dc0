"""Every token that a server bills is counted, and no key reaches a file."""

import asyncio
import itertools
import json
from typing import ClassVar

import pytest
from aiohttp import web
from backend_calls import chat
from hypothesis import given
from hypothesis import strategies as st
from mock_server import completion, last, refusal
from scripted_model import echo, slowly

import synth
from synth.llm.backends.complaints import Complaint
from synth.llm.backends.http_server import parse_json
from synth.llm.backends.openai_format import read_response

pytestmark = pytest.mark.usefixtures("no_waits")
KEY = "gsk_0123456789abcdefghij"


def raw(text):
    return web.Response(body=text, content_type="application/json")


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 20, "total_tokens": 940},
        {"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 900}},
        {"completion_tokens": 920, "completion_tokens_details": {"reasoning_tokens": 900}},
    ],
)
def test_a_cap_holds_against_reasoning_beyond_the_limit(serve, answer_rows, usage):
    server = serve(slowly(lambda b: completion(echo(b)) | {"usage": usage | {"prompt_tokens": 20}}))
    for _ in range(3):
        options = ["--max-tokens", 50, "--max-total-tokens", 20_000]
        status, _, run = answer_rows("--base-url", server.url, *options, rows=200)
        assert status == 3
        assert 15_000 < run.manifest.usage.tokens == 940 * len(server.requests) <= 20_000


@pytest.mark.parametrize(("cheap", "is_passed"), [(1, False), (6, True)])
def test_reasoning_that_starts_late(serve, answer_rows, cheap, is_passed):
    count = itertools.count()
    server = serve(
        slowly(lambda _: completion("So.", tokens=(9, 5000 if next(count) >= cheap else 5)))
    )
    _, said, run = answer_rows("--base-url", server.url, "--max-total-tokens", 30_000)
    assert (run.manifest.usage.tokens > 30_000, "30000 was passed" in said) == (is_passed,) * 2


@pytest.mark.parametrize("flag", ["--api-key", "--api-key-env"])
def test_a_key_given_as_an_option_is_not_printed(cli, tmp_path, flag):
    status, *said = cli("generate", "self-instruct", "--out", tmp_path, flag, "sk-0123456789")
    assert (status, flag in said[1], "0123456789" in "".join(said)) == (2, True, False)


@pytest.mark.parametrize("ending", ["abort", "network_error"])
def test_attempts_that_broke_off_are_counted_under_the_cap(serve, answer_rows, ending):
    count = itertools.count()
    server = serve(
        lambda b: completion("Half", ending if next(count) % 4 else "stop", tokens=(9, 991))
    )
    for _ in range(2):
        _, said, run = answer_rows("--base-url", server.url, "--max-total-tokens", 50_000, rows=99)
        assert 45_000 < run.manifest.usage.tokens == 1000 * len(server.requests) <= 50_000
        assert f"{run.manifest.usage.lost_tokens:,} went on" in said


def test_an_attempt_that_timed_out_is_counted_at_its_limit(serve, answer_rows):
    async def script(body):
        await asyncio.sleep(5 * (len(server.requests) == 1))
        return echo(body)

    server = serve(script)
    run = answer_rows("--base-url", server.url, "--timeout", 0.5, rows=1)[2]
    assert (run.kept, run.manifest.usage.output_tokens) == (1, 1024 + 5)


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (json.dumps(completion("Good \ud83d")).encode(), 0),
        (json.dumps(completion("Good @")).encode().replace(b"@", b"\xf0\x9f"), 0),
        (json.dumps(completion("Good.", first_token={"\ud83d": 1})).encode(), 20),
        (json.dumps(completion("Good.", first_token={"a": 1})).replace("0.0", "-Infinity"), 20),
    ],
)
def test_a_reply_beyond_strict_json_is_paid_for_once(serve, answer_rows, sent, kept):
    server = serve(lambda body: raw(sent))
    run = answer_rows("--base-url", server.url)[2]
    assert (run.kept, run.rejected, len(server.requests)) == (kept, 20 - kept, 20)
    assert run.manifest.usage.tokens == 20 * 15


NAMES = st.sampled_from(
    [
        "choices",
        "message",
        "content",
        "finish_reason",
        "usage",
        "error",
        "code",
        "logprobs",
        "top_logprobs",
        "token",
        "logprob",
        "prompt_tokens",
        "total_tokens",
        "refusal",
        "reasoning",
        "stop",
        "length",
    ]
)
VALUES = st.recursive(
    st.none()
    | st.floats()
    | st.integers(-9, 10**15)
    | NAMES
    | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
)


@given(
    st.sampled_from([200, 400, 500]), st.sampled_from(["", "usage", "choice", "message"]), VALUES
)
def test_any_body_is_a_reply_or_a_complaint(status, place, value):
    body = completion("Fine.")
    parts = {"usage": body["usage"], "choice": body["choices"][0]}
    parts["message"] = parts["choice"]["message"]
    if place and isinstance(value, dict):
        parts[place].update(value)
    try:
        reply = read_response(
            status, parse_json(json.dumps(body if place else value).encode()), chat()
        )
    except Complaint as complaint:
        assert complaint.text.encode()
    else:
        assert reply.finish in ("stop", "length", "refused", "failed")
        assert min(reply.input_tokens, reply.output_tokens, len(reply.text.encode())) >= 0


@pytest.mark.parametrize(
    "cached", [{"prompt_tokens_details": {"cached_tokens": 800}}, {"prompt_cache_hit_tokens": 800}]
)
def test_cached_input_has_its_own_price(serve, answer_rows, cached):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | cached
    server = serve(lambda body: completion("Yes.") | {"usage": usage})
    prices = ["--input-price", 10, "--output-price", 30, "--cached-input-price", 1]
    for _ in range(2):
        _, said, run = answer_rows("--base-url", server.url, *prices)
        assert run.manifest.usage.cost == pytest.approx(20 * (200 * 10 + 800 + 100 * 30) / 1e6)
        assert "(16,000 cached)" in said


def test_a_judge_without_a_price_is_not_free(serve, tmp_path):
    class Judged(synth.Strategy):
        prompts: ClassVar = {"ask": "Write."}

        def items(self):
            return [1]

        async def make(self, item, work):
            work.keep(synth.Example.of(await work.ask("ask"), str(await work.rate("ask"))))

    model = synth.Model(base_url=serve(lambda body: "4").url, input_price=1, output_price=1)
    model = model.model_copy(update={"name": "small"})
    said = str(synth.generate(Judged, out=tmp_path, model=model, judge_model="big"))
    assert "with big unpriced" in said
    assert "cost" not in said.partition("Per 1,000 kept")[2]


def holds_key(folder, said):
    return KEY in said or any(KEY.encode() in path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize("script", [echo, lambda body: refusal(401, "No such key")])
def test_a_key_given_as_the_variables_name_is_not_stored(serve, answer_rows, script):
    _, said, run = answer_rows("--base-url", serve(script).url, "--api-key-env", KEY)
    assert not holds_key(run.path, said)


@pytest.mark.parametrize(
    "echoed",
    [
        lambda: completion(None, refusal=f"Not for {KEY}."),
        lambda: completion(f"Your key is {KEY}."),
        lambda: refusal(400, f"Not for {KEY}."),
        lambda: web.Response(status=502, text=f"<p>Authorization: Bearer {KEY}</p>"),
    ],
)
def test_a_key_that_the_server_echoes_is_not_stored(serve, answer_rows, monkeypatch, echoed):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve(lambda body: echoed() if " 3?" in last(body) else echo(body))
    _, said, run = answer_rows("--base-url", server.url)
    assert run.kept + run.rejected == 20
    assert not holds_key(run.path, said)


def test_the_sdks_variables_and_a_urls_query_are_honoured(serve, answer_rows, monkeypatch):
    seen = []

    async def versioned(request):
        seen.append((request.query["version"], request.headers["OpenAI-Organization"]))
        return web.json_response(completion("Yes."))

    server = serve(None, routes=[web.post("/v1/in/chat/completions", versioned)])
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/in/?version=2")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    answer_rows("--backend", "openai", "--model", "mock", rows=1)
    assert seen == [("2", "org-1")]
