"""The parts of vLLM that a step uses."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from .._host import Host

# A logger below vLLM's own writes where that does.
HOST = Host("vLLM", "0.36.0", logging.getLogger("vllm.lotcast"), RuntimeError)


class Engine(NamedTuple):
    """One model runner's classes and helpers."""

    output: Any  # SamplerOutput
    logprobs: Any  # LogprobsTensors
    masks: Any  # SamplingMaskTensors
    context: Any  # LogitsContext
    count_sampled: Callable[..., tuple[Tensor, Tensor]]
    count_nans: Callable[[Tensor], Tensor]
    gather_drafts: Any  # None for a runner with no speculation.
    upload: Callable[[Any], Tensor]  # Copies a NumPy array to the device, without waiting.


def on_device(state: Any) -> Any:
    """A tensor of per-request state. The GPU runner wraps each, and the CPU runner does not."""
    return getattr(state, "gpu", state)
