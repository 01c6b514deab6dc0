"""The public names, which are declared once, in synth/__init__.pyi."""

import subprocess
import sys
from pathlib import Path

import pytest
from mypy import api

import synth

NAMES_AFTER_SUBPACKAGES = """
import importlib, inspect, pkgutil, synth
for module in pkgutil.iter_modules(synth.__path__):
    if module.ispkg:
        importlib.import_module(f"synth.{module.name}")
print([name for name in dir(synth) if inspect.ismodule(getattr(synth, name))])
"""


@pytest.mark.slow
def test_no_subpackage_hides_a_public_name():
    assert {"clean", "report", "run", "Example", "SynthError"} <= set(dir(synth))
    assert subprocess.check_output([sys.executable, "-c", NAMES_AFTER_SUBPACKAGES]) == b"[]\n"


def test_a_star_import_leaves_the_built_in_filter():
    names = {}
    assert synth.filter is not filter  # which the package now holds
    exec("from synth import *", names)
    assert names.get("filter", filter) is filter
    assert names["SynthError"] is synth.SynthError


@pytest.mark.slow
def test_a_type_checker_flags_a_misspelt_name(monkeypatch, tmp_path):
    monkeypatch.setenv("MYPYPATH", str(Path(synth.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    Path("mypy.ini").write_text("[mypy]\n[mypy-synth.*.*]\nfollow_imports = skip\n")
    report, _, _ = api.run(["-c", "import synth\nsynth.clean\nsynth.claen"])
    (error,) = [line for line in report.splitlines() if "error:" in line]
    assert 'no attribute "claen"' in error
