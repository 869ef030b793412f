"""What each real rank runs. Usage: ranks_main.py mpi|gloo [die]"""

import os
import signal
import sys

import numpy as np
import pytest
import strategies

import lotcast as lc
from lotcast._groups import adapt


def check_sampling(group, rank, size):
    for seed in range(60):
        z, options, noise = strategies.request(seed)
        options |= {"logprobs": 2, "logprobs_mode": ["raw", "processed"][seed % 2], **noise}
        edges = [0, *np.sort(np.random.default_rng(seed).integers(z.size + 1, size=size - 1)), None]
        mine = z[edges[rank] : edges[rank + 1]]
        draw = lc.sample(mine, group=group, vocab_offset=edges[rank], **options)
        expected = lc.sample(z, **options)
        assert [a.tobytes() for a in draw[:6]] == [a.tobytes() for a in expected[:6]]
    with pytest.raises(ValueError, match="disagree"):
        lc.sample([0.0], group=group, vocab_offset=rank, seed=rank, position=0)


def check_routing(group, rank, size):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(10, 0.5))
    ids = [rng.choice(10, (40 * source, 2), p=shares) for source in range(size)]  # Rank 0 has none.
    placement = lc.plan_placement(shares, slots=12, ranks=size)
    balancer = lc.Balancer(placement, size)
    slots = balancer.route(ids[rank], group=group)
    assert np.array_equal(placement[slots], ids[rank])
    loads = np.zeros((size, 12), np.int64)
    adapt(group).all_gather(np.bincount(slots.ravel(), minlength=12).data, loads.ravel().data)
    plan = balancer.solve(sum(balancer.count(source) for source in ids))
    assert np.array_equal(loads.sum(0), plan.quotas)
    with pytest.raises(ValueError, match=r"rank 1 was given a bad argument|ids must hold"):
        balancer.route([[10 if rank == 1 else 0]], group=group)


def check_dtensors(rank, size):
    import torch
    from torch.distributed import init_device_mesh
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    z = torch.randn(5, 301, generator=torch.Generator().manual_seed(0))
    options = {"top_p": [0.9, 1, 0.5, 1, 1], "history": [3, 4], "presence_penalty": 9}
    options |= {"bias": [{1: 5}, None, {}, {}, {2: 9}], "logprobs_mode": "tempered"}
    noise = {"seed": 1, "position": 2, "logprobs": [0, 3, 1, -1, 1]}
    expected = lc.sample(z, **options, **noise)
    torch.manual_seed(rank)
    for grid in [(size, 1), (1, size)] + [(2, 2)] * (size == 4):
        devices = init_device_mesh("cpu", grid)
        for placements in [(Shard(0), Shard(1)), (Shard(1), Shard(1)), (Replicate(), Shard(-1))]:
            logits = distribute_tensor(z, devices, placements)
            draw = lc.sample(logits, **options, **noise)
            draw.check()
            assert draw.tokens.full_tensor().equal(expected.tokens)
            assert draw.top_logprobs.full_tensor().equal(expected.top_logprobs)
            scores = lc.score(logits, draw.tokens, **options).full_tensor()
            assert scores.equal(lc.score(z, expected.tokens, **options))
            assert lc.distribute_like(z.double(), logits).to_local().equal(logits.to_local())
            fresh = [None] * size
            torch.distributed.all_gather_object(
                fresh, lc.sample(logits).tokens.full_tensor().tolist()
            )
            assert fresh == [fresh[0]] * size
            listed = lc.sample(logits, allowed_ids=[[7], [300], [0], [8, 8], [9]]).tokens
            assert listed.full_tensor().tolist() == [7, 300, 0, 8, 9]
            table = {"history": [[1, 2], [3, 4]], "history_row": [1] * 5}
            ranked = lc.score(logits, draw.tokens, **options | table, logprobs=noise["logprobs"])
            assert ranked.ranks.full_tensor().equal(expected.ranks)
        flat = {"drafts": [[1, 2], [3]], "node_offsets": [0, 3, 5], "seed": 1, "position": 0}
        found = lc.verify(distribute_tensor(z, devices, (Shard(1), Shard(1))), **flat).tokens
        assert found.full_tensor().equal(lc.verify(z, **flat).tokens)
    torch.manual_seed(0)
    flat = distribute_tensor(
        torch.zeros(size, 100000), init_device_mesh("cpu", (size,)), [Shard(0)]
    )
    assert len(lc.sample(flat, stream=0).tokens.full_tensor().unique()) == size
    with pytest.raises(ValueError, match="stream must be"):
        lc.sample(flat, stream=-1)


def check_intercommunicator(world, rank):
    across = world.Split(rank % 2).Create_intercomm(0, world, 1 - rank % 2)
    with pytest.raises(TypeError, match="intracommunicator"):
        lc.sample([0.0], group=across, vocab_offset=rank)


def main(transport, dies=None):
    if transport == "mpi":
        from mpi4py import MPI

        group, rank, size = MPI.COMM_WORLD, MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        sys.excepthook = lambda *error: (sys.__excepthook__(*error), group.Abort(1))
    else:
        import torch.distributed as dist

        dist.init_process_group("gloo")
        group, rank, size = dist.group.WORLD, dist.get_rank(), dist.get_world_size()
    if dies:
        lc.sample([0.0], group=group, vocab_offset=rank)
        if rank == 1:
            os._exit(0) if transport == "gloo" else os.kill(os.getpid(), signal.SIGKILL)
        print("token", lc.sample([0.0], group=group, vocab_offset=rank).tokens)
        return
    check_sampling(group, rank, size)
    check_routing(group, rank, size)
    if transport == "gloo":
        check_dtensors(rank, size)
        dist.destroy_process_group()
    else:
        check_intercommunicator(group, rank)
    print("rank passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
