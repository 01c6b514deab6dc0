"""A program written against a release keeps working: what its manual showed is still there."""

import json
import subprocess
import sys

import pytest
from compatibility.public_surface import broken_promises, describe
from compatibility.stored_commands import RELEASES

SECTIONS = ["flags", "strategy options", "names", "exports", "objects"]
# Each gave wrong results, and the changelog has its upgrade step.
CORRECTED_DEFAULTS = (
    *("/filter/--similarity/default", "/filter/similarity/default"),
    *("/select/--similarity/default", "/select/similarity/default"),
    *("/table impute/--threshold/default", "/table_impute/threshold/default"),
    "/eval/--against/adds up",  # given twice, it left the first model out
)
# A plug-in defines these, and no program calls them. test_method_state.py has one that does.
OPTIONAL_METHODS = ("/Strategy/members/plan_rounds", "/Strategy/members/run_rounds")
SHADOWED_EXPORTS = """
import importlib, inspect, pkgutil, synth

for module in pkgutil.walk_packages(synth.__path__, "synth."):
    if module.name.count(".") == 1:  # only these become attributes of synth
        importlib.import_module(module.name)
print(*(name for name in dir(synth) if name[0] != "_" and callable(getattr(synth, name))))
"""


def surface_of(release):
    return json.loads((release / "surface.json").read_bytes())


@pytest.fixture(scope="module")
def today():
    return json.loads(json.dumps(describe()))


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_todays_surface_holds_the_releases(release, section, today):
    assert list(surface_of(release)) == SECTIONS
    broken = list(broken_promises(surface_of(release)[section], today[section]))
    broken = [line for line in broken if not line.startswith(CORRECTED_DEFAULTS + OPTIONAL_METHODS)]
    assert not broken, "\n".join(broken)


@pytest.mark.slow
def test_no_submodule_takes_the_place_of_an_exported_name():
    """Importing a package synth.report would replace the function of that name."""
    callables = subprocess.check_output([sys.executable, "-c", SHADOWED_EXPORTS], text=True)
    for release in RELEASES:
        assert surface_of(release)["exports"].keys() <= set(callables.split())


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ({"n": {"default": "1"}, "m": {}, "choices": ["a", "b"], "required": []}, []),
        ({"choices": ["a"], "required": ["out"]}, ["/n is gone"]),
        (
            {"n": {"default": "2"}, "choices": ["b"], "required": ["out", "m"]},
            ["/n/default was 1, and is 2", "/choices lacks a", " requires m"],
        ),
    ],
)
def test_only_additions_pass_the_comparison(new, broken):
    old = {"n": {"default": "1"}, "choices": ["a"], "required": ["out"]}
    assert list(broken_promises(old, new)) == broken
