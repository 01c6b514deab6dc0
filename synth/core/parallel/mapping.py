"""One function over a stream of batches, in order, on as many cores as the work is worth."""

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from itertools import chain
from typing import Any, Literal, TypeVar

from pydantic import Field

from synth.core.errors import SynthError
from synth.core.options import Common, Incidental, Options
from synth.core.parallel.executors import Crashed, Executor, Local, Ray, cores

B = TypeVar("B")
R = TypeVar("R")
MOST_WORKERS = 8  # by default: one process reads and writes for all, and can feed no more
_SECONDS_ALONE = 0.2  # of work, after which starting processes is likely to pay
_AHEAD = 3  # batches for each worker
_MOST_WAITING = 128  # batches that were done here, behind one that a starting worker has
_loaded: dict[str, Callable[[Any], Any]] = {}  # in a worker: its job's function


class WorkerPool(Options):
    """The options of a stage that spreads its work over processes."""

    workers: Incidental[int | None] = Field(None, ge=1)
    """processes (default: for a large input, one for each core, up to 8)"""
    executor: Common[Incidental[Literal["local", "ray"]]] = "local"
    """where the work runs"""
    ray_address: Common[Incidental[str | None]] = None
    """a Ray cluster; implies --executor ray"""

    def start(self, usual: int) -> Executor:
        """The executor that the options name, with `usual` processes unless they give a number."""
        if self.executor == "ray" or self.ray_address:
            return Ray(self.workers, self.ray_address)
        return Local(self.workers or usual)

    def map(
        self,
        function: Callable[[B], R],
        batches: Iterable[B],
        stays_here: Callable[[B], bool] = lambda _: False,
    ) -> Iterator[tuple[B, R]]:
        """Each batch with its result. `function` is pickled, and sent to each worker once."""
        batches, is_ray = iter(batches), self.executor == "ray" or self.ray_address
        workers, spent = self.workers or min(cores(), MOST_WORKERS), 0.0
        for batch in batches:
            if is_ray or (workers > 1 and (self.workers or spent > _SECONDS_ALONE)):
                break
            started = time.perf_counter()
            result = function(batch)
            spent += time.perf_counter() - started
            yield batch, result
        else:
            return
        # This process is one of the workers: what it does itself need not be sent anywhere.
        with closing(self.start(workers) if is_ray else Local(workers - 1)) as executor:
            try:
                rest = chain([batch], batches)
                yield from _spread(executor, function, rest, stays_here, helps=not is_ray)
            except Crashed:
                raise SynthError(
                    "A worker process died, perhaps for lack of memory. Lower --workers."
                ) from None


def _spread(
    executor: Executor,
    function: Callable[[B], R],
    batches: Iterable[B],
    stays_here: Callable[[B], bool],
    helps: bool,
) -> Iterator[tuple[B, R]]:
    job, pickled = uuid.uuid4().hex, pickle.dumps(function)
    pending: deque[tuple[B, Future[Any]]] = deque()
    room = _AHEAD * executor.workers

    def send(batch: B, function: bytes) -> Future[Any]:
        # Pickled now, so that a worker which falls idle need not wait for that.
        return executor.submit(_apply, job, function, pickle.dumps(batch))

    def finished(ahead: int) -> Iterator[tuple[B, R]]:
        while len(pending) > ahead or (pending and pending[0][1].done()):
            batch, future = pending.popleft()
            if (outcome := future.result()) is None:  # that worker is new to the job
                outcome = send(batch, pickled).result()
            yield batch, outcome[0]

    for number, batch in enumerate(batches):
        if stays_here(batch):
            yield from finished(0)
            yield batch, function(batch)
            continue
        if helps and sum(not future.done() for _, future in pending) >= room:
            pending.append((batch, Future()))
            pending[-1][1].set_result((function(batch),))
        else:
            pending.append((batch, send(batch, pickled if number < room else b"")))
        yield from finished(_MOST_WAITING if helps else room)
    yield from finished(0)


def _apply(job: str, pickled: bytes, batch: bytes) -> tuple[Any] | None:
    if job not in _loaded:
        if not pickled:
            return None
        _loaded.clear()
        _loaded[job] = pickle.loads(pickled)
    return (_loaded[job](pickle.loads(batch)),)
