"""`synth review`: a page on loopback for deciding on records."""

import asyncio
import os
import socket
import sys
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from pydantic import Field

from synth.app.reporting.run_info import run_folder
from synth.app.reviewing.address import listen, token_of
from synth.app.reviewing.reviewed_run import ReviewedRun
from synth.app.reviewing.server import review_app
from synth.core.command import Command, as_function
from synth.core.errors import SynthError
from synth.core.options import Location, Positional, Rows
from synth.io.runs.recipe_records import record_runs
from synth.io.runs.run import Run
from synth.io.runs.run_state import RECORD_KINDS, is_run, run_kind


class Review(Command):
    """Search, accept, reject, edit and restore records in a local page, until Ctrl-C.

    Each decision is saved at once in review.jsonl, and applies wherever the run is read.
    """

    name = "review"
    example = "runs/good"

    source: Positional[Rows[Location]]
    """a run folder of examples or documents"""
    port: int = Field(0, ge=0, le=65535)
    """the port on 127.0.0.1; 0 takes a free one"""
    browser: bool = True
    """open the page in a browser"""
    media_root: Location | None = None
    """the folder that relative media paths start from"""

    def execute(self) -> Run:
        folder = _reviewable(run_folder(self.source))
        roots = [Path(self.media_root).expanduser()] if self.media_root else []
        if roots and not roots[0].is_dir():
            raise SynthError(f"There is no folder {self.media_root}. Check --media-root.")
        reviewed, token = ReviewedRun(folder), token_of(folder)
        reviewed.refresh()
        listener = listen(folder, self.port)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        stop = threading.Event()
        # A thread of its own, so that this also works where a loop is running, as in a notebook.
        with listener, ThreadPoolExecutor(1) as pool, suppress(KeyboardInterrupt):
            app = review_app(reviewed, token, [*roots, Path(), folder])
            try:
                serving = pool.submit(asyncio.run, _serve(app, listener, stop))
                print(f"Reviewing {folder} at {address}\nPress Ctrl-C to stop.", file=sys.stderr)
                if self.browser and _has_screen():
                    threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
                serving.result()
            finally:
                stop.set()
        return Run(folder)


review = as_function(Review, "review")


async def _serve(app: web.Application, listener: socket.socket, stop: threading.Event) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    await asyncio.to_thread(stop.wait)
    await runner.cleanup()


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in the user's terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _reviewable(given: Path) -> Path:
    """The run that holds the records which `given` stands for."""
    folder, *others = record_runs(given)
    if others:
        names = ", ".join(map(str, [folder, *others]))
        raise SynthError(f"The records of {given} came from several runs. Review one: {names}.")
    if run_kind(folder) in RECORD_KINDS:
        return folder
    runs = filter(is_run, sorted(folder.glob("steps/*")))
    steps = [str(step) for step in runs if run_kind(step) in RECORD_KINDS]
    remedy = f"Review one of its steps: {', '.join(steps)}." if steps else "Try 'synth report'."
    raise SynthError(f"The run {folder} holds no examples or documents. {remedy}")
