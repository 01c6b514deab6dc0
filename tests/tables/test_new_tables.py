import csv
import datetime
import io
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from mock_server import last

from synth.io.tables.sheet import read_sheet
from synth.io.tables.table_writer import HEADER, is_formula, patch_csv

LINK = '=HYPERLINK("x")'


@pytest.mark.parametrize(
    "text", [LINK, "@SUM(A1)", "+cmd|'x'!A0", "-2+3+cmd", " =1", "\t=1", "-A1"]
)
def test_formulas(text):
    assert is_formula(text)


@pytest.mark.parametrize("text", ["-12.5", "-1e-5", "+1 (555) 010-9999", "-", "-5%", "a=b", ""])
def test_not_formulas(text):
    assert not is_formula(text)


def test_a_csv_keeps_every_untouched_byte(table, serve, write, out):
    text = (
        '\ufeffStock list\r\n\r\ncode;"long id";note;day\r\n'
        '"007";12345678901234567890; a ;01/02/2024\r\n\r\n'
        '008;1.10;"two\r\nlines";\r\n009;-3;+44 20;2024-1-2'
    )
    table(serve(lambda _: "=1+1"), "impute", write("t.csv", text))
    assert (out / "table.csv").read_bytes() == text.replace('lines";', "lines\";'=1+1").encode()


def test_formulas_of_a_csv_stay_and_have_a_safe_copy(table, serve, write, out):
    printed = table(serve(lambda _: "-4"), "impute", write("t.csv", "a,b\n=1+1,5\n00x,\n"))
    assert (out / "table.csv").read_text() == "a,b\n=1+1,5\n00x,-4\n"
    cell = openpyxl.load_workbook(out / "table.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s") and "open table.xlsx" in printed


def test_text_from_other_formats_never_becomes_a_csv_formula(table, serve, tmp_path, out):
    source = tmp_path / "t.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"a": [LINK, "x"], "b": ["y", None]}), source)
    table(serve(lambda _: "z"), "impute", source)
    assert read_sheet(out / "table.xlsx").rows == {2: [LINK, "y"], 3: ["x", "z"]}
    assert not (out / "table.csv").exists()


def test_a_table_that_no_worksheet_holds_is_whole_in_a_csv(table, serve, tmp_path, out):
    source, long = tmp_path / "t.parquet", "ab " * 11_000 + "c"
    columns = {"a": [LINK, "x", long], "b": ["y", None, "y"]}
    pyarrow.parquet.write_table(pyarrow.table(columns), source)
    table(serve(lambda _: "z"), "impute", source)
    assert read_sheet(out / "table.csv").rows[4] == [long, "y"]


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write_column("A1", ["note", "hello"])
        sheet = book.add_worksheet("Stock")
        sheet.write("B1", "Stock list")
        sheet.write_row("B3", ["code", "label", "count", "day", "twice"])
        for line, code in enumerate([7, 8, 9], 4):
            sheet.write(f"B{line}", code, book.add_format({"num_format": "000"}))
            day = datetime.date(2024, 1, code)
            sheet.write(f"E{line}", day, book.add_format({"num_format": "d mmm"}))
        sheet.write_string("C4", LINK)
        sheet.write_string("C6", "12345678901234567890")
        sheet.write_column("D4", [3, 4])
        sheet.write_formula("F4", "=D4*2", None, 6)
        sheet.write_formula("F5", "=D5*2", None, 8)
        sheet.write_formula("F6", "=NA()", None, "#N/A")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Stock!$D$4:$D$6"})
        sheet.insert_chart("J2", chart)
    return tmp_path / "t.xlsx"


def test_a_workbook_changes_in_the_filled_cells_alone(table, serve, workbook, out):
    server = serve(lambda body: "=2+2" if "its label" in last(body) else "5")
    assert "Name one with --sheet" in table(server, "impute", workbook, status=2)
    assert "their formulas: 1 (F6)" in table(server, "impute", workbook, "--sheet", "stock")
    sheet = openpyxl.load_workbook(out / "table.xlsx")["Stock"]
    seen = {name: (sheet[name].value, sheet[name].data_type) for name in ("C4", "C5", "D6", "F4")}
    assert seen == {"C4": (LINK, "s"), "C5": ("=2+2", "s"), "D6": (5, "n"), "F4": ("=D4*2", "f")}
    assert sheet["B5"].number_format == "000"
    assert read_sheet(out / "table.xlsx", "Stock").rows[4] == read_sheet(workbook, "Stock").rows[4]
    with zipfile.ZipFile(workbook) as old, zipfile.ZipFile(out / "table.xlsx") as new:
        changed = {name for name in old.namelist() if old.read(name) != new.read(name)}
    assert changed == {"xl/workbook.xml", "xl/worksheets/sheet2.xml"}


def test_errors_adds_a_column_to_a_workbook(table, serve, workbook, out):
    server = serve(lambda body: "Yes" if '"9"' in last(body) else "No")
    table(server, "errors", workbook, "--sheet", "Stock")
    sheet = openpyxl.load_workbook(out / "table.xlsx")["Stock"]
    assert [cell.value for cell in sheet["G"]] == [
        None,
        None,
        "suspect_columns",
        None,
        None,
        "code",
    ]


def test_matches_from_a_workbook_are_text(table, serve, workbook, write, out):
    right = write("r.csv", "a,b\nhyperlink,007\n")
    table(serve(lambda _: "Yes"), "match", workbook, right, "--sheet", "Stock")
    row = openpyxl.load_workbook(out / "table.xlsx").active[2]
    assert {LINK, "007"} < {cell.value for cell in row}
    assert {cell.data_type for cell in row} == {"s"}


@given(
    st.lists(st.text('ab0 ,"\n中', max_size=5), min_size=1, max_size=6),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_patching_keeps_any_cell(tmp_path_factory, texts, ending, quoting):
    rows = [["key", "two\nlines", "c"], *(["k", text, "z"] for text in texts)]
    written, folder = io.StringIO(), tmp_path_factory.mktemp("csv")
    csv.writer(written, lineterminator=ending, quoting=quoting).writerows(rows)
    (folder / "in.csv").write_bytes(written.getvalue().encode("utf-8-sig"))
    sheet = read_sheet(folder / "in.csv")
    edits = {line: {3: "new"} for line in [HEADER, *sheet.rows]}
    patch_csv(sheet.path, sheet.delimiter, sheet.rows, edits, folder / "out.csv")
    with (folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [[*row, "new"] for row in rows]
