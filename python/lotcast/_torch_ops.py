"""The sampling calls as a registered torch operator, so that torch can trace them.

Its `call` stands in for `_core.call`, only while tracing. A call's options travel as a
template with holes, and the operator fills them in and makes the eager call, whose checks therefore
apply. Numbers are holes too, so that a new seed or temperature does not mean a new graph.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _core
from ._draw import Draw
from ._options import OPTIONS, needs_entropy

_DRAWS = OPTIONS["seed"].calls
_HANDLES = [name for name, option in OPTIONS.items() if option.type in ("Device", "object")]
_HALF = 2**32  # An operator's integers have 63 bits and a seed has 64, so each goes in two halves.
_parse = functools.lru_cache(maxsize=256)(ast.literal_eval)

# isinstance is given tuples here, since torch 2.6 cannot trace a union of types.


def _template(value: Any, tensors: list[Any], integers: list[Any]) -> str:
    """A Python literal. A hole is bytes: b't' for a tensor, b'f' a float, and b'i' an integer."""
    if value is None or isinstance(value, (bool, str)):
        return repr(value)
    if isinstance(value, (int, torch.SymInt)):
        integers += [value // _HALF, value % _HALF]
        return "b'i'"
    if isinstance(value, (float, torch.SymFloat)):
        tensors.append(torch.ones((), dtype=torch.float64, device="cpu") * value)
        return "b'f'"
    if isinstance(value, dict):
        keys = [key if isinstance(key, (bool, str, float)) else int(key) for key in value]
        items = [_template(item, tensors, integers) for item in value.values()]
        return "{" + "".join([f"{k!r}:{item}," for k, item in zip(keys, items, strict=True)]) + "}"
    if isinstance(value, (list, tuple)):
        text = "".join([_template(item, tensors, integers) + "," for item in value])
        return f"[{text}]" if isinstance(value, list) else f"({text})"
    if not isinstance(value, (Tensor, np.ndarray, np.generic)) or hasattr(value, "filled"):
        raise TypeError("a traced call takes only numbers, lists, dicts and plain arrays")
    tensors.append(value.detach() if isinstance(value, Tensor) else torch.as_tensor(value))
    return "b't'"


def _filled(template: str, tensors: Sequence[Tensor], integers: Sequence[int], real: bool) -> Any:
    arrays, halves = iter(tensors), iter(integers)

    def fill(part: Any) -> Any:
        if part == b"i":
            return next(halves) * _HALF + next(halves)
        if isinstance(part, bytes):
            return next(arrays).item() if part == b"f" and real else next(arrays)
        if isinstance(part, dict):
            return {key: fill(item) for key, item in part.items()}
        return type(part)(map(fill, part)) if isinstance(part, (list, tuple)) else part

    return fill(_parse(template))


def _gives_draw(function: str, options: Mapping[str, Any]) -> bool:
    return function in _DRAWS or "logprobs" in options


def _present(fields: Any) -> list[Tensor]:
    return [fields] if isinstance(fields, Tensor) else [f for f in fields if f is not None]


def _empty_like(out: Any) -> Any:
    if isinstance(out, Tensor):
        return out.new_empty(out.shape)
    return Draw(*[None if field is None else _empty_like(field) for field in out])


def _run(
    function: str, logits: Tensor, template: str, tensors: list[Tensor], integers: list[int]
) -> list[Tensor]:
    options = _filled(template, tensors, integers, real=True)
    if "out" in options:
        options["out"] = _empty_like(options["out"])  # The graph copies it into the caller's.
    return _present(_core.call(function, None, logits, options))


def _shape_of(ids: Any) -> tuple[int, ...]:
    """The shape of an array, or of nested lists once they are padded."""
    if not isinstance(ids, (list, tuple)):
        return tuple(getattr(ids, "shape", ()))
    return (len(ids), *max(map(_shape_of, ids), default=()))


def _shapes(
    function: str, logits: Tensor, template: str, tensors: list[Tensor], integers: list[int]
) -> list[Tensor]:
    options = _filled(template, tensors, integers, real=False)
    *batch, width = logits.shape
    if "node_offsets" in options:
        rows, drafts = _shape_of(options["drafts"])
        batch = [rows, drafts + 1]

    def ints(*shape: Any) -> Tensor:
        return logits.new_empty(shape, dtype=torch.int32)

    def floats(*shape: Any) -> Tensor:
        return logits.new_empty(shape, dtype=torch.float32)

    if "out" in options:
        return _present(_empty_like(options["out"]))
    if function == "kept":
        return [ints(*batch, (width + 31) // 32)]
    if not _gives_draw(function, options):
        return [floats(*_shape_of(options.get("tokens", logits)))]
    fields = [ints(*batch), ints(*batch[:1])]
    if "logprobs" in options:
        given = options["logprobs"]
        counts = given if isinstance(given, (list, tuple)) else [given]
        n: Any
        if all(isinstance(count, (int, torch.SymInt)) for count in counts):
            n = functools.reduce(lambda most, count: torch.sym_max(most, count), counts, 0)
        else:
            n = torch.library.get_ctx().new_dynamic_size()
        fields += [floats(*batch), ints(*batch), ints(*batch, n), floats(*batch, n)]
    return [*fields, ints(batch[0]), ints(*batch)] if function == "verify" else fields


def _operator(name: str, **keywords: Any) -> Any:
    schema = "(str function, Tensor logits, str template, Tensor[] tensors, SymInt[] integers)"
    operator = torch.library.custom_op(
        f"lotcast::{name}", _run, mutates_args=(), schema=f"{schema} -> Tensor[]", **keywords
    )
    operator.register_fake(_shapes)
    return operator


_call = _operator("call")
# The same, with a tag that makes torch.compile leave it out of CUDA graphs. A torch that lacks the
# tag is too old for calls on a GPU.
_uncaptured = (
    _operator("call_uncaptured", tags=[torch.Tag.cudagraph_unsafe])
    if hasattr(torch.Tag, "cudagraph_unsafe")
    else _call
)


def _can_replay(name: str, value: Any) -> bool:
    """Whether a CUDA graph may hold this option. torch records a graph for each integer's value."""
    if isinstance(value, tuple):
        return all(part is None or (isinstance(part, Tensor) and part.is_cuda) for part in value)
    if isinstance(value, Tensor):
        return value.is_cuda
    return isinstance(value, (str, int, torch.SymInt)) and name != "position"


def call(function: str, sampler: Any, logits: Tensor, given: Mapping[str, Any]) -> Any:
    options = {name: value for name, value in given.items() if value is not None}
    if sampler is not None or [name for name in _HANDLES if name in options]:
        raise TypeError(f"{function}: torch traces only the free function, on the default device")
    if isinstance(options.get("logprobs"), int) and options["logprobs"] == -1:
        del options["logprobs"]
    if function in _DRAWS and needs_entropy(options) and "entropy" not in options:
        # Drawn in the graph, which keeps the operator itself a pure function.
        options["entropy"] = torch.randint(-(2**63), 2**63 - 1, (), device=logits.device)
    tensors: list[Tensor] = []
    integers: list[int] = []
    template = _template(options, tensors, integers)
    replays = not logits.is_cuda or all(_can_replay(*option) for option in options.items())
    results = (_call if replays else _uncaptured)(
        function, logits.detach(), template, tensors, integers
    )
    if "out" in options:
        for index, field in enumerate(_present(options["out"])):
            field.copy_(results[index])
        return options["out"]
    if not _gives_draw(function, options):
        return results[0]
    return Draw(*(results if "logprobs" in options else [*results[:2], *[None] * 4, *results[2:]]))
