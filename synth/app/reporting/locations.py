"""Where the pages' files are, and which run a command was given."""

from pathlib import Path

from synth.core.errors import SynthError
from synth.core.options import Location
from synth.io.runs.manifest import MANIFEST
from synth.io.runs.run_records import RECORD_FILES, is_run

PAGES = Path(__file__).parent / "pages"


def run_folder(source: Location) -> Path:
    """The run folder that `source` names, either itself or by one of its files."""
    path = Path(source).expanduser()
    if not path.exists():
        raise SynthError(f"There is no folder {path}. Give the --out of an earlier command.")
    folder = path.parent if path.name in (*RECORD_FILES, MANIFEST) else path
    if not ((folder / MANIFEST).is_file() or is_run(folder)):
        raise SynthError(
            f"{path} is not a run folder. To make one of your own examples, "
            f"run: synth filter {path} --out RUN"
        )
    return folder
