"""Opens users' array files, and replaces files whole."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from pathlib import Path
from tokenize import TokenError

import numpy as np

from .._draw import Array


def read_npy(path: Path) -> Array:
    """Maps the file, so its size costs no memory. This never unpickles."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError, SyntaxError, TokenError, OverflowError) as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers: {error}") from None


def _is_standard_output(path: Path | None) -> bool:
    try:
        return path is not None and os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def messages_beside(path: Path | None) -> contextlib.AbstractContextManager[object]:
    """Sends printed messages to standard error while `path` is the standard output."""
    return contextlib.redirect_stdout(sys.stderr if _is_standard_output(path) else sys.stdout)


def replace_file(path: Path, contents: bytes) -> None:
    """A failure leaves any existing file as it was."""
    if _is_standard_output(path):
        with open(1, "wb", closefd=False) as output:  # The shell may be appending it to a file.
            output.write(contents)
        return
    if path.exists() and not path.is_file():
        path.write_bytes(contents)  # A device or a pipe, which must not be renamed over.
        return
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        temporary.write_bytes(contents)
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise OSError(f"could not write {path}: {error.strerror}") from None
    finally:
        temporary.unlink(missing_ok=True)
