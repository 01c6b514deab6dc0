import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth import Document, Example, Message, Rejection, Run, SynthError
from synth.app.reviewing import search
from synth.app.reviewing.reviewed_run import ReviewedRun
from synth.io.runs.jsonl_writer import json_line
from synth.io.runs.run_records import Place


def opened(run):
    reviewed = ReviewedRun(run)
    reviewed.refresh()
    return reviewed


def listed(reviewed, view="kept", query="", reason=""):
    cards, after = [], 0
    while after is not None:
        page = reviewed.page(view, query, reason, after)
        cards, after = cards + page["cards"], page["next"]
    return cards


def act(reviewed, card, verdict, texts=None):
    return reviewed.decide(card["id"], card["place"] and Place(**card["place"]), verdict, texts)


def firsts(cards):
    return [card["turns"][0]["text"] for card in cards]


TEXT = st.text('aAeErRsS éÉжЖяЯłŁ退货"\\\n\t{}:,*@`', max_size=12)


@given(st.lists(TEXT, max_size=8), TEXT)
def test_the_byte_scan_misses_no_match(tmp_path_factory, texts, query):
    path = tmp_path_factory.getbasetemp() / "lines.jsonl"
    lines = [json_line(Example.of(text).to_row()) for text in texts[::2]]
    lines += [json_line(Example.of("", passage=text).to_row()) for text in texts[1::2]]
    texts = texts[::2] + texts[1::2]
    path.write_bytes(b"".join(lines))
    for asked in (query, *(text[1:5].swapcase() for text in texts)):
        terms = search.terms_of(asked)
        found = {line for _, line in search.candidates(path, 0, terms)}
        for text, line in zip(texts, lines, strict=True):
            assert line in found or not all(term in text.lower() for term in terms)


def test_pages_cover_every_match_once(make_run, monkeypatch):
    monkeypatch.setattr(search, "_BLOCK", 700)
    reviewed = opened(
        make_run(*(Example.of(f"Row {i}", "偶数" if i % 2 else "x") for i in range(240)))
    )
    assert firsts(listed(reviewed)) == [f"Row {i}" for i in range(240)]
    assert firsts(listed(reviewed, query="ROW 偶数")) == [f"Row {i}" for i in range(1, 240, 2)]
    assert firsts(listed(reviewed, query='"row 239"')) == ["Row 239"]


def test_search_sees_edits_and_passages_but_not_the_files_syntax(make_run):
    rows = Example.of("One", "cat", passage="A zebra"), Example.of("Two", "As an assistant")
    reviewed = opened(make_run(*rows))
    assert firsts(listed(reviewed, query="assistant")) == ["Two"]
    assert firsts(listed(reviewed, query="zebra")) == ["One"]
    act(reviewed, listed(reviewed)[0], "accept", ["One", "dog"])
    assert (firsts(listed(reviewed, query="dog")), listed(reviewed, query="cat")) == (["One"], [])


def test_an_edit_outlives_a_rejection_and_undo_goes_back_step_by_step(make_run):
    run = make_run(Example.of("Q", "A"))
    data, reviewed = (run / "data.jsonl").read_bytes(), opened(run)
    (card,) = listed(reviewed)
    steps = [("accept", ["Q", "B"]), ("reject",), ("accept",), ("clear",)]
    assert [act(reviewed, card, *step)["status"] for step in steps] == [
        *("edited", "rejected", "edited", "")
    ]
    assert [reviewed.undo()["status"] for _ in range(3)] == ["edited", "rejected", "edited"]
    assert [record.answer for record in Run(run).records()] == ["B"]
    assert (reviewed.undo()["status"], (run / "data.jsonl").read_bytes()) == ("", data)
    with pytest.raises(SynthError, match="nothing to undo"):
        reviewed.undo()


def test_an_edit_keeps_tool_calls(make_run):
    call = {"type": "function", "function": {"name": "f", "arguments": {"n": 2**62 + 1}}}
    turns = [Message(role="assistant", content="", reasoning_content="Hm", tool_calls=[call])]
    run = make_run(Example(messages=[Message(role="user", content="Q"), *turns]))
    reviewed = opened(run)
    act(reviewed, listed(reviewed)[0], "accept", ["Q", "So", "ignored"])
    (record,) = Run(run).records()
    assert (record.messages[1].reasoning_content, record.messages[1].tool_calls) == ("So", [call])


@pytest.mark.parametrize("remains", ["Ask", Example.of("Ask"), Document(id="p", text="Passage")])
def test_what_never_became_an_example_must_be_written_first(make_run, remains):
    run = make_run(Rejection(stage="s", reason="unparsed", record=remains), command="generate")
    reviewed = opened(run)
    (card,) = listed(reviewed, "dropped", reason="unparsed")
    for texts in (None, ["Ask", " "], ["", "Say"]):
        with pytest.raises(SynthError):
            act(reviewed, card, "accept", texts)
    assert act(reviewed, card, "accept", ["Ask", "Say"])["status"] == "restored"
    assert [(r.prompt, r.answer) for r in Run(run).records()] == [("Ask", "Say")]
    assert listed(opened(run), "decided")[0]["status"] == "restored"
    act(reviewed, card, "reject")
    assert list(Run(run).records()) == []


def test_a_dropped_copy_cannot_take_the_kept_record_away(make_run):
    copy = Rejection(stage="s", reason="duplicate", record=Example.of("Q", "A"))
    reviewed = opened(make_run(Example.of("Q", "A"), copy))
    with pytest.raises(SynthError, match="kept this very record"):
        act(reviewed, listed(reviewed, "dropped")[0], "reject")


def test_a_rerun_under_an_open_page_misplaces_no_decision(make_run):
    reviewed = opened(make_run(Example.of("Old", "A"), Example.of("Other", "A")))
    stale = listed(reviewed)
    act(reviewed, stale[0], "reject")
    make_run(Example.of("A newer one", "A"))
    reviewed.refresh()
    for card in stale:
        with pytest.raises(SynthError, match="Reload"):
            act(reviewed, card, "accept")
    gone = listed(reviewed, "gone")
    assert firsts(gone) == ["Old"]
    act(reviewed, gone[0], "clear")
    assert reviewed.state()["views"]["gone"] == 0
    assert reviewed.undo()["status"] == "gone"
