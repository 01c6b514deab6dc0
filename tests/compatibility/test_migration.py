"""What format 1 stored, and what it is in format 2."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from compatibility.stored_commands import RELEASES, commands_of

import synth
from synth.core.records import digest
from synth.io.runs.journal_file import JournalFile
from synth.io.runs.migration import upgrade_checkpoints, upgraded_manifest

FULL = synth.Tuning(full=True, epochs=1)


def folders(*names):
    found = [command for release in RELEASES for command in commands_of(release)]
    return pytest.mark.parametrize("command", [x for x in found if x.name in names], ids=str)


def replies(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        return journal.execute("SELECT key, model, request, reply FROM replies").fetchall()


@folders("self-qa", "reviewed", "rounds-backtranslation")
def test_reading_an_old_folder_writes_nothing(command, stored):
    run = synth.Run(command.out)
    assert run.manifest.format_version == 2
    assert list(run.records()) and len(list(run.rejections())) == run.manifest.counts.rejected
    for file in filter(Path.is_file, (stored / command.out).rglob("*")):
        assert file.read_bytes() == file.relative_to(stored).read_bytes()


@folders("self-qa", "facts")
def test_a_journal_keeps_its_replies_and_loses_the_prompts_for_plain_text(command, stored):
    before = replies(command.out)
    for _ in range(2):
        with closing(JournalFile(command.out)) as journal:
            prompts, hashes, options = map(journal.recall, ("prompts", "hashes", "options"))
        assert "self-qa/en/questions.jinja" not in prompts.get("shipped", {})
        assert "prompts" not in hashes and hashes["model"] == "base"
        assert options.get("entailment_model", "judge") == "judge"
        assert replies(command.out) == before != []


@folders("self-qa", "facts")
def test_the_judge_stays_an_old_folders_support_check(command, stored):
    assert synth.Run(command.out).manifest.settings["entailment_model"] == "judge"


@folders("table-impute")
def test_imputes_old_default_is_no_choice(command, stored):
    assert "threshold" not in synth.Run(command.out).manifest.settings
    manifest = json.loads((command.out / "manifest.json").read_bytes())
    manifest["settings"]["threshold"] = 0.5
    assert upgraded_manifest(manifest)["settings"]["threshold"] == 0.5


@folders("train")
def test_a_tuned_folder_says_once_how_to_use_it(command, stored):
    run = synth.train("inputs/tasks.jsonl", model="tiny-model", out=command.out, tuning=FULL)
    assert str(run).count("Use it with --model") == 1


def test_a_cleaning_measure_gets_the_drops_that_its_limits_imply():
    measure = {"min": 1, "max": 2.5, "edges": [0, 1, 2, 3, 4], "counts": [5, 6, 7, 8]}
    stats = {"steps": [{"measures": [measure]}]}
    upgraded_manifest({"command": "clean", "hashes": {}, "settings": {}, "stats": stats})
    assert measure["dropped"] == [5, 0, 0, 8]


@pytest.mark.parametrize(
    ("full", "given", "rate"), [(True, None, 2e-5), (True, 1e-3, 1e-3), (False, None, None)]
)
def test_a_checkpoint_goes_on_at_the_rate_that_it_began_with(tmp_path, full, given, rate):
    (file := tmp_path / "checkpoints/plan.json").parent.mkdir()
    tuning = {"full": full, "learning_rate": given, "micro_batch": 4}
    file.write_text(json.dumps({"tuning": tuning}))
    for _ in range(2):
        upgrade_checkpoints(tmp_path)
        assert json.loads(file.read_text())["setup"] == tuning | {"learning_rate": rate}


def test_the_tuning_that_a_recipe_spelt_out_counts_as_todays(tmp_path):
    (folder := tmp_path / "steps/train/checkpoints").mkdir(parents=True)
    spelt = {"--full": True, "--learning-rate": 3e-4, "--batch-size": 10, "--epochs": 3}
    (folder / "hashes.json").write_text(json.dumps({x: digest(y) for x, y in spelt.items()}))
    (folder / "plan.json").write_text(json.dumps({"tuning": {"full": True, "learning_rate": 3e-4}}))
    upgrade_checkpoints(folder.parent)
    today = {"--full": "auto", "--batch-size": 8, "--epochs": 3}
    hashes = json.loads((folder / "hashes.json").read_text())
    assert hashes == {name: digest(value) for name, value in today.items()}


@folders("respond")
def test_a_later_format_is_refused(command, stored):
    file = command.out / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"format_version": 3}))
    with pytest.raises(synth.SynthError, match="newer Synth"):
        list(synth.Run(command.out).records())
