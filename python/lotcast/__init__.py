"""Exact, reproducible and fast token sampling and expert load balancing for LLM servers."""

from ._balance import (
    Balancer,
    LinearProgram,
    LpSolution,
    LpStatus,
    Split,
    dispatch_probability,
    plan_placement,
    rebalance_experts,
    solve_lp,
)
from ._device import Device, DeviceConfig, open_device
from ._draw import Draw
from ._mesh import DistributedArray, Mesh, Replicate, Shard, distribute, distribute_like
from ._sampler import Sampler
from ._sampling import kept, probabilities, sample, sample_from_probs, score, verify

__version__ = "0.1.0"

__all__ = [
    "Balancer",
    "Device",
    "DeviceConfig",
    "DistributedArray",
    "Draw",
    "LinearProgram",
    "LpSolution",
    "LpStatus",
    "Mesh",
    "Replicate",
    "Sampler",
    "Shard",
    "Split",
    "dispatch_probability",
    "distribute",
    "distribute_like",
    "kept",
    "open_device",
    "plan_placement",
    "probabilities",
    "rebalance_experts",
    "sample",
    "sample_from_probs",
    "score",
    "solve_lp",
    "verify",
]
