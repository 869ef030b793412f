"""Exits, forks, signals and copies."""

import copy
import pickle
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
import torch

import lotcast as lc

BUSY = """
import os, threading, time, numpy as np, lotcast as lc
z, ids = np.zeros((64, 100000), np.float32), np.zeros((200000, 8), np.int32)
device = lc.open_device("cpu")
sampler, balancer = lc.Sampler(100000, device=device), lc.Balancer([0, 0], 2)
calls = [
    lambda: (sampler.sample(z), sampler.release()),
    lambda: (balancer.route(ids), balancer.update([0, 0])),
    lambda: lc.plan_placement(np.ones((64, 256)), 288, 32),
    lambda: lc.sample(z[0, :9]),
]
def repeat(call):
    while True:
        call()
for call in calls:
    threading.Thread(target=repeat, args=[call], daemon=True).start()
time.sleep(0.1)
"""


def run(*parts):
    code = "".join(map(textwrap.dedent, parts))
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_process_exits_silently_while_daemon_threads_are_in_calls():
    for _ in range(8):
        assert run(BUSY) == ""


def test_a_child_forked_in_the_middle_of_calls_can_use_the_same_objects():
    forks = """
    import signal
    for _ in range(20):
        if os.fork() == 0:
            signal.alarm(20)
            tokens = sampler.sample(z, temperature=0).tokens
            print(tokens.sum(), balancer.solve([4]).peak, flush=True)
            device.close()
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run(BUSY, forks) == "0 2\n" * 20


def test_a_child_may_be_the_first_to_import_lotcast_after_torch_has_used_threads():
    code = """
    import os, signal, numpy as np, torch
    torch.set_num_threads(2)
    torch.ones(2000, 2000).exp()
    if os.fork() == 0:
        signal.alarm(20)
        import lotcast as lc
        print(lc.sample(np.zeros((64, 100000), np.float32), temperature=0).tokens.sum(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
    """
    assert run(code) == "0\n"


def test_forked_children_follow_torchs_generator():
    code = """
    import os, torch, lotcast as lc
    for seed in (None, None, 1):
        if os.fork() == 0:
            seed and torch.manual_seed(seed)
            print(lc.sample(torch.zeros(4, 1000)).tokens.tolist(), flush=True)
            os._exit(0)
        os.wait()
    """
    first, second, reseeded = run(code).splitlines()
    assert first == second != reseeded


@pytest.mark.parametrize(
    "call",
    [
        "lc.plan_placement(rng.random((2, 4096)), 65536, 4096)",
        "lc.plan_placement(rng.random((4096, 1024)), 1280, 256)",
        "lc.solve_lp(a := rng.random((2500, 5000)), a.sum(1), a[0])",
        "lc.solve_lp(a := rng.random((100, 200)), np.tile(a.sum(1), (99999, 1)), a[0])",
    ],
)
def test_ctrl_c_ends_a_call_that_would_take_minutes(call):
    code = f"""
    import signal, numpy as np, lotcast as lc
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rng = np.random.default_rng(0)
    try:
        print(flush=True)
        {call}
    except KeyboardInterrupt:
        print(lc.plan_placement([[1, 1], [1, 1]], 2, 1).shape)
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=8)[0] == "(2, 2)\n"
        finally:
            process.kill()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_module_that_holds_lotcasts_objects_can_be_copied(clone):
    module, buffer = torch.nn.Module(), bytearray(lc.Sampler(4).buffer_bytes)
    device = lc.open_device("cpu", threads=1)
    module.sampler = lc.Sampler(4, valid_vocab_size=3, max_top_k=1, device=device, buffer=buffer)
    module.balancer = lc.Balancer(torch.tensor([0, 1, 2, 0]), 2, max_copies=3)
    module.balancer.update([2, 1, 1, 0])
    module.logits = lc.distribute(np.float32([0, 1, 2, 3]), lc.Mesh(2), [lc.Shard(0)])
    twin = clone(module)
    assert twin.sampler.sample(twin.logits, temperature=0).tokens == 2
    assert not any(buffer)
    with pytest.raises(ValueError, match="max_top_k of 1"):
        twin.sampler.sample(twin.logits, top_k=2)
    assert twin.balancer.replicas.equal(module.balancer.replicas)
    module.balancer.update([0, 1, 2, 0])
    assert twin.balancer.solve([1, 4, 3]).quotas.tolist() == [3, 1, 3, 1]
