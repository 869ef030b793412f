import re

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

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
        lambda z: lc.score(z[0], [[1], [2, 3], [], [4]], allowed_ids=[2], logprobs_mode="tempered"),
        lambda z: lc.score(z[0], [1, 2, 3, 4], logprobs=2, rank_ties="last"),
        lambda z: lc.verify(z[0], [[1, 2], []], node_offsets=[0, 3, 4], temperature=0),
        lambda z: lc.sample(z[0], seed=[1, None, 3, None], position=1).tokens[::2],
        lambda z: lc.probabilities(z[0], history=[[1], [], [2, 2], [3]], presence_penalty=1),
        lambda z: lc.kept(z[0], top_p=0.5, valid_vocab_size=400, bias=[{1: 9.0}, None, {}, {}]),
    ],
)
def test_every_call_compiles(call):
    torch.compiler.reset()
    assert_same(torch.compile(call, fullgraph=True, backend="aot_eager")(Z), call(Z))


def test_unseeded_graphs_draw_fresh_noise():
    twice = torch.compile(lambda z: [lc.sample(z).tokens, lc.sample(z).tokens], fullgraph=True)
    draws = [*twice(Z[0]), *twice(Z[0])]
    assert len({tuple(tokens.tolist()) for tokens in draws}) == 4


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_changing_numbers_share_a_graph(backend):
    def step(logits, temperature, seeds, penalties):
        options = {"history": [1, 2], "presence_penalty": penalties, "bias": {3: temperature}}
        return lc.sample(logits, temperature=temperature, seed=seeds, position=5, **options).tokens

    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(step, fullgraph=True, backend=counter)
    for i in range(2, 14):
        numbers = 0.1 * i, [i, 2**64 - i, -i, 2**63 + i], [0.3 * i, 0.0, -0.7 * i, 1.5]
        assert_same(compiled(Z[0], *numbers), step(Z[0], *numbers))
    assert counter.frame_count <= 3


@pytest.mark.parametrize(
    "options",
    [{"top_k": 1.9}, {"top_k": [1, 2, 3, 4.5]}, {"temperature": True}, {"allowed": [5, 17, 42]},
     {"bias": [(13, 50), (14, 60)]}, {"seed": 2**64, "position": 0}, {"history": [[1.5]] * 4},
     {"out": lc.Draw(torch.zeros(4), torch.zeros(4))}, {"filter_order": "a b"}],
)  # fmt: skip
def test_a_compiled_call_refuses_what_an_eager_one_does(options):
    torch.compiler.reset()
    with pytest.raises((TypeError, ValueError)) as eager:
        lc.sample(Z[0], **options)
    with pytest.raises(eager.type, match=re.escape(str(eager.value))):
        torch.compile(lambda z: lc.sample(z, **options), fullgraph=True, backend="aot_eager")(Z[0])


def test_a_compiled_call_fills_out_as_an_eager_one_does():
    outs = [lc.sample(Z[1], logprobs=3) for _ in range(2)]

    def step(logits, out):
        lc.sample(logits, temperature=0, logprobs=1, allowed=logits < 1, out=out)

    step(Z[0], outs[0])
    torch.compile(step, fullgraph=True, backend="aot_eager")(Z[0], outs[1])
    assert_same(*outs)


TRACERS = [
    lambda call, *example: make_fx(call)(*example),
    lambda call, *example: make_fx(call, tracing_mode="fake")(*example),
    lambda call, *example: make_fx(call, pre_dispatch=True)(*example),
]
if hasattr(torch.jit, "trace"):  # The oldest torch that is tested has it, and the newest does not.
    TRACERS.append(lambda call, *example: torch.jit.trace(call, example, check_trace=False))


@pytest.mark.parametrize("trace", TRACERS)
def test_a_trace_records_the_call_and_not_its_first_result(trace):
    def step(logits, position):
        return lc.sample(logits, top_p=0.9, seed=2**63, position=position).tokens

    traced = trace(step, Z[0], torch.tensor(1))
    assert_same(traced(Z[1], torch.tensor(2)), step(Z[1], 2))
    unseeded = trace(lambda logits: lc.sample(logits).tokens, Z[0])
    assert not unseeded(Z[0]).equal(unseeded(Z[0]))
    with pytest.raises(TypeError, match="traces only the free function"):
        trace(lambda logits: lc.Sampler(500).sample(logits).tokens, Z[0])
    with pytest.raises(RuntimeError, match="cannot record balancing calls"):
        trace(lambda ids: lc.Balancer([0, 1], 2).route(ids), torch.tensor([0, 1]))


@pytest.mark.parametrize(
    ("options", "captured"),
    [
        (lambda n: {"seed": 1, "position": n, "top_k": 5, "top_p": n.float()}, True),
        (lambda n: {"bias": (n, n.float()), "filter_order": "vllm"}, True),
        (lambda n: {"seed": 1, "position": 3}, False),
        (lambda n: {"temperature": 0.5}, False),
        (lambda n: {"top_k": [1, 2]}, False),
        (lambda n: {"top_k": torch.ones(2, dtype=torch.int64)}, False),
        (lambda n: {"bias": {3: 1.0}}, False),
    ],
)
def test_a_gpu_call_that_reads_the_host_is_kept_out_of_cuda_graphs(options, captured):
    with FakeTensorMode():
        z, n = torch.empty(2, 9, device="cuda"), torch.empty(2, dtype=torch.int64, device="cuda")
        graph = make_fx(lambda z, n: lc.sample(z, **options(n)).tokens)(z, n).graph
    (operator,) = [node.target for node in graph.nodes if "lotcast" in str(node.target)]
    assert (torch.Tag.cudagraph_unsafe not in operator.tags) == captured
