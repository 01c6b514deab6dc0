import asyncio
import socket
import time

import pytest
from aiohttp import web
from mock_server import completion, last, refusal
from scripted_model import echo

from synth.llm.backends.openai_format import parse_completion
from synth.llm.limits import RateLimit
from synth.llm.request import Request

KEY = "sk-test-0123456789abcdef"
REQUEST = Request([{"role": "user", "content": "Hi"}], 100, 0.7)


@pytest.fixture
def respond(cli, tmp_path):
    def run(url, *more, rows=3):
        (tmp_path / "in.txt").write_text("".join(f"Question {n}?\n" for n in range(rows)))
        files = ["--seeds", tmp_path / "in.txt", "--out", tmp_path / "run"]
        return cli("generate", "respond", *files, "--base-url", url, *more)

    return run


@pytest.mark.parametrize(
    "sent",
    [
        completion("Four.", reasoning="Add them."),
        completion("Four.", reasoning_content="Add them."),
        completion("<think>\nAdd them.\n</think>\n\nFour."),
        completion("Add them.</think>Four."),
        completion("[THINK]Add them.[/THINK]Four."),
        completion("\n<seed:think>Add them.</seed:think>\nFour."),
        completion("Add them.</seed:think>Four."),
        completion("◁think▷Add them.◁/think▷Four."),
        completion("<|channel>thought\nAdd them.<channel|>Four."),
        completion(
            "<|START_THINKING|>Add them.<|END_THINKING|><|START_RESPONSE|>Four.<|END_RESPONSE|>"
        ),
        completion(
            "<|channel|>analysis<|message|>Add them.<|end|>"
            "<|start|>assistant<|channel|>final<|message|>Four.<|return|>"
        ),
        completion(
            [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Add them."}]},
                {"type": "text", "text": "Four."},
            ]
        ),
    ],
)
def test_reasoning_is_separated(sent):
    reply = parse_completion(sent, REQUEST)
    assert (reply.reasoning, reply.text) == ("Add them.", "Four.")


@pytest.mark.parametrize(
    "text",
    [
        "Models write <think>...</think> first.",
        "Magistral writes [THINK]...[/THINK] first.",
        "Where one has <think>, another ends with ◁/think▷.",
        "It starts with <|channel|>analysis<|message|> and ends with <|end|>.",
        "<|channel|> is a token of gpt-oss.",
    ],
)
def test_an_answer_about_think_tags_stays_whole(text):
    assert parse_completion(completion(text), REQUEST).text == text
    assert parse_completion(completion(f"[THINK]Hm.[/THINK]{text}"), REQUEST).text == text


def test_a_closing_marker_is_text_once_the_server_has_separated_the_reasoning():
    text = "It ends with [/THINK]."
    assert parse_completion(completion(text, reasoning="Hm."), REQUEST).text == text


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (completion("It starts and", "length"), "cut_off"),
        (completion("It starts and", tokens=(5, 1024)), "cut_off"),
        (completion(None), "empty_reply"),
        (completion("<think>Hmm, and", "length"), "only_thinking"),
        (completion("[THINK]Hmm, and", "length"), "only_thinking"),
        (completion(None, "length", reasoning="Hmm"), "only_thinking"),
        (completion("Half", "content_filter"), "refused"),
        (completion(None, refusal="No."), "refused"),
    ],
)
def test_a_broken_reply_is_never_an_answer(serve, respond, sent, reason):
    _, out, _ = respond(serve(lambda body: sent).url)
    assert "kept 0" in out
    assert f"{reason} 3" in out


@pytest.mark.parametrize(
    ("server", "counted", "finish"),
    [("fp_ollama", 4096, "too_long"), ("fp_ollama", 4095, "stop"), ("fp_44709d", 4096, "stop")],
)
def test_a_prompt_that_fills_ollamas_context_was_cut(server, counted, finish):
    sent = completion("An answer.", tokens=(counted, 5)) | {"system_fingerprint": server}
    assert parse_completion(sent, REQUEST).finish == finish


def test_options_pass_through_and_no_key_is_stored(serve, respond, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve(echo)
    sampling = ["--temperature", 0.2, "--top-p", 0.9, "--max-tokens", 50, "--thinking-tokens", 7]
    extra = ["--extra-body", "top_k=20", '{"kwargs": {"think": false}}', f"api_key={KEY}"]
    assert respond(server.url, *sampling, *extra, "--api-key-env", "MY_KEY")[0] == 0
    expected = {"model": "mock", "temperature": 0.2, "top_p": 0.9, "max_tokens": 57, "top_k": 20}
    assert server.requests[0].items() >= (expected | {"kwargs": {"think": False}}).items()
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert not any(KEY.encode() in path.read_bytes() for path in (tmp_path / "run").iterdir())


@pytest.mark.parametrize(
    ("status", "code", "exit_status", "says"),
    [
        (401, None, 2, "OPENAI_API_KEY"),
        (404, None, 2, "It serves: mock"),
        (400, None, 2, "refuses every request"),
        (402, None, 3, "out of credit"),
    ],
)
@pytest.mark.slow
def test_a_fatal_answer_stops_at_once(serve, respond, monkeypatch, status, code, exit_status, says):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve(lambda body: refusal(status, f"Not for {KEY}", code))
    code, _, err = respond(server.url, "--model", "typo", rows=1000)
    assert (code, err.count("synth:")) == (exit_status, 1)
    assert says in err
    assert KEY not in err
    assert len(server.requests) < 100
    server.script = echo
    assert "kept 3," in respond(server.url)[1]


def test_a_dead_server_is_named(respond):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}/v1"
    status, _, err = respond(url, "--model", "any")
    assert (status, f"Nothing answers at {url}" in err) == (3, True)


def test_a_server_that_fails_everything_stops_the_run(serve, respond):
    server = serve(lambda body: refusal(503, "down"))
    assert respond(server.url, "--retries", 1, rows=1000)[0] == 3
    assert len(server.requests) < 100


def test_several_models_need_a_name(serve, respond):
    assert "It serves: a, b." in respond(serve(echo, models=["a", "b"]).url)[2]


def test_one_odd_row_is_rejected_even_if_it_is_the_first(serve, respond):
    server = serve(lambda body: refusal(400, "bad row") if "0" in last(body) else echo(body))
    assert "kept 2, rejected 1" in respond(server.url, "--concurrency", 1)[1]


def test_fields_that_a_model_refuses_are_adapted(serve, respond):
    def picky(body):
        if "max_tokens" in body:
            return refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        return refusal(400, "Unsupported: 'temperature'") if "temperature" in body else echo(body)

    assert "kept 3," in respond(serve(picky).url)[1]


@pytest.mark.slow
def test_passing_faults_are_retried_after_the_stated_wait(serve, respond):
    times = []

    async def flaky(body):
        times.append(time.monotonic())
        if len(times) == 4:
            await asyncio.sleep(30)
        faults = [
            refusal(503, "later", **{"Retry-After": "1"}),
            web.Response(text="<html>", content_type="text/html"),
            completion("Half", "abort"),
        ]
        return faults[len(times) - 1] if len(times) < 4 else echo(body)

    assert "kept 1," in respond(serve(flaky).url, "--timeout", 1, rows=1)[1]
    assert len(times) >= 5
    assert times[1] - times[0] >= 1


@pytest.mark.slow
def test_concurrency_is_not_capped_by_the_connection_pool(serve, respond):
    async def gathering(body):
        for _ in range(3000):
            if server.most_at_once >= 300:
                break
            await asyncio.sleep(0.01)
        return echo(body)

    server = serve(gathering)
    respond(server.url, "--concurrency", 300, rows=400)
    assert server.most_at_once == 300


@pytest.mark.parametrize("limit", [("--requests-per-minute", 600), ("--tokens-per-minute", 60_000)])
@pytest.mark.slow
def test_rate_limits_space_requests(serve, respond, limit):
    started = time.monotonic()
    respond(serve(lambda body: completion("Yes.", tokens=(90, 10))).url, *limit, rows=6)
    assert time.monotonic() - started >= 0.5


def test_a_rate_limit_takes_back_what_was_overestimated():
    limit = RateLimit(60)
    assert limit.book(100) == 0
    limit.correct(-90)
    assert 5 < limit.book(1) <= 10
