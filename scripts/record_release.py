"""Records a release's public surface and run folders, for tests/compatibility to hold us to.

Make tests/compatibility/releases/VERSION/ with a copy of the last release's inputs/ and
commands.yaml, and add a command for whatever is new. Then, with that release's source in CHECKOUT:

    PYTHONPATH=CHECKOUT python scripts/record_release.py tests/compatibility/releases/VERSION

Record a release once, and never again: its files stand for what users already have.
"""

import argparse
import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import synth

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from compatibility.public_surface import describe, shown_in
from compatibility.release_model import openings, serve_release
from compatibility.review_client import reviewing
from compatibility.stored_commands import as_opened, commands_of

CHECKOUT = Path(synth.__file__).resolve().parents[1]
# The first Python example on each of these pages, and the file that the page saves it as.
DOCUMENTED_PLUGINS = {"plugins.md": "glossary.py", "operators.md": "mine.py"}


def copy_documented_plugins(inputs):
    for page, name in DOCUMENTED_PLUGINS.items():
        text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
        (inputs / name).write_text(re.search(r"```python\n(.*?)```", text, re.S)[1], "utf-8")


def review(folder):
    """Accepts, rejects and edits a kept record each, and restores a dropped one."""
    with reviewing(folder) as call:
        first, second, third, *_ = call("records")["cards"]
        dropped, *_ = call("records?view=dropped")["cards"]
        edited = ["Which bird is this?", "这是一只喜鹊。"]
        for card, decision in [
            (first, {"verdict": "accept"}),
            (second, {"verdict": "reject"}),
            (third, {"verdict": "accept", "texts": edited}),
            (dropped, {"verdict": "accept"}),
        ]:
            call("decide", {"id": card["id"], "place": card["place"], **decision})


def interrupt(command):
    """Presses Ctrl-C in a training that has a checkpoint. Gives 0 if that is what ended it."""
    words = [sys.executable, "-m", "synth", *command.command.split(), "--out", command.out]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(command.out.rglob("trainer_state.json")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    return int(process.returncode != 130), errors


def make_tiny_model(folder):
    """Random weights and a tokenizer of bytes, a few kilobytes in all, for `synth train`."""
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, set_seed

    with tempfile.TemporaryDirectory() as scratch:
        vocabulary = synth.Vocabulary(vocab_size=280)
        synth.train_tokenizer("inputs/garden.md", out=scratch, chat=True, vocabulary=vocabulary)
        tokenizer = AutoTokenizer.from_pretrained(scratch)
    set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def record_runs(release):
    """Runs each command in the current folder, and notes what the release reads from its run."""
    steps = openings(CHECKOUT / "prompts")
    save(Path("steps.json"), steps)
    with closing(serve_release(steps)) as server:
        for command in commands_of(release):
            status, errors = interrupt(command) if command.stopped else command.run(server)
            if status != command.status:
                sys.exit(f"{command.name} ended with status {status}: {errors}")
            if command.reviewed:
                review(command.out)
            save(Path("opened", f"{command.name}.json"), as_opened(command.out))
            print(synth.Run(command.out))


def pack(archive):
    """Everything in the current folder but the inputs, without owners or local paths."""
    local = [str(folder).encode() for folder in (Path.home(), CHECKOUT, Path(sys.prefix))]
    files = [path for path in sorted(Path().rglob("*")) if path.is_file()]
    files = [path for path in files if path.parts[0] != "inputs" and path.suffix != ".log"]
    for path in files:
        if any(name in path.read_bytes() for name in local):
            sys.exit(f"{path} holds a path of this machine. Give its command relative paths.")
    with tarfile.open(archive, "x:xz") as tar:
        for path in files:
            entry = tarfile.TarInfo(path.as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as content:
                tar.addfile(entry, content)


def save(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("release", type=Path, help="the folder with inputs/ and commands.yaml")
    release = parser.parse_args().release.resolve()
    if (release / "runs.tar.xz").exists():
        sys.exit(f"{release} is recorded already. Use a new folder for a new release.")
    copy_documented_plugins(release / "inputs")
    save(release / "surface.json", shown_in(CHECKOUT, describe()))
    # Some stored files name the folder that they were made in, so that tells nothing of the user.
    with tempfile.TemporaryDirectory(prefix="recorded-", dir="/tmp") as scratch, chdir(scratch):
        shutil.copytree(release / "inputs", "inputs")
        make_tiny_model("tiny-model")
        record_runs(release)
        pack(release / "runs.tar.xz")


if __name__ == "__main__":
    main()
