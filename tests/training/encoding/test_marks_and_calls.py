"""Answers that are marked as bad, and tool calls for templates that ignore them."""

import json

import pytest
from transformers import AutoTokenizer

import synth
from synth.training.encoding import encoder

BAD = {"role": "assistant", "content": "Five.", "loss": False}
CORRECTED = ["Two and two?", BAD, "Again.", "Four."]
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "add", "description": "", "parameters": SCHEMA}}]
CALL = {"name": "add", "arguments": {"a": 2}}
MODELS = {
    "HuggingFaceTB/SmolLM3-3B": f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>",
    "ibm-granite/granite-3.3-2b-instruct": f"<|tool_call|>{json.dumps([CALL])}",
}


def chat(answer, question="Sum?"):
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": ""} | answer]
    rest = [{"role": "tool", "content": "4"}, {"role": "assistant", "content": "Four."}]
    return {"messages": turns + rest, "tools": TOOLS}


@pytest.mark.parametrize("options", [{}, {"per_turn": True}, {"train_on": "last"}])
def test_a_bad_answer_is_shown_and_not_trained(encoded, options):
    run = encoded(CORRECTED, ["Two and two?", BAD], **options)
    (shown,) = run.shown
    assert "\nFive.<|im_end|>" in shown and shown.count("⟦") == 1 and "⟦Four." in shown
    assert run.manifest.counts.reasons == {"marked_bad": 1}


def test_a_run_that_keeps_nothing_fails_and_keeps_its_reasons(cli, jsonl, tiny, tmp_path):
    options = ["--tokenizer", tiny, "--train-on", "everything", "--out", tmp_path / "o"]
    status, _, error = cli("encode", jsonl(CORRECTED), *options)
    assert status == 2 and "Every row was rejected" in error
    assert [x.reason for x in synth.Run(tmp_path / "o").rejections()] == ["marked_bad"]


def test_export_carries_the_mark_or_refuses_the_row(jsonl, tmp_path):
    source = jsonl(CORRECTED, ["Two and two?", BAD], ["Hi", "Hello."])
    for format in ("messages", "alpaca", "sharegpt"):
        result = synth.export(source, format=format, out=tmp_path / "o.json")
        assert (result.kept, result.reasons) == (1, {"marked_bad": 2})
        assert "Five" not in result.path.read_text()
    result = synth.export(source, format="openai", out=tmp_path / "o.json")
    turns = json.loads(result.path.read_text())[0]["messages"]
    assert [turn.get("weight") for turn in turns] == [None, 0, None, None]
    assert result.reasons == {"marked_bad": 1}
    assert json.loads((tmp_path / "dataset_info.json").read_text()) == {}


def test_rows_for_llama_factory(jsonl, tmp_path):
    pictures = {"prompt": "<image>Compare.", "response": "Alike.", "images": ["a.jpg", "b.jpg"]}
    source = jsonl(chat({"tool_calls": [CALL]}), ["Hi", "Hello."], pictures)
    synth.export(source, format="messages", out=tmp_path / "m.json")
    entry = json.loads((tmp_path / "dataset_info.json").read_text())["m"]
    calling, plain, seeing = json.loads((tmp_path / entry["file_name"]).read_text())
    assert calling["conversations"][1] == {"from": "function_call", "value": json.dumps(CALL)}
    assert plain["tools"] == "" and seeing["conversations"][0]["value"] == "<image><image>Compare."


def test_a_huge_chat_is_refused_unread_and_a_huge_document_is_cut_safely(encoded, monkeypatch):
    text = "Hello there, what is two plus two?\n" * 400
    whole = encoded({"text": text}).rows
    monkeypatch.setattr(encoder, "MAX_CHAT_BYTES", 4000)
    monkeypatch.setattr(encoder, "_BATCH_CHARS", 1000)
    assert encoded({"text": text}).rows == whole
    assert encoded(["Hi", text], ["Hi", "Hello."]).manifest.counts.reasons == {"too_long": 1}


@pytest.mark.model
@pytest.mark.parametrize(("model", "written"), MODELS.items())
def test_calls_are_written_as_the_model_writes_them(encoded, model, written):
    tokenizer, inline = AutoTokenizer.from_pretrained(model), chat({"content": written})
    marker = written[: written.index(">") + 1]
    token = tokenizer.convert_tokens_to_ids(marker)
    quoting = chat({"content": f"It starts with {marker}, I think."}, written)
    run = encoded(chat({"tool_calls": [CALL]}), inline, quoting, tokenizer=model)
    expected = tokenizer.apply_chat_template(inline["messages"], tools=TOOLS)["input_ids"]
    for row in run.rows[:2]:
        assert row["input_ids"] == expected and row["labels"].count(token) == 1
    assert run.rows[2]["input_ids"].count(token) == expected.count(token) - 1
    assert ("enable_thinking=false" in str(run)) == ("SmolLM3" in model)
