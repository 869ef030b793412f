"""Timing and tables, shared by the benchmark scripts."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Sequence


def microseconds(call: Callable[[], object], seconds: float = 0.1) -> float:
    """The median time of a call, over bursts that fill about so many seconds."""

    def burst(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    call()
    calls = max(1, int(seconds / 7 / burst(2)))
    return statistics.median(burst(calls) for _ in range(7)) * 1e6


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if cell >= 100 else f"{cell:.1f}" if cell >= 10 else f"{cell:.2f}"
        return str(cell)

    print(f"\n{title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(text, row)), "|", flush=True)
