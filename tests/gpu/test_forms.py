"""The forms that engines hold requests in, on CUDA tensors."""

import numpy as np
import pytest
from engine_forms import (
    NOISE,
    PENALTIES,
    REPORT,
    V,
    as_lists,
    draft_probs,
    histories,
    logits,
    shards,
    speculation,
)

import lotcast as lc

PLAIN, FORMS = histories()


def there(gpu, options):
    def put(value):
        if isinstance(value, tuple):
            return tuple(map(put, value))
        return gpu.put(value) if isinstance(value, np.ndarray) else value

    return {name: put(value) for name, value in options.items()}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_history_gives_the_cpus_bits(gpu, form):
    z, more = logits(3), PENALTIES | NOISE | REPORT | {"bias": {V - 1: 2.0, 5: 1.0}}
    expected = as_lists(lc.sample(z, **PLAIN, **more))
    assert as_lists(lc.sample(gpu.put(z), **FORMS[form], **more)) == expected
    assert as_lists(lc.sample(shards(z, gpu.put), **there(gpu, FORMS[form]), **more)) == expected


def test_a_bad_row_length_or_id_is_a_status(gpu):
    options = {
        "history": np.array([[1, 2, V], [V, 0, 0]]),
        "history_row": np.array([0, 0, 0, 1, 10**9, -(10**9)]),
        "history_length": np.array([2, 3, 10**9, 0, 1, 1]),
    }
    draw = lc.sample(gpu.put(logits(6)), presence_penalty=1, **there(gpu, options))
    assert draw.status.tolist() == [0, 4, 4, 0, 4, 4]


def test_rows_with_and_without_seeds(gpu):
    z, options = logits(3), NOISE | {"seeded": np.array([True, False, True]), "entropy": 4}
    for call, rows in ((lc.sample, z), (lc.sample_from_probs, np.abs(z))):
        for given in (options, there(gpu, options)):
            assert as_lists(call(gpu.put(rows), **given)) == as_lists(call(rows, **options))


@pytest.mark.parametrize("more", [{}, {"top_k": 100, "top_p": 0.9}, {"draft_probs": None}])
def test_flat_logits_give_the_cpus_bits(gpu, more):
    flat, options, _, _, drafts = speculation()
    options |= more | NOISE | REPORT
    if "draft_probs" in more:
        options |= {"draft_probs": draft_probs(drafts)[0], "bias": {1: 9.0, 600: 9.0}}
    expected = as_lists(lc.verify(flat, drafts, **options))
    for rows in (gpu.put(flat), shards(flat, gpu.put)):
        assert as_lists(lc.verify(rows, gpu.put(drafts), **there(gpu, options))) == expected


@pytest.mark.parametrize(
    ("offsets", "status"), [([0, 4, 10**9, 8], [0, 4, 4]), ([0, 3, 5, 8], [4, 0, 0])]
)
def test_bad_offsets_are_a_status(gpu, offsets, status):
    flat, options, _, _, drafts = speculation()
    options = there(gpu, options | {"node_offsets": np.array(offsets), "top_k": 100, "top_p": 0.9})
    for rows in (gpu.put(flat), shards(flat, gpu.put)):
        assert lc.verify(rows, drafts, **options).status.tolist() == status


@pytest.mark.parametrize("mode", ["raw", "processed"])
@pytest.mark.parametrize("ties", ["id", "last"])
def test_score_reports_the_cpus_ranks(gpu, mode, ties):
    z = logits(4)
    tokens = np.array([z[0].argmax(), np.argsort(z[1])[-20], z[2].argmin(), -1])
    options = {"logprobs": 3, "logprobs_mode": mode, "rank_ties": ties, "top_k": 50}
    for rows in (gpu.put(z), shards(z, gpu.put)):
        found = lc.score(rows, gpu.put(tokens), **options)
        assert as_lists(found) == as_lists(lc.score(z, tokens, **options))


def test_a_draft_past_its_probabilities_is_a_status(gpu):
    probs = gpu.put(np.ones((2, 1, 5), np.float32))
    draw = lc.verify(gpu.put(logits(2, 2)), gpu.put([[4], [5]]), draft_probs=probs)
    assert draw.status.tolist() == [0, 4]
