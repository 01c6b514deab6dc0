"""Review and export of a recipe's folder, and decisions that it shares with its steps."""

import json
import shutil

import pytest
from app.pages.test_reviewed_run import act, firsts, listed, opened
from compatibility.review_client import reviewing
from training.tuning.small_models import byte_tokenizer

import synth
from synth import Run, SynthError
from synth.training.tuning.train import Train

ROWS = [
    {"prompt": "Name a tree.", "output": "An oak."},
    {"prompt": "Name one big fish.", "output": "A pike."},
    {"prompt": "Give me some old song.", "output": "I'm sorry, but I cannot help."},
]
FILTER, DEDUP = {"command": "filter"}, {"command": "dedup"}
EXPORT = {"command": "export", "format": "alpaca"}
ENCODE = {"command": "encode", "tokenizer": "tokenizer"}
TRAIN = {"command": "train", "model": "tokenizer"}


@pytest.fixture
def run(tmp_path, monkeypatch, rows_file):
    """Runs a recipe of these steps into the folder `run`. Its trainings do nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(Train, "check", lambda self: None)
    monkeypatch.setattr(Train, "execute", _no_training)
    byte_tokenizer().save_pretrained("tokenizer")
    source = rows_file(*ROWS)

    def start(*steps):
        (tmp_path / "recipe.yaml").write_text(json.dumps({"steps": steps}))
        return synth.run("recipe.yaml", input=source, out="run")

    return start


def _no_training(train):
    with train.open_run():
        pass
    return Run(train.out)


def exported(source):
    file = synth.export(source, format="alpaca", out="out/rows.json").path
    return [row["output"] for row in json.loads(file.read_text())]


def training_file(made):
    lines = (made.path / "steps/export/data.jsonl").read_text().splitlines()
    return [json.loads(line)["output"] for line in lines]


@pytest.mark.parametrize(
    "last", [[ENCODE], [ENCODE, TRAIN], [TRAIN], [ENCODE | {"file_format": "jsonl"}]]
)
def test_export_takes_what_went_into_the_last_step_even_once_moved(run, last):
    shutil.move(run(FILTER, *last).path, "moved")
    assert exported("moved") == ["An oak.", "A pike."]


def test_it_is_the_steps_own_source_and_not_the_step_before(run):
    made = run(DEDUP, FILTER, ENCODE | {"source": "dedup"})
    assert exported(made.path) == [row["output"] for row in ROWS]


@pytest.mark.slow
def test_a_review_of_the_recipes_folder_reaches_its_tokens(run):
    with reviewing(run(FILTER, ENCODE, TRAIN).path) as call:
        tree, _ = call("records")["cards"]
        call("decide", {"id": tree["id"], "place": tree["place"], "verdict": "reject"})
    assert "Run its recipe again" in str(synth.export("run", format="alpaca", out="o.json"))
    assert exported("run") == ["A pike."]
    assert run(FILTER, ENCODE, TRAIN).kept == 1


def test_a_recipe_that_encodes_a_plain_file_names_that_file(run, cli):
    run(ENCODE)
    with pytest.raises(SynthError, match=r"in\.jsonl"):
        exported("run")
    status, _, error = cli("review", "run")
    assert status == 2 and "in.jsonl" in error


def test_review_asks_which_of_several_sources(run, cli):
    run(FILTER, DEDUP, ENCODE | {"source": ["filter", "dedup"]})
    assert exported("run") == ["An oak.", "A pike."] * 2
    status, _, error = cli("review", "run")
    assert status == 2 and "steps/filter" in error and "steps/dedup" in error


@pytest.mark.parametrize("by_script", [False, True])
def test_a_decision_cleared_on_its_step_stays_cleared_until_it_is_made_again(
    run, decide, by_script
):
    made = run(FILTER, EXPORT)
    tree = listed(opened(made.path))[0]

    def on(folder, verdict):
        reviewed = opened(folder)
        if by_script:
            return decide(folder, tree["id"], verdict)
        return act(reviewed, listed(reviewed)[0], verdict)

    for _ in range(2):
        on(made.path, "reject")
        assert training_file(run(FILTER, EXPORT)) == ["A pike."]
        on(made.path / "steps/filter", "clear")
        for _ in range(2):
            assert training_file(run(FILTER, EXPORT)) == exported("run") == ["An oak.", "A pike."]
    assert "review" not in str(Run(made.path)).lower()


def test_a_restored_record_follows_the_latest_decision_on_any_step(run):
    steps = FILTER, DEDUP, EXPORT
    reviewed = opened((made := run(*steps)).path)
    act(reviewed, listed(reviewed, "dropped")[0], "accept", [ROWS[2]["prompt"], "Greensleeves."])
    run(*steps)
    last = opened(made.path / "steps/dedup")
    act(last, listed(last)[2], "accept", [ROWS[2]["prompt"], "Shenandoah."])
    assert training_file(run(*steps))[2:] == exported("run")[2:] == ["Shenandoah."]
    last.refresh()
    act(last, listed(last)[2], "clear")
    assert training_file(run(*steps)) == exported("run") == ["An oak.", "A pike."]


def test_clearing_a_steps_own_decision_leaves_the_recipes(run):
    steps = FILTER, DEDUP, EXPORT
    made = run(*steps)
    whole, first = opened(made.path), opened(made.path / "steps/filter")
    act(whole, listed(whole)[0], "reject")
    for verdict in ("accept", "clear"):
        act(first, listed(first)[0], verdict)
    assert training_file(run(*steps)) == ["A pike."]


@pytest.mark.parametrize("added", [ENCODE, DEDUP])
def test_decisions_that_a_step_applies_are_not_said_to_have_no_effect(run, added, caplog):
    reviewed = opened(run(FILTER).path)
    act(reviewed, listed(reviewed)[0], "reject")
    run(FILTER)
    made = run(FILTER, added)
    assert (made.kept, exported("run")) == (1, ["A pike."])
    assert "no effect" not in str(made) + caplog.text
    assert "In review: applied by a step 1." in str(made)
    synth.report(made.path, embedding_model="none")
    page = (made.path / "report.html").read_text("utf-8")
    assert "1 applied by a step" in page and "no effect" not in page


def test_a_decision_on_no_record_of_any_step_is_still_said_to_be_gone(run, decide):
    made = run(FILTER, ENCODE)
    decide(made.path, listed(opened(made.path / "steps/filter"))[0]["id"], "reject")
    decide(made.path, "unknown", "reject")
    assert "gone from run: 1." in str(Run(made.path))
    assert "gone from run: 1." in str(run(FILTER, ENCODE))


def test_an_accepted_record_that_is_no_longer_needed_stays_in_the_recipes_data(run):
    reviewed = opened(run(FILTER, EXPORT).path)
    for card in listed(reviewed):
        act(reviewed, card, "accept")
    made = run(FILTER | {"n": 1}, EXPORT)
    assert len(training_file(made)) == 2 and training_file(made) == exported("run")
    assert firsts(listed(opened(made.path), "gone")) == [] and "no effect" not in str(made)
