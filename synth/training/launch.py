"""Trains in a process of its own, whose end frees all of its memory, and follows its reports."""

import dataclasses
import os
import subprocess
import sys
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson

from synth.errors import SynthError, require, unknown
from synth.runs.progress import Progress
from synth.training.tuning import Plan

REPORT = "@synth "  # starts a line of JSON among whatever the libraries print
_SWITCHES = ("HF_HUB_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS", "PYTHONSAFEPATH")
# Otherwise glibc returns each large tensor to the system, and every step faults its pages in anew.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 28), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


def require_trainer(arguments: Collection[str] = (), is_dpo: bool = False) -> None:
    """Check the libraries and the trainer's arguments now, before hours of other work."""
    for module in ("torch", "trl", "peft"):
        if not find_spec(module):  # importing one takes seconds
            require(module, "train")
    if arguments:
        config = getattr(require("trl", "train"), "DPOConfig" if is_dpo else "SFTConfig")
        known = {field.name for field in dataclasses.fields(config)}
        for name in set(arguments) - known:
            raise unknown(f"argument of TRL's {config.__name__}:", name, known)


def launch(plan: Plan, progress: Progress, log: Path) -> dict[str, Any]:
    """Train in a child process that writes its errors to `log`, and return the run's figures."""
    plan.stop_file.unlink(missing_ok=True)
    plan_file = plan.folder / "plan.json"
    plan_file.write_text(plan.model_dump_json(), encoding="utf-8")
    progress.activity = f"loading {plan.model}"
    reported: dict[str, Any] = {}
    with (
        log.open("ab") as errors,
        subprocess.Popen(
            [sys.executable, "-m", "synth.training.trainer_process", plan_file],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=_KEEP_MEMORY | os.environ | dict.fromkeys(_SWITCHES, "1"),
            start_new_session=True,  # Ctrl-C must not reach it before it has saved
        ) as worker,
    ):
        lines = worker.stdout or ()
        try:
            _follow(lines, reported, progress)
        except KeyboardInterrupt:
            if "step" in reported:
                progress.total, progress.activity = None, "saving a checkpoint"
                plan.stop_file.touch()
                for _ in lines:
                    pass
            raise
        finally:
            if "result" not in reported:
                worker.terminate()
    if "result" not in reported:
        ended = f"Training ended with status {worker.returncode}; -9 means that memory ran out."
        raise SynthError(f"{reported.get('error', ended)} Its log is {log}.")
    return dict(reported["result"])


def _follow(lines: Iterable[bytes], reported: dict[str, Any], progress: Progress) -> None:
    for line in lines:
        if not line.startswith(REPORT.encode()):
            continue
        report = orjson.loads(line[len(REPORT) :])
        if "step" in report:
            progress.done, progress.total = report["step"], report["steps"]
            if "step" not in reported:
                progress.restart_clock()
        progress.activity = report.get("activity", progress.activity)
        reported |= report
