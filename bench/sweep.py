"""Times each call on inputs that nothing was tuned to, and prints where lotcast does worst.

One thread, from Python, beside one read and the fastest of several peers. With arguments, it times
only the cases whose names hold all of those words, and prints them all.
"""

import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from balancing import deal_in_torch, dispatch_in_torch, oracle, solve_cold
from timing import microseconds, print_table
from torch import Tensor

import lotcast as lc

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
import cases

Call = Callable[[], Any]
NOISE = {"seed": 1, "position": 0}
TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Timing(NamedTuple):
    name: str
    microseconds: float
    reads: float | str
    lead: float


def make_rows(kind: str, batch: int, width: int) -> Tensor:
    z = torch.tensor(cases.rows(min(batch, 64), width, kind))
    return z.repeat(-(-batch // len(z)), 1)[:batch]


def invert(p: Tensor) -> Tensor:
    cdf = p.cumsum(-1, dtype=torch.float32)
    return torch.searchsorted(cdf, torch.rand(len(p), 1) * cdf[:, -1:])


def softmax(z: Tensor) -> Tensor:
    return z.softmax(-1, dtype=torch.float32)


def log_softmax(z: Tensor) -> Tensor:
    return z.log_softmax(-1, dtype=torch.float32)


def nucleus(values: Tensor, ids: Tensor, share: float) -> Tensor:
    p = softmax(values)
    return ids.gather(1, invert(p * (p.cumsum(-1) - p < share) if share < 1 else p))


def penalise(z: Tensor, history: Tensor) -> Tensor:
    seen = z.gather(1, history)
    return z.scatter(1, history, torch.where(seen > 0, seen / 1.1, seen * 1.1))


def modes(z: Tensor, given: Any) -> Iterator[tuple[str, Call, list[Call]]]:
    """Our call on `given`, which is `z` or its NumPy twin, and the peers' on `z`."""
    batch, width = z.shape
    sample = partial(lc.sample, given, **NOISE)
    argmax = [z.numpy().argmax] if z.dtype == torch.float32 else []
    yield "greedy", partial(sample, temperature=0), [partial(f, -1) for f in (z.argmax, *argmax)]
    yield "temperature", partial(sample, temperature=0.8), [lambda: invert(softmax(z / 0.8))]
    yield "top-p", partial(sample, top_p=0.9), [lambda: nucleus(*z.sort(descending=True), 0.9)]
    for k in sorted({k for k in (2, 40, 250, 1000, width // 2, width - 1) if k < width}):
        yield f"k={k}", partial(sample, top_k=k), [lambda k=k: nucleus(*z.topk(k, sorted=False), 1)]
        peer = [lambda k=k: nucleus(*z.topk(k), 0.9)]
        yield f"k={k} top-p", partial(sample, top_k=k, top_p=0.9), peer
    for n in sorted({n for n in (5, 300, width) if n <= width and batch * n < 2**22}):
        peer = [lambda n=n: log_softmax(z).topk(n)]
        yield f"logprobs={n}", partial(sample, temperature=0, logprobs=n), peer
    for n in (1, 1000):
        ids = torch.randint(width, (batch, n))
        yield (
            f"score {n}",
            partial(lc.score, given, ids),
            [lambda i=ids: log_softmax(z).gather(1, i)],
        )
    yield "probabilities", partial(lc.probabilities, given), [partial(softmax, z)]
    peer = [lambda: z >= z.topk(40).values[:, -1:]]
    yield "kept", partial(lc.kept, given, top_k=40), peer
    history = torch.randint(width, (batch, 100000 if batch <= 8 else 100))
    ours = partial(sample, top_k=40, history=history, repetition_penalty=1.1)
    yield "history", ours, [lambda: nucleus(*penalise(z, history).topk(40), 1)]
    if batch % 4 == 0:
        nodes = given.reshape(-1, 4, width)
        drafts = z.argmax(-1).view(-1, 4)[:, :3]
        ours = partial(lc.verify, nodes, drafts, temperature=0.01, **NOISE)
        yield "verify", ours, [lambda: invert(softmax(z / 0.01))]
    p = softmax(z).to(z.dtype)
    yield "from probs", partial(lc.sample_from_probs, p, **NOISE), [partial(invert, p)]


def inputs() -> Iterator[tuple[str, int, int, str, str]]:
    """The kind of row, the batch, the width, the type, and how the array is held."""
    for width in (50, 1024, 32000, 201088, 262144, 2000000):
        yield "flat", 1, width, "fp32", "NumPy"
        yield "peaked", 1, width, "bf16", "torch"
    for (batch, width), kind in itertools.product([(4096, 50), (4096, 1024), (64, 32000)], TYPES):
        yield "flat", batch, width, kind, "torch"
    for kind, dtype in itertools.product(["equal", "rising", "falling", "sparse", "ties"], TYPES):
        yield kind, 1, 201088, dtype, "torch"
    for dtype in TYPES:
        yield "peaked", 8, 50257, dtype, "unaligned"


def sampling(words: list[str]) -> Iterator[Timing]:
    for kind, batch, width, dtype, held in inputs():
        z = make_rows(kind, batch, width).to(TYPES[dtype])
        if held == "unaligned":
            z = torch.nn.functional.pad(z, (1, 1))[:, 1:-1]
        read = microseconds(z.contiguous().view(torch.uint8).numpy().max, 0.02)
        for mode, ours, peers in modes(z, z.numpy() if held == "NumPy" else z):
            name = f"{mode}: {batch} × {width} {kind}, {dtype}, {held}"
            if all(word in name for word in words):
                time = microseconds(ours, 0.02)
                lead = min(microseconds(peer, 0.02) for peer in peers) / time
                yield Timing(name, time, time / read, lead)


def balancing(words: list[str]) -> Iterator[Timing]:
    for ranks in (8, 24, 96, 384, 1024):
        experts, rng = 4 * ranks, np.random.default_rng(ranks)
        loads, (batches,) = oracle.deepseek_like(rng, 1, experts, 8)
        sizes = (experts + ranks, ranks)
        placement = torch.tensor(lc.plan_placement(loads[0], *sizes))
        balancer = lc.Balancer(placement, ranks)
        split = balancer.solve(torch.tensor(batches[0]))
        ids = torch.tensor(rng.permutation(np.repeat(np.arange(experts), batches[0]))).view(-1, 8)
        dispatch = (ids, split.probabilities, balancer.replicas, torch.rand(ids.shape))
        program = balancer.linear_program(batches[0])
        cold, eplb = (
            partial(solve_cold, oracle.highs(*program)),
            partial(oracle.eplb, loads[0], *sizes),
        )
        cases = {
            "solve": (partial(balancer.solve, batches[0]), cold),
            "count": (partial(balancer.count, ids), partial(np.bincount, ids.numpy().ravel())),
            "route": (
                partial(balancer.route, ids),
                partial(deal_in_torch, ids, split.quotas, placement.argsort()),
            ),
            "dispatch": (
                partial(lc.dispatch_probability, *dispatch),
                partial(dispatch_in_torch, *dispatch),
            ),
            "plan as EPLB": (partial(lc.plan_placement, loads, *sizes, policy="eplb"), eplb),
            "plan": (partial(lc.plan_placement, loads, *sizes), eplb),
        } | ({"solve_lp": (partial(lc.solve_lp, *program), cold)} if ranks <= 96 else {})
        for mode, (ours, peer) in cases.items():
            name = f"{mode}: {experts} + {ranks} on {ranks}"
            if all(word in name for word in words):
                time = microseconds(ours, 0.02)
                yield Timing(name, time, "-", microseconds(peer, 0.02) / time)


def main() -> None:
    torch.set_num_threads(1)
    words = sys.argv[1:]
    timings = [
        timing
        for timing in (*sampling(words), *balancing(words))
        if words or timing.microseconds > 5
    ]
    timings.sort(key=lambda timing: timing.lead)
    title = f"The least leads, of {len(timings)} cases"
    print_table(title, ["case", "µs", "reads", "lead"], timings if words else timings[:12])


if __name__ == "__main__":
    main()
