import balance_oracle as oracle
import numpy as np
import pytest
import torch

import lotcast as lc


def excess(placement, ranks, batches):
    balancers = [lc.Balancer(layer, ranks) for layer in placement]
    peaks = [[b.solve(x).peak for x in steps] for b, steps in zip(balancers, batches, strict=True)]
    return np.mean(peaks) * ranks / batches[0, 0].sum() - 1


@pytest.mark.parametrize(("experts", "ranks"), [(256, 32), (256, 64), (384, 96), (64, 8)])
def test_under_drift_the_excess_is_at_most_half_of_eplbs(experts, ranks):
    loads, batches = oracle.deepseek_like(np.random.default_rng(1), 8, experts, 50)
    eplb = [oracle.eplb(load, experts + ranks, ranks) for load in loads]
    assert np.array_equal(lc.plan_placement(loads, experts + ranks, ranks, policy="eplb"), eplb)
    ours = lc.plan_placement(loads, experts + ranks, ranks)
    assert excess(ours, ranks, batches) <= 0.5 * excess(eplb, ranks, batches)
    assert oracle.even_peak(ours, ranks, batches) <= 1.12 * oracle.even_peak(eplb, ranks, batches)


@pytest.mark.parametrize("slots", [32, 40, 64, 128])
def test_groups_stay_within_nodes_and_no_rank_has_twins(slots):
    loads = np.random.default_rng(2).lognormal(0, 2, (3, 4, 32))
    loads[:, 1], loads[:, 2, 1:] = 0, 0
    first = lc.plan_placement(loads, slots, 8, nodes=2, groups=4)
    later = lc.plan_placement(loads[:, ::-1], slots, 8, nodes=2, groups=4, previous=first)
    for layer in [*first, *later]:
        assert set(layer) == set(range(32))
        assert all(len(set(rank)) == slots // 8 for rank in layer.reshape(8, -1))
        assert [len(set(node // 8)) for node in layer.reshape(2, -1)] == [2, 2]


def test_previous_keeps_weights_unless_moving_them_pays():
    rng = np.random.default_rng(3)
    loads = rng.lognormal(0, 0.8, (6, 256))
    first = lc.plan_placement(loads, 288, 32)
    nearby = loads * rng.lognormal(0, 0.05, loads.shape)
    assert np.array_equal(lc.plan_placement(nearby, 288, 32, previous=first), first)
    changed, batches = oracle.deepseek_like(rng, 6, 256, 50)
    fresh, moved = (lc.plan_placement(changed, 288, 32, previous=p) for p in (None, first))
    assert excess(moved, 32, batches) < excess(fresh, 32, batches) + 0.015
    assert (moved == first).mean() > 3 * (fresh == first).mean()


def test_rebalance_experts_has_eplbs_three_results():
    weight = torch.tensor(np.random.default_rng(4).integers(200, size=(2, 12)))
    phy2log, log2phy, copies = lc.rebalance_experts(weight, 16, 4, 2, 8)
    assert (phy2log.shape, log2phy.shape) == ((2, 16), (2, 12, copies.max()))
    assert phy2log.dtype == log2phy.dtype == copies.dtype == torch.int64
    for layer, expert in np.ndindex(2, 12):
        slots = log2phy[layer, expert, : copies[layer, expert]]
        assert slots.equal((phy2log[layer] == expert).nonzero()[:, 0])


@pytest.mark.parametrize(
    ("loads", "sizes", "message"),
    [
        ([[1, -1]], (2, 2), "loads must be finite and at least 0"),
        ([[1, np.nan]], (2, 2), "loads must be finite"),
        ([[1, 1, 1]], (2, 2), "a slot for each of 3 experts"),
        ([[1, 1]], (3, 2), "ranks must divide the slots"),
        ([[1, 1]], (6, 2), "a slot for each of its node's 2 experts"),
    ],
)
def test_impossible_plans_are_errors(loads, sizes, message):
    with pytest.raises(ValueError, match=message):
        lc.plan_placement(loads, *sizes)
