"""Code, tabs and icons in web pages, Confluence and Office files."""

import io
import zipfile

import docx
import openpyxl
import pytest

from synth.io.tables.number_formats import formatted
from synth.io.tables.table_reader import read_tables

PROSE = "The kettle switches itself off when the water boils, and it must never be run dry."
CODE = "```py\nif a:\n    b  = 40\n```"
TABS = "Linux:\n\nIt is 64.\n\nWindows:\n\nIt is 16."
PARTS = {
    "numbers in lines": (
        '<div class="highlight-py"><pre><span class="linenos">1</span>if a:\n'
        '<span class="linenos">2</span>    b  = 40</pre></div>',
        CODE,
    ),
    "numbers in a column": (
        '<table class="highlighttable"><tr><td><pre>1\n2</pre></td><td><pre>'
        '<code class="language-py">if a:\n    b  = 40</code></pre></td></tr></table>',
        CODE,
    ),
    "lines as elements": (
        '<div class="code-toolbar language-py"><button>Copy</button><span class="lang">py</span>'
        '<pre><div>if a:</div><span class="token-line">&nbsp;   b  = 40<br></span></pre></div>',
        CODE,
    ),
    "code in a list": (
        "<ol><li>Run:<pre>a\n  b</pre>Then wait.</li><li>Stop.</li></ol>",
        "1. Run:\n   ```\n   a\n     b\n   ```\n   Then wait.\n2. Stop.",
    ),
    "anchor": ('<h2>Care<a href="#care">#</a></h2><p>Rinse it.</p>', "## Care\n\nRinse it."),
    "inline code": (
        "<p>Set <code>a &amp;&amp; b</code> to <code>on</code>.</p>",
        "Set `a && b` to `on`.",
    ),
    "mkdocs tabs": (
        '<div class="tabbed-set"><input type="radio"><div class="tabbed-labels">'
        '<label>Linux</label><label>Windows</label></div><div class="tabbed-content">'
        '<div class="tabbed-block"><p>It is 64.</p></div><div class="tabbed-block">'
        "<p>It is 16.</p></div></div></div>",
        TABS,
    ),
    "aria tabs": (
        '<div><ul role="tablist"><li role="tab">Linux</li><li role="tab">Windows</li></ul><div>'
        '<div role="tabpanel"><p>It is 64.</p></div><div role="tabpanel" hidden><p>It is 16.</p>'
        "</div></div></div>",
        TABS,
    ),
    "sphinx tabs": (
        '<div class="sd-tab-set"><label>Linux</label><div><p>It is 64.</p></div>'
        "<label>Windows</label><div><p>It is 16.</p></div></div>",
        TABS,
    ),
    "icons": (
        "<table><tr><th>a</th><th>b</th></tr><tr><td><svg><title>Yes</title></svg></td><td>"
        '<i class="fa fa-times"></i></td></tr></table>',
        "| a | b |\n| --- | --- |\n| Yes | ✗ |",
    ),
    "section": (
        '<section id="comments"><h2>Comments</h2><p>They start with a hash.</p></section>',
        "## Comments\n\nThey start with a hash.",
    ),
    "expand": (
        '<div class="expand-container"><div class="expand-control"><span>Old</span></div>'
        '<div class="expand-content expand-hidden"><p>They stop.</p></div></div>',
        "Old:\n\nThey stop.",
    ),
    "exported note": (
        '<div class="confluence-information-macro confluence-information-macro-warning"><div>'
        "<p>It is hot.</p></div></div>",
        "Warning:\n\nIt is hot.",
    ),
    "exported code": (
        '<div class="code panel"><div class="codeContent">'
        '<pre data-syntaxhighlighter-params="brush: py; gutter: false">if a:\n    b  = 40</pre>'
        "</div></div>",
        CODE,
    ),
}


@pytest.mark.parametrize("frame", ["<article>", '<article class="md-content__inner">'])
@pytest.mark.parametrize("name", PARTS)
def test_a_page_keeps_its_parts(shown, frame, name):
    part, wanted = PARTS[name]
    page = f"<html><body><nav>Home</nav>{frame}<p>{PROSE}</p>{part}<p>{PROSE} Ever.</p></article>"
    assert shown("a.html", page) == f"{PROSE}\n\n{wanted}\n\n{PROSE} Ever."


def test_readers_comments_still_go(shown):
    talk = '<section id="comments"><h2>Comments</h2><p class="comment">First!</p></section>'
    assert shown("a.html", f"<html><article><p>{PROSE}</p>{talk}</article></html>") == PROSE


def test_a_built_page_loses_its_anchors(shown):
    page = (
        '<div role="main"><h1>Care<a class="headerlink" href="#care">¶</a></h1><p>Rinse.</p></div>'
    )
    assert shown("a.html", f"<html><body><div>Menu</div>{page}</body></html>") == "# Care\n\nRinse."


def test_a_page_of_lists(shown):
    page = "<h1>Knots</h1><dl><dt>Bowline</dt><dd>A loop</dd></dl><ul><li>a<ul><li>b</li></ul></ul>"
    assert shown("a.html", page) == "# Knots\n\n- Bowline: A loop\n\n- a\n  - b"


@pytest.mark.parametrize("name", ["a.xml", "a.html", "a.storage"])
def test_confluence_storage_format(shown, name):
    page = (
        '<h1>Pump</h1><ac:structured-macro ac:name="toc"/><p>See <ac:link><ri:page '
        'ri:content-title="Valves"/></ac:link> <ac:emoticon ac:name="tick"/></p>'
        '<ac:structured-macro ac:name="warning"><ac:parameter ac:name="title">Hot</ac:parameter>'
        '<ac:rich-text-body><ac:structured-macro ac:name="code"><ac:parameter ac:name="language">'
        "xml</ac:parameter><ac:plain-text-body><![CDATA[<a/>\n  &amp;]]></ac:plain-text-body>"
        "</ac:structured-macro></ac:rich-text-body></ac:structured-macro><ac:task-list><ac:task>"
        "<ac:task-id>1</ac:task-id><ac:task-status>complete</ac:task-status><ac:task-body>Drain"
        "</ac:task-body></ac:task></ac:task-list>"
    )
    wanted = "# Pump\n\nSee Valves ✓\n\nWarning (Hot):\n\n```xml\n<a/>\n  &amp;\n```\n\n- [x] Drain"
    assert shown(name, page) == wanted


def word_file(*paragraphs):
    file = docx.Document()
    for text, font in paragraphs:
        file.add_paragraph().add_run(text).font.name = font
    file.save(saved := io.BytesIO())
    return saved.getvalue()


def test_fixed_width_lines_in_word_are_code_unless_all_are(shown):
    code = [("if a:", "Consolas"), ("", None), ("\tb  = 1", "Courier New"), ("", None)]
    assert (
        shown("a.docx", word_file(("Run:", None), *code)) == "Run:\n\n```\nif a:\n\n\tb  = 1\n```"
    )
    assert (
        shown("b.docx", word_file(("Dear Ann,", "Courier"), ("Hi.", "Courier")))
        == "Dear Ann,\n\nHi."
    )


def test_strict_open_xml(shown):
    usual, strict = zipfile.ZipFile(io.BytesIO(word_file((PROSE, None)))), io.BytesIO()
    with zipfile.ZipFile(strict, "w") as archive:
        for name in usual.namelist():
            part = usual.read(name)
            for kind in (b"wordprocessingml", b"officeDocument"):
                old = b"schemas.openxmlformats.org/%s/2006" % kind
                part = part.replace(old, b"purl.oclc.org/ooxml/" + kind)
            archive.writestr(name, part)
    assert shown("a.docx", strict.getvalue()) == PROSE


@pytest.mark.parametrize(
    ("value", "code", "wanted"),
    [
        ("0.035", "0.00%", "3.50%"),
        ("420", "00000", "00420"),
        ("1234567.895", '"$"#,##0.00', "$1,234,567.90"),
        ("-5", "#,##0_);(#,##0)", "(5)"),
        ("-5", "0.0;[Red]0.0", "-5.0"),
        ("0", '0;-0;"none"', "none"),
        ("0.5", "#,##0.0# [$€-407]", "0.5 €"),
        ("2.5", '0" 千克"', "3 千克"),
        ("40", 'General" kg"', "40 kg"),
        ("2500000", '0.0,,"M"', "2.5M"),
        ("99999", "0.00E+00", "1.00E+05"),
        ("1234567", "000-0000", "123-4567"),
        ("45000", "yyyy-mm-dd", "45000"),
        ("0.5", "# ?/?", "0.5"),
        ("7", "[>5]0.0;0", "7"),
    ],
)
def test_number_formats(value, code, wanted):
    assert formatted(value, code) == wanted


def test_a_sheet_reads_as_shown_but_table_commands_get_exact_values(shown, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Sheet1"
    book.active.append(["plan", "rate"])
    book.active.append(["Saver", 0.035])
    book.active["B2"].number_format = "0.0%"
    book.save(saved := io.BytesIO())
    assert shown("a.xlsx", saved.getvalue()).endswith("| Saver | 3.5% |")
    rows = next(read_tables(tmp_path / "site/a.xlsx")).rows
    assert list(rows) == [(2, ["Saver", "0.035"])]


def test_an_open_document_sheet_reads_as_shown(shown):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    cell = "<table:table-cell office:value-type={}><text:p>{}</text:p></table:table-cell>".format
    rows = [
        cell('"string"', "plan") + cell('"string"', "rate"),
        cell('"string"', "Saver") + cell('"percentage" office:value="0.035"', "3.50%"),
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet1">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert shown("a.ods", saved.getvalue()).endswith("| Saver | 3.50% |")
