import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import lotcast as lc

Z = torch.randn(3, 4, 500, generator=torch.Generator().manual_seed(0))


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_a_full_graph_runs_through_sample_without_recompiling_each_step():
    def step(logits, seeds, position):
        options = {"temperature": 0.8, "top_k": 50, "bias": {3: 2.0}, "logprobs": 2}
        draw = lc.sample(logits * 2, seed=seeds, position=position, **options)
        return draw, draw.tokens + 1

    counter = CompileCounterWithBackend("inductor")
    compiled, seeds = torch.compile(step, fullgraph=True, backend=counter), torch.arange(4)
    for position in range(2, 8):
        assert_same(compiled(Z[0], seeds, position), step(Z[0], seeds, position))
    assert counter.frame_count <= 2


@pytest.mark.parametrize(
    "call",
    [
        lambda z: lc.sample(z[0, 0], seed=2**64 - 1, position=1, filter_order="llama.cpp"),
        lambda z: lc.sample(z[0], seed=[1, 2, 3, 4], position=1, logprobs=[1, -1, 3, 0]),
        lambda z: lc.sample_from_probs(z[0].exp(), seed=1, position=2, nextn=True),
        lambda z: lc.verify(z, z.argmax(-1)[:, :3], temperature=0),
        lambda z: lc.score(z[0], [1, 2, 3, 4], temperature=2, logprobs_mode="tempered"),
        lambda z: lc.probabilities(z[0], history=[[1], [], [2, 2], [3]], presence_penalty=1),
        lambda z: lc.kept(z[0], top_p=0.5, valid_vocab_size=400, bias=[{1: 9.0}, None, {}, {}]),
    ],
)
def test_every_call_compiles(call):
    assert_same(torch.compile(call, fullgraph=True, backend="aot_eager")(Z), call(Z))


def test_unseeded_graphs_draw_fresh_noise():
    twice = torch.compile(lambda z: [lc.sample(z).tokens, lc.sample(z).tokens], fullgraph=True)
    draws = [*twice(Z[0]), *twice(Z[0])]
    assert len({tuple(tokens.tolist()) for tokens in draws}) == 4
