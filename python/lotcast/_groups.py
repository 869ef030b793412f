"""Transports: each is a rank, a size, and an all-gather of bytes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Transport(NamedTuple):
    rank: int
    size: int
    all_gather: Callable[[memoryview, memoryview], None]


def adapt(group: Any) -> Any:
    """From an mpi4py communicator, a torch process group, or anything shaped like a Transport."""
    if hasattr(group, "Allgather"):
        return Transport(group.Get_rank(), group.Get_size(), group.Allgather)
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and isinstance(group, distributed.ProcessGroup):
        torch = sys.modules["torch"]

        def all_gather(mine: memoryview, everyone: memoryview) -> None:
            into, sent = (torch.frombuffer(view, dtype=torch.uint8) for view in (everyone, mine))
            group.allgather([list(into.chunk(group.size()))], [sent]).wait()

        return Transport(group.rank(), group.size(), all_gather)
    if all(hasattr(group, name) for name in Transport._fields):
        return group
    raise TypeError(
        "group must be a torch process group, an mpi4py communicator, or have rank, size and "
        f"all_gather, but is {type(group).__name__}"
    )


def product(inner: Transport, outer: Transport) -> Transport:
    """The ranks of two axes of a mesh, as one group."""

    def all_gather(mine: memoryview, everyone: memoryview) -> None:
        line = memoryview(bytearray(len(mine) * inner.size))
        inner.all_gather(mine, line)
        outer.all_gather(line, everyone)

    return Transport(outer.rank * inner.size + inner.rank, outer.size * inner.size, all_gather)
