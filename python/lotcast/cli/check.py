"""`lotcast check`."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import importlib
import importlib.util
import itertools
import timeit
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import Balancer, DeviceConfig, _golden, open_device, plan_placement, sample
from .._golden import Put
from .arguments import add_command

if TYPE_CHECKING:
    from .arguments import Commands

_WIDTH = 128256
_REQUEST: dict[str, Any] = {"top_k": 50, "top_p": 0.95, "seed": 1, "position": 0}


def add_commands(commands: Commands) -> None:
    add_command(commands, "check", "check that the CPU and each GPU give the frozen results", run)


def run(_: argparse.Namespace) -> None:
    failed = [name for name, put in _backends() if not report(name, put)]
    if failed:
        raise RuntimeError(f"check: {' and '.join(failed)} did not pass")


def report(name: str, put: Put | str) -> bool:
    """Prints one back end's verdict, and returns whether it passed. A string says why it cannot."""
    if isinstance(put, str):
        print(f"{name}: FAIL, {put}")
        return False
    results = dict(itertools.chain(_golden.run(put), _other_cases(put)))
    wrong = [case for case, holds in results.items() if not holds]
    if wrong:
        print(f"{name}: FAIL, {len(wrong)} of {len(results)} cases, from {wrong[0]}")
        return False
    print(f"{name}: pass, {len(results)} cases")
    for what, call in _timed_calls(put):
        microseconds = min(timeit.repeat(call, number=1, repeat=5)) * 1e6
        print(f"  {microseconds:8.0f} µs  {what}", flush=True)
    return True


def _backends() -> Iterator[tuple[str, Put | str]]:
    with dataclasses.replace(DeviceConfig.from_env(), backend="cpu", index=0).open() as device:
        opened = device.describe()["opened"]
    yield f"CPU ({opened['simd']}, threads={opened['threads']})", np.asarray

    torch: Any = importlib.util.find_spec("torch") and importlib.import_module("torch")
    torch_sees = torch.cuda.device_count() if torch else 0
    for index in itertools.count():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The reason for a fallback is in the description too.
            with open_device("cuda", index=index) as device:
                found = device.describe()
        if found["gpu"] is None:
            why_not = found["reasons"][0].removesuffix("; using the CPU")
            if index < torch_sees:
                yield f"GPU {index}", why_not
                continue
            if index == 0:
                print(f"No GPU was checked: {why_not}")
            return
        name = f"GPU {index} ({found['gpu']['name']})"
        if index < torch_sees and hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            yield name, functools.partial(torch.as_tensor, device=f"cuda:{index}")
        else:
            yield name, "from Python a GPU needs torch 2.10 or later, built for CUDA"


def _batch() -> Any:
    row = _golden.hashed(_WIDTH, 0.75).astype(np.float16)
    return np.stack([np.roll(row, 1000 * shift) for shift in range(32)])


def _layer() -> tuple[Any, Any]:
    """A placement of 256 experts on 32 ranks, and a router's ids."""
    ids = (np.arange(4096 * 8).reshape(4096, 8) * 37 % 1024) ** 2 // 4096
    return plan_placement(np.bincount(ids.ravel()), slots=288, ranks=32), ids


def _other_cases(put: Put) -> Iterator[tuple[str, bool]]:
    # The golden vectors are single rows of float32.
    halves = _batch()
    found, expected = sample(put(halves), **_REQUEST), sample(halves.astype("f4"), **_REQUEST)
    yield "a batch of float16", found.tokens.tolist() == expected.tokens.tolist()

    split = Balancer([0, 1, 0, 2], ranks=2).solve(put(np.array([10, 4, 2])))
    yield "a small split", split.quotas.tolist() == [4, 4, 6, 2]
    placement, ids = _layer()
    balancer = Balancer(placement, ranks=32)
    slots = np.array(balancer.route(put(ids)).tolist())
    quotas = balancer.solve(balancer.count(ids)).quotas
    yield "routed experts", np.array_equal(placement[slots], ids) and slots.min() >= 0
    yield "routed quotas", np.array_equal(np.bincount(slots.ravel() % 288, minlength=288), quotas)


def _timed_calls(put: Put) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each call reads a result back, so that its time includes a GPU's work."""
    logits, (placement, ids) = put(_batch()), _layer()
    one, there, balancer = logits[:1], put(ids), Balancer(placement, ranks=32)
    yield f"top-k with top-p, 1 × {_WIDTH:,}", lambda: sample(one, **_REQUEST).tokens.tolist()
    yield f"top-k with top-p, 32 × {_WIDTH:,}", lambda: sample(logits, **_REQUEST).tokens.tolist()
    yield "route, 4,096 × 8 ids", lambda: balancer.route(there)[0].tolist()
