"""manifest.json: how a run was made and what came of it."""

import hashlib
import logging
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NoReturn

from pydantic import BaseModel, Field, ValidationError

from synth.core.assets import PACKAGE
from synth.core.errors import SynthError
from synth.io.runs.journal_file import JOURNAL, JournalFile, journal_folder
from synth.io.runs.migration import FORMAT_VERSION, upgraded_manifest
from synth.io.runs.swap import finish_swap

MANIFEST = "manifest.json"


@cache
def this_release() -> str:
    """A hash of the installed code."""
    code = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".toml"))
    return hashlib.blake2b(b"".join(map(Path.read_bytes, code)), digest_size=8).hexdigest()


class Counts(BaseModel):
    """Every candidate ends as kept, rejected or unused."""

    kept: int = 0
    rejected: int = 0
    unused: int = 0
    reasons: dict[str, int] = Field(default_factory=dict)

    def commonest(self, most: int | None = None) -> str:
        ranked = sorted(self.reasons.items(), key=lambda item: -item[1])[:most]
        return ", ".join(f"{reason} {count:,}" for reason, count in ranked)


class Usage(BaseModel):
    """Totals over everything the folder's journal holds, but for `sent`."""

    requests: int = 0
    sent: int = 0  # by the latest invocation
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # among the input tokens
    lost_tokens: int = 0  # among both: billed for attempts that left no reply, and test requests
    cost: float | None = None  # unknown without prices
    unpriced: list[str] = Field(default_factory=list)  # the models that `cost` leaves out
    seconds: float = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def unpriced_names(self) -> str:
        return ", ".join(identity.partition("@")[0] for identity in self.unpriced)


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    release: str = ""  # a hash of the code that wrote it
    version: str = ""  # in a recipe's step: that of the stage that wrote it
    command: str
    status: Literal["running", "done", "stopped", "interrupted", "failed"] = "running"
    message: str = ""  # why it is not done
    settings: dict[str, Any] = Field(default_factory=dict)
    hashes: dict[str, str] = Field(default_factory=dict)  # of the model, inputs and prompts
    outputs: dict[str, str] = Field(default_factory=dict)  # file name: the kind of record in it
    counts: Counts = Field(default_factory=Counts)
    usage: Usage | None = None
    stats: dict[str, Any] = Field(default_factory=dict)  # the command's own figures
    notes: list[str] = Field(default_factory=list)  # lines for the summary

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        finish_swap(folder)
        path = folder / MANIFEST
        try:
            manifest = cls.model_validate_json(path.read_bytes() if path.is_file() else b"")
        except ValidationError:
            manifest = cls._restored(folder) or _refuse(path)
        if manifest.format_version > FORMAT_VERSION:
            raise SynthError(f"{folder} was written by a newer Synth. Upgrade to open it.")
        if manifest.format_version < FORMAT_VERSION:
            return cls(**upgraded_manifest(manifest.model_dump()))
        return manifest

    @property
    def is_of_another_release(self) -> bool:
        return self.release != this_release()

    def save(self, folder: Path) -> None:
        draft = folder / f".{MANIFEST}"
        draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.replace(folder / MANIFEST)

    def back_up(self, folder: Path) -> None:
        """Keep a copy in the run's journal, if it has one."""
        if outer := journal_folder(folder):
            with suppress(SynthError), closing(JournalFile(outer)) as journal:
                journal.remember(f"{journal.place(folder)}manifest", self.model_dump(mode="json"))

    @classmethod
    def _restored(cls, folder: Path) -> "Manifest | None":
        if not (outer := journal_folder(folder)):
            return None
        try:
            with closing(JournalFile(outer)) as journal:
                manifest = cls.model_validate(journal.recall(f"{journal.place(folder)}manifest"))
        except (SynthError, ValidationError):
            return None
        if not any((folder / name).exists() for name in (JOURNAL, *manifest.outputs)):
            return None  # the step was removed on purpose
        with suppress(OSError):
            manifest.save(folder)
        logging.getLogger("synth").warning(
            f"{folder / MANIFEST} was lost or damaged, and has been restored from the journal."
        )
        return manifest


class LostManifest(SynthError):
    """A folder has a journal, and no manifest in either place."""


def _refuse(path: Path) -> NoReturn:
    if (path.parent / JOURNAL).is_file():
        raise LostManifest(
            f"{path} is lost or damaged. Run the command that made {path.parent} again: "
            "it rebuilds the folder from the journal."
        )
    if path.is_file():
        raise SynthError(f"{path} is not a manifest that Synth wrote.")
    raise SynthError(f"{path.parent} is not a run folder: it has no {MANIFEST}.")
