import gzip
import http.client
import json
import signal
import socket
from urllib.parse import urlsplit

import pytest

from synth import Example

PNG = b"\x89PNG\r\n\x1a\n and so on"


def fetch(server, path, body=None, **headers):
    address = urlsplit(server.address)
    connection = http.client.HTTPConnection(address.netloc)
    target = path if path.startswith("/") else address.path + path
    connection.request("POST" if body else "GET", target, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, response.read(), response.headers


@pytest.mark.slow
def test_only_the_page_itself_is_answered(make_run, launch):
    run = make_run(Example.of("Q", "A"))
    server = launch(run)
    address = urlsplit(server.address)
    assert address.hostname == "127.0.0.1"
    (card,) = json.loads(fetch(server, "records")[1])["cards"]
    body = {"id": card["id"], "place": card["place"], "verdict": "reject"}
    for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "null"}):
        assert fetch(server, "decide", body, **headers)[0] == 403
        assert fetch(server, "records", **headers)[0] == 403
    assert [fetch(server, path)[0] for path in ("/", "/records", "/wrong/records")] == [403] * 3
    assert fetch(server, "decide", body | {"verdict": "maybe"})[0] == 400
    assert not (run / "review.jsonl").exists()
    assert "default-src 'none'" in fetch(server, "")[2]["Content-Security-Policy"]

    assert fetch(server, "decide", body, Origin=f"http://{address.netloc}")[0] == 200
    assert json.loads((run / "review.jsonl").read_text())["verdict"] == "reject"
    server.send_signal(signal.SIGINT)
    assert "In review: rejected 1." in server.communicate(timeout=20)[0]
    assert server.returncode == 0


@pytest.mark.slow
def test_only_real_media_that_a_record_names_is_served(make_run, launch, tmp_path):
    files = {"a.png": PNG, "a.png.gz": gzip.compress(b"private"), "unnamed.png": PNG}
    for name, content in (files | {"notes.png": b"private", "a.svg": b"<svg/>"}).items():
        (tmp_path / name).write_bytes(content)
    example = Example.of("Q", "A")
    example.images = ["a.png", "notes.png", "a.svg", "run", "missing.png", "nul\0"]
    server = launch(make_run(example), "--media-root", tmp_path)
    media = "media?file=data.jsonl&offset=0&number="
    status, content, headers = fetch(server, f"{media}0", **{"Accept-Encoding": "gzip"})
    assert (status, content, headers["Content-Type"]) == (200, PNG, "image/png")
    assert fetch(server, f"{media}0", Range="bytes=1-3")[:2] == (206, b"PNG")
    assert {fetch(server, f"{media}{number}")[0] for number in range(1, 7)} == {404}
    assert {fetch(server, path)[0] for path in ("data.jsonl", "../unnamed.png")} == {404}
    assert fetch(server, "media?file=../unnamed.png&offset=0&number=0")[0] == 409


@pytest.mark.slow
def test_an_address_is_one_runs_and_one_users(make_run, launch, tmp_path, monkeypatch):
    run, other = make_run(), make_run(name="other")
    first, second, third = (urlsplit(launch(x).address) for x in (run, run, other))
    assert first.port != second.port and first.path == second.path != third.path
    (key,) = (tmp_path / "cache").rglob("*.key")
    assert key.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(key))  # a file, so no key can be kept there
    assert urlsplit(launch(run).address).path != first.path


@pytest.mark.parametrize("command", ["report", "review"])
def test_what_is_no_run_is_explained(cli, tmp_path, command):
    assert cli(command, tmp_path / "nothing")[0] == 2
    status, _, error = cli(command, tmp_path)
    assert status == 2 and "is not a run folder" in error


def test_a_port_in_use_is_explained(cli, make_run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, error = cli("review", make_run(), "--port", taken.getsockname()[1])
    assert status == 2 and "Use another --port" in error
