import asyncio
import json

import pytest
from mock_server import completion
from scripted_model import echo, slowly

import synth


def respond(server, folder, rows, **options):
    (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = synth.Model(base_url=server.url)
    files = {"seeds": folder / "in.jsonl", "out": folder / "run"}
    return synth.generate("respond", model=model, **files, **options)


def test_rows_are_answered_in_order_and_unscreened(serve, tmp_path):
    prompts = ["Hi", "Draw a picture.", "你好", "Hi", *(f"Row {n}" for n in range(50))]
    server = serve(slowly(echo))
    records = list(respond(server, tmp_path, [{"instruction": p} for p in prompts]).records())
    assert [(r.prompt, r.answer) for r in records] == [(p, f"Answer to: {p}") for p in prompts]
    assert {len(body["messages"]) for body in server.requests} == {1}


def test_system_and_history_are_kept_and_the_old_answer_replaced(serve, tmp_path):
    row = {"system": "Be kind.", "history": [["A?", "B."]], "instruction": "C?", "output": "Old."}
    server = serve(lambda body: completion("New.", reasoning="Hmm."))
    (record,) = respond(server, tmp_path, [row], keep_reasoning=True).records()
    sent = ["Be kind.", "A?", "B.", "C?"]
    assert [turn["content"] for turn in server.requests[0]["messages"]] == sent
    assert [turn.content for turn in record.messages] == [*sent, "New."]
    assert record.messages[-1].reasoning_content == "Hmm."


def test_a_bad_row_stops_the_run_before_anything_is_spent(serve, tmp_path):
    server = serve(echo)
    with pytest.raises(synth.SynthError, match=r"in\.jsonl.*line 2"):
        respond(server, tmp_path, [{"instruction": "Fine."}, {"messages": 3}])
    assert not server.requests


def test_it_works_inside_a_running_event_loop(serve, tmp_path):
    server = serve(echo)

    async def cell():
        return respond(server, tmp_path, [{"instruction": "Hi"}])

    assert asyncio.run(cell()).kept == 1
