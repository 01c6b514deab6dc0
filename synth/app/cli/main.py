"""The `synth` command: pick a command, call it, and turn the outcome into an exit status."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from synth.app.commands import COMMANDS, PLUGIN_GROUP, family, find_command, split_name
from synth.core.collecting import rare_collections
from synth.core.errors import StoppedEarly, SynthError


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` switches it off
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the data's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with rare_collections():  # while it imports, too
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
    name, rest = split_name(words)
    if not name or family(name) or name.split()[-1].startswith("-"):
        overview = _overview(family(name.partition(" ")[0]))
        overview.parse_args([word for word in name.split() if word.startswith("-")])
        overview.print_help(sys.stderr)
        raise SystemExit(2)
    command = find_command(name)
    from synth.app.cli.arguments import run_command

    if (result := run_command(name, command, rest)) is not None:
        print(result)
    if command.must_keep_rows and result.rejected and not result.kept:
        raise SynthError("Every row was rejected, so there is nothing to train on.")


def _overview(only: list[str]) -> argparse.ArgumentParser:
    from importlib.metadata import entry_points, version

    summaries = {name: COMMANDS[name].summary for name in only or COMMANDS}
    if not only:
        summaries |= dict.fromkeys(sorted(entry_points(group=PLUGIN_GROUP).names), "a plug-in")
        summaries["FILE.py:Class"] = "run a stage of your own"
    listing = "\n".join(f"  {name:<19}{summary}" for name, summary in summaries.items())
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
