import datetime
import pydoc

import datasets
import numpy as np
import pandas as pd
import pyarrow
import pytest

import synth
from synth.app.commands import COMMANDS

ROWS = [
    {"question": "Why is the sky blue?", "answer": "Light scatters.", "team": "a", "stars": 4},
    {"question": "法国的首都是哪里？", "answer": "巴黎。", "team": None, "stars": 5},
]
CITIES = pd.DataFrame({"city": ["Oslo", "Lima", "Oslo"], "land": ["Norway", "Peru", None]})


@pytest.mark.parametrize(
    "make", [list, pd.DataFrame, datasets.Dataset.from_list, pyarrow.Table.from_pylist]
)
def test_rows_go_in_and_come_out_with_their_columns(tmp_path, make):
    run = synth.dedup(make(ROWS), out=tmp_path)
    frame = run.to_pandas()
    assert list(frame.columns) == ["id", "messages", "team", "stars", "meta"]
    assert (list(frame.stars), frame.team[0], pd.isna(frame.team[1])) == ([4, 5], "a", True)
    assert frame.messages[1][1] == {"role": "assistant", "content": "巴黎。"}
    assert run.to_dataset()["stars"][:] == [4, 5]
    assert frame.meta[0]["source"] == "<source>"


@pytest.mark.parametrize("way", ["to_pandas", "to_dataset"])
def test_a_runs_table_is_read_back_as_the_same_records(tmp_path, way):
    def called(name, **arguments):
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        turns = [{"role": "user", "content": name}, {"role": "assistant", "tool_calls": [call]}]
        return {"messages": turns, "tools": [{"name": name}]}

    rows = [called("sky", city="Oslo"), called("sum", terms=[1, 2]), *ROWS[:1]]
    first = synth.dedup(rows, out=tmp_path / "a")
    second = synth.dedup(getattr(first, way)(), out=tmp_path / "b")
    assert list(second.records()) == list(first.records())


def test_documents_keep_a_column_that_was_added_to_their_table(tmp_path):
    texts = pd.DataFrame({"text": ["The ferry leaves at eight, and dogs may come on board."]})
    frame = synth.clean(texts.assign(day=pd.Timestamp("2030-01-02")), out=tmp_path).to_pandas()
    (document,) = synth.read_documents(frame.assign(shelf=np.int64(3)))
    assert (document.id, document.meta.extra["shelf"]) == (frame.id[0], 3)
    assert document.meta.extra["day"].startswith("2030-01-02")


def test_columns_that_arrow_would_alter_become_json(tmp_path):
    odd = [{"x": {"a": 1}, "y": 1}, {"x": {"b": datetime.date(2030, 1, 2)}, "y": "one"}]
    rows = [row | more for row, more in zip(ROWS, odd, strict=True)]
    dataset = synth.dedup(rows, out=tmp_path).to_dataset()
    assert (dataset[0]["x"], dataset["y"][:]) == ('{"a":1}', ["1", "one"])


def test_a_rerun_on_equal_rows_is_free_and_on_others_is_refused(tmp_path, serve):
    server = serve(lambda _: "Fine.")
    options = {"model": synth.Model(base_url=server.url), "out": tmp_path}
    for _ in range(2):
        assert synth.generate("respond", seeds=pd.DataFrame(ROWS), **options).kept == 2
    assert len(server.requests) == 2
    with pytest.raises(synth.SynthError, match="--update"):
        synth.generate("respond", seeds=pd.DataFrame(ROWS[:1]), **options)


def test_the_other_commands_take_frames_too(tmp_path, serve):
    frame, model = pd.DataFrame(ROWS), synth.Model(base_url=serve(lambda _: "Yes").url)
    (tmp_path / "r.yaml").write_text("steps: [{command: mix}, {command: dedup}]")
    out = iter(tmp_path / str(n) for n in range(99))
    runs = [
        synth.filter(frame, decontaminate=[ROWS[0]], out=next(out)),
        synth.mix([frame, [synth.Example.of("Hello?", "Hi.")]], n=2, out=next(out)),
        synth.split(frame, never_empty=True, out=next(out)),
        synth.evaluate(frame, model=model, out=next(out)),
        synth.run(tmp_path / "r.yaml", input=frame, out=next(out)),
    ]
    assert [run.kept for run in runs] == [1, 2, 2, 2, 2]
    assert synth.export(frame, format="alpaca", out=tmp_path / "a.json").kept == 2
    assert synth.table_serialize(CITIES, out=next(out)).kept
    filled = synth.table_impute(
        CITIES, model=synth.Model(base_url=serve(lambda _: "Norway").url), out=next(out)
    )
    assert list(pd.read_csv(filled.path / "table.csv").land) == ["Norway", "Peru", "Norway"]
    assert synth.table_match(CITIES, CITIES.copy(), model=model, out=next(out)).kept
    assert "Oslo" in str(synth.table_sql(CITIES, dry_run=True, out=next(out)))


def test_a_dataset_of_several_splits_is_refused(tmp_path):
    splits = datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS))
    with pytest.raises(synth.SynthError, match="has the splits train"):
        synth.dedup(splits, out=tmp_path)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_reads_cleanly(name):
    text = pydoc.render_doc(getattr(synth, COMMANDS[name].function))
    assert "Args:" in text
    assert not any(noise in text for noise in ("Annotated", "FieldInfo", "typing."))
