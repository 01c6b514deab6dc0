"""Outputs that must agree are replaced together, wherever a full disk or a kill falls."""

import errno
import json
import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count

import pytest

import synth

ROWS = [{"prompt": f"Question {n}?", "output": "Yes."} for n in range(30)]
SIDES = ("steps/train/data.jsonl", "steps/test/data.jsonl")


@contextmanager
def before_each_change(act):
    """Calls `act` with a rising number before a file is synced, renamed or removed."""
    numbers, busy = count(), []

    def watched(call):
        def instead(*arguments, **options):
            if not busy:
                busy.append(True)
                try:
                    act(next(numbers))
                finally:
                    busy.clear()
            return call(*arguments, **options)

        return instead

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        yield


def files(folder, names):
    return {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}


def killed(command, folder):
    """A copy of the folder as a kill would leave it, for each moment of the command."""
    copies = []

    def copy(number):
        copies.append(shutil.copytree(folder, folder.with_name(f"killed{number}")))

    with before_each_change(copy):
        command()
    return copies


def is_of_one_run(found, *runs):
    return any(found.items() <= run.items() for run in runs)


def test_a_killed_split_never_mixes_sides_and_the_next_reader_finds_both(tmp_path):
    out = synth.split(ROWS, test=0.5, out=tmp_path / "split").path
    old = files(out, SIDES)
    copies = killed(lambda: synth.split(ROWS, test=0.5, seed=1, out=out), out)
    new = files(out, SIDES)
    for number, copy in enumerate(copies):
        assert is_of_one_run(files(copy, SIDES), old, new)
        list(synth.Run((copy / SIDES[number % 2]).parent).records())
        assert files(copy, SIDES) == (old, new)[synth.Run(copy).manifest.settings["seed"]]
        synth.split(ROWS, test=0.5, seed=1, out=copy)
        assert files(copy, SIDES) == new


def test_a_split_that_meets_a_full_disk_keeps_both_old_sides_or_has_both_new(tmp_path):
    first = synth.split(ROWS, test=0.5, out=tmp_path / "first").path
    old = files(first, SIDES)
    new = files(synth.split(ROWS, test=0.5, seed=1, out=tmp_path / "new").path, SIDES)
    for moment in count():
        out, failures = shutil.copytree(first, tmp_path / f"full{moment}"), []

        def fail(number, moment=moment, failures=failures):
            if number >= moment:
                failures.append(number)
                raise OSError(errno.ENOSPC, "No space left on device")

        with before_each_change(fail), suppress(synth.SynthError):
            synth.split(ROWS, test=0.5, seed=1, out=out)
        seed = synth.Run(out).manifest.settings["seed"]
        assert files(out, SIDES) == (old, new)[seed]
        if not failures:
            break


def test_a_killed_run_never_mixes_kept_and_rejected_rows(tmp_path):
    names = ("data.jsonl", "rejected.jsonl")
    out = synth.dedup(ROWS[:1] * 2, out=tmp_path / "run").path
    old = files(out, names)
    copies = killed(lambda: synth.dedup(ROWS[1:2] * 3, out=out), out)
    new = files(out, names)
    for copy in copies:
        assert is_of_one_run(files(copy, names), old, new)
        assert (synth.Run(copy).rejected, files(copy, names)) in ((1, old), (2, new))


def test_a_killed_export_never_lies_beside_the_files_of_another(tmp_path):
    def export(rows):
        pairs = [row | {"rejected": "No."} for row in rows]
        synth.export(pairs + rows, format="dpo", out=tmp_path / "out/a.jsonl")

    names = ("a.jsonl", "a.llamafactory.jsonl", "a.jsonl.rejected.jsonl", "README.md")
    export(ROWS[:2])
    old = files(tmp_path / "out", names)
    copies = killed(lambda: export(ROWS[2:5]), tmp_path / "out")
    new = files(tmp_path / "out", names)
    assert len(new) == 4 and all(is_of_one_run(files(copy, names), old, new) for copy in copies)


def test_a_damaged_plan_touches_nothing_outside_its_folder(tmp_path):
    out = synth.dedup(ROWS, out=tmp_path / "run").path
    (tmp_path / "notes.txt").write_text("Mine.")
    (out / ".staging").mkdir()
    (out / ".staging/.swap.json").write_text(json.dumps({"old": ["../notes.txt"], "new": []}))
    with pytest.raises(synth.SynthError, match="cannot be finished"):
        synth.Run(out)
    assert (tmp_path / "notes.txt").exists()
