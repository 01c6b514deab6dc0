"""Trains in a process of its own, whose end frees all of its memory, and follows its reports."""

import dataclasses
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError, require, unknown
from synth.io.runs.progress import Progress
from synth.training.tuning.options import Plan
from synth.training.tuning.reports import read_reports

_SWITCHES = ("HF_HUB_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS", "PYTHONSAFEPATH")


def require_trainer(arguments: Collection[str] = (), method: str | None = "sft") -> None:
    """Check the libraries and the trainer's arguments now, before hours of other work.

    While the `method` is not known, an argument of either trainer passes.
    """
    for module in ("torch", "trl", "peft"):
        if not find_spec(module):  # importing one takes seconds
            require(module, "train")
    if arguments:
        configs = [f"{method.upper()}Config"] if method else ["SFTConfig", "DPOConfig"]
        trl = require("trl", "train")
        known = {field.name for name in configs for field in dataclasses.fields(getattr(trl, name))}
        for name in set(arguments) - known:
            raise unknown(f"argument of TRL's {' or '.join(configs)}:", name, known)


def launch(plan: Plan, progress: Progress, log: Path) -> dict[str, Any]:
    """Train in a child process that writes its errors to `log`, and return the run's figures."""
    plan.stop_file.unlink(missing_ok=True)
    shutil.rmtree(plan.reports, ignore_errors=True)
    plan.reports.mkdir()
    plan_file = plan.folder / "plan.json"
    plan_file.write_text(plan.model_dump_json(), encoding="utf-8")
    progress.activity = f"loading {plan.model}"
    with (
        log.open("ab") as errors,
        subprocess.Popen(
            [sys.executable, "-m", "synth.training.tuning.trainer_process", plan_file],
            stdin=subprocess.PIPE,  # it ends when this closes, as it does if we are killed
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | dict.fromkeys(_SWITCHES, "1"),
            start_new_session=True,  # Ctrl-C must not reach it before it has saved
        ) as worker,
    ):
        try:
            while worker.poll() is None:
                _show(read_reports(plan.reports), progress)
                time.sleep(0.1)
        except KeyboardInterrupt:
            if "step" in read_reports(plan.reports):
                progress.total, progress.activity = None, "saving a checkpoint"
                plan.stop_file.touch()
                worker.wait()
            raise
        finally:
            worker.terminate()
    reported = read_reports(plan.reports)
    if "result" not in reported:
        ended = f"Training ended with status {worker.returncode}; -9 means that memory ran out."
        raise SynthError(f"{reported.get('error', ended)} Its log is {log}.")
    return dict(reported["result"])


def _show(reported: dict[str, Any], progress: Progress) -> None:
    if "step" in reported:
        is_first = progress.done is None
        progress.done, progress.total = reported["step"], reported["steps"]
        if is_first:
            progress.restart_clock()
    progress.activity = reported.get("activity", progress.activity)
