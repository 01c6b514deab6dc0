import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import synth
from synth.app.commands import COMMANDS
from synth.methods.built_in import BUILT_IN

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_a_public_function(cli, name):
    status, out, _ = cli(*name.split(), "--help")
    assert (status, out.startswith(f"usage: synth {name}")) == (0, True)
    assert getattr(synth, COMMANDS[name].function).command.name == name


@pytest.mark.parametrize("name", [*COMMANDS, *(f"generate {name}" for name in BUILT_IN)])
def test_help_is_short_and_starts_with_what_is_needed(cli, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(*name.split(), "--help")[1].splitlines()
    assert len(lines) <= 70
    assert any(line.startswith(f"example: synth {name} ") for line in lines)


def test_help_all_has_what_help_leaves_out(cli):
    short, full = (cli("generate", "preferences", flag)[1] for flag in ("--help", "--help-all"))
    assert short.partition("options:\n")[2].startswith("  --seeds ")
    assert short.count("\n  --weaker-") == short.count("\n  --judge-") == 1
    for flag in ("--top-p", "--train ", "--min-support"):
        assert flag in full and flag not in short


def test_the_overview_imports_nothing_heavy():
    program = [sys.executable, "-X", "importtime", "-m", "synth", "--help"]
    done = subprocess.run(program, capture_output=True, text=True, check=True)
    assert "generate" in done.stdout
    assert not [name for name in ("pydantic", "openai", "numpy", "torch") if name in done.stderr]


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["genrate"], "Did you mean 'generate'?"),
        (["generate", "self-instuct"], "Did you mean 'self-instruct'?"),
        (["generate", "self-instruct", "--n", "0"], "--n"),
        (["generate", "self-instruct", "--threshold", "high"], "--threshold"),
        (["generate", "self-instruct", "--skip", "apologies"], "Did you mean 'apology'?"),
        (["generate", "self-instruct", "--seeds", "absent.jsonl"], "absent.jsonl"),
        (["generate", "self-instruct", "--base-url", "localhost:8000"], "http://"),
        (["generate", "self-instruct", "--input-price", "1"], "--output-price"),
        (["generate", "respond"], "--seeds"),
    ],
)
def test_bad_usage_is_one_sentence(cli, tmp_path, words, says):
    status, _, err = cli(*words, "--out", tmp_path / "run")
    assert (status, says in err) == (2, True)
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_files_is_never_written(cli, tmp_path):
    (tmp_path / "data.jsonl").write_text("mine")
    assert cli("generate", "self-instruct", "--out", tmp_path)[0] == 2
    assert (tmp_path / "data.jsonl").read_text() == "mine"


def test_a_dry_run_shows_every_step_and_touches_nothing(cli, serve, tmp_path):
    server = serve(str)
    words = ["--out", tmp_path / "run", "--base-url", server.url, "--lang", "zh", "--dry-run"]
    status, out, _ = cli("generate", "self-instruct", *words)
    assert status == 0
    assert all(step in out for step in ("tasks", "classify", "input_first", "output_first", "任务"))
    assert not server.requests
    assert not (tmp_path / "run").exists()


def test_python_is_told_which_group_an_option_belongs_to(tmp_path):
    with pytest.raises(synth.SynthError, match=r"model=synth.Model\(base_url="):
        synth.generate("self-instruct", out=tmp_path, base_url="http://127.0.0.1:1/v1")


def test_a_missing_extra_gives_the_install_command():
    from synth.core.errors import require

    with pytest.raises(synth.SynthError, match=r'pip install ".\[vllm\]"'):
        require("a_module_that_is_absent", "vllm")


@pytest.mark.slow
def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    code = (
        "import synth.core.assets; print(synth.core.assets.PROMPTS, synth.core.assets.SEEDS);"
        "print(synth.generate('self-instruct', out='run', dry_run=True))"
    )
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert out.splitlines()[0].count(str(tmp_path)) == 2
    assert "classify" in out


def test_a_console_without_chinese_shows_it_escaped(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    words = ["generate", "self-instruct", "--lang", "zh", "--dry-run", "--out", tmp_path / "run"]
    assert b"\\u4efb\\u52a1" in subprocess.check_output([sys.executable, "-m", "synth", *words])
