"""The smallest model is often wrong, so these check what must hold whatever it says."""

import json
import sqlite3
from contextlib import closing

import pytest

import synth
from synth.io.tables.sheet import read_sheet

pytestmark = pytest.mark.model
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(
    ("command", "options", "asked"),
    [
        ("errors", ["--column", "country"], 3),
        ("match", ["--candidates", 1, "--key", "id"], 5),
        ("schema", ["--column", "phone", "--explain", "--max-tokens", 12], 4),
    ],
)
def test_verdicts(cli, hotels, listings, out, command, options, asked):
    files = [hotels] if command == "errors" else [hotels, listings]
    words = ("--threshold", 0, "--model", SMALL, "--out", out)
    assert cli("table", command, *files, *options, *words)[0] == 0
    run = synth.Run(out)
    findings = [json.loads(line) for line in (out / "data.jsonl").read_bytes().splitlines()]
    assert findings and run.kept + run.rejected == asked
    assert all(0 < finding["confidence"] < 1 for finding in findings)
    assert all(bool(finding["reason"]) == ("--explain" in options) for finding in findings)


def test_impute(write, out):
    text = "code,item,unit\n01,flour,kg\n02,sugar,kg\n03,rice,kg\n04,brown rice,\n05,cane sugar,\n"
    source = write("t.csv", text)
    doubts = synth.table_impute(source, out=out, model=SMALL, threshold=1).manifest.counts.reasons
    run = synth.table_impute(source, out=out, model=SMALL, threshold=0)
    assert doubts.get("below_threshold") == run.kept
    rows = list(read_sheet(out / "table.csv").rows.values())
    assert run.kept and sum(bool(row[2]) for row in rows) == 3 + run.kept
    assert [row[0] for row in rows] == ["01", "02", "03", "04", "05"]


def test_sql(write, out):
    source = write("pets.csv", "name,kind,age\nrex,dog,4\ntom,cat,2\nbella,dog,7\n")
    model, budget = synth.Model(name=SMALL, max_tokens=48), synth.Budget(stall_after=120)
    run = synth.table_sql(source, n=1, out=out, model=model, budget=budget)
    (example,) = run.records()
    with closing(sqlite3.connect(out / "database.sqlite")) as copy:
        assert copy.execute(example.answer).fetchall()
