"""The sampling calls as a registered torch operator, so that `torch.compile` can trace them.

This has the functions of `_core`, and is used only while compiling. Numbers enter the operator as
tensors, so that a new position or temperature does not mean a new graph.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _core
from ._draw import Draw

_TEXT = ("logprobs_mode", "filter_order")
_INTEGERS = ("valid_vocab_size", "bad_token", "logprobs", "check", "nextn")
_REALS = ("temperature", "top_p", "min_p", "bias_values", "draft_probs")
_DRAWS = ("sample", "sample_from_probs", "verify")


def _options(names: str, tensors: Sequence[Tensor], settings: str) -> dict[str, Any]:
    options: dict[str, Any] = dict(zip(names.split(), tensors, strict=True))
    for setting in settings.split():
        name, value = setting.split("=")
        options[name] = value if name in _TEXT else int(value)
    return options


@torch.library.custom_op("lotcast::call", mutates_args=())
def _call(
    function: str, logits: Tensor, names: str, tensors: Sequence[Tensor], settings: str
) -> list[Tensor]:
    options = _options(names, tensors, settings)
    if "bias_ids" in options:
        options["bias"] = options.pop("bias_ids"), options.pop("bias_values")
    ids = [options.pop("ids")] if "ids" in options else []
    result = getattr(_core, function)(None, logits, *ids, options)
    return [field for field in result if field is not None] if function in _DRAWS else [result]


@_call.register_fake
def _shapes(
    function: str, logits: Tensor, names: str, tensors: Sequence[Tensor], settings: str
) -> list[Tensor]:
    options = _options(names, tensors, settings)
    *batch, width = logits.shape

    def ints(*shape: Any) -> Tensor:
        return logits.new_empty(shape, dtype=torch.int32)

    def floats(*shape: Any) -> Tensor:
        return logits.new_empty(shape, dtype=torch.float32)

    if function == "kept":
        return [ints(*batch, (width + 31) // 32)]
    if function not in _DRAWS:
        return [floats(*options.get("ids", logits).shape)]
    fields = [ints(*batch), ints(*batch[:1])]
    if "logprobs" in options:
        n = options["logprobs"]
        n = torch.library.get_ctx().new_dynamic_size() if isinstance(n, Tensor) else n
        fields += [floats(*batch), ints(*batch), ints(*batch, n), floats(*batch, n)]
    return [*fields, ints(batch[0]), ints(*batch)] if function == "verify" else fields


def _tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach()
    dtype = torch.float64 if name in _REALS or name.endswith("_penalty") else torch.int64
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        width = max([len(row) for row in value])
        value = [[*row, *[-1] * (width - len(row))] for row in value]
    elif name == "seed" and isinstance(value, list | tuple):
        value = [_signed(seed) for seed in value]
    elif isinstance(value, int | float):
        return torch.scalar_tensor(_signed(value) if name == "seed" else value, dtype=dtype)
    return torch.as_tensor(value, dtype=torch.int32 if name == "allowed" else dtype)


def _signed(seed: Any) -> Any:
    return seed - 2**64 if 2**63 <= seed < 2**64 else seed


def _bias_pair(bias: Any) -> Any:
    if isinstance(bias, dict):
        return list(bias), list(bias.values())
    if all([row is None or isinstance(row, dict) for row in bias]):
        return [list(row or {}) for row in bias], [list((row or {}).values()) for row in bias]
    return bias


def _run(function: str, sampler: Any, logits: Tensor, given: Mapping[str, Any]) -> Any:
    options = {name: value for name, value in given.items() if value is not None}
    if sampler is not None or "device" in options or "group" in options:
        raise TypeError(f"{function}: torch.compile takes the free function, on the default device")
    out = options.pop("out", None)
    if "bias" in options:
        options["bias_ids"], options["bias_values"] = _bias_pair(options.pop("bias"))
    if isinstance(options.get("logprobs"), int) and options["logprobs"] == -1:
        del options["logprobs"]
    if function in _DRAWS and "seed" not in options and "entropy" not in options:
        # Drawn in the graph, which keeps the operator itself a pure function.
        options["entropy"] = torch.randint(-(2**63), 2**63 - 1, (), device=logits.device)
    names, tensors, settings = "", [], ""
    for name, value in options.items():
        if name in _TEXT or (name in _INTEGERS and isinstance(value, int)):
            settings += f" {name}={value if name in _TEXT else int(value)}"
        else:
            names += f" {name}"
            tensors.append(_tensor(name, value))
    results = _call(function, logits.detach(), names, tensors, settings)
    if function not in _DRAWS:
        return results[0] if out is None else out.copy_(results[0])
    fields = results if "logprobs" in options else [*results[:2], *[None] * 4, *results[2:]]
    if out is None:
        return Draw(*fields)
    for index, field in enumerate(fields):
        if field is not None:
            out[index].copy_(field)
    return out


def sample(sampler: Any, logits: Tensor, options: Mapping[str, Any]) -> Any:
    return _run("sample", sampler, logits, options)


def sample_from_probs(sampler: Any, probs: Tensor, options: Mapping[str, Any]) -> Any:
    return _run("sample_from_probs", sampler, probs, options)


def verify(sampler: Any, logits: Tensor, drafts: Any, options: Mapping[str, Any]) -> Any:
    return _run("verify", sampler, logits, {**options, "ids": drafts})


def score(sampler: Any, logits: Tensor, tokens: Any, options: Mapping[str, Any]) -> Any:
    return _run("score", sampler, logits, {**options, "ids": tokens})


def probabilities(sampler: Any, logits: Tensor, options: Mapping[str, Any]) -> Any:
    return _run("probabilities", sampler, logits, options)


def kept(sampler: Any, logits: Tensor, options: Mapping[str, Any]) -> Any:
    return _run("kept", sampler, logits, options)
