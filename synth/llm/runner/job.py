"""What the runner is given to do."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from synth.core.options import Location
from synth.io.runs.folder import RunWriter
from synth.llm.model import ModelChoice
from synth.llm.prompts import Prompts
from synth.llm.runner.work import Work

# Among a job's items: the next is not taken until all before it are committed.
PAUSE = object()


@dataclass
class Job:
    """Items are processed concurrently, and their results committed in item order."""

    name: str
    prompts: Prompts
    items: Iterable[Any]  # may be endless if `n` is set; a `Rejection` passes straight through
    process: Callable[[Any, Work], Awaitable[None]]
    commit: Callable[[Any, RunWriter], None]  # writes one result, in order; may raise `Reject`
    n: int | None = None
    total: int | None = None  # items, if known
    further_items: Iterable[Any] = ()  # to go on with, if `items` runs out before `n`
    accept: Callable[[Any], None] = lambda _: None  # may raise `Reject` or `Surplus`
    lang: str = "en"
    seed: int = 0
    variables: Mapping[str, Any] = field(default_factory=dict)  # for every prompt
    roles: Mapping[str, ModelChoice] = field(default_factory=dict)  # models beside the main one
    scored_roles: Collection[str] = ()  # models that the user named to find out what they can do
    expected_yield: float = 1  # records per item, until it is observed
    most_yield: int | None = None  # records that an item can give; set only if `items` ends
    feedback: bool = False  # later prompts depend on earlier items' turns
    draws_samples: bool = False  # it asks the main model one thing several times
    may_stall: bool = True  # false where a long row of rejections is a fair result
    is_preparation: Callable[[Any], bool] = lambda _: False  # such an item is meant to give no row
    warm_up: Callable[[], None] | None = None  # before the first request, if one is to be sent

    # The folder.
    command: str = ""  # the name, unless given
    kind: str = "example"  # what data.jsonl holds
    inputs: Sequence[Location] = ()  # the folder must be none of them
    settings: Mapping[str, Any] = field(default_factory=dict)  # for the manifest
    stats: Mapping[str, Any] = field(default_factory=dict)  # for the manifest too
    notes: list[str] = field(default_factory=list)  # for the summary, of a dry run too
    # Entered once the folder is open, and left once the last item is committed.
    around: Callable[[RunWriter], AbstractContextManager[object]] = nullcontext
    # Runs other jobs as steps of the folder, in place of the items.
    steps: Callable[[RunWriter, Prompts], None] | None = None

    # The change guard. Its message uses these names.
    hashes: Mapping[str, str] = field(default_factory=dict)  # any change needs --update
    options: Mapping[str, Any] = field(default_factory=dict)  # so does one that costs a request
    free_hashes: Mapping[str, str] = field(default_factory=dict)  # recorded, and free to change
    # If set, served models are probed for new weights. It gives the prompts that they got wrong.
    missed: Callable[[], Collection[str]] | None = None


def settled_before(index: int) -> int:
    """How many items' turns item `index` may rely on.

    It depends on the index alone, so a prompt is the same at any concurrency and any `n`.
    """
    return max(0, index - min(max(index // 2, 16), 4096))
