"""The result of a draw."""

import enum
import re
from typing import Any, NamedTuple, TypeAlias, TypeVar

from . import _core

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. Results are of the kind that went in."""
_Record = TypeVar("_Record", bound=type)


def on_host(array: Array) -> Array:
    return array.cpu() if getattr(array, "is_cuda", False) else array


def beside(result: Array, given: Array) -> Array:
    """Copy a result from the host to the device of `given`, if that is a GPU."""
    if not getattr(given, "is_cuda", False):
        return result
    return given.new_empty(result.shape, dtype=result.dtype).copy_(result)


def with_field_docs(record: _Record) -> _Record:
    """Give each field of a NamedTuple the line of its docstring that starts with that name."""
    for name, text in re.findall(r"^ *(\w+): (.*)", record.__doc__ or "", re.MULTILINE):
        getattr(record, name).__doc__ = text
    return record


class Status(enum.IntEnum):
    """Why a row has no token. `Draw.status` holds these values, and compares equal to them.

    OK: the row has a token.
    NAN: a logit is NaN.
    NOTHING_TO_DRAW: every token is masked, at -inf, or has probability 0.
    BAD_PROBABILITY: a probability is negative, infinite or NaN.

    A GPU cannot raise, so it also reports these:

    BAD_PARAMETER: one of the row's options or ids is out of range.
    RANKS_DISAGREE: another rank has other options or a bad one, or the shards do not tile the row.
    FRONT_OVERFLOW: a shard's summary did not fit, which happens to less than one row in 10^17.
    """

    OK = 0
    NAN = 1
    NOTHING_TO_DRAW = 2
    BAD_PROBABILITY = 3
    BAD_PARAMETER = 4
    RANKS_DISAGREE = 5
    FRONT_OVERFLOW = 6


@with_field_docs
class Draw(NamedTuple):
    """What a draw returns: arrays of the logits' kind, or None for what was not asked for.

    Pass a Draw as `out=` to write into its arrays. From `verify`, all but `status` and `accepted`
    have another axis after B, with an entry for each draft and one more. n is `logprobs`.

    tokens: int32 [B]. A bad row has `bad_token`. In `verify`, -1 pads.
    status: int32 [B], with the values of `Status`.
    logprobs: float32 [B]: the drawn token's logprob, or NaN where a row has none.
    ranks: int32 [B]: the drawn token's rank, where 1 is the likeliest, or 0 where a row has none.
    top_tokens: int32 [B, n]: the likeliest tokens, in order. -1 pads.
    top_logprobs: float32 [B, n]: their logprobs. -inf pads.
    accepted: int32 [B], from `verify`: how many drafts were accepted.
    nodes: int32, from `verify`: the node that each token was drawn at. -1 pads.
    """

    tokens: Array
    status: Array
    logprobs: Array = None
    ranks: Array = None
    top_tokens: Array = None
    top_logprobs: Array = None
    accepted: Array = None
    nodes: Array = None

    def check(self) -> None:
        """Raise ValueError, naming the first bad row and its cause, if there is one.

        For results on a GPU, this waits for them.
        """
        _core.check(on_host(getattr(self.status, "full_tensor", lambda: self.status)()), "check")
