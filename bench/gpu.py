"""Kernel times on a GPU, beside torch and FlashInfer.

A graph makes the call on each of enough copies of its input to overflow the cache several times.
So the input comes from memory and no host time counts, but the gap between two launches does.
"""

import importlib.util
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import print_table
from torch import Tensor

import lotcast as lc

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
import cases

Call = Callable[[Tensor], Any]
Row = list[object]
WIDTH = 128256
HISTORY = 1000
MODES = {
    name: cases.MODES[name]
    for name in ("top_k", "greedy", "temperature", "min_p", "top_p", "logprobs")
}
HAS_FLASHINFER = importlib.util.find_spec("flashinfer") is not None


def replayed(call: Call, inputs: Sequence[Tensor]) -> float:
    """The median microseconds that a graph takes for each input."""
    call(inputs[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for given in inputs:
            call(given)
    times = []
    for _ in range(7):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / len(inputs))
    return statistics.median(times)


def cache_bytes() -> int:
    return torch.cuda.get_device_properties(0).L2_cache_size


def back_to_back(call: Call, given: Tensor) -> float:
    return replayed(call, [given.clone() for _ in range(-(-3 * cache_bytes() // given.nbytes))])


def after_other_work(call: Call, given: Tensor) -> float:
    """What the call adds to a step whose other kernels drive its code out of every cache."""
    weights = torch.zeros(2 * cache_bytes() // 8192, 4096, dtype=torch.bfloat16)
    state = torch.randn(8, 4096, dtype=torch.bfloat16)

    def step(_: Tensor) -> Any:
        return state.sort(), state.float().sort(), state.topk(50), state @ weights.T

    inputs = [given] * 30
    return replayed(lambda z: (step(z), call(z)), inputs) - replayed(step, inputs)


def of_peer(time: Callable[[], list[float]]) -> list[float]:
    """A peer that fails loses only its own cells."""
    try:
        return time()
    except Exception as error:
        print(f"A peer failed: {error!r:.300}", file=sys.stderr)
        return []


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
    "min_p": lambda z: race(torch.threshold((z - z.amax(-1, keepdim=True)).float().exp(), 0.05, 0)),
    "top_k": lambda z: nucleus(*z.topk(50), 0.95),
    "top_p": lambda z: nucleus(*z.sort(descending=True), 0.9),
    "logprobs": lambda z: (nucleus(*z.topk(50), 1), top_logprobs(z)),
}


def flashinfer_draws() -> dict[str, Call]:
    """They take probabilities. With a seed, they leave torch's generator alone during a capture."""
    from flashinfer import cake_sampling, sampling

    seed = {"seed": 1, "offset": 0}
    top_k = partial(cake_sampling.top_k_top_p_sampling_from_probs, top_k=50)
    return {
        "temperature": partial(sampling.sampling_from_probs, **seed),
        "min_p": partial(sampling.min_p_sampling_from_probs, min_p=0.05, **seed),
        "top_k": partial(top_k, top_p=0.95),
        "top_p": partial(sampling.top_p_sampling_from_probs, top_p=0.9, **seed),
        "logprobs": partial(top_k, top_p=1.0),
    }


def flashinfer_times(name: str, logits: Tensor) -> list[float]:
    """Its draw from the logits, and the same from float32 probabilities that are already made."""
    from flashinfer import sampling

    draw = flashinfer_draws()[name]

    def softmax(z: Tensor) -> Tensor:
        return sampling.softmax(z.float(), MODES[name].get("temperature", 1))

    def from_logits(z: Tensor) -> Any:
        return draw(softmax(z)), top_logprobs(z) if name == "logprobs" else None

    return [back_to_back(from_logits, logits), back_to_back(draw, softmax(logits))]


def engine_options(batch: int, options: dict[str, Any]) -> dict[str, Any]:
    """A value for each row, on the GPU."""
    per_row = {name: torch.full([batch], value) for name, value in options.items()}
    per_row |= {"seed": torch.arange(batch), "position": torch.arange(batch)}
    return per_row | {"logprobs": options.get("logprobs")}


def sampling_rows() -> Iterator[Row]:
    logits = torch.tensor(cases.rows(128, WIDTH, "broad")).bfloat16()
    edited = MODES["top_k"] | {"repetition_penalty": 1.1, "frequency_penalty": 0.2}
    for name, mode in (MODES | {"top_k, mask, penalties": edited}).items():
        for batch in (1, 32, 128):
            z, options = logits[:batch], engine_options(batch, mode)
            if mode is edited:
                options["allowed"] = torch.randint(-(2**31), 2**31, (batch, WIDTH // 32)).int()
                options["history"] = torch.randint(WIDTH, (batch, HISTORY))

            def ours(z: Tensor, options: dict[str, Any] = options) -> Any:
                return lc.sample(z, **options)

            time = back_to_back(ours, z)
            peers = [back_to_back(TORCH[name], z)] if name in TORCH else []
            if HAS_FLASHINFER and name in TORCH and name != "greedy":
                peers += of_peer(partial(flashinfer_times, name, z))
            lead = min(peers[:2]) / time if peers else "-"
            yield [name, batch, time, after_other_work(ours, z), *[*peers, *"---"][:3], lead]


def other_rows() -> Iterator[Row]:
    probs, noise = torch.randn(3072, 129280).softmax(-1), engine_options(3072, {})
    del noise["logprobs"]
    calls: dict[str, Call] = {
        "sample_from_probs": lambda p: lc.sample_from_probs(p, **noise),
        "a plain read": lambda p: p.amax(-1),
    }
    size = "3,072 × 129,280 float32"
    for name, call in calls.items():
        yield [f"{name}, {size}", back_to_back(call, probs)]
    if HAS_FLASHINFER:
        for time in of_peer(lambda: [back_to_back(flashinfer_draws()["temperature"], probs)]):
            yield [f"FlashInfer, {size}", time]

    times: dict[str, list[float]] = {"solve": [], "route": []}
    for _ in range(10):
        loads = (torch.randn(256) * 0.8).exp()
        balancer = lc.Balancer(lc.plan_placement(loads, slots=288, ranks=32), ranks=32)
        ids = torch.multinomial(loads.expand(4096, -1), 8).int()
        for name, given in (("solve", balancer.count(ids)), ("route", ids)):
            times[name].append(replayed(getattr(balancer, name), [given] * 20))
    for name, each in times.items():
        yield [f"{name}, 4,096 × 8 ids, 256 + 32 experts on 32 ranks", statistics.mean(each)]


def main() -> None:
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    header = ["µs", "batch", "lotcast", "after other work", "torch", "FlashInfer", "no softmax"]
    title = f"{torch.cuda.get_device_name()}, bf16 logits, V = {WIDTH:,}"
    print_table(title, [*header, "lead"], sampling_rows())
    print_table("Other calls", ["", "µs"], other_rows())
    if not HAS_FLASHINFER:
        print("\nFlashInfer is not installed, so torch was the only peer.")


if __name__ == "__main__":
    main()
