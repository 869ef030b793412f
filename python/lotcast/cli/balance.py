"""`lotcast balance plan` and `lotcast balance report`."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._balance import plan_placement
from .._draw import Array
from . import report
from .arguments import add_command, positive
from .files import messages_beside, replace_file
from .loads import read_loads, read_placement

if TYPE_CHECKING:
    from .arguments import Commands

MILD_DRIFT = 0.25
TOKENS = 4096


def add_commands(commands: Commands) -> None:
    balance = commands.add_parser("balance", help="plan and judge expert placements")
    actions = balance.add_subparsers(required=True, metavar="ACTION")
    plan = add_command(actions, "plan", "write a placement as the JSON that SGLang reads", run_plan)
    judge = add_command(actions, "report", "show what each number of spare slots buys", run_report)
    for parser in (plan, judge):
        parser.add_argument("loads", type=Path, help="a .csv, .json, .npy or SGLang .pt file")
        parser.add_argument("--ranks", type=positive, required=True)
        parser.add_argument("--nodes", type=positive, default=1)
        parser.add_argument("--groups", type=positive, default=1, help="to keep within nodes")
        parser.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a CSV's . or ,")
    plan.add_argument("--slots", type=positive, required=True)
    plan.add_argument("--out", type=Path, required=True)
    plan.add_argument("--previous", type=Path, help="an earlier plan, to move few weights from")
    plan.add_argument(
        "--policy",
        choices=["connected", "eplb"],
        default="connected",
        help="eplb is DeepSeek's packing; the default is as good under an even split",
    )
    judge.add_argument("--spares", type=_spares, required=True, metavar="0,16,32")
    judge.add_argument("--test", type=Path, help="score on these loads")
    judge.add_argument("--drift", type=float, metavar="SIGMA", help="score under log-normal drift")
    judge.add_argument(
        "--tokens", type=positive, help=f"draw batches of so many (default {TOKENS})"
    )
    judge.add_argument("--top-k", type=positive, default=8, help="experts a token (default 8)")
    judge.add_argument("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf to write")


def _spares(text: str) -> list[int]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise argparse.ArgumentTypeError(f"must be whole numbers, such as 0,16,32, but is {text}")
    return sorted({int(part) for part in text.split(",")})


def _with_progress(layers: Sequence[int]) -> Iterator[int]:
    """Once the work has taken a second, says how far it is."""
    last, shown = time.monotonic(), False
    for done, layer in enumerate(layers):
        if time.monotonic() - last > 1:
            end = "\r" if sys.stderr.isatty() else "\n"
            print(f"{done} of {len(layers)} layers", end=end, file=sys.stderr, flush=True)
            last, shown = time.monotonic(), True
        yield layer
    if shown:
        print(f"{len(layers)} of {len(layers)} layers", file=sys.stderr)


def _refuse_to_overwrite(output: Path | None, *inputs: Path | None) -> None:
    if output and output.exists() and any(path and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} holds the loads, so the result must go to another file")


def _check_nodes(options: argparse.Namespace) -> None:
    if options.groups % options.nodes:
        print(
            f"lotcast: {options.nodes} nodes do not divide {options.groups} groups, so experts "
            "may go on any node, as with EPLB",
            file=sys.stderr,
        )


def run_plan(options: argparse.Namespace) -> None:
    _check_nodes(options)
    loads, numbers = read_loads(options.loads, options.decimal)
    _refuse_to_overwrite(options.out, options.loads)
    previous = read_placement(options.previous) if options.previous else None
    if previous is not None and len(previous) != len(numbers):
        raise ValueError(f"{options.previous} has {len(previous)} layers, not {len(numbers)}")
    sizes = {key: getattr(options, key) for key in ("slots", "ranks", "nodes", "groups", "policy")}
    placement = [
        plan_placement(
            loads[:, [layer]], previous=None if previous is None else previous[[layer]], **sizes
        )[0].tolist()
        for layer in _with_progress(range(len(numbers)))
    ]
    replace_file(options.out, json.dumps({"physical_to_logical_map": placement}).encode() + b"\n")
    with messages_beside(options.out):
        print(
            f"{options.out}: {len(numbers)} layers, {loads.shape[2]} experts, {options.slots} slots"
        )
    if numbers != list(range(len(numbers))):
        print(
            f"lotcast: its rows are layers {numbers}. SGLang needs one for every layer from 0, so "
            "give the others a row of zeros in the loads.",
            file=sys.stderr,
        )


def _held_out(options: argparse.Namespace) -> tuple[Array, Array, float, str]:
    """The loads to plan on, those to score on, the drift to add to them, and all that in words."""
    loads, numbers = read_loads(options.loads, options.decimal)
    if options.drift is not None and not 0 <= options.drift <= 10:
        raise ValueError(f"--drift must be in [0, 10], but is {options.drift}")
    if options.test:
        test, test_numbers = read_loads(options.test, options.decimal)
        if test.shape[2] != loads.shape[2] or test_numbers != numbers:
            raise ValueError(f"{options.test} must have the layers and experts of {options.loads}")
        return loads, test, options.drift or 0, options.test.name
    loads = loads[loads.any(axis=(1, 2))]  # A recorder's buffer may be only partly filled.
    if len(loads) > 1 and options.drift is None:
        half = len(loads) // 2
        return loads[:half], loads[half:], 0, f"the last {len(loads) - half} of {len(loads)} steps"
    drift = MILD_DRIFT if options.drift is None else options.drift
    return loads, loads.sum(0, float, keepdims=True), drift, "the planned load"


def _compare(plan_on: Array, batches: list[Array], spares: Sequence[int], **sizes: int) -> Array:
    """[spares, policies, splits], as a mean over the layers that have batches."""
    rng, results = np.random.default_rng(0), []
    ranks, nodes, groups = sizes["ranks"], sizes.get("nodes", 1), sizes.get("groups", 1)
    for layer in _with_progress([layer for layer, steps in enumerate(batches) if len(steps)]):
        load = plan_on[:, layer].mean(0, float)
        for count in spares:
            for policy in report.POLICIES.values():
                slots = len(load) + count
                plan = plan_placement(load, slots, ranks, nodes=nodes, groups=groups, policy=policy)
                results.append(report.peaks_over_mean(plan, ranks, batches[layer], rng))
    return np.reshape(results, (-1, len(spares), len(report.POLICIES), len(report.SPLITS))).mean(0)


def run_report(options: argparse.Namespace) -> None:
    _check_nodes(options)
    figure = report.new_figure() if options.plot else None
    plan_on, test, drift, source = _held_out(options)
    _refuse_to_overwrite(options.plot, options.loads, options.test)
    experts, ranks = test.shape[2], options.ranks
    if not (plan_on.any() and test.any()):
        raise ValueError("there is no load to score: every count is 0")
    spares = [count for count in options.spares if (experts + count) % ranks == 0]
    if left_out := sorted({*options.spares} - {*spares}):
        rule = f"{ranks} ranks must divide {experts} experts plus the spares"
        if not spares:
            raise ValueError(f"{rule}; try {-experts % ranks} or {-experts % ranks + ranks}")
        print(f"lotcast: leaving out {left_out}, since {rule}", file=sys.stderr)
    layers = test.transpose(1, 0, 2)
    if len(test) > 1 and not (options.tokens or drift) and (test % 1 == 0).all():
        batches = [steps[steps.any(-1)].astype(np.int64) for steps in layers]
        source += ", as recorded"
    else:
        rng, tokens = np.random.default_rng(0), options.tokens or TOKENS
        if tokens * options.top_k >= 2**46:
            raise ValueError("--tokens times --top-k must be below 2^46")
        batches = [report.draw_batches(x, tokens * options.top_k, drift, rng) for x in layers]
        source += f" with drift {drift:g}" * (drift > 0)
        source += f", in batches of {tokens} tokens x {options.top_k}"
    sizes = {"ranks": ranks, "nodes": options.nodes, "groups": options.groups}
    results = _compare(plan_on, batches, spares, **sizes)
    title = f"{experts} experts on {ranks} ranks, scored on {source}"
    with messages_beside(options.plot):
        print(title)
        report.print_report(spares, results)
    if figure is not None:
        kind = options.plot.suffix[1:].lower() or "png"
        replace_file(options.plot, report.plot_report(figure, spares, results, title, kind))


def show_generated_load() -> None:
    """The demo's part on balancing."""
    rng, spares = np.random.default_rng(0), [0, 32, 64]
    loads = rng.lognormal(0, 0.8, (1, 8, 256))
    batches = [report.draw_batches(load[None], TOKENS * 8, MILD_DRIFT, rng) for load in loads[0]]
    print("\nBalancing 256 experts on 32 ranks, on generated load that drifts after planning")
    report.print_report(spares, _compare(loads, batches, spares, ranks=32))
