"""What the strategies that read documents are willing to pay for."""

import base64
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.core.records import Document
from synth.methods.self_qa.paper import SelfQA
from synth.methods.shared.passages import topic_of
from synth.text.chunks import chunks

LONG = (
    "The pump starts when the float rises, and it stops again when the tank has been emptied. " * 2
)


@pytest.fixture
def passages(tmp_path):
    def cut(text):
        (tmp_path / "pump.md").write_text(text)
        return [x if isinstance(x, Document) else x.reason for x in SelfQA(corpus=tmp_path).items()]

    return cut


def test_short_sections_are_joined_with_their_headings(passages):
    body = "### Start it\n\n```\npump on\n```\n\n### Stop it\n\n```\npump off\n```"
    (passage,) = passages(f"# Pump\n\n{body}\n")
    assert (topic_of(passage), passage.text) == ("Pump", body)


@pytest.mark.parametrize("marks", ["#", "##"])
def test_a_first_section_is_not_the_title(passages, marks):
    found = passages(f"{marks} Indoors\n\n{LONG}\n\n{marks} Outdoors\n\n{LONG}")
    assert sorted(map(topic_of, found)) == ["pump > Indoors", "pump > Outdoors"]


def test_base64_and_style_sheets_are_not_asked_about(passages):
    blob = base64.b64encode(random.Random(0).randbytes(6000)).decode()
    css = "".join(f".box-{n} {{\n  margin: {n}px;\n  color: #333;\n}}\n" for n in range(30))
    found = passages(f"# Pump\n\n{LONG}\n\n![x](data:image/png;base64,{blob})\n\n## Look\n\n{css}")
    kept = [x.text for x in found if isinstance(x, Document)]
    assert len(kept) == 1 and len(kept[0]) < len(LONG) + 20 and "markup" in found


def test_a_block_of_code_stays_whole_with_its_lead():
    code = "Run this:\n\n```sh\n" + "pump --check valve\n\n" * 20 + "```"
    found = chunks(f"{LONG * 3}\n\n{code}\n\n{LONG}", 200, whole_code=True)
    assert code in [x.text[-len(code) :] for x in found]


LINES = st.sampled_from(["# A", "## B", "### C", "```", "", "", "Short.", LONG, "x = 1"])


@given(st.lists(LINES, max_size=25))
def test_joining_loses_and_repeats_nothing(lines):
    text = "\n".join(lines)
    found = list(chunks(text, 200, 60, whole_code=True))
    assert all(x.text == text[x.start : x.end] for x in found)
    assert all(a.end <= b.start for a, b in pairwise(found))
    for word in ("Short.", "float", "x"):
        assert sum(x.text.count(word) for x in found) == text.count(word)
