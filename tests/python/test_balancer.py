import math

import balance_oracle as oracle
import numpy as np
import pytest
from oracle import fit

import lotcast as lc


def random_case(seed):
    rng = np.random.default_rng(seed)
    ranks = int(rng.integers(1, 20))
    slots = ranks * int(rng.integers(1, 6))
    experts = slots if seed % 7 == 0 else int(rng.integers(1, slots + 1))
    placement = rng.permutation(np.r_[:experts, rng.integers(experts, size=slots - experts)])
    hot = np.arange(experts) == rng.integers(experts)
    skewed = rng.lognormal(2, 1.2, experts).astype(int)
    counts = [skewed, skewed, hot * 1, hot * 0, hot * 1000, skewed * 2**27 + skewed[::-1]][seed % 6]
    return rng, placement, ranks, counts


def test_the_peak_is_highs_optimum_rounded_up():
    for seed in range(3000):
        _, placement, ranks, counts = random_case(seed)
        objective = "experts" if seed % 5 == 0 else "tokens"
        split = lc.Balancer(placement, ranks).solve(counts, objective=objective)
        units = np.minimum(counts, 1) if objective == "experts" else counts
        assert split.peak == math.ceil(oracle.lowest_peak(placement, ranks, units) - 0.01)
        assert split.quotas.min() >= 0
        assert np.array_equal(np.bincount(placement, split.quotas), counts)
        loads = split.quotas > 0 if objective == "experts" else split.quotas
        assert np.array_equal(loads.reshape(ranks, -1).sum(1), split.rank_loads)
        assert split.rank_loads.max() == split.peak


def test_routed_ids_meet_the_quotas_and_stay_local_where_they_can():
    for seed in range(1000):
        rng, placement, ranks, counts = random_case(seed)
        balancer, objective = lc.Balancer(placement, ranks), ["tokens", "experts"][seed % 4 == 0]
        ids = [rng.integers(-1, len(counts), (rng.integers(3) * 9, 2)) for _ in range(ranks)]
        gathered = np.stack([balancer.count(mine) for mine in ids])
        quotas = balancer.solve(gathered.sum(0), objective=objective).quotas
        homes, routed = np.arange(len(placement)) // (len(placement) // ranks), 0
        for rank, mine in enumerate(ids):
            slots = balancer.route(mine, counts=gathered, rank=rank, objective=objective)
            assert np.array_equal(np.where(slots < 0, -1, placement[slots]), mine)
            sent = np.bincount(slots[slots >= 0], minlength=len(placement))
            room = np.bincount(placement, quotas * (homes == rank))
            assert sent[homes == rank].sum() == np.minimum(room, gathered[rank]).sum()
            routed += sent
        assert np.array_equal(routed, quotas)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_pads_and_rows_past_valid_rows_are_not_load(torch, dtype):
    dtype = getattr(torch, dtype)
    balancer = lc.Balancer(torch.tensor([0, 1, 0, 2]), ranks=2)
    ids = torch.tensor([[0, -1, 7], [0, 1, 7], [0, 0, 7], [99, -5, 7]], dtype=dtype)[:, :2]
    assert balancer.count(ids, valid_rows=3).tolist() == [4, 1, 0]
    slots = balancer.route(ids, valid_rows=3)
    assert slots.dtype == dtype
    assert (slots < 0).tolist() == [[False, True], [False, False], [False, False], [True, True]]
    assert (slots[slots >= 0] // 2).bincount().max() == 3
    assert balancer.route(ids, valid_rows=3, out=ids) is ids
    assert ids.equal(slots)


def test_update_takes_a_new_placement_or_changes_nothing():
    balancer = lc.Balancer([0, 1, 0, 2], ranks=2)
    with pytest.raises(ValueError, match="expert 2 has none"):
        balancer.update([0, 1, 0, 1])
    out = balancer.solve([8, 0, 0])
    assert (out.peak, out.probabilities.tolist()) == (4, [[0.5, 0.5], [1, 0], [1, 0]])
    balancer.update([0, 1, 1, 2])
    assert balancer.replicas.tolist() == [[0, -1], [1, 2], [3, -1]]
    assert balancer.solve([8.0, 0.0, 0.0], out=out).peak == 8


def test_max_copies_keeps_arrays_valid_through_updates():
    balancer = lc.Balancer([0, 1, 2, 0, 3, 1], ranks=2, max_copies=3)
    replicas, out = balancer.replicas, balancer.solve([5] * 4)
    balancer.update([3, 1, 2, 3, 3, 0])
    assert replicas.tolist() == [[5, -1, -1], [1, -1, -1], [2, -1, -1], [0, 3, 4]]
    assert balancer.solve([0, 0, 0, 8], out=out).peak == 4
    with pytest.raises(ValueError, match="max_copies must be in"):
        lc.Balancer([0, 0], ranks=2, max_copies=1)


def test_dispatch_takes_the_first_replica_past_the_value_and_never_a_pad():
    probabilities = [[0.5, 0.5, 0], [0, 0, 0], [0, 2, 0], [1, 0, 3]]
    replicas = [[4, 9, -1], [1, 2, -1], [3, 5, 6], [0, 7, 8]]
    ids = [0, 0, 0, 1, 1, 2, 2, 3, 3, -1]
    values = [0.49, 0.5, 1.0, 0.2, 1.0, 0.0, 1.0, 0.24, 0.25, 0.3]
    slots = lc.dispatch_probability(ids, probabilities, replicas, values)
    assert slots.tolist() == [4, 9, 9, 1, 2, 5, 5, 0, 8, -1]


def test_seeded_dispatch_repeats_and_follows_the_probabilities():
    shares = np.float32([[0.1, 0.2, 0, 0.3, 0.15, 0.25]])
    arguments = np.zeros((20001, 3), np.int32), shares, [range(6)]
    slots = lc.dispatch_probability(*arguments, seed=1, position=5)
    assert fit(slots, shares[0]) > 1e-4
    assert np.array_equal(slots, lc.dispatch_probability(*arguments, seed=1, position=5))
    assert not np.array_equal(
        lc.dispatch_probability(*arguments), lc.dispatch_probability(*arguments)
    )


B = lc.Balancer([0, 1, 0, 2], ranks=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lc.Balancer([0, 2, 2, 0], 2), "expert 1 has none"),
        (lambda: lc.Balancer([0, 1, 2], 2), "ranks must divide the slots"),
        (lambda: lc.Balancer([0, -1], 2), "slot 1 has -1"),
        (lambda: B.solve([1, -1, 0]), "has -1 for expert 1"),
        (lambda: B.solve([1, np.nan, 0]), "must be finite"),
        (lambda: B.solve([1, 0.5, 0]), "must be whole"),
        (lambda: B.solve([1, 2]), r"counts must have shape \[3\]"),
        (lambda: B.linear_program([np.inf, 0, 0]), "must be finite"),
        (lambda: B.route([[0, 3]]), r"ids must hold ids in \[0, 3\)"),
        (lambda: B.count([[0, -2]]), "ids must hold ids"),
        (lambda: B.route([[0]], valid_rows=2), "valid_rows must be in"),
        (lambda: B.route([[0]], counts=[[1, 0, 0]] * 2), "rank must be in"),
        (lambda: B.route([[1]], counts=[[1, 0, 0]] * 2, rank=1), "must be the count of these ids"),
        (lambda: B.probabilities_from(np.full(6, np.nan), [1, 1, 1]), "x must be a solution"),
        (lambda: lc.dispatch_probability([0], [[-1.0]], [[0]]), "must be finite and at least 0"),
        (lambda: lc.dispatch_probability([0], [[1.0]], [[0]], [1.5]), "random_vals must be in"),
        (lambda: lc.dispatch_probability([0], [[1.0]], [[0]], seed=1), "needs a position"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_ranks_counts_are_refused_with_the_shape_that_is_needed():
    balancer = lc.Balancer([0, 1, 0, 2], ranks=2)
    with pytest.raises(ValueError, match=r"counts must have shape \[2, 3\], but has \[3\]"):
        balancer.route([0, 1], counts=balancer.count([0, 1]), rank=0)
