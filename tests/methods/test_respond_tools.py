import json

from mock_server import completion

import synth

TOOL = {"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}


def test_a_rows_tools_are_sent_and_its_call_is_kept(serve, tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "tide", "arguments": '{"at": 1}'}}
    server = serve(lambda body: completion(None, "tool_calls", tool_calls=[call]))
    (seeds := tmp_path / "in.jsonl").write_text(
        json.dumps({"prompt": "High tide?", "tools": [TOOL]})
    )
    model = synth.Model(base_url=server.url)
    (kept,) = synth.generate("respond", seeds=seeds, out=tmp_path / "o", model=model).records()
    assert server.requests[-1]["tools"] == kept.tools == [TOOL]
    assert kept.messages[-1].tool_calls[0]["function"] == {"name": "tide", "arguments": {"at": 1}}
