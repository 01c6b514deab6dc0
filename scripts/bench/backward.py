"""A tuned backward model beside the untuned one prompted few-shot, on held-out real pairs.

SYNTH_TEST_DATA=... python scripts/bench/backward.py --out DIR

Run it again with the same --out to resume.
"""

import argparse
import json
import os
import random
import statistics
from pathlib import Path

from held_out import loss

import synth
from synth.llm.prompts import Prompts
from synth.methods.backtranslation import Backtranslation
from synth.text.rouge_pool import rouge_l
from synth.training.tuning.options import Tuning

CHATS = Path(os.environ["SYNTH_TEST_DATA"], "chats")
FILES = ("alpaca_en_demo.json", "glaive_toolcall_en_demo.json", "sharegpt_en.json")
ANSWER_CHARS = 300  # answers are cut here, to fit a CPU


def real_pairs():
    """First exchanges that use no tools, one for each instruction, in a fixed order."""
    rows = synth.read_examples([CHATS / name for name in FILES])
    chats = [row for row in rows if isinstance(row, synth.Example) and not row.tools]
    answers = {chat.prompt: chat.answer[:ANSWER_CHARS] for chat in chats if chat.answer}
    pairs = [synth.Example.of(*pair) for pair in answers.items()]
    return random.Random(0).sample(pairs, len(pairs))


def write_reversed(path, pairs, shown=()):
    prompts, rows = Prompts("backtranslation"), []
    for pair in pairs:
        variables = {"pairs": shown, "text": pair.answer, "heading": "", "context": ""}
        prompt = prompts.render("backward", "en", variables)
        rows.append({"messages": [*prompt, {"role": "assistant", "content": pair.prompt}]})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def rouge_scores(model, chats, out):
    """Of greedy instructions. One that does not end within the limit scores 0."""
    greedy = synth.Model(name=model, temperature=0, max_tokens=200)
    run = synth.generate("respond", seeds=chats, model=greedy, out=out)
    written = {row.meta.parent: row.messages[-1].content for row in run.records()}
    truths = synth.read_examples(chats)
    return [rouge_l(written.get(row.id, ""), row.messages[-1].content) for row in truths]


def mean_and_error(values):
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values) / len(values) ** 0.5:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--held-out", type=int, default=60)
    options = parser.parse_args()
    out, pairs = options.out, real_pairs()
    if len(pairs) < options.pairs + options.held_out:
        parser.error(f"there are only {len(pairs):,} pairs")
    held_out, training = pairs[: options.held_out], pairs[options.held_out :][: options.pairs]
    out.mkdir(parents=True, exist_ok=True)

    seeds = out / "seeds.jsonl"
    seeds.write_text("".join(json.dumps(pair.content()) + "\n" for pair in training))
    shown = Backtranslation(corpus=seeds, seeds=seeds)._demonstrations["en"]
    data = write_reversed(out / "training.jsonl", training)
    tuned = synth.train(data, model=options.model, out=out / "model", tuning=Tuning(epochs=1))

    print(f"{tuned.kept:,} training pairs, one epoch; {len(held_out)} of {len(pairs):,} held out")
    print("| Backward model | Held-out loss | ROUGE-L ± standard error |\n|---|---|---|")
    scores = {}
    for name, model, demonstrations in [
        ("few-shot", options.model, shown),
        ("tuned", str(tuned.path), ()),
    ]:
        chats = write_reversed(out / f"{name}.jsonl", held_out, demonstrations)
        scores[name] = rouge_scores(model, chats, out / f"{name}-instructions")
        encoded = synth.encode(chats, tokenizer=model, train_on="last", out=out / f"{name}-encoded")
        nats = loss(model, encoded)
        print(f"| {name} | {nats:.3f} | {mean_and_error(scores[name])} |", flush=True)
    gains = [new - old for old, new in zip(*scores.values(), strict=True)]
    print(f"ROUGE-L, tuned less few-shot, pair by pair: {mean_and_error(gains)}")


if __name__ == "__main__":
    main()
