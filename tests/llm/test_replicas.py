import asyncio
import itertools
import json
import socket
from collections import defaultdict

import pytest
from mock_server import last, refusal
from scripted_model import echo, self_instruct, slowly

import synth


def after(seconds, script=echo):
    async def delayed(body):
        await asyncio.sleep(seconds)
        return script(body)

    return delayed


def test_the_data_is_the_same_as_with_one(serve, tmp_path):
    servers = [serve(slowly(self_instruct)) for _ in range(3)]
    for name, urls in {"one": servers[0].url, "three": [x.url for x in servers]}.items():
        synth.generate("self-instruct", out=tmp_path / name, n=60, model=synth.Model(base_url=urls))
    assert (tmp_path / "one/data.jsonl").read_bytes() == (
        tmp_path / "three/data.jsonl"
    ).read_bytes()
    assert all(server.requests for server in servers)


@pytest.mark.parametrize("form", ["{} {}", "{},{}", "{} --base-url {}"])
def test_the_less_busy_replica_gets_more(serve, answer_rows, form):
    quick, slow = serve(after(0.005)), serve(after(0.3))
    urls = form.format(quick.url, slow.url).split()
    assert answer_rows("--base-url", *urls, "--concurrency", 8, rows=100)[2].kept == 100
    assert len(quick.requests) > 2 * len(slow.requests) > 0


def test_a_shared_prefix_prefers_one_replica(serve, tmp_path):
    servers = [serve(slowly(echo, 0.005)) for _ in range(3)]
    rows = [{"instruction": f"Text {n % 5}. " * 100 + f"Question {n}?"} for n in range(40)]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    model = synth.Model(base_url=[server.url for server in servers], concurrency=2)
    synth.generate("respond", seeds=tmp_path / "in.json", out=tmp_path / "run", model=model)
    readers = defaultdict(set)
    for server in servers:
        for body in server.requests:
            readers[last(body)[:7]].add(server.url)
    assert [len(urls) for urls in readers.values()] == [1] * 5


@pytest.mark.parametrize("status", [404, 401, 503])
def test_a_failing_replica_is_left_out_and_tried_again(serve, answer_rows, status):
    count = itertools.count()
    failing = serve(lambda body: refusal(status, "No") if next(count) < 4 else echo(body))
    urls = [serve(after(0.02)).url, failing.url]
    code, said, run = answer_rows("--base-url", *urls, "--concurrency", 2, "--retries", 0, rows=250)
    assert (code, run.kept, f"{failing.url} was left out" in said) == (0, 250, True)
    assert len(failing.requests) > 10


def test_a_dead_replica_loses_no_row(serve, answer_rows):
    with socket.create_server(("127.0.0.1", 0)) as free:
        dead = f"http://127.0.0.1:{free.getsockname()[1]}/v1"
    status, said, run = answer_rows("--base-url", dead, serve(echo).url, "--retries", 0)
    assert (status, run.kept, f"{dead} was left out" in said) == (0, 20, True)


@pytest.mark.parametrize("named", [[], ["--model", "a"]])
def test_replicas_of_different_models_are_refused(serve, answer_rows, named):
    servers = [serve(echo, models=[name]) for name in "ab"]
    status, said, _ = answer_rows("--base-url", *(server.url for server in servers), *named)
    assert (status, "one model" in said) == (2, True)
    assert not any(server.requests for server in servers)
