"""Times balancing, through Python, beside HiGHS, torch and EPLB, and measures the balance."""

import itertools
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import microseconds, print_table
from torch import Tensor

import lotcast as lc

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
import balance_oracle as oracle

SIZES = [(256, 32), (256, 64), (384, 96), (1024, 256), (64, 8), (256, 128), (256, 256)]
RNG = np.random.default_rng(0)


def per_item(call: Any, items: Any) -> float:
    """The mean time over different inputs, so that no branch predictor learns one."""
    return microseconds(lambda: [call(item) for item in items], 0.2) / len(items)


def solve_cold(model: Any) -> None:
    model.clearSolver()
    model.run()


def time_solvers(experts: int, ranks: int, policy: Any) -> list[Any]:
    loads, batches = oracle.deepseek_like(RNG, 1, experts, 200)
    balancer = lc.Balancer(
        lc.plan_placement(loads[0], experts + ranks, ranks, policy=policy), ranks
    )
    ours = per_item(partial(balancer.solve, out=balancer.solve(batches[0, 0])), list(batches[0]))
    programs = [balancer.linear_program(counts) for counts in batches[0, :20]]
    # Without the artificial column only b changes, so HiGHS can start from its last basis.
    a, b, c = programs[0]
    solver, rows = oracle.highs(a[:, :-1], b, c[:-1]), np.arange(len(b), dtype=np.int32)

    def warm(program: Any) -> None:
        solver.changeRowsBounds(len(rows), rows, program[1], program[1])
        solver.run()

    models = [oracle.highs(*program) for program in programs]
    lp = per_item(lambda program: lc.solve_lp(*program), programs)
    sizes = f"{experts} + {ranks} on {ranks}"
    return [
        sizes,
        policy,
        ours,
        per_item(warm, programs) / ours,
        lp,
        per_item(solve_cold, models) / lp,
    ]


def deal_in_torch(ids: Tensor, quotas: Tensor, slots_by_expert: Tensor) -> Tensor:
    """Counts and deals. The quotas are given, which leaves out the solve."""
    flat = ids.view(-1)
    flat.bincount()
    dealt = slots_by_expert.repeat_interleave(quotas[slots_by_expert])
    return torch.empty_like(dealt).scatter_(0, flat.argsort(stable=True), dealt)


def dispatch_in_torch(ids: Tensor, shares: Tensor, replicas: Tensor, values: Tensor) -> Tensor:
    sums = shares.cumsum(-1)[ids]
    choice = (sums <= values[..., None] * sums[..., -1:]).sum(-1).clamp_max(shares.shape[1] - 1)
    return replicas[ids, choice]


def print_routing() -> None:
    loads, batches = oracle.deepseek_like(RNG, 58, 256, 1)
    placement = torch.tensor(lc.plan_placement(loads[0], 288, 32))
    balancer, values = lc.Balancer(placement, 32), torch.rand(4096, 8)
    ids = torch.tensor(RNG.permutation(np.repeat(np.arange(256), batches[0, 0]))).view(-1, 8)
    split, flat, table = balancer.solve(balancer.count(ids)), ids.numpy().ravel(), np.arange(256)
    route = partial(balancer.route, ids)
    dispatch = (ids, split.probabilities, balancer.replicas, values)
    rivals = {
        "route, beside NumPy's count and gather": (route, lambda: (np.bincount(flat), table[flat])),
        "route, beside torch": (
            route,
            partial(deal_in_torch, ids, split.quotas, placement.argsort()),
        ),
        "dispatch_probability, beside torch": (
            partial(lc.dispatch_probability, *dispatch),
            partial(dispatch_in_torch, *dispatch),
        ),
        "plan_placement of 58 layers, beside EPLB on torch scalars, as DeepSeek's is": (
            partial(lc.plan_placement, loads, 288, 32),
            lambda: [oracle.eplb(load, 288, 32, torch.tensor) for load in loads],
        ),
        "the same, beside EPLB on Python floats": (
            partial(lc.plan_placement, loads, 288, 32),
            lambda: [oracle.eplb(load, 288, 32) for load in loads],
        ),
    }
    times = {name: [microseconds(call) for call in calls] for name, calls in rivals.items()}
    rows = [[name, ours, theirs, theirs / ours] for name, (ours, theirs) in times.items()]
    print_table("256 + 32 on 32 ranks, 4,096 × 8 ids", ["", "µs", "peer µs", "lead"], rows)


def measure_excess(experts: int, ranks: int) -> list[Any]:
    loads, batches = oracle.deepseek_like(RNG, 30, experts, 60)
    excess, even = [], []
    for policy in ("eplb", "connected"):
        plan = lc.plan_placement(loads, experts + ranks, ranks, policy=policy)
        layers = zip((lc.Balancer(layer, ranks) for layer in plan), batches, strict=True)
        peaks = [balancer.solve(counts).peak for balancer, steps in layers for counts in steps]
        excess.append(100 * (float(np.mean(peaks)) * ranks / (4096 * 8) - 1))
        even.append(oracle.even_peak(plan, ranks, batches))
    return [f"{experts} + {ranks} on {ranks}", *excess, excess[1] / excess[0], even[1] / even[0]]


if __name__ == "__main__":
    torch.set_num_threads(1)
    cases = itertools.product([SIZES[0], *SIZES[2:4]], ["eplb", "connected"])
    print_table(
        "Solvers, one core",
        [
            "size",
            "placement",
            "solve µs",
            "lead on warm HiGHS",
            "solve_lp µs",
            "lead on cold HiGHS",
        ],
        [time_solvers(*size, policy) for size, policy in cases],
    )
    print_routing()
    print_table(
        "Excess load under mild drift, with the exact solver",
        ["size", "EPLB %", "lotcast %", "ratio", "ratio of peaks if split evenly"],
        [measure_excess(*size) for size in SIZES],
    )
