"""Input past a limit is refused before any memory is taken for it, and long runs take none."""

import subprocess
import sys

import pytest

# Each array repeats one element. The cap leaves a refused call no room to make a real one.
PREAMBLE = """
import resource, signal
import numpy as np
import lotcast as lc

def huge(*shape, dtype=np.int64):
    return np.broadcast_to(np.zeros((), dtype), shape)

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

row, balancer = np.zeros(64, np.float32), lc.Balancer([0, 1, 0, 1], 2)
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**28, mapped + 2**28))
signal.alarm(60)
"""


def run(code):
    return subprocess.run([sys.executable, "-c", PREAMBLE + code], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("lc.sample(huge(2**33, dtype='f4'))", "at most 4194304 tokens"),
        ("lc.sample(huge(4096, 2**22 + 1, dtype='f8'))", "at most 4194304 tokens"),
        ("lc.probabilities(np.broadcast_to(row, (2**20 + 1, 64)))", "at most 1048576 rows"),
        ("lc.verify(huge(2**11, 2**11, 2**11, dtype='f4'), [[1]])", "at most 1048576 rows"),
        ("lc.sample(row, logprobs=2**40)", "logprobs must be in"),
        ("lc.sample(row, history=huge(2**40))", "history must have extents"),
        ("lc.sample(row, allowed=huge(2**40))", "allowed must have extents"),
        ("lc.sample(row, bias=(huge(2**40), huge(2**40)))", "must have extents"),
        ("lc.sample(row, top_k=huge(2**40, dtype='i2'))", "top_k must have extents"),
        ("lc.sample(row, seed=1, position=2**62)", "position must be in"),
        ("lc.score(row, huge(2**40))", "tokens must have extents"),
        ("lc.Sampler(2**22 + 1)", "vocab_size must be in"),
        ("lc.Mesh((2**9, 2**9))", "at most 65536 devices"),
        ("lc.Balancer(huge(2**29), 2)", "1 to 65536"),
        ("balancer.solve([2**46, 0])", "below 2^46"),
        ("balancer.route(huge(2**20, 2**20))", "at most 2^30 entries"),
        ("lc.dispatch_probability(huge(2**20, 2**20), [[1]], [[0]])", "at most 2^30 entries"),
        ("lc.solve_lp(huge(2**13, 2**20), huge(2**13), huge(2**20))", "m up to 4096"),
        ("lc.solve_lp(huge(2**29, 1, 9), [1], huge(9))", "1048576 programs"),
        ("lc.plan_placement(huge(8), 2**40, 2)", "1 to 65536"),
        ("lc.plan_placement(huge(2**29, 8), 8, 2)", "4096 layers"),
    ],
)
def test_input_past_a_limit_is_refused_by_name(call, message):
    last = run(call).stderr.splitlines()[-1]
    assert last.startswith("ValueError")
    assert message in last


def test_a_million_calls_leave_memory_flat():
    result = run("""
ids, bias = np.int32([0, 1, 1]), {3: 1.0}
for turn in range(220000):
    if turn == 20000:
        before = resident()
    draw = lc.sample(row, top_k=5, bias=bias, seed=[turn], position=turn, logprobs=2)
    lc.score(row, draw.tokens)
    lc.sample_from_probs(lc.probabilities(row))
    balancer.route(ids)
    try:
        lc.sample(row, top_p=2)
    except ValueError:
        pass
print(resident() - before)
""")
    assert int(result.stdout) < 2**20, result.stderr
