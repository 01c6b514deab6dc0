"""The estimate of the time left."""

import pytest

from synth.io.runs.manifest import Manifest
from synth.io.runs.progress import Progress


@pytest.mark.parametrize(("ratio", "left"), [(1, "9 min left"), (5, "60 s left"), (0, "kept 0")])
def test_work_under_way_counts_towards_the_time_left(monkeypatch, ratio, left):
    now = [0]
    monkeypatch.setattr("synth.io.runs.progress.time.monotonic", lambda: now[0])
    progress = Progress(Manifest(command="generate"))
    progress.total, progress.done, progress.work_ratio, now[0] = 30, 3, lambda: ratio, 60
    assert left in progress.line()
    assert ("left" in progress.line()) == bool(ratio)
