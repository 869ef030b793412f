"""What `out=` may be."""

import threading

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import lotcast as lc

Z = np.random.default_rng(0).normal(size=(5, 1000)).astype(np.float32)
BALANCER = lc.Balancer([0, 1, 0, 2], 2)
TABLES = np.float32([[0.5, 0.5], [1, 0], [1, 0]]), BALANCER.replicas


def shifted_route(ids):
    BALANCER.route(ids[:50], out=ids[1:51])


def reused_drafts(_):
    draw = lc.verify(Z[None, :4], [[1, 2, 3]])
    lc.verify(Z[None, :4], draw.tokens[:, :3], out=draw)


def reused_solution(_):
    a, b, c = BALANCER.linear_program([5, 2, 3])
    lc.solve_lp(a, b, c, out=lc.LpSolution(c, np.zeros(()), np.zeros((), np.int32)))


@pytest.mark.parametrize(
    "call",
    [
        shifted_route,
        reused_drafts,
        reused_solution,
        lambda ids: BALANCER.route(ids, out=ids[::-1]),
        lambda ids: BALANCER.count(ids.view(np.int64), out=ids.view(np.int64)[:3]),
        lambda ids: lc.dispatch_probability(ids[:50], *TABLES, out=ids[1:51]),
        lambda ids: lc.dispatch_probability(ids.copy(), *TABLES, ids.view("f4"), out=ids),
        lambda ids: lc.sample(Z, out=lc.Draw(ids[:5], ids[4:9])),
        lambda ids: lc.sample(Z, position=ids[1:6], out=lc.Draw(ids[:5], ids[9:14])),
        lambda ids: lc.sample_from_probs(Z**2, stream=ids[:5], out=lc.Draw(ids[:5], ids[9:14])),
        lambda ids: lc.score(Z, ids[:5], out=ids[:5].view("f4")),
        lambda ids: lc.Sampler(1000, buffer=ids).sample(Z, out=lc.Draw(ids[:5], ids[5:10])),
        lambda _: lc.probabilities((z := Z.copy())[:4], out=z[1:]),
        lambda _: lc.Sampler(1000, buffer=(z := np.tile(Z, (9, 1)))).sample(z[:1]),
    ],
)
def test_an_output_that_overlaps_another_array_is_refused(call):
    ids = np.zeros(52, np.int32)
    with pytest.raises(ValueError, match="must not share memory"):
        call(ids)
    assert not ids.any()


def test_an_overlap_is_refused_exactly_where_numpy_finds_one():
    rng, table, refused = np.random.default_rng(0), np.zeros((12, 12), np.int32), 0

    def some_view():
        steps = rng.choice([-3, -2, -1, 1, 2, 3], 2)
        view = (table.T if rng.random() < 0.3 else table)[:: steps[0], :: steps[1]]
        row, column = rng.integers(np.subtract(view.shape, 2))
        return view[row : row + 3, column : column + 3]

    for _ in range(2000):
        ids, out = some_view(), some_view()
        if np.shares_memory(ids, out) and ids.__array_interface__ != out.__array_interface__:
            refused += 1
            with pytest.raises(ValueError, match="must not share memory"):
                lc.Balancer([0], 1).route(ids, out=out)
        else:
            assert lc.Balancer([0], 1).route(ids, out=out) is out
    assert 200 < refused < 1800
    with pytest.raises(ValueError, match="must not repeat its elements"):
        lc.probabilities(Z, out=as_strided(Z.copy(), Z.shape, (400, 4)))


@pytest.mark.parametrize("options", [{}, {"top_p": 0.9, "bias": {7: 3}}, {"top_k": 400}])
def test_some_calls_work_exactly_in_place(options):
    z, mask, ids = Z.copy(), lc.kept(Z, top_k=600), np.int32([[0, 0], [0, 2]])
    assert np.array_equal(lc.probabilities(z, out=z, **options), lc.probabilities(Z, **options))
    expected = lc.kept(Z, allowed=mask, **options)
    assert np.array_equal(lc.kept(Z, allowed=mask, out=mask, **options), expected)
    expected = BALANCER.route(ids)
    assert np.array_equal(BALANCER.route(ids, out=ids), expected)


def test_autograd_sees_that_a_tensor_was_overwritten():
    weights, saved = torch.ones(Z.shape, requires_grad=True), torch.ones(Z.shape)
    loss = (weights * saved).sum()
    lc.probabilities(Z, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(RuntimeError, match="out must not require a gradient"):
        lc.probabilities(Z, out=weights)
    with torch.inference_mode():
        assert lc.probabilities(Z, out=torch.ones(Z.shape)).equal(saved)


class Foreign:
    """As JAX does, an array without `versioned` cannot say through DLPack that it is read-only."""

    def __init__(self, array, versioned):
        self.array, self.versioned = array, versioned

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options if self.versioned else {})


def test_a_foreign_array_is_written_only_if_it_says_that_it_may_be():
    writable, frozen = np.zeros_like(Z), np.zeros_like(Z)
    frozen.flags.writeable = False
    for out in (Foreign(frozen, versioned=True), Foreign(writable, versioned=False)):
        with pytest.raises(ValueError, match="out must be writable"):
            lc.probabilities(Z, out=out)
    assert not writable.any()
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # The first with DLPack 1.0.
        lc.probabilities(Z, out=Foreign(writable, versioned=True))
        assert np.array_equal(writable, lc.probabilities(Z))


def test_a_sampler_with_a_buffer_holds_no_memory_for_shards():
    sampler = lc.Sampler(1000, buffer=bytearray(lc.Sampler(1000).buffer_bytes))
    options = {"top_k": 500, "top_p": 0.9, "logprobs": 2, "seed": 1, "position": 0}
    for logits in (Z, torch.tensor(Z).bfloat16()):
        sharded = lc.distribute(logits, lc.Mesh((2, 3)), [lc.Shard(0), lc.Shard(1)])
        ours, whole = sampler.sample(sharded, **options), lc.sample(logits, **options)
        assert [a.tolist() for a in ours[:6]] == [a.tolist() for a in whole[:6]]
    assert sampler.held_bytes == 0


def test_results_that_a_call_makes_fit_one_placement_while_another_thread_updates():
    placements = [[0, 0, 0, 1, 2, 3], [0, 1, 2, 3, 1, 2]]
    balancer, counts, done = lc.Balancer(placements[0], 3), [9, 3, 2, 1], threading.Event()

    def results(of):
        return of.solve(counts).probabilities.tolist(), of.linear_program(counts).a.tolist()

    def keep_updating():
        while not done.is_set():
            balancer.update(placements[1])
            balancer.update(placements[0])

    expected = list(zip(*(results(lc.Balancer(p, 3)) for p in placements), strict=True))
    updater = threading.Thread(target=keep_updating)
    updater.start()
    try:
        for _ in range(3000):
            assert all(a in either for a, either in zip(results(balancer), expected, strict=True))
    finally:
        done.set()
        updater.join()
