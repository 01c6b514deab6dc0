"""What a user would write without Synth, for `everything.py`. Each runs as a process of its own.

python scripts/bench/peers.py NAME FILE OUT [MODEL or ADDRESS]
"""

import sys

import orjson


def _rows(path):
    with open(path, "rb") as lines:  # noqa: PTH123 (pathlib would add to the loop's start-up)
        yield from map(orjson.loads, lines)


def _save(rows, path):
    with open(path, "wb") as file:  # noqa: PTH123
        file.writelines(orjson.dumps(row) + b"\n" for row in rows)


def _dataset(path, out):
    import datasets

    datasets.disable_progress_bars()
    return datasets.Dataset.from_json(path, cache_dir=f"{out}.cache")


def loop(path, out):
    """Parses and writes each line."""
    _save(_rows(path), out)


def datasets_split(path, out):
    for name, side in _dataset(path, out).train_test_split(0.1, seed=0).items():
        side.to_json(f"{out}.{name}", force_ascii=False)


def datasets_select(path, out):
    rows = _dataset(path, out).sort("score", reverse=True)
    rows.take(len(rows) // 10).to_json(out, force_ascii=False)
    rows.skip(len(rows) // 10).to_json(f"{out}.unused", force_ascii=False)


def datasets_mix(path, out):
    _dataset(path, out).shuffle(0).to_json(out, force_ascii=False)


def datasets_export(path, out):
    speakers = {"user": "human", "assistant": "gpt"}

    def sharegpt(row):
        turns = [{"from": speakers[x["role"]], "value": x["content"]} for x in row["messages"]]
        return {"conversations": turns}

    rows = _dataset(path, out)
    rows.map(sharegpt, remove_columns=rows.column_names).to_json(out, force_ascii=False)


def datasets_encode(path, out, model):
    """With no loss mask."""
    from transformers import AutoTokenizer

    encode, rows = AutoTokenizer.from_pretrained(model).apply_chat_template, _dataset(path, out)
    rows = rows.map(lambda x: encode(x["messages"]), batched=True, remove_columns=rows.column_names)
    rows.to_parquet(out)


def tokenizers_train(path, out):
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator((x["text"] for x in _rows(path)), 8000, show_progress=False)
    tokenizer.save(out)


def aiohttp_client(path, out, address):
    import asyncio

    from runner import bare_client

    asyncio.run(bare_client(address, [row["instruction"] for row in _rows(path)]))


def trl_train(path, out, model):
    """One epoch of every weight, in batches of 8.

    Two of TRL's defaults are for a GPU: bfloat16, where the CPU lacks it, and recomputing.
    """
    import torch
    from trl import SFTConfig, SFTTrainer

    given = {"num_train_epochs": 1, "use_cpu": True, "report_to": "none", "save_strategy": "no"}
    given |= {"bf16": torch.cpu._is_avx512_bf16_supported(), "gradient_checkpointing": False}
    trainer = SFTTrainer(model, SFTConfig(out, **given), train_dataset=_dataset(path, out))
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
