"""The result of a draw."""

from typing import Any, NamedTuple, TypeAlias

from . import _core

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. Results are of the kind that went in."""


def on_host(array: Array) -> Array:
    return array.cpu() if getattr(array, "is_cuda", False) else array


def beside(result: Array, given: Array) -> Array:
    """A result that was made on the host, on the device of the argument that it came from."""
    if not getattr(given, "is_cuda", False):
        return result
    return given.new_empty(result.shape, dtype=result.dtype).copy_(result)


class Draw(NamedTuple):
    """One entry per row of logits. Pass a Draw as `out=` to write into its arrays."""

    tokens: Array
    """int32. A bad row has `bad_token`; in `verify`, -1 pads."""
    status: Array
    """int32: 0 is fine, 1 a NaN logit, 2 nothing to draw, 3 a bad probability. A GPU may also
    give 4 for a bad parameter, 5 if ranks disagree, and 6 if a shard's summary overflowed."""
    logprobs: Array = None
    """float32, or NaN where a row has none."""
    ranks: Array = None
    """int32: the token's place in rank order, from 1."""
    top_tokens: Array = None
    """int32 [B, n], with -1 to pad."""
    top_logprobs: Array = None
    """float32 [B, n], with -inf to pad."""
    accepted: Array = None
    """From `verify`, int32 [B]: how many drafts were accepted."""
    nodes: Array = None
    """From `verify`, int32: the node that each token was drawn at, with -1 to pad."""

    def check(self) -> None:
        """Raise ValueError, naming the first bad row and its cause, if there is one.

        For results on a GPU, this waits for them.
        """
        _core.check(on_host(getattr(self.status, "full_tensor", lambda: self.status)()), "check")
