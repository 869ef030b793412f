"""What Python callers may pass, what they get back, and the errors."""

import re
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import torch

import lotcast as lc

Z = np.random.default_rng(0).normal(size=(4, 300)).astype(np.float32)
NOISE = {"seed": 3, "position": 9}


class Foreign:
    """An array that offers only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize(
    "form",
    [
        lambda z: z.astype(np.float64),
        lambda z: z.astype(">f4"),
        lambda z: z.tolist(),
        lambda z: np.asfortranarray(z),
        lambda z: np.frombuffer(b"x" + z.tobytes(), np.float32, offset=1).reshape(z.shape),
        lambda z: np.frombuffer(z.tobytes(), np.float32).reshape(z.shape),
        lambda z: torch.tensor(z, requires_grad=True),
        lambda z: torch.tensor(z).double(),
        lambda z: torch.tensor(z).T.contiguous().T,
        lambda z: torch.tensor(z).bfloat16().T.contiguous().T,
        Foreign,
    ],
)
def test_every_form_of_the_logits_gives_the_same_tokens(form):
    z = torch.tensor(Z).bfloat16().float().numpy()
    logits = form(z)
    tokens = lc.sample(logits, **NOISE).tokens
    assert tokens.tolist() == lc.sample(z, **NOISE).tokens.tolist()
    assert type(tokens) is (torch.Tensor if torch.is_tensor(logits) else np.ndarray)


def test_every_form_of_the_edits_gives_the_same_bits():
    def probs(**options):
        return lc.probabilities(Z, presence_penalty=1, **options).tobytes()

    ids, values = np.array([[5, 5], [-1, -1], [7, -1], [5, 9]]), [[1, 2], [0, 0], [3, 0], [1, 1]]
    twice = np.float32(Z[0, 5] + np.float32(1)) + np.float32(2)
    assert lc.score(Z, [5] * 4, bias=(ids, values), logprobs_mode="tempered")[0] == lc.score(
        np.where(np.arange(300) == 5, twice, Z[0]), 5
    )
    ids[0, 1] = -1
    expected = probs(bias=[{5: 1}, None, {7: 3}, {5: 1, 9: 1}], history=[[5], [], [7], [5, 9]])
    assert probs(bias=(ids, values), history=ids) == expected
    strided = torch.tensor(ids).int().T.contiguous().T
    assert probs(bias=(strided, torch.tensor(values).half()), history=strided) == expected


def test_shapes_and_types_of_results():
    draw = lc.sample(Z, logprobs=[2, -1, 0, 1])
    assert [(a.shape, a.dtype.name) for a in draw[:6]] == [
        *[((4,), "int32")] * 2,
        ((4,), "float32"),
        ((4,), "int32"),
        ((4, 2), "int32"),
        ((4, 2), "float32"),
    ]
    assert np.isnan(draw.logprobs).tolist() == [False, True, False, False]
    assert (draw.top_tokens >= 0).sum(1).tolist() == [2, 0, 0, 1]
    assert lc.sample(Z[0], logprobs=3).top_tokens.shape == (3,)
    assert lc.sample(Z[0]).tokens.shape == ()
    assert lc.sample(Z).logprobs is None
    for empty in (Z[:0], torch.zeros(0, 300)):
        assert lc.sample(empty, top_k=[], seed=[], position=0).tokens.shape == (0,)
        assert lc.kept(empty).shape == (0, 10)


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_out_is_filled_and_returned(kind):
    out = lc.sample(kind(Z), logprobs=2)
    assert lc.sample(kind(Z), logprobs=2, out=out, **NOISE) is out
    assert out.tokens.tolist() == lc.sample(Z, **NOISE).tokens.tolist()
    table = kind(np.zeros((4, 2), np.int32))
    lc.sample(Z, out=lc.Draw(table[:, 0], table[:, 1]), **NOISE)
    assert table[:, 0].tolist() == out.tokens.tolist()
    probs = kind(np.zeros_like(Z))
    assert lc.probabilities(Z, out=probs) is probs
    np.testing.assert_allclose(probs.sum(1), 1, rtol=1e-5)


def test_logits_are_not_copied():
    z = np.zeros((8, 200000), np.float32)[:, :150000]
    tracemalloc.start()
    lc.sample(z)
    lc.sample(torch.from_numpy(z))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < z[0].nbytes


def test_the_gil_is_released():
    z = np.broadcast_to(np.zeros(200000, np.float32), (20000, 200000))
    out = lc.Draw(np.full(len(z), -5, np.int32), np.zeros(len(z), np.int32))
    worker = threading.Thread(target=lambda: lc.sample(z, out=out))
    worker.start()
    saw_work_in_progress = False
    while worker.is_alive():
        saw_work_in_progress |= out.tokens[0] != -5 and out.tokens[-1] == -5
    assert saw_work_in_progress


def test_importing_needs_only_numpy():
    code = "import sys, lotcast; lotcast.sample([1.0]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"top_p": [1, 1, 1, 1.5]}, ValueError, "top_p must be in [0, 1], but row 3 has 1.5"),
        ({"temperature": -1}, ValueError, "temperature must be finite and at least 0, but is -1"),
        ({"temperature": np.nan}, ValueError, "temperature must be"),
        ({"temperature": "hot"}, TypeError, "must hold numbers, but has dtype <U3"),
        ({"min_p": [0.1, 0.2]}, ValueError, "min_p must be a scalar or have shape [4]"),
        ({"min_p": np.zeros((4, 2))}, ValueError, "min_p must be a scalar or have shape [4]"),
        ({"top_k": 2.5}, TypeError, "top_k must be of an integer type"),
        ({"top_k": -2}, ValueError, "top_k must be positive"),
        ({"logprobs": True}, TypeError, "logprobs must be an integer"),
        ({"logprobs": 2**40}, ValueError, "logprobs must be in"),
        ({"seed": 1}, ValueError, "a seed needs a position"),
        ({"seed": 2**64, "position": 0}, ValueError, "seed must fit in 64 bits"),
        ({"seed": 1, "position": 2**62}, ValueError, "position must be in [0, 2^62)"),
        ({"stream": -1}, ValueError, "stream must be in [0, 2^32)"),
        ({"valid_vocab_size": 301}, ValueError, "valid_vocab_size must be in [1, 300]"),
        ({"filter_order": "tgi"}, ValueError, "filter_order must be one of 'transformers'"),
        ({"allowed": np.ones((4, 300), np.uint8)}, TypeError, "allowed must"),
        ({"allowed": np.ones((3, 10), np.int32)}, ValueError, "allowed must have shape [4, n]"),
        ({"bias": {300: 1}}, ValueError, "bias must hold ids in [0, 300)"),
        ({"bias": {-1: 1}}, ValueError, "bias must have ids of at least 0"),
        ({"bias": {1: np.nan}}, ValueError, "bias must not be NaN"),
        ({"bias": {"the": 1}}, TypeError, "id in bias must be an integer"),
        ({"bias": ([1, 2], [1.0])}, ValueError, "ids and values of one shape"),
        ({"history": [[1], [2], [2**32], [3]]}, ValueError, "row 2 has 4294967296 at column 0"),
        ({"history": np.int32([300])}, ValueError, "history must hold ids in [0, 300)"),
        ({"history": np.uint32([2**32 - 1])}, ValueError, "history must hold ids"),
        ({"history": [299], "valid_vocab_size": 299}, ValueError, "history must hold ids"),
        ({"history": [1], "prompt_length": 2}, ValueError, "prompt_length must be in"),
        ({"repetition_penalty": 0, "history": []}, ValueError, "must be finite and above 0"),
        ({"topk": 5}, TypeError, "there is no option 'topk'"),
        ({"out": lc.sample(Z[:2])}, ValueError, "out.tokens must have shape [4], but has [2]"),
        ({"out": lc.sample(Z), "logprobs": 1}, ValueError, "out.logprobs is missing"),
        ({"out": lc.Draw(np.zeros(4), np.zeros(4))}, TypeError, "out.tokens must be int32"),
    ],
)
def test_errors_say_what_to_fix(options, error, message):
    with pytest.raises(error, match="^sample: .*" + re.escape(message)):
        lc.sample(Z, **options)


@pytest.mark.parametrize(
    ("logits", "error"),
    [
        (np.zeros((2, 3), np.int64), TypeError),
        (np.zeros((2, 3, 4), np.float32), ValueError),
        (np.float32(1), ValueError),
        (np.zeros((2, 0), np.float32), ValueError),
        (np.zeros((1, 2**22 + 1), np.float16), ValueError),
        (np.broadcast_to(np.float32([0]), (2**40, 1)), ValueError),
        (torch.zeros(2, 3, device="meta"), TypeError),
        (torch.zeros(2, 3).to_sparse(), TypeError),
        ([[1.0], [1.0, 2.0]], ValueError),
        (None, TypeError),
    ],
)
def test_bad_logits_are_refused_by_name(logits, error):
    with pytest.raises(error, match=r"^sample: logits "):
        lc.sample(logits)


def test_a_sampler_enforces_its_sizes_and_survives_release():
    sampler = lc.Sampler(300, valid_vocab_size=2, max_batch_size=4, max_top_k=1)
    assert sampler.held_bytes == 0
    expected = lc.sample(Z, valid_vocab_size=2, **NOISE).tokens.tolist()
    for _ in range(2):
        assert sampler.sample(Z, **NOISE).tokens.tolist() == expected
        assert sampler.held_bytes > 0
        sampler.release()
        sampler.release()
        assert sampler.held_bytes == 0
    with pytest.raises(ValueError, match="vocab_size of 300"):
        sampler.sample(Z[:, :5])
    with pytest.raises(ValueError, match="max_batch_size of 4"):
        sampler.sample(np.tile(Z, (2, 1)))
    with pytest.raises(ValueError, match="max_top_k of 1"):
        sampler.sample(Z, top_k=2, valid_vocab_size=300)
    with pytest.raises(ValueError, match="vocab_size must be in"):
        lc.Sampler(0)


def test_a_reused_out_holds_nothing_stale():
    out = lc.sample(Z, logprobs=[5, 2, 0, 0])
    lc.sample(Z, logprobs=[2, -1, 0, 0], out=out)
    assert (out.top_tokens >= 0).sum(1).tolist() == [2, 0, 0, 0]
    lc.sample(Z, out=out)
    assert np.isnan(out.logprobs).all()
    assert (out.top_tokens == -1).all()


def test_lists_work_wherever_arrays_do():
    mask = lc.kept(Z, top_k=40)
    for form in (mask.tolist(), mask.view(np.uint32).astype(np.int64)):
        assert np.array_equal(lc.kept(Z, allowed=form), mask)
    seeds, history = [2**63 + 1, 5, -1, 0], [[1, 2], [3], [], [4]]
    options = {"position": 0, "presence_penalty": -9}
    expected = lc.sample(Z, seed=seeds, history=history, **options)
    arrays = [torch.tensor(row, dtype=torch.int64) for row in history]
    draw = lc.sample(Z, seed=[[seed] for seed in seeds], history=arrays, **options)
    assert draw.tokens.tolist() == expected.tokens.tolist()
    with pytest.raises(ValueError, match="allowed must pack 32 tokens into a word"):
        lc.sample(Z, allowed=np.ones(Z.shape, np.int32))


def test_a_negation_that_torch_has_put_off_is_applied():
    negated = torch.complex(torch.zeros(300), torch.tensor(Z[0])).conj().imag
    assert lc.sample(negated, temperature=0).tokens == Z[0].argmin()
