import json
from pathlib import Path

import pytest

import synth


@pytest.mark.parametrize("name", ["plain", "R&D 资料"])
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_report_names_no_folder_of_this_machine(tmp_path, monkeypatch, name, is_absolute):
    (work := tmp_path / name / "work").mkdir(parents=True)
    monkeypatch.chdir(work)
    rows = [{"prompt": "Name a river.", "output": "The Wye."}, {"prompt": {"a": {"b": 1}}}]
    (tmp_path / name / "chats.json").write_text(json.dumps(rows))
    Path("recipe.yaml").write_text("steps:\n  - command: dedup\n  - command: filter\n")
    source = tmp_path / name / "chats.json" if is_absolute else "../chats.json"
    run = synth.run("recipe.yaml", input=source, out="run")
    html = synth.report(run).path.read_text()
    assert "chats.json" in html and str(tmp_path) not in html
