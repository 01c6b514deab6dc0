import itertools
import sqlite3
from contextlib import closing

import pytest
from mock_server import last
from scripted_model import rng_for, sentence

import synth
from synth.core.records import Reject
from synth.io.tables.database import Database

ENDLESS = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c)"


@pytest.fixture
def database(hotels, tmp_path):
    return Database([hotels], None, tmp_path / "copy.sqlite")


def writer(queries, answer="It is so."):
    queries = itertools.cycle(queries)

    def script(body):
        role = body["messages"][0]["content"]
        if "SELECT" in role:
            return next(queries)
        return answer if "|\n" in last(body) else sentence(rng_for(body))

    return script


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("DELETE FROM hotels", "forbidden_sql"),
        ("UPDATE hotels SET rooms = 0 RETURNING id", "forbidden_sql"),
        ("WITH x AS (SELECT 1) INSERT INTO hotels (id) SELECT * FROM x", "forbidden_sql"),
        ("CREATE TEMP TABLE t AS SELECT * FROM hotels", "forbidden_sql"),
        ("SELECT id FROM hotels; DROP TABLE hotels", "forbidden_sql"),
        ("ATTACH '{folder}/new.db' AS other", "forbidden_sql"),
        ("VACUUM INTO '{folder}/new.db'", "forbidden_sql"),
        ("PRAGMA database_list", "forbidden_sql"),
        ("SELECT file FROM pragma_database_list, hotels", "forbidden_sql"),
        ("SELECT load_extension('{folder}/new') FROM hotels", "forbidden_sql"),
        ("SELECT id FROM hotels ORDER BY RANDOM()", "forbidden_sql"),
        ("SELECT date('now'), id FROM hotels", "forbidden_sql"),
        ("SELECT CURRENT_DATE FROM hotels", "forbidden_sql"),
        (f"{ENDLESS} SELECT count(*) FROM c, hotels", "too_slow"),
        (f"{ENDLESS} SELECT x FROM c", "result_too_large"),
        ("SELECT length(zeroblob(900000000)) FROM hotels", "result_too_large"),
        (f"{ENDLESS} SELECT x, zeroblob(900000) || x FROM c ORDER BY 2", "result_too_large"),
        ("SELECT nmae FROM hotels", "invalid_sql"),
        ('SELECT "nmae" FROM hotels', "invalid_sql"),
        ("SELECT 42", "reads_no_table"),
        ("SELECT name FROM hotels WHERE city = 'Oslo'", "empty_result"),
        ("SELECT count(*), max(rooms) FROM hotels WHERE city = 'Oslo'", "empty_result"),
    ],
)
@pytest.mark.slow
def test_rejected_statements(database, tmp_path, sql, reason):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(Reject) as raised:
        database.run(sql.format(folder=tmp_path), max_rows=100, seconds=5)
    assert raised.value.reason == reason
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_the_clock_ends_a_query_of_few_slow_steps(database):
    slow = "instr(hex(zeroblob(400000 + x % 2)), hex(zeroblob(200000)) || 'x')"
    with pytest.raises(Reject) as raised:
        database.run(f"{ENDLESS} SELECT sum({slow}) FROM c", max_rows=1, seconds=0.2)
    assert "over --query-seconds" in raised.value.detail


def test_a_query_gives_its_result(database):
    sql = """SELECT "id", rooms / 10.0 AS tens FROM hotels WHERE name != 'a "b' AND rooms > 20;"""
    assert database.run(sql, 2, 5) == (["id", "tens"], [["001", 4.0], ["002", 11.2]])


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["12", " -3", "N/A"], [12, -3, None], ""),
        (["007", "12"], ["007", "12"], ""),
        (["12345678901234567890"], ["12345678901234567890"], ""),
        (["1,234.5", "2"], [1234.5, 2.0], "read as 1234.5"),
        (["1.234,5", "2,25"], [1234.5, 2.25], "read as 1234.5"),
        (["1,234", "5"], ["1,234", "5"], "makes the column text"),
        (["$5", "$6.50"], ["$5", "$6.50"], "makes the column text"),
        (["5", "6.5", "about 7"], ["5", "6.5", "about 7"], "'about 7' makes"),
        (["31/01/2024"], ["31/01/2024"], "Only dates like"),
        (["2024-01-31"], ["2024-01-31"], ""),
    ],
)
def test_column_types(write, tmp_path, cells, values, note):
    source = write("my order.csv", "group,Unit price\n" + "".join(f'x,"{x}"\n' for x in cells))
    database = Database([source], None, tmp_path / "copy.sqlite")
    (table,) = database.tables
    assert table.definition.startswith('CREATE TABLE my_order ("group" TEXT, "Unit price" ')
    assert [row[1] for row in table.sample] == values
    assert note in "".join(database.notes) and bool(note) == bool(database.notes)


def test_examples_are_verified_and_replayed(table, serve, hotels, out):
    good = ["SELECT name FROM hotels WHERE rooms > 50;", "SELECT count(*) FROM hotels"]
    queries = [
        f"Here it is:\n```sql\n{good[0]}\n```",
        "DROP TABLE hotels",
        good[0].lower(),
        good[1],
    ]
    server = serve(writer(queries))
    table(server, "sql", hotels, "--n", 2, "--concurrency", 1)
    run, sent, first = synth.Run(out), len(server.requests), (out / "data.jsonl").read_bytes()
    assert [example.answer for example in run.records()] == good
    assert run.manifest.counts.reasons == {"forbidden_sql": 1, "duplicate": 1}
    example = next(run.records())
    assert "rooms INTEGER);" in example.prompt and "Hotel Adler" in example.meta.extra["result"]
    with closing(sqlite3.connect(out / "database.sqlite")) as copy:
        assert copy.execute(example.answer).fetchall() == [("Hotel Adler",)]
    table(server, "sql", hotels, "--n", 2)
    assert (len(server.requests), (out / "data.jsonl").read_bytes()) == (sent, first)


def test_answers_in_words_rest_on_the_result(table, serve, hotels, out):
    queries = ["SELECT max(rooms) FROM hotels", "SELECT sum(rooms) / 3.0 FROM hotels"]
    table(serve(writer(queries, "About 51.33 rooms.")), "sql", hotels, "--n", 1, "--answer")
    run = synth.Run(out)
    (example,) = run.records()
    assert [turn.role for turn in example.messages] == ["user", "assistant"] * 2
    assert "| 51.33333333333 |" in example.messages[2].content
    assert run.manifest.counts.reasons == {"unsupported_number": 1}


def test_a_number_in_words_must_be_in_the_result_too(table, serve, hotels, out):
    queries = ["SELECT min(rooms * 0 + 3) FROM hotels", "SELECT min(rooms * 0 + 17) FROM hotels"]
    table(serve(writer(queries, "There are seventeen.")), "sql", hotels, "--n", 1, "--answer")
    assert synth.Run(out).manifest.counts.reasons == {"unsupported_number": 1}


def test_a_live_sqlite_database_in_chinese(table, serve, tmp_path, out):
    source = tmp_path / "shop #1.db"
    with closing(sqlite3.connect(source)) as live:
        live.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE 顾客 (编号 INTEGER PRIMARY KEY, 姓名, 照片);"
            "CREATE TABLE 订单 (顾客编号 REFERENCES 顾客, 金额); CREATE TABLE 空表 (备注);"
            "INSERT INTO 顾客 VALUES (1, '周晓岚', x'00ff'); INSERT INTO 订单 VALUES (1, 9.5);"
        )
        before = source.read_bytes()
        server = serve(writer(["SELECT * FROM 顾客 JOIN 订单 ON 编号 = 顾客编号"], "是周晓岚。"))
        table(server, "sql", source, "--n", 1, "--answer")
        assert source.read_bytes() == before
    (example,) = synth.Run(out).records()
    assert example.prompt.startswith("请写") and "| 周晓岚 |" in example.messages[2].content


def test_a_damaged_database(table, serve, write):
    source = write("x.db", "SQLite format 3\0" + "x" * 200)
    assert "cannot be read as a database" in table(serve(str), "sql", source, status=2)
