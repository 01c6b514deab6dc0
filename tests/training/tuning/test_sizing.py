"""The method, rate, batch and precision follow the student and the machine, or it is refused."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from training.tuning.small_models import OF_7B, OF_70B, OF_135M, OF_600M, without_weights

import synth
from synth.app.recipes.recipe_file import load_recipe
from synth.core.records import digest
from synth.io.runs.migration import RECIPE_STEP
from synth.training.tuning import train

pytestmark = pytest.mark.slow  # the first of them imports torch
pytest.importorskip("trl")
GB = 10**9
ROWS = [{"instruction": f"Count to {n}.", "output": "No."} for n in range(4)]


@pytest.fixture
def machine(monkeypatch):
    def have(gpus, gigabytes, bfloat16=False):
        from synth.training.tuning.machine import Machine

        found = Machine(gpus, int(gigabytes * GB), bfloat16, is_cpu=not gpus)
        for module in ("training.tuning.train", "methods.rounds"):
            monkeypatch.setattr(f"synth.{module}.this_machine", lambda: found)

    return have


@pytest.fixture
def plans(monkeypatch, tmp_path):
    """What the trainer is asked to do. It is not started, as these models have no weights."""
    asked = []

    def launch(plan, progress, log):
        asked.append(plan)
        for part in ("adapter", "model"):
            (plan.folder / part).mkdir()
        (plan.folder / "model/config.json").write_text("{}")
        figures = {"steps": 1, "tokens": 1, "epochs": 1, "seconds": 1, "resumed_at": 0}
        return figures | {"device": "cpu", "new_stop_tokens": [], "notes": []}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train, "launch", launch)
    return asked


def recipes_tuning(model, **changes):
    Path("notes.md").write_text("The ferry leaves at nine.")
    changes = {f"train.{name}": value for name, value in {"model": model, **changes}.items()}
    steps = load_recipe("documents-to-model", Path("run"), ["notes.md"], changes, None, None).steps
    return next(step for step in steps if step.name == "train").built().tuning


@pytest.mark.parametrize(
    ("config", "has", "expected"),
    [
        (OF_135M, (0, 7), (True, 3e-4, "float32", "float32", 8, False)),
        (OF_135M, (0, 4.6), (True, 3e-4, "float32", "float32", 8, True)),
        (OF_135M, (3, 16), (True, 3e-4, "float32", "float16", 9, True)),
        (OF_600M, (8, 80, True), (True, 6.7e-5, "float32", "bfloat16", 8, True)),
        (OF_600M, (1, 8, True), (False, 2e-4, "bfloat16", "bfloat16", 8, True)),
        (OF_7B, (4, 24, True), (False, 2e-4, "bfloat16", "bfloat16", 8, True)),
        (OF_7B, (0, 22), (False, 2e-4, "bfloat16", "float32", 8, True)),
    ],
)
def test_the_recipes_training_suits_the_student(plans, machine, config, has, expected):
    machine(*has)
    base = str(without_weights(Path("base"), config))
    synth.train(ROWS, model=base, out="out", tuning=recipes_tuning(base))
    names = ("full", "learning_rate", "weight_type", "compute_type", "batch_size", "recomputes")
    assert tuple(getattr(plans[0].setup, name) for name in names) == expected


def test_a_7b_student_gets_neither_full_tuning_nor_its_rate(plans, machine):
    machine(1, 80, True)
    tuning = recipes_tuning(str(without_weights(Path("base"), OF_7B)))
    assert tuning.full is not True and tuning.learning_rate is None


@pytest.mark.parametrize(
    ("config", "words", "says"),
    [
        (OF_70B, ["--full"], "(71B parameters) needs about 1,"),
        (OF_7B, ["--batch-size", 10, "--processes", 4], "Make it 12, or set the processes to 2"),
        (OF_135M | {"quantization_config": {"quant_method": "gptq", "bits": 4}}, [], "quantised"),
        ({"model_type": "t5"}, [], "no language model"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_done(cli, tmp_path, config, words, says):
    base, out = without_weights(tmp_path / "base", config), tmp_path / "out"
    (rows := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    status, _, errors = cli("train", rows, "--model", base, "--out", out, *words)
    assert (status, out.exists()) == (2, False) and says in errors

    words = [str(word).replace("--", "--train-") for word in words]
    command = ["generate", "self-align", "--train", "--model", base, "--out", out, *words]
    status, _, errors = cli(*command)
    assert (status, out.exists()) == (2, False) and says in errors


def test_a_step_is_checked_without_its_data_and_a_finished_one_is_not(plans, machine):
    base = without_weights(Path("base"), OF_7B)
    arguments = {"model": base, "out": "out", "tuning": synth.Tuning(full=True)}
    machine(1, 80, True)
    with pytest.raises(synth.SynthError, match=r"a GPU here has 80.0 GB\. Leave out 'full'"):
        train.Train(source="not/yet", **arguments).check()
    machine(1, 180, True)
    synth.train(ROWS, **arguments)
    machine(0, 1)
    train.Train(source="not/yet", **arguments).check()
    assert synth.train(ROWS, **arguments).kept == 4 and len(plans) == 1


def test_a_recipes_copy_of_its_tokens_is_refused_in_a_sentence(plans, machine):
    machine(0, 8)
    base = without_weights(Path("base"), OF_135M)
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    Path("recipe.yaml").write_text("steps: [{command: encode, tokenizer: base}]")
    synth.run("recipe.yaml", input="rows.jsonl", out="run")
    with pytest.raises(synth.SynthError, match="holds no examples"):
        synth.train("run", model=base, out="out")


def test_the_rows_decide_whose_arguments_the_trainer_takes(plans, machine):
    machine(0, 8)
    tuning = synth.Tuning(trainer={"beta": 0.2})
    options = {"model": without_weights(Path("base"), OF_135M), "tuning": tuning}
    synth.train([{"prompt": "Q", "chosen": "A", "rejected": "B"}], out="pairs", **options)
    assert plans[0].is_dpo
    with pytest.raises(synth.SynthError, match="SFTConfig: 'beta'"):
        synth.train(ROWS, out="chats", **options)


def test_long_rows_are_given_fewer_at_a_time(plans, machine):
    machine(1, 24, True)
    base = without_weights(Path("base"), OF_7B)
    long = {"instruction": "Go.", "output": "on " * 1200}
    for at, rows in enumerate([ROWS, [*ROWS, long]]):
        synth.train(rows, model=base, out=f"out{at}")
    assert [plan.setup.micro_batch for plan in plans] == [4, 1]
    with pytest.raises(synth.SynthError, match="lower the maximum length"):
        synth.train([long | {"output": "on " * 9000}], model=base, out="out")


def test_a_checkpoint_keeps_its_method_when_more_memory_comes_free(plans, machine, monkeypatch):
    def stopped(plan, progress, log):
        (plan.folder / "plan.json").write_text(plan.model_dump_json())
        (plan.folder / "checkpoint-1").mkdir()
        raise KeyboardInterrupt

    base = without_weights(Path("base"), OF_600M)
    arguments = {"model": base, "out": "out", "tuning": synth.Tuning(full="auto")}
    machine(3, 8, True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(train, "launch", stopped)
        synth.train(ROWS, **arguments)
    machine(1, 80, True)
    synth.train(ROWS, **arguments)
    assert (plans[0].setup.full, plans[0].setup.batch_size) == (False, 9)


def test_a_model_from_the_recipe_that_pinned_its_tuning_is_not_trained_again(plans, machine):
    machine(0, 8)
    base = str(without_weights(Path("base"), OF_135M))
    pinned = synth.Tuning(full=True, learning_rate=3e-4, batch_size=10, epochs=3)
    manifest = synth.train(ROWS, model=base, out="out", tuning=pinned).manifest
    assert manifest.hashes["--batch-size"] == digest(10)
    manifest.format_version, manifest.hashes[RECIPE_STEP] = 1, "signed"
    manifest.save(Path("out"))
    earlier = recipes_tuning(base, epochs=3)  # as the recipe that such a folder keeps
    synth.train(ROWS, model=base, out="out", tuning=earlier, update=True)
    assert len(plans) == 1
    tuning = recipes_tuning(base, learning_rate=1e-4)
    synth.train(ROWS, model=base, out="out", tuning=tuning, update=True)
    assert len(plans) == 2


@given(st.integers(1, 64), st.integers(1, 16), st.floats(20, 200))
def test_the_default_batch_divides_among_any_gpus_and_fits(gpus, micro_batch, gigabytes):
    from synth.training.tuning.machine import Machine
    from synth.training.tuning.sizing import Sizing
    from synth.training.tuning.student import Student

    student = Student("7B", "llama", 7 * GB, 2_500_000, 2_500_000, 28, 3584, 152064)
    machine = Machine(gpus, int(gigabytes * GB), True)
    sizing = Sizing(synth.Tuning(micro_batch=micro_batch), student, machine)
    setup = sizing.choose()
    assert 8 <= setup.batch_size < 8 + gpus and setup.micro_batch <= micro_batch
    assert setup.batch_size % (gpus * setup.micro_batch) == 0
    assert sizing.memory(setup) <= machine.memory
