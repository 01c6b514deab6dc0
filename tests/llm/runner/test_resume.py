import json
import os
import resource
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request

import pytest
from mock_server import last, refusal
from scripted_model import echo, self_instruct, slowly

import synth
from synth.llm.request import Request
from synth.llm.runner.keys import request_key


def write_prompts(path, count, start=0):
    path.write_text("".join(f"Question number {n}?\n" for n in range(start, start + count)))
    return path


def respond(server, seeds, out, **options):
    model = options.pop("model", None) or synth.Model(base_url=server.url)
    return synth.generate("respond", seeds=seeds, out=out, model=model, **options)


def launch(url, seeds, out, *more, **popen):
    words = ["generate", "respond", "--seeds", seeds, "--out", out, "--base-url", url, *more]
    command = [sys.executable, "-m", "synth", *map(str, words)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def seeds(tmp_path):
    return write_prompts(tmp_path / "prompts.txt", 40)


@pytest.mark.slow
def test_a_finished_run_sends_nothing_and_a_larger_n_extends_it(serve, tmp_path):
    server, out = serve(slowly(self_instruct)), tmp_path / "run"
    model = synth.Model(base_url=server.url)
    synth.generate("self-instruct", out=out, n=60, model=model)
    first, sent = (out / "data.jsonl").read_bytes(), len(server.requests)

    wide = synth.Model(base_url=server.url, concurrency=500)
    assert synth.generate("self-instruct", out=out, n=60, model=wide).manifest.usage.sent == 0
    assert (out / "data.jsonl").read_bytes() == first
    assert len(server.requests) == sent

    assert synth.generate("self-instruct", out=out, n=200, model=model).kept == 200
    assert (out / "data.jsonl").read_bytes().startswith(first)
    assert len({json.dumps(body) for body in server.requests}) == len(server.requests)


def test_a_smaller_n_says_where_the_rest_is(serve, seeds, tmp_path):
    server = serve(echo)
    respond(server, seeds, tmp_path / "run")
    assert "held 40 records" in str(respond(server, seeds, tmp_path / "run", n=3))
    assert (respond(server, seeds, tmp_path / "run").kept, len(server.requests)) == (40, 40)


def test_out_inside_the_input_is_refused_before_spending(serve, seeds, tmp_path):
    server = serve(echo)
    with pytest.raises(synth.SynthError, match="a rerun would read it"):
        respond(server, tmp_path, tmp_path / "run")
    assert not server.requests


@pytest.mark.slow
def test_concurrency_does_not_change_the_dataset(serve, tmp_path):
    outputs = []
    for concurrency, script in [(1, self_instruct), (7, slowly(self_instruct)), (200, None)]:
        server, out = serve(script or slowly(self_instruct)), tmp_path / str(concurrency)
        model = synth.Model(base_url=server.url, concurrency=concurrency)
        synth.generate("self-instruct", out=out, n=200, model=model)
        outputs.append((out / "data.jsonl").read_text() + (out / "rejected.jsonl").read_text())
    assert outputs[0] == outputs[1] == outputs[2]


@pytest.mark.slow
def test_little_is_bought_beyond_n(serve, tmp_path):
    server = serve(slowly(self_instruct))
    model = synth.Model(base_url=server.url, concurrency=256)
    run = synth.generate("self-instruct", out=tmp_path / "run", n=300, model=model)
    assert run.manifest.counts.unused < 30
    assert run.manifest.usage.requests == len(server.requests)


def test_identical_rows_each_get_their_own_reply(serve, tmp_path):
    server = serve(lambda body: f"Reply {len(server.requests)}")
    (tmp_path / "same.txt").write_text("Tell me a joke.\n" * 5)
    first = list(respond(server, tmp_path / "same.txt", tmp_path / "run").records())
    assert len({record.answer for record in first}) == len({record.id for record in first}) == 5
    assert list(respond(server, tmp_path / "same.txt", tmp_path / "run").records()) == first


def test_a_changed_input_is_refused_then_buys_only_new_rows(serve, seeds, tmp_path):
    server, out = serve(echo), tmp_path / "run"
    respond(server, seeds, out)
    write_prompts(seeds, 45, start=-5)
    with pytest.raises(synth.SynthError, match=r"--seeds.*--update"):
        respond(server, seeds, out)
    assert (synth.Run(out).kept, synth.Run(out).manifest.status) == (40, "done")
    assert respond(server, seeds, out, update=True).manifest.usage.sent == 5
    assert respond(server, seeds, out).kept == 45


@pytest.mark.parametrize("change", ["model", "sampling", "prompts", "system"])
@pytest.mark.slow
def test_other_changes_are_refused(serve, seeds, tmp_path, change):
    server = serve(echo)
    respond(server, seeds, tmp_path / "run")
    (tmp_path / "p/common/en").mkdir(parents=True)
    (tmp_path / "p/common/en/answer.jinja").write_text("{% call system() %}Hi{% endcall %}")
    options = {
        "model": {"model": synth.Model(name="other", base_url=server.url)},
        "sampling": {"model": synth.Model(base_url=server.url, temperature=0.1)},
        "prompts": {"prompts": tmp_path / "p"},
        "system": {"system": "Be brief."},
    }[change]
    with pytest.raises(synth.SynthError, match=change):
        respond(server, seeds, tmp_path / "run", **options)
    assert len(server.requests) == 40


def test_the_journal_key_is_stable():
    request = Request([{"role": "user", "content": "你好"}], 1024, 0.7)
    assert request_key("model", request, {}) == "e775f36ecf6b52e83c570d4cb55d8f70"


def test_a_permanent_failure_replays_as_a_rejection(serve, seeds, tmp_path):
    too_long = "This model's maximum context length is 2048 tokens"
    server = serve(lambda body: refusal(400, too_long) if " 7?" in last(body) else echo(body))
    for _ in range(2):
        (rejection,) = respond(server, seeds, tmp_path / "run").rejections()
        assert (rejection.reason, rejection.record.meta.place) == ("prompt_too_long", "line 8")
    assert len(server.requests) == 40 + 1  # and one test request


def test_a_row_out_of_retries_is_asked_again_next_time(serve, seeds, tmp_path):
    async def failing(body):
        await slowly(echo, 0.05)(body)
        return refusal(500, "oops") if last(body).endswith(" 1?") else echo(body)

    server = serve(failing)
    model = synth.Model(base_url=server.url, retries=1, concurrency=2)
    with pytest.raises(synth.StoppedEarly, match="no reply"):
        respond(server, seeds, tmp_path / "run", model=model)
    stopped = synth.Run(tmp_path / "run")
    assert (stopped.kept, stopped.manifest.counts.reasons) == (39, {"no_reply": 1})
    server.script = echo
    run = respond(server, seeds, tmp_path / "run")
    assert (run.kept, run.manifest.usage.sent) == (40, 1)


def test_a_stopped_update_keeps_the_saved_records(serve, seeds, tmp_path):
    server, out = serve(echo), tmp_path / "run"
    respond(server, seeds, out)
    saved = (out / "data.jsonl").read_bytes()
    budget = synth.Budget(max_total_tokens=1)
    with pytest.raises(synth.StoppedEarly):
        respond(server, seeds, out, system="New.", update=True, budget=budget)
    assert (out / "data.jsonl").read_bytes() == saved


def test_two_kills_against_a_faulty_server(data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = data.parent / "tools/sim_server.py"
    options = [f"--port={port}", "--faults=0.2", "--median=0.05"]
    server = subprocess.Popen([sys.executable, script, *options])

    def stats():
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/stats") as response:
                return json.load(response)
        except OSError:
            return {}

    seeds, out = write_prompts(tmp_path / "prompts.txt", 1500), tmp_path / "run"
    words = (f"http://127.0.0.1:{port}/v1", seeds, out, "--concurrency", 64)
    try:
        wait_until(stats)
        for answered in (300, 800):
            process = launch(*words)
            wait_until(lambda answered=answered: stats()["answered"] >= answered)
            process.kill()
            process.communicate()
        finishing = launch(*words)
        finishing.communicate()
        assert finishing.returncode == 0
        totals = stats()
    finally:
        server.kill()
    records = list(synth.Run(out).records())
    assert [record.prompt for record in records] == seeds.read_text().splitlines()
    assert all(record.answer.endswith(f": {record.prompt}") for record in records)
    assert totals["answered"] <= 1500 + 2 * 64


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupt_saves_the_rows_so_far(serve, tmp_path, interrupt):
    server, out = serve(slowly(echo, 0.2)), tmp_path / "run"
    seeds = write_prompts(tmp_path / "prompts.txt", 600)
    process = launch(server.url, seeds, out, "--concurrency", 8)
    wait_until(lambda: len(server.requests) > 60)
    with pytest.raises(synth.SynthError, match="Another process"):
        respond(server, seeds, out)
    process.send_signal(interrupt)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    run = synth.Run(out)
    assert run.manifest.status == "interrupted"
    assert len(list(run.records())) == run.kept > 10
    server.script = echo
    assert respond(server, seeds, out).kept == 600
    assert len(server.requests) <= 600 + 8


@pytest.mark.slow
def test_a_full_disk_loses_nothing(serve, tmp_path):
    server, out = serve(echo), tmp_path / "run"
    seeds = write_prompts(tmp_path / "prompts.txt", 600)
    respond(server, seeds, out, n=20)
    saved = (out / "data.jsonl").read_bytes()

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    process = launch(server.url, seeds, out, "--concurrency", 4, preexec_fn=small_disk, env=quiet)
    assert "disk space" in process.communicate()[1]
    assert process.returncode == 3
    assert (out / "data.jsonl").read_bytes().startswith(saved)
    journal = sqlite3.connect(out / "journal.sqlite")
    assert journal.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    journal.close()
    assert respond(server, seeds, out).kept == 600
    assert len(server.requests) <= 600 + 8
