"""Starts a mock server in a test that also drives a browser."""

from concurrent.futures import ThreadPoolExecutor


def served(serve, script, **options):
    """The server's address. Playwright's event loop holds this thread, so another starts it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(serve, script, **options).result().url
