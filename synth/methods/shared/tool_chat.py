"""One chat with tools, as it is written turn by turn."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from synth.checks.rules.call_values import invented_value
from synth.checks.rules.grounding import unsupported_number
from synth.checks.rules.structured import closed_parameters
from synth.checks.rules.wrong_language import wrong_language
from synth.core.records import Example, Message, Reject, Role, digest
from synth.llm.runner.work import Work, all_of
from synth.methods.shared.user_tools import Tool, run_function
from synth.methods.strategy import Strategy
from synth.text.shapes import object_shape, shape_of

Call = tuple[Tool, dict[str, Any]]  # with its arguments
LONGEST_RESULT = 20_000  # characters


def calls_shape(tools: Sequence[Tool], *texts: str, calls_first: bool = True) -> dict[str, Any]:
    """The arguments of each call, and `texts`. What comes second is written to fit the first."""
    calls, definitions = {}, dict[str, dict[str, Any]]()
    for number, tool in enumerate(tools, 1):
        calls[f"call_{number}"] = schema = dict(closed_parameters(tool)["parameters"])
        for key in ("$defs", "definitions"):  # references start at the root
            definitions.setdefault(key, {}).update(schema.pop(key, {}))
    written = {name: {"type": "string", "minLength": 2} for name in texts}
    fields = calls | written if calls_first else written | calls
    return object_shape(**fields) | {k: v for k, v in definitions.items() if v}


def calls_in(reply: Mapping[str, Any], tools: Sequence[Tool]) -> list[Call]:
    return [(tool, reply[f"call_{number}"]) for number, tool in enumerate(tools, 1)]


@dataclass
class ToolChat:
    strategy: Strategy
    work: Work
    example: Example
    functions: Mapping[str, Callable[..., Any]]

    def add(self, role: Role, text: str) -> None:
        self.example.messages.append(Message(role=role, content=text.strip()))
        self.strategy.check("wrong_language", wrong_language(text, self.work.lang))

    @property
    def said(self) -> str:
        given = (self.strategy.system, self.strategy.context_text)
        return "\n".join([*given, *self.example.said_by("user"), *self.example.said_by("tool")])

    @property
    def lines(self) -> list[tuple[str, str]]:
        """Each turn's role and text, with a call as one line of its own."""
        found = []
        for turn in self.example.messages:
            if turn.content:
                found.append((str(turn.role), turn.content))
            for function in (call["function"] for call in turn.tool_calls):
                found.append(("call", f"{function['name']} {_json(function['arguments'])}"))
        return found

    async def call(self, calls: Sequence[Call]) -> None:
        """APIGen's checks, cheapest first, then the results and the answer."""
        strategy, work, messages = self.strategy, self.work, self.example.messages
        made = [{"name": tool["name"], "arguments": arguments} for tool, arguments in calls]
        earlier = [call["function"] for turn in messages for call in turn.tool_calls]
        # Nine letters or digits, which is all that Mistral's templates take.
        ids = [digest([len(messages), at, x])[:9] for at, x in enumerate(made)]
        wrapped = [
            {"id": id, "type": "function", "function": x} for id, x in zip(ids, made, strict=True)
        ]
        messages.append(Message(role="assistant", content="", tool_calls=wrapped))
        is_repeated = any(x in earlier + made[:at] for at, x in enumerate(made))
        strategy.check("repeated_call", is_repeated)
        for tool, arguments in calls:
            fault = invented_value(arguments, tool["parameters"], self.said, work.lang)
            strategy.check("invented_value", fault and f"{tool['name']}: {fault}")
        if "wrong_call" not in strategy.skip:
            yes = await work.confirm("fits", offered=[x for x, _ in calls], chat=self.lines)
            strategy.check("wrong_call", yes < 0.5 and f"the judge's yes is {yes:.2f}")
        results = await all_of(self._result(id, *x) for id, x in zip(ids, calls, strict=True))
        for id, (tool, _), result in zip(ids, calls, results, strict=True):
            messages.append(
                Message(role="tool", content=result, name=tool["name"], tool_call_id=id)
            )
        self.add("assistant", await work.ask("report", chat=self.lines, max_tokens=400))
        known = f"{self.said}\n{_json([*earlier, *made])}"
        strategy.check("unsupported_number", unsupported_number(messages[-1].content, known))

    async def _result(self, id: str, tool: Tool, arguments: dict[str, Any]) -> str:
        if function := self.functions.get(tool["name"]):
            ran = await self.work.once(id, partial(run_function, function, arguments))
            outcome = orjson.loads(ran or "{}")
            if "error" in outcome:
                raise Reject("function_failed", f"{tool['name']}: {outcome['error'][:300]}")
            if len(text := str(outcome.get("result", ""))) > LONGEST_RESULT:
                raise Reject("too_long", f"{tool['name']} returned {len(text):,} characters")
            return text
        reply = await self.work.ask("result", tool=tool, arguments=_json(arguments), max_tokens=400)
        try:
            return _json(shape_of({"type": ["object", "array"]}).read(reply))
        except ValueError as error:
            raise Reject("unparsed", f"the result of {tool['name']}: {error}") from None


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
