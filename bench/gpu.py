"""Kernel times on a GPU, beside one plain read, torch and FlashInfer.

A graph makes the call on each of enough copies of its input to overflow the cache several times.
So the cache is cold and no host time counts, but the gap between two launches does.
"""

import importlib.util
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from timing import print_table
from torch import Tensor

import lotcast as lc

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
import cases

Call = Callable[[Tensor], Any]
DEVICE = "cuda"
WIDTH = 128256
MODES = {
    name: cases.MODES[name] for name in ("greedy", "temperature", "top_k", "top_p", "logprobs")
}


def microseconds(call: Call, given: Tensor, cold: bool = True) -> float:
    count = -(-4 * torch.cuda.get_device_properties(0).L2_cache_size // given.nbytes)
    copies = [given.clone() for _ in range(count)] if cold else [given] * 20
    call(given)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for copy in copies:
            call(copy)
    times = []
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / len(copies))
    return statistics.median(times)


def race(p: Tensor) -> Tensor:
    return (p / torch.empty_like(p).exponential_()).argmax(-1, keepdim=True)


def nucleus(values: Tensor, ids: Tensor, share: float) -> Tensor:
    p = values.softmax(-1, dtype=torch.float32)
    return ids.gather(1, race(p * (p.cumsum(-1) - p < share)))


def top_logprobs(z: Tensor) -> Any:
    return z.log_softmax(-1, dtype=torch.float32).topk(5)


TORCH: dict[str, Call] = {
    "greedy": lambda z: z.argmax(-1),
    "temperature": lambda z: race((z / 0.8).softmax(-1, dtype=torch.float32)),
    "top_k": lambda z: nucleus(*z.topk(50), 0.95),
    "top_p": lambda z: nucleus(*z.sort(descending=True), 0.9),
    "logprobs": lambda z: (nucleus(*z.topk(50), 1), top_logprobs(z)),
    "from probabilities": race,
}


def flashinfer_calls() -> dict[str, Call]:
    """With the softmax that they need, and the newest sampler where this release has it."""
    if importlib.util.find_spec("flashinfer") is None:
        return {}
    from flashinfer import sampling

    newest = importlib.util.find_spec("flashinfer.cake_sampling")
    fused = importlib.import_module(newest.name) if newest else sampling

    def probs(z: Tensor, temperature: float = 1) -> Tensor:
        return sampling.softmax(z.float(), temperature)

    return {
        "temperature": lambda z: sampling.sampling_from_probs(probs(z, 0.8)),
        "top_k": lambda z: fused.top_k_top_p_sampling_from_probs(probs(z), 50, 0.95),
        "top_p": lambda z: sampling.top_p_sampling_from_probs(probs(z), 0.9),
        "logprobs": lambda z: (
            sampling.top_k_sampling_from_probs(probs(z), 50),
            top_logprobs(z),
        ),
        "from probabilities": sampling.sampling_from_probs,
    }


def compare(name: str, ours: Call, given: Tensor, rivals: dict[str, Call]) -> list[object]:
    time = microseconds(ours, given)
    read = microseconds(lambda z: z.view(torch.int64).amax(), given)
    peers = [microseconds(calls[name], given) for calls in (TORCH, rivals) if name in calls]
    return [name, len(given), time, time / read, *[*peers, "-"][:2], min(peers) / time]


def table(rivals: dict[str, Call]) -> Iterator[list[object]]:
    noise = {"seed": 1, "position": torch.zeros((), dtype=torch.int64, device=DEVICE)}
    for name, mode in MODES.items():
        for batch in (1, 32, 128):
            logits = torch.tensor(cases.rows(batch, WIDTH, "broad"), device=DEVICE).bfloat16()
            yield compare(name, lambda z, mode=mode: lc.sample(z, **mode, **noise), logits, rivals)
    probs = torch.randn(3072, 129280, device=DEVICE).softmax(-1)
    yield compare("from probabilities", lambda p: lc.sample_from_probs(p, **noise), probs, rivals)

    loads = (torch.randn(256, device=DEVICE) * 0.8).exp()
    balancer = lc.Balancer(lc.plan_placement(loads, slots=288, ranks=32), ranks=32)
    ids = torch.multinomial(loads.expand(4096, -1), 8).int()
    for name, given in (("solve", balancer.count(ids)), ("route", ids)):
        time = microseconds(getattr(balancer, name), given, cold=False)
        yield [f"{name}, 256 + 32 on 32", 4096, time, "-", "-", "-", "-"]


def main() -> None:
    rivals = flashinfer_calls()
    header = ["", "batch", "µs", "× one read", "torch, µs", "FlashInfer, µs", "lead"]
    print_table(
        f"{torch.cuda.get_device_name()}, bf16 logits, V = {WIDTH:,}", header, table(rivals)
    )
    if not rivals:
        print("\nFlashInfer is not installed, so torch was the only peer.")


if __name__ == "__main__":
    main()
