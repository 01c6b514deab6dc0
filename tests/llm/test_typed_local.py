"""Schemas, tools, images and scored text on the local backend, with tiny random models."""

import json
from dataclasses import replace

import jsonschema
import pytest
from backend_calls import ANIMAL, WEATHER, ask, chat, picture

from synth import Model, SynthError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

from synth.llm.backends import local_forward  # noqa: E402
from synth.llm.backends.local_loading import _fastest_dtype  # noqa: E402

SPECIAL = ["<|end|>", "<|turn|>", "<|tool_call|>", "<image>"]
SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 8}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ part.text or '<image>' }}{% endfor %}{% endif %}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{{ opening }}{% endif %}"
)
WITH_TOOLS = "{{ tools | tojson if tools }}" + TEMPLATE
MARKERS = [
    "<|channel>",
    "<channel|>",
    "[THINK]",
    "[/THINK]",
    "<|channel|>",
    "<|message|>",
    "<|return|>",
]
ANALYSIS = "<|channel|>analysis<|message|>Add.<|end|><|turn|>assistant"
CALL = '{"name": "get_weather", "arguments": {"city": "Oslo"}}'


def byte_tokenizer(template, markers=(), **more):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens([*SPECIAL, *markers])
    core.add_tokens(["<think>", "</think>"])
    eos = "<|return|>" if markers else "<|end|>"
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token=eos, chat_template=template, **more
    )


def local(folder, **options):
    return Model(name=str(folder), engine={"dtype": "float32", "device": "cpu"}, **options)


@pytest.fixture
def save(tmp_path):
    """Writes a model folder, and gives the tokenizer and the model."""

    def run(kind="llama", template=WITH_TOOLS, **more):
        tokenizer = byte_tokenizer(template, **more)
        tokens = {"vocab_size": 270, "eos_token_id": tokenizer.eos_token_id}
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **SIZES | tokens)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        tokenizer.save_pretrained(tmp_path)
        model.save_pretrained(tmp_path)
        return tokenizer, model

    return run


@pytest.fixture
def incline(monkeypatch):
    """Makes a lone request's model favour the tokens of a text, in order."""

    def run(tokenizer, text):
        wanted, forward = iter(tokenizer.encode(text)), local_forward.PackedForward.__call__

        def inclined(self, batch):
            logits = forward(self, batch).clone()
            logits[0, next(wanted, tokenizer.eos_token_id)] += 100
            return logits

        monkeypatch.setattr(local_forward.PackedForward, "__call__", inclined)
        monkeypatch.setattr(local_forward.PackedForward, "free_tokens", 0)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("together", [False, True])
def test_guessed_tokens_save_passes_and_change_no_reply(save, tmp_path, monkeypatch, together):
    save()
    requests = [chat(temperature=0.0), chat(temperature=0.3), chat(schema=ANIMAL, temperature=1.0)]
    requests = [replace(request, max_tokens=150) for request in requests]
    passes, forward = [], local_forward.PackedForward.__call__

    def counted(self, batch):
        passes.append(self.free_tokens)
        return forward(self, batch)

    monkeypatch.setattr(local_forward.PackedForward, "__call__", counted)
    guessing = ask(local(tmp_path), *requests, together=together)
    monkeypatch.setattr(local_forward.PackedForward, "free_tokens", 0)
    assert ask(local(tmp_path), *requests, together=together) == guessing
    assert together or passes.count(0) > len(passes) / 2


@pytest.mark.slow
def test_a_random_model_writes_valid_objects_whatever_the_top_k(save, tmp_path):
    save()
    requests = [chat(schema=ANIMAL, temperature=1.0)] * 12
    model = local(tmp_path, extra_body={"top_k": 2})
    replies = ask(model, *requests, together=True)
    objects = [json.loads(reply.text) for reply in replies]
    for reply, written in zip(replies, objects, strict=True):
        jsonschema.validate(written, ANIMAL)
        assert (reply.finish, reply.text) == ("stop", json.dumps(written, ensure_ascii=False))
    assert len({reply.text for reply in replies}) > 3
    assert ask(model, *requests) == replies


@pytest.mark.slow
def test_a_constraint_leaves_its_neighbours_in_the_batch_alone(save, tmp_path):
    save()
    plain = chat(max_tokens=20)
    beside = ask(local(tmp_path), plain, chat(schema=ANIMAL), together=True)[0]
    assert [beside] == ask(local(tmp_path), plain)


def test_whitespace_ends(save, incline, tmp_path):
    incline(save()[0], " " * 200)
    (reply,) = ask(local(tmp_path), chat(schema=ANIMAL))
    jsonschema.validate(json.loads(reply.text), ANIMAL)


@pytest.mark.parametrize(("opening", "first"), [("", "<think>"), ("<think>\n", "")])
@pytest.mark.slow
def test_a_thought_is_free_and_the_answer_after_it_is_not(save, incline, tmp_path, opening, first):
    incline(save()[0], f"{first}A cat, surely.</think>\n\nIt is a cat.")
    model = local(tmp_path, extra_body={"chat_template_kwargs": {"opening": opening}})
    (reply,) = ask(model, chat(schema=ANIMAL))
    assert reply.reasoning == "A cat, surely."
    jsonschema.validate(json.loads(reply.text), ANIMAL)


@pytest.mark.parametrize("schema", [{"$ref": "#/missing"}, {"type": "string", "pattern": "(?=a)"}])
@pytest.mark.slow
def test_a_schema_that_does_not_compile_constrains_nothing(save, tmp_path, schema):
    save()
    shaped, plain = ask(local(tmp_path), chat(max_tokens=9, schema=schema), chat(max_tokens=9))
    assert shaped == plain


@pytest.mark.parametrize(
    "written", [f"<|tool_call|>[{CALL}]", f"<think>Ask.</think><tool_call>{CALL}</tool_call>"]
)
@pytest.mark.slow
def test_a_call_is_read_even_behind_a_special_token(save, incline, tmp_path, written):
    incline(save()[0], written)
    (reply,) = ask(local(tmp_path), chat(tools=[WEATHER], schema=ANIMAL))
    assert (reply.finish, reply.text) == ("stop", "")
    assert reply.tool_calls == [{"type": "function", "function": json.loads(CALL)}]


def test_a_tokenizer_that_knows_its_own_form_of_call_reads_it(save, incline, tmp_path):
    transform = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
    calls = {"open_pattern": r"CALL (?P<name>\w+)", "close": ";", "repeats": True}
    fields = {
        "tool_calls": calls | {"content": "json", "transform": transform},
        "content": {"close": "<|end|>", "content": "text"},
    }
    tokenizer, _ = save(response_template={"start_anchor": "assistant\n", "fields": fields})
    incline(tokenizer, 'Wait. CALL get_weather{"city": "Oslo"};')
    (reply,) = ask(local(tmp_path), chat(tools=[WEATHER]))
    assert (reply.text, reply.tool_calls[0]["function"]) == ("Wait.", json.loads(CALL))


@pytest.mark.parametrize(
    ("feature", "says"),
    [({"tools": [WEATHER]}, "ignores tools"), ({"images": (picture("red"),)}, "takes no images")],
)
@pytest.mark.slow
def test_what_a_model_cannot_take_is_refused(save, tmp_path, feature, says):
    save(template=TEMPLATE)
    with pytest.raises(SynthError, match=says):
        ask(local(tmp_path), chat(**feature))


@pytest.mark.parametrize("kind", ["llama", "gemma2"])
@pytest.mark.slow
def test_scores_equal_a_plain_forward_pass(save, tmp_path, kind):
    tokenizer, model = save(kind)
    answers = ["Hello there", "Hello there", "Hello, 世界", "H"]  # later ones reuse a prefix
    requests = [chat(max_tokens=9), *(chat(scored=answer) for answer in answers)]
    replies = ask(local(tmp_path), *requests, together=True)[1:]
    before = tokenizer.encode("<|turn|>user\nHello there<|end|><|turn|>assistant\n")
    for answer, reply in zip(answers, replies, strict=True):
        ids = tokenizer.encode(answer)
        logprobs = model(torch.tensor([before + ids])).logits[0].log_softmax(-1)
        expected = [logprobs[len(before) + n - 1, token].item() for n, token in enumerate(ids)]
        assert reply.token_logprobs == pytest.approx(expected, abs=1e-4)


def test_a_text_that_cannot_be_scored_fails_alone(save, tmp_path):
    save()
    replies = ask(local(tmp_path), chat(scored=" "), chat(scored="a" * 3000), chat(scored="a"))
    assert [reply.finish for reply in replies] == ["failed", "too_long", "stop"]


@pytest.mark.slow
def test_a_vision_model_writes_what_generate_does(tmp_path):
    tokenizer = byte_tokenizer(None)  # only the processor has a template
    text = transformers.LlamaConfig(**SIZES, vocab_size=270, eos_token_id=tokenizer.eos_token_id)
    vision = transformers.SiglipVisionConfig(**SIZES, image_size=16, patch_size=8)
    config = transformers.LlavaConfig(
        text_config=text,
        vision_config=vision,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        vision_feature_select_strategy="full",
    )
    torch.manual_seed(0)
    model = transformers.LlavaForConditionalGeneration(config).eval()
    model.model.multi_modal_projector.linear_2.weight.data *= 100  # so that the image matters
    pixels = transformers.SiglipImageProcessorPil(size={"height": 16, "width": 16})
    processor = transformers.LlavaProcessor(pixels, tokenizer, 8, "full", TEMPLATE)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    colours = ["red", "blue"]
    requests = [chat(max_tokens=8, images=(picture(colour),)) for colour in colours]
    damaged = chat(images=(replace(picture("red"), data=b"not a picture"),))
    *replies, failed, plain = ask(
        local(tmp_path), *requests, damaged, chat(max_tokens=2), together=True
    )
    for colour, reply in zip(colours, replies, strict=True):
        image = pytest.importorskip("PIL.Image").new("RGB", (32, 32), colour)
        prompt = "<|turn|>user\n<image>Hello there<|end|><|turn|>assistant\n"
        inputs = processor(text=prompt, images=image, return_tensors="pt")
        written = model.generate(**inputs, max_new_tokens=8)[0, reply.input_tokens :]
        assert reply.text == tokenizer.decode(written, skip_special_tokens=True).strip()
    assert replies[0].text != replies[1].text
    assert (failed.finish, plain.output_tokens) == ("failed", 2)


@pytest.mark.parametrize(
    ("written", "opening", "reasoning", "text"),
    [
        ("<|channel>thought\nAdd.<channel|>Four.", "", "Add.", "Four."),
        ("Add.<channel|>Four.", "<|channel>thought\n", "Add.", "Four."),
        ("Four.", "<|channel>thought\n<channel|>", "", "Four."),
        ("[THINK]Add.[/THINK]Four.", "", "Add.", "Four."),
        ("<|channel>thought\nAdd.", "", "Add.", ""),
        (f"{ANALYSIS}<|channel|>final<|message|>Four.", "", "Add.", "Four."),
        ("<|channel|>final<|message|>Four.", "", "", "Four."),
        ("<|channel|>analysis<|message|>Add.", "", "Add.", ""),
    ],
)
@pytest.mark.slow
def test_reasoning_between_special_tokens_is_no_part_of_the_answer(
    save, incline, tmp_path, written, opening, reasoning, text
):
    incline(save(markers=MARKERS)[0], written)
    (reply,) = ask(
        local(tmp_path, extra_body={"chat_template_kwargs": {"opening": opening}}), chat()
    )
    assert (reply.reasoning, reply.text) == (reasoning, text)


@pytest.mark.slow
def test_a_call_on_a_channel_is_read(save, incline, tmp_path):
    call = '<|channel|>commentary to=functions.get_weather json<|message|>{"city": "Oslo"}'
    incline(save(markers=MARKERS)[0], ANALYSIS + call)
    (reply,) = ask(local(tmp_path), chat(max_tokens=200, tools=[WEATHER]))
    assert (reply.reasoning, reply.text) == ("Add.", "")
    assert [call["function"] for call in reply.tool_calls] == [json.loads(CALL)]


def test_an_output_that_is_not_a_number_stops_the_run(save, tmp_path):
    model = save()[1]
    model.lm_head.weight.data[0] = float("nan")
    model.save_pretrained(tmp_path)
    with pytest.raises(SynthError, match="dtype=bfloat16"):
        ask(local(tmp_path), chat())


@pytest.mark.parametrize(("kind", "dtype"), [("gemma3_text", "float32"), ("llama", "float16")])
def test_a_gpu_without_bfloat16_gets_a_type_that_does_not_overflow(monkeypatch, kind, dtype):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    assert _fastest_dtype(torch.device("cuda"), kind) == getattr(torch, dtype)
