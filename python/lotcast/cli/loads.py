"""Reads expert loads from the files that operators have."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from .._draw import Array
from .files import read_npy
from .load_table import read_table


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def _read_torch(path: Path) -> Any:
    try:
        import torch
    except ImportError:
        raise RuntimeError(f"reading {path} needs pip install torch") from None
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # A damaged archive or pickle can raise nearly anything.
            raise ValueError(f"{path} is not a whole .pt file of plain tensors") from None


def _entry(path: Path, contents: Any, key: str) -> Array:
    """The array under `key`, or the contents if they are one."""
    if isinstance(contents, dict):
        if key not in contents:
            raise ValueError(f"{path} must have the key {key}, but has {list(contents)[:5]}")
        contents = contents[key]
    try:
        array = np.asarray(contents.detach().double() if hasattr(contents, "detach") else contents)
    except ValueError:
        raise ValueError(f"{path}: the rows of {key} must all be of one length") from None
    if array.dtype.kind not in "iuf" or array.size == 0:
        raise ValueError(f"{path}: {key} must be an array of numbers, and not empty")
    return array


def read_loads(path: Path, decimal: str | None) -> tuple[Array, list[int]]:
    """Loads [steps, layers, experts], and the layers' numbers."""
    reader = {".json": _read_json, ".npy": read_npy, ".pt": _read_torch}.get(path.suffix.lower())
    if reader is None:
        loads, layers = read_table(path, decimal)
    else:
        loads = _entry(path, reader(path), "logical_count")
        if not 1 <= loads.ndim <= 3:
            raise ValueError(
                f"{path} must hold [layers, experts] or [steps, layers, experts], "
                f"but has shape {list(loads.shape)}"
            )
        loads = loads[(None,) * (3 - loads.ndim)]
        layers = list(range(loads.shape[1]))
    if not (good := np.isfinite(loads) & (loads >= 0)).all():
        step, layer, expert = np.argwhere(~good)[0]
        raise ValueError(
            f"{path}: loads must be finite and at least 0, but step {step}, layer {layer}, "
            f"expert {expert} has {loads[step, layer, expert]}"
        )
    return loads, layers


def read_placement(path: Path) -> Array:
    return _entry(path, _read_json(path), "physical_to_logical_map")
