"""`filter` and `encode` on one core and on two, and on Ray across two nodes.

SYNTH_TEST_DATA=... python scripts/bench/workers.py cores|nodes

`nodes` needs root, and makes two network namespaces that reach only each other, since Ray probes
cloud metadata addresses.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

COMMANDS = {"filter": [], "encode": ["--tokenizer", "HuggingFaceTB/SmolLM2-135M-Instruct"]}
HEAD, OTHER = "198.18.0.1", "198.18.0.2"  # reserved for benchmarks


def chats(folder, copies):
    source = Path(os.environ["SYNTH_TEST_DATA"], "chats/alpaca_en_demo.json")
    lines = [json.dumps(row) + "\n" for row in json.loads(source.read_bytes())]
    (folder / "chats.jsonl").write_text("".join(lines * copies))
    return len(lines) * copies


def run(folder, command, name, *options, on=()):
    """Gives the seconds, start-up included, and the files."""
    out, started = folder / f"{command}-{name}", time.perf_counter()
    words = [command, folder / "chats.jsonl", "--out", out, *COMMANDS[command], *options]
    subprocess.run([*on, sys.executable, "-m", "synth", *words], check=True, stdout=sys.stderr)
    seconds = time.perf_counter() - started
    outputs = json.loads((out / "manifest.json").read_bytes())["outputs"]
    return seconds, [(out / name).read_bytes() for name in outputs]


def cores(folder):
    count, (first, second, *_) = chats(folder, 200), sorted(os.sched_getaffinity(0))
    for command in COMMANDS:
        one, alone = run(folder, command, "one", on=["taskset", "-c", str(first)])
        two, spread = run(folder, command, "two", on=["taskset", "-c", f"{first},{second}"])
        assert alone == spread
        with ThreadPoolExecutor() as threads:  # what the machine gives for work that shares nothing
            apart = [
                threads.submit(run, folder, command, core, on=["taskset", "-c", str(core)])
                for core in (first, second)
            ]
        limit = sum(one / each.result()[0] for each in apart)
        print(f"{command}: {count / one:,.0f} rows a second on one core")
        print(f"  {one / two:.2f} times that on two; two separate commands give {limit:.2f}")


def nodes(folder):
    if "ISOLATED" not in os.environ:
        settings = {"ISOLATED": "1", "RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}
        settings |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        settings["HF_HOME"] = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        # In a process namespace too, so that Ray's processes end with this one.
        alone = ["unshare", "--net", "--pid", "--fork", "--mount-proc", sys.executable, *sys.argv]
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        subprocess.run(alone, env=os.environ | settings | {"HOME": str(folder)}, check=True)
        return
    holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
    time.sleep(1)
    there, ray = f"nsenter --net -t {holder.pid}", Path(sys.executable).with_name("ray")
    start = f"{ray} start --object-store-memory 200000000 --disable-usage-stats --node-ip-address"
    for line in [
        f"ip link add head type veth peer name other netns {holder.pid}",
        f"ip address add {HEAD}/30 dev head",
        f"{there} ip address add {OTHER}/30 dev other",
        *(f"ip link set {device} up" for device in ("lo", "head")),
        *(f"{there} ip link set {device} up" for device in ("lo", "other")),
        # The head has no cores, so all work crosses the link.
        f"{start} {HEAD} --head --num-cpus 0 --include-dashboard false --temp-dir {folder}/ray",
        f"{there} {start} {OTHER} --address {HEAD}:6379 --num-cpus 2",
    ]:
        subprocess.run(line.split(), check=True, stdout=sys.stderr)
    count = chats(folder, 10)
    for command in COMMANDS:
        local = run(folder, command, "local", "--workers", "2")[1]
        assert local == run(folder, command, "ray", "--ray-address", f"{HEAD}:6379")[1]
        print(f"{command}: the same files for {count:,} rows from local workers and from Ray")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        {"cores": cores, "nodes": nodes}[sys.argv[1]](Path(scratch))
