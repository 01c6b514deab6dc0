"""Has the real LLaMA-Factory load each export format, and compares what it would train on.

python -m venv /tmp/factory && /tmp/factory/bin/pip install llamafactory
python scripts/check_llamafactory.py /tmp/factory/bin/python

Its pins differ from Synth's, so this file runs twice: here to export, and there to load.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # ChatML, as LLaMA-Factory's "qwen" template
WEATHER = {
    "name": "weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def chat(*turns, **more):
    roles = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}
    made = [{"role": roles[x[0]], "content": x[2:]} if isinstance(x, str) else x for x in turns]
    return {"messages": made, **more}


def calling(*cities):
    calls = [{"function": {"name": "weather", "arguments": {"city": city}}} for city in cities]
    return {"role": "assistant", "content": "", "tool_calls": calls}


TOOLS = [{"type": "function", "function": WEATHER}]
PLAIN = [
    chat("u Name a river.", "a The Nile."),
    chat("s Be brief.", "u 法国的首都是哪里？", "a 巴黎。", "u And Peru's?", "a Lima."),
]
WITH_TOOLS = [
    chat("u Is Oslo cold?", calling("Oslo"), "t 3 C", "a Yes: 3 C.", tools=TOOLS),
    chat("u Rome or 上海?", calling("Rome", "上海"), "t 20 C", "t 9 C", "a Rome.", tools=TOOLS),
]
WITH_IMAGES = [
    chat("u <image>Which is larger?", "a The first.", images=["a.png", "b.png"]),
    chat("u What is this?", "a A square.", images=["a.png"]),
]
THINKING = [chat("u 2+2?", {"role": "assistant", "content": "4", "reasoning_content": "Add."})]
SETS = {
    "plain": PLAIN,
    "tools": WITH_TOOLS,
    "images": WITH_IMAGES,
    "mixed": PLAIN + WITH_TOOLS + WITH_IMAGES + THINKING,
}


def load(folder):
    """In LLaMA-Factory's environment: each row's whole text and trained text, by dataset."""
    from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
    from llamafactory.data.mm_plugin import get_mm_plugin
    from llamafactory.hparams import DataArguments, ModelArguments
    from PIL import Image
    from transformers import (
        AutoTokenizer,
        CLIPImageProcessor,
        LlavaProcessor,
        Seq2SeqTrainingArguments,
    )

    for name in ("a.png", "b.png"):
        Image.new("RGB", (28, 28)).save(folder / name)
    tokenizer, found = AutoTokenizer.from_pretrained(TOKENIZER), {}
    tokenizer.add_tokens(["<picture>"], special_tokens=True)
    pictures = CLIPImageProcessor(size={"shortest_edge": 14}, crop_size=14)  # one token each
    processor = LlavaProcessor(pictures, tokenizer, patch_size=14, image_token="<picture>")
    for name in json.loads((folder / "dataset_info.json").read_text()):
        data = DataArguments(
            dataset=name, dataset_dir=str(folder), template="qwen", default_system=""
        )
        template = get_template_and_fix_tokenizer(tokenizer, data)
        template.mm_plugin = get_mm_plugin("llava", image_token="<picture>")
        training = Seq2SeqTrainingArguments(output_dir=str(folder / "out"), report_to=[])
        model = ModelArguments(model_name_or_path=TOKENIZER, cache_dir=str(folder / "cache"))
        loaded = get_dataset(template, model, data, training, "sft", tokenizer, processor)
        found[name] = [
            [
                tokenizer.decode(row["input_ids"]),
                tokenizer.decode([x for x in row["labels"] if x >= 0]),
            ]
            for row in loaded["train_dataset"]
        ]
    (folder / "loaded.json").write_text(json.dumps(found))


def faults(row, text, trained):
    """How LLaMA-Factory's version of a row differs from what the row says."""
    turns, position, answers = row["messages"], 0, []
    for turn in turns:
        said = [turn.get("reasoning_content", ""), turn["content"].replace("<image>", "")]
        said += [json.dumps(x["function"], ensure_ascii=False) for x in turn.get("tool_calls", ())]
        answers += said * (turn["role"] == "assistant")
        for part in filter(None, said):
            if (position := text.find(part, position)) < 0:
                yield f"lacks {part!r}"
    for part in filter(None, answers):
        yield from [f"does not train {part!r}"] * (part not in trained)
        trained = trained.replace(part, "", 1)
    for marker in ("<|im_end|>", "<tool_call>", "</tool_call>", "<think>", "</think>"):
        trained = trained.replace(marker, "")
    if trained.strip():
        yield f"also trains {trained!r}"
    if ("<|im_start|>system" in text) != (turns[0]["role"] == "system" or "tools" in row):
        yield "differs in its system turn"
    if (WEATHER["description"] in text) != ("tools" in row):
        yield "differs in its tools"
    if text.count("<picture>") != len(row.get("images", ())):
        yield "differs in its images"


def main(python):
    import synth

    folder, expected = Path(tempfile.mkdtemp()), {}
    for name, rows in SETS.items():
        (source := folder / f"{name}.in.jsonl").write_text("\n".join(map(json.dumps, rows)))
        for format in ("messages", "sharegpt", "alpaca"):
            held = [row for row in rows if format != "alpaca" or "tools" not in row]
            for suffix in ("json", "jsonl") if held else ():
                key = f"{name}-{format}-{suffix}"
                synth.export(source, format=format, out=folder / "data" / f"{key}.{suffix}")
                expected[key] = held
    done = subprocess.run([python, __file__, "--load", folder / "data"], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode()[-3000:])
    loaded = json.loads((folder / "data/loaded.json").read_text())
    wrong = [
        f"{key}: {fault}\n{seen[0]}"
        for key, rows in expected.items()
        for row, seen in zip(rows, loaded[key], strict=True)
        for fault in faults(row, *seen)
    ]
    count = sum(map(len, expected.values()))
    print(*wrong, f"{len(expected)} files, {count} rows, {len(wrong)} faults.", sep="\n")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    load(Path(sys.argv[2])) if sys.argv[1] == "--load" else main(sys.argv[1])
