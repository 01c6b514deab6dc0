"""Runs a model's Python under bubblewrap: no network, no files to write, no other process."""

import json
import os
import platform
import secrets
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from synth.checks.scorers.python_tests import Tests, prepare
from synth.core.errors import SynthError

MEMORY_BYTES = 1 << 30
_INSIDE = Path(__file__).with_name("sandboxed.py")
_SLOTS = threading.Semaphore(os.cpu_count() or 1)  # more at once would eat into each one's time
# The audit number of each architecture, and its clone, clone3, socket, shmget, msgget, semget,
# io_uring_setup, fork and vfork. A limit on processes would not hold for root.
_REFUSED_CALLS = {
    "x86_64": (0xC000003E, (56, 435, 41, 29, 68, 64, 425, 57, 58)),
    "aarch64": (0xC00000B7, (220, 435, 198, 194, 186, 190, 425)),
}


def require_sandbox() -> None:
    if sys.platform != "linux" or platform.machine() not in _REFUSED_CALLS:
        raise SynthError("--verify code needs Linux on x86-64 or ARM64, for its sandbox.")
    if not shutil.which("bwrap"):
        raise SynthError("--verify code runs only in a sandbox. Run: apt-get install bubblewrap")
    if fault := run_tests("", prepare("assert True"), 30):
        raise SynthError(
            f"The sandbox does not start here ({fault}), so no code is run. It needs user "
            "namespaces, which a container may have to allow."
        )


def run_tests(code: str, tests: Tests, seconds: int) -> str:
    """Why the code fails its tests, or nothing if it passes."""
    passed = secrets.token_hex(16)  # code that merely exits has not passed
    reading, writing = os.pipe()
    task = {"code": code, "tests": tests._asdict(), "passed": passed}
    limits = {"seconds": seconds, "memory": MEMORY_BYTES, "report": writing}
    with _SLOTS, os.fdopen(reading, "rb") as report, tempfile.TemporaryFile() as calls:
        calls.write(_call_filter())
        calls.seek(0)
        try:
            subprocess.run(
                _command(calls.fileno()),
                input=json.dumps(task | limits).encode(),
                stdout=subprocess.DEVNULL,
                stderr=writing,  # bubblewrap's own; the code's goes where its output does
                pass_fds=(writing, calls.fileno()),
                env={"PATH": os.environ.get("PATH", os.defpath)},
                timeout=3 * seconds + 5,  # for code that sleeps; `seconds` is of the processor
            )
        except subprocess.TimeoutExpired:
            return f"it ran for over {seconds} s"
        finally:
            os.close(writing)
        said = report.read(300).decode(errors="replace").strip()
    return "" if said == passed else said or f"it exited, or ran for over {seconds} s"


def _command(filter_file: int) -> list[str]:
    python = Path(sys.executable).resolve()
    libraries = ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64", "/etc/ld.so.cache"]
    libraries += [str(python), str(Path(sys.base_prefix, "lib"))]
    return [
        *("bwrap", "--unshare-all", "--unshare-user", "--uid", "65534", "--cap-drop", "ALL"),
        *("--die-with-parent", "--new-session", "--clearenv", "--seccomp", str(filter_file)),
        *(word for path in libraries for word in ("--ro-bind-try", path, path)),
        *("--remount-ro", "/", "--chdir", "/"),
        *(str(python), "-I", "-S", "-B", "-c", _INSIDE.read_text(encoding="utf-8")),
    ]


def _call_filter() -> bytes:
    """A seccomp program. Each step is a code, how far to jump if true and if false, and a value."""
    architecture, calls = _REFUSED_CALLS[platform.machine()]
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    allow, refuse, x32_calls = 0x7FFF0000, 0x00050001, 0x40000000
    steps = [(load, 0, 0, 4), (if_equal, 0, len(calls) + 3, architecture), (load, 0, 0, 0)]
    steps += [(if_at_least, len(calls) + 1, 0, x32_calls)]
    steps += [(if_equal, len(calls) - at, 0, call) for at, call in enumerate(calls)]
    steps += [(give, 0, 0, allow), (give, 0, 0, refuse)]
    return b"".join(struct.pack("HBBI", *step) for step in steps)
