"""Where calls run: in processes of this machine, or on Ray."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError, require

# Each worker has one core to itself.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
_RAY_RETRIES = 2
_OWN_RAY: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Crashed(Exception):
    """The process that ran a call died."""


class Executor:
    """Runs calls in other processes, `workers` at a time. One thread waits for each call."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._closed = False
        self._threads = ThreadPoolExecutor(workers)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._threads.submit(self._call, function, arguments)

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._closed = True


# Not loky: it cannot start inside a multiprocessing.Pool, and its workers outlive a killed parent.
class Local(Executor):
    """Worker processes on this machine. A crash fails only the call that the worker ran.

    Unlike `multiprocessing`, it never imports the user's script, so that needs no main guard.
    """

    def __init__(self, workers: int) -> None:
        super().__init__(workers)
        self._idle = queue.SimpleQueue[subprocess.Popen[bytes]]()
        self._started: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()
        # A worker is idle until its thread here gets a turn, which takes 5 ms by default.
        self._usual_turn = sys.getswitchinterval()
        sys.setswitchinterval(min(self._usual_turn, 0.0005))

    def _take(self) -> subprocess.Popen[bytes]:
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        with self._lock:
            if self._closed:
                raise Crashed
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "synth.core.parallel.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is the parent's to handle
            )
            self._started.append(worker)
        return worker

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        worker = self._take()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump(pickle.dumps((function, arguments)), worker.stdin)
            worker.stdin.flush()
            outcome = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise Crashed from None
        self._idle.put(worker)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        super().close()
        sys.setswitchinterval(self._usual_turn)
        with self._lock:  # a worker may be starting
            for worker in self._started:
                worker.kill()
        self._threads.shutdown()
        for worker in self._started:
            with suppress(BrokenPipeError), worker:  # closes its pipes, and waits for it
                pass


def _in_folder(folder: Path, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        with chdir(folder):  # inputs are named, in `meta` too, as the user gave them
            return function(*arguments)
    except (SynthError, OSError) as error:
        return error  # raised, Ray would wrap its traceback around the message


class Ray(Executor):
    """Runs calls as Ray tasks. Each node needs Synth, and the same paths to inputs and --out."""

    def __init__(self, workers: int | None, address: str | None) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        self._ray = ray = require("ray", "ray")
        self._owned = not ray.is_initialized()
        if self._owned:
            address = address or os.environ.get("RAY_ADDRESS") or "local"
            own = _OWN_RAY | {"num_cpus": workers} if address == "local" else {}
            try:
                ray.init(address, logging_level="error", log_to_driver=False, **own)
            except (ConnectionError, ValueError) as error:
                problem = str(error).partition("\n")[0].rstrip(".")
                raise SynthError(f"Cannot reach Ray at {address}: {problem}.") from None
        self._remote = ray.remote(max_retries=_RAY_RETRIES)(_in_folder)
        super().__init__(workers or int(ray.cluster_resources().get("CPU", 1)))

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        ray, task = self._ray, self._remote.remote(Path.cwd(), function, arguments)
        while not ray.wait([task], timeout=0.2)[0]:
            if self._closed:
                ray.cancel(task, force=True)
                return None
        try:
            outcome = ray.get(task)
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError, MemoryError):
            raise Crashed from None
        except ray.exceptions.RayError as failure:
            problem = str(failure).strip().rpartition("\n")[2].rstrip(".")
            raise SynthError(
                f"A Ray task failed: {problem}. Check that every node is up and has this Synth."
            ) from failure
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        super().close()
        self._threads.shutdown()
        if self._owned:
            self._ray.shutdown()
