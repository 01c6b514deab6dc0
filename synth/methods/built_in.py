"""The built-in strategies, and how any strategy is found by name."""

from collections.abc import Mapping
from typing import Any

from synth.core.errors import SynthError, unknown
from synth.core.options import flags, nest
from synth.core.plugins import load_plugin, plugin_names
from synth.methods.alpaca import Alpaca
from synth.methods.backtranslation import Backtranslation
from synth.methods.caption_qa import CaptionQA
from synth.methods.constraints import Constraints
from synth.methods.custom.custom import Custom
from synth.methods.evol_instruct import EvolInstruct
from synth.methods.preferences import Preferences
from synth.methods.raft import Raft
from synth.methods.respond import Respond
from synth.methods.restate import Restate
from synth.methods.self_align import SelfAlign
from synth.methods.self_instruct import SelfInstruct
from synth.methods.self_qa.assistant import AssistantRows
from synth.methods.self_qa.exam import Exam
from synth.methods.self_qa.paper import SelfQA
from synth.methods.strategy import Strategy
from synth.methods.task.mistakes import Mistakes
from synth.methods.task.rows import TaskRows
from synth.methods.tool_use import ToolUse

GROUP = "synth.strategies"
BUILT_IN: dict[str, type[Strategy]] = {
    strategy.name: strategy
    for strategy in (
        TaskRows,
        SelfInstruct,
        EvolInstruct,
        SelfAlign,
        SelfQA,
        Restate,
        Raft,
        Backtranslation,
        CaptionQA,
        Respond,
        Custom,
        ToolUse,
        Constraints,
        Preferences,
    )
}


def find_strategy(name: str | type[Strategy]) -> type[Strategy]:
    if not isinstance(name, str):
        return name
    return load_plugin(name, GROUP, Strategy, BUILT_IN)  # type: ignore[type-abstract]


def build_strategy(name: str | type[Strategy], options: Mapping[str, Any]) -> Strategy:
    """A strategy from flat options. Some of them choose the algorithm."""
    kind = find_strategy(name)
    for method in sorted(kind.__abstractmethods__):
        raise SynthError(f"{kind.__name__} needs a method '{method}'. See docs/plugins.md.")
    known = {*kind.model_fields, *(flag.name for flag in flags(kind))}
    for option in options.keys() - known:
        raise unknown(f"option of {kind.name or kind.__name__}:", option, known)
    strategy = kind(**nest(kind, options))
    if isinstance(strategy, SelfQA) and strategy.pairs_per_fact:
        return AssistantRows(**strategy.given())
    if isinstance(strategy, SelfQA) and strategy.as_test:
        return Exam(**strategy.given())
    if isinstance(strategy, SelfInstruct) and strategy.variant == "alpaca":
        return Alpaca(**strategy.given())
    if isinstance(strategy, TaskRows) and strategy.student_model:
        return Mistakes(**strategy.given())
    return strategy


def describe_strategies() -> str:
    suits = {name: _suits(name) for name in [*BUILT_IN, *plugin_names(GROUP)]}
    suits["FILE.py:Class"] = "Your own strategy."
    return "\n".join(f"  {name:<17}{line}" for name, line in suits.items())


def _suits(name: str) -> str:
    try:
        return (find_strategy(name).__doc__ or "A plug-in.").strip().partition("\n")[0]
    except Exception as error:  # one broken package must not take the help away
        return f"A plug-in that does not load: {error}"
