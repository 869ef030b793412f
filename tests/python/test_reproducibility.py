import os
from pathlib import Path

import cases
import numpy as np
import oracle
import pytest
import strategies

import lotcast as lc
from lotcast._golden import hashed


def mixed_batch(rows, size):
    rng = np.random.default_rng(4)
    z = np.stack([cases.row(rng, size, strategies.SHAPES[i % 11]) for i in range(rows)])
    settings = [strategies.filters(rng, size) | strategies.noise(rng) for _ in range(rows)]
    names = set(settings[0]) - {"filter_order"}
    return z, {name: np.array([row[name] for row in settings]) for name in names}


def bits(draw, rows=...):
    return [np.asarray(field[rows]).tobytes() for field in draw[:6]]


def test_a_row_does_not_depend_on_its_batch():
    z, options = mixed_batch(48, 9000)
    whole = lc.sample(z, logprobs=3, **options)
    order = np.random.default_rng(0).permutation(len(z))
    shuffled = lc.sample(z[order], logprobs=3, **{k: v[order, None] for k, v in options.items()})
    assert bits(shuffled) == bits(whole, order)
    for row in range(len(z)):
        alone = lc.sample(z[row], logprobs=3, **{k: v[row] for k, v in options.items()})
        assert bits(alone) == bits(whole, row)


@pytest.mark.parametrize(("rows", "size"), [(40, 30000), (1, 700001), (2, 1000003)])
def test_threads_do_not_matter(rows, size):
    z, options = mixed_batch(rows, size)
    noise = {name: options[name] for name in ("seed", "position")}
    results = []
    for threads in (1, 2, 5):
        with lc.open_device(threads=threads) as device:
            draw = lc.sample(z, logprobs=2, bias={size - 1: 1}, device=device, **options)
            from_probs = lc.sample_from_probs(np.exp(z), check=False, device=device, **noise)
        results.append([*bits(draw), from_probs.tokens.tolist()])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_storage_type_does_not_matter(torch, devices, dtype):
    dtype = getattr(torch, dtype)
    z, options = mixed_batch(40, 5003)
    z[::5] *= 1e-6
    narrow = torch.from_numpy(z).to(dtype)
    mask = np.random.default_rng(0).integers(-(2**31), 2**31, (40, 150), dtype=np.int32)
    for edits in ({}, {"allowed": mask, "history": [5, 70, 70], "frequency_penalty": -2}):
        expected = lc.sample(narrow.float(), logprobs=4, check=False, **options, **edits)
        for device in devices:
            draw = lc.sample(narrow, logprobs=4, check=False, device=device, **options, **edits)
            assert bits(draw) == bits(expected)


def test_flush_to_zero_does_not_matter(torch):
    z = np.broadcast_to(np.float32([0, 1e-44, 3e-44, 2e-44]), (50, 4))
    options = {"temperature": 1e-44, "seed": 1, "position": 0, "logprobs_mode": "tempered"}
    expected = lc.sample(z, logprobs=4, **options)
    assert torch.set_flush_denormal(True)
    try:
        draw = lc.sample(z, logprobs=4, **options)
    finally:
        torch.set_flush_denormal(False)
    assert bits(draw) == bits(expected)
    assert len(set(draw.tokens)) > 1


def test_golden_tokens_are_the_oracles():
    rows, checked = {}, 0
    for line in (Path(lc.__file__).parent / "data/vectors.txt").read_text().splitlines():
        kind, name, *fields = [*line.split(), ""]
        if kind == "row":
            rows[name] = np.float32(fields[1:-1])
        elif kind == "hashed":
            rows[name] = hashed(int(fields[0]), float(fields[1]))
        elif kind == "sample":
            t, k, p, min_p = map(float, fields[:4])
            ids = oracle.kept(rows[name], t, int(k), p, min_p, fields[4])
            assert oracle.winner(rows[name], ids, t, *map(int, fields[5:8])) == int(fields[8])
            checked += 1
    assert checked >= 168


def test_signed_and_unsigned_seeds_are_the_same_bits():
    z = np.zeros((2, 100000), np.float32)
    forms = [[-1, -1], [2**64 - 1, -1], np.uint64([2**64 - 1] * 2), np.int32([-1, -1])]
    assert len({int(t) for seed in forms for t in lc.sample(z, seed=seed, position=0).tokens}) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_unseeded_noise_is_fresh_even_in_a_forked_child():
    z = np.zeros((16, 100000), np.float32)
    first = lc.sample(z).tokens
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.write(writer, lc.sample(z).tokens.tobytes())
        os._exit(0)
    os.close(writer)
    seen = [first.tobytes(), lc.sample(z).tokens.tobytes(), os.read(reader, 64)]
    os.wait()
    assert len(set(seen)) == 3
    assert len(seen[2]) == 64
    assert len(set(first)) > 1


def test_unseeded_torch_input_follows_manual_seed(torch):
    z = torch.zeros(4, 100000)
    runs = []
    for _ in range(2):
        torch.manual_seed(5)
        runs.append([lc.sample(z).tokens.tolist(), lc.sample_from_probs(z + 1).tokens.tolist()])
    assert runs[0] == runs[1]
    assert lc.sample(z).tokens.tolist() != runs[0][0]
