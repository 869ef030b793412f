"""Calls on CUDA tensors give the CPU's bits, as tensors on the same device."""

import numpy as np
import pytest
import threads_as_ranks
import torch
from cases import EXACT, INF, spread

import lotcast as lc
from lotcast.cli import check

NOISE = {"seed": 1, "position": 0}


def assert_same(found, expected):
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for there, here in pairs:
        assert there is here is None or there.is_cuda
        assert here is None or there.cpu().numpy().tobytes() == np.asarray(here).tobytes()


def both(gpu, call, logits, *ids, **options):
    """Returns the CPU's result, after checking the GPU's against it."""
    expected = call(torch.as_tensor(logits), *ids, check=False, **options)
    assert_same(call(gpu.put(logits), *ids, **options), expected)
    return expected


def rows(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 3


@pytest.mark.parametrize("width", [0, 9000])
@pytest.mark.parametrize("name", EXACT)
def test_the_distribution_is_the_stated_one(gpu, width, name):
    logits, options, wanted = EXACT[name]
    z = np.tile(spread(logits, width), (12, 1))
    found = both(gpu, lc.probabilities, z[0], **options)
    np.testing.assert_allclose(found[: wanted.size], wanted, rtol=1e-5)
    assert wanted[both(gpu, lc.sample, z, **options, **NOISE).tokens.tolist()].all()
    both(gpu, lc.sample, z[0], logprobs=2, logprobs_mode="processed", **options, **NOISE)
    for parts in (2, 4):
        shards = lc.distribute(gpu.put(z[:2]), lc.Mesh(parts), [lc.Shard(-1)])
        assert_same(lc.sample(shards, **options, **NOISE), lc.sample(z[:2], **options, **NOISE))


def test_padding_wide_ids_and_strides(gpu):
    for pad in (0, np.nan):
        z = np.float32([-3, -1, -2, pad])
        assert both(gpu, lc.sample, z, temperature=0, valid_vocab_size=3, logprobs=4).tokens == 1
    z = np.zeros(262144, np.float16)
    z[200000] = 9
    assert both(gpu, lc.sample, z, temperature=0).tokens == 200000
    assert both(gpu, lc.sample, np.float16([20, 21]), temperature=1e-38, **NOISE).tokens == 1
    buffer = gpu.put(np.float32([[1, 2, 0, 99], [5, 0, 0, 99]]))
    for view in (buffer[:, :3], buffer.double()[:, :3], buffer.T.contiguous().T[:, :3]):
        assert lc.sample(view, temperature=0).tokens.tolist() == [1, 0]
    shards = gpu.put(np.float32([[0, 1, 2, 99], [3, 9, 4, 99]]))[:, :3]
    sharded = lc.DistributedArray(list(shards), (6,), lc.Mesh(2), [lc.Shard(0)])
    assert lc.sample(sharded, temperature=0).tokens == 4


def test_each_row_and_stream_has_its_own_noise(gpu):
    flat = np.zeros((8, 1000), np.float32)
    tokens = both(gpu, lc.sample, flat[:3], seed=[5, 6, 5], position=3).tokens
    assert tokens[0] == tokens[2] != tokens[1]
    assert len(set(both(gpu, lc.sample, flat, stream=range(8), **NOISE).tokens.tolist())) == 8


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_bad_row_is_a_status_until_it_is_checked(gpu, dtype):
    z = torch.zeros(6, 2104, dtype=dtype)
    z[range(4), [0, 64, 2047, 2103]], z[4] = torch.nan, -INF
    for options in (
        {},
        {"allowed_ids": [1]},
        {"allowed": np.arange(z.shape[1]) == 1},
        {"bias": {64: 1}},
    ):
        assert both(gpu, lc.sample, z, **options, **NOISE).status.tolist() == [1, 1, 1, 1, 2, 0]
    both(gpu, lc.score, z, [1] * 6)
    both(gpu, lc.kept, z)
    with pytest.raises(ValueError, match="row 0 has a NaN"):
        lc.sample(gpu.put(z)).check()
    with pytest.raises(ValueError, match="row 1 has a parameter or id out of range"):
        lc.sample(gpu.put(rows(2, 9)), top_p=gpu.put([1.0, 1.5])).check()


def test_every_call_takes_lists_or_tensors_and_writes_to_out(gpu):
    z = rows(2, 3, 500)
    lists = {"top_k": [5, 0], "history": [[1, 2], [3, -1]], "presence_penalty": [0.5, 1.0]}
    expected = both(gpu, lc.sample, z[:, 0], logprobs=[2, -1], **lists, **NOISE)
    out = lc.Draw(*(None if f is None else gpu.put(torch.zeros_like(f)) for f in expected))
    tensors = {
        name: gpu.put(value) for name, value in (lists | NOISE | {"logprobs": [2, -1]}).items()
    }
    assert lc.sample(gpu.put(z)[:, 0], out=out, **tensors) is out
    assert_same(out, expected)
    probs = z.softmax(-1)
    mask, ids, amounts = torch.full([16], 2**32 - 2), torch.tensor([3]), torch.tensor([9]).half()
    assert_same(
        lc.kept(
            gpu.put(z[0]), top_k=2, allowed=gpu.put(mask), bias=(gpu.put(ids), gpu.put(amounts))
        ),
        lc.kept(z[0], top_k=2, allowed=mask, bias=(ids, amounts)),
    )
    both(gpu, lc.sample_from_probs, probs[0], nextn=True, **NOISE)
    both(gpu, lc.verify, z, [[1, 2], [3, -1]], parents=[0, 0], **NOISE)
    assert_same(
        lc.verify(gpu.put(z), [[1, 2]] * 2, draft_probs=gpu.put(probs)[:, 1:], **NOISE),
        lc.verify(z, [[1, 2]] * 2, draft_probs=probs[:, 1:], **NOISE),
    )
    assert lc.sample(gpu.put(z[0, :0])).tokens.shape == (0,)


def test_arrays_in_the_wrong_memory_are_named(gpu):
    z = rows(2, 9)
    with pytest.raises(TypeError, match="top_p must be in host memory, where the call runs"):
        lc.sample(z, top_p=gpu.put([0.5, 0.5]))
    with pytest.raises(TypeError, match=r"out\.tokens must be on GPU 0"):
        lc.sample(gpu.put(z), out=lc.sample(z))
    with pytest.raises(ValueError, match="logprobs on a GPU needs out="):
        lc.sample(gpu.put(z), logprobs=gpu.put([1, 2]))


def test_torchs_generator_seeds_a_call_that_has_no_seed(gpu):
    flat = gpu.put(torch.zeros(4, 1000))
    draws = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        draws.append(lc.sample(flat).tokens.tolist())
    assert draws[0] == draws[1] != draws[2]


def test_a_graph_on_the_current_stream_replays_with_new_positions(gpu):
    flat, position = gpu.put(torch.zeros(4, 1000)), gpu.put(0)
    draw, replay = gpu.capture(lambda: lc.sample(flat, top_p=0.9, seed=1, position=position))
    for step in (1, 2):
        position.fill_(step)
        replay()
        assert_same(draw, lc.sample(flat.cpu(), top_p=0.9, seed=1, position=step))
    with pytest.raises(ValueError, match="position must be on the GPU while a graph is captured"):
        gpu.capture(lambda: lc.sample(flat, **NOISE))


def through_the_host(gpu, group):
    def all_gather_on_gpu(mine, everyone):
        received = bytearray(len(sent := gpu.read(mine)) * group.size)
        group.all_gather(sent, received)
        gpu.write(everyone, bytes(received))

    group.all_gather_on_gpu = all_gather_on_gpu


@pytest.mark.parametrize(("dtype", "order"), [(torch.float32, "?"), (torch.int8, "vllm")])
def test_a_rank_whose_arguments_python_refuses_leaves_no_other_waiting(gpu, dtype, order):
    def call(group):
        through_the_host(gpu, group)
        kind, name = (dtype, order) if group.rank == 1 else (torch.float32, "vllm")
        mine, offset = gpu.put(torch.zeros(2, 50, dtype=kind)), 50 * group.rank
        return lc.sample(mine, group=group, vocab_offset=offset, top_p=0.9, filter_order=name)

    draw, error = threads_as_ranks.run(2, call)[0]
    assert draw.status.cpu().tolist() == [lc.Status.RANKS_DISAGREE] * 2
    assert isinstance(error, ValueError | TypeError)


def test_ranks_exchange_device_memory(gpu):
    z, ids = rows(2, 300), torch.arange(40).reshape(2, 20) % 3

    def call(group):
        through_the_host(gpu, group)
        first = 150 * group.rank
        mine = gpu.put(z[:, first : first + 150])
        slots = lc.Balancer([0, 1, 2, 0], 2).route(gpu.put(ids[group.rank]), group=group)
        return slots, lc.sample(mine, group=group, vocab_offset=first, top_p=0.9, **NOISE)

    counts = torch.stack([torch.bincount(row) for row in ids])
    for rank, (slots, draw) in enumerate(threads_as_ranks.run(2, call)[0]):
        assert_same(slots, lc.Balancer([0, 1, 2, 0], 2).route(ids[rank], counts=counts, rank=rank))
        assert_same(draw, lc.sample(z, top_p=0.9, **NOISE))
    refused = threads_as_ranks.run(1, lambda g: lc.sample(gpu.put(z), group=g, vocab_offset=0))
    assert "need a transport for device memory" in str(refused[0][0])


def test_balancing_gives_the_cpus_results(gpu):
    ids = torch.randint(-1, 16, (50, 4), generator=torch.Generator().manual_seed(0))
    placement = lc.plan_placement(gpu.put(torch.arange(16.0)), slots=20, ranks=4)
    there, here = lc.Balancer(gpu.put(placement), 4), lc.Balancer(placement.cpu(), 4)
    counts = there.count(gpu.put(ids), valid_rows=gpu.put(40))
    assert_same(counts, here.count(ids, valid_rows=40))
    assert_same(there.solve(counts), here.solve(counts.cpu()))
    assert_same(there.route(gpu.put(ids.int())), here.route(ids.int()))
    program = there.linear_program(counts * 2)
    assert there.linear_program(counts, out=program) is program
    assert_same(program, here.linear_program(counts.cpu()))
    solution = lc.solve_lp(*program)
    assert_same(solution, lc.solve_lp(*(part.cpu() for part in program)))
    shares = there.probabilities_from(solution.x, counts)
    assert_same(
        lc.dispatch_probability(gpu.put(ids), shares, there.replicas, **NOISE),
        lc.dispatch_probability(ids, shares.cpu(), here.replicas, **NOISE),
    )
    last = lc.dispatch_probability(gpu.put([0]), [[0.5, 0.5, 0]], [[4, 9, -1]], [1.0])
    assert last.tolist() == [9]
    there.check()
    assert there.route(gpu.put([16, -1])).tolist() == [-1, -1]
    with pytest.raises(ValueError, match="an id was not an expert"):
        there.check()


def test_a_graph_that_reads_an_outgrown_table_fails(gpu):
    balancer = lc.Balancer(gpu.put([0, 0, 1, 1]), 2)
    given = gpu.put([1]), gpu.put(torch.ones(2, 2)), balancer.replicas
    slots, replay = gpu.capture(lambda: lc.dispatch_probability(*given))
    balancer.update([0, 1, 1, 1])
    replay()
    assert slots.tolist() == [-1]
    with pytest.raises(ValueError, match="dispatch_probability gave -1"):
        balancer.check()


def test_an_opened_gpu_is_described(gpu):
    with lc.open_device("cuda", queues=2, allow_fallback=False) as device:
        assert device.describe()["gpu"]["multiprocessors"] > 0
        both(gpu, lc.sample, rows(2, 9), top_k=[2, 3], device=device, **NOISE)


def test_the_check_command_passes(gpu, capsys):
    assert check.report("GPU", gpu.put), capsys.readouterr().out
