"""Schemas, scores and an image on real small models, in this process."""

import importlib.util
import json

import jsonschema
import pytest
from backend_calls import ANIMAL, WEATHER, ask, chat, picture

from synth import Model, SynthError

pytestmark = pytest.mark.model
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
ENGINES = {
    "local": {"dtype": "float32"},
    "vllm": {"dtype": "float32", "max_model_len": 2048, "enforce_eager": True},
}


@pytest.fixture(params=ENGINES)
def model(request):
    if request.param == "vllm" and not importlib.util.find_spec("vllm"):
        pytest.skip("vLLM is absent")
    return lambda name: Model(name=name, backend=request.param, engine=ENGINES[request.param])


def plain_scores(question, answers):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL, dtype="float32")
    messages = chat(question).messages
    before = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    for answer in answers:
        ids = tokenizer.encode(answer)
        logprobs = model(torch.tensor([before + ids])).logits[0].log_softmax(-1)
        yield [logprobs[len(before) + n - 1, token].item() for n, token in enumerate(ids)]


def test_objects_are_valid_and_scores_equal_a_plain_forward_pass(model):
    question = "What is the capital of France?"
    answers = ["The capital of France is Paris.", "The capital of France is Oslo.", "鸭子 Paris"]
    scored = [chat(question, scored=answer) for answer in answers]
    shaped = [chat("Describe a pet.", schema=ANIMAL, temperature=1.0)] * 6
    broken = chat(max_tokens=4, schema={"$ref": "#/missing"})
    *replies, free = ask(model(SMALL), *scored, *shaped, broken, together=True)
    for reply, expected in zip(replies[:3], plain_scores(question, answers), strict=True):
        assert reply.token_logprobs == pytest.approx(expected, abs=0.01)
    assert sum(replies[0].token_logprobs) > sum(replies[1].token_logprobs) + 5
    for reply in replies[3:]:
        written = json.loads(reply.text)
        jsonschema.validate(written, ANIMAL)
        assert reply.text == json.dumps(written, ensure_ascii=False)
    assert free.text.startswith("Hello")


def test_a_template_without_tools_is_refused(model):
    with pytest.raises(SynthError, match="ignores tools"):
        ask(model(SMALL), chat(tools=[WEATHER]))


def test_a_vision_model_sees_the_image(model):
    shape = {"enum": ["Red", "Green", "Blue"]}
    image = picture("blue", (512, 64))  # narrow, so that it is cut into few tiles
    request = chat("What colour is this image?", schema=shape, images=(image,))
    (reply,) = ask(model(VISION), request)
    assert json.loads(reply.text) == "Blue"
    assert reply.input_tokens > 300
