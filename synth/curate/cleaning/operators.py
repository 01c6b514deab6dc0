"""The kinds of step in a recipe. Users' own operators subclass these too."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from synth.curate.cleaning.draft import Draft
from synth.io.text import read_text


class Operator(BaseModel):
    """One step. Its fields are the parameters that a recipe can set."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    _kind: ClassVar[str] = ""


class Mapper(Operator):
    """Changes a document's text."""

    _kind = "mapper"

    @abstractmethod
    def map(self, draft: Draft) -> str:
        """The new text. A document left blank is rejected."""


class Measure(NamedTuple):
    """A value and its limits, which are inclusive. `name` is the reason of a rejection."""

    name: str
    value: float
    min: float | None = None
    max: float | None = None
    evidence: str = ""

    def problem(self) -> str:
        """A sentence on the limit that the value breaks, or "" if it breaks none."""
        if self.min is not None and self.value < self.min:
            side, limit = "below the minimum", self.min
        elif self.max is not None and self.value > self.max:
            side, limit = "above the maximum", self.max
        else:
            return ""
        value = round(self.value, 3) if round(self.value, 3) != limit else self.value
        evidence = f" ({self.evidence})" if self.evidence else ""
        return f"{self.name} is {value:.12g}, {side} of {limit:.12g}{evidence}"


class Filter(Operator):
    """Rejects a document if a measure is outside its limits."""

    _kind = "filter"
    _is_two_sided: ClassVar[bool] = False  # both limits are worth proposing, whichever is set

    @abstractmethod
    def measure(self, draft: Draft) -> Iterable[Measure]: ...

    def _with_limit(self, measure: str, side: str, value: float) -> dict[str, Any]:
        """The parameters that make `value` a measure's "min" or "max". Empty if there are none."""
        return {}


def _listed(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, list) and "，" in str(value):
        raise ValueError("'，' does not separate entries. Use ',', or put the entries in a file")
    if not isinstance(value, str | Path):
        return value
    path = Path(info.context or "") / Path(value).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no file {path}. Name a file, or write a list: [{value}]")
    lines = map(str.strip, read_text(path).splitlines())
    if entries := [line for line in lines if line and not line.startswith("#")]:
        return entries
    raise ValueError(f"{path} has no entries. Write one a line")


def _file(path: Path, info: ValidationInfo) -> Path:
    if not (found := Path(info.context or "") / path.expanduser()).is_file():
        raise ValueError(f"there is no file {found}")
    return found.resolve()


def _language_code(name: str) -> str:
    if not (code := re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)*", name.lower())):
        raise ValueError(f"{name} is not a language code, such as en or zh")
    return code[1]


# A list, or the name of a file with one entry a line, relative to the recipe.
Entries = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_listed)]
File = Annotated[Path, AfterValidator(_file)]  # relative to the recipe
Share = Annotated[float, Field(ge=0, le=1)]
LanguageCodes = Annotated[
    tuple[Annotated[str, AfterValidator(_language_code)], ...],
    BeforeValidator(lambda value: (value.split() if isinstance(value, str) else value) or ()),
]
