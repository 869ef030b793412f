"""Opens users' array files."""

from __future__ import annotations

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
