import balance_oracle as oracle
import numpy as np
import pytest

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
    assert oracle.even_peak(ours, ranks, batches) <= 1.01 * oracle.even_peak(eplb, ranks, batches)


def peaks(layer, ranks, loads):
    """The mean peaks over loads [n, experts], split evenly and by the exact solver."""
    counts = np.round(loads * 2.0**30).astype(np.int64)
    exact = np.mean([lc.Balancer(layer, ranks).solve(row).peak for row in counts])
    return np.array([oracle.even_peak([layer], ranks, counts[None]), exact])


def has_twins(layer, ranks):
    return any(len(set(rank)) < len(rank) for rank in layer.reshape(ranks, -1))


@pytest.mark.parametrize("sigma", [0.3, 0.8, 1.6])
@pytest.mark.parametrize(
    ("experts", "slots", "ranks", "nodes"),
    [(256, 288, 32, 1), (256, 288, 32, 4), (256, 256, 32, 1), (256, 288, 72, 1), (256, 288, 144, 1),
     (256, 384, 128, 1), (256, 512, 256, 1), (32, 40, 8, 2), (8, 16, 4, 1), (64, 128, 128, 1)],
)  # fmt: skip
def test_the_default_does_no_harm_beside_eplb(experts, slots, ranks, nodes, sigma):
    rng = np.random.default_rng(slots + ranks)
    loads, sizes = rng.lognormal(0, sigma, (8, experts)), {"nodes": nodes, "groups": 8}
    ours = lc.plan_placement(loads, slots, ranks, **sizes)
    eplb = lc.plan_placement(loads, slots, ranks, policy="eplb", **sizes)
    later = []
    for load, mine, theirs in zip(loads, ours, eplb, strict=True):
        assert not has_twins(mine, ranks)
        even, exact = peaks(mine, ranks, load[None]) / peaks(theirs, ranks, load[None])
        assert even <= 1 + 1e-7 or has_twins(theirs, ranks)
        assert exact <= 1.01
        drifted = load * rng.lognormal(0, [[[0.05]], [[0.1]], [[0.25]]], (3, 60, experts))
        later.append([peaks(mine, ranks, x) / peaks(theirs, ranks, x) for x in drifted])
    even, exact = np.mean(later, 0).T
    assert even[:2].max() <= 1.01
    assert exact.max() <= 1.01


@pytest.mark.parametrize("policy", ["connected", "eplb"])
@pytest.mark.parametrize("sizes", [(288, 32), (288, 72), (512, 256)])
def test_a_plan_for_the_same_load_moves_nothing(policy, sizes):
    loads = np.random.default_rng(5).lognormal(0, 0.8, (4, 256))
    first = lc.plan_placement(loads, *sizes, policy=policy)
    assert np.array_equal(lc.plan_placement(loads, *sizes, policy=policy, previous=first), first)


@pytest.mark.parametrize("drift", [0, 0.1, 0.3, 1])
@pytest.mark.parametrize("earlier", ["connected", "eplb"])
@pytest.mark.parametrize("policy", ["connected", "eplb"])
def test_a_revised_plan_is_no_worse_than_the_previous_one_split_either_way(policy, earlier, drift):
    rng = np.random.default_rng(6)
    for slots, ranks in [(72, 8), (80, 20), (128, 64)]:
        before = rng.lognormal(0, 1, (6, 64))
        loads = before * rng.lognormal(0, drift, before.shape)
        previous = lc.plan_placement(before, slots, ranks, policy=earlier)
        revised = lc.plan_placement(loads, slots, ranks, policy=policy, previous=previous)
        for load, new, old in zip(loads[:, None], revised, previous, strict=True):
            assert (peaks(new, ranks, load) <= peaks(old, ranks, load) * (1 + 1e-7)).all()
            assert drift < 1 or peaks(new, ranks, load)[0] < peaks(old, ranks, load)[0]


def test_tied_and_lopsided_loads_lose_nothing_to_eplb_with_the_solver():
    rng = np.random.default_rng(8)
    cases = [([119, 294, 82, 111], 6, 3), ([300, 300, 300, 200], 8, 4)]
    cases += [(rng.choice([100, 300, 1000], 9), 12, rng.choice([3, 4, 6])) for _ in range(100)]
    for load, slots, ranks in cases:
        load = np.float64(load)
        eplb = oracle.eplb(load, slots, ranks)
        assert np.array_equal(lc.plan_placement(load, slots, ranks, policy="eplb"), eplb)
        ours = peaks(lc.plan_placement(load, slots, ranks), ranks, load[None])
        assert ours[1] <= 1.01 * peaks(eplb, ranks, load[None])[1]


@pytest.mark.parametrize("policy", ["connected", "eplb"])
@pytest.mark.parametrize("ranks", [32, 64])
def test_a_stale_plan_is_replaced(policy, ranks):
    before, loads = np.random.default_rng(0).lognormal(0, 0.3, (2, 20, 64))
    previous = lc.plan_placement(before, 128, ranks, policy=policy)
    revised = lc.plan_placement(loads, 128, ranks, policy=policy, previous=previous)
    fresh = lc.plan_placement(loads, 128, ranks, policy=policy)
    even = [oracle.even_peak(plan, ranks, loads[:, None]) for plan in (revised, fresh)]
    assert even[0] < 1.08 * even[1]


def test_two_ranks_can_hold_every_one_of_many_experts():
    loads = np.random.default_rng(7).lognormal(0, 1, 4096)
    first = lc.plan_placement(loads, 8192, 2)
    assert (np.sort(first.reshape(2, -1)) == np.arange(4096)).all()
    assert np.array_equal(lc.plan_placement(loads[::-1], 8192, 2, previous=first), first)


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


def test_rebalance_experts_has_eplbs_three_results(torch):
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
