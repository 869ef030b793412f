"""The result of a draw."""

from typing import Any, NamedTuple, TypeAlias

from . import _core

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. Results are of the kind that went in."""


class Draw(NamedTuple):
    """One entry per row of logits. Pass a Draw as `out=` to write into its arrays."""

    tokens: Array
    """int32. A bad row has `bad_token`; in `verify`, -1 pads."""
    status: Array
    """int32: 0 is fine, 1 a NaN logit, 2 nothing to draw, 3 a bad probability."""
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
        """Raise ValueError, naming the first bad row and its cause, if there is one."""
        _core.check(getattr(self.status, "full_tensor", lambda: self.status)())
