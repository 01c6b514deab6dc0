"""What every strategy is: its options, its items, and what it makes of each."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from synth.errors import unknown
from synth.files.sources.paths import expand, fingerprint
from synth.files.text import read_text
from synth.options import Location, Options, as_list
from synth.records import Example, Record, Reject, digest
from synth.runner.work import Work
from synth.text.rouge_pool import RougePool

# What ends a chat under --turns, in any strategy.
CHAT_RULES = (
    *("repeated_turn", "source_reference"),
    *("unsupported_number", "unsupported_words", "unsupported"),
)


class Strategy(Options):
    """A way to make examples. Fields are options; the docstring's first line says what it suits."""

    name: ClassVar[str] = ""  # its folder of prompts
    prompts: ClassVar[Mapping[str, str]] = {}  # templates by step, for every language
    borrows: ClassVar[tuple[str, ...]] = ()  # other strategies whose prompts it uses
    rules: ClassVar[tuple[str, ...]] = ()  # the rejection reasons that --skip can switch off
    # The options that name files. A folder is tied to their content.
    input_options: ClassVar[tuple[str, ...]] = ("seeds", "corpus", "captions", "context")
    prompt_options: ClassVar[tuple[str, ...]] = ()  # other options that change its prompts
    default_n: ClassVar[int | None] = None  # needed if `items` never ends
    feedback: ClassVar[bool] = False

    lang: Literal["en", "zh"] | None = None
    """the language to write in (default: the input's)"""
    seed: int = 0
    """the random seed"""
    context: Location | None = None
    """a text file on your domain, audience and policies; it steers tasks and answers"""
    system: str = ""
    """the system prompt of every record; answers are written under it"""
    turns: int = Field(1, ge=1, le=50)
    """continue each example with a simulated user, up to this many exchanges"""
    skip: list[str] = Field(default_factory=list)
    """rules to switch off, by the name of their rejection reason"""

    @abstractmethod
    def items(self) -> Iterable[Any]:
        """The units of work, in a repeatable order."""

    @abstractmethod
    async def make(self, item: Any, work: Work) -> None:
        """Ask the model through `work`, and `work.keep` each example."""

    def accept(self, example: Example) -> None:
        """A last check, made in output order, so it may keep state. Raise `Reject` to drop."""

    def language(self) -> str:
        """The language of an item that does not set its own."""
        return self.lang or "en"

    def limit(self) -> int | None:
        """How many examples to keep when --n is not given."""
        return self.default_n

    def system_for(self, example: Example) -> str:
        """The system prompt to store in a kept example."""
        return self.system

    async def next_answer(self, chat: Example, work: Work) -> str:
        """With --turns, the answer to the follow-up that `chat` ends with."""
        history = [turn for turn in chat.messages if turn.role != "system"]
        system = "\n\n".join(chat.said_by("system"))
        return await work.ask("answer", history, system_prompt=system)

    def total(self) -> int | None:
        """How many items there are, if that is cheap to know."""
        return None

    def expected_yield(self) -> float:
        """Examples per item. It sizes the first requests; after that, the observed one does."""
        return 1

    def check(self, rule: str, fault: object, record: Record | str | None = None) -> None:
        """Reject under `rule` if there is a `fault` and the user has not skipped the rule."""
        if fault and rule not in self.skip:
            raise Reject(rule, "" if fault is True else str(fault), record)

    def applies(self, rule: str, work: Work) -> bool:
        """Whether a rule that costs a request is to be asked about. A dry run shows them all."""
        return rule not in self.skip or work.setting.dry_run

    def check_novel(self, pool: RougePool, text: str, work: Work | None = None) -> None:
        """Add `text` to `pool`, or reject it as a `duplicate`. Call it in a turn or `accept`."""
        if "duplicate" in self.skip or (work and work.setting.dry_run):
            return
        if match := pool.admit(text, text[:120]):
            raise Reject("duplicate", f"ROUGE-L {match.score:.2f} with: {match.key}")

    @cached_property
    def context_text(self) -> str:
        files = expand(self.context) if self.context else []
        return "\n\n".join(read_text(Path(file)).strip() for file in files)

    def inputs(self) -> list[Location]:
        sources = filter(None, (getattr(self, option, None) for option in self.input_options))
        return [location for source in sources for location in as_list(source)]

    def hashes(self) -> Iterator[tuple[str, str]]:
        """What makes this run's prompts differ from another's."""
        for option in self.input_options:
            if source := getattr(self, option, None):
                yield f"--{option.replace('_', '-')}", fingerprint(source)
        for option in ("seed", "system", *self.prompt_options):
            yield f"--{option.replace('_', '-')}", digest(getattr(self, option))
        yield "language", self.language()

    @model_validator(mode="after")
    def _known_rules(self) -> Self:
        for rule in self.skip:
            if rule not in (*self.rules, *CHAT_RULES):
                raise unknown("rule", rule, (*self.rules, *CHAT_RULES))
        return self
