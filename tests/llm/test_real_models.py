"""Self-Instruct on a real small model, through each backend."""

import importlib.util
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

import synth

pytestmark = pytest.mark.model
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
needs_vllm = pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is absent")


@contextmanager
def served(program, *words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    command = [Path(sys.executable).with_name(program), "serve", SMALL, *words, *address]
    server = subprocess.Popen(command)
    try:
        deadline = time.monotonic() + 600
        while True:
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                break
            except OSError:
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def check_self_instruct(out, **model):
    model = synth.Model(name=SMALL, max_tokens=90, **model)
    run = synth.generate("self-instruct", out=out, n=2, model=model)
    records = list(run.records())
    assert len(records) == 2
    assert all(record.prompt and record.answer and record.meta.model == SMALL for record in records)
    assert run.manifest.usage.input_tokens > 500
    again = synth.generate("self-instruct", out=out, n=2, model=model)
    assert (again.manifest.usage.sent, list(again.records())) == (0, records)


def test_in_process(tmp_path):
    check_self_instruct(tmp_path)


def test_the_local_backend_answers_each_row_and_refuses_an_oversized_one(tmp_path):
    rows = ["What is the capital of France?", "word " * 9000, "What is the capital of Japan?"]
    (tmp_path / "in.txt").write_text("\n".join(rows))
    model = synth.Model(name=SMALL, temperature=0, max_tokens=150)
    run = synth.generate("respond", seeds=tmp_path / "in.txt", out=tmp_path / "run", model=model)
    paris, tokyo = run.records()
    assert "Paris" in paris.answer
    assert "Tokyo" in tokyo.answer
    assert run.manifest.counts.reasons == {"prompt_too_long": 1}


def test_through_transformers_serve(tmp_path):
    with served("transformers") as url:
        check_self_instruct(tmp_path, base_url=url, concurrency=1)


@needs_vllm
def test_vllm_in_process(tmp_path):
    engine = {"max_model_len": 2048, "enforce_eager": True, "dtype": "bfloat16"}
    check_self_instruct(tmp_path, backend="vllm", engine=engine)


@needs_vllm
def test_through_vllm_serve(tmp_path):
    with served("vllm", "--max-model-len=2048", "--enforce-eager", "--dtype=bfloat16") as url:
        check_self_instruct(tmp_path, base_url=url)
        with pytest.raises(synth.SynthError, match=f"It serves: {SMALL}"):
            model = synth.Model(name="typo", base_url=url)
            synth.generate("self-instruct", out=tmp_path / "typo", model=model)
