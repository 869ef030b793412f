"""Requests in the forms that engines hold them in."""

import numpy as np
import pytest
import threads_as_ranks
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


def on_ranks(call, z, *ids, **options):
    def rank(group):
        first = 333 * group.rank
        mine = z[..., first : first + 333]
        return as_lists(call(mine, *ids, group=group, vocab_offset=first, **options))

    results = threads_as_ranks.run(3, rank)[0]
    assert results[0] == results[1] == results[2]
    return results[0]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_history_gives_the_plain_ones_bits(form, devices):
    z, options = logits(3), FORMS[form] | PENALTIES
    expected = lc.probabilities(z, **PLAIN, **PENALTIES)
    assert (expected != lc.probabilities(z)).any(axis=1).all()
    for device in devices:
        assert (lc.probabilities(z, device=device, **options) == expected).all()
    drawn = as_lists(lc.sample(z, **PLAIN, **PENALTIES, **NOISE, **REPORT))
    assert as_lists(lc.sample(shards(z), **options, **NOISE, **REPORT)) == drawn
    assert on_ranks(lc.sample, z, **options, **NOISE, **REPORT) == drawn

    nodes = logits(3, 3)
    nodes[:, :2, V - 1] = 50
    found, wanted = (
        lc.verify(nodes, [[V - 1] * 2] * 3, **given, **NOISE, **REPORT)
        for given in (options, PLAIN | PENALTIES)
    )
    assert as_lists(found) == as_lists(wanted) and wanted.accepted.tolist() == [2, 2, 2]


TABLE = np.zeros((5, 4), int)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"history": TABLE, "history_row": [0, 5, 1]}, "history_row must be .* row 1 has 5"),
        ({"history": TABLE, "history_row": -1}, "history_row must be at least 0"),
        ({"history": [1], "history_row": 0}, "history_row needs a table"),
        ({"output_counts": np.zeros(V, np.int32), "prompt_length": 1}, "prompt_length needs"),
        ({"prompt_mask": np.zeros(V, bool)}, "words of 32 tokens each"),
        ({"history": TABLE, "prompt": [1], "history_row": 0}, "prompt must have rows"),
        ({"history": TABLE}, r"history must have shape \[3, n\]"),
        ({"history": [1], "history_length": 2}, "history_length must be in"),
        ({"prompt": [1], "history_length": 0}, "history_length needs a history"),
        ({"prompt": [1], "history": [1, 2], "prompt_length": 2}, "the width of prompt"),
        ({"history": [1, V], "history_length": [1, 1, 2]}, f"row 2 has {V} at column 1"),
        ({"prompt": [V]}, "prompt must hold ids"),
        ({"output_counts": np.zeros(9, np.int32)}, f"must have {V} entries"),
        ({"output_counts": np.zeros(V)}, "output_counts must be int32"),
        ({"prompt_mask": np.zeros(V, np.int32)}, "one for every 32 tokens"),
        ({"seeded": True}, "there is no seed"),
        ({"seeded": [0, 2, 1], **NOISE}, "seeded must be 0 or 1, but row 1 has 2"),
        ({"seeded": True, "seed": [1, None, 2], "position": 0}, "if seeded is given too"),
        ({"rank_ties": "first"}, "rank_ties must be one of 'id', 'last'"),
    ],
)
def test_a_bad_form_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lc.sample(logits(3), **options)


@pytest.mark.parametrize(
    "noise",
    [
        {"seed": [7, None, None, 8]},
        {"seed": np.array([7, 1, 1, 8]), "seeded": np.array([True, False, False, True])},
        {"seed": [7, 1, 1, 8], "seeded": [1, 0, 0, 1], "stream": 0},
    ],
)
def test_a_row_without_a_seed_has_fresh_noise_beside_rows_with_one(noise):
    flat = np.ones((4, V), np.float32)
    for call, z in ((lc.sample, flat), (lc.sample_from_probs, flat), (lc.sample, shards(flat))):
        tokens = np.array([call(z, position=2, **noise).tokens for _ in range(20)])
        assert (tokens[:, [0, 3]] == call(flat[:2], seed=[7, 8], position=2).tokens).all()
        assert len(set(tokens[:, 1])) > 10 and (tokens[:, 1] != tokens[:, 2]).sum() > 15
    unseeded = lc.sample(flat, entropy=9, position=2, stream=noise.get("stream")).tokens
    assert (lc.sample(flat, entropy=9, position=2, **noise).tokens == unseeded)[1:3].all()
    on_ranks(lc.sample, flat, position=2, top_p=0.9, **noise)


@pytest.mark.parametrize("more", [{}, {"top_k": 100, "top_p": 0.9}, {"parents": [0, 1, 0]}])
def test_flat_logits_give_what_padded_ones_do(more):
    flat, options, z, plain, drafts = speculation()
    more = more | NOISE | REPORT
    expected = lc.verify(z, drafts, **plain, **more)
    assert expected.accepted.tolist() == [2 if "parents" in more else 3, 0, 2]
    assert as_lists(lc.verify(flat, drafts, **options, **more)) == as_lists(expected)
    assert as_lists(lc.verify(shards(flat), drafts, **options, **more)) == as_lists(expected)
    assert on_ranks(lc.verify, flat, drafts, **options, **more) == as_lists(expected)


def test_each_node_has_its_own_bias():
    z = np.zeros((1, 3, 5))
    by_node = [[{3: 1.0}, {3: -np.inf, 1: 1.0}, None]]
    assert lc.verify(z, [[3, 1]], bias=by_node, temperature=0).tokens.tolist() == [[3, 1, 0]]
    flat = lc.verify(z[0], [[3, 1]], node_offsets=[0, 3], bias=by_node[0], temperature=0)
    assert flat.tokens.tolist() == [[3, 1, 0]]
    ragged = {"node_offsets": [0, 1, 3], "bias": [[{4: 1.0}], [{1: 1.0}, {2: 1.0}]]}
    assert lc.verify(z[0], [[], [1]], temperature=0, **ragged).tokens.tolist() == [[4, -1], [1, 2]]
    with pytest.raises(ValueError, match="bias must not be NaN, but row 0 has that for id 2"):
        lc.verify(z, [[3, 1]], bias=[[{}, {}, {2: np.nan}]])
    with pytest.raises(TypeError, match="bias must be a dict"):
        lc.verify(np.zeros((2, 2, 5)), [[3], [1]], bias=[[{}, {}], {}, {}])


def test_draft_probabilities_may_be_flat_and_end_early():
    flat, options, z, _, drafts = speculation()
    z[0, 0, 1] = flat[0, 1] = 9
    short, whole = draft_probs(drafts)
    tokens = set()
    for position in range(30):
        noise = {"seed": 1, "position": position}
        expected = lc.verify(z, drafts, draft_probs=whole, **noise)
        for rows in (flat, shards(flat)):
            offsets = options["node_offsets"]
            found = lc.verify(rows, drafts, node_offsets=offsets, draft_probs=short, **noise)
            assert as_lists(found) == as_lists(expected)
        tokens |= set(expected.tokens[2].tolist())
    assert max(tokens) >= 450
    with pytest.raises(ValueError, match=r"columns of draft_probs, must hold ids in \[0, 5\)"):
        lc.verify(z, drafts, draft_probs=whole[..., :5])


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 4, 5], r"must have shape \[4\]"),
        ([1, 4, 5, 8], "row 0 goes from 1 to 4"),
        ([0, 4, 4, 8], "row 1 goes from 4 to 4"),
        ([0, 4, 5, 7], "row 2 goes from 5 to 7"),
        ([0, 5, 6, 8], "by 1 to 4 at a time"),
        ([0, 3, 5, 8], "drafts must be -1 .* row 0 has 3 at column 2"),
    ],
)
def test_bad_offsets_are_named(offsets, message):
    flat, _, _, _, drafts = speculation()
    with pytest.raises(ValueError, match=message):
        lc.verify(flat, drafts, node_offsets=offsets)


def test_a_rank_that_refuses_flat_logits_leaves_no_other_waiting():
    flat, options, _, _, drafts = speculation()

    def rank(group):
        given = {"group": group, "vocab_offset": V * group.rank, "top_p": 1 + group.rank}
        lc.verify(flat, drafts, node_offsets=options["node_offsets"], **given)

    errors = [str(error) for error in threads_as_ranks.run(2, rank)[0]]
    assert "rank 1 was given a bad argument" in errors[0] and "top_p must be" in errors[1]


@pytest.mark.parametrize("mode", ["raw", "tempered", "processed"])
@pytest.mark.parametrize("ties", ["id", "last"])
@pytest.mark.parametrize("filters", [{"top_k": 30}, {"top_p": 0.8}])
def test_score_reports_what_sample_does(mode, ties, filters):
    z = logits(3)
    options = PLAIN | PENALTIES | filters | {"logprobs_mode": mode, "rank_ties": ties}
    options["logprobs"] = [4, 0, -1]
    draw = lc.sample(z, **options, **NOISE)
    assert as_lists(lc.sample(shards(z), **options, **NOISE)) == as_lists(draw)
    assert as_lists(lc.score(z, draw.tokens, **options)) == as_lists(draw)
    assert on_ranks(lc.score, z, draw.tokens, **options) == as_lists(draw)


@pytest.mark.parametrize("top", [0, 3, V])
def test_ranks_count_ties_by_id_or_all_of_them(top):
    z = logits(40)
    tokens = np.arange(40) * 17
    tokens[:3] = z[:3].argmax(axis=1)
    own = z[np.arange(40), tokens][:, None]
    by_id = ((z > own) | ((z == own) & (np.arange(V) <= tokens[:, None]))).sum(axis=1)
    for rows in (z, shards(z)):
        assert (lc.score(rows, tokens, logprobs=top).ranks == by_id).all()
        last = lc.score(rows, tokens, logprobs=top, rank_ties="last")
        assert (last.ranks == (z >= own).sum(axis=1)).all()
        assert (last.logprobs == lc.score(z, tokens)).all()


def test_a_token_with_no_probability_has_no_rank():
    z = np.float32([[0, -np.inf, 2, 1]] * 3)
    for rows in (z, shards(z)):
        draw = lc.score(rows, [1, -1, 0], logprobs=1, top_k=2, logprobs_mode="processed")
        assert draw.ranks.tolist() == [0, 0, 0] and (draw.logprobs == -np.inf).all()
        assert draw.top_tokens.tolist() == [[2]] * 3
    with pytest.raises(ValueError, match="one for each row"):
        lc.score(z, [[0, 2]] * 3, logprobs=1)


def test_a_rank_counts_only_the_ties_that_are_kept():
    options = {"logprobs": 0, "logprobs_mode": "processed", "top_k": 3, "rank_ties": "last"}
    for rows in (np.zeros((2, 100)), shards(np.zeros((2, 100), np.float32))):
        assert lc.score(rows, [0, 2], **options).ranks.tolist() == [3, 3]
