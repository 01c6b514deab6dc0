"""How the training processes tell their parent where they are.

Each has a file of its own, which it replaces whole. So nothing that a library or another process
prints can get into a report.
"""

import json
import os
from pathlib import Path
from typing import Any


class Reporter:
    """One process's side. Its file holds the latest of every value that it has reported."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / f"{os.environ.get('RANK', '0')}.json"
        self._values: dict[str, Any] = {}

    def __call__(self, **values: Any) -> None:
        self._values |= values
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._values), encoding="utf-8")
        draft.replace(self._file)


def read_reports(folder: Path) -> dict[str, Any]:
    """The first process's values, and the error of whichever failed first."""
    files = sorted(folder.glob("*.json"), key=lambda file: file.stat().st_mtime_ns)
    reports = {file.stem: json.loads(file.read_bytes()) for file in files}
    errors = [{"error": report["error"]} for report in reports.values() if "error" in report]
    return dict(reports.get("0", {})) | (errors[0] if errors else {})
