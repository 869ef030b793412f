"""The `lotcast` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from .. import __version__
from . import balance, check, generate, info, sample


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="lotcast", description="Exact, fast choices for LLMs.")
    parser.add_argument("--version", action="version", version=f"lotcast {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (sample, generate, balance, info, check):
        module.add_commands(commands)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The exit flushes again.
        return 141
    except (OSError, ValueError, TypeError, RuntimeError, MemoryError) as error:
        print("lotcast:", " ".join(str(error).split()) or "out of memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
