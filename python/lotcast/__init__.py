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
from ._calls import Calls as _Calls
from ._device import Device, DeviceConfig, open_device
from ._draw import Draw, Status
from ._mesh import DistributedArray, Mesh, Replicate, Shard, distribute, distribute_like
from ._sampler import Sampler

__version__ = "0.1.0"

_functions = _Calls()
sample = _functions.sample
sample_from_probs = _functions.sample_from_probs
verify = _functions.verify
score = _functions.score
probabilities = _functions.probabilities
kept = _functions.kept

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
    "Status",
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
