"""An argument is never ignored, or read as something else."""

import re
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
import torch
import transformers as hf
from torch.distributed._functional_collectives import AsyncCollectiveTensor

import lotcast as lc

Z = np.random.default_rng(0).normal(size=(2, 1000)).astype(np.float32)
IDS = [[5, 17, 999], [42]]
BOOLS = np.array([np.isin(np.arange(1000), row) for row in IDS])


def support(**options):
    return [row.nonzero()[0].tolist() for row in lc.probabilities(Z, **options)]


@pytest.mark.parametrize(
    "options",
    [
        {"allowed_ids": IDS},
        {"allowed_ids": [torch.tensor(row) for row in IDS]},
        {"allowed_ids": np.int32([[999, 5, 17, 5], [-1, 42, -1, -1]])},
        {"allowed": BOOLS},
        {"allowed": BOOLS.tolist()},
        {"allowed": torch.tensor(BOOLS).T.contiguous().T},
        {"allowed": np.pad(oracle.pack(BOOLS), [(0, 0), (0, 8)], constant_values=-1)},
        {"allowed": np.arange(1000) != 7, "allowed_ids": [[*row, 7] for row in IDS]},
        {"allowed_ids": IDS, "bias": {1: 99}, "history": [2], "presence_penalty": -99},
    ],
)
def test_every_form_of_a_mask_allows_the_same_tokens(options, devices):
    for device in devices:
        assert support(device=device, **options) == IDS


def test_one_mask_may_serve_every_row_or_one_node():
    assert support(allowed=BOOLS[1]) == support(allowed_ids=[42]) == [[42], [42]]
    assert lc.sample(Z, allowed_ids=[[], [3]], check=False).status.tolist() == [2, 0]
    assert lc.verify(Z[None], [[7]], allowed_ids=[[[7], [8, -1]]]).tokens.tolist() == [[7, 8]]
    assert lc.verify(Z[None], [[42]], allowed=BOOLS[None, [1, 1]]).tokens.tolist() == [[42, 42]]


def test_a_tokenizers_mask_may_be_a_little_short_of_a_padded_row():
    assert support(allowed=oracle.pack(np.ones(960, bool))) == [list(range(960))] * 2
    assert support(allowed=BOOLS[:, :50], valid_vocab_size=50) == [[5, 17], [42]]


@pytest.mark.parametrize(
    ("width", "allowed"),
    [
        *[(1000, form([5, 17, 42])) for form in (list, np.int32, np.int64, torch.tensor)],
        *[(1000, np.arange(size) * 7 % 1000) for size in (0, 30, 32, 40, 500)],
        (1000, IDS),
        (1000, [*range(100, 120), *[-1] * 12]),
        (1000, [7, 7, *range(100, 130)]),
        (1000, np.packbits(BOOLS, -1)),
        (1000, np.packbits(BOOLS[0]).tobytes()),
        (1000, torch.tensor(BOOLS).byte()),
        (1000, BOOLS.astype(np.int16)),
        (1000, BOOLS.astype(np.int32)),
        (1000, np.where(BOOLS, 0, -np.inf)),
        (100, [5, 17, 42]),
        (4, [1, 0, 1, 1]),
    ],
)
def test_what_cannot_be_a_packed_mask_is_refused(width, allowed):
    with pytest.raises((TypeError, ValueError), match="allowed_ids"):
        lc.sample(Z[:, :width], allowed=allowed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allowed": BOOLS[:, :999]}, "a bool for each of 1000 tokens, but has 999"),
        ({"allowed_ids": [1000]}, "allowed_ids must hold ids in [0, 1000)"),
        ({"allowed_ids": BOOLS}, "pass bools as allowed"),
        ({"allowed_ids": BOOLS * 1}, "has a 0 or 1 for each token"),
        ({"allowed_ids": [{5}, {7}]}, "must be a list in every row, not a set"),
        ({"allowed_ids": [[[5], [6]], [[7]]]}, "must have 2 lists in every row"),
        ({"bias": {13: True}}, "bias must have numbers as values"),
        ({"bias": [(13, 50), (14, 60)]}, "dict(pairs)"),
        ({"bias": [[13, 50], [14, 60]]}, "dict(pairs)"),
        ({"bias": ((13, 0.5), (14, 60))}, "dict(pairs)"),
        ({"bias": [(13, 50)]}, "dict(pairs)"),
        ({"bias": [{13: 100}]}, "bias must have shape [2, n], or [n] for every row"),
        ({"history": [[13]]}, "history must have shape [2, n]"),
        ({"allowed": BOOLS[:1]}, "allowed must have shape [2, n]"),
        ({"repetition_penalty": 1.2}, "must be 1 without a history"),
        ({"frequency_penalty": [0, 0.5]}, "must be 0 without a history"),
        ({"presence_penalty": -1}, "must be 0 without a history"),
        ({"top_p": np.ma.array([0.5, 0.9], mask=[0, 1])}, "top_p must be a plain array"),
        ({"temperature": True}, "temperature must be a number, but is True"),
        ({"temperature": [0.5, True]}, "row 1 is True"),
        ({"temperature": torch.tensor([True, False])}, "temperature must hold numbers"),
        ({"top_k": [5, None]}, "top_k must be a number in every row, but row 1 is None"),
        ({"logprobs": True}, "0 gives only the drawn token's logprob"),
        ({"device": "cpu"}, "device=lotcast.open_device('cpu')"),
    ],
)
def test_an_error_says_how_to_mend_the_call(options, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        lc.sample(Z, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lc.Sampler(100.0), "^Sampler: vocab_size must be an integer, but is 100.0$"),
        (lambda: lc.Sampler(100, device="cpu"), r"open_device\('cpu'\), but is 'cpu'$"),
        (lambda: lc.sample(torch.zeros(3, device="meta")), r"^[^\n]* on device meta$"),
        (lambda: lc.Balancer([0, 1], 1).route([2]), "^route: topk_ids must"),
        (lambda: lc.solve_lp([[1]], [1], [1], max_iterations=1.5), "max_iterations must be an"),
        (lambda: lc.sample(np.ma.masked_less(Z, 0)), "logits.filled"),
        (lambda: lc.sample(list(np.ma.masked_less(Z, 0))), "logits.filled"),
        (lambda: lc.distribute(np.ma.masked_less(Z, 0), lc.Mesh(2), [lc.Shard(0)]), "masked"),
        (lambda: lc.plan_placement(np.ma.masked_less(Z, 0), 1000, 2), "loads must be a plain"),
    ],
)
def test_other_calls_errors_do_too(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_unambiguous_forms_of_a_bias_and_a_penalty_work():
    for bias in (([13, 14], [50, 60]), [(13, 14), (50.0, 60.0)], dict([(13, 50), (14, 60)])):
        assert lc.sample(Z, bias=bias, temperature=0).tokens.tolist() == [14, 14]
    plain = lc.probabilities(Z)
    assert np.array_equal(lc.probabilities(Z, history=[], repetition_penalty=2), plain)
    assert np.array_equal(lc.probabilities(Z, repetition_penalty=1, presence_penalty=[0, 0]), plain)


@pytest.mark.parametrize(
    "options",
    [{"allowed": BOOLS}, {"allowed_ids": IDS}, {"temperature": 0.7}, {"top_k": [0, 5]},
     {"top_p": 0.9}, {"min_p": 0.1}, {"bias": {1: 1}}, {"history": [5], "presence_penalty": 1}],
)  # fmt: skip
def test_score_needs_a_mode_for_an_option_that_raw_logprobs_pass_over(options):
    with pytest.raises(ValueError, match="logprobs_mode"):
        lc.score(Z, [5, 42], **options)
    raw = lc.score(Z, [5, 42], temperature=1, top_k=-1, top_p=1, bias={})
    assert np.array_equal(lc.score(Z, [5, 42], logprobs_mode="raw", **options), raw)


@pytest.mark.parametrize("sharded", [False, True])
def test_unseeded_rows_are_independent_whatever_their_streams(sharded):
    flat, noise = np.zeros((3000, 64), np.float32), {"stream": [0, 1] * 1500, "entropy": 1}
    logits = lc.distribute(flat, lc.Mesh(2), [lc.Shard(1)]) if sharded else flat
    for draw in (lc.sample(logits, **noise), lc.sample_from_probs(flat + 1, **noise)):
        assert oracle.fit(draw.tokens, np.ones(64)) > 0.001


def test_a_negation_that_torch_has_put_off_is_applied_to_any_argument():
    def lazily(*values):
        return torch.complex(torch.zeros(len(values)), -torch.tensor(values)).conj().imag

    for logits in (Z, torch.tensor(Z)):
        greedy = {"temperature": 0, "history": [7]}
        assert lc.sample(logits, bias=([3], lazily(99.0)), **greedy).tokens.tolist() == [3, 3]
        assert lc.sample(logits, presence_penalty=lazily(-99.0, -99.0), **greedy).tokens[0] == 7
    with pytest.raises(ValueError, match="negation bit"):
        lc.score(Z, [1, 2], out=lazily(0.0, 0.0))


def test_a_collectives_result_is_waited_for():
    logits, ids = (
        AsyncCollectiveTensor(torch.tensor(Z)),
        AsyncCollectiveTensor(torch.tensor([1, 0])),
    )
    assert lc.score(logits, ids).tolist() == lc.score(Z, [1, 0]).tolist()
    assert lc.Balancer([1, 0], 2).route(ids).tolist() == [0, 1]


@pytest.mark.parametrize("options", [{}, {"top_k": 2}, {"top_p": 0.9}, {"temperature": 9}])
def test_beside_an_infinite_logit_no_finite_one_is_kept(options):
    assert lc.kept([np.inf, 0, 0], **options).tolist() == [1]


@pytest.mark.parametrize(
    ("config", "sizes"),
    [
        (hf.MarianConfig(vocab_size=9, decoder_vocab_size=7, share_encoder_decoder_embeddings=False,
                         pad_token_id=0, decoder_start_token_id=0), (7, 7)),
        ({"vocab_size": 9, "decoder_vocab_size": 7}, (7, 7)),
        ({"vocab_size": 9, "decoder_vocab_size": 7, "share_encoder_decoder_embeddings": 1}, (9, 9)),
        ({"encoder": {"vocab_size": 9}, "decoder": {"vocab_size": 7}}, (7, 7)),
        ({"padded_vocab_size": 8}, (8, 8)),
        (SimpleNamespace(text_config={"vocab_size": 7, "padded_vocab_size": 8}), (8, 7)),
    ],
)  # fmt: skip
def test_from_config_finds_the_outputs_size(config, sizes):
    sampler = lc.Sampler.from_config(config)
    assert (sampler.vocab_size, sampler.valid_vocab_size) == sizes


def test_from_config_keeps_its_limits_unless_they_are_overridden():
    config = {"vocab_size": 1000, "max_top_k": 4, "max_batch_size": 1}
    with pytest.raises(ValueError, match="max_batch_size of 1"):
        lc.Sampler.from_config(config).sample(Z)
    with pytest.raises(ValueError, match="max_top_k of 4"):
        lc.Sampler.from_config(config, max_batch_size=2).sample(Z, top_k=5)


def test_sglangs_forms_of_the_balancing_calls_work():
    weight, sizes = torch.tensor(abs(Z[:, :12])), {"num_replicas": 16, "num_gpus": 4}
    anywhere = lc.rebalance_experts(loads=weight, num_groups=1, num_nodes=1, **sizes)[0]
    for groups in ({"num_groups": None}, {"num_groups": 4, "enable_hierarchical": False}):
        assert lc.rebalance_experts(weight=weight, num_nodes=2, **groups, **sizes)[0].equal(
            anywhere
        )
    tables = [[0, 0, 0], [0, 0, 0]], [[0.5, 0.5]], [[4, 9]]
    values = np.float32([0, 1, 1, 0, 0, 1]).repeat(2)[::2]
    assert lc.dispatch_probability(*tables, values).tolist() == [[4, 9, 9], [4, 4, 9]]
    with pytest.raises(ValueError, match="takes the place of seed, position and stream"):
        lc.dispatch_probability(*tables, values, stream=1)
