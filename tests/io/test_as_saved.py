"""Files of rows as people and their tools save them."""

import gzip
import json

import openpyxl
import pytest

import synth
from synth.core.errors import InputChanged, SynthError
from synth.core.input_log import input_notes, logging_inputs
from synth.io import text as text_files
from synth.io.sources.paths import fingerprint
from synth.io.tables import delimited

PAIRS = [("Name a tree.", "Ash"), ("Name a bird.", "Wren")]
ROWS = [{"instruction": question, "output": answer} for question, answer in PAIRS]


@pytest.fixture
def read(tmp_path):
    def pairs(name, content=None):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with logging_inputs():
            found = list(synth.read_examples(tmp_path / name))
            pairs.notes = "\n".join(input_notes())
        return [(x.prompt, x.answer) if isinstance(x, synth.Example) else x.reason for x in found]

    return pairs


@pytest.mark.parametrize(
    "whole",
    [
        {name: {str(n): row[name] for n, row in enumerate(ROWS)} for name in ROWS[0]},
        {name: [row[name] for row in ROWS] for name in ROWS[0]},
        {str(n): row for n, row in enumerate(ROWS)},
        {"columns": list(ROWS[0]), "index": [0, 1], "data": PAIRS},
    ],
)
def test_each_way_that_pandas_saves_json(read, whole):
    assert read("frame.json", json.dumps(whole, indent=1)) == PAIRS


@pytest.mark.parametrize("first", ["data", "train"])
def test_a_second_split_is_named(read, first):
    assert read("sets.json", json.dumps({first: ROWS, "test": ROWS[:1]})) == PAIRS
    assert "'test' in" in read.notes


@pytest.mark.parametrize(
    "content",
    [
        "Q: Name a tree.\nA: Ash\n\nQ: Name a bird.\nA: Wren\n",
        "FAQ\n\n1. Question: Name a tree.\nAnswer:\nAsh\n2. Question: Name a bird.\nAnswer: Wren",
        "问：Name a tree.\n答：Ash\n问：Name a bird.\n答：Wren",
        "".join(json.dumps(row) + "\n" for row in ROWS),
        "instruction\toutput\r\nName a tree.\tAsh\r\nName a bird.\tWren\r\n".encode("utf-16"),
        "Question,Answer\nName a tree.,Ash\nName a bird.,Wren\n",
    ],
)
def test_a_text_file_is_read_by_what_it_holds(read, content):
    assert read("rows.txt", content) == PAIRS


def test_plain_lines_stay_instructions_and_a_transcript_is_refused(read):
    lines = ["Question: is it wet?", "Answer, in a word, what rain is."]
    assert read("lines.txt", "\n".join(lines)) == [(line, "") for line in lines]
    with pytest.raises(SynthError, match="line 1, starts a transcript"):
        read("chat.txt", "User: Hi\nAssistant: Hello\nUser: Bye\nAssistant: Bye")


@pytest.mark.parametrize(
    "row", ["The app stops.,Update it.,problem,user", "crash,update,problem,user"]
)
def test_data_that_spells_a_columns_name_is_no_header(read, row):
    rows = ["question,Agent said,kind,by", "Where?,Here.,status,mail", row, "Card?,Yes.,bill,mail"]
    assert len(read("tickets.csv", "\n".join(rows))) == 3
    assert "Agent said" in read.notes


def test_a_lone_quotation_mark_swallows_no_rows(read):
    answers = ['"Go"', '"', "Nile", '12"', "Red"]
    content = "instruction\toutput\n" + "".join(f"Q{n}\t{x}\n" for n, x in enumerate(answers))
    assert [answer for _, answer in read("typed.tsv", content)] == answers
    assert read("quoted.tsv", 'instruction\toutput\nQ\t"one\ntwo"\n') == [("Q", "one\ntwo")]
    read("typed.csv", content.replace("\t", ","))
    assert "each look like a row" in read.notes


def test_a_cut_character_spoils_only_its_row(read):
    line = json.dumps(
        {"instruction": "水有多深？", "output": "三米。"}, ensure_ascii=False
    ).encode()
    found = read("cut.jsonl", b"\n".join([line[:21], line, line]))
    assert found == ["invalid_json", *[("水有多深？", "三米。")] * 2]


@pytest.mark.parametrize(
    ("encoding", "answer"),
    [
        ("euc-kr", "우체국은 토요일에 문을 닫습니다. 편지는 월요일에 보내세요."),
        ("cp1251", "Почта по субботам закрыта. Отправьте письмо в понедельник."),
        ("euc-jp", "郵便局は土曜日には閉まっています。月曜日に送ってください。"),
    ],
)
def test_other_encodings_are_read_and_named(read, encoding, answer):
    assert read("a.csv", f"instruction,output\nQ,{answer}\n".encode(encoding)) == [("Q", answer)]
    assert "guessed encoding" in read.notes


def test_a_merged_cell_fills_its_rows(read, tmp_path):
    book = openpyxl.Workbook()
    for place, value in {"B2": "question", "C2": "answer", "B3": "Q", "C3": "A", "B4": "R"}.items():
        book.active[place] = value
    book.active.merge_cells("C3:C5")
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(tmp_path / "merged.xlsx")
    assert read("merged.xlsx") == [("Q", "A"), ("R", "A")]
    assert "'Old' in" in read.notes


def test_a_stray_far_cell_is_refused_by_its_name(read, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["AB900000"] = "question", "x"
    book.save(tmp_path / "stray.xlsx")
    with pytest.raises(SynthError, match="reaches AB900000"):
        read("stray.xlsx")


@pytest.mark.parametrize(
    ("name", "row"),
    [("a.csv.gz", "x" * 2000), ("a.txt.gz", "x" * 2000), ("a.csv.gz", '"' + "x\n" * 999)],
)
def test_a_row_past_the_limit_is_refused(read, monkeypatch, name, row):
    for module in (text_files, delimited):
        monkeypatch.setattr(module, "MAX_LINE_CHARS", 1000)
    with pytest.raises(SynthError, match="line 2, starts a row of over 1,000 characters"):
        read(name, gzip.compress(f"question\n{row}".encode()))


def test_a_file_that_changes_stops_the_reading(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"prompt": "Name an old thing."}\n' * 50_000)
    rows = synth.read_examples(path)
    seen = {next(rows).prompt}
    path.write_text('{"prompt": "Say something newer."}\n' * 50_000)
    with pytest.raises(InputChanged, match=r"rows\.jsonl changed"):
        seen.update(row.prompt for row in rows)
    assert seen == {"Name an old thing."}


def test_a_document_that_changes_after_its_hash_is_no_mere_rejection(tmp_path):
    (path := tmp_path / "a.md").write_text("One text.")
    with logging_inputs(), pytest.raises(InputChanged):
        fingerprint(path)
        path.write_text("Another text.")
        list(synth.read_documents(path))
