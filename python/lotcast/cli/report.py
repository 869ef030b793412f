"""Scores placements on batches that they were not planned on, and shows the result."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .._balance import Balancer
from .._draw import Array

POLICIES: dict[str, Literal["eplb", "connected"]] = {"EPLB": "eplb", "lotcast": "connected"}
SPLITS = ("split evenly", "drawn at random", "dealt exactly")


def draw_batches(loads: Array, assignments: int, drift: float, rng: np.random.Generator) -> Array:
    """Batches [steps, experts] of so many assignments, from one layer's loads under drift."""
    loads = loads[loads.sum(-1) > 0]
    shares = np.tile(loads, (max(1, 32 // max(len(loads), 1)), 1)).astype(np.float64)
    shares *= rng.lognormal(0, drift, shares.shape)
    return rng.multinomial(assignments, shares / shares.sum(-1, keepdims=True))


def peaks_over_mean(
    placement: Array, ranks: int, batches: Array, rng: np.random.Generator
) -> Array:
    """One layer's peak over its mean rank load, averaged over the batches, for each of SPLITS."""
    balancer = Balancer(placement, ranks)
    # Pads go first, because a multinomial gives any rounding error to its last entry.
    replicas = balancer.replicas[:, ::-1]
    held = replicas >= 0
    shares = held / held.sum(-1, keepdims=True)
    slots = np.argsort(replicas[held])

    def busiest(per_replica: Array) -> Array:
        return per_replica[:, held][:, slots].reshape(len(batches), ranks, -1).sum(-1).max(-1)

    peaks = [
        busiest(batches[..., None] * shares),
        busiest(rng.multinomial(batches, shares)),
        [balancer.solve(batch).peak for batch in batches],
    ]
    return np.mean(np.array(peaks) * ranks / batches.sum(-1), axis=1)


def print_report(spares: Sequence[int], results: Array) -> None:
    """`results` is [spares, policies, splits]."""
    print("Busiest rank over the mean; 1.000 is perfect\n")
    print(f"{'spares':>6}  {'placement':9}" + "".join(f"{split:>17}" for split in SPLITS))
    scale = 24 / max(float(results[..., -1].max()) - 1, 1e-9)
    for count, by_policy in zip(spares, results, strict=True):
        for name, row in zip(POLICIES, by_policy, strict=True):
            bar = "#" * round((row[-1] - 1) * scale)
            print(f"{count:6}  {name:9}{''.join(f'{x:17.3f}' for x in row)}  {bar}".rstrip())


def new_figure() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise RuntimeError("--plot needs pip install 'lotcast[plot]'") from None
    return Figure(figsize=(7.5, 4.5), layout="constrained")


def plot_report(figure: Any, spares: Sequence[int], results: Array, title: str, kind: str) -> bytes:
    axes = figure.subplots()
    for policy, (name, colour) in enumerate(zip(POLICIES, ("#D55E00", "#0072B2"), strict=True)):
        for split, style in enumerate(("s:", "^--", "o-")):
            label = f"{name}, {SPLITS[split]}"
            axes.plot(spares, results[:, policy, split], style, color=colour, label=label)
    axes.set(xlabel="Spare slots", ylabel="Busiest rank / mean (lower is better)", xticks=spares)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_ylim(bottom=1)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()
