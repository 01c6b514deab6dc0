"""An event loop that says when every task is waiting, so that nobody has to guess by a timer."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class _IdleSelector(selectors.DefaultSelector):
    """A loop sleeps in `select`, and gives it a timeout of 0 whenever a task can run."""

    def __init__(self, on_idle: Callable[[], object]) -> None:
        super().__init__()
        self._on_idle, self._told = on_idle, False

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._told = timeout != 0 and not self._told
        if self._told:
            self._on_idle()
        # Once told, the loop must look again before it sleeps: there may be new work.
        return super().select(0 if self._told else timeout)


class WatchedLoop(asyncio.SelectorEventLoop):
    """Calls `on_idle` each time that no task can run."""

    def __init__(self) -> None:
        # As a callback, so that whatever it wakes shows in the next `select`'s timeout.
        super().__init__(_IdleSelector(lambda: self.call_soon(self._idle)))
        self.on_idle: Callable[[], None] = lambda: None
        self.threads = 0  # calls of `asyncio.to_thread` that have not returned
        self._quiet = asyncio.Event()

    @staticmethod
    def running() -> "WatchedLoop":
        loop = asyncio.get_running_loop()
        assert isinstance(loop, WatchedLoop)
        return loop

    async def quiet(self) -> None:
        """Returns when every other task waits, and none of them for a thread."""
        self._quiet.clear()
        await self._quiet.wait()

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        future = super().run_in_executor(executor, func, *args)
        self.threads += 1
        future.add_done_callback(self._thread_returned)
        return future

    def _thread_returned(self, _: object) -> None:
        self.threads -= 1

    def _idle(self) -> None:
        self.on_idle()
        if not self.threads:
            self._quiet.set()


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to the end on a `WatchedLoop`, even where a loop is running, as in a notebook."""
    if asyncio._get_running_loop() is None:
        with asyncio.Runner(loop_factory=WatchedLoop) as runner:
            return runner.run(coroutine)
    loop = WatchedLoop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()
