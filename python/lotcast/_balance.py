"""Which replica of an expert serves each token. docs/balancing.md gives the rules."""

from __future__ import annotations

import enum
import sys
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _core
from ._draw import Array, beside, on_host, with_field_docs

Objective = Literal["tokens", "experts"]


@with_field_docs
class Split(NamedTuple):
    """An optimal split of a batch. Pass one as `out=` to write into its arrays.

    quotas: int64 [slots]: how many tokens each slot takes.
    rank_loads: int64 [ranks]: tokens, or active experts for that objective.
    peak: the highest rank load, as an int64 array with no dimension.
    probabilities: float32 [experts, max_copies]: each replica's share of its expert.
    """

    quotas: Array
    rank_loads: Array
    peak: Array
    probabilities: Array


class LpStatus(enum.IntEnum):
    OPTIMAL = 0
    INFEASIBLE = 1
    UNBOUNDED = 2
    LIMIT_REACHED = 3
    BAD_INPUT = 4
    """An entry is not finite. Only a GPU gives this; host arrays raise."""


class LinearProgram(NamedTuple):
    """Minimise c @ x subject to a @ x == b and x >= 0. All are float64."""

    a: Array
    b: Array
    c: Array


class LpSolution(NamedTuple):
    """Unless the status is optimal, `x` and `objective` are NaN."""

    x: Array
    objective: Array
    status: Array
    """int32, with the values of `LpStatus`."""


class Balancer:
    """One layer's experts in their slots. Slot s is on rank s // (slots // ranks).

    `placement` holds each slot's expert. `replicas` is [experts, max_copies]: each expert's slots,
    with -1 to pad. Ids are [tokens, k] or [tokens], and -1 pads them too. `max_copies` fixes
    that table's width, so that it and any `out=` arrays stay valid through every `update`.
    `experts` is the number of experts, which is by default one more than the highest in a slot.

    Here expert 0 has a slot on each of two ranks, and its tokens even out their loads:

    >>> balancer = lotcast.Balancer([0, 1, 0, 2], ranks=2)
    >>> balancer.route([0, 0, 0, 0, 1, 1]).tolist()
    [0, 2, 2, 2, 1, 1]
    """

    def __init__(
        self,
        placement: Array,
        ranks: int,
        *,
        experts: int | None = None,
        max_copies: int | None = None,
    ) -> None:
        self._native = _core.Balancer(placement, ranks, experts, max_copies)
        self._outgrown: list[Array] = []
        self._fixed_width = max_copies
        self.ranks = ranks
        self.replicas = beside(self._native.replicas(placement), placement)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": self._native.replicas(None), "_outgrown": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        table = state["_native"]
        placement = np.nonzero(table >= 0)[0][np.argsort(table[table >= 0])]
        self._native = _core.Balancer(placement, self.ranks, len(table), self._fixed_width)
        self.replicas = beside(self._native.replicas(self.replicas), self.replicas)

    def update(self, placement: Array) -> None:
        """Take another placement of as many experts and slots. A bad one changes nothing."""
        self._native.update(placement)
        updates = None
        while updates != self._native.updates():  # Another thread's may come in between.
            updates = self._native.updates()
            self._set_replicas(beside(self._native.replicas(self.replicas), self.replicas))

    def _set_replicas(self, table: Array) -> None:
        if table.shape == self.replicas.shape:
            self.replicas[...] = table
            return
        if getattr(table, "is_cuda", False):
            # A captured graph may still read the old table. It must fail, and not route by it.
            self._outgrown.append(self.replicas.fill_(-2))
        self.replicas = table

    def solve(
        self, counts: Array, *, objective: Objective = "tokens", out: Split | None = None
    ) -> Split:
        """Whole quotas that give the busiest rank the fewest tokens, or active experts."""
        return self._native.solve(counts, objective, out)

    def count(self, topk_ids: Array, *, valid_rows: int | Array = None, out: Array = None) -> Array:
        """Each expert's tokens, as int64."""
        return self._native.count(topk_ids, valid_rows, out)

    def route(
        self,
        topk_ids: Array,
        *,
        objective: Objective = "tokens",
        valid_rows: int | Array = None,
        counts: Array = None,
        rank: int | None = None,
        group: object = None,
        out: Array = None,
    ) -> Array:
        """A slot for each id, meeting the optimal quotas exactly.

        Ranks with different tokens pass `group`, or everyone's `counts` [ranks, experts] and their
        own `rank`. Tokens stay on their rank where the quotas allow. `objective` says what the
        busiest rank should have fewest of: "tokens", or active "experts". In a padded batch,
        `valid_rows` is how many of the first rows are real.
        """
        return self._native.route(topk_ids, objective, valid_rows, counts, rank, group, out)

    def linear_program(self, counts: Array, *, out: LinearProgram | None = None) -> LinearProgram:
        """A, b and c for `solve_lp`, in the form that SGLang's LPLB solves."""
        return self._native.linear_program(counts, out)

    def probabilities_from(self, x: Array, counts: Array, *, out: Array = None) -> Array:
        """Each replica's share, from a solution of `linear_program(counts)`."""
        return self._native.probabilities_from(x, counts, out)

    def check(self) -> None:
        """Wait for the GPU, and raise ValueError if a call there has met a bad value.

        It covers this balancer's calls, and `dispatch_probability` on any GPU, since the last
        check. Calls on host arrays raise at once.
        """
        self._native.check()


def dispatch_probability(
    topk_ids: Array,
    probabilities: Array,
    replicas: Array,
    random_vals: Array = None,
    *,
    seed: int | Array = None,
    position: int | Array = None,
    stream: int | Array = None,
    out: Array = None,
) -> Array:
    """Draw a slot for each id, with `random_vals`, or a seed and position, or fresh noise.

    >>> shares, replicas = [[0.25, 0.75]], [[4, 9]]
    >>> lotcast.dispatch_probability([0, 0], shares, replicas, random_vals=[0.1, 0.5]).tolist()
    [4, 9]
    """
    return _core.dispatch_probability(
        topk_ids, probabilities, replicas, random_vals, seed, position, stream, out
    )


def solve_lp(
    a: Array, b: Array, c: Array, *, max_iterations: int = 100, out: LpSolution | None = None
) -> LpSolution:
    """Minimise c @ x subject to a @ x == b and x >= 0. Any argument may be a batch.

    >>> lotcast.solve_lp([[1.0, 1.0]], [1.0], [2.0, 3.0]).x.round(6).tolist()
    [1.0, 0.0]
    """
    return _core.solve_lp(a, b, c, max_iterations, out)


def plan_placement(
    loads: Array,
    slots: int,
    ranks: int,
    *,
    nodes: int = 1,
    groups: int = 1,
    previous: Array = None,
    policy: Literal["connected", "eplb"] = "connected",
) -> Array:
    """Each slot's expert, [layers, slots], for loads [layers, experts] or [steps, layers, experts].

    If `groups` is a multiple of `nodes`, each group of consecutive experts stays within a node.
    Split evenly, the default plan is as good as EPLB's; with `Balancer` it is better. With
    `previous`, weights stay where they are unless moving them gains enough, and harms neither.

    >>> sorted(lotcast.plan_placement([90, 5, 5], slots=4, ranks=2).tolist())
    [0, 0, 1, 2]
    """
    sizes = (slots, ranks, nodes, groups)
    return beside(_core.plan_placement(on_host(loads), *sizes, on_host(previous), policy), loads)


def rebalance_experts(
    loads: Array = None,
    num_replicas: int | None = None,
    num_groups: int | None = None,
    num_nodes: int | None = None,
    num_gpus: int | None = None,
    enable_hierarchical: bool = True,
    *,
    weight: Array = None,
) -> tuple[Array, Array, Array]:
    """`plan_placement` in EPLB's form: each slot's expert, each expert's slots, and its copies.

    `weight` is EPLB's name for `loads`. Groups stay within nodes, unless `num_groups` or
    `num_nodes` is None or `enable_hierarchical` is off.
    """
    if (loads is None) == (weight is None) or num_replicas is None or num_gpus is None:
        raise TypeError(
            "rebalance_experts: give one of loads and weight, num_replicas and num_gpus"
        )
    loads = weight if loads is None else loads
    nodes, groups = 1, 1
    if enable_hierarchical and num_nodes is not None and num_groups is not None:
        nodes, groups = num_nodes, num_groups
    placement = plan_placement(loads, num_replicas, num_gpus, nodes=nodes, groups=groups)
    if placement.ndim != 2 or len(placement) == 0:
        raise ValueError("rebalance_experts: loads must have shape [layers, experts]")
    tables = [Balancer(layer, num_gpus).replicas for layer in np.asarray(on_host(placement))]
    slots = np.full((len(tables), len(tables[0]), max(t.shape[1] for t in tables)), -1, np.int64)
    for layer, table in zip(slots, tables, strict=True):
        layer[:, : table.shape[1]] = table
    kind = np.asarray if isinstance(placement, np.ndarray) else sys.modules["torch"].from_numpy
    return placement, beside(kind(slots), loads), beside(kind((slots >= 0).sum(-1)), loads)
