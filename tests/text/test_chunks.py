from hypothesis import given, settings
from hypothesis import strategies as st

from synth.io.tables.table_text import markdown_table
from synth.text.chunks import chunks, sections, title_of

GUIDE = """\
---
title: "Kettle K2"
---
Before any heading.

# Kettle

## Care ##

```sh
# not a heading

descale --now
```

### Filter
Rinse it.

Safety
------
Keep it dry. #1 rule.

## C#
Sharp.
"""


def test_sections_carry_their_heading_path():
    found = [(section.headings, section.text[:9]) for section in sections(GUIDE)]
    assert found == [
        ((), "Before an"),
        (("Kettle", "Care"), "```sh\n# n"),
        (("Kettle", "Care", "Filter"), "Rinse it."),
        (("Kettle", "Safety"), "Keep it d"),
        (("Kettle", "C#"), "Sharp."),
    ]
    windows = sections(GUIDE.replace("\n", "\r\n"))
    assert [section.headings for section in windows] == [path for path, _ in found]


def test_titles():
    assert title_of(GUIDE) == "Kettle K2"
    assert title_of("```\n# comment\n```\n## 水壶\n正文") == "水壶"
    assert title_of("No heading here.\n#hashtag") == ""


def test_chinese_is_cut_at_sentence_ends():
    text = "水壶烧开后会自动断电，请勿空烧。他问：“可以用醋除垢吗？”当然可以！" * 20
    pieces = [chunk.text for chunk in chunks(text, 90)]
    assert len(pieces) > 5
    assert all(piece[-1] in "。”！" for piece in pieces)


def test_wrapped_lines_and_abbreviations_end_no_sentence():
    text = "The kettle was tested by Dr. Lee in the\nU.S. Bureau for a whole year.\n" * 9
    assert all(chunk.text.endswith("year.") for chunk in chunks(text, 125))


def test_every_piece_of_a_table_has_its_header():
    table = markdown_table([["part", "price"], *([f"lid {n}", "4.50"] for n in range(40))])
    *pieces, after = chunks(f"{table}\n\n{'Prices include tax. ' * 7}", 150)
    assert len(pieces) > 3
    for piece in pieces:
        assert piece.passage.startswith("| part | price |\n| --- | --- |\n| lid")
        assert piece.passage.endswith("4.50 |")
    assert after.lead == ""


def test_code_that_fits_stays_whole():
    code = "```python\na = 1\n\nb = 2\n```"
    assert code in [chunk.text for chunk in chunks(f"{'Some words. ' * 3}\n\n{code}", 55)]


BLOCKS = [
    "$$\na = b \\\\\n\n+ c. D\n\n+ e\n$$",
    "\\begin{align}\na = b\n\n+ c. D\n\\end{align}",
    "~~~\na = 1\n\n\n# B. C\n~~~",
    "- ```\n  a = 1\n\n  b = 2\n  ```",
    "| a | b |\n| - | - |\n| One. | Two. |",
]


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.sampled_from([*BLOCKS, "Some words. " * 3, "As here:"])), st.integers(40, 120))
def test_a_block_that_fits_is_never_cut(parts, limit):
    found = [chunk.text for chunk in chunks("\n\n".join(parts), limit)]
    assert all(sum(x.count(block) for x in found) == parts.count(block) for block in BLOCKS)
    assert all(len(text) <= limit for text in found)


def test_code_stays_with_the_paragraph_before_it():
    example = "This one adds.\n\n```\n" + "a = b + c\n" * 6 + "```"
    for limit in (50, 75, 100):
        found = chunks(f"{'Some words. ' * 3}\n\n{example}\n\nMore.", limit, whole_code=True)
        assert any(example in chunk.text for chunk in found)


def test_anchors_and_underlines_reach_no_heading():
    text = "# Lamp { #lamp }\n\nCold weather\n~~~~~~~~~~~~\n\nWait.\n\n## 存放{#store}\n\nDry."
    assert [x.headings for x in sections(text)] == [("Lamp", "Cold weather"), ("Lamp", "存放")]
    assert title_of(text) == "Lamp"


PARTS = [
    "# A\n",
    "\n",
    "\r\n",
    "```\n",
    "|a|b|\n",
    "|-|-|\n",
    "Dr. ",
    "好。",
    "😀",
    " ",
    "word",
    "\u3000",
]


@given(st.lists(st.sampled_from(PARTS), max_size=60).map("".join), st.integers(4, 40))
def test_spans_are_exact_and_nothing_is_lost(text, limit):
    found = list(chunks(text, limit))
    for chunk in found:
        assert chunk.text == text[chunk.start : chunk.end]
        assert 0 < len(chunk.text) <= limit
    bodies = "".join(section.text for section in sections(text))
    assert "".join("".join(chunk.text for chunk in found).split()) == "".join(bodies.split())
