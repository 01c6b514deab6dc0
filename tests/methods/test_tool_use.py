import itertools
import json
import random
from collections import Counter

import pytest
from methods.scripted_steps import step_of, words
from mock_server import last

from synth import SynthError
from synth.checks.rules.call_values import invented_value
from synth.checks.rules.structured import bad_tool_call
from synth.methods.shared.user_tools import read_tools

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"name": name, "description": "Looks.", "parameters": CITY} for name in ("sky", "inn")]
FUNCTIONS = '''
import itertools
from pathlib import Path

def sky(city: str) -> dict:
    """Today's sky."""
    with Path(__file__).with_name("calls").open("a") as log:
        log.write("x")
    return {"at": __import__("time").time_ns()}

async def inn(city: str, nights: int = 1):
    return "full"
'''


def teacher(invents=lambda: False):
    rng = random.Random(0)

    def reply(body):
        step = step_of(body["messages"])
        if "response_format" not in body:
            fixed = {"fits": "Yes", "could_help": "No", "result": '{"ok": true}'}
            return fixed.get(step) or words(rng, "en")
        fields = body["response_format"]["json_schema"]["schema"]["properties"]
        if "items" in fields:
            return json.dumps({"items": [words(rng, "en", 2) for _ in range(8)]})
        calls = {name: {"city": words(rng, "en", 1)} for name in fields if "call" in name}
        told = "" if invents() else " ".join(call["city"] for call in calls.values())
        if "question" in fields:
            texts = {"request": words(rng, "en"), "question": "Where?", "reply": f"In {told}."}
        else:
            texts = {"request": f"{words(rng, 'en')} {told}"}
        return json.dumps(calls | texts)

    return reply


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS, indent=2))
    return tmp_path / "tools.json"


def shape(row):
    return "".join(str(len(turn.tool_calls) or turn.role[0]) for turn in row.messages)


def test_each_kind_has_its_share_and_its_turns(generate, tools):
    sometimes = itertools.cycle([False, False, True])
    run = generate("tool-use", "--tools", tools, "--n", 20, model=teacher(sometimes.__next__))
    assert (run.status, run.reasons) == (0, {"invented_value"})
    assert Counter((row.meta.extra["kind"], shape(row), len(row.tools)) for row in run.kept) == {
        ("single", "u1ta", 1): 3,
        ("chosen", "u1ta", 2): 6,
        ("parallel", "u2tta", 2): 3,
        ("multi-turn", "u1tau1ta", 2): 3,
        ("no-tool", "ua", 2): 2,
        ("missing-argument", "uau1ta", 2): 3,
    }
    assert not any(map(bad_tool_call, run.kept))
    assert "makes up the results of: sky, inn" in run.stdout
    assert generate("tool-use", "--tools", tools, "--n", 20, model=teacher()).sent == []


def test_the_users_functions_give_the_results_and_run_once(generate, tmp_path):
    (tmp_path / "mine.py").write_text(FUNCTIONS)
    options = ("tool-use", "--tools", tmp_path / "mine.py", "--n", 4, "--kinds", "chosen=1")
    assert generate(*options, "--dry-run").status == 0
    assert not (tmp_path / "calls").exists()
    run = generate(*options, model=teacher())
    results = sorted(row.said_by("tool")[0][:6] for row in run.kept)
    assert results == ["full", "full", '{"at":', '{"at":']
    again = generate(*options, model=teacher())
    assert (again.sent, again.kept, (tmp_path / "calls").read_text()) == ([], run.kept, "xx")


def test_a_tool_whose_function_always_fails_is_named(generate, tools, tmp_path):
    (tmp_path / "mine.py").write_text("def sky(city):\n    raise KeyError(city)\n")
    options = ("--functions", tmp_path / "mine.py", "--n", 4, "--kinds", "single=1", "--tries", 2)
    run = generate("tool-use", "--tools", tools, *options, model=teacher())
    assert (run.status, len(run.kept)) == (3, 2)
    assert "2 of the 2 with tool sky, mostly for function_failed" in run.stderr


def test_the_judge_drops_wrong_calls_and_requests_that_a_tool_fits(generate, tools):
    usual = teacher()
    contrary = {"fits": "No", "could_help": "Yes"}
    model = lambda body: contrary.get(step_of(body["messages"])) or usual(body)  # noqa: E731
    options = ("--n", 2, "--kinds", "single=1", "no-tool=1", "--tries", 1)
    run = generate("tool-use", "--tools", tools, *options, model=model)
    assert run.reasons == {"wrong_call", "tool_fits"}
    assert not any("Looks.)" in last({"messages": turns}) for turns in run.sent)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"tools": [{"type": "function", "function": x} for x in TOOLS]})),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, TOOLS))),
        ("a.JSON", json.dumps(TOOLS).replace("parameters", "input_schema")),
        ("a.yaml", "".join(f"- {json.dumps(tool)}\n" for tool in TOOLS)),
    ],
)
def test_tools_as_people_keep_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert list(read_tools(tmp_path / name).values()) == TOOLS


@pytest.mark.parametrize(
    ("tool", "says"),
    [
        ({"name": "f", "params": CITY}, "Did you mean 'parameters'"),
        ({"name": "f", "parameters": {"city": "str"}}, "must be a JSON Schema"),
        ({"description": "f"}, "needs a name"),
        (TOOLS[0], "two tools called sky"),
    ],
)
def test_a_bad_tool_is_named(tmp_path, tool, says):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(TOOLS[0])}\n{json.dumps(tool)}")
    with pytest.raises(SynthError, match=f"line 2: .*{says}"):
        read_tools(tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("value", "said", "is_given"),
    [
        ("New York", "Flights to new york, please", True),
        ("York Harbour", "Flights to New York", False),
        (3, "for three nights", True),
        (3, "住三晚", True),
        (3, "for 30 nights", False),
        (1250.5, "send $1,250.50", True),
        ("2031-03-14", "on 14 March 2031", True),
        ("2031-03-14", "tomorrow", False),
        ("15:00", "at 3 pm", True),
        ("15:00", "in the afternoon", False),
        ("A-1042", "my order A-1024", False),
        ("USD", "in dollars", True),
        ("泉州", "泉州天气怎么样", True),
        (["hoe", "rake"], "a hoe", False),
        ({"unit": "celsius", "days": 7}, "the weather", True),
    ],
)
def test_values_must_come_from_the_chat(value, said, is_given):
    options = {"properties": {"unit": {"enum": ["celsius"]}, "days": {"default": 7}}}
    schema = {"properties": {"x": {"$ref": "#/$defs/Options"}}, "$defs": {"Options": options}}
    lang = "en" if said.isascii() else "zh"
    assert (invented_value({"x": value}, schema, said, lang) is None) == is_given
