"""Faults that other samplers have shipped, each as a small input, on every path."""

import numpy as np
import oracle
import pytest
from cases import EXACT, INF, spread

import lotcast as lc

DRAWS = 4000


def draws(z, **options):
    rows = np.broadcast_to(z, (DRAWS, z.size))
    return lc.sample(rows, seed=1, position=0, **options).tokens


@pytest.mark.parametrize("width", [0, 9000])
@pytest.mark.parametrize("name", EXACT)
def test_the_distribution_is_the_stated_one(devices, width, name):
    logits, options, wanted = EXACT[name]
    z = spread(logits, width)
    wanted = np.pad(wanted, (0, z.size - wanted.size))
    expected = np.flatnonzero(wanted)
    for device in devices:
        np.testing.assert_allclose(lc.probabilities(z, device=device, **options), wanted, rtol=1e-5)
    tokens = draws(z, **options)
    assert set(tokens) == set(expected)
    assert len(expected) == 1 or oracle.fit(tokens, wanted) > 1e-4
    draw = lc.sample(z, logprobs=0, logprobs_mode="processed", **options)
    assert draw.logprobs == pytest.approx(np.log(wanted[draw.tokens]), abs=1e-5)


def test_padding_never_wins_and_has_no_mass():
    for pad in (0, np.nan):
        z = np.float32([-3, -1, -2, pad])
        draw = lc.sample(z, temperature=0, valid_vocab_size=3, logprobs=4)
        assert (draw.tokens, draw.top_tokens.tolist()) == (1, [1, 2, 0, -1])
        assert draw.logprobs == pytest.approx(-0.4076, abs=1e-4)
        assert set(draws(z, valid_vocab_size=3)) == {0, 1, 2}
        assert lc.probabilities(z, valid_vocab_size=3)[3] == 0
        assert lc.kept(z, valid_vocab_size=3).tolist() == [0b111]


def test_ids_are_wide():
    z = np.zeros(262144, np.float16)
    z[200000] = 9
    assert lc.sample(z, temperature=0).tokens == 200000


def test_tiny_temperatures_in_half_precision():
    for temperature in (1e-4, 1e-38):
        draw = lc.sample(
            np.float16([20, 21]), temperature=temperature, logprobs=0, logprobs_mode="tempered"
        )
        assert (draw.tokens, draw.logprobs) == (1, 0)


def test_each_row_has_its_own_seed():
    z = np.zeros((3, 1000), np.float32)
    tokens = lc.sample(z, seed=[5, 6, 5], position=3).tokens
    assert tokens[0] == tokens[2] == lc.sample(z[0], seed=5, position=3).tokens != tokens[1]


def test_streams_of_one_seed_are_independent():
    z = np.zeros((8 * 2000, 8), np.float32)
    position, stream = np.divmod(np.arange(len(z)), 8)
    tokens = lc.sample(z, seed=9, position=position, stream=stream).tokens.reshape(-1, 8)
    for other in range(1, 8):
        assert oracle.fit(tokens[:, 0] * 8 + tokens[:, other], np.full(64, 1 / 64)) > 1e-4


def test_a_thin_tail_gets_its_share():
    z = np.full(200001, -20, np.float32)
    z[0] = 0
    tokens = lc.sample(np.broadcast_to(z, (1000000, z.size)), seed=3, position=0).tokens
    assert abs(np.count_nonzero(tokens) - 412) < 4 * 412**0.5


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("sign", [1, -1])
def test_nan_anywhere_spoils_only_its_own_row(torch, devices, dtype, sign):
    dtype = getattr(torch, dtype)
    columns = [0, 63, 64, 1000, 2047, 2048, 2099]
    z = torch.zeros(len(columns) + 1, 2100, dtype=dtype)
    z[:, 1], z[:, 70], z[:, 71] = 5, -INF, -INF
    z[range(len(columns)), columns] = torch.tensor(np.nan).copysign(torch.tensor(sign)).to(dtype)
    for device in devices:
        for options in ({}, {"allowed_ids": [1]}, {"bias": {1000: 1}}):
            draw = lc.sample(z, temperature=0, check=False, bad_token=-7, device=device, **options)
            assert draw.tokens.tolist() == [-7] * len(columns) + [1]
            assert draw.status.tolist() == [1] * len(columns) + [0]
    with pytest.raises(ValueError, match="row 0 has a NaN"):
        draw.check()


def test_nothing_to_draw_is_a_bad_row():
    for z, options in [([-INF, -INF], {}), ([1, 2], {"allowed": np.int32([0])})]:
        draw = lc.sample(np.float32(z), logprobs=1, check=False, **options)
        assert (draw.tokens, draw.status, draw.top_tokens) == (-1, 2, -1)
        assert np.isnan(draw.logprobs)
        assert np.isnan(lc.probabilities(np.float32(z), check=False, **options)).all()
        for call in (lc.sample, lc.kept, lc.probabilities):
            with pytest.raises(ValueError, match="row 0 has nothing to draw"):
                call(np.float32(z), **options)


def test_row_strides_are_honoured():
    buffer = np.float32([[1, 2, 0, 99], [5, 0, 0, 99]])
    assert lc.sample(buffer[:, :3], temperature=0).tokens.tolist() == [1, 0]
    assert lc.sample(buffer[::-1, :3], temperature=0).tokens.tolist() == [0, 1]
