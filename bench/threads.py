"""Times the default threads beside one thread, on a machine that is idle, busy or rationed."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from timing import print_table

import lotcast as lc

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
import cases

SHAPES = [(4, 50257), (1, 262144), (32, 128256)]
CALLS = 200
ROUNDS = 5
# The pause before each call, how many busy processes there are, and the quota in cores.
SETTINGS = {
    "a hot loop": ("none", 0, None),
    "after 10 ms": ("sleep", 0, None),
    "after 10 ms, one busy process": ("sleep", 1, None),
    "after 10 ms, two busy processes": ("sleep", 2, None),
    "a hot loop, one busy process": ("none", 1, None),
    "a hot loop, two busy processes": ("none", 2, None),
    "between threaded torch matmuls": ("matmul", 0, None),
    "a hot loop, a quota of one core": ("none", 0, 1.0),
    "a hot loop, a quota of half a core": ("none", 0, 0.5),
}


def make_pause(kind: str) -> Callable[[], object]:
    if kind == "matmul":
        import torch

        weights = torch.randn(384, 384)
        return lambda: weights @ weights
    return partial(time.sleep, 0.01) if kind == "sleep" else lambda: None


def mean_time(call: Callable[[], object], pause: Callable[[], object], least: float) -> float:
    """Over CALLS calls, or more if they take under `least` seconds."""
    times, end = [], time.perf_counter() + least
    while len(times) < CALLS or time.perf_counter() < end:
        pause()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.mean(times)


def measure(kind: str) -> list[float]:
    """For each shape, the default's time over one thread's: the median of alternating rounds."""
    pause, one, ratios = make_pause(kind), lc.open_device("cpu", threads=1), []
    for shape in SHAPES:
        logits = cases.rows(*shape, "flat")
        call = partial(lc.sample, logits, temperature=0.8, top_p=0.95)
        # A round must span several of the scheduler's periods, or chance decides it.
        timed = partial(mean_time, pause=pause, least=0.4)
        rounds = [timed(call) / timed(partial(call, device=one)) for _ in range(ROUNDS)]
        ratios.append(statistics.median(rounds))
    return ratios


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def control_group(cores: float) -> Iterator[Callable[[], object]]:
    """Gives the function that a process joins it with. Making one usually needs root."""
    version_1 = Path("/sys/fs/cgroup/cpu")
    group = (version_1 if version_1.exists() else version_1.parent) / f"lotcast-{os.getpid()}"
    group.mkdir()
    try:
        limit = group / ("cpu.cfs_quota_us" if version_1.exists() else "cpu.max")
        limit.write_text(str(int(cores * 100_000)))
        yield lambda: (group / "cgroup.procs").write_text("0")
    finally:
        group.rmdir()


def run(kind: str, busy: int, quota: float | None) -> list[object]:
    with contextlib.ExitStack() as stack:
        try:
            join = stack.enter_context(control_group(quota)) if quota else None
        except OSError as error:
            return [f"no control group: {error.strerror}"] * len(SHAPES)
        for _ in range(busy):
            stack.enter_context(busy_process())
        return json.loads(
            subprocess.check_output([sys.executable, __file__, kind], preexec_fn=join)
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        print_table(
            "The default's mean time over one thread's",
            ["", *(f"{rows} × {width:,}" for rows, width in SHAPES)],
            ([name, *run(*setting)] for name, setting in SETTINGS.items()),
        )
