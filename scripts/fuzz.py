"""Fuzzes the row readers or the reply parsers with atheris, which `pip install atheris` gives.

python scripts/fuzz.py rows|replies [-max_total_time=600] [other flags of libFuzzer]

A reader may refuse a file with a `SynthError`. Any other exception, or a parser that takes more
than a few seconds, stops the run and leaves its input in the current folder.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["synth"]):
    from bench.parsers import OPENINGS, PARSERS, PIECES

    from synth.checks.rules.structured import bad_tool_call, is_cut_json
    from synth.core.errors import SynthError
    from synth.core.records import Example
    from synth.io.any_records import read_records
    from synth.io.examples import columns, turns
    from synth.io.examples.example_reader import read_examples
    from synth.llm.backends.tool_call_text import OPENING_MARKERS, split_calls

FOLDER = tempfile.TemporaryDirectory()
SUFFIXES = [".jsonl", ".json", ".csv", ".tsv", ".txt"]
WORDS = [
    *" ".join(columns.NAMES.values()).split(),
    *" ".join(turns.KEYS.values()).split(),
    *("analysis", "final", "functions.f", "input_schema", "toolSpec", "json", "required", "ai"),
    *("request", "body", "message", "model", "candidates", "finish_reason", "error", "summary"),
    *("function_call_output", "functionResponse", "additional_kwargs", "default", "anyOf", "items"),
    *("user", "assistant", "tool", "gpt", "function_call", "observation", "tool_call", "type"),
    *("tool_calls", "function", "name", "arguments", "parameters", "properties", "image_url"),
    *("choices", "options", "answerKey", "stem", "paragraphs", "qas", "answer_start", "replies"),
    *("rank", "data", "columns", "id", "meta", "extra", "url", "tool_use", "tool_result", "A", "B"),
]
MARKUP = [*'\n\n,,\t;|"":{}[] ', "Q: ", "A: ", "\n\nHuman: ", "\n\nAssistant: ", "\ufeff", "\r"]
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
CALLS = [*OPENING_MARKERS, "</tool_call>", '{"name":"f","arguments":', "<function=f>", "f("]


def text(data, pieces, most):
    """Random bytes rarely spell a label or a tag, so most of a text is known pieces."""
    return "".join(
        data.PickValueInList(pieces) if data.ConsumeIntInRange(0, 4) else loose(data)
        for _ in range(data.ConsumeIntInRange(0, most))
    )


def loose(data):
    return data.ConsumeUnicodeNoSurrogates(data.ConsumeIntInRange(0, 4))


def value(data, depth=0):
    size = range(data.ConsumeIntInRange(0, 4))
    match data.ConsumeIntInRange(0, 5 if depth < 5 else 2) if depth else 3:
        case 0:
            return data.PickValueInList(WORDS)
        case 1:
            return data.PickValueInList([None, True, False, 0, 1, -1, 0.5, 10**30, ""])
        case 2:
            return text(data, MARKUP, 4)
        case 3:
            return {data.PickValueInList(WORDS): value(data, depth + 1) for _ in size}
        case 4:
            return [value(data, depth + 1) for _ in size]
    return json.dumps(value(data, depth + 1))


def rows(raw):
    data = atheris.FuzzedDataProvider(raw)
    path = Path(FOLDER.name, "in" + data.PickValueInList(SUFFIXES))
    match data.ConsumeIntInRange(0, 5):
        case 0:
            path.write_bytes(data.ConsumeBytes(len(raw)))
        case 1:
            path.write_text(text(data, WORDS + MARKUP * 8, 60))
        case _:
            path = path.with_suffix(".jsonl")
            path.write_text("\n".join(json.dumps(value(data)) for _ in range(1 + len(raw) % 2)))
    for read in (read_examples, read_records):
        with suppress(SynthError):
            for record in read(path):
                json.dumps(record.to_row(), default=str)
                if isinstance(record, Example):
                    assert any(turn.role == "user" for turn in record.messages)
                    bad_tool_call(record)


def replies(raw):
    reply = text(atheris.FuzzedDataProvider(raw), PIECES + OPENINGS + CALLS, 60)
    for parse in (*PARSERS.values(), is_cut_json):
        parse(reply)
    split_calls(reply, TOOLS)


if __name__ == "__main__":
    target = {"rows": rows, "replies": replies}[sys.argv[1]]
    atheris.Setup([sys.argv[0], "-timeout=10", "-len_control=0", *sys.argv[2:]], target)
    atheris.Fuzz()
