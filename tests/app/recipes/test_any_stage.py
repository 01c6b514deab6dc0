"""The command line, Python, recipes and reports know a stage through its contract alone."""

import json
import re
import runpy
from pathlib import Path

import pytest
from mock_server import last

import synth
from synth.app.commands import COMMANDS, find_command

MANUAL = (Path(__file__).parents[3] / "CONTRIBUTING.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"as `(\w+\.py)`:\n\n```python\n(.*?)```", MANUAL, re.S))
ROWS = [("Name a fruit.", "A pear."), ("Name a tree.", "An oak, which grows for many centuries.")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rows_file):
    monkeypatch.chdir(tmp_path)
    rows_file(*({"instruction": asked, "output": answer} for asked, answer in ROWS))
    for name, code in FILES.items():
        Path(name).write_text(code)


def recipe(*steps):
    Path("recipe.yaml").write_text(json.dumps({"input": "in.jsonl", "steps": steps}))
    return "run", "recipe.yaml", "--out", "run"


def answers(folder):
    return [row.answer for row in synth.Run(folder).records()]


def test_each_example_is_one_short_file():
    assert list(FILES) == ["short.py", "brief.py", "riddles.py"]
    assert all(len(code.splitlines()) < 40 for code in FILES.values())


def test_a_stage_of_ones_own_runs_from_everywhere(cli):
    assert cli("short.py:Short", "in.jsonl", "--most", 10, "--out", "typed")[0] == 0
    runpy.run_path("short.py")["Short"](source="in.jsonl", most=10, out="python").run()
    assert cli(*recipe({"command": "short.py:Short", "most": 10}, {"command": "report"}))[0] == 0
    assert answers("typed") == answers("python") == answers("run") == ["A pear."]
    assert "long_answer" in Path("run/report.html").read_text(encoding="utf-8")
    assert "the longest answer to keep" in cli("short.py:Short", "--help")[1]


def test_its_step_is_redone_when_its_file_or_option_changes(cli, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    words = recipe({"command": "short.py:Short"})
    assert "(unchanged)" not in cli(*words)[1]
    assert "(unchanged)" in cli(*words)[1]
    assert cli(*words, "--set", "short.most=10")[0] == 0
    assert answers("run") == ["A pear."]
    Path("short.py").write_text(FILES["short.py"].replace("> self.most", "< self.most"))
    assert cli(*words, "--set", "short.most=10")[0] == 0
    assert answers("run") == [ROWS[1][1]]


def test_a_bad_option_of_its_own_stops_the_recipe_before_any_step(cli):
    status, _, errors = cli(*recipe({"command": "dedup"}, {"command": "short.py:Short", "mots": 1}))
    assert (status, "Did you mean 'most'?" in errors, Path("run").exists()) == (2, True, False)


def test_the_pages_commands_python_and_recipe_run_as_they_stand(cli, serve, monkeypatch):
    server = serve(lambda body: "Round and sweet." if "fruit" in last(body) else "Tall. " * 40)
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", MANUAL.partition("### Run them")[2], re.S))
    for line in blocks["sh"].splitlines():
        model = [] if "Short" in line else ["--base-url", server.url]
        status, _, errors = cli(*line.split()[1:], *model)
        assert status == 0, errors
    monkeypatch.syspath_prepend(".")
    exec(blocks["python"].replace("http://localhost:8000/v1", server.url).replace("runs/", "py/"))
    Path("recipe.yaml").write_text(blocks["yaml"])
    status, _, errors = cli("run", "recipe.yaml", "--out", "run", "--base-url", server.url)
    assert status == 0, errors
    for made in ("runs/riddles", "py/riddles", "run"):
        assert answers(made) == [answer for _, answer in ROWS]
    for scored in ("runs/brief", "py/brief", "run/steps/eval"):
        (scores,) = synth.Run(scored).manifest.stats["scores"].values()
        assert list(scores.values()) == [0.5]


def test_an_edited_scorer_scores_again_after_an_upgrade(cli, serve, monkeypatch):
    words = ["--metric", "brief.py:brief", "--out", "run", "--base-url", serve(lambda _: "So.").url]
    assert cli("eval", "in.jsonl", *words)[0] == 0
    Path("brief.py").write_text(FILES["brief.py"].replace("<=", ">"))
    monkeypatch.setattr("synth.io.runs.manifest.this_release", lambda: "later")
    assert cli("eval", "in.jsonl", *words)[0] == 0
    (scores,) = synth.Run("run").manifest.stats["scores"].values()
    assert list(scores.values()) == [0]


def test_a_methods_input_is_a_flag_though_it_is_declared_as_a_stages(cli, serve):
    code = FILES["riddles.py"].replace("seeds: str", "seeds: Input")
    Path("riddles.py").write_text(f"from synth import Input\n{code}")
    words = ["--seeds", "in.jsonl", "--out", "run", "--base-url", serve(lambda _: "What?").url]
    assert cli("generate", "riddles.py:Riddles", *words)[0] == 0
    assert len(answers("run")) == len(ROWS)


EACH = """await work.each(self.one, [riddle])

    async def one(self, riddle, work):
        return Example.of(riddle, "So.")"""


@pytest.mark.parametrize(
    ("file", "old", "new", "says"),
    [
        ("short.py", "run.keep(row)", "yield row", "must not return or yield"),
        ("short.py", "def write", "def run_it", "needs a method write"),
        ("short.py", "run.keep(row)", "run.keep(row.answer)", "A str was kept"),
        ("short.py", "most", "mosts", "Did you mean '--mosts'?"),
        ("riddles.py", "def make", "def process", "needs a method 'make'"),
        ("riddles.py", "work.keep(Example.of(riddle, row.answer))", EACH, "Pass it to work.keep"),
    ],
)
def test_a_beginners_slip_is_named(cli, serve, file, old, new, says):
    Path(file).write_text(FILES[file].replace(old, new))
    words = ["short.py:Short", "in.jsonl", "--most", 99]
    if file == "riddles.py":
        words = ["generate", "riddles.py:Riddles", "--seeds", "in.jsonl"]
        words += ["--base-url", serve(lambda _: "What?").url]
    status, _, errors = cli(*words, "--out", "run")
    assert (status, says in errors) == (2, True), errors


def test_only_what_waits_for_a_person_or_prints_is_no_step():
    no_steps = {name for name in COMMANDS if find_command(name).output == "nothing"}
    assert no_steps == {"chat", "review", "run", "publish", "tokenizer inspect"}


@pytest.mark.slow
def test_clean_takes_the_classifier_that_an_earlier_step_trained(cli, rows_file):
    good = [f"The ferry number {n} leaves the quay at dawn and crosses the lake." for n in range(8)]
    bad = [f"Click here now to win prize {n}, cheap pills and free coins." for n in range(8)]
    for name, texts in {"good": good, "bad": bad, "in": [good[0], bad[0]]}.items():
        rows_file(*({"text": text} for text in texts), name=f"{name}.jsonl")
    words = recipe(
        {"name": "quality", "command": "classifier", "source": "good.jsonl", "bad": "bad.jsonl"},
        {"command": "clean", "recipe": [{"classifier": {"model": "quality"}}], "workers": 1},
    )
    status, _, errors = cli(*words)
    assert status == 0, errors
    assert [document.text for document in synth.Run("run").records()] == [good[0]]
    assert cli(*words)[1].count("(unchanged)") == 2


def test_a_new_version_of_a_stage_redoes_its_step_unasked_only_if_that_is_free(
    cli, serve, monkeypatch
):
    server = serve(lambda body: "A quince, which is a hard yellow fruit.")
    steps = ({"command": "dedup"}, {"command": "generate respond"}, {"command": "filter"})
    words = *recipe(*steps), "--base-url", server.url
    assert cli(*words)[0] == 0
    for name in ("dedup", "filter"):
        monkeypatch.setattr(find_command(name), "version", "later")

    def versions():
        return [synth.Run(f"run/steps/{name}").manifest.version for name in ("dedup", "filter")]

    assert "--update makes it again" in cli(*words)[1]
    assert versions()[0] != versions()[1] == "later"
    assert "--update" not in cli(*words, "--update")[1]
    assert versions() == ["later", "later"]
    assert len(server.requests) == len(ROWS)
