"""The keyword options of the sampling calls, for type checkers. None always means the default."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

from ._device import Device
from ._draw import Array, Draw

Reals: TypeAlias = "float | Sequence[float] | Array | None"
Integers: TypeAlias = "int | Sequence[int] | Array | None"
Bias: TypeAlias = "dict[int, float] | Sequence[dict[int, float] | None] | tuple[Array, Array]"
LogprobsMode: TypeAlias = Literal["raw", "tempered", "processed"]
FilterOrder: TypeAlias = Literal["transformers", "vllm", "sglang", "llama.cpp"]


class CallOptions(TypedDict, total=False):
    valid_vocab_size: int | None
    check: bool
    device: Device | None


class FilterOptions(CallOptions, total=False):
    temperature: Reals
    top_k: Integers
    top_p: Reals
    min_p: Reals
    allowed: Array
    allowed_ids: Array
    bias: "Bias | None"
    history: Array
    prompt_length: Integers
    repetition_penalty: Reals
    frequency_penalty: Reals
    presence_penalty: Reals
    filter_order: FilterOrder


class DrawOptions(CallOptions, total=False):
    seed: Integers
    position: Integers
    stream: Integers
    entropy: "int | Array"
    bad_token: int
    out: Draw | None


class ShardOptions(TypedDict, total=False):
    group: object
    vocab_offset: int | None


class SampleOptions(FilterOptions, DrawOptions, ShardOptions, total=False):
    logprobs: Integers
    logprobs_mode: LogprobsMode


class VerifyOptions(SampleOptions, total=False):
    parents: Array
    draft_probs: Array


class ProbsOptions(DrawOptions, total=False):
    nextn: bool


class KeptSetOptions(FilterOptions, total=False):
    out: Array


class ScoreOptions(KeptSetOptions, ShardOptions, total=False):
    logprobs_mode: LogprobsMode
