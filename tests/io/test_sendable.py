import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.io.examples.sendable import sendable_name, sendable_tools
from synth.io.examples.tools import tools_of
from synth.text.shapes import Toolbox

STRING, INTEGER, NUMBER = ({"type": kind} for kind in ("string", "integer", "number"))
PAIR = {"type": "array", "items": NUMBER, "minItems": 2, "maxItems": 2}
TYPES = {
    "str": STRING,
    "str, optional": STRING,
    "int, optional, default=3": INTEGER,
    "List[int]": {"type": "array", "items": INTEGER},
    "List[Tuple[float, float]]": {"type": "array", "items": PAIR},
    "Tuple[int, ...]": {"type": "array", "items": INTEGER},
    "Dict": {"type": "object"},
    "Dict[str, List[int]]": {"type": "object"},
    "Union[int, float]": {"type": ["integer", "number"]},
    "Optional[str]": {"type": ["string", "null"]},
    "str | list[str]": {"anyOf": [STRING, {"type": "array", "items": STRING}]},
    "set": {"type": "array", "items": {}},
    "Callable[[float], float]": STRING,
    "any": {},
    "Union[int, Widget]": {},
}


def tool(parameters, name="f"):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def sent(parameters):
    tools = sendable_tools(tools_of([tool(parameters)]))
    Toolbox(tools)
    return tools[0]["function"]["parameters"]


@pytest.mark.parametrize("kind", TYPES)
def test_python_types_become_schemas(kind):
    field = {"description": "It."}
    assert sent({"x": field | {"type": kind}})["properties"] == {"x": TYPES[kind] | field}


def test_an_argument_is_required_unless_it_is_optional_or_has_a_default():
    default = {"type": "list", "optional": 1}
    schema = sent(
        {
            "city": {"type": "str"},
            "unit": {"type": "str, optional"},
            "days": {"type": "Optional[int]"},
            "style": {"type": "Dict", "default": default},
        }
    )
    assert schema["required"] == ["city"]
    assert schema["properties"]["style"] == {"type": "object", "default": default}


@pytest.mark.parametrize("names", [["type"], ["properties"], ["type", "properties", "items"]])
def test_an_argument_may_be_named_like_a_keyword(names):
    schema = sent({name: {"type": "str"} for name in names})
    fields = dict.fromkeys(names, STRING)
    assert schema == {"type": "object", "properties": fields, "required": names}


def test_a_list_of_arguments_may_mark_the_required_ones():
    schema = sent([{"name": "a", "type": "int", "required": True}, {"name": "b", "type": "str"}])
    fields = {"a": INTEGER, "b": STRING}
    assert schema == {"type": "object", "properties": fields, "required": ["a"]}


def test_bfcl_form():
    fields = {
        "at": {"type": "tuple", "items": {"type": "float"}, "optional": True},
        "optional": {"type": "any", "default": "none"},
    }
    assert sent({"type": "dict", "properties": fields, "required": [], "optional": ["at"]}) == {
        "type": "object",
        "properties": {"at": {"type": "array", "items": NUMBER}, "optional": {"default": "none"}},
        "required": [],
    }


def test_valid_tools_come_back_the_same_to_the_order_of_their_keys():
    fields = {
        "a": {"description": "It.", "type": ["string", "null"], "optional": True},
        "b": {"$ref": "#/definitions/b"},
        "c": {"items": [STRING, INTEGER], "type": "array"},
    }
    schema = {"properties": fields, "type": "object", "definitions": {"b": PAIR}}
    tools = [
        tool(schema | {"$schema": "http://json-schema.org/draft-07/schema#"}),
        {"type": "function", "function": {"name": "now"}},
        {"type": "web_search"},
    ]
    assert json.dumps(sendable_tools(tools)) == json.dumps(tools)


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([tool({}, "a.b"), tool({}, "a_b")], "'a.b' and 'a_b' would be sent under one name"),
        ([tool({"$ref": "#/$defs/gone"})], "of 'f' cannot be sent .*gone"),
        ([tool(["city"])], "of 'f' are no JSON Schema"),
    ],
)
def test_what_cannot_be_converted_is_refused(tools, cause):
    with pytest.raises(ValueError, match=cause):
        sendable_tools(tools)


def test_names_are_valid_and_stay_apart():
    assert sendable_name("math.factorial") == "math_factorial"
    assert sendable_name("get-Time_2") == "get-Time_2"
    names = ["查天气", "查汇率", "a b", "a/b", "a_b", "a_b\n", "", "x" * 64, "x" * 65, "x" * 66]
    made = [x["function"]["name"] for x in sendable_tools([tool({}, name) for name in names])]
    assert made == list(map(sendable_name, names)) == list(map(sendable_name, made))
    assert len(set(made)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in made)


@pytest.mark.parametrize("name", ["simple.jsonl", "irrelevance.jsonl"])
def test_every_bfcl_tool_converts(data, name):
    for line in (data / "tool_calls" / name).read_text("utf-8").splitlines():
        tools = tools_of(json.loads(line)["function"])
        for old, new in zip(tools, Toolbox(sendable_tools(tools)).definitions, strict=True):
            before, after = old["function"]["parameters"], new["function"]["parameters"]
            assert after["type"] == "object"
            assert list(after["properties"]) == list(before["properties"])
            assert after.get("required") == before.get("required")


KEYS = "type properties items required optional default description enum anyOf minimum pattern x"
WORDS = st.sampled_from([*TYPES, "object", "array", "dict"]) | st.text("[]|,.( setlin", max_size=9)
KEY = st.sampled_from(KEYS.split())
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(-1, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEY, inner, max_size=4),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(KEY, VALUES, max_size=4), st.text(max_size=70))
def test_any_parameters_become_a_valid_schema_that_then_stays(parameters, name):
    tools = [tool(copy.deepcopy(parameters), name)]
    once = sendable_tools(tools)
    assert tools == [tool(parameters, name)]
    assert Toolbox(once).definitions[0]["function"]["parameters"]["type"] == "object"
    assert sendable_tools(once) == once
