import itertools
import json
from typing import Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_server import completion, last
from pydantic import BaseModel, Field

import synth
from synth import Example, Message, SynthError
from synth.text.shapes import sample_value, shape_of


class Line(BaseModel):
    product: str = Field(min_length=2)
    count: int = Field(ge=1, le=9)


class Order(BaseModel):
    urgency: Literal["low", "high"]
    lines: list[Line] = Field(min_length=1)
    note: str | None = None


GOOD = {"urgency": "low", "lines": [{"product": "梨子", "count": 2}]}
BAD = {"urgency": "low", "lines": [{"product": "pear", "count": 20}]}
WEATHER = {
    "name": "weather",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}


def asking(**options):
    async def make(self, item, work):
        value = await work.ask("ask", x=item, **options)
        value = value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value
        work.keep(Example.of(item, json.dumps(value)))

    return make


def answers(run):
    return [json.loads(row.answer) for row in run.records()]


def in_order(*replies):
    replies = iter(replies)
    return lambda body: next(replies)


def calling(name, arguments):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": "c1", "type": "function", "function": function}]
    return completion(None, "tool_calls", tool_calls=calls)


@pytest.mark.parametrize("shape", [Order, Order.model_json_schema()])
@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "Here it is:\n```\n{}\n```\nEnjoy."])
def test_a_shape_is_sent_shown_and_returned(run_method, shape, form):
    run, server = run_method(asking(shape=shape), lambda body: form.format(json.dumps(GOOD)))
    assert answers(run) == [GOOD]
    (body,) = server.requests
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["urgency", "lines"]
    assert last(body).startswith("About a\n\n") and '"urgency"' in last(body)


@pytest.mark.parametrize("shape", [Order, Order.model_json_schema()])
def test_an_invalid_reply_is_asked_for_again_with_its_error(run_method, shape):
    script = in_order("Sure!", json.dumps(BAD), json.dumps(GOOD))
    run, server = run_method(asking(shape=shape), script)
    assert answers(run) == [GOOD]
    assert "not JSON" in last(server.requests[1]) and "lines.0.count" in last(server.requests[2])
    assert server.requests[2]["messages"][-2] == {"role": "assistant", "content": json.dumps(BAD)}
    run, server = run_method(asking(shape=shape), None)
    assert (answers(run), server.requests) == ([GOOD], [])


@pytest.mark.parametrize("reply", [json.dumps(BAD), '{"urgency": NaN}', "[]", "{} {}"])
def test_a_reply_that_stays_invalid_is_rejected_by_name(run_method, reply):
    run, server = run_method(asking(shape=Order, temperature=0), lambda body: reply)
    (drop,) = run.rejections()
    assert (run.kept, drop.reason, drop.reply, len(server.requests)) == (
        0,
        "invalid_shape",
        reply,
        3,
    )


def test_a_cut_off_object_is_not_asked_for_again(run_method):
    run, server = run_method(asking(shape=Order), lambda body: completion('{"urg', "length"))
    assert (run.manifest.counts.reasons, len(server.requests)) == ({"cut_off": 1}, 1)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"top_p": 0.5}, "top_p="),
        ({"response_format": {}}, "response_format="),
        ({"temprature": 1}, "temprature="),
        ({"shap": Order}, "shap="),
        ({"max_tokens": "many"}, "max_tokens"),
        ({"role": "teacher"}, "Unknown role"),
        ({"shape": "an order"}, "shape= takes"),
        ({"shape": {"type": "thing"}}, "Not a JSON Schema"),
        ({"tools": ["weather"]}, "tools= takes"),
        ({"tools": [WEATHER], "shape": Order}, "both"),
    ],
)
@pytest.mark.slow
def test_an_option_that_is_not_understood_is_an_error(run_method, options, says):
    with pytest.raises(SynthError, match=says):
        run_method(asking(**options), None)


def test_any_other_unused_argument_is_named_in_the_summary(run_method):
    run, _ = run_method(asking(reader="a child"), lambda body: "Fine.")
    assert run.kept == 1 and "reader=, which its template never uses" in str(run)


def test_a_reference_to_another_file_is_not_followed(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(SynthError, match="Put it in"):
        shape_of({"$ref": (tmp_path / "other.json").as_uri()}).read("1")


async def call_a_tool(self, item, work):
    turn = await work.ask("ask", x=item, tools=[WEATHER])
    work.keep(Example(messages=[Message(role="user", content=item), turn]))


def test_a_tool_call_is_checked_and_given_as_a_message(run_method):
    script = in_order(
        calling("forecast", "{}"), calling("weather", "{}"), calling("weather", '{"city": "Oslo"}')
    )
    run, server = run_method(call_a_tool, script)
    (call,) = next(run.records()).messages[1].tool_calls
    assert call["function"] == {"name": "weather", "arguments": {"city": "Oslo"}}
    assert server.requests[0]["tools"] == [{"type": "function", "function": WEATHER}]
    assert "no tool 'forecast'" in last(server.requests[1])
    assert "'city' is a required" in last(server.requests[2])
    assert run_method(call_a_tool, None)[0].kept == 1


def test_a_broken_tool_call_is_rejected_by_name(run_method):
    run, _ = run_method(call_a_tool, lambda body: calling("weather", '{"city": '))
    assert run.manifest.counts.reasons == {"invalid_tool_call": 1}


def sampling(k):
    async def make(self, item, work):
        work.keep(Example.of(item, json.dumps(await work.sample("ask", k, x=item))))

    return make


def test_samples_differ_and_more_of_them_buy_only_the_rest(run_method):
    counter = itertools.count()
    run, _ = run_method(sampling(3), lambda body: f"reply {next(counter)}")
    (three,) = answers(run)
    run, server = run_method(sampling(5), lambda body: f"reply {next(counter)}")
    (five,) = answers(run)
    assert (len(set(five)), five[:3], len(server.requests)) == (5, three, 2)


def test_each_failed_sample_is_on_record(run_method):
    cut = completion("Half", "length")
    run, _ = run_method(sampling(3), in_order("One", cut, "Two"))
    assert (sorted(*answers(run)), run.manifest.counts.reasons) == (["One", "Two"], {"cut_off": 1})
    run, _ = run_method(sampling(2), lambda body: cut, out="none")
    assert (run.kept, [drop.reply for drop in run.rejections()]) == (0, ["Half", "Half"])


def test_an_image_is_known_by_its_content(run_method, tmp_path):
    async def make(self, item, work):
        work.keep(Example.of("?", await work.ask("ask", x="", images=[item], temperature=0)))

    for name, content in {"a.png": b"1", "copy.png": b"1", "b.png": b"2"}.items():
        (tmp_path / name).write_bytes(b"\x89PNG\r\n\x1a\n" + content)
    (tmp_path / "text.png").write_text("not a picture")
    items = [tmp_path / name for name in ("a.png", "copy.png", "b.png", "text.png", "gone.png")]
    run, server = run_method(make, lambda body: "A cat.", items)
    assert (run.kept, run.manifest.counts.reasons) == (3, {"unreadable_image": 2})
    assert [json.dumps(body).count("data:image/png;base64") for body in server.requests] == [1, 1]


def test_a_method_names_its_own_models(run_method):
    async def make(self, item, work):
        work.keep(Example.of(item, await work.ask("ask", x=item, role="weaker")))

    field = {"__annotations__": {"weaker_model": synth.Model | None}, "weaker_model": None}
    run, _ = run_method(make, lambda body: body["model"], members=field, weaker_model="small")
    assert next(run.records()).answer == run.manifest.hashes["weaker model"] == "small"
    with pytest.raises(SynthError, match="weaker model"):
        run_method(make, None, members=field, weaker_model="tiny")
    run, _ = run_method(make, lambda body: body["model"], members=field, out="alone")
    assert next(run.records()).answer == "mock"


def test_a_dry_run_goes_through_typed_steps(run_method):
    async def make(self, item, work):
        order = await work.ask("ask", x=item, shape=Order)
        turn = await work.ask("call", x=order.lines[0].product, tools=[WEATHER])
        await work.logprob("score", turn.tool_calls[0]["function"]["arguments"]["city"], x=item)
        work.keep(Example.of(item, "Done."))

    prompts = dict.fromkeys(["ask", "call", "score"], "{{ x }}")
    preview, server = run_method(make, None, prompts=prompts, dry_run=True)
    assert list(preview.prompts) == list(prompts)
    assert "stopped early" not in str(preview)
    assert not server.requests


leaves = st.sampled_from(
    [
        {"type": "string", "maxLength": 3},
        {"type": "string", "minLength": 90},
        {"type": "integer", "minimum": 3},
        {"type": "number", "maximum": -1},
        {"type": ["boolean", "null"]},
        {"enum": ["x", "y"]},
        {"anyOf": [{"const": 0}, {"type": "null"}]},
    ]
)
schemas = st.recursive(
    leaves,
    lambda inner: st.one_of(
        inner.map(lambda item: {"type": "array", "items": item, "minItems": 2}),
        st.dictionaries(st.sampled_from("abc"), inner).map(
            lambda fields: {"type": "object", "properties": fields, "required": list(fields)}
        ),
    ),
    max_leaves=6,
)


@given(schemas)
def test_a_stand_in_fits_its_schema_and_reads_back(schema):
    value = sample_value(schema, "some ```text```")
    jsonschema.validate(value, schema)
    assert shape_of(schema).read(json.dumps(value)) == value
