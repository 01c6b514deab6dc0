"""What holds for every page, however it is written."""

from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synth
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.mappers import Pii, Unicode, Whitespace
from synth.io.documents.reading import Reading
from synth.io.documents.sites import asciidoc, markdown_page, rst
from synth.io.documents.sites.page import Page
from synth.text.blocks import blocks
from synth.text.chunks import chunks

seeded = settings(derandomize=True, max_examples=60, deadline=None)
READERS = {"md": markdown_page, "mdx": markdown_page, "rst": rst, "adoc": asciidoc}
MARKS = [
    *("a", "水", " ", "   ", "\n", "\n\n", "\n    ", "# ", "= ", "* ", "1. ", "> ", "|", "`", "$$"),
    *(
        "<div>",
        "</div>",
        "<!--",
        "-->",
        "&lt;",
        "{#a}",
        "[a](b)",
        ":::",
        "!!! note",
        "*",
        "_",
        "\\",
    ),
    *(
        ".. note::",
        ":a:`b`",
        "::",
        "{a}",
        "// ",
        "+",
        "[a]",
        "<A b={c}>",
        "x@w.dot(y)",
        "ﬁ",
        "\xa0x",
    ),
]
LINES = st.lists(st.sampled_from(MARKS), max_size=25).map("".join)
CODE = LINES.map(lambda text: "\n".join(x.rstrip() for x in f"a{text}z".split("\n")))
FRAMES = [
    ("md", "````\n{}\n````", 0),
    ("md", '=== "Tab"\n\n    !!! note\n\n        ````\n{}\n        ````', 8),
    ("md", "::: tip\n<details>\n\n~~~~\n{}\n~~~~\n\n</details>\n:::", 0),
    ("mdx", '<Tabs>\n  <TabItem value="a">\n    ````\n{}\n    ````\n  </TabItem>\n</Tabs>', 4),
    ("rst", "Run::\n\n{}", 3),
    ("rst", ".. note::\n\n   .. code-block::\n\n{}", 6),
    ("adoc", "[NOTE]\n====\n[source]\n----\n{}\n----\n====", 0),
]


def read(kind, text, folder):
    return READERS[kind].read(Page(text, folder / f"a.{kind}", [], Reading())).text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.mark.parametrize(("kind", "frame", "depth"), FRAMES)
@seeded
@given(code=CODE)
def test_code_in_is_code_out(folder, kind, frame, depth, code):
    text = read(kind, f"Some  words.\n\n{frame.format(indent(code, ' ' * depth))}\n\nMore.", folder)
    for step in (Unicode(), Whitespace(), Pii()):
        text = step.map(Draft(text))
    (block,) = (x for x in blocks(text) if x.kind == "code")
    assert text[block.start + len(block.lead) : block.end].rpartition("\n")[0] == code
    assert any(code in chunk.text for chunk in chunks(text, 100, whole_code=True))


@pytest.mark.parametrize("kind", READERS)
@seeded
@given(text=LINES)
def test_no_mark_takes_the_text_before_it(folder, kind, text):
    assert read(kind, f"First words.\n\n{text}", folder).startswith("First words.")


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.md", "<div>\n" * 99 + "Deep.\n" + "</div>\n" * 99),
        ("a.md", "> " * 99 + "Deep."),
        ("a.adoc", ":a: 123456789\n" + ":a: {a}{a}{a}{a}\n" * 30),
        (
            "a.rst",
            "|0|\n\n" + "".join(f".. |{n}| replace:: |{n + 1}| |{n + 1}|\n" for n in range(40)),
        ),
    ],
    ids=["elements", "quotations", "attributes", "substitutions"],
)
def test_a_page_without_end_is_refused_and_the_others_are_read(site, name, source):
    (refusal, other), _ = site({name: source, "b.md": "Fine."})
    assert (refusal.reason, other.text) == ("too_large", "Fine.") and name in refusal.detail


def test_a_page_is_in_the_language_of_its_prose(tmp_path):
    code = "const message = ref('the value that the user has typed in this field')\n" * 3
    text = "\n\n".join(
        f"第{n}步：把输入框的内容同步给变量。\n\n```js\n{code}// {n}\n```" for n in range(3)
    )
    (tmp_path / "a.md").write_text(text, "utf-8")
    (page,) = synth.clean(tmp_path / "a.md", out=tmp_path / "run", workers=1).records()
    assert (page.meta.lang, page.text) == ("zh", text)
