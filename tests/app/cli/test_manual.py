"""The manual's own text is what runs here."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from scripted_model import self_instruct

import synth

ROOT = Path(__file__).parents[3]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.model
@pytest.mark.parametrize("page", ["README.md", "README.zh.md"])
def test_the_quick_start(cli, tmp_path, monkeypatch, page):
    """test_tutorials.py trains with the same recipes."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^synth (.*)", "".join(blocks(page, "sh")), re.M)
    for command, shown in zip(commands, ["garden shop", "Fernhollow"], strict=True):
        status, out, err = cli(*shlex.split(command), "--dry-run")
        assert status == 0, err
        assert shown in out


def test_both_readmes_have_the_same_sections_and_list_every_page():
    english, chinese = ((ROOT / x).read_text("utf-8") for x in ("README.md", "README.zh.md"))
    assert english.count("\n## ") == chinese.count("\n## ")
    for page in ROOT.glob("docs/**/*.md"):
        link = f"]({page.relative_to(ROOT).as_posix()})"
        assert link in english and link in chinese, link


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
def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["PAGES"]
    for name, written in pages.items():
        assert written() == (ROOT / "docs" / name).read_text("utf-8"), "Run write_reference.py"
    assert "| `--base-url " in pages["commands.md"]()


def test_the_manual_stays_short():
    pages = (page for page in ROOT.glob("docs/**/*.md") if page.name != "commands.md")
    assert sum(len(page.read_text("utf-8").split()) for page in pages) < 22_000


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")]:
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {name}#{anchor}"
