"""Encodings, JSON layouts and tables."""

import csv
import datetime
import gzip
import json
from unittest.mock import patch

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from synth.core.errors import SynthError
from synth.io.sources import json_values
from synth.io.sources.rows import Row, read_rows
from synth.io.tables.table_reader import read_tables
from synth.io.text import read_text

ROWS = [
    {"question": "如何申请退货？", "answer": "在订单页点击退货"},
    {"question": "b", "answer": "007"},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


@pytest.fixture
def read(tmp_path):
    def rows(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(read_rows(tmp_path / name))

    return rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gbk"])
@pytest.mark.parametrize("suffix", ["", ".gz", ".zst"])
def test_encodings_after_megabytes_of_ascii(tmp_path, encoding, suffix):
    text = "plain words\n" * 100_000 + "如何申请退货？在订单页点击退货。\n"
    path = tmp_path / f"a.txt{suffix}"
    with xopen(path, "wb", threads=0) as file:
        file.write(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize("bad", [b"\xff", "退".encode()[:2]])
def test_one_damaged_byte_spoils_one_row(read, bad):
    line = LINES[0]
    good = f"{line}\n".encode() * 20
    rows = read("a.jsonl", good + b'{"question": "' + bad + b'"}\n' + good)
    assert [row.data for row in rows if isinstance(row, Row)] == [json.loads(line)] * 40
    assert "line 21" in rows[20].detail


@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(LINES),
        ",\n".join(LINES),
        "\n\ufeff".join(LINES),
        json.dumps(ROWS),
        "```json\n" + json.dumps(ROWS, indent=2) + "\n```\n",
        "".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps({"tags": ["a"], "data": ROWS}, indent=1),
        '{"seeds": [\n' + ",\n".join(LINES) + "\n]}",
    ],
)
@pytest.mark.parametrize("name", ["a.json", "a.JSONL"])
def test_json_layouts(read, name, text):
    assert [row.data for row in read(name, text)] == ROWS


texts = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from('"\\\n]'))
values = st.recursive(texts | st.integers() | st.booleans(), st.lists, max_leaves=4)


@given(st.lists(st.dictionaries(texts, values), min_size=2, max_size=4), st.integers(1, 40))
@pytest.mark.slow
def test_an_array_streams_across_any_block_boundary(tmp_path_factory, rows, block):
    path = tmp_path_factory.getbasetemp() / "stream.json"
    path.write_text(json.dumps(rows, indent=1))
    with patch.object(json_values, "_BLOCK", block):
        found = list(json_values.json_texts(path))
    assert [json.loads(text) for _, text in found] == rows
    starts = [n for n, line in enumerate(path.read_text().split("\n"), 1) if line[:2] == " {"]
    assert [line for line, _ in found] == starts


def test_a_bad_line_is_rejected_with_its_place_and_text(read):
    bad, surrogate, good = read("a.jsonl", '{"a": 1\n{"a": "\\ud83d"}\n{"a": NaN}')
    assert (bad.stage, bad.reason, bad.record) == ("read", "invalid_json", '{"a": 1')
    assert "a.jsonl, line 1" in bad.detail
    assert (surrogate.reason, good.place) == ("invalid_json", "line 3")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.json", '[\n{"a": 1},\n', "line 3.*ends too soon"),
        ("a.json", '[\n{"a": 1},\n{"a" 2},\n{"a": "long enough to tell"}]', "line 3"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.jsonl.gz", gzip.compress(b"{}\n" * 999)[:-9], "cannot be read"),
        ("a.jsonl.zst", b"not compressed", "cannot be read"),
        ("a.csv", 'q,a\n1,"open\n2,b\n', "line 2, opens a quotation"),
        ("a.csv", bytes(range(256)), "not a text file"),
        ("a.xlsx", "q,a", "spreadsheet"),
        ("a.parquet", "q,a", "Parquet"),
        ("a.pdf", "", "not a file of rows"),
    ],
)
def test_unreadable_files(read, name, content, said):
    with pytest.raises(SynthError, match=said):
        read(name, content)


def test_a_value_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(json_values, "MAX_VALUE_CHARS", 100)
    assert len(read("a.json", json.dumps(ROWS * 9, ensure_ascii=False))) == 18
    for indent in (None, 1):
        with pytest.raises(SynthError, match="over 100 characters"):
            read("a.json", json.dumps({"data": ROWS * 9}, indent=indent))


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", ", "])
@pytest.mark.parametrize("above", ["", "Returns, 2024\n\n", "sep=;\n"])
def test_delimiters_and_titles(read, delimiter, above):
    lines = [ROWS[0], ROWS[0].values(), ["", ""], ROWS[0], ROWS[1].values()]
    text = above + "\r\n".join(delimiter.join(cells) for cells in lines)
    assert [row.data for row in read("a.csv", text)] == ROWS


def test_typed_tables(read):
    lone = read("a.csv", "instruction\nAdd 1, 2, and 3\nSay hi, politely\n")
    assert [row.data["instruction"] for row in lone] == ["Add 1, 2, and 3", "Say hi, politely"]
    quoted, ragged, short = read("a.csv", 'prompt,answer\n"Hola" means?,hi\na,b,c\nd\n')
    assert quoted.data == {"prompt": '"Hola" means?', "answer": "hi"}
    assert (ragged.record, short.data) == ("a,b,c", {"prompt": "d", "answer": ""})
    assert list(read("a.csv", ",q,q\n0,a,b\n")[0].data) == ["column 1", "q", "q 3"]


cells = st.text(st.sampled_from('ab 0,;|\t"\n中`')).filter(str.strip)


@given(st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=5))
def test_cells_keep_their_exact_text(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["x", "y", "z"], *rows])
    table = next(read_tables(path))
    assert (table.header, [cells for _, cells in table.rows]) == (["x", "y", "z"], rows)


def test_spreadsheets(tmp_path):
    book = openpyxl.Workbook()
    day = datetime.datetime(2024, 2, 1)
    for row in [], [None, "Orders"], [None, *"abcde"], [None, "007", 13800138000, 1e-7, day, True]:
        book.active.append(row)
    book.create_sheet("empty")
    book.create_sheet("hidden").append(["secret"])
    book["hidden"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    found = [(t.name, t.title, t.header, list(t.rows)) for t in read_tables(tmp_path / "a.xlsx")]
    cells = ["007", "13800138000", "0.0000001", "2024-02-01", "true"]
    assert found == [("Sheet", "Orders", list("abcde"), [(4, cells)])]


def test_parquet(tmp_path):
    rows = [{"n": 2**62 + 1, "list": ["a"]}, {"n": None, "list": []}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert [row.data for row in read_rows(tmp_path / "a.parquet")] == rows
    table = next(read_tables(tmp_path / "a.parquet"))
    assert list(table.rows) == [(1, [str(2**62 + 1), '["a"]']), (2, ["", "[]"])]
