"""Context distillation beside plain fine-tuning, on the same questions.

SYNTH_TEST_DATA=... python scripts/bench/distillation.py SELF_QA_RUN --out DIR [--passages 6]

SELF_QA_RUN is the step `generate` of `assistant.py development`. Through TRL's SDFT trainer, the
student matches what its untuned self says with a question's passage in view.
"""

import argparse
from pathlib import Path

from assistant import SCORING, UNTUNED, development, write
from datasets import Dataset
from transformers import AutoTokenizer
from trl.experimental.sdft import SDFTConfig, SDFTTrainer

import synth

BATCH, RATE = 8, 3e-4


def distil(rows, out):
    """One pass. Returns the seconds that it took."""
    settings = SDFTConfig(
        output_dir=str(out),
        generate_from_teacher=True,
        teacher_prompt_template="{privileged_context}\n\n{prompt}",
        distillation_mode="full_logits",
        distillation_alpha=0,  # the forward KL
        distillation_is_clip=None,
        max_completion_length=40,
        num_generations=1,
        per_device_train_batch_size=BATCH,
        steps_per_generation=4,
        num_train_epochs=1,
        learning_rate=RATE,
        lr_scheduler_type="cosine",
        gradient_checkpointing=False,
        use_cpu=True,
        save_strategy="no",
        report_to="none",
    )
    asked = [
        {"prompt": [{"role": "user", "content": x.prompt}]}
        | {"privileged_context": x.meta.extra["passage"]}
        for x in rows
    ]
    tokenizer = AutoTokenizer.from_pretrained(UNTUNED, padding_side="left")
    data = Dataset.from_list(asked)
    trainer = SDFTTrainer(UNTUNED, settings, train_dataset=data, processing_class=tokenizer)
    seconds = trainer.train().metrics["train_runtime"]
    trainer.save_model()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--passages", type=int, default=6)
    options = parser.parse_args()
    out, (passages, parts) = options.out, development()
    texts = {x["id"]: x["text"] for x in passages[: options.passages]}
    rows = [
        x
        for x in synth.Run(options.run).records()
        if x.meta.extra["kind"] == "fact" and x.meta.extra["passage"] in "".join(texts.values())
    ]
    seconds = {"distilled": distil(rows, out / "distilled")}
    tuning = synth.Tuning(full=True, learning_rate=RATE, batch_size=BATCH)
    plain = synth.train(rows, model=UNTUNED, out=out / "plain", tuning=tuning)
    seconds["plain"] = plain.manifest.stats["seconds"]
    test = write(out / "test.jsonl", (x for x in parts["answerable"] if x["passage_id"] in texts))
    students = {"model": str(out / "plain"), "against": [str(out / "distilled"), UNTUNED]}
    print(synth.evaluate(test, out=out / "scores", forgetting=False, **students, **SCORING))
    print(f"{len(rows)} questions. Seconds of training: {seconds}")


if __name__ == "__main__":
    main()
