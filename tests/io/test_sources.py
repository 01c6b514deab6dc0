import shutil
from pathlib import Path
from types import SimpleNamespace

import datasets
import huggingface_hub
import pytest

from synth.core.errors import SynthError
from synth.curate.dedup import dedup
from synth.io.examples.example_reader import read_examples
from synth.io.sources.paths import expand, fingerprint


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/b.txt", "in/a/[x].txt", "in/.hidden.txt", "in/.git/c.txt", "in/~$d.xlsx"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def prompts(source):
    return [example.prompt for example in read_examples(source)]


def test_folders_globs_and_runs(tree):
    files = [Path("in/a/[x].txt"), Path("in/b.txt")]
    Path("in/a/up").symlink_to("..")
    assert expand("in") == expand(list(map(str, files))) == files
    assert expand("in/*.txt") == files[1:]
    dedup("in/b.txt", out="in/run")
    assert expand("in") == [*files, Path("in/run")]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("in/bb.txt", "Did you mean in/b.txt"),
        ("in/nothing", "no file or folder"),
        ("inn/seeds.jsonl", "no file or folder"),
        ("in/*.csv", "no files in"),
        ("", "empty"),
    ],
)
def test_a_mistyped_path_is_not_taken_for_a_dataset(tree, name, said):
    with pytest.raises(SynthError, match=said):
        expand(name)


def test_a_fingerprint_follows_content_and_not_location(tree):
    shutil.copytree("in", "copy")
    assert fingerprint("in") == fingerprint("copy")
    Path("copy/b.txt").write_text("changed")
    assert fingerprint("in") != fingerprint("copy")


def splits():
    made = {name: datasets.Dataset.from_dict({"question": [name]}) for name in ("train", "test")}
    return datasets.DatasetDict(made)


def test_saved_datasets(tree):
    splits().save_to_disk("saved")
    assert (prompts("saved"), prompts("saved@test")) == (["train"], ["test"])
    assert prompts("saved/test") == ["test"]
    assert fingerprint("saved") != fingerprint("saved@test")
    with pytest.raises(SynthError, match="Did you mean 'test'"):
        prompts("saved@tests")


def test_hub_datasets(tree, monkeypatch):
    asked = []

    def load(name, config, revision, streaming):
        asked.append((name, config, revision, streaming))
        return {split: rows.to_iterable_dataset() for split, rows in splits().items()}

    def info(name, timeout):
        if name != "org/set-2.5":
            raise OSError("404")
        return SimpleNamespace(sha="abc")

    monkeypatch.setattr(datasets, "load_dataset", load)
    monkeypatch.setattr(huggingface_hub, "dataset_info", info)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    assert prompts("org/set-2.5") == prompts("hf:org/set-2.5") == ["train"]
    assert prompts("org/set-2.5@main/test") == ["test"]
    assert asked[-1] == ("org/set-2.5", "main", "abc", True)
    with pytest.raises(SynthError, match=r"no file org/typo.*404"):
        prompts("org/typo")
