import pytest
from docutils.parsers.rst import directives

TABLE = "| a | b |\n| --- | --- |\n| 1 | 2 |"
SPHINX = {
    "headings": (
        ":orphan:\n\n====\nLamp\n====\n\nCold\n~~~~\nWait\nhere.\n\n.. a comment",
        "# Lamp\n\n## Cold\n\nWait here.",
    ),
    "chinese": ("安装\n====\n\n先断电，\n再拆开。", "# 安装\n\n先断电，再拆开。"),
    "roles": (
        ".. _my-care:\n\nCare\n====\n\n"
        ":ref:`my-care`, :doc:`it </a>`, :py:meth:`~a.B.c`, :pep:`8`, `x`, :math:`\\pi`, `Home "
        "<https://k.example>`_.",
        "# Care\n\nCare, it, `c()`, PEP 8, `x`, $\\pi$, Home.",
    ),
    "literal": (
        ".. highlight:: html\n\nAs here::\n\n    &lt;b&gt;   *a*\n      :b:`c`",
        "As here:\n\n```html\n&lt;b&gt;   *a*\n  :b:`c`\n```",
    ),
    "code": (
        ".. code-block:: yaml\n   :caption: In ``a.yml``\n   :linenos:\n\n     a:\n       b: 1",
        "In `a.yml`:\n\n```yaml\na:\n  b: 1\n```",
    ),
    "code like an option": (".. code-block::\n\n   :set: x", "```\n:set: x\n```"),
    "other domains": (
        ".. rst:role:: a\n\n   Links.\n\n.. http:get:: /b",
        "`a`:\n\nLinks.\n\n`GET /b`:",
    ),
    "html": (".. raw:: html\n\n   <p>Shown.</p><script>a</script>", "Shown."),
    "doctest": (">>> 1  + 1\n2", "```pycon\n>>> 1  + 1\n2\n```"),
    "notes": (
        ".. warning:: It is\n   *hot*.\n\n   Wait.\n\n.. admonition:: Why?\n\n   Steam.",
        "Warning:\n\nIt is *hot*.\n\nWait.\n\nWhy?\n\nSteam.",
    ),
    "versions": (
        ".. versionadded:: 2.0\n\n.. versionchanged:: 2.1\n   It stops.",
        "Added in version 2.0.\n\nChanged in version 2.1: It stops.",
    ),
    "tabs": (
        ".. tabs::\n\n   .. group-tab:: Linux\n\n      64\n\n   .. code-tab:: py\n\n      a",
        "Linux:\n\n64\n\npy:\n\n```py\na\n```",
    ),
    "unseen": (
        "Text.\n\n.. toctree::\n   :maxdepth: 1\n\n   b\n\n.. image:: a.png\n.. only:: latex\n\n"
        "   Print.",
        "Text.",
    ),
    "only": ("A\n=\n\n.. only:: html\n\n   B\n   -\n\n   Web.", "# A\n\n## B\n\nWeb."),
    "signature": (
        ".. py:function:: run(n)\n\n   Runs.\n\n   :param n: times",
        "`run(n)`:\n\nRuns.\n\n- param n: times",
    ),
    "lists": (
        "3. a\n\n   * b\n\n4. c\n\nterm\n  meaning\n\n-v  loud",
        "3. a\n\n   - b\n\n4. c\n\n- term: meaning\n\n- `-v`: loud",
    ),
    "substitution": (
        "|p| |v| |i| [1]_\n\n.. |p| replace:: *Wren*\n.. |i| image:: a.png\n   :alt: Save\n"
        ".. [1] Note.",
        "*Wren* |v| Save [^1]\n\n[^1]: Note.",
    ),
    "simple table": ("==  ==\na   b\n==  ==\n1   2\n==  ==", TABLE),
    "no header": ("==  ==\n1   2\n==  ==", "|  |  |\n| --- | --- |\n| 1 | 2 |"),
    "merged cell": (
        "+---+---+\n| a | b |\n+===+===+\n| 1 | 2 |\n|   +---+\n|   | 3 |\n+---+---+",
        TABLE + "\n| 1 | 3 |",
    ),
    "list table": (
        ".. list-table:: Sizes\n   :header-rows: 1\n\n   * - a\n     - b\n   * - 1\n     - 2",
        "Sizes:\n\n" + TABLE,
    ),
    "csv table": ('.. csv-table::\n   :header: "a", "b"\n\n   1, "2"', TABLE),
    "code in a table": (
        ".. list-table::\n\n   * - Task\n     - How\n   * - Stop\n     - ::\n\n         a\n"
        "           b",
        "Task: Stop\n\nHow:\n\n```\na\n  b\n```",
    ),
    "broken table": ("+---+\n| a | b\n+---+", "```text\n+---+\n| a | b\n+---+\n```"),
    "formula": (".. math::\n   :label: x\n\n   a \\\\\n   b", "$$a \\\\\nb$$"),
    "unknown directive": (
        ".. dropdown:: Old models\n   :open:\n\n   They stop.",
        "Old models:\n\nThey stop.",
    ),
}
ASCIIDOC = {
    "header": (
        "= Lamp\nAnn Lee <ann@k.example>\nv1.0, 2020\n:toc:\n\n[[care]]\n== Care\n\n"
        "See <<care>>, <<care,this>> or xref:a:cold-days.adoc[].",
        "# Lamp\n\n## Care\n\nSee Care, this or cold days.",
    ),
    "underlined": ("Lamp\n====\n\nCare\n----\nRinse.", "# Lamp\n\n## Care\n\nRinse."),
    "attributes": (
        ":p: Wren \\\n  pump\n\n{p} {x} \\{p} `+{p}+` `{p}`\n\n:p: Lark\n\n{p}",
        "Wren pump {x} {p} `{p}` `Wren pump`\n\nLark",
    ),
    "conditions": (
        ":a: 2\n\nifdef::a[]\nA\nifndef::a[]\nB\nendif::[]\nendif::[]\nifeval::[{a} > 10]\nC\n"
        "endif::[]\nifdef::b,a[D]",
        "A D",
    ),
    "marks": (
        "*a* _b_ c_d_e 2*3*4 `*f*` 10^6^ H~2~O [.x]#g# [.line-through]#old# C++ and C++ +*h*+",
        "**a** *b* c_d_e 2*3*4 `*f*` 10^6 H_2O g  C++ and C++ *h*",
    ),
    "chinese": ("请**先**断电，再运行`a_b_`。", "请**先**断电，再运行`a_b_`。"),
    "macros": (
        "https://k.example[Home^] https://k.example/_a_/ kbd:[Ctrl+C] menu:File[Save] "
        "stem:[x^2^]footnote:[Mostly.]",
        "Home https://k.example/_a_/ Ctrl+C File > Save $x^2^$ (Mostly.)",
    ),
    "comments": ("// a\nB\n// c\nD\n\n////\ninclude::e.adoc[]\n////\n\nimage::f.png[]", "B D"),
    "source": (
        ":v: 2\n\n.Start\n[source,yaml]\n----\n// {v}\n:a: *b*\n\n  c: 1 # <1>\n----\n"
        "<1> One.\n\n[subs=+attributes]\n....\n{v}\n....",
        "Start:\n\n```yaml\n// {v}\n:a: *b*\n\n  c: 1 # <1>\n```\n\n1. One.\n\n```\n2\n```",
    ),
    "literal": ("Run:\n\n  a\n    b", "Run:\n\n```\na\n  b\n```"),
    "notes": (
        "TIP: Be\nslow.\n\n[WARNING]\n.Hot\n====\nWait.\n====",
        "Tip:\n\nBe slow.\n\nWarning (Hot):\n\nWait.",
    ),
    "lists": (
        ". a\n** b\n** c\n. d\n+\n----\ne\n----\n. f\n\nG.",
        "1. a\n   - b\n   - c\n\n2. d\n\n   ```\n   e\n   ```\n\n3. f\n\nG.",
    ),
    "terms": (
        "rate:: In litres.\nlimit::\n  At most 9.\n\nUse std::vector.",
        "- rate: In litres.\n- limit: At most 9.\n\nUse std::vector.",
    ),
    "tabs": (
        "[tabs]\n====\nLinux::\n+\n--\n64\n--\nWindows::\n+\n16\n====",
        "Linux:\n\n64\n\nWindows:\n\n16",
    ),
    "table": ("|===\n|a |b\n\n|1\n|2\n|===", TABLE),
    "columns": (
        '[cols="1,2m"]\n|===\n|a\n|b\n.2+|1 |2\n|3 \\| 4\n2+^|5\n|===',
        "| a | b |\n| --- | --- |\n| 1 | `2` |\n| 1 | `3 \\| 4` |\n| 5 | `5` |",
    ),
    "tight cells": ("|===\n|a|b\n|1|2\n|===", TABLE),
    "csv": (",===\na,b\n1,2\n,===", TABLE),
    "formula": ("[stem]\n++++\na_1\n++++", "$$a_1$$"),
}


@pytest.mark.parametrize("name", SPHINX)
def test_sphinx(shown, name):
    assert shown("a.rst", SPHINX[name][0]) == SPHINX[name][1]


@pytest.mark.parametrize("name", ASCIIDOC)
def test_asciidoc(shown, name):
    assert shown("a.adoc", ASCIIDOC[name][0]) == ASCIIDOC[name][1]


def test_sphinx_in_a_text_file(shown):
    assert shown("a.txt", ".. _a:\n\nCare\n====\n\nUse ``b``.") == "# Care\n\nUse `b`."
    assert shown("b.txt", "Wait... note:: ``b``") == "Wait... note:: ``b``"


def test_autodoc_is_counted_and_docutils_is_left_as_it_was(site):
    before = directives.directive
    (page,), notes = site({"a.rst": "Text.\n\n.. automodule:: pumps\n   :members:"})
    assert page.text == "Text." and "left out: 1." in notes and "pumps" in notes
    assert directives.directive is before
