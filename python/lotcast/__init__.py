"""Exact, reproducible and fast token sampling for LLM servers."""

from ._device import Device, DeviceConfig, open_device
from ._draw import Draw
from ._mesh import DistributedArray, Mesh, Replicate, Shard, distribute, distribute_like
from ._sampler import Sampler
from ._sampling import kept, probabilities, sample, sample_from_probs, score, verify

__version__ = "0.1.0"

__all__ = [
    "Device",
    "DeviceConfig",
    "DistributedArray",
    "Draw",
    "Mesh",
    "Replicate",
    "Sampler",
    "Shard",
    "distribute",
    "distribute_like",
    "kept",
    "open_device",
    "probabilities",
    "sample",
    "sample_from_probs",
    "score",
    "verify",
]
