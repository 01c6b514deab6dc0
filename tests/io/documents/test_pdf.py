import socket
from pathlib import Path

import pytest

from synth.io.documents import ocr
from synth.io.documents.document_reader import Reading, read_documents
from synth.text.pages import move_pages, pages_of, place_of

SCAN = "q 600 0 0 780 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID FF> EI Q"


def at(x, y, text, size=10):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


@pytest.fixture
def read_pdf(tmp_path):
    def read(*pages, trailer="", **options):
        kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
        objects = [
            "<</Type/Catalog/Pages 2 0 R>>",
            f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        ]
        for page in pages:
            objects += [
                f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
                "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Courier>>>>>>>>",
                f"<</Length {len(page)}>>stream\n{page}\nendstream",
            ]
        body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
        path = Path(tmp_path, "made.pdf")
        path.write_text(f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF")
        (found,) = read_documents(path, Reading(**options))
        return found

    return read


def test_running_lines_go_and_spans_map_to_pages(read_pdf):
    bodies = ["Fill the kettle.", "Press the switch.", "Pour with care."]
    document = read_pdf(
        *(
            at(72, 760, "Acme Ltd")
            + at(72, 700, f"Step {n}", 16)
            + at(72, 670, body)
            + at(72, 30, f"Kettle manual, sheet {n + 6}")
            for n, body in enumerate(bodies, 1)
        )
    )
    assert document.text == "\n\n".join(f"# Step {n}\n\n{x}" for n, x in enumerate(bodies, 1))
    start = document.text.index("Press")
    assert pages_of(document, start, start + 5) == (2, 2)
    assert place_of(document, 0, start + 5) == f"pages 1-2, chars 0-{start + 5}"

    old, document.text = document.text, document.text.replace("Fill the kettle.\n\n", "")
    move_pages(document, old)
    start = document.text.index("Pour")
    assert pages_of(document, start, start + 4) == (3, 3)


def test_a_rating_in_a_running_line_stays_once(read_pdf):
    pages = [
        at(72, 760, "Kettle, 2 kW") + at(72, 700, "Fill it.") + at(72, 30, f"For {volts} V", 6)
        for volts in (110, 120, 230)
    ]
    text = read_pdf(*pages).text
    assert [text.count(rating) for rating in ("2 kW", "110 V", "120 V", "230 V")] == [1] * 4


def test_rows_of_numbers_at_a_page_edge_stay(read_pdf):
    pages = [
        at(72, 760, f"Lot {7 * n * n} weighs {n * 5} kg") + at(72, 700, "x") for n in (1, 2, 3)
    ]
    assert read_pdf(*pages).text.count("weighs") == 3


def test_columns_drawn_row_by_row_are_read_one_by_one(read_pdf):
    left = [f"left column text in line {n}" for n in range(6)]
    right = [f"right column text in row {n}" for n in range(6)]
    rows = [at(72, 600 - 12 * n, left[n]) + at(300, 600 - 12 * n, right[n]) for n in range(6)]
    document = read_pdf("".join(rows) + at(200, 640, "Two columns", 18))
    assert document.text == "# Two columns\n\n" + " ".join(left + right)


def test_a_ruled_table_keeps_its_header_over_the_page(read_pdf):
    grid = "72 500 100 30 re 172 500 100 30 re 72 470 100 30 re 172 470 100 30 re S\n"
    first = at(75, 510, "part") + at(175, 510, "price")
    first += at(75, 488, "spare") + at(175, 488, "4") + at(75, 476, "lid")
    second = at(75, 510, "cord") + at(175, 510, "6") + at(75, 480, "base") + at(175, 480, "9")
    header = "| part | price |\n| --- | --- |\n"
    expected = f"{header}| spare lid | 4 |\n\n{header}| cord | 6 |\n| base | 9 |"
    assert read_pdf(grid + first, grid + second).text == expected


def test_a_password_is_named_as_the_cause(read_pdf):
    key = "<" + "ab" * 32 + ">"
    lock = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O{key}/U{key}>>"
    assert read_pdf(at(72, 600, "secret"), trailer=lock).reason == "encrypted"


def test_scans_without_the_extra(read_pdf, monkeypatch):
    monkeypatch.setattr(ocr, "installed", lambda: False)
    rejection = read_pdf(SCAN)
    assert rejection.reason == "needs_ocr"
    assert 'pip install ".[ocr]"' in rejection.detail
    mixed = read_pdf(SCAN, at(72, 600, "Typed text."))
    assert (mixed.text, mixed.meta.extra["unread_pages"]) == ("Typed text.", [1])
    assert pages_of(mixed, 0, 5) == (2, 2)


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("en_three_column_federal_register", "from Soekarno-Hatta International", "VerDate"),
        ("en_three_column_federal_register", "alert, and altitude disagree alert", "47700"),
        ("two_column_latex", "Nam feugiat lacus vel est.", "adip-"),
        (
            "zh_quarterly_report",
            "报告内容的真实、准确、完整，",
            "股份有限公司 2018 年第一季度报告全文",
        ),
        ("zh_tables_anhui_standard", "| 高速公路 | 六 | 2.1333 |", "173"),
        ("en_table_fbi_nics", "Alaska | 209 | 3,062", "\ufffd"),
    ],
)
def test_real_files(data, name, present, absent):
    (document,) = read_documents(data / f"documents/{name}.pdf")
    assert present in document.text
    assert absent not in document.text


@pytest.mark.model
def test_ocr_reads_a_scan_offline(data, monkeypatch):
    pytest.importorskip("rapidocr")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a download"))
    (document,) = read_documents(data / "documents/scanned_book_page.pdf")
    assert "stooping down so as the branches" in document.text
    assert document.meta.extra["ocr_pages"] == [1]


def test_note_marks_exponents_and_hyphens(read_pdf):
    def line(y, before, raised, after, size=10):
        mark = f"/F 6 Tf 4 Ts ({raised}) Tj /F {size} Tf 0 Ts"
        return f"BT /F {size} Tf 72 {y} Td ({before}) Tj {mark} ({after}) Tj ET\n"

    first = line(700, "The hut of 12 m", 2, " was put up by the club in the spring of")
    first += line(688, "the year 1902", 2, " and it has since been kept in repair for")
    first += line(90, "", 2, " Or the year after, by another account.", 8)
    second = at(72, 700, "those who climb, although the club has made only short-")
    second += at(72, 688, "lived plans for it, and nobody now takes much of an inter-")
    document = read_pdf(first, second + at(72, 676, "est in them."))
    assert document.text == (
        "The hut of 12 m^2 was put up by the club in the spring of the year 1902[^2] and it has "
        "since been kept in repair for those who climb, although the club has made only "
        "short-lived plans for it, and nobody now takes much of an interest in them.\n\n"
        "[^2]: Or the year after, by another account."
    )
