"""Starts `synth review`, and talks to it as its page does."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener


@contextmanager
def reviewing(folder):
    """Gives `call(route, body)`, which posts if there is a body, and returns the JSON answer."""
    command = [sys.executable, "-m", "synth", "review", folder, "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            line = server.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1\S+", line)
            assert address, line

            def call(route, body=None):
                data = None if body is None else json.dumps(body).encode()
                with build_opener(ProxyHandler({})).open(address[0] + route, data, 30) as answer:
                    return json.load(answer)

            yield call
        finally:
            server.terminate()
