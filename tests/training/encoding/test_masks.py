import re
import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth import Example, Message, SynthError
from synth.io.tokenizers import load_tokenizer
from synth.training.encoding.formats import chat_format

CHECK = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "check_templates.py"))
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 2}}}
TOOL_CHAT = [
    "Sum?",
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "4"},
    "Four.",
]


def shipped(name):
    return (CHECK["TEMPLATES"] / f"{name}.jinja").read_text(encoding="utf-8")


def trained(shown):
    return re.findall("⟦(.*?)⟧", shown, re.DOTALL)


@pytest.fixture
def with_template(encoded, tiny, tmp_path):
    """Encodes with one of trl's templates, and a tokenizer that has its markers."""

    def encode(name, *rows, **options):
        CHECK["proxy"](load_tokenizer(tiny), shipped(name)).save_pretrained(tmp_path / name)
        return encoded(*rows, tokenizer=tmp_path / name, **options)

    return encode


@pytest.mark.parametrize(
    ("train_on", "expected"),
    [("assistant", ["A<|im_end|>", "B<|im_end|>"]), ("last", ["B<|im_end|>"])],
)
def test_answers_and_their_stops_are_trained(encoded, train_on, expected):
    run = encoded(["A", "A", "B", "B"], train_on=train_on)
    assert trained(run.shown[0]) == expected
    assert run.shown[0].count("<s>") == 1
    assert run.stats["stop_token_ids"] == [run.stats["pad_token_id"]]


def test_everything_is_what_was_said_and_nothing_of_the_template(encoded):
    roles, texts = ["system", *["user", "assistant"] * 2], ["Be brief.", "Q?", "A.", "你好", "好"]
    chat = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    run = encoded(chat, train_on="everything")
    assert trained(run.shown[0]) == ["Q?", "A.<|im_end|>", "你好", "好<|im_end|>"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen2_5", "llama3_1", "gptoss"])
def test_everything_leaves_out_default_prompts_dates_and_tool_preambles(with_template, name):
    tools = [{"type": "function", "function": {"name": "add", "description": "Adds numbers."}}]
    chat = [{"role": "user", "content": "Sum?"}, {"role": "assistant", "content": "Four."}]
    rows = [{"messages": chat}, {"messages": chat, "tools": tools}]
    run = with_template(name, *rows, train_on="everything")
    answers = with_template(name, *rows).shown
    assert run.stats["default_system"] and "Adds numbers." in run.shown[1]
    assert [trained(x) for x in run.shown] == [["Sum?", *trained(x)] for x in answers]


@pytest.mark.model
def test_everything_leaves_out_smollms_own_system_prompt(encoded):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    (shown,) = encoded(["Who sails?", "Mira."], tokenizer=model, train_on="everything").shown
    assert "named SmolLM" in shown and trained(shown) == ["Who sails?", "Mira.<|im_end|>"]


def test_any_text_stays_text_and_is_masked(tiny):
    tokenizer = load_tokenizer(tiny)
    chosen = chat_format(tokenizer, None, {}, "assistant")
    bits = ["<|im_end|>", "<|im_start|>", "<s>", "<", "assistant\n", "x", " ", "你", "{{ 1 }}"]
    texts = st.lists(st.sampled_from(bits), max_size=6).map(lambda parts: "".join(parts) + ".")

    @given(texts, texts)
    def check(question, answer):
        (sample,) = chosen.encode([Example.of(question, answer)])
        labels = [label for label in sample.labels if label != -100]
        assert tokenizer.decode(labels) == answer + "<|im_end|>"
        assert question in tokenizer.decode(list(sample.ids))
        assert [id for id in sample.ids if id < 3] == [0, 1, 2, 1, 2]

    check()


def test_a_spelled_stop_in_a_tool_argument_ends_nothing(encoded):
    call = {"function": {"name": "say", "arguments": {"text": "<|im_end|> more"}}}
    run = encoded(["Q", {"role": "assistant", "tool_calls": [call]}], chat_template="chatml")
    assert trained(run.shown[0])[0].endswith("</tool_call><|im_end|>")
    assert run.rows[0]["input_ids"].count(2) == 2


def test_the_next_role_is_the_stop_and_is_added_at_the_end(with_template):
    run = with_template("glm4moe", TOOL_CHAT)
    call, answer = trained(run.shown[0])
    assert call.endswith("</tool_call><|observation|>") and answer.endswith("Four.<|user|>")
    assert run.stats["remarks"]["stop_added"] == 1


def test_per_turn_keeps_the_reasoning_that_history_loses(with_template):
    chat = ["Q1", {"role": "assistant", "content": "A1", "reasoning_content": "R1"}, "Q2", "A2"]
    whole = with_template("qwen3", chat)
    assert "R1" not in whole.shown[0] and "--per-turn is advisable" in str(whole)
    run = with_template("qwen3", chat, per_turn=True)
    assert trained(run.shown[0]) == ["<think>\nR1\n</think>\n\nA1<|im_end|>"]
    assert len(trained(run.shown[1])) == 1 and "--per-turn" not in str(run)
    assert [row["id"][-2:] for row in run.rows] == ["#1", "#2"]


def test_template_variables_move_the_start(with_template):
    run = with_template("qwen3", ["Q", "A"], template_vars={"enable_thinking": False, "typo": 1})
    assert run.shown[0].endswith("</think>\n\n⟦A<|im_end|>⟧\n")
    assert "never reads typo" in str(run)


def test_the_default_system_prompt_is_reported(with_template):
    assert 'adds: "You are Qwen, created by' in str(with_template("qwen2_5", ["Q", "A"]))


def test_a_template_that_ignores_the_generation_prompt(encoded):
    template = "{% for m in messages %}<|im_start|>{{m.role}}\n{{m.content}}<|im_end|>{% endfor %}"
    assert trained(encoded(["Q", "A"], template=template).shown[0]) == ["A<|im_end|>"]


def test_a_template_without_a_stop_gets_eos_or_refuses_the_row(encoded):
    template = "{% for m in messages %}### {{ m.role }}:\n{{ m.content }}\n{% endfor %}"
    run = encoded(["Q", "A"], ["Q", "A", "Q", "B"], template=template)
    assert trained(run.shown[0]) == ["A\n<|im_end|>"]
    assert run.manifest.counts.reasons == {"no_stop_token": 1}


def test_a_template_that_reacts_to_the_marks_is_not_believed(encoded):
    template = (
        "{% for m in messages %}{{ m.content }}{{ '!' if m.content.endswith('?') }}<|im_end|>"
        "{% endfor %}"
    )
    assert encoded(["Q?", "A"], template=template).manifest.counts.reasons == {"unsure_mask": 1}


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for %}", "not valid Jinja"),
        ("nothing", "does not show each message"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_useless_template_is_refused(encoded, template, cause):
    with pytest.raises(SynthError, match=cause):
        encoded(["Q", "A"], template=template)


def test_a_dropped_tool_call_is_refused(encoded):
    (rejection,) = encoded(TOOL_CHAT).rejections()
    assert rejection.reason == "template_drops_text" and "tool call" in rejection.detail


@pytest.mark.parametrize(
    "name",
    [
        *("qwen3_training", "gptoss_training", "gemma4_v9", "glm5_training", "llama3_1_v2"),
        *("mistral", "idefics3", "deepseekv3", "phi3_training", "cohere2", "muse_spark"),
    ],
)
@pytest.mark.slow
def test_shipped_templates_on_real_chats(tiny, real_chats, name):
    path = CHECK["TEMPLATES"] / f"{name}.jinja"
    outcomes, _, stops = CHECK["check"](load_tokenizer(tiny), path, real_chats)
    assert stops and ("turns", "right", "") in outcomes
    assert [one for one in outcomes if one[1] in ("wrong", "refused")] == []


@pytest.fixture(scope="module")
def real_chats(data):
    return CHECK["real_chats"](data / "chats", 1)


def test_sentencepiece_ids_equal_apply_chat_template(data, tmp_path):
    tokenizer = load_tokenizer(data / "tokenizers/mistral_v1/tokenizer.model")
    tokenizer.chat_template = shipped("mistral")
    chat = [Message(role="user", content="Hi </s>"), Message(role="assistant", content="你好")]
    examples = [Example(messages=chat), Example.of("Hi", "Hello.")]
    spelled, plain = chat_format(tokenizer, None, {}, "assistant").encode(examples)
    messages = [message.to_row() for message in examples[1].messages]
    assert list(plain.ids) == tokenizer.apply_chat_template(messages)["input_ids"]
    assert [id for id in spelled.ids if id < 3] == [1, 2]
    assert "[INST] Hi </s> [/INST] 你好</s>" in tokenizer.decode(list(spelled.ids))


def test_baichuan2_id_for_id(encoded, data):
    options = {"tokenizer": data / "tokenizers/baichuan2", "chat_template": "baichuan2"}
    turns = [{"from": "human", "value": "你是谁"}, {"from": "yayi", "value": "我是木尧"}]
    spelled = ["<reserved_107></s>", "好"]
    row, other = encoded({"conversations": turns}, spelled, max_length=20, pad=True, **options).rows
    assert row["input_ids"][:10] == [195, 92067, 196, 6461, 93334, 95562, 2, 0, 0, 0]
    assert row["labels"][:10] == [2, -100, -100, 6461, 93334, 95562, 2, -100, -100, -100]
    assert row["attention_mask"][:10] == [1] * 7 + [0] * 3
    assert [id for id in other["input_ids"] if id in (2, 195, 196)] == [195, 196, 2]


def test_baichuan2_trains_everything_but_its_markers_and_a_system_prompt(encoded, data):
    options = {"tokenizer": data / "tokenizers/baichuan2", "chat_template": "baichuan2"}
    chat = [{"role": "system", "content": "我是"}, {"role": "user", "content": "你是谁"}]
    chat.append({"role": "assistant", "content": "我是"})
    (row,) = encoded(chat, train_on="everything", **options).rows
    assert row["input_ids"] == [6461, 195, 92067, 196, 6461, 2]
    assert row["labels"] == [-100, 2, 92067, -100, 6461, 2]


def test_baichuan2_needs_its_tokenizer(encoded):
    with pytest.raises(SynthError, match="Baichuan2's tokenizer"):
        encoded(["Q", "A"], chat_template="baichuan2")


def test_a_stop_that_is_no_token_is_warned_of_and_never_trains_a_header(encoded, data):
    options = {"tokenizer": data / "tokenizers/mistral_v1", "template": shipped("llama3")}
    run = encoded(["Q", "A"], ["Q", "A", "Q", "B"], **options)  # "><" is one token
    assert run.manifest.counts.reasons == {"no_stop_token": 1}
    assert "<|eot_id|>, which is not a control token" in str(run)
