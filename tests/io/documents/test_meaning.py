"""Numbers, formulas and folded text keep their meaning, in every format."""

import io
import json
import zipfile
from email.message import EmailMessage

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

import synth

PROSE = (
    "<p>" + "The orchard has been pruned each winter, and its yield is written down. " * 3 + "</p>"
)


@pytest.fixture
def read(tmp_path):
    def text(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        found = list(synth.read_documents(tmp_path / name))
        text.extra = getattr(found[0], "meta", None) and found[0].meta.extra
        return "\n---\n".join(getattr(one, "text", None) or one.reason for one in found)

    return text


def zipped(parts, start=b""):
    data = io.BytesIO(start)
    with zipfile.ZipFile(data, "a") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def run(text, format=""):
    return f'<w:r><w:rPr>{format}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def math(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


def word_file(paragraph):
    file, data = docx.Document(), io.BytesIO()
    file.styles.add_style("Secret", 2).font.hidden = True
    file.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w', 'm')}>{paragraph}</w:p>"))
    file.save(data)
    return data.getvalue()


UP, DOWN = (f'<w:vertAlign w:val="{way}script"/>' for way in ("super", "sub"))


@pytest.mark.parametrize(
    ("paragraph", "text"),
    [
        (run("10") + run("-", UP) + run("12", UP) + run(" m"), "10^-12 m"),
        (run("log") + run("2", DOWN) + run("8 on the 3") + run("rd", UP), "log_{2}8 on the 3rd"),
        (run("10") + run("6", '<w:position w:val="8"/>'), "10^6"),
        (run("Add ") + r"<w:r><w:instrText> EQ \f(3,4)</w:instrText></w:r>", "Add [formula]"),
        (run("40", "<w:strike/>") + run("35", '<w:strike w:val="0"/>'), "35"),
        (run("Open.") + run(" Not yet.", '<w:rStyle w:val="Secret"/>'), "Open."),
        (run("5 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "5 µg"),
        (
            "".join(f'<w:r><w:sym w:font="Symbol" w:char="F0{x}"/></w:r>' for x in ("A3", "57")),
            "≤Ω",
        ),
        (
            f"<m:oMath><m:f><m:num>{math(1)}</m:num><m:den><m:rad><m:deg>{math(3)}</m:deg>"
            f"<m:e>{math('x')}</m:e></m:rad></m:den></m:f></m:oMath>",
            r"$\frac{1}{\sqrt[3]{x}}$",
        ),
        (
            f'<m:oMath><m:nary><m:naryPr><m:chr m:val="∑"/></m:naryPr><m:sub>{math("i")}</m:sub>'
            f"<m:sup/><m:e><m:d><m:e>{math('a')}</m:e></m:d></m:e></m:nary></m:oMath>",
            "$∑_{i} (a)$",
        ),
    ],
)
def test_word(read, paragraph, text):
    assert read("a.docx", word_file(paragraph)) == text


def test_a_word_footnote_follows_its_paragraph(read):
    body = word_file(
        run("In 1902") + '<w:r><w:footnoteReference w:id="4"/></w:r>' + run(" it fell.")
    )
    note = f'<w:footnote w:id="4"><w:p>{run("Or 1903.")}</w:p></w:footnote>'
    notes = {"word/footnotes.xml": f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>"}
    assert read("a.docx", zipped(notes, body)) == "In 1902[^1] it fell.\n\n[^1]: Or 1903."


HALF = "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>Of 10<sup>5</sup> parts, CO<sub>2</sub> is few.</p>", "Of 10^5 parts, CO_2 is few."),
        ("<p>It opened in 1902<sup><a href='#n'>3</a></sup>.</p>", "It opened in 1902[3]."),
        ("<p>It costs <del>40</del>35 <s>or 30 </s>euros.</p>", "It costs 35 euros."),
        (
            "<style>/* } */ span.up, .b {vertical-align: super}"
            ".old {text-decoration: line-through}</style>"
            '<p>Of 10<span class="up">5</span>, H<span style="vertical-align:sub">2</span>O '
            'has <i class="old">9</i><span hidden>8</span>5 <font face="Symbol">m</font>g.</p>',
            "Of 10^5, H_2O has 5 µg.",
        ),
        ("<p>Add 1<sup>1</sup>/<sub>2</sub> cups.</p>", "Add 1 1/2 cups."),
        (r'<p>Take <img alt="\sqrt{2}" src="a.png"> of it.</p>', r"Take $\sqrt{2}$ of it."),
        ("<p>Press <button>Save</button> now.</p>", "Press Save now."),
        ('<div role="alert">Unplug the saw first.</div>', "Unplug the saw first."),
        ('<div class="faq-answer" style="display: none"><p>On Sundays.</p></div>', "On Sundays."),
        ("<ol start=5><li>Cut.</li><li>Tie.</li></ol>", "5. Cut.\n\n6. Tie."),
        (
            '<table><tr><th>Pear</th><th>Fig</th></tr><tr><td><img alt="yes"></td><td><table><tr>'
            "<td>1</td></tr><tr><td>2</td></tr></table></td></tr></table>",
            "| yes | 1; 2 |",
        ),
        (f"<p>Take {HALF} of it.</p>", r"Take $\frac{1}{2}$ of it."),
        (
            f'<p>Take <span class="katex"><span class="katex-mathml">{HALF}</span>'
            '<span class="katex-html">21</span></span> of it.</p>',
            r"Take $\frac{1}{2}$ of it.",
        ),
        (
            '<p>So <span class="MathJax">x2</span><script type="math/tex">x^2</script> grows.</p>',
            "So $x^2$ grows.",
        ),
        (
            '<h3><button aria-expanded="false">Is it open?</button></h3>'
            '<div class="collapse" hidden><p>On Sundays.</p></div>',
            "### Is it open?\n\nOn Sundays.",
        ),
        (
            '<aside class="callout"><p>Never climb wet ladders.</p></aside>',
            "Never climb wet ladders.",
        ),
        (
            "<table><tr><th>Row</th><th>Trees</th></tr><tr><td rowspan=2>North</td><td><ul>"
            "<li><a href='/a'>Pear</a></li><li><a href='/b'>Plum</a></li></ul></td></tr>"
            "<tr><td>Fig</td></tr></table>",
            "| North | Pear<br>Plum |\n| North | Fig |",
        ),
    ],
)
def test_pages(read, markup, text):
    page = f"<html><body><article><h1>Orchard</h1>{PROSE}{markup}<p>So ends the year's list.</p>"
    assert f"\n{text}\n" in read("a.html", page)


def test_slides_in_their_order_with_notes_and_without_hidden_ones(read):
    def shape(text, kind):
        holder = f'<nvSpPr><nvPr><ph type="{kind}"/></nvPr></nvSpPr>'
        return f"<sp>{holder}<txBody><p>{text}</p></txBody></sp>"

    def links(**targets):
        return "<x>" + "".join(f'<y Id="{k}" Target="{v}"/>' for k, v in targets.items()) + "</x>"

    power = '<r><t>10</t></r><r><rPr baseline="30000"/><t>3</t></r>'
    space = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    order = "".join(f'<sldId r:id="{x}"/>' for x in "ba")
    parts = {
        "ppt/presentation.xml": f'<p xmlns:r="{space}"><sldIdLst>{order}</sldIdLst></p>',
        "ppt/_rels/presentation.xml.rels": links(a="slides/1.xml", b="slides/2.xml"),
        "ppt/slides/1.xml": f'<sld show="0">{shape("<r><t>Draft</t></r>", "body")}</sld>',
        "ppt/slides/2.xml": f"<sld>{shape(power, 'body')}{shape('<r><t>Yield</t></r>', 'title')}"
        f"{shape('<r><t>7</t></r>', 'sldNum')}</sld>",
        "ppt/slides/_rels/2.xml.rels": links(n="../notesSlides/1.xml"),
        "ppt/notesSlides/1.xml": f"<notes>{shape('<r><t>In kilos.</t></r>', 'body')}</notes>",
    }
    assert read("a.pptx", zipped(parts)) == "## Yield\n\n10^3\n\nIn kilos."


def test_a_book_in_reading_order(read):
    items = "".join(f'<item id="{x}" href="{x}%20.xhtml" media-type="xhtml"/>' for x in "ab")
    items += '<item id="c" href="c.css" media-type="text/css"/>'
    parts = {
        "b/c.css": ".up { vertical-align: super }",
        "META-INF/container.xml": '<c><rootfile full-path="b/o.opf"/></c>',
        "b/o.opf": f"<p><metadata><title>Figs</title></metadata><manifest>{items}</manifest>"
        '<spine><itemref idref="b"/><itemref idref="a"/></spine></p>',
        "b/a .xhtml": "<html><head><title/></head><body><ol><li>Pick.</li></ol></body></html>",
        "b/b .xhtml": "<?xml version='1.0'?><html><h1>One</h1><p>2<span epub:type='pagebreak'>7"
        "</span> m<span class='up'>2</span> in 1931<a epub:type='noteref'>1</a></p></html>",
    }
    assert read("a.epub", zipped(parts)) == "# One\n\n2 m^2 in 1931[1]\n\n1. Pick."
    assert read.extra["title"] == "Figs"
    lock = {"META-INF/encryption.xml": '<e><CipherReference URI="b/a%20.xhtml"/></e>'}
    assert read("b.epub", zipped(parts | lock)) == "encrypted"


def test_a_notebook_without_its_pictures(read):
    outputs = [{"text": ["3\n"]}, {"data": {"image/png": "iVBOR", "text/plain": ["<Figure>"]}}]
    cells = [
        {"cell_type": "markdown", "source": ["# Sums\n", "![a plot](data:image/png;base64,iVBOR)"]},
        {"cell_type": "code", "source": "print(1 + 2)", "outputs": outputs},
    ]
    text = "# Sums\na plot\n\n```\nprint(1 + 2)\n```\n\n```text\n3\n```"
    assert read("a.ipynb", json.dumps({"cells": cells})) == text


def test_subtitles_as_prose(read):
    srt = "1\n00:00:01,000 --> 00:00:02,000\n<i>Cut the</i>\nbranch\n\n"
    srt += "2\n00:00:02,000 --> 00:00:03,000\nat 45.\n\n3\n00:00:09,000 --> 00:00:10,000\nRest.\n"
    assert (
        read("a.srt", srt.replace("\n", "\r"))
        == read("a.txt", srt)
        == "Cut the branch at 45.\n\nRest."
    )
    vtt = "WEBVTT\n\nNOTE mine\n\nintro\n00:01.000 --> 00:02.000\n<v Ann>Cut &amp; tie\n\n"
    vtt += "next\n00:02.000 --> 00:03.000 align:start\n<v Ann>Cut &amp; tie\nit.\n"
    assert read("a.vtt", vtt) == "Ann: Cut & tie it."
    twice = "1\n00:00:01,000 --> 00:00:02,000\nNo.\n\n2\n00:00:02,000 --> 00:00:03,000\nNo.\n"
    assert read("b.srt", twice) == "No. No."


def test_mail_and_mailboxes(read):
    message = EmailMessage()
    message["Subject"], message["From"] = "果园", "a@example.com"
    message.set_content("梨树每年冬天都要修剪，产量也要记录下来。", charset="gbk", cte="base64")
    message.add_attachment(b"%PDF", "application", "pdf", filename="map.pdf")
    text = "# 果园\n\n梨树每年冬天都要修剪，产量也要记录下来。"
    assert read("a.eml", bytes(message)) == text
    assert read.extra["unread_attachments"] == ["map.pdf"]
    box = (b"From a@example.com Mon Jan  1 10:00:00 2024\n" + bytes(message) + b"\n") * 2
    assert read("a.mbox", box) == f"{text}\n---\n{text}"
    message.add_attachment("The rest of it.", disposition="inline")
    assert read("b.eml", bytes(message)) == f"{text}\n\nThe rest of it."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.sbv", "0:00:01.000,0:00:02.000\nHello"),
        ("feed.rss", "<rss><channel/></rss>"),
        ("feed", "<?xml version='1.0'?><feed/>"),
        ("a.txt", r"{\rtf1 text}"),
        ("paper.tex", "% mine\n\\documentclass{article}"),
        ("map.geojson", '{"type": "Feature"}'),
    ],
)
def test_markup_that_is_not_understood_is_refused(read, name, content):
    assert read(name, content) == "unsupported_format"


def test_real_office_files(data):
    texts = {x.meta.source[-4:]: x.text for x in synth.read_documents(data / "office")}
    assert r"\frac{mλ}{a}" in texts["docx"] and "10^{-4}" in texts["docx"]
    assert "| 1 | 2 | 3 |" in texts["pptx"] and "Series 1" in texts["pptx"]
    assert "- A bullet point" in texts["epub"] and "```python\n" in texts["pynb"]


def test_cleaning_leaves_code_and_takes_colour_codes(tmp_path):
    text = "In XML, write `&lt;` for a sign, \x1b[32mas the log says\x1b[0m, &amp; go on with it."
    (tmp_path / "a.md").write_text(text)
    (kept,) = synth.clean(tmp_path / "a.md", out=tmp_path / "o", workers=1).records()
    assert kept.text == "In XML, write `&lt;` for a sign, as the log says, & go on with it."


def test_include_and_exclude(tmp_path):
    for name in ("a.md", "b.txt", "old/c.md", "api/D.MD"):
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"The file {name} says that the orchard is pruned in winter.")
    patterns = {"include": ["*.md", "*.rst"], "exclude": ["old"], "skip": ["minhash_dedup"]}
    run = synth.clean(tmp_path / "in", out=tmp_path / "o", workers=1, **patterns)
    assert [x.meta.source.rpartition("/")[2] for x in run.records()] == ["a.md", "D.MD"]
    assert "--exclude: 2." in str(run) and "No file matches --include *.rst" in str(run)
