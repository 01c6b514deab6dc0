import io
import json
from itertools import count

import datasets
import pyarrow.parquet
import pytest
import yaml

import synth
from synth import Document, Example
from synth.core.records import Meta

ROWS = [
    {"prompt": f"Question {n}?", "output": "Yes.", "team": "a", "email": "x"} for n in range(20)
]


@pytest.fixture
def loaded(hub, tmp_path):
    """What `datasets` loads from the Hub's files: the rows of each split."""
    numbers = count()

    def load(subset=None):
        folder = tmp_path / f"hub{next(numbers)}"
        for name, content in hub.files.items():
            (folder / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "set" / name).write_bytes(content)
        splits = datasets.load_dataset(str(folder / "set"), subset, cache_dir=folder / "cache")
        return {name: split.to_list() for name, split in splits.items()}

    return load


def sizes(splits):
    return {name: len(rows) for name, rows in splits.items()}


def parquet(rows):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    return file.getvalue()


def card(text="Ours.\n", **header):
    return f"---\n{yaml.safe_dump(header)}---\n{text}".encode()


def test_a_split_run_goes_up_privately_with_only_the_chosen_labels(hub, cli, tmp_path, serve):
    (tmp_path / "asked.json").write_text(json.dumps(ROWS))
    model = synth.Model(base_url=serve(lambda _: "No.").url)
    made = synth.generate("respond", seeds=tmp_path / "asked.json", model=model, out=tmp_path / "a")
    split = synth.split(made, test=0.3, out=tmp_path / "b")
    options = ("--repo", "org/set", "--labels", "team", "lang", "--license", "MIT")
    status, said, _ = cli("publish", split.path, *options)
    assert (status, hub.private, hub.commits) == (0, True, 1)
    assert len(hub.rows("test")) == split.manifest.stats["test"] == 20 - len(hub.rows("train"))
    assert list(hub.rows("test")[0]) == ["id", "messages", "team", "lang"]
    assert "Left out, unless named in --labels: email" in said
    card = hub.files["README.md"].decode()
    for fact in ("license: mit", "split: test", "asked.json (20)", "respond (20)", "mock (20)"):
        assert fact in card
    assert str(tmp_path) not in card


def test_data_is_replaced_only_when_asked_and_an_edited_text_never(hub):
    synth.publish(ROWS[:5], test=ROWS[5:], repo="org/set")
    with pytest.raises(synth.SynthError, match="--update"):
        synth.publish(ROWS, repo="org/set")
    synth.publish(ROWS, repo="org/set", update=True)
    assert set(hub.files) == {"README.md", "data/train-00000-of-00001.parquet"}
    assert b"20 in train" in hub.files["README.md"]
    hub.files["README.md"] = b"Ours.\n"
    assert "has been edited" in str(synth.publish(ROWS[:2], repo="org/set", update=True))
    assert hub.files["README.md"].endswith(b"---\nOurs.\n") and len(hub.rows("train")) == 2


def test_nothing_goes_into_a_public_repository_unasked(hub):
    hub.private = False
    with pytest.raises(synth.SynthError, match="everyone can see it"):
        synth.publish(ROWS, repo="org/set")
    assert not hub.files
    assert "(public)" in str(synth.publish(ROWS, repo="org/set", public=True))


def test_mistakes_and_a_dry_run_send_nothing(hub, monkeypatch):
    assert "20 in train" in str(synth.publish(ROWS, repo="org/set", dry_run=True))
    with pytest.raises(synth.SynthError, match="Did you mean 'team'"):
        synth.publish(ROWS, repo="org/set", labels="teem")
    with pytest.raises(synth.SynthError, match="row 21"):
        synth.publish([*ROWS, {"prompt": {"a": {"b": 1}}}], repo="org/set")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(synth.SynthError, match="HF_TOKEN") as error:
        synth.publish(ROWS, repo="org/set")
    assert hub.private is None
    assert "hf_wrong" not in str(error.value)


OLD_INFO = {
    "features": [{"name": "old", "dtype": "int64"}],
    "splits": [{"name": "train", "num_bytes": 16, "num_examples": 2}],
}
OLD_CONFIG = {"config_name": "default", "data_files": [{"split": "train", "path": "data/train-*"}]}


@pytest.mark.parametrize(
    ("old_card", "shard"),
    [
        (None, "data/train-00000-of-00001-3f2a9c.parquet"),
        (None, "train.parquet"),
        (card(license="mit"), "data/validation-0.parquet"),
        (card(dataset_info=OLD_INFO, configs=[OLD_CONFIG]), "data/train-0000.parquet"),
        (card(dataset_info=OLD_INFO).replace(b"\n", b"\r\n"), "data/train/0000.parquet"),
        (card(configs=[{"config_name": "default", "data_dir": "v1"}]), "v1/rows.parquet"),
        (card(configs=[OLD_CONFIG | {"config_name": "main"}]), "data/train-0.parquet"),
    ],
)
def test_an_update_loads_as_the_new_rows_alone(hub, loaded, old_card, shard):
    hub.private = True
    hub.files = {shard: parquet([{"old": 1}] * 2), "dataset_infos.json": b"{}", "terms.json": b"1"}
    hub.files |= {"README.md": old_card} if old_card else {}
    synth.publish(ROWS[:15], test=ROWS[15:], repo="org/set", update=True)
    assert sizes(loaded()) == {"train": 15, "test": 5}
    assert len(hub.files) == 4 and "terms.json" in hub.files and hub.commits == 1


def test_an_edited_card_shows_new_splits_and_keeps_its_own_subset(hub, loaded):
    synth.publish(ROWS[:3], repo="org/set")
    _, header, text = hub.files["README.md"].decode().split("---\n")
    theirs = {"config_name": "fr", "data_files": "data/fr/train-*", "default": True}
    configs = [*yaml.safe_load(header)["configs"], theirs]
    infos = [OLD_INFO, OLD_INFO | {"config_name": "fr"}]
    edited = card(f"{text}我们的数据。\n", configs=configs, dataset_info=infos, license="mit")
    hub.files |= {"README.md": edited, "data/fr/train-0.parquet": parquet([{"old": 1}] * 2)}
    synth.publish(ROWS[:15], test=ROWS[15:], repo="org/set", update=True)
    assert (sizes(loaded()), sizes(loaded("fr"))) == ({"train": 15, "test": 5}, {"train": 2})
    for kept in ("我们的数据。", "license: mit", "Rows: 15 in train, 5 in test."):
        assert kept in hub.files["README.md"].decode()


@pytest.mark.parametrize(
    ("header", "says"),
    [
        ("configs: [", r"org/set/README\.md, line 3: this is not YAML"),
        ("- a list", "not a YAML mapping"),
        ("license: mit\nlicense: mit", "line 3: 'license' is given twice"),
        ("configs: &own [*own]", "line 2: this value holds an alias of itself"),
    ],
)
def test_a_card_with_bad_metadata_stops_an_update(hub, header, says):
    synth.publish(ROWS[:3], repo="org/set")
    hub.files["README.md"] = f"---\n{header}\n---\n".encode()
    with pytest.raises(synth.SynthError, match=says):
        synth.publish(ROWS, repo="org/set", update=True)
    assert hub.commits == 1


@pytest.mark.parametrize("side", ["train", "test"])
def test_one_side_of_a_split_goes_under_its_name(hub, loaded, tmp_path, side):
    split = synth.split(ROWS, test=0.4, out=tmp_path / "split")
    synth.publish(split.path / "steps" / side, repo="org/set")
    assert sizes(loaded()) == {side: split.manifest.stats[side]}
    train, test = (split.path / "steps" / name for name in ("train", "test"))
    synth.publish(train, test=test, repo="org/set", update=True)
    assert sum(sizes(loaded()).values()) == 20


def turn(role, content):
    return {"role": role, "content": content}


def test_pairs_and_labels_go_as_trl_takes_them_and_no_bad_answer_as_a_chat(hub, loaded):
    pairs = [{"prompt": f"Q{n}", "chosen": "Good.", "rejected": "Bad."} for n in range(3)]
    synth.publish(pairs, repo="org/set")
    first = loaded()["train"][0]
    assert first == {
        "id": first["id"],
        "prompt": [turn("user", "Q0")],
        "chosen": [turn("assistant", "Good.")],
        "rejected": [turn("assistant", "Bad.")],
    }
    bad = turn("assistant", "Wrong.") | {"weight": 0}
    marked = [turn("user", "Q"), bad, turn("user", "Again."), turn("assistant", "Right.")]
    labelled = [{"prompt": "Q", "completion": "A", "label": x} for x in (True, False)]
    rows = [
        example
        for some in (pairs, ROWS[:2], labelled, [{"messages": marked}])
        for example in synth.read_examples(some)
    ]
    said = str(synth.publish(rows, repo="org/set", update=True))
    assert (
        "Not published: rows with an answer marked as bad, which trainers would learn (1)" in said
    )
    assert (sizes(loaded()), sizes(loaded("chats"))) == ({"train": 3}, {"train": 2})
    assert [row["label"] for row in loaded("labelled")["train"]] == [True, False]
    synth.publish(ROWS, repo="org/set", update=True)
    assert len(hub.files) == 2


SECRET = "The Hollin mill grinds spelt beside the Tarn weir, and its wheel was forged in 1874."


def made(strategy, prompt, answer, **extra):
    example = Example.of(prompt, answer, passage=SECRET, **extra)
    example.meta.strategy = strategy
    return example


@pytest.mark.parametrize(
    "record",
    [
        Document(text=SECRET),
        Document(text=f"In short: {SECRET}", meta=Meta(strategy="restate")),
        made("raft", f"[1] Mill\n{SECRET}\n\nQuestion: When?", "1874", has_passage=True),
        made("backtranslation", "Describe the mill.", SECRET),
    ],
    ids=["source", "restated", "raft", "backtranslated"],
)
def test_source_text_goes_only_when_asked_for(hub, loaded, record):
    rows = [made("self-qa", "When was the wheel forged?", "1874"), record]
    assert "--source-text" in str(synth.publish(rows, repo="org/set"))
    assert len(hub.files) == 2 and sizes(loaded()) == {"train": 1} and "spelt" not in str(loaded())
    synth.publish(rows, repo="org/set", source_text=True, update=True)
    assert SECRET in str(loaded("documents" if isinstance(record, Document) else None))


def test_documents_go_if_they_are_named_and_not_as_what_a_recipe_left(hub, loaded, tmp_path):
    (tmp_path / "mill.md").write_text(
        f"{SECRET} Visitors must book a tour of the mill by telephone."
    )
    (tmp_path / "recipe.yaml").write_text("steps:\n  - {command: clean, recipe: manuals}\n")
    run = synth.run(tmp_path / "recipe.yaml", input=tmp_path / "mill.md", out=tmp_path / "run")
    for source in (run.path, run.path / "data.jsonl"):
        with pytest.raises(synth.SynthError, match="add --source-text"):
            synth.publish(source, repo="org/set")
    assert hub.private is None
    synth.publish(run.path / "steps/clean", repo="org/set")
    assert SECRET in loaded()["train"][0]["text"]


@pytest.mark.parametrize("folder", ["/home/ada/客户/", "C:\\Users\\ada\\", "~/ada/", "../ada/"])
def test_no_card_or_row_names_a_folder_of_this_machine(hub, loaded, folder):
    source, model = f"{folder}mill.md", f"{folder}tuned"
    extra = {"document": source, "seen": [f"{folder}x/a.pdf"], "note": f"From {source}, page 2"}
    example = Example.of("Q", "A", route="/api/v1/users", **extra)
    example.meta.source, example.meta.model = source, model
    synth.publish([example], repo="org/set", labels=["source", "model", "route", *extra])
    (row,) = loaded()["train"]
    assert "ada" not in str(row) + hub.files["README.md"].decode()
    assert (row["source"], row["model"], row["route"]) == ("mill.md", "tuned", "/api/v1/users")


def test_fields_that_first_appear_in_a_late_batch_arrive_whole(hub, loaded, monkeypatch):
    def call(**more):
        return {"type": "function", "function": {"name": "f", "arguments": {"a": 1}}, **more}

    asked, done = {"role": "user", "content": "Go."}, {"role": "assistant", "content": "Done."}
    rows = [
        {"messages": [asked, done], "grade": 1},
        {"messages": [asked, done | {"tool_calls": [call()]}], "grade": "high"},
        {"messages": [asked, done | {"reasoning_content": "Hm.", "tool_calls": [call(id="x")]}]},
        {"messages": [asked, done], "tools": [{"name": "f", "parameters": {"type": "object"}}]},
    ]
    synth.publish(rows, repo="org/set", labels="grade")
    at_once = loaded()
    monkeypatch.setattr("synth.io.exports.hub_rows._ROWS_AT_ONCE", 1)
    synth.publish(rows, repo="org/set", labels="grade", update=True)
    assert loaded() == at_once
    assert [row["grade"] for row in at_once["train"]] == ["1", "high", None, None]
