"""Progress on standard error: live on a terminal, plain lines when piped."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from synth.io.runs.manifest import Manifest

PIPED_INTERVAL = 10.0


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.4f}"


class Progress:
    """Watches a manifest's counts from a thread, so it moves even when the work does not."""

    def __init__(self, manifest: Manifest) -> None:
        self.total: int | None = None
        self.done: int | None = None  # in the unit of `total`; kept records if left unset
        self.activity = ""  # what is being waited for
        self.watch: Callable[[], str] = str  # asked for that, while `activity` is empty
        # All the work since the clock started, as a multiple of what the finished part took.
        self.work_ratio: Callable[[], float] = lambda: 1
        self._manifest = manifest
        self._start = (time.monotonic(), 0)
        self._finished = threading.Event()

    def restart_clock(self) -> None:
        """Leave the work so far, which was replayed, out of the estimate of time left."""
        self._start = (time.monotonic(), self._position())

    def _position(self) -> int:
        return self._manifest.counts.kept if self.done is None else self.done

    def seconds_left(self) -> float | None:
        """Work that is under way counts too: it may be most of a short run."""
        started, skipped = self._start
        done = (self._position() - skipped) * self.work_ratio()
        wanted = (self.total or 0) - skipped
        return (time.monotonic() - started) * (wanted / done - 1) if 0 < done < wanted else None

    def line(self) -> str:
        counts, usage = self._manifest.counts, self._manifest.usage
        goal = f"/{self.total:,}" if self.total and self.done is None else ""
        reasons = f" ({counts.commonest(3)})" if counts.rejected else ""
        parts = [f"kept {counts.kept:,}{goal}", f"rejected {counts.rejected:,}{reasons}"]
        if usage:
            parts.append(f"{usage.requests:,} replies, {usage.tokens:,} tokens")
        if usage and usage.cost is not None:
            unpriced = " and unpriced replies" if usage.unpriced else ""
            parts.append(f"cost {money(usage.cost)}{unpriced}")
        if seconds := self.seconds_left():
            parts.append(f"{duration(seconds)} left")
        parts.append(self.activity or self.watch())
        return f"{self._manifest.command}: " + " | ".join(filter(None, parts))

    def _show(self) -> None:
        if not sys.stderr.isatty():
            while not self._finished.wait(PIPED_INTERVAL):
                print(self.line(), file=sys.stderr, flush=True)
            return
        console = Console(stderr=True)
        live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        with live:
            while not self._finished.wait(0.25):
                live.update(Text(self.line()), refresh=True)

    @contextmanager
    def shown(self, instead_of: "Progress | None" = None) -> Iterator[None]:
        """Show progress during the block, and meanwhile hide `instead_of`: the outer run's."""
        if instead_of:
            instead_of._hide()
        self._reveal()
        try:
            yield
        finally:
            self._hide()
            if instead_of:
                instead_of._reveal()

    def _reveal(self) -> None:
        self._finished.clear()
        self._thread = threading.Thread(target=self._show, daemon=True)
        self._thread.start()

    def _hide(self) -> None:
        self._finished.set()
        self._thread.join()
