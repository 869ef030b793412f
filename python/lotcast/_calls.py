"""The sampling calls. docs/sampling.md gives their rules.

Editors read their keywords from _calls.pyi, which `make stubs` writes from the table of options.
"""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

import numpy as np

from . import _core
from ._draw import Array, Draw
from ._mesh import DistributedArray
from ._options import documented


@functools.cache
def _torch() -> Any:
    return importlib.import_module("._torch", __package__)


def _runner(logits: Array) -> Any:
    """The module whose `call` takes these logits."""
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


def _whole(array: Array) -> Array:
    """Gather a distributed array, for the calls that cannot take sharded rows."""
    if isinstance(array, DistributedArray):
        return array.compose()
    return array.full_tensor() if type(array).__name__ == "DTensor" else array


class Calls:
    """A Sampler's methods. The package's functions are these too, on each thread's own memory."""

    _native: _core.Sampler | None = None

    @documented
    def sample(self, logits: Array, **options: Any) -> Draw:
        """Draw one token for each row of `logits`, [B, V] or [V], and return a Draw.

        The logits are a NumPy array or a torch tensor, or are sharded as a DistributedArray or a
        DTensor. Masks, bias and penalties apply first, then temperature, and then the filters.

        >>> logits = np.log([[0.1, 0.6, 0.3], [0.2, 0.1, 0.7]])
        >>> lotcast.sample(logits, top_p=0.8, seed=[7, 8], position=0).tokens.tolist()
        [1, 2]
        """
        draw: Draw = _runner(logits).call("sample", self._native, logits, options)
        return draw

    @documented
    def sample_from_probs(self, probs: Array, **options: Any) -> Draw:
        """Draw from each row of `probs` by inverting its CDF in id order. Rows need not sum to 1.

        >>> lotcast.sample_from_probs([[0, 2, 0], [1, 1, 1]], seed=7, position=0).tokens.tolist()
        [1, 0]
        """
        probs = _whole(probs)
        draw: Draw = _runner(probs).call("sample_from_probs", self._native, probs, options)
        return draw

    @documented
    def verify(self, logits: Array, drafts: Array, **options: Any) -> Draw:
        """Check speculative `drafts` [B, n] against the target model's `logits` [B, n + 1, V].

        The Draw has the accepted drafts and then one more token. They are those that `sample` would
        draw, seed for seed, unless `draft_probs` asks for rejection sampling. With `node_offsets`
        the logits are flat, [N, V], and rows may have different numbers of nodes.

        >>> logits = np.log([[[0.1, 0.9], [0.8, 0.2], [0.5, 0.5]]])
        >>> draw = lotcast.verify(logits, [[1, 1]], temperature=0)
        >>> draw.tokens.tolist(), draw.accepted.tolist()
        ([[1, 0, -1]], [1])
        """
        options["drafts"] = drafts
        draw: Draw = _runner(logits).call("verify", self._native, logits, options)
        return draw

    @documented
    def score(self, logits: Array, tokens: Array, **options: Any) -> Array:
        """The logprobs of `tokens`, [B] or [B, n], with the bits that `sample` reports for them.

        They are those of the incoming logits. To score under a temperature, a mask or a filter,
        also give `logprobs_mode`. With `logprobs=n` and one token for each row, the result is the
        Draw that `sample` would give had it drawn them, with their ranks and n top tokens.

        >>> lotcast.score(np.log([[0.5, 0.25, 0.25]]), [0]).tolist()
        [-0.693...]
        """
        options["tokens"] = tokens
        return _runner(logits).call("score", self._native, logits, options)

    @documented
    def probabilities(self, logits: Array, **options: Any) -> Array:
        """The distribution that `sample` draws from, as float32 shaped like `logits`.

        >>> lotcast.probabilities([3.0, 1.0, 3.0], top_k=2).tolist()
        [0.5, 0.0, 0.5]
        """
        logits = _whole(logits)
        return _runner(logits).call("probabilities", self._native, logits, options)

    @documented
    def kept(self, logits: Array, **options: Any) -> Array:
        """The tokens that `sample` can draw, as an `allowed` bitmask: int32 [B, ceil(V / 32)].

        >>> bin(lotcast.kept([3.0, 1.0, 2.0], top_k=2)[0])
        '0b101'
        """
        logits = _whole(logits)
        return _runner(logits).call("kept", self._native, logits, options)
