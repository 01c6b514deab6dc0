import copy

import pytest

torch = pytest.importorskip("torch")

from synth.core.errors import SynthError  # noqa: E402
from synth.llm.backends.local_engine import LocalEngine  # noqa: E402
from synth.llm.backends.local_forward import choose_forward  # noqa: E402
from synth.llm.backends.local_linear import quantize  # noqa: E402
from synth.llm.backends.local_loading import load_model  # noqa: E402
from tests.llm.test_local_forward import tiny_model  # noqa: E402

pytestmark = pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="needs AVX2")


def layer(width, bias):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(width, 48, bias=bias))
    model.device = torch.device("cpu")
    return model


@pytest.fixture(params=["this CPU's kernel", "the one without VNNI"])
def any_kernel(request, monkeypatch):
    if request.param.endswith("VNNI"):
        monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)


@pytest.mark.usefixtures("any_kernel")
@pytest.mark.parametrize(("width", "bias"), [(256, False), (96, True), (33, True)])
def test_an_8_bit_layer_is_near_the_plain_one_and_rows_do_not_affect_each_other(width, bias):
    plain = layer(width, bias)
    small = copy.deepcopy(plain)
    quantize(small)
    rows = torch.randn(2, 5, width) * torch.tensor([0, 0.01, 1, 100, 1000])[:, None]
    with torch.no_grad():
        got, expected = small(rows), plain(rows)
        assert ((got - expected).norm(dim=-1) <= 0.03 * expected.norm(dim=-1)).all()
        torch.testing.assert_close(small(rows[0, 2:3]), got[0, 2:3])


def test_a_large_channel_does_not_drown_the_others():
    plain = layer(256, bias=False)
    small = copy.deepcopy(plain)
    quantize(small)
    rows = torch.randn(20, 256)
    rows[:, 7] = 300  # rounded as it stands, nearly every other value would become 0
    with torch.no_grad():
        got, expected = (model(rows) - model(rows).mean(0) for model in (small, plain))
    assert (got - expected).norm() < 0.2 * expected.norm()


@pytest.mark.parametrize("kind", ["llama", "qwen2", "gemma2"])
def test_a_whole_model_in_8_bits_gives_nearly_the_same_logits(kind):
    small = tiny_model(kind).bfloat16()
    plain = copy.deepcopy(small).float()
    quantize(small)
    forward, tokens = choose_forward(small), list(range(3, 20))
    got, expected = forward([forward.start(tokens)])[0], plain(torch.tensor([tokens])).logits[0, -1]
    assert 0 < (got - expected).norm() < 0.05 * expected.norm()


def test_another_quantization_is_refused_by_name():
    with pytest.raises(SynthError, match="int8, not awq"):
        LocalEngine("no/model", {"quantization": "awq"}, {})


@pytest.mark.parametrize(
    ("least", "options", "is_rounded"),
    [(0, {}, True), (0, {"dtype": "float32"}, False), (10**9, {}, False)],
)
def test_only_a_large_model_is_rounded_unasked(tmp_path, monkeypatch, least, options, is_rounded):
    tiny_model("llama").save_pretrained(tmp_path)
    monkeypatch.setattr("synth.llm.backends.local_loading._LEAST_TO_ROUND", least)
    model = load_model(str(tmp_path), {"quantization": "auto", "device": "cpu"} | options)
    assert (model.lm_head.weight.numel() == 0) == is_rounded
