"""What a run survives, and that its output never depends on how it was made."""

import importlib.util
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

import synth

HAZARDS = """
import os, signal, time
from synth.curate.cleaning.operators import Mapper

class Hazards(Mapper):
    def map(self, draft):
        if draft.text == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        while draft.text == "wait" and os.path.exists("hold"):
            open("waiting", "w").close()
            time.sleep(0.05)
        return draft.text
"""


@pytest.fixture
def corpus(write, prose, tmp_path, monkeypatch):
    """Several shards, with duplicates of each kind far from their originals."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hazards.py").write_text(HAZARDS)
    (tmp_path / "r.yaml").write_text("steps: [hazards.py:Hazards, minhash_dedup, substring_dedup]")
    texts = [prose(40) for _ in range(450)]
    copies = [texts[0], texts[1][5:], f"{prose(30)} {texts[2][:900]}"]
    write([*texts, "wait", *copies])
    return "in.jsonl"


def command(*words):
    return [sys.executable, "-m", "synth", "clean", *words]


def outputs(folder):
    run = synth.Run(folder)
    files = [(run.path / name).read_bytes() for name in ("data.jsonl", "rejected.jsonl")]
    return files, run.manifest.counts, run.manifest.stats


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_output(corpus, tmp_path, sent):
    (tmp_path / "hold").touch()
    words = [corpus, "--out", "out", "--recipe", "r.yaml", "--workers", "1"]
    with subprocess.Popen(command(*words), stderr=subprocess.PIPE, text=True) as parent:
        try:
            until((tmp_path / "waiting").exists)
            workers = psutil.Process(parent.pid).children()
        finally:
            parent.send_signal(sent)
        assert parent.wait(20) == (130 if sent == signal.SIGINT else -sent)
        until(lambda: all(map(is_gone, workers)))
        assert workers and "Traceback" not in parent.stderr.read()
    (tmp_path / "hold").unlink()
    run = synth.clean(corpus, out="out", recipe="r.yaml", workers=2)
    assert (
        "Reused 2 finished shards" in str(run)
        and run.manifest.counts.reasons["near_duplicate"] == 2
    )
    assert outputs(run) == outputs(synth.clean(corpus, out="whole", recipe="r.yaml", workers=1))


@pytest.mark.slow
def test_only_an_unchanged_run_is_reused(run_clean, tmp_path):
    assert "reused" not in str(run_clean(["A b"], ["case"]))
    assert "reused" in str(run_clean(["A b"], ["case"]))
    assert [d.text for d in run_clean(["A c"], ["case"]).records()] == ["a c"]
    (tmp_path / "out" / "data.jsonl").write_text("")
    assert [d.text for d in run_clean(["A c"], ["case"]).records()] == ["a c"]
    assert [d.text for d in run_clean(["A c"], [{"case": {"to": "upper"}}]).records()] == ["A C"]


@pytest.mark.slow
def test_bad_files_become_rejections(corpus, tmp_path):
    (tmp_path / "docs").mkdir()
    for name, text in {
        "a.txt": "fine",
        "b.txt": "crash",
        "c.pdf": "%PDF-1.4",
        "d.md": "ok",
    }.items():
        (tmp_path / "docs" / name).write_text(text)
    for _ in range(2):  # the run folder is inside the input, and must not be read back
        run = synth.clean("docs", out="docs/out", recipe=["hazards.py:Hazards"])
        assert [document.text for document in run.records()] == ["fine", "ok"]
        crashed, damaged = run.rejections()
        assert (
            crashed.reason == "crashed" and "b.txt" in crashed.detail and "c.pdf" in damaged.detail
        )


@pytest.mark.slow
def test_a_full_disk_corrupts_nothing(corpus):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    words = [corpus, "--out", "out", "--recipe", "r.yaml"]
    full = subprocess.run(command(*words), preexec_fn=limit, capture_output=True, text=True)
    assert full.returncode == 3 and "No space is left" in full.stderr
    run = synth.clean(corpus, out="out", recipe="r.yaml")
    assert (run.kept, run.rejected, len(list(run.records()))) == (452, 2, 452)


@pytest.mark.slow
def test_a_script_needs_no_main_guard(write, tmp_path):
    (tmp_path / "script.py").write_text(
        "import synth\nfrom synth.curate.cleaning.operators import Mapper\n"
        "class Twice(Mapper):\n    def map(self, draft): return draft.text * 2\n"
        f"run = synth.clean({str(write(['ab']))!r}, out='out', recipe=[Twice()])\n"
        "print(next(run.records()).text)"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path) == b"abab\n"


@pytest.mark.slow
def test_substring_removal_checks_its_memory(run_clean, prose, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    rows = [prose(20)]
    with pytest.raises(synth.SynthError, match=r"needs up to 1 MB.*--skip substring_dedup"):
        run_clean(rows, ["exact_dedup", "substring_dedup"])
    assert "Reused 1" in str(
        run_clean(rows, ["exact_dedup", "substring_dedup"], skip=["substring_dedup"])
    )


def test_no_file_of_a_finished_run_holds_replaced_pii(run_clean, tmp_path):
    rows = [
        {"text": "电话  13812345678 &amp; 其他", "title": "13812345678"},
        "Write to secret&#64;fastpost.org today",
        "13812345678",
        {"note": "13812345678"},
    ]
    run = run_clean(rows, ["unicode", "whitespace", {"length": {"min_chars": 12}}, "pii"])
    for path in filter(os.path.isfile, (tmp_path / "out").rglob("*")):
        assert "1234567" not in path.read_text().replace(str(tmp_path), "")
        assert "secret&" not in path.read_text() and "secret@" not in path.read_text()
    _, whitespace, length, pii = run.manifest.stats["steps"]
    assert whitespace["samples"][0]["after"] == "电话 ••••••••••• & 其他"
    assert (pii["seen"], pii["changed"], length["seen"], length["dropped"]) == (2, 2, 3, 1)
    assert sum(sum(measure["counts"]) for measure in length["measures"]) == 3
    assert all(
        len(m["edges"]) == len(m["counts"]) + 1 and m["min"] == 12 for m in length["measures"]
    )


def test_every_shared_document_is_accounted_for(data, tmp_path):
    sources = [data / "documents", data / "warc"]
    run = synth.clean(sources, out=tmp_path / "out", reading={"ocr": False})
    records = [*run.records(), *(rejection.record for rejection in run.rejections())]
    assert {r.meta.source for r in records} == {str(p) for s in sources for p in s.iterdir()}
    assert run.kept >= 9


RAY = """
import json, subprocess, sys, ray
ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1",
         object_store_memory=100_000_000, logging_level="error")
address = ray.get_runtime_context().gcs_address
subprocess.run([*json.loads(sys.argv[1]), "--ray-address", address], check=True)
ray.shutdown()
"""


@pytest.mark.slow
def test_ray_gives_the_local_result(corpus, tmp_path):
    """Ray probes cloud metadata addresses, so it runs where there is only a loopback device."""
    if not (importlib.util.find_spec("ray") and shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs ray, unshare and ip")
    if subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    isolated = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    on_ray = json.dumps(command(corpus, "--out", "ray_out", "--recipe", "r.yaml"))
    environment = os.environ | {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"}
    subprocess.run(
        [*isolated, sys.executable, "-c", RAY, on_ray], env=environment, check=True, timeout=200
    )
    assert outputs("ray_out") == outputs(synth.clean(corpus, out="local", recipe="r.yaml"))


def test_pii_in_numbers_nested_values_and_json_escapes_is_replaced(run_clean):
    extra = {"id": 13900000000, "phone": 13812345678, "year": 2023, "cc": [{"to": "a@b.cn"}]}
    unread = {"note": "电话62345678\n13812345678😀13812345678"}
    run = run_clean([{"text": "Hello.", **extra}, unread], ["pii"])
    (kept,), (rejected,) = run.records(), run.rejections()
    assert kept.meta.extra == extra | {"phone": "[PHONE]", "cc": [{"to": "[EMAIL]"}]}
    assert json.loads(rejected.record) == {"note": "电话[PHONE]\n[PHONE]😀[PHONE]"}


def test_placeholders_do_not_make_a_document_english(run_clean):
    table = "| 姓名 | 电话 | 邮箱 |\n" + "| 张三 | 13812345678 | zs@example.cn |\n" * 3
    (kept,) = run_clean(
        [table], ["pii", {"language": {"keep": ["ZH-cn"], "min_score": 0.3}}]
    ).records()
    assert kept.meta.lang == "zh"


@pytest.mark.slow
def test_a_worker_of_multiprocessing_can_clean(write, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, synth\n"
        f"def kept(out): return synth.clean({str(write(['A', 'B']))!r}, out=out).kept\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.Pool(1) as pool: print(pool.map(kept, ['out']))"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path) == b"[2]\n"
