import gzip
import json
import pickle
import sys

import docx
import pytest

from synth.core.errors import SynthError
from synth.core.records import Document, Example
from synth.io.any_records import read_records
from synth.io.documents.document_reader import Reading, read_documents, scan_documents
from synth.io.runs.folder import open_run
from synth.io.tables.table_text import table_as_text

PROSE = "The kettle switches itself off when the water boils, and it must never be run dry. " * 3
PAGE = f"""<html><head><title>Kettle | Acme</title></head><body>
<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>
<article><h1>Kettle</h1><p>{PROSE}</p><h2>Care</h2><p>Rinse <b>the</b> filter. {PROSE}</p>
<ol><li>Unplug it.</li><li>Wait.</li></ol><pre><code># descale\n  run()</code></pre>
<table><tr><th>part</th><th>price</th></tr><tr><td>lid</td><td>4</td></tr></table></article>
<footer>All rights reserved</footer></body></html>"""


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_documents(path, Reading(**options)))

    return read


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_text_as_windows_saves_it(read):
    text = "# 水壶说明书\n\n水壶烧开后会自动断电，请勿空烧，并且定期清洗滤网。\n"
    (clean,) = read("a.md", text)
    (saved,) = read("B.MD.gz", gzip.compress(text.replace("\n", "\r\n").encode("gbk")))
    assert (saved.id, saved.text, saved.meta.extra) == (clean.id, text, {"title": "水壶说明书"})


def test_rows_keep_their_other_columns_and_bad_rows_are_named(read):
    rows = jsonl(
        {"Content": "One.", "URL": "u", "year": 1999}, {"x": "Two."}, {"text": " "}, "Four"
    )
    one, two, three, four, five = read("a.jsonl", rows + "{broken\n")
    assert (one.text, one.meta.place, one.meta.extra) == (
        "One.",
        "line 1",
        {"url": "u", "year": 1999},
    )
    assert [two.reason, three.reason, five.reason] == ["no_text", "empty", "invalid_json"]
    assert "line 2" in two.detail and "--text-column" in two.detail and "Two." in two.record
    assert four.text == "Four"
    assert read("a.jsonl", rows, text_column="x")[1].text == "Two."


def test_a_lone_object_with_a_list_is_one_document(read):
    (document,) = read("a.json", json.dumps({"body": PROSE, "tags": ["a", "b"]}))
    assert document.text == PROSE


def test_ids_follow_the_text_and_survive_a_run(read, tmp_path):
    first = read("a.jsonl", jsonl("x", "y", "y"))
    second = read("b.jsonl", jsonl("y", "z"))
    assert len({document.id for document in first}) == 3
    assert first[1].id == second[0].id
    with open_run(tmp_path / "run", "clean", {}, kind="document") as run:
        for document in first:
            run.keep(document)
    assert list(read_documents(tmp_path / "run")) == first
    assert list(read_documents(tmp_path / "run/data.jsonl")) == first


def test_a_table_is_cut_into_pieces_that_each_have_the_header(read):
    rows = "".join(f"lid {n};a|b;007\n" for n in range(300))
    pieces = read("a.csv", "Spare parts\n\npart;content;code\n" + rows)
    assert len(pieces) > 2
    for piece in pieces:
        assert piece.text.startswith("# Spare parts\n\n| part | content | code |\n| --- |")
    assert sum(piece.text.count(r"| a\|b | 007 |") for piece in pieces) == 300


def test_a_table_with_a_text_column_gives_a_document_a_row(read):
    (document,) = read("a.csv", 'title,Text\nKettle,"It boils,\nthen stops."\n')
    assert (document.text, document.meta.extra) == ("It boils,\nthen stops.", {"title": "Kettle"})
    (rejection,) = read("a.csv", "a,b\n1,2\n", text_column="c")
    assert "among: a, b" in rejection.detail


def test_tables_as_sentences():
    rows = [["part", "price.usd", ""], ["{lid}", "4", "new"], ["cord", "", ""]]
    assert table_as_text(rows, "sentences") == (
        "The part is {lid}; the price.usd is 4; the column 3 is new.\nThe part is cord."
    )
    assert table_as_text([["名称", "价格"], ["壶盖", "4"]], "both").endswith(
        "|\n\n名称是壶盖，价格是4。"
    )
    assert table_as_text(rows[:2], "sentences", "{Part}: {price.usd} {{x}}") == "{lid}: 4 {x}"
    with pytest.raises(SynthError, match="Did you mean 'part'"):
        table_as_text(rows, "sentences", "{prt}")


def test_html_keeps_the_main_text_and_its_structure(read):
    (document,) = read("a.html", PAGE)
    assert document.meta.extra["title"] == "Kettle | Acme"
    for part in ["## Care\n\nRinse the filter.", "1. Unplug it.\n2. Wait.", "| lid | 4 |"]:
        assert part in document.text
    assert "```\n# descale\n  run()\n```" in document.text
    assert "Shop" not in document.text and "rights" not in document.text
    short = "<title>Tea</title><h1>Tea</h1><p>Steep it.</p><h2>Milk</h2><p>None.</p>"
    assert read("c.html", short)[0].text == "# Tea\n\nSteep it.\n\n## Milk\n\nNone."
    assert read("b.htm", f"<p>{PROSE}</p>")[0].text == PROSE.strip()


def test_the_gbk_page(data):
    (document,) = read_documents(data / "html/zh/archive.org*")
    assert "\n一个约定，信守15年，感人至深" in document.text


def warc_record(url, status, body):
    http = f"HTTP/1.1 {status} X\r\nContent-Type: text/html\r\n\r\n{body}"
    return (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\n"
        "Content-Type: application/http; msgtype=response\r\n"
        f"Content-Length: {len(http)}\r\n\r\n{http}\r\n\r\n"
    )


def test_warc_pages_show_their_url_before_extraction(read, tmp_path):
    archive = warc_record("http://a.test/", 200, PAGE) + warc_record("http://b.test/", 404, PAGE)
    page, missing = read("a.warc", archive)
    assert "## Care" in page.text and missing.reason == "http_error"
    unread = next(scan_documents(tmp_path / "a.warc"))
    assert unread.meta.extra["url"] == "http://a.test/"
    assert pickle.loads(pickle.dumps(unread)).read() == page
    whole = warc_record("http://a.test/", 200, PAGE)
    kept, cut = read("cut.warc", whole + whole[:-300])
    assert (kept.text, cut.reason) == (page.text, "unreadable")


def test_common_crawl(data):
    page, text = read_documents(data / "warc")
    assert page.meta.extra["url"] == text.meta.extra["url"]
    assert "## Historia\n" in page.text and "Escopete ye un municipio" in text.text


def test_word_files(tmp_path):
    file = docx.Document()
    file.add_heading("水壶", 1)
    file.add_paragraph("Unplug it.", style="List Bullet")
    table = file.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0))
    for (row, column), text in {(0, 0): "a", (0, 1): "b", (1, 0): "c", (2, 1): "d"}.items():
        table.cell(row, column).text = text
    file.add_paragraph("The end.")
    file.save(tmp_path / "a.docx")
    (document,) = read_documents(tmp_path)
    assert document.text == (
        "# 水壶\n\n- Unplug it.\n\n| a | b |\n| --- | --- |\n| c |  |\n| c | d |\n\nThe end."
    )


NOISE = bytes(range(256)) * 40
LOCKED = b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le")
BAD_FILES = {
    **{f"a.{suffix}": (NOISE, "unreadable") for suffix in ["txt", "bin", "pdf", "docx", "xlsx"]},
    **{
        f"a.{suffix}": (NOISE, "unreadable")
        for suffix in ["html", "csv", "jsonl", "parquet", "warc"]
    },
    "cut.txt.gz": (gzip.compress(PROSE.encode())[:-20], "unreadable"),
    "locked.docx": (LOCKED, "encrypted"),
    "bomb.html.gz": (gzip.compress(b" " * 2_000_000), "too_large"),
    "empty.pdf": (b"", "empty"),
    "empty.csv": (b"", "empty"),
    "empty.jsonl": (b"\n", "empty"),
    "a.rtf": (b"{\\rtf1 Hello}", "unsupported_format"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_one_rejection(read, name):
    content, reason = BAD_FILES[name]
    (rejection,) = read(name, content, max_document_mb=1)
    assert (rejection.stage, rejection.reason) == ("read", reason)
    assert name in rejection.detail


def test_only_rich_formats_need_the_extra(read, monkeypatch):
    for module in ("trafilatura", "pypdfium2", "docx", "fastwarc"):
        monkeypatch.setitem(sys.modules, module, None)
    assert read("a.txt", "Plain.")[0].text == "Plain."
    with pytest.raises(SynthError, match="'clean' extra"):
        read("a.html", PAGE)


def test_each_file_decides_its_kind_of_record(tmp_path):
    (tmp_path / "a.jsonl").write_text(jsonl({"instruction": "Hi", "output": "Yo", "text": "Hi Yo"}))
    (tmp_path / "b.jsonl").write_text(jsonl({"text": "A story.", "prompt": "Write."}))
    (tmp_path / "c.csv").write_text("Question,Answer\nWhy?,Because.\n")
    (tmp_path / "d.txt").write_text("Notes.")
    assert list(map(type, read_records(tmp_path))) == [Example, Document, Example, Document]
    with pytest.raises(SynthError, match="Typo"):
        list(read_records(tmp_path, {"output": "Typo"}))
