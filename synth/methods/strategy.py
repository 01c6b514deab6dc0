"""What every method is: its options, its items, and what it makes of each."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import ConfigDict, Field, field_validator

from synth.checks.rules.catalog import SENTENCES, skipped_rules
from synth.checks.support import SupportCheck
from synth.core.errors import SynthError
from synth.core.options import Location, Options, as_list, spelled
from synth.core.records import Document, Example, Record, Reject, digest
from synth.io.runs.manifest import Manifest
from synth.io.sources.paths import expand, fingerprint
from synth.io.text import read_text
from synth.llm.model import Model
from synth.llm.runner.work import Work
from synth.text.language_detection import detect_language
from synth.text.languages import Language, guess_language
from synth.text.rouge_pool import RougePool

if TYPE_CHECKING:
    from synth.methods.rounds import Rounds, TrainingLoop

# What ends a chat under --turns, in any strategy.
CHAT_RULES = (
    *("repeated_turn", "wrong_language", "source_reference"),
    *("unsupported_number", "unsupported_words", "unsupported"),
)


class Strategy(Options):
    """A way to make examples. The docstring's first line says what it suits.

    Its fields are its options, and its methods its algorithm. Any other attribute is state: each
    run gets a new instance.
    """

    model_config = ConfigDict(frozen=False)

    name: ClassVar[str] = ""  # its folder of prompts
    prompts: ClassVar[Mapping[str, str]] = {}  # templates by step, for every language
    borrows: ClassVar[tuple[str, ...]] = ()  # other strategies whose prompts it uses
    # The reasons that --skip can switch off: names, or a dict of names and their sentences.
    rules: ClassVar[Collection[str]] = ()
    # The options that name files. A folder is tied to their content.
    input_options: ClassVar[tuple[str, ...]] = ("seeds", "corpus", "captions", "context")
    prompt_options: ClassVar[tuple[str, ...]] = ()  # other options that a folder is tied to
    # Options that a rerun may change freely, such as limits; a subclass adds to its bases'. Any
    # other needs --update as soon as its change would cost a request.
    threshold_options: ClassVar[tuple[str, ...]] = ("turns", "skip")
    default_n: ClassVar[int | None] = None  # needed if `items` never ends
    feedback: ClassVar[bool] = False  # later prompts show what earlier items made
    record_type: ClassVar[type[Example] | type[Document]] = Example  # what it keeps
    # The folder has that release's replies, so passages and languages must be found as they were.
    _continues_first_release: bool = False
    _wanted: int | None = None  # how many examples this run is to keep

    lang: Language | None = None
    """the language to write in, such as en, zh or de (default: the input's)"""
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

    def further_items(self) -> Iterable[Any]:
        """What to go on with if `items` runs out before --n. Without --n, it is not used."""
        return ()

    def accept(self, example: Any) -> None:
        """A last check, made in output order, so it may keep state. Raise `Reject` to drop."""

    def add_to_manifest(self, manifest: Manifest) -> None:
        """Add the run's own figures and notes, once it has ended or stopped."""

    def language(self) -> str:
        """The language of an item that does not set its own."""
        return self.lang or "en"

    def _language_of(self, text: str) -> str:
        return guess_language(text) if self._continues_first_release else detect_language(text)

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
        return str(await work.ask("answer", history, system_prompt=system))

    def total(self) -> int | None:
        """How many items there are, if that is cheap to know."""
        return None

    def expected_yield(self) -> float:
        """Examples per item. It sizes the first requests; after that, the observed one does."""
        return 1

    def _most_yield(self, with_n: bool) -> int | None:
        """The most examples that one item can give, if the items come to an end."""
        return None

    def _inline_prompts(self) -> Mapping[str, str]:
        return self.prompts

    def _linked_files(self) -> tuple[list[Path], list[Path]]:
        """Data that an input names in its turn, and the user's code, which is free to change."""
        return [], []

    @cached_property
    def _support_check(self) -> SupportCheck:
        return SupportCheck()

    def _check_models(self, model: Model) -> None:
        """Refuse settings of the main model with which this method would mislead."""

    def _notes(self) -> list[str]:
        """Lines for the summary that a dry run shows too."""
        return []

    def plan_rounds(self, rounds: "Rounds", judged: bool) -> list[str]:
        """With --train, the names of the models that `run_rounds` tunes. It may refuse options."""
        raise SynthError(
            f"{self.name or type(self).__name__} has no training rounds. To tune a model on its "
            "output, leave out --train and see synth train."
        )

    def run_rounds(self, loop: "TrainingLoop") -> None:
        """With --train, generate and tune by turns through `loop`."""

    def with_options(self, **changes: Any) -> Self:
        """A new instance, with fresh state."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**given | changes)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name in type(self).model_fields:
            super().__setattr__(name, value)
        else:  # state, which Pydantic would refuse
            object.__setattr__(self, name, value)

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
                yield spelled(option), fingerprint(source)
        for file in self._linked_files()[0]:
            yield file.name, fingerprint(file)
        for option in ("seed", "system", *self.prompt_options):
            yield spelled(option), digest(getattr(self, option))
        yield "language", self.language()

    @classmethod
    def rule_sentences(cls) -> dict[str, str]:
        """Each rule that --skip takes, with its sentence if it has one."""
        own = cls.rules if isinstance(cls.rules, Mapping) else {}
        return {
            rule: own.get(rule) or SENTENCES.get(rule, "") for rule in (*cls.rules, *CHAT_RULES)
        }

    @field_validator("skip")
    @classmethod
    def _known_rules(cls, names: list[str]) -> list[str]:
        return sorted(skipped_rules(names, cls.rule_sentences()))
