"""Random requests against the float64 oracle, on every SIMD target."""

import numpy as np
import oracle
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st

import lotcast as lc

SEEDS = st.integers(0, 2**32)
MODES = ["raw", "tempered", "processed"]


def kept_ids(z, options, device=None):
    """Our kept set in rank order, checked to be the oracle's up to the precision of top-p."""
    edited = oracle.edited(z, **options)
    mask = oracle.unpack(lc.kept(z, device=device, **options), z.size)
    ids = oracle.rank_order(edited)[: mask.sum()]
    assert mask[ids].all(), "not a prefix of rank order"
    fewest, most = (oracle.kept(edited, slack=s, **options).size for s in (-2e-6, 2e-6))
    assert fewest <= ids.size <= most
    return edited, ids


def assert_close(actual, expected):
    with np.errstate(over="ignore"):
        expected = np.asarray(expected).astype(np.float32)
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=1e-6)


@settings(max_examples=1500)
@given(SEEDS)
def test_the_token_is_the_best_score_of_the_kept_set(devices, seed):
    z, options, noise = strategies.request(seed)
    edited, ids = kept_ids(z, options)
    expected = oracle.winner(edited, ids, options["temperature"], **noise)
    for device in devices:
        assert lc.sample(z, device=device, **options, **noise).tokens == expected


@settings(max_examples=400)
@given(SEEDS)
def test_probabilities_match_float64_with_the_same_bits_on_every_target(devices, seed):
    z, options, _ = strategies.request(seed)
    first = lc.probabilities(z, **options)
    for device in devices:
        edited, ids = kept_ids(z, options, device)
        assert lc.probabilities(z, device=device, **options).tobytes() == first.tobytes()
    expected = np.exp(oracle.logprobs(edited, options["temperature"], ids))
    np.testing.assert_allclose(first, expected, rtol=3e-5, atol=1e-37)


@settings(max_examples=600)
@given(SEEDS, st.sampled_from(MODES), st.sampled_from([0, 1, 5, 300, 3000]))
def test_logprobs_match_float64_and_score_repeats_their_bits(devices, seed, mode, n):
    z, options, noise = strategies.request(seed)
    edited, ids = kept_ids(z, options)
    source = z if mode == "raw" else edited
    temperature = 1 if mode == "raw" else options["temperature"]
    expected = oracle.logprobs(source, temperature, ids if mode == "processed" else None)
    order = oracle.rank_order(source)

    options["logprobs_mode"] = mode
    draw = lc.sample(z, logprobs=n, **options, **noise)
    assert draw.tokens == lc.sample(z, **options, **noise).tokens
    assert order[draw.ranks - 1] == draw.tokens
    assert draw.top_tokens.tolist() == order[:n].tolist() + [-1] * (n - z.size)
    assert_close(draw.logprobs, expected[draw.tokens])
    assert_close(draw.top_logprobs[: z.size], expected[order[:n]])
    assert lc.score(z, draw.tokens, **options).tobytes() == draw.logprobs.tobytes()
    assert lc.score(z, draw.top_tokens, **options).tobytes() == draw.top_logprobs.tobytes()
    for device in devices:
        other = lc.sample(z, logprobs=n, device=device, **options, **noise)
        assert [a.tobytes() for a in other[:6]] == [a.tobytes() for a in draw[:6]]
