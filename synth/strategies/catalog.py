"""The built-in strategies, and how any strategy is found by name."""

from synth.plugins import load_plugin, plugin_names
from synth.strategies.backtranslation import Backtranslation
from synth.strategies.base import Strategy
from synth.strategies.caption_qa import CaptionQA
from synth.strategies.evol_instruct import EvolInstruct
from synth.strategies.respond import Respond
from synth.strategies.self_align import SelfAlign
from synth.strategies.self_instruct import SelfInstruct
from synth.strategies.self_qa import SelfQA

GROUP = "synth.strategies"
BUILT_IN: dict[str, type[Strategy]] = {
    strategy.name: strategy
    for strategy in (
        SelfInstruct,
        EvolInstruct,
        SelfAlign,
        SelfQA,
        Backtranslation,
        CaptionQA,
        Respond,
    )
}


def find_strategy(name: str | type[Strategy]) -> type[Strategy]:
    if not isinstance(name, str):
        return name
    return load_plugin(name, GROUP, Strategy, BUILT_IN)  # type: ignore[type-abstract]


def describe_strategies() -> str:
    suits = {name: (strategy.__doc__ or "").splitlines()[0] for name, strategy in BUILT_IN.items()}
    suits |= dict.fromkeys(plugin_names(GROUP), "An installed plug-in.")
    suits["FILE.py:Class"] = "Your own strategy."
    return "\n".join(f"  {name:<17}{line}" for name, line in suits.items())
