"""Goodness of fit against a float64 sort."""

import cases
import numpy as np
import oracle
import pytest

import lotcast as lc

DRAWS = 60000
MODES = {
    "temperature": {"temperature": 0.8},
    "top_k": {"top_k": 50, "top_p": 0.95},
    "top_p": {"top_p": 0.9},
    "min_p": {"min_p": 0.02, "temperature": 1.3},
    "large_k": {"top_k": 1500},
    "all": {"top_k": 900, "top_p": 0.8, "min_p": 0.001, "temperature": 2},
}
NOISE = {
    "seeds": {"seed": np.arange(DRAWS), "position": 7},
    "positions": {"seed": np.full(DRAWS, 7), "position": np.arange(DRAWS)},
}


def repeated(z):
    return np.broadcast_to(z, (DRAWS, z.size))


@pytest.mark.parametrize("across", NOISE)
@pytest.mark.parametrize("shape", ["peaked", "broad", "flat", "ties", "equal"])
@pytest.mark.parametrize("mode", MODES)
def test_tokens_follow_the_filtered_distribution(mode, shape, across):
    z = cases.row(np.random.default_rng(1), 3001, shape)
    tokens = lc.sample(repeated(z), **MODES[mode], **NOISE[across]).tokens
    assert oracle.fit(tokens, oracle.probabilities(z, **MODES[mode])) > 1e-4


def test_the_fit_notices_a_slightly_wrong_temperature():
    z = cases.row(np.random.default_rng(1), 3001, "broad")
    tokens = lc.sample(repeated(z), temperature=1.03, **NOISE["seeds"]).tokens
    assert oracle.fit(tokens, oracle.probabilities(z)) < 1e-4


@pytest.mark.parametrize("across", NOISE)
def test_draws_from_probabilities_follow_them(across):
    p = np.exp(cases.row(np.random.default_rng(2), 3001, "holes"))
    assert oracle.fit(lc.sample_from_probs(repeated(p), **NOISE[across]).tokens, p) > 1e-4


@pytest.mark.parametrize("shape", ["peaked", "broad", "flat"])
@pytest.mark.parametrize("nextn", [False, True])
def test_draws_from_probabilities_invert_a_float64_cdf(shape, nextn):
    z = cases.row(np.random.default_rng(3), 129280, shape)
    p, position = np.exp(z - z.max()), np.arange(5000)
    rows = np.broadcast_to(p, (position.size, p.size))
    draw = lc.sample_from_probs(rows, seed=1234, position=position, stream=0, nextn=nextn)
    cdf = np.cumsum(p, dtype=np.float64)
    expected = np.searchsorted(cdf, oracle.cdf_uniform(1234, position, nextn) * cdf[-1])
    np.testing.assert_array_equal(draw.tokens, expected)


def test_bad_probabilities_spoil_only_their_row(devices):
    p = np.ones((6, 700), np.float32)
    p[0, 650], p[1, 3], p[2, 699], p[3], p[4, 1:] = -1e-30, np.inf, np.nan, 0, -0.0
    for device in devices:
        draw = lc.sample_from_probs(p, check=False, device=device)
        assert draw.status.tolist() == [3, 3, 3, 2, 0, 0]
        assert draw.tokens[:5].tolist() == [-1, -1, -1, -1, 0]
