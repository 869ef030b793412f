"""Arrays split over a mesh of devices in one process, as torch's DTensor splits them."""

from __future__ import annotations

import dataclasses
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._draw import Array


@dataclasses.dataclass(frozen=True)
class Shard:
    """This axis of the mesh splits dimension `dim` of the array."""

    dim: int


@dataclasses.dataclass(frozen=True)
class Replicate:
    """Each device along this axis of the mesh has a copy."""


@dataclasses.dataclass(frozen=True, init=False)
class Mesh:
    """A grid of devices, numbered row-major."""

    shape: tuple[int, ...]
    size: int

    def __init__(self, shape: int | Sequence[int]) -> None:
        extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        vars(self).update(shape=extents, size=_core.mesh_size(extents))


def own_placement(placement: Any) -> Shard | Replicate:
    """Convert DTensor's Shard or Replicate to lotcast's. lotcast's own are accepted too."""
    name = type(placement).__name__
    if name not in ("Shard", "Replicate"):
        raise TypeError(f"placements must be Shard or Replicate, but one is {placement!r}")
    return Shard(operator.index(placement.dim)) if name == "Shard" else Replicate()


def make_layout(
    shape: Sequence[int], mesh: Mesh, placements: Sequence[Any], grid: Sequence[int]
) -> _core.Layout:
    dims = [getattr(own_placement(placement), "dim", None) for placement in placements]
    return _core.Layout(shape, mesh.shape, grid, dims)


def _regions(layout: _core.Layout) -> list[tuple[Any, ...]]:
    return [
        (*(slice(first, first + n) for first, n in zip(offset, shape, strict=True)), ...)
        for offset, shape, _ in layout.boxes()
    ]


def _is_torch(array: Array) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


class DistributedArray:
    """`shards`, one per device and row-major, of an array of `shape`.

    `mesh_shape` is the shape of the devices in use: the mesh's own, or that of its first devices.
    The constructor takes shards that exist already, with no copy; `distribute` makes them.
    """

    def __init__(
        self,
        shards: Sequence[Array],
        shape: Sequence[int],
        mesh: Mesh,
        placements: Sequence[Any],
        mesh_shape: Sequence[int] | None = None,
    ) -> None:
        self.shards = tuple(shards)
        self.shape = tuple(shape)
        self.mesh = mesh
        self.placements = [own_placement(placement) for placement in placements]
        self.mesh_shape = tuple(mesh.shape if mesh_shape is None else mesh_shape)
        self._layout = make_layout(self.shape, mesh, self.placements, self.mesh_shape)
        expected = [extents for _, extents, _ in self._layout.boxes()]
        if (given := [list(shard.shape) for shard in self.shards]) != expected:
            raise ValueError(f"DistributedArray: shards must have shapes {expected}, not {given}")
        if any(hasattr(shard, "filled") for shard in self.shards):
            raise TypeError("DistributedArray: shards must be plain arrays, but are masked ones")
        if any(shard.dtype != self.dtype for shard in self.shards):
            raise TypeError("DistributedArray: shards must all be of one dtype")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shards, self.shape, self.mesh, self.placements, self.mesh_shape)

    @property
    def dtype(self) -> Any:
        return self.shards[0].dtype

    def compose(self) -> Array:
        """The whole array."""
        first = self.shards[0]
        whole = (
            first.new_empty(self.shape) if _is_torch(first) else np.empty(self.shape, self.dtype)
        )
        parts = zip(self.shards, _regions(self._layout), self._layout.boxes(), strict=True)
        for shard, region, (_, _, first_copy) in parts:
            if first_copy:
                whole[region] = shard
        return whole


def distribute(
    array: Array, mesh: Mesh, placements: Sequence[Any], *, shape: Sequence[int] | None = None
) -> DistributedArray:
    """Copy `array` onto the mesh, or onto its first devices arranged as `shape`."""
    array = array if _is_torch(array) else np.asanyarray(array)
    layout = make_layout(array.shape, mesh, placements, mesh.shape if shape is None else shape)
    parts = [array[region] for region in _regions(layout)]
    if _is_torch(array):
        row_major = sys.modules["torch"].contiguous_format
        shards = [part.clone(memory_format=row_major) for part in parts]
    else:
        shards = [part.copy() for part in parts]
    return DistributedArray(shards, array.shape, mesh, placements, shape)


def distribute_like(array: Array, reference: Array, *, mesh: Mesh | None = None) -> Array:
    """Distribute `array` with the mesh, placements, dtype and device of `reference`.

    A DTensor gives a DTensor. A plain array means replicated over `mesh`.
    """
    ours = isinstance(reference, DistributedArray)
    like = reference.shards[0] if ours else reference
    if _is_torch(like):
        array = sys.modules["torch"].as_tensor(array, dtype=like.dtype, device=like.device)
    else:
        if _is_torch(array):
            array = array.detach().cpu()
            array = array.float() if str(array.dtype) == "torch.bfloat16" else array
        array = np.asanyarray(array).astype(np.asarray(like).dtype, copy=False)
    if ours:
        return distribute(array, reference.mesh, reference.placements, shape=reference.mesh_shape)
    if type(reference).__name__ == "DTensor":
        spread = sys.modules["torch.distributed.tensor"].distribute_tensor
        return spread(array, reference.device_mesh, reference.placements)
    if mesh is None:
        raise ValueError("distribute_like: a plain reference needs mesh=, to be replicated over")
    return distribute(array, mesh, [Replicate()] * len(mesh.shape))
