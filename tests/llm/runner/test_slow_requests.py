"""One request that hangs or fails holds up no other, and no other is asked twice."""

import asyncio
import itertools
import json

import pytest
from mock_server import last, refusal
from scripted_model import echo, self_instruct

import synth


def stalling(script, number, seconds):
    count = itertools.count()

    async def answer(body):
        await asyncio.sleep(seconds if next(count) == number else 0)
        return script(body)

    return answer


def repeats(server):
    return len(server.requests) - len({json.dumps(body) for body in server.requests})


def grow(server, out):
    return synth.generate("self-instruct", out=out, n=150, model=synth.Model(base_url=server.url))


@pytest.mark.slow
def test_a_hung_request_of_a_pool_loop_is_sent_again(serve, tmp_path):
    server = serve(stalling(self_instruct, 2, 3600))
    run = grow(server, tmp_path / "hung")
    assert list(run.records()) == list(grow(serve(self_instruct), tmp_path / "plain").records())
    assert (repeats(server), run.manifest.usage.tokens) == (1, 15 * len(server.requests))


@pytest.mark.slow
def test_a_slow_request_that_blocks_nothing_is_sent_once(serve, answer_rows):
    server = serve(stalling(echo, 2, 2.5))
    assert (answer_rows("--base-url", server.url)[2].kept, repeats(server)) == (20, 0)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [20, 3000])
def test_a_hung_request_does_not_keep_a_run_from_ending(serve, answer_rows, monkeypatch, rows):
    monkeypatch.setattr("synth.llm.runner.schedule._AT_THE_END", 2 if rows == 20 else 1e9)
    server = serve(stalling(echo, 2, 3600))
    assert (answer_rows("--base-url", server.url, rows=rows)[2].kept, repeats(server)) == (rows, 1)


@pytest.mark.slow
def test_where_second_attempts_win_a_slow_one_gets_a_third(serve, answer_rows, monkeypatch):
    async def script(body):
        hangs = hung.get(last(body), 0) >= server.requests.count(body)
        await asyncio.sleep(3600 * hangs)
        return echo(body)

    monkeypatch.setattr("synth.llm.runner.schedule._AT_THE_END", 2)
    server, hung = serve(script), {f"Question {n}?": 1 + (n == 9) for n in range(5, 10)}
    assert (answer_rows("--base-url", server.url)[2].kept, repeats(server)) == (20, 6)


def test_a_pool_request_that_always_fails_is_counted_and_never_asked_again(
    serve, tmp_path, no_waits
):
    def script(body):
        # By its messages, since a request that keeps failing is tried without its schema too.
        is_third = len(server.requests) > 2 and body["messages"] == server.requests[2]["messages"]
        return refusal(500, "Oops") if is_third else self_instruct(body)

    server = serve(script)
    first = grow(server, tmp_path)
    assert (first.kept, first.manifest.counts.reasons["request_failed"]) == (150, 1)
    server.script = self_instruct
    assert grow(server, tmp_path).manifest.usage.sent == 0
