"""A command that writes a run folder. Users' own stages subclass it too."""

from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

from synth.core.command import Command, Output
from synth.core.errors import SynthError
from synth.core.options import Out, flags
from synth.io.runs.folder import RunWriter, open_run
from synth.io.runs.manifest import Manifest
from synth.io.runs.run import Run
from synth.io.sources.paths import expand, fingerprint


class RowWords(NamedTuple):
    """What a report calls a stage's rows."""

    candidates: str = "Candidates"
    kept: str = "Kept"
    no: str = ""  # a fair answer of no, which is no rejection
    colour: str = "kept"


class Stage(Command):
    """Declare the options as fields, and implement `write`."""

    output: ClassVar[Output] = "rows"
    kind: ClassVar[str | None] = "example"  # of the records in data.jsonl, if it has that file
    sides: ClassVar[tuple[str, ...]] = ()  # runs under steps/: the one to go on with, the held-out
    row_words: ClassVar[RowWords] = RowWords()
    report_section: ClassVar[str] = ""  # the one that shows its `stats`

    out: Out

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())

    def write(self, run: RunWriter) -> None:
        """Read the inputs, and `run.keep` or `run.reject` each record."""
        super().execute()

    def execute(self) -> Run:
        with self.open_run() as run:
            if self.write(run) is not None:  # type: ignore[func-returns-value]
                raise SynthError(
                    f"{type(self).__name__}.write must be a plain method that passes its records "
                    "to run.keep. It must not return or yield them, or be async."
                )
        return Run(self.out)

    def open_run(self, replays: bool = False) -> AbstractContextManager[RunWriter]:
        """Lock --out, which must be none of the inputs, and write a run into it."""
        inputs = [*self.inputs(), *expand(self.inputs())]
        return open_run(
            self.out, self.name, self.settings(), kind=self.kind, inputs=inputs, replays=replays
        )

    def input_hashes(self) -> dict[str, str]:
        """Of each option that names rows. A file that changes after this stops the run."""
        given = {x.name: x.value_in(self) for x in flags(type(self)) if x.names_rows}
        return {name: fingerprint(source) for name, source in given.items() if source}

    def check_reads(self, kind: str | None) -> None:
        """In a recipe, refuse early what cannot work on the `kind` of the step before."""

    def recipe_notes(self, manifest: Manifest) -> list[str]:
        """What a recipe's summary repeats of this step's own."""
        return []
