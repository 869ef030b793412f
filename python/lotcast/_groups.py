"""Transports: each is a rank, a size, and an all-gather of bytes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Transport(NamedTuple):
    rank: int
    size: int
    all_gather: Callable[[memoryview, memoryview], None]
    all_gather_on_gpu: Callable[[Any, Any], object] | None = None
    """The same on CUDA tensors of bytes, in the order of the current stream."""


def adapt(group: Any) -> Any:
    """A Transport for an mpi4py communicator, a torch process group, or an object like one."""
    if hasattr(group, "Allgather"):
        if group.Is_inter():
            raise TypeError("group must be an intracommunicator; Merge() makes one of both sides")
        return Transport(group.Get_rank(), group.Get_size(), group.Allgather)
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and isinstance(group, distributed.ProcessGroup):
        torch = sys.modules["torch"]

        def all_gather(mine: memoryview, everyone: memoryview) -> None:
            into, sent = (torch.frombuffer(view, dtype=torch.uint8) for view in (everyone, mine))
            group.allgather([list(into.chunk(group.size()))], [sent]).wait()

        def all_gather_on_gpu(mine: Any, everyone: Any) -> None:
            distributed.all_gather_into_tensor(everyone, mine, group=group)

        return Transport(group.rank(), group.size(), all_gather, all_gather_on_gpu)
    if all(hasattr(group, name) for name in Transport._fields[:3]):
        return group
    raise TypeError(
        "group must be a torch process group, an mpi4py communicator, or have rank, size and "
        f"all_gather, but is {type(group).__name__}"
    )


def product(inner: Any, outer: Any) -> Transport:
    """The ranks of two axes of a torch mesh, as one group."""

    def all_gather(mine: memoryview, everyone: memoryview) -> None:
        line = memoryview(bytearray(len(mine) * inner.size))
        inner.all_gather(mine, line)
        outer.all_gather(line, everyone)

    def all_gather_on_gpu(mine: Any, everyone: Any) -> None:
        line = mine.new_empty(len(mine) * inner.size)
        inner.all_gather_on_gpu(mine, line)
        outer.all_gather_on_gpu(line, everyone)

    rank = outer.rank * inner.size + inner.rank
    return Transport(rank, outer.size * inner.size, all_gather, all_gather_on_gpu)
