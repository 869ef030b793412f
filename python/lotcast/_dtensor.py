"""Sharded calls on a DTensor. Its `call` stands in for `_core.call`, and gives back DTensors."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.distributed.tensor import DTensor, Replicate, Shard

from . import _core, _groups, _torch
from ._draw import Draw, on_host
from ._mesh import Mesh, make_layout
from ._options import OPTIONS, needs_entropy

# The options of which one list may serve every row.
_LISTS = [o.name for o in OPTIONS.values() if o.type in ("Lists", "Table") and not o.positional]
_BIASES = [o.name for o in OPTIONS.values() if o.type == "Bias"]
_PICKED = ["history", "prompt", "output_counts", "prompt_mask"]  # By history_row.


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _serves_every_row(name: str, value: Any) -> bool:
    if not _is_sequence(value):
        return True
    return name in _LISTS and (len(value) == 0 or not _is_sequence(value[0]))


def _holds_dicts(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(map(_holds_dicts, value))
    return value is None or isinstance(value, dict)


def _local_rows(name: str, value: Any, rows: slice, batch: int) -> Any:
    """This rank's share of an option that is given for the whole batch."""
    if name in _BIASES and isinstance(value, list | tuple):
        if not _holds_dicts(value):
            kind = list if isinstance(value, list) else tuple
            return kind(_local_rows("history", array, rows, batch) for array in value)
    elif _serves_every_row(name, value):
        return value
    if len(value) != batch:
        raise ValueError(f"{name} must have the whole batch's {batch} rows, but has {len(value)}")
    return value[rows]


def call(function: str, sampler: Any, logits: DTensor, given: Mapping[str, Any]) -> Any:
    options: dict[str, Any] = {
        k: v.full_tensor() if isinstance(v, DTensor) else v for k, v in given.items()
    }
    if any(options.get(name) is not None for name in ("group", "vocab_offset", "out")):
        raise TypeError(f"{function}: group, vocab_offset and out are for a rank's own columns")
    if "logprobs" in options:
        options["logprobs"] = on_host(options["logprobs"])  # It sets the results' width.
    devices, last = logits.device_mesh, logits.ndim - 1
    layout = make_layout(logits.shape, Mesh(devices.shape), logits.placements, devices.shape)
    place = list(devices.get_coordinate() or ())
    offset, shape, first_copy = layout.boxes()[np.ravel_multi_index(place, devices.shape)]
    dims = [p.dim % logits.ndim if isinstance(p, Shard) else None for p in logits.placements]
    if any(dim not in (None, 0, last) for dim in dims):
        raise ValueError(f"{function}: logits may be split only by batch and by vocabulary")
    if options.get("node_offsets") is not None and 0 in dims:
        raise ValueError(f"{function}: flat logits may be split only by vocabulary")

    # Replicas that draw without a seed join the group, with no columns, so that they agree.
    fresh = function != "score" and needs_entropy(options)
    axes = [axis for axis, dim in enumerate(dims) if dim == last or (dim is None and fresh)]
    local = logits.to_local()[..., : None if first_copy or not fresh else 0]
    if axes := [axis for axis in axes if devices.size(axis) > 1]:
        transports = (_groups.adapt(devices.get_group(axis)) for axis in axes)
        options["vocab_offset"] = offset[-1]
        group = functools.reduce(_groups.product, transports)
    widest = None
    if last > 0 and shape[0] != logits.shape[0]:
        # Rows on different ranks must not share their noise, as they would with equal streams.
        one_seed = function != "score" and not _is_sequence(options.get("seed"))
        if one_seed and options.get("stream") is None:
            options["stream"] = torch.arange(logits.shape[0], device=local.device)
        elif fresh:
            own = options.get("entropy")
            options["entropy"] = (_torch.entropy(local) if own is None else own) ^ offset[0]
        if np.ndim(options.get("logprobs", 0)) > 0:
            widest = max(int(torch.as_tensor(options["logprobs"]).max()), 0)
        rows = slice(offset[0], offset[0] + shape[0])
        tables = _PICKED if options.get("history_row") is not None else []
        options |= {
            k: _local_rows(k, v, rows, logits.shape[0])
            for k, v in options.items()
            if k not in tables
        }
    result = _core.call(function, sampler, local, options | ({"group": group} if axes else {}))

    def spread(field: Any) -> DTensor:
        placements = [Shard(0) if dim == 0 and last > 0 else Replicate() for dim in dims]
        rows = logits.shape[:1] if Shard(0) in placements else field.shape[:1]
        whole = torch.empty((*rows, *field.shape[1:]), device="meta")
        return DTensor.from_local(
            field, devices, placements, shape=whole.shape, stride=whole.stride()
        )

    if not isinstance(result, Draw):
        return spread(result)
    if widest is not None:
        padding = (0, widest - result.top_tokens.shape[-1])
        result = result._replace(
            top_tokens=torch.nn.functional.pad(result.top_tokens, padding, value=-1),
            top_logprobs=torch.nn.functional.pad(result.top_logprobs, padding, value=-torch.inf),
        )
    return Draw(*(None if field is None else spread(field) for field in result))
