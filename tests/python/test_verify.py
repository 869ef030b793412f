import numpy as np
import oracle
import pytest

import lotcast as lc


def test_a_tree_gives_what_sampling_along_its_path_gives():
    rng = np.random.default_rng(0)
    rows, n, size = 3000, 9, 4
    logits = rng.normal(size=(rows, n + 1, size)).astype(np.float32)
    drafts = rng.integers(-1, size, (rows, n))
    parents = rng.integers(0, np.arange(n) // 2 + 1, (rows, n))
    masks = rng.integers(1, 16, (rows, n + 1, 1), dtype=np.int32)
    history = rng.integers(size, size=(rows, 3))
    options = {"top_k": 3, "frequency_penalty": 0.6, "prompt_length": 1, "logprobs": 2}
    options["logprobs_mode"] = "processed"
    result = lc.verify(
        logits, drafts, parents=parents, allowed=masks, history=history, seed=5, position=20,
        **options,
    )  # fmt: skip
    assert result.accepted.max() >= 3
    for row in range(rows):
        node, nodes, tokens = 0, [], []
        while node is not None:
            step = len(tokens)
            draw = lc.sample(
                logits[row, node], allowed=masks[row, node], history=[*history[row], *tokens],
                seed=5, stream=row, position=20 + step, **options,
            )  # fmt: skip
            for field in ("logprobs", "ranks", "top_tokens", "top_logprobs"):
                assert np.array_equal(getattr(result, field)[row, step], getattr(draw, field))
            nodes.append(node)
            tokens.append(int(draw.tokens))
            children = np.flatnonzero((parents[row] == node) & (drafts[row] == tokens[-1]))
            node = children[0] + 1 if children.size else None
        padding = [-1] * (n + 1 - len(tokens))
        assert result.tokens[row].tolist() == tokens + padding
        assert result.nodes[row].tolist() == nodes + padding
        assert result.accepted[row] == len(tokens) - 1


def test_only_a_node_that_is_reached_can_be_bad():
    logits = np.float32([[[0, 9], [np.nan, 0], [9, 0]]] * 2)
    result = lc.verify(logits, [[0, 0], [1, 0]], temperature=0, check=False, bad_token=-9)
    assert result.tokens.tolist() == [[1, -1, -1], [1, -9, -1]]
    assert result.status.tolist() == [0, 1]


def test_no_drafts_is_one_draw():
    logits = np.float32([[[0, 9]]])
    assert lc.verify(logits, np.zeros((1, 0), int), temperature=0).tokens.tolist() == [[1]]


@pytest.mark.parametrize(
    ("drafts", "options", "message"),
    [
        ([[0, 5]], {}, r"drafts must hold ids in \[0, 5\)"),
        ([[0, -2]], {}, "drafts must hold ids"),
        ([[0]], {}, r"drafts must have shape \[1, 2\]"),
        ([[0, 1]], {"parents": [0, 2]}, "parents must name an earlier node"),
        ([[0, 1]], {"draft_probs": np.ones((1, 2, 400))}, "draft_probs must have shape"),
        ([[0, 1]], {"draft_probs": np.ones((1, 2, 5)), "parents": [0, 0]}, "for chains"),
        ([[0, 1]], {"draft_probs": -np.ones((1, 2, 5))}, "row 0 has a negative"),
    ],
)
def test_bad_drafts_are_errors(drafts, options, message):
    with pytest.raises(ValueError, match=message):
        lc.verify(np.zeros((1, 3, 5), np.float32), drafts, **options)


def test_real_drafts_give_the_plain_text(torch, distilgpt2, gpt2, real):
    options = {"temperature": 0.7, "top_p": 0.9, "repetition_penalty": 1.1, "seed": 11}
    text, accepted = real[0][:6].tolist(), 0

    def draw(logits, ids):
        return int(lc.sample(logits, history=ids, position=len(ids), **options).tokens)

    while len(text) < 30:
        drafts = []
        for _ in range(3):
            drafts.append(
                draw(distilgpt2(torch.tensor([text + drafts])).logits[0, -1], text + drafts)
            )
        logits = gpt2(torch.tensor([text + drafts])).logits[:, -4:]
        result = lc.verify(logits, [drafts], history=text, position=len(text), **options)
        accepted += int(result.accepted)
        for node in range(int(result.accepted) + 1):
            text.append(draw(logits[0, node], text))
            assert result.tokens[0, node] == text[-1]
    assert accepted >= 5


def test_rejection_sampling_follows_the_target(torch, distilgpt2, gpt2, real):
    draws, ids = 20000, real[0][None, :9]
    target, draft = gpt2(ids).logits[0, -3:], distilgpt2(ids).logits[0, -3:-1]
    q = lc.probabilities(draft, top_k=200).bfloat16()
    # The drafts share the target's seeds and positions, which must not bias the result.
    drafts = torch.stack(
        [lc.sample_from_probs(q[i].expand(draws, -1), seed=2, position=i).tokens for i in (0, 1)], 1
    )
    options = {"temperature": 0.9, "top_p": 0.9}
    result = lc.verify(
        target.expand(draws, -1, -1), drafts, draft_probs=q.expand(draws, -1, -1),
        seed=2, position=0, logprobs=0, **options,
    )  # fmt: skip
    for step in range(3):
        tokens = result.tokens[result.accepted >= step, step].numpy()
        assert oracle.fit(tokens, oracle.probabilities(target[step].numpy(), **options)) > 1e-4
    overlap = np.minimum(oracle.probabilities(target[0].numpy(), **options), q[0].float().numpy())
    assert (result.accepted > 0).float().mean() == pytest.approx(overlap.sum(), abs=0.015)
    assert torch.equal(result.logprobs[:, 0], lc.score(target[0], result.tokens[:, 0]))
