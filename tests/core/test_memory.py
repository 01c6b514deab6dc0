from types import SimpleNamespace

import psutil
import pytest

from synth.core import memory

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A host with 100 GB free. Takes this process's groups, and the files of each group."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)

    def set_up(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return set_up


def test_without_groups_it_is_what_the_host_has(machine):
    assert memory.free_memory() == 100 * GB


def test_a_jobs_limit_holds_for_the_groups_inside_it(machine):
    stat = f"anon {2 * GB}\nfile {5 * GB}\nshmem {GB}"  # cached files are given back
    job = {"job/memory.max": 8 * GB, "job/memory.stat": stat}
    machine("0::/job/step", job | {"job/step/memory.max": "max", "job/step/memory.stat": stat})
    assert memory.free_memory() == 5 * GB


def test_a_version_1_container_sees_its_own_group_as_the_root(machine):
    files = {"memory/memory.limit_in_bytes": 8 * GB, "memory/memory.stat": f"total_rss {GB}"}
    machine("3:cpu,cpuacct:/docker/abc\n2:memory:/docker/abc", files)
    assert memory.free_memory() == 7 * GB
