"""The one thread on which this process's models run.

Each thread that calls PyTorch gets its own team of OpenMP threads. With more of those than cores,
all of them sleep between operations, which left a CPU 40% idle.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def torch_thread() -> ThreadPoolExecutor:
    return _of_process(os.getpid())


@cache
def _of_process(_pid: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(1, "torch")
