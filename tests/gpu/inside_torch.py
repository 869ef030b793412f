"""lotcast inside torch.compile, transformers and NCCL. The stand-in cannot run these, so pytest
collects this file only when it is named, as `make gpu-check` does."""

import pytest
import torch
import transformers
from test_tensors import assert_same, rows

import lotcast as lc
from lotcast.transformers import enable


def compiled_with_graphs(step):
    torch.compiler.reset()
    return torch.compile(step, fullgraph=True, mode="reduce-overhead")


def test_a_compiled_step_is_one_cuda_graph(monkeypatch):
    def step(logits, position):
        options = {"top_k": 50, "top_p": logits.new_full((), 0.9), "logprobs": 2}
        return lc.sample(logits * 2, seed=1, position=position, **options)

    z, compiled, calls, call = rows(4, 5000), compiled_with_graphs(step), [], lc._core.call
    for position in torch.arange(4):
        assert_same(compiled(z.cuda(), position.cuda()), step(z, position))
    expected = step(z, 9)
    monkeypatch.setattr(lc._core, "call", lambda *given: calls.append(given) or call(*given))
    assert_same(compiled(z.cuda(), torch.tensor(9).cuda()), expected)
    assert not calls  # A replay runs no Python.


def test_a_compiled_step_follows_its_numbers():
    def step(logits, position, temperature):
        return lc.sample(logits, temperature=temperature, seed=1, position=position)

    z, compiled = rows(4, 5000), compiled_with_graphs(step)
    for i, position in enumerate(torch.arange(8)):
        found = compiled(z.cuda(), position.cuda(), 0.5 + i)
        assert_same(found, step(z, position, 0.5 + i))


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 1, "position": 3},
        {"temperature": 0, "bias": {3: 99.0}},
        {"top_k": [1, 1, 1, 1]},
    ],
)
def test_a_compiled_step_takes_options_from_the_host(options):
    z, compiled = rows(4, 5000), compiled_with_graphs(lambda z: lc.sample(z, **options))
    for _ in range(4):
        assert_same(compiled(z.cuda()), lc.sample(z, **options))


def test_a_compiled_step_with_no_seed_has_fresh_noise():
    flat, compiled = torch.zeros(4, 5000).cuda(), compiled_with_graphs(lambda z: lc.sample(z))
    assert len({tuple(compiled(flat).tokens.tolist()) for _ in range(6)}) == 6


def test_generate_draws_the_tokens_that_the_cpu_draws_from_its_logits():
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2)
    model = enable(transformers.GPT2LMHeadModel(config).eval().cuda())
    prompt = torch.tensor([[5, 6, 7], [8, 9, 10]]).cuda()
    options = {"temperature": 0.7, "top_k": 40, "top_p": 0.9, "repetition_penalty": 1.3}
    reports = {"output_logits": True, "return_dict_in_generate": True}
    run = model.generate(prompt, do_sample=True, max_new_tokens=6, seed=4, **options, **reports)
    ids = run.sequences.cpu()
    assert len(run.logits) == 6
    for at, logits in enumerate(run.logits, start=3):
        draw = lc.sample(logits.cpu(), history=ids[:, :at], seed=4, position=at, **options)
        assert draw.tokens.tolist() == ids[:, at].tolist()


@pytest.fixture(scope="module")
def nccl():
    store, device = torch.distributed.HashStore(), torch.device("cuda", 0)
    torch.distributed.init_process_group(
        "nccl", store=store, rank=0, world_size=1, device_id=device
    )
    yield torch.distributed.group.WORLD
    torch.distributed.destroy_process_group()


def test_a_group_of_one_gives_the_unsharded_results_in_a_graph_too(gpu, nccl):
    z, ids = rows(2, 5000), torch.arange(40).reshape(10, 4) % 3
    logits, there, position = z.cuda(), ids.cuda(), gpu.put(0)
    balancer, options = lc.Balancer([0, 1, 2, 0], 2), {"top_p": 0.9, "logprobs": 2, "seed": 1}

    def step():
        draw = lc.sample(logits, group=nccl, vocab_offset=0, position=position, **options)
        return draw, balancer.route(there, group=nccl)

    assert_same(step()[0], lc.sample(z, position=0, **options))
    (draw, slots), replay = gpu.capture(step)
    for at in (1, 2):
        position.fill_(at)
        replay()
        assert_same(draw, lc.sample(z, position=at, **options))
        assert_same(slots, balancer.route(ids, counts=balancer.count(ids)[None], rank=0))
