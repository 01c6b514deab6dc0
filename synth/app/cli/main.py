"""The `synth` command: pick a command, call it, and turn the outcome into an exit status."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from synth.app.commands import COMMANDS
from synth.core.errors import StoppedEarly, SynthError, unknown

_MAKE_TRAINING_FILES = ("encode", "export", "run")


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` switches it off
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    gc.set_threshold(50_000)  # with thousands of requests alive, the default wastes CPU
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the data's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv))
    except SynthError as error:
        print(f"synth: {error}", file=sys.stderr)
        return 3 if isinstance(error, StoppedEarly) else 2
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"synth: {error}. Fix that and run the command again.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("synth: Interrupted. Run the same command to continue.", file=sys.stderr)
        return 130
    return 0


def _dispatch(words: list[str]) -> None:
    for length in (2, 1):
        name = " ".join(words[:length])
        if name in COMMANDS:
            from synth.app.cli.arguments import run_command

            result = run_command(name, words[len(name.split()) :])
            if result is not None:
                print(result)
            if name in _MAKE_TRAINING_FILES and result.rejected and not result.kept:
                raise SynthError("Every row was rejected, so there is nothing to train on.")
            return
    family = [name for name in COMMANDS if name.split()[:1] == words[:1]]
    typed = words[: 2 if family else 1]
    if typed and typed[-1] not in {*family, *(name.split()[0] for name in family)}:
        if not typed[-1].startswith("-"):
            raise unknown("command", " ".join(typed), family or COMMANDS)
        _overview(family or list(COMMANDS)).parse_args(typed[-1:])
    _overview(family or list(COMMANDS)).print_help(sys.stderr)
    raise SystemExit(2)


def _overview(names: list[str]) -> argparse.ArgumentParser:
    from importlib.metadata import version

    listing = "\n".join(f"  {name:<19}{COMMANDS[name].summary}" for name in names)
    parser = argparse.ArgumentParser(
        prog="synth",
        usage="synth COMMAND [options]",
        description="Turn seed tasks or documents into training files for supervised fine-tuning."
        f"\n\ncommands:\n{listing}",
        epilog="Run 'synth COMMAND --help' for a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("synth-instruct"))
    return parser
