import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from synth.core.records import Document, Ids, Rejection
from synth.io.runs.folder import open_run

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture
def make_run(tmp_path):
    """Writes, or rewrites, a run of records and rejections."""

    def make(*rows, name="run", command="filter", unused=(), stats=None):
        kind = "document" if rows and isinstance(rows[0], Document) else "example"
        ids = Ids()
        with open_run(tmp_path / name, command, {}, kind=kind) as run:
            for row in rows:
                run.reject(row) if isinstance(row, Rejection) else run.keep(ids.stamp(row))
            for row in unused:
                run.leave_unused(row)
            run.manifest.stats = stats or {}
        return tmp_path / name

    return make


@pytest.fixture
def decide():
    """Appends a decision as a user's script would."""

    def append(run, id, verdict, **edit):
        with (run / "review.jsonl").open("a", encoding="utf-8") as file:
            print(json.dumps({"id": id, "verdict": verdict, **edit}), file=file)

    return append


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Starts `synth review`. Gives the process, with the `address` that it printed."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    started = []

    def start(*words):
        command = [sys.executable, "-m", "synth", "review", *map(str, words), "--no-browser"]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
        )
        started.append(process)
        process.address = re.search(r"http://\S+", process.stderr.readline())[0]
        return process

    yield start
    for process in started:
        if process.poll() is None:
            os.kill(process.pid, signal.SIGINT)
            process.communicate(timeout=20)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A page that must raise no script error, break no security policy and open no dialog."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.requested = []
    page.on("request", lambda request: page.requested.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    yield page
    page.close()
    assert not problems
