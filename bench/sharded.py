"""Times sharded sampling on two ranks, beside gathering the rows, and counts rounds and bytes."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import print_table

import lotcast as lc
from lotcast._groups import adapt

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
import cases
import launch
import threads_as_ranks

WIDTH = 128256
MODES = {name: options for name, options in cases.MODES.items() if name != "processed"}


def broad_rows(batch: int) -> torch.Tensor:
    return torch.tensor(cases.rows(batch, WIDTH, "broad")).bfloat16()


def with_torch(z: torch.Tensor, options: dict[str, Any]) -> Any:
    """A lower bound for torch: for top-p alone it leaves out the sort."""
    if options.get("temperature") == 0:
        return z.argmax(-1)
    values = z.topk(options["top_k"]).values if "top_k" in options else z
    cdf = values.softmax(-1, dtype=torch.float32).cumsum(-1)
    return torch.searchsorted(cdf, torch.rand(len(z), 1))


def run_rank(name: str) -> None:
    if name == "mpi":
        from mpi4py import MPI

        group = MPI.COMM_WORLD
    else:
        torch.distributed.init_process_group("gloo")
        group = torch.distributed.group.WORLD
    transport, half, table = adapt(group), WIDTH // 2, []

    def microseconds(call: Callable[..., Any], repeats: int) -> float:
        times = []
        for position in range(repeats):
            start = time.perf_counter()
            call(position=position)
            times.append(time.perf_counter() - start)
        return float(np.median(times)) * 1e6

    def gathered(mine: Any, both: Any, whole: Any, then: Callable[..., Any], **at: int) -> None:
        transport.all_gather(*(t.view(torch.uint8).numpy().reshape(-1).data for t in (mine, both)))
        then(torch.cat(list(both), dim=1, out=whole), **at)

    for batch in (1, 32, 256):
        whole = broad_rows(batch)
        mine = whole[:, transport.rank * half :][:, :half].contiguous()
        gather = partial(gathered, mine, torch.stack([mine, mine]), whole)
        for mode, options in MODES.items():
            sample = partial(lc.sample, seed=1, **options)
            sharded = partial(sample, mine, group=group, vocab_offset=transport.rank * half)
            ours = microseconds(sharded, 31)
            own = microseconds(partial(gather, sample), 15)
            theirs = microseconds(partial(gather, lambda z, o=options, **_: with_torch(z, o)), 3)
            table.append([batch, mode, ours, own / ours, theirs / ours])
    if transport.rank == 0:
        header = ["batch", "mode", "µs", "lead on gather + lotcast", "lead on gather + torch"]
        print_table(f"Two ranks over {name}, broad bf16 rows", header, table)
    if name == "gloo":
        torch.distributed.destroy_process_group()


def print_traffic() -> None:
    def rank(parts: Any, options: dict[str, Any], group: Any) -> None:
        first = group.rank * parts[0].shape[1]
        lc.sample(parts[group.rank], group=group, vocab_offset=first, **options)

    z, table = broad_rows(32), []
    for mode, options in MODES.items():
        sent = [threads_as_ranks.run(n, partial(rank, z.chunk(n, 1), options))[1] for n in (8, 32)]
        table.append([mode, *(f"{len(sizes)}, {sum(sizes) // len(z)}" for sizes in sent)])
    print_table("Rounds, and bytes that a rank sends for a row", ["mode", "8 shards", "32"], table)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_rank(sys.argv[1])
    else:
        print_traffic()
        for transport_name in ("mpi", "gloo"):
            result = launch.run(transport_name, 2, __file__, transport_name)
            print(result.stdout if result.returncode == 0 else result.stderr)
            result.check_returncode()
