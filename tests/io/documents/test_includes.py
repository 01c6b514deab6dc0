import pytest

import synth

CODE = (
    "import os\n# --8<-- [start:go]\n# #region go\n# tag::go[]\ndef go():\n    a  = 1\n"
    "# end::go[]\n# #endregion go\n# --8<-- [end:go]\n"
)
GO = "```py\ndef go():\n    a  = 1\n```"
FIRST = "```py\nimport os\n```"
INCLUDES = [
    ("a.md", '--8<-- "src/a.py:go"', GO),
    ("a.md", '```py\n--8<-- "src/a.py:5:6"\n```', GO),
    ("a.md", "--8<--\npart.md\n; other.md\n--8<--", "Tip:\n\nShared."),
    ("a.md", '```\n;--8<-- "part.md"\n```', '```\n--8<-- "part.md"\n```'),
    ("a.md", "```py\n{!> ../src/a.py [ln:5-6] !}\n```", GO),
    ("a.md", "{* ../src/a.py ln[5:6] hl[5] *}", GO),
    ("a.md", "<<< @/src/a.py#go{1} [Start]", "Start:\n\n" + GO),
    ("a.md", "<!--@include: ./part.md-->", "Tip:\n\nShared."),
    ("a.md", "<!-- @include: ./long.md#care -->", "Rinse."),
    ("a.md", "<!--@include: ./long.md{,1}-->", "## Care"),
    ("a.md", '{%\n  include-markdown "long.md"\n  start="## Use"\n%}', "Boil."),
    ("a.md", '```jinja\n{% include "part.md" %}\n```', '```jinja\n{% include "part.md" %}\n```'),
    ("a.md", "```py\n{{#include ../src/a.py:go}}\n```", GO),
    ("a.md", "```py file=../src/a.py#L1\n```", FIRST),
    ("a.md", "```{literalinclude} ../src/a.py\n:lines: 1\n```", FIRST),
    ("a.md", "```{include} part.md\n```", "Tip:\n\nShared."),
    ("a.mdx", "import Part from './part.md';\n\n<Part />", "Tip:\n\nShared."),
    ("a.mdx", "import B from '!!raw-loader!@site/src/b.py';\n\n<CodeBlock>{B}</CodeBlock>", FIRST),
    ("a.rst", ".. literalinclude:: /src/a.py\n   :pyobject: go", GO),
    ("a.rst", ".. literalinclude:: ../src/a.py\n   :start-after: tag::\n   :end-before: end::", GO),
    ("a.rst", "A\n=\n\n.. include:: part.rst\n\n|p|", "# A\n\n## B\n\nWren"),
    ("a.rst", ".. csv-table::\n   :file: t.csv", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
    ("a.adoc", ":d: ../src\n\n[source,py]\n----\ninclude::{d}/a.py[tag=go]\n----", GO),
    ("a.adoc", "[source,py]\n----\ninclude::example$c.py[lines=1..1]\n----", FIRST),
    ("a.adoc", "= A\n\ninclude::part.adoc[leveloffset=+1]\n\n== {p}", "# A\n\n## B\n\n## Wren"),
]
BESIDE = {
    "src/a.py": CODE,
    "src/b.py": "import os\n",
    "examples/c.py": "import os\nimport re\n",
    "docs/part.md": "---\ntitle: Part\n---\n!!! tip\n    Shared.\n",
    "docs/long.md": "## Care\nRinse.\n## Use\nBoil.\n",
    "docs/part.rst": "B\n-\n\n.. |p| replace:: Wren\n",
    "docs/part.adoc": "= B\n:p: Wren\n",
    "docs/t.csv": "a,b\n1,2\n",
}
ASKING = {
    "a.md": 'Text.\n\n--8<-- "{0}"\n\n<<< {0}\n\n{{* {0} *}}\n\n```{{include}} {0}\n```',
    "a.rst": "Text.\n\n.. include:: {0}\n.. literalinclude:: {0}\n.. csv-table::\n   :file: {0}\n"
    ".. raw:: html\n   :file: {0}\n.. include:: {0}\n   :literal:",
    "a.adoc": "Text.\n\n" + "include::{0}[]\n" * 4,
}


@pytest.mark.parametrize(("name", "source", "wanted"), INCLUDES)
def test_an_include_takes_its_place(site, name, source, wanted):
    documents, notes = site({f"docs/{name}": source, **BESIDE})
    (page,) = (x for x in documents if x.meta.source.endswith(name))
    assert page.text.rstrip("\n") == wanted
    assert "not found" not in notes


@pytest.mark.parametrize("name", ASKING)
@pytest.mark.parametrize(
    "address", ["../out.txt", "{tmp}/out.txt", "../site/link.txt", "./.env", "./no.txt"]
)
def test_nothing_outside_the_input_is_included(site, tmp_path, name, address):
    (tmp_path / "out.txt").write_text("Outside.")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/link.txt").symlink_to(tmp_path / "out.txt")
    source = ASKING[name].format(address.format(tmp=tmp_path))
    (page,), notes = site({name: source, ".env": "Hidden."}, name)
    assert page.text.strip() == "Text."
    assert (
        "not found inside the input folder: 4. Files that they name: 1." in notes
        and "line 3" in notes
    )


def test_a_region_that_is_not_there_is_counted(site):
    documents, notes = site({"a.md": 'A.\n\n--8<-- "a.py:stop"', "a.py": CODE})
    assert [x.text for x in documents] == ["A.", CODE] and "input folder: 1." in notes


def test_an_included_file_is_no_document_unless_it_is_a_page_shown_in_part(site):
    page = '--8<-- "whole.md"\n\n--8<-- "long.md:1:1"\n\n--8<-- "a.py:go"'
    documents, notes = site({"a.md": page, "whole.md": "W.", "long.md": "L.\n\nM.", "a.py": CODE})
    assert [x.text for x in documents] == [f"W.\n\nL.\n\n{GO}", "L.\n\nM."]
    assert "include them: 2." in notes


def test_antora_sets_attributes_for_its_pages(site):
    page = "{product} is at {url}/a[its site]."
    files = {"antora.yml": "asciidoc:\n  attributes:\n    product: Wren@", "pages/a.adoc": page}
    (document,), _ = site(files)
    assert document.text == "Wren is at its site."


def test_pages_that_include_each_other_are_read_once(site):
    (page,), _ = site({"a.adoc": "A.\n\ninclude::b.adoc[]", "b.adoc": "B.\n\ninclude::a.adoc[]"})
    assert page.text == "A.\n\nB."


def test_includes_that_multiply_are_refused(site):
    files = {f"{n}.md": f'--8<-- "{n + 1}.md"\n' * 9 for n in range(12)} | {"12.md": "x" * 9000}
    (refusal,), _ = site(files, "0.md")
    assert refusal.reason == "too_large" and "0.md" in refusal.detail


def test_clean_says_what_is_missing_and_notices_a_changed_snippet(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.md").write_text("The pump's settings:\n\n<<< ./a.toml\n\n<<< ./b.toml")
    for rate in (40, 50):
        (folder / "a.toml").write_text(f"rate  = {rate}")
        run = synth.clean(folder / "*.md", out=tmp_path / "run", workers=1)
        (page,) = run.records()
        assert page.text == f"The pump's settings:\n\n```toml\nrate  = {rate}\n```"
        assert any("./b.toml" in note and "line 5" in note for note in run.manifest.notes)
