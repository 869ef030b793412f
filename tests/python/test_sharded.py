import itertools

import numpy as np
import oracle
import pytest
import strategies
import threads_as_ranks
from hypothesis import given, settings
from hypothesis import strategies as st

import lotcast as lc

MODES = ["raw", "tempered", "processed"]


def bits(result):
    assert not isinstance(result, Exception), result
    fields = result if isinstance(result, lc.Draw) else [result]
    return [None if field is None else np.asarray(field).tobytes() for field in fields]


def on_slices(call, z, cuts, *ids, **options):
    def rank(group):
        first, end = cuts[group.rank]
        return call(z[..., first:end], *ids, group=group, vocab_offset=first, **options)

    return threads_as_ranks.run(len(cuts), rank)


def random_cuts(rng, size):
    edges = [0, *np.sort(rng.integers(size + 1, size=rng.integers(5))), size]
    return rng.permutation(list(itertools.pairwise(edges))).tolist()


@settings(max_examples=1200)
@given(st.integers(0, 2**32), st.sampled_from(MODES), st.sampled_from([-1, 0, 3, 300]))
def test_any_cuts_give_the_unsharded_bits(seed, mode, n):
    z, options, noise = strategies.request(seed)
    rng = np.random.default_rng(seed)
    options |= {"logprobs_mode": mode, "valid_vocab_size": z.size, "check": False}
    rows = np.pad([z, z, z[::-1]], [(0, 0), (0, rng.integers(2) * z.size)], constant_values=np.nan)
    rows[1, rng.integers(z.size)] = np.nan
    tokens = rng.integers(-1, z.size, (3, 4))
    cuts, mesh = random_cuts(rng, rows.shape[1]), lc.Mesh(rng.integers(1, 5, 2).tolist())
    placements = [strategies.pick(rng, [lc.Shard(0), lc.Shard(-1), lc.Replicate()]), lc.Shard(1)]
    for call, ids, more in [(lc.sample, [], {"logprobs": n, **noise}), (lc.score, [tokens], {})]:
        expected = bits(call(rows, *ids, **options, **more))
        assert (
            bits(call(lc.distribute(rows, mesh, placements), *ids, **options, **more)) == expected
        )
        for result in on_slices(call, rows, cuts, *ids, **options, **more)[0]:
            assert bits(result) == expected


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sampled_from(MODES), st.booleans())
def test_verify_gives_the_unsharded_bits(torch, seed, mode, rejects):
    rng = np.random.default_rng(seed)
    z = torch.tensor(rng.normal(size=(6, 4, 90)) + 6 * (np.arange(90) % 40 == 0)).bfloat16()
    drafts = rng.choice([-1, 0, 0, 40, 40, 80], (6, 3))
    options = strategies.filters(rng, 90) | strategies.noise(rng)
    options |= {"logprobs": 2, "logprobs_mode": mode, "presence_penalty": 0.3}
    options |= {"draft_probs": rng.random((6, 3, 90))} if rejects else {"parents": [0, 0, 2]}
    expected = bits(lc.verify(z, drafts, **options))
    sharded = lc.distribute(z, lc.Mesh((4, 3)), [lc.Shard(0), lc.Shard(-1)])
    assert bits(lc.verify(sharded, drafts, **options)) == expected
    for result in on_slices(lc.verify, z, random_cuts(rng, 90), drafts, **options)[0]:
        assert bits(result) == expected


def test_a_front_that_overflows_is_not_truncated():
    noise = {"seed": 1, "position": 0}
    z = np.float32(0.5 * np.log(oracle.variates(3000, **noise)))  # Rank and score are opposed.
    results, sent = on_slices(lc.sample, z, [(0, 1500), (1500, 3000)], top_p=0.5, **noise)
    assert bits(results[0]) == bits(lc.sample(z, top_p=0.5, **noise))
    assert sent[-1] == 1500 * 4


@pytest.mark.parametrize("shards", [8, 32])
@pytest.mark.parametrize(
    ("options", "rounds"),
    [({"temperature": 0}, 1), ({}, 1), ({"min_p": 0.1}, 1), ({"top_k": 64, "top_p": 0.9}, 1),
     ({"top_p": 0.9}, 2), ({"top_k": 128256, "top_p": 0.9}, 2), ({"top_k": 5000}, 2),
     ({"top_k": 50, "logprobs": 5}, 2), ({"top_p": 0.9, "logprobs": 5}, 2)],
)  # fmt: skip
def test_common_modes_take_few_rounds_and_bytes(shards, options, rounds):
    z = np.random.default_rng(0).normal(size=(4, 128256)).astype(np.float32)
    width = z.shape[1] // shards
    cuts = [(i * width, (i + 1) * width) for i in range(shards)]
    results, sent = on_slices(lc.sample, z, cuts, **options)
    assert len(sent) == rounds
    assert sum(sent) / len(z) <= 1500
    assert all(bits(result) == bits(results[0]) for result in results)


@pytest.mark.parametrize("options", [{}, {"top_k": 9}, {"top_p": 0.8}])
def test_unseeded_ranks_draw_from_the_right_distribution(options):
    z = np.random.default_rng(0).normal(size=40).astype(np.float32)

    def rank(group):
        mine = np.broadcast_to(z[20 * group.rank :][:20], (20000, 20))
        own = {"entropy": group.rank + 1, "vocab_offset": 20 * group.rank}
        return lc.sample(mine, group=group, **own, **options)

    results = threads_as_ranks.run(2, rank)[0]
    assert bits(results[0]) == bits(results[1])
    assert oracle.fit(results[0].tokens, oracle.probabilities(z, **options)) > 1e-4


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"vocab_offset": 4}, "overlap at id 4"),
        ({"vocab_offset": 15}, "leave a gap"),
        ({"seed": 2}, "disagree on the seed"),
        ({"seed": None}, "disagree on the call"),
        ({"top_p": [1, 0.5]}, "of row 1"),
        ({"bias": {7: 1}}, "disagree"),
        ({"allowed": np.int32([5])}, "disagree"),
        ({"top_p": 7}, "rank 1 was given a bad argument|top_p must be"),
        ({"filter_order": "?"}, "rank 1 was given a bad argument|filter_order must be"),
    ],
)
def test_ranks_that_disagree_all_get_an_error(second, message):
    def rank(group):
        options = {"seed": 1, "position": 0, "vocab_offset": 5 * group.rank}
        options |= second if group.rank == 1 else {}
        with pytest.raises(ValueError, match=message):
            lc.sample(np.zeros((2, 5), np.float32), group=group, **options)

    assert threads_as_ranks.run(3, rank)[0] == [None] * 3


def test_padding_over_whole_shards_is_never_drawn():
    z = np.zeros((64, 152064), np.float16)
    z[:, 151936:] = 50
    sharded = lc.distribute(z, lc.Mesh((1, 8)), [lc.Replicate(), lc.Shard(-1)])
    sampler = lc.Sampler.from_config({"vocab_size": 151936, "padded_vocab_size": 152064})
    for options in ({}, {"temperature": 0}, {"top_k": 50}, {"top_p": 0.9}):
        assert sampler.sample(sharded, **options).tokens.max() < 151936
        assert lc.sample(sharded, valid_vocab_size=100, **options).tokens.max() < 100


def test_offsets_and_ties_do_not_come_from_the_buffers():
    buffers = np.float32([[0, 1, 2, 99], [3, 9, 4, 99]])
    shards = lc.DistributedArray(list(buffers[:, :3]), (6,), lc.Mesh(2), [lc.Shard(0)])
    assert lc.sample(shards, temperature=0).tokens == 4
    for parts in (1, 2, 4):
        tied = lc.distribute(np.float32([1, 7, 7, 2]), lc.Mesh(parts), [lc.Shard(0)])
        assert lc.sample(tied, temperature=0).tokens == lc.sample(tied, top_k=1).tokens == 1
        assert lc.kept(tied, top_k=1) == 2


def test_a_rank_with_unreadable_logits_does_not_leave_the_others_waiting():
    def rank(group):
        logits = np.zeros((2, 5), [np.float32, bool][group.rank])
        return lc.sample(logits, group=group, vocab_offset=5 * group.rank)

    first, second = threads_as_ranks.run(2, rank)[0]
    assert "rank 1 was given a bad argument" in str(first)
    assert isinstance(second, TypeError)


def test_a_mask_with_an_entry_for_each_token_is_refused_on_every_rank():
    def rank(group):
        options = {"allowed": np.ones(20, np.int32), "vocab_offset": 10 * group.rank}
        with pytest.raises(ValueError, match="must pack 32 tokens into a word"):
            lc.sample(np.zeros(10, np.float32), group=group, **options)

    assert threads_as_ranks.run(2, rank)[0] == [None] * 2
