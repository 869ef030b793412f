import itertools

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed import tensor as dt
from torch.testing._internal.distributed.fake_pg import FakeStore

import lotcast as lc


@pytest.mark.parametrize("grid", [(1, 1), (1, 2), (1, 8), (2, 4)])
def test_layouts_equal_dtensors(grid):
    arrays = [torch.arange(rows * columns).view(rows, -1) for rows, columns in [(5, 13), (1, 3)]]
    kinds = [dt.Shard(0), dt.Shard(-1), dt.Replicate()]
    for rank in range(grid[0] * grid[1]):
        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=grid[0] * grid[1])
        try:
            devices = dist.init_device_mesh("cpu", grid)
            for array, placements in itertools.product(arrays, itertools.product(kinds, kinds)):
                theirs = dt.distribute_tensor(array, devices, placements, src_data_rank=None)
                ours = lc.distribute(array, lc.Mesh(grid), placements)
                assert torch.equal(ours.shards[rank], theirs.to_local())
                assert torch.equal(ours.compose(), array)
        finally:
            dist.destroy_process_group()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.complex128, "U3", object])
def test_replicas_are_not_read_as_shards_whatever_the_type(dtype):
    array = np.arange(120).reshape(5, 2, 3, 4).astype(dtype)
    sharded = lc.distribute(array, lc.Mesh((2, 4)), [lc.Shard(0), lc.Replicate()])
    assert [len(shard) for shard in sharded.shards] == [3] * 4 + [2] * 4
    assert np.array_equal(sharded.compose(), array)


def test_distribute_like_takes_everything_from_its_reference():
    mesh, placements = lc.Mesh((2, 4)), [lc.Shard(1), lc.Shard(0)]
    reference = lc.distribute(torch.ones(4, 4).bfloat16(), mesh, placements, shape=(3, 1))
    other = lc.distribute_like(np.arange(12).reshape(2, 6), reference)
    assert (other.mesh, other.placements, other.dtype) == (mesh, placements, torch.bfloat16)
    assert [shard.tolist() for shard in other.shards][2] == [[4, 5], [10, 11]]
    copies = lc.distribute_like([1, 2], np.zeros(1, np.float16), mesh=mesh)
    assert [shard.tolist() for shard in copies.shards] == [[1.0, 2.0]] * 8
    assert copies.dtype == np.float16


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lc.Mesh((2, 0)), "shape must be positive"),
        (lambda: lc.distribute([1], lc.Mesh((2, 2)), [lc.Shard(0)]), "each of the mesh's 2 axes"),
        (lambda: lc.distribute([1], lc.Mesh(2), [lc.Shard(1)]), r"Shard\(1\) must name"),
        (lambda: lc.distribute([1], lc.Mesh(2), [lc.Shard(0)], shape=[3]), "needs 3"),
        (lambda: lc.distribute_like([1], np.ones(1)), "needs mesh="),
        (lambda: lc.sample([1.0], vocab_offset=3), "go together"),
        (
            lambda: lc.verify(lc.distribute(np.ones((1, 2, 3)), lc.Mesh(2), [lc.Shard(1)]), [[0]]),
            "only by batch and by vocabulary",
        ),
    ],
)
def test_bad_layouts_are_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
