"""Records that wait on disk come back as they went in, and the input is read once."""

from hypothesis import given, settings
from hypothesis import strategies as st

import synth
from synth.core.records import Document, Example, Rejection
from synth.io.examples.messages import ChatBuilder
from synth.io.runs.held import ReadOnce
from synth.io.sources import rows

RECORDS = st.lists(
    st.builds(Example.of, st.text(), st.none() | st.text(), score=st.integers(0, 9))
    | st.builds(Document, text=st.text())
    | st.builds(Rejection, stage=st.just("read"), reason=st.just("bad"), record=st.text())
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(records=RECORDS, first=st.integers(0, 5))
def test_every_pass_gives_the_same_records(tmp_path_factory, records, first):
    with ReadOnce(iter(records), tmp_path_factory.getbasetemp()) as held:
        assert [x for _, x in zip(range(first), held.read(), strict=False)] == records[:first]
        assert list(held.read()) == list(held.read()) == records
        seen = []
        for one in held.held(seen.append):
            seen.append(one.record())
        assert seen == records


SPEAKERS = "user Human gpt GPT-4 system tool observation thinking function_call 用户 narrator"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["role", "from"]),
            st.sampled_from(SPEAKERS.split()),
            st.sampled_from(["content", "value"]),
            st.sampled_from(["", " ", "Hi", "<think>a</think>b", '{"name": "f", "arguments": {}}']),
        ),
        max_size=4,
    )
)
def test_a_bare_turn_reads_as_one_with_an_empty_further_key(turns):
    def built(more):
        chat = ChatBuilder()
        try:
            chat.extend([{who: speaker, key: text} | more for who, speaker, key, text in turns])
        except ValueError as error:
            return str(error)
        return chat.messages

    assert built({}) == built({"name": None})


def test_a_stage_that_needs_all_rows_parses_each_once(tmp_path, monkeypatch):
    path, parsed, parse = tmp_path / "rows.jsonl", [], rows._parsed
    path.write_text("".join(f'{{"prompt": "Q{n}?", "answer": "A{n}"}}\n' for n in range(200)))
    monkeypatch.setattr(rows, "_parsed", lambda text: parsed.append(text) or parse(text))
    for name, options in {"split": {}, "select": {"n": 5, "by": "length"}, "mix": {}}.items():
        parsed.clear()
        getattr(synth, name)(path, out=tmp_path / name, **options)
        assert sum("Q199" in text for text in parsed) == 1
