import os
from pathlib import Path

import pytest
from hypothesis import settings

from synth.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real third-party data."""
    folder = os.environ.get("SYNTH_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SYNTH_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives (status, stdout, stderr)."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run
