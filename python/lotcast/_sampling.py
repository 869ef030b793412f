"""The sampling calls. docs/sampling.md gives their rules."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._draw import Array, Draw
from ._mesh import DistributedArray

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import KeptSetOptions, ProbsOptions, SampleOptions, ScoreOptions, VerifyOptions


@functools.cache
def _torch() -> Any:
    return importlib.import_module("._torch", __package__)


def route(logits: Array) -> Any:
    """The module that takes these logits. Each has the functions of `_core`."""
    if type(logits) is np.ndarray:
        return _core
    torch = sys.modules.get("torch")
    if torch is None:
        return _core
    if torch.compiler.is_compiling() or (
        isinstance(logits, torch.Tensor) and _torch().is_tracing()
    ):
        from . import _torch_ops

        return _torch_ops
    if type(logits).__name__ == "DTensor":
        from . import _dtensor

        return _dtensor
    return _core


def whole(array: Array) -> Array:
    """For the calls that need each row in one place."""
    if isinstance(array, DistributedArray):
        return array.compose()
    return array.full_tensor() if type(array).__name__ == "DTensor" else array


def sample(logits: Array, **options: Unpack[SampleOptions]) -> Draw:
    """Draw one token for each row of `logits`, [B, V] or [V].

    Each number below is a scalar, or one value per row. In brackets is the value that turns it off.

    Filters: `temperature` (1; and 0 is greedy), `top_k` (0), `top_p` (1), `min_p` (0), and
        `filter_order`.
    Noise: `seed` with `position`, and `stream`. Without a seed, each row of each call is fresh.
    Masks: `allowed_ids` (lists of token ids) and `allowed` (a bool for each token, or a bitmask).
    Edits: `bias`, and with `history` and `prompt_length`, `repetition_penalty` (1),
        `frequency_penalty` (0) and `presence_penalty` (0).
    Logprobs: `logprobs` (how many top tokens; -1 is off) and `logprobs_mode`.
    Shards: `group` with `vocab_offset`, or logits that are a DistributedArray or a DTensor.
    Others: `valid_vocab_size`, `out`, `device`, and `check=False` to get `bad_token` and a status
        for a bad row where there would be a ValueError.
    """
    draw: Draw = route(logits).sample(None, logits, options)
    return draw


def sample_from_probs(probs: Array, **options: Unpack[ProbsOptions]) -> Draw:
    """Draw by inverting each row's CDF in id order. Rows need not sum to 1.

    Takes `sample`'s noise and other options, and `nextn` for a next-n draft head's uniform.
    """
    probs = whole(probs)
    draw: Draw = route(probs).sample_from_probs(None, probs, options)
    return draw


def verify(logits: Array, drafts: Array, **options: Unpack[VerifyOptions]) -> Draw:
    """Check `drafts` [B, n] against target `logits` [B, n + 1, V].

    Takes `sample`'s options. `parents` makes the drafts a tree. Without `draft_probs` the tokens
    are those that `sample` would draw, seed for seed; with them, this is rejection sampling.
    """
    draw: Draw = route(logits).verify(None, logits, drafts, options)
    return draw


def score(logits: Array, tokens: Array, **options: Unpack[ScoreOptions]) -> Array:
    """The logprobs of `tokens`, [B] or [B, n], with the bits that `sample` reports for them.

    They are those of the incoming logits. To score under a temperature, a mask or a filter, also
    give `logprobs_mode`: "tempered" or "processed".
    """
    return route(logits).score(None, logits, tokens, options)


def probabilities(logits: Array, **options: Unpack[KeptSetOptions]) -> Array:
    """The distribution that `sample` draws from, as float32 shaped like `logits`."""
    logits = whole(logits)
    return route(logits).probabilities(None, logits, options)


def kept(logits: Array, **options: Unpack[KeptSetOptions]) -> Array:
    """The tokens that `sample` can draw, as an `allowed` mask: int32 [B, ceil(V / 32)]."""
    logits = whole(logits)
    return route(logits).kept(None, logits, options)
