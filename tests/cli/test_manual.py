"""The manual's own text is what runs here."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from methods.scripted_steps import script
from scripted_model import self_instruct

import synth

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def quote(body):
    """The longest run of words in the prompt's passage, as a well-grounded answer."""
    return max(
        re.findall(r"[^\W\d]+(?: [a-z]+)*", body["messages"][-1]["content"].rsplit("\n", 1)[0]),
        key=len,
    )


@pytest.mark.model
@pytest.mark.parametrize(
    ("page", "answer"), [("README.md", "All done."), ("README.zh.md", "做好了。")]
)
def test_the_quick_starts(cli, serve, tmp_path, monkeypatch, page, answer):
    for folder in ("seeds", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / page, tmp_path)
    monkeypatch.chdir(tmp_path)
    server = serve(script(classify="Yes", input_first=f"Output: {answer}", grounded_answer=quote))
    commands = re.findall(r"^synth (.*)", "".join(blocks(page, "sh")), re.M)
    assert len(commands) == 8
    for words in map(shlex.split, commands):
        words += ["--dry-run"] * ("documents-to-model" in words)  # tests/workflows trains with it
        status, out, err = cli(*words, *(["--base-url", server.url] * (words[0] == "generate")))
        assert status == 0, err
        assert "kept 0" not in out
    assert (tmp_path / "runs/dataset/report.html").is_file()
    assert (tmp_path / "runs/encoded/data.parquet").is_file()
    assert synth.Run(tmp_path / "runs/chats").kept > 90


def test_the_python_example(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks("docs/python.md", "python")
    exec(code.replace("http://localhost:8000/v1", serve(self_instruct).url), {})
    assert synth.Run("runs/kept").kept > 0


def test_the_example_recipe_is_valid(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recipe.yaml").write_text(blocks("docs/recipes.md", "yaml")[0])
    Path("tickets.csv").write_text("question\nWhere is my parcel?\n")
    Path("policies.md").write_text("Refunds take five days.")
    assert "Refunds take five days." in cli("run", "recipe.yaml", "--out", "run", "--dry-run")[1]


def test_every_public_name_is_documented_and_exists():
    page = (ROOT / "docs/python.md").read_text()
    assert [
        name for name in dir(synth) if f"`{name}`" not in page or not getattr(synth, name)
    ] == []


@pytest.mark.slow
def test_the_command_reference_is_current():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/write_reference.py"])
    assert written == (ROOT / "docs/commands.md").read_bytes()


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
