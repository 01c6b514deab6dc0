"""The local engine stays within the memory that is free."""

import pytest
from backend_calls import ask, chat
from llm.test_typed_local import local, save  # noqa: F401

from synth import Model, SynthError
from synth.core.errors import StoppedEarly
from synth.llm.backends import local_engine, local_forward, local_loading, local_memory

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

REQUESTS = [chat(f"{n} is the number of this question.", max_tokens=30) for n in range(8)]
CACHED_TOKEN = 2 * 2 * 2 * 8 * 4  # keys and values, layers, heads, their width, float32


@pytest.fixture
def limit(monkeypatch):
    """Gives the engine that many bytes for caches. Returns what they hold after each step."""

    def run(size):
        held, forward = [0], local_forward.PackedForward.__call__
        forwards = []

        def in_use():
            rows = forwards[0]._known if forwards else []
            return sum(layer.nbytes for row in rows for layer in row.layers.values())

        def watched(self, batch):
            forwards[:] = [self]
            logits = forward(self, batch)
            held.append(in_use())
            return logits

        monkeypatch.setattr(local_forward.PackedForward, "__call__", watched)
        monkeypatch.setattr(local_memory, "free_on", lambda *_: size - in_use())
        monkeypatch.setattr(local_memory.RequestSizes, "first_pass", lambda *_: 0)
        return held

    return run


def test_requests_wait_for_room_and_get_the_same_replies(save, tmp_path, limit, monkeypatch):  # noqa: F811
    save()
    monkeypatch.setattr(local_loading, "refuse_if_too_large", lambda *_: None)
    roomy = ask(local(tmp_path), *REQUESTS, together=True)
    held = limit(size := 500 * CACHED_TOKEN)
    assert ask(local(tmp_path), *REQUESTS, together=True) == roomy
    assert size / 2 < max(held) <= size


def test_a_request_that_can_never_fit_stops_the_run(save, tmp_path, limit, monkeypatch):  # noqa: F811
    save()
    monkeypatch.setattr(local_loading, "refuse_if_too_large", lambda *_: None)
    limit(50 * CACHED_TOKEN)
    with pytest.raises(StoppedEarly, match="lower --max-tokens or a smaller model"):
        ask(local(tmp_path), REQUESTS[0])


def test_weights_that_cannot_fit_are_refused_before_they_are_read(tmp_path, monkeypatch):
    transformers.LlamaConfig().save_pretrained(tmp_path)  # 6.7 billion parameters
    monkeypatch.setattr(local_memory, "free_memory", lambda: 8 * 10**9)
    with pytest.raises(SynthError, match=r"needs 13\.\d GB for its weights, and 7\.4 GB"):
        local_engine.LocalEngine(str(tmp_path), {"device": "cpu"}, {})


def test_a_cpu_without_bfloat16_keeps_16_bit_weights_when_memory_is_tight(
    save,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    _, made = save()
    made.bfloat16().save_pretrained(tmp_path)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    model = Model(name=str(tmp_path), engine={"device": "cpu"})
    wide = ask(model, *REQUESTS[:2])
    halved = []
    convert = local_loading.compute_in_float32
    monkeypatch.setattr(local_loading, "compute_in_float32", lambda x: halved.append(convert(x)))
    monkeypatch.setattr(local_loading, "free_on", lambda _: 6 * made.num_parameters())
    assert ask(model, *REQUESTS[:2]) == wide and halved
