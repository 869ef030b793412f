"""Times a decode step and its sampler in vLLM and SGLang, with stock's sampler and with lotcast.

Run `make engine-check` first, which installs them. Both samplers run in one engine, in turns.
"""

import collections
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "tests/engines"))

BATCHES = 1, 16, 64
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2}
REQUESTS: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "top-p": {"top_p": 0.9},
    "top-p, penalties, logprobs": {"top_p": 0.9, **PENALTIES, "logprobs": 5},
}
STEPS = 24


class Clock:
    """Calls each sampler in turn, and times it and the whole step that ends with it."""

    def __init__(self, stock: Callable[..., Any], ours: Callable[..., Any]) -> None:
        self.samplers = {"stock": stock, "lotcast": ours}
        self.times: dict[Any, list[tuple[float, float]]] = collections.defaultdict(list)
        self.turn, self.last = 0, 0.0

    def __call__(self, rows: int, *args: Any, **kwargs: Any) -> Any:
        self.turn += 1
        name = list(self.samplers)[self.turn % 2]
        start = time.perf_counter()
        result = self.samplers[name](*args, **kwargs)
        end = time.perf_counter()
        self.times[name, rows].append((end - start, end - self.last))
        self.last = end
        return result

    def report(self, request: str, rows: int) -> None:
        (theirs, their_step), (ours, our_step) = (
            map(statistics.median, zip(*self.times[name, rows][2:], strict=True))
            for name in self.samplers
        )
        self.times.clear()
        rest = (their_step - theirs + our_step - ours) / 2  # It is the same work under both.
        print(
            f"| {request} | {rows} | {theirs * 1e3:.2f} | {ours * 1e3:.2f} | {rest * 1e3:.0f} "
            f"| {ours / (rest + ours):.2%} | {(rest + theirs) / (rest + ours):.2f}× |",
            flush=True,
        )


def prompts(rows: int) -> list[list[int]]:
    return [[504, 1000 + 37 * row, 314, 253, 2000 + row] for row in range(rows)]


def in_vllm(model: str) -> None:
    from vllm import LLM, SamplingParams
    from vllm_cases import SETTINGS

    sizes = {"max_num_seqs": max(BATCHES), "kv_cache_memory_bytes": 1 << 30}
    llm = LLM(model, **SETTINGS | sizes)
    sampler = llm.collective_rpc(lambda worker: worker.model_runner.sampler)[0]
    kind = type(sampler)
    clock = Clock(kind.__base__.__call__.__get__(sampler), kind.__call__)
    kind.__call__ = staticmethod(lambda logits, step: clock(len(logits), logits, step))
    for name, request in REQUESTS.items():
        for rows in BATCHES:
            params = SamplingParams(**request, max_tokens=STEPS, ignore_eos=True)
            llm.generate([{"prompt_token_ids": p} for p in prompts(rows)], params, use_tqdm=False)
            clock.report(name, rows)


def time_sglang() -> None:
    """Runs in SGLang's scheduler, a process that imports this file as it starts."""
    from sglang.srt.layers.sampler import Sampler as Stock

    from lotcast.engines._sglang import Sampler

    clock = Clock(Stock.forward, Sampler.forward)
    names = iter([(name, rows) for name in REQUESTS for rows in BATCHES])
    current = [next(names)]

    def forward(sampler: Any, output: Any, *args: Any, **kwargs: Any) -> Any:
        rows = len(output.next_token_logits)
        tokens = clock(rows, sampler, output, *args, **kwargs)
        if current[0] and len(clock.times["stock", current[0][1]]) == STEPS // 2:
            clock.report(*current[0])
            current[0] = next(names, None)
        return tokens

    Sampler.forward = forward


def in_sglang() -> None:
    import sglang
    from sglang_cases import SETTINGS

    engine = sglang.Engine(**SETTINGS)
    for request in REQUESTS.values():
        for rows in BATCHES:
            params = request | {"max_new_tokens": STEPS + 4, "ignore_eos": True}
            top = params.pop("logprobs", 0)
            engine.generate(
                input_ids=prompts(rows),
                sampling_params=params,
                return_logprob=top > 0,
                top_logprobs_num=top,
            )
    engine.shutdown()


def main() -> None:
    from engines import HOME, environment

    heading = "| Request | Batch | Stock, ms | lotcast, ms | Rest of the step, ms | Share | Gain |"
    for engine, *model in (("vllm", "HuggingFaceTB/SmolLM2-135M-Instruct"), ("sglang",)):
        print(f"\n{engine}\n{heading}", flush=True)
        settings = environment(True, VLLM_ENABLE_V1_MULTIPROCESSING="0", BENCH_ENGINE=engine)
        command = [HOME / engine / "bin/python", __file__, *model]
        done = subprocess.run(command, env=settings, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr[-3000:])
        print(
            "\n".join(line[line.find("|") :] for line in done.stdout.splitlines() if "× |" in line)
        )


if __name__ == "__mp_main__" and os.environ["BENCH_ENGINE"] == "sglang":
    time_sglang()
elif __name__ == "__main__":
    {"vllm": lambda: in_vllm(sys.argv[1]), "sglang": in_sglang}.get(
        os.environ.get("BENCH_ENGINE"), main
    )()
