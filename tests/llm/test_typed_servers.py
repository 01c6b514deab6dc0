"""Schemas, tools, images and scored text, as they go to a server and come back."""

import base64
import io
import json

import pytest
from backend_calls import ANIMAL, WEATHER, ask, chat, picture
from hypothesis import given
from hypothesis import strategies as st
from mock_server import completion, last, refusal
from pydantic import BaseModel, ConfigDict

from synth import Model, SynthError
from synth.llm.backends.openai_format import request_body
from synth.llm.backends.probing import probe_for
from synth.llm.backends.schema_variants import is_strict
from synth.llm.request import Request, Transient


def sent_call(arguments, **more):
    function = {"name": "get_weather", "arguments": arguments}
    return {"type": "function", "function": function, **more}


def scores(*pieces):
    positions = [{"7": {"decoded_token": piece, "logprob": -n}} for n, piece in enumerate(pieces)]
    return completion("x", "length", tokens=(9, 1)) | {"prompt_logprobs": [None, *positions]}


def test_a_plain_request_has_no_field_of_the_typed_ones():
    assert list(request_body(chat(), "m")) == ["model", "messages", "max_tokens", "temperature"]


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    tags: list[str]
    note: str | None


class Open(BaseModel):
    tags: list[str]


class Holder(Closed):
    inner: Open


class Defaulted(Closed):
    size: int = 1


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (Closed.model_json_schema(), True),
        (Open.model_json_schema(), False),
        (Holder.model_json_schema(), False),
        (Defaulted.model_json_schema(), False),
        (Closed.model_json_schema() | {"minProperties": 1}, False),
        ({"type": "array", "items": {"type": "string"}}, False),
    ],
)
def test_strict_is_asked_only_where_its_rules_hold(schema, strict):
    shape = request_body(chat(schema=schema), "m")["response_format"]["json_schema"]
    assert (shape["schema"], shape["strict"], is_strict(schema)) == (schema, strict, strict)


@pytest.mark.parametrize(
    ("status", "says"),
    [
        (400, "Unknown field 'response_format'"),
        (400, "Invalid schema: in context=('properties', 'temperature')"),
        (500, "JSON schema conversion failed"),
        (400, "Bad request"),
        (400, "The schema is too large"),
    ],
)
def test_a_refused_schema_is_left_out(serve, status, says):
    server = serve(lambda body: refusal(status, says) if "response_format" in body else "{}")
    replies = ask(Model(base_url=server.url), *[chat(schema=ANIMAL)] * 3)
    assert [(reply.finish, reply.text) for reply in replies] == [("stop", "{}")] * 3
    assert sum("response_format" in body for body in server.requests) <= 2
    assert all("temperature" in body for body in server.requests)


@pytest.mark.parametrize(
    ("says", "finish"),
    [("bad row", "failed"), ("over the context length, with 58 in the schemas", "too_long")],
)
def test_one_bad_row_costs_the_others_no_constraint(serve, says, finish):
    server = serve(lambda body: refusal(400, says) if last(body) == "odd" else "{}")
    odd, _ = ask(Model(base_url=server.url), chat("odd", schema=ANIMAL), chat(schema=ANIMAL))
    assert odd.finish == finish
    assert "response_format" in server.requests[-1]


@pytest.mark.parametrize(
    ("arguments", "read"),
    [
        ('{"city": "北京"}', {"city": "北京"}),
        ({"city": "Oslo"}, {"city": "Oslo"}),
        ('{"city": ', '{"city": '),
        ('["Oslo"]', '["Oslo"]'),
    ],
)
def test_a_tool_call_comes_back_in_the_shape_of_a_message(serve, arguments, read):
    calls = [sent_call(arguments, id="a1")]
    server = serve(lambda body: completion(None, "tool_calls", tool_calls=calls))
    (reply,) = ask(Model(base_url=server.url), chat(tools=[WEATHER]))
    assert server.requests[0]["tools"] == [WEATHER]
    assert (reply.finish, reply.tool_calls) == ("stop", [sent_call(read, id="a1")])


def test_a_call_that_the_server_left_in_the_text_is_read(serve):
    text = '[{"name": "get_weather", "arguments": {"city": "Paris"}}]'
    with_tools, plain = ask(
        Model(base_url=serve(lambda _: text).url), chat(tools=[WEATHER]), chat()
    )
    assert (with_tools.text, with_tools.tool_calls) == ("", [sent_call({"city": "Paris"})])
    assert (plain.text, plain.tool_calls) == (text, [])


def test_images_go_with_the_last_user_message(serve):
    server, image = serve(lambda body: "Red."), picture("red")
    roles = ["user", "assistant", "user"]
    messages = [{"role": role, "content": role} for role in roles]
    ask(Model(base_url=server.url), Request(messages, 9, 0, images=(image,)))
    url = "data:image/png;base64," + base64.b64encode(image.data).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "user"}]
    assert [m["content"] for m in server.requests[0]["messages"]] == ["user", "assistant", parts]
    assert messages[2]["content"] == "user"


def test_the_probe_holds_a_real_image():
    (image,) = probe_for(chat(images=(picture("red"),))).images
    opened = pytest.importorskip("PIL.Image").open(io.BytesIO(image.data))
    assert opened.convert("RGB").size == (64, 64)


def is_typed(body):
    return "tools" in body or "prompt_logprobs" in body or isinstance(last(body), list)


@pytest.mark.parametrize(
    ("feature", "status", "says", "error"),
    [
        ({"tools": [WEATHER]}, 400, "Bad request", "takes no tools"),
        ({"tools": [WEATHER]}, 500, "tools param requires --jinja flag", "takes no tools"),
        ({"tools": [WEATHER], "schema": ANIMAL}, 400, "No tools here", "takes no tools"),
        ({"images": (picture("red"),)}, 500, "image input is not supported", "takes no images"),
        ({"images": (picture("red"),)}, 400, "m is not a multimodal model", "takes no images"),
        ({"scored": "Yes"}, 400, "Unknown field prompt_logprobs", "cannot score"),
    ],
)
def test_a_missing_feature_is_no_fault_of_the_row(serve, feature, status, says, error):
    server = serve(lambda body: refusal(status, says) if is_typed(body) else "Hello.")
    with pytest.raises(SynthError, match=f"{error}.*{says}"):
        ask(Model(base_url=server.url), chat(), chat(**feature))


def test_a_passing_fault_is_not_taken_for_a_missing_feature(serve):
    server = serve(lambda body: refusal(500, "Failed to parse the tool call"))
    with pytest.raises(Transient):
        ask(Model(base_url=server.url), chat(tools=[WEATHER]))


def test_a_row_with_a_bad_tool_of_its_own_fails_alone(serve):
    says = "Invalid function: in context=('properties', 'temperature')"
    server = serve(lambda body: refusal(400, says) if body.get("tools") == [WEATHER] else "Hello.")
    odd, plain = ask(Model(base_url=server.url), chat(tools=[WEATHER]), chat())
    assert (odd.finish, plain.text) == ("failed", "Hello.")
    assert "temperature" in server.requests[-1]


@pytest.mark.parametrize(
    ("text", "pieces", "expected"),
    [
        ("Yes, yes.", ["Yes", "\n", "Yes", ",", " yes", "."], [-2, -3, -4, -5]),
        ("Yes sir ", ["bot", ":", " Yes", "sir"], [-2, -3]),
        ("鸭子", ["bot", "\n", "", "", "鸭", "子"], [-2, -3, -4, -5]),
        ("Yes", ["bot", "No"], []),
    ],
)
def test_only_the_answers_tokens_are_scored(serve, text, pieces, expected):
    server = serve(lambda body: scores(*pieces))
    (reply,) = ask(Model(base_url=server.url), chat(scored=text))
    assert server.requests[0]["messages"][-1] == {"role": "assistant", "content": text.strip()}
    assert (reply.text, reply.token_logprobs) == ("", expected)
    assert reply.finish == ("stop" if expected else "failed")


def test_a_server_that_ignores_the_request_for_scores_is_named(serve):
    with pytest.raises(SynthError, match="cannot score a given text"):
        ask(Model(base_url=serve(lambda body: "Hello.").url), chat(scored="Yes"))


@given(st.text(), st.text(), st.text())
def test_the_input_bound_covers_every_byte_that_a_template_may_show(question, answer, about):
    tools = [{"type": "function", "function": {"name": "f", "description": about}}]
    request = chat(question, scored=answer, tools=tools, schema={"description": about})
    shown = question + answer.strip() + json.dumps(tools, indent=4) + json.dumps(request.schema)
    assert len(shown.encode()) < request.input_bound()


def test_each_image_raises_the_input_bound():
    assert chat(images=(picture("red"),) * 2).input_bound() - chat().input_bound() > 2 * 48_169
