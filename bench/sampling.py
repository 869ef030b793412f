"""Times lotcast beside one read of the rows and beside its peers, and prints Markdown tables."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
import transformers
from timing import microseconds, print_table

import lotcast as lc

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
import cases

PROGRAM = Path(__file__).parents[1] / "build/dev/bench/bench_sampling"
WIDTH = 128256
TEXT = (
    "The history of the city begins in the twelfth century, when a group of merchants settled near "
    "the river. They built a small market, and within fifty years it had become the largest in the "
    "region. Today, visitors can still see the old walls. I think that you should go there, because"
)
PLAIN = ["greedy", "top_k", "temperature", "min_p", "top_p", "from_probs"]
REQUESTS = ["dense_mask", "sparse_mask", "logprobs", "score", "probabilities", "kept", "processed"]
FROM_PYTHON = {mode: partial(lc.sample, **options) for mode, options in cases.MODES.items()}
FROM_PYTHON["from_probs"] = partial(lc.sample_from_probs)
Rows = dict[str, Any]


def make_rows() -> Rows:
    name = "distilbert/distilgpt2"
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    real = transformers.AutoModelForCausalLM.from_pretrained(name)(**ids).logits[0].detach().numpy()
    return {shape: cases.rows(64, WIDTH, shape) for shape in ("peaked", "broad", "flat")} | {
        "real": real
    }


def run_native(rows: Rows) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(PROGRAM), "--benchmark_format=json"]
        for shape, z in rows.items():
            z.tofile(f"{folder}/{shape}")
            command += [shape, f"{folder}/{shape}", str(z.shape[1])]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return {run["name"].rsplit("/", 1)[0]: run for run in json.loads(output)["benchmarks"]}


def time_peer(call: peers.Call, mode: str, z: Any, as_numpy: bool = False) -> float:
    """The mean over four rows, each in cache."""
    rows = [torch.tensor(row[None]) for row in z[:: len(z) // 4][:4]]
    rows = [row.softmax(-1) for row in rows] if mode == "from_probs" else rows
    rows = [row.numpy() for row in rows] if as_numpy else rows
    return float(np.mean([microseconds(partial(call, row), 0.03) for row in rows]))


def print_modes(rows: Rows, native: dict[str, dict[str, float]]) -> None:
    plain, requests = [], []
    for mode in PLAIN + REQUESTS:
        for shape, z in rows.items():
            memory, cache = (native[f"{shape}/fp32/{at}/{mode}"] for at in ("memory", "cache"))
            ours = [mode, shape, memory["reads"], cache["us"]]
            theirs = time_peer(peers.transformers_calls(z.shape[1])[mode], mode, z)
            if mode in REQUESTS:
                requests.append([*ours, theirs, theirs / cache["us"]])
                continue
            llama = native.get(f"{shape}/fp32/cache/llama.cpp:{mode}", {}).get("us")
            idiom, blocks = (
                time_peer(p[mode], mode, z) for p in (peers.IDIOMATIC, peers.BY_BLOCKS)
            )
            numpy = time_peer(np.argmax, mode, z, as_numpy=True) if mode == "greedy" else None
            python = time_peer(FROM_PYTHON[mode], mode, z, as_numpy=True)
            rivals = [llama, theirs, idiom, blocks, numpy]
            lead = min(filter(None, rivals)) / python
            plain.append([*ours, python, *(time or "-" for time in rivals), lead])
    header = ["mode", "rows", "reads, from memory", "µs, in cache"]
    names = ["llama.cpp", "transformers", "torch", "torch by blocks", "NumPy"]
    columns = [*header, "from Python µs", *(f"{name} µs" for name in names), "lead on the fastest"]
    print_table("Plain modes, one core", columns, plain)
    columns = [*header, "transformers µs", "lead on transformers"]
    print_table("Whole requests, one core", columns, requests)


def print_ratios(rows: Rows, native: dict[str, dict[str, float]]) -> None:
    def ratio(top: str, bottom: str, unit: str = "reads") -> Callable[[str], float]:
        return lambda shape: native[f"{shape}/{top}"][unit] / native[f"{shape}/{bottom}"][unit]

    def beside_words(shape: str, form: Callable[[Any], dict[str, Any]]) -> float:
        z = rows[shape][0]
        ids = np.random.default_rng(0).choice(z.size, 1000)
        words = lc.kept(z, allowed_ids=ids)
        calls = (
            partial(lc.sample, z, top_k=50, **mask) for mask in (form(ids), {"allowed": words})
        )
        return microseconds(next(calls)) / microseconds(next(calls))

    def changed(shape: str, draw: Callable[[Any], Any]) -> float:
        z = torch.tensor(rows[shape]).repeat(16, 1)
        return 100 * float((draw(z).tokens != draw(z.bfloat16()).tokens).float().mean())

    race = partial(lc.sample, seed=1, position=0)
    cdf = partial(lc.sample_from_probs, seed=1, position=0)
    figures: dict[str, Callable[[str], float]] = {
        "one read from memory, µs": lambda s: native[f"{s}/fp32/memory/read"]["us"],
        "bf16 / fp32, greedy": ratio("bf16/memory/greedy", "fp32/memory/greedy"),
        "bf16 / fp32, top-k": ratio("bf16/memory/top_k", "fp32/memory/top_k"),
        "one thread / two": ratio("fp32/cache/one_thread", "fp32/cache/two_threads", "us"),
        "k = V/2, reads": ratio("fp32/memory/half_k", "fp32/memory/read"),
        "k = V/2 with top-p, reads": ratio("fp32/memory/half_k_top_p", "fp32/memory/read"),
        "verify / sample, four rows": ratio("fp32/memory/verify", "fp32/memory/four_rows"),
        "1,000 allowed_ids / packed words": lambda s: beside_words(s, lambda i: {"allowed_ids": i}),
        "a bool mask / packed words": lambda s: beside_words(
            s, lambda ids: {"allowed": np.isin(np.arange(rows[s].shape[1]), ids)}
        ),
        "% of our tokens changed by bf16": lambda s: changed(s, race),
        "% of an inverse CDF's": lambda s: changed(s, lambda z: cdf(lc.probabilities(z))),
    }
    table = [[name, *map(figure, rows)] for name, figure in figures.items()]
    print_table("Other figures", ["", *rows], table)


def print_overhead(native: dict[str, dict[str, float]]) -> None:
    one, inner = np.zeros((1, 1), np.float32), native["flat/fp32/cache/one_token"]["us"]
    smallest, table = microseconds(lambda: np.add(one, one)), []
    for kind, z in {"NumPy": one, "torch": torch.tensor(one)}.items():
        for label, out in {"new results": None, "out=": lc.sample(z)}.items():
            call = partial(lc.sample, z, temperature=0.8, top_k=50, seed=1, position=2, out=out)
            added = microseconds(call, 0.3) - inner
            table.append([f"{kind}, {label}", added, added / smallest])
    print_table(
        "What Python adds to a call", ["", "µs", "in calls of np.add on one element"], table
    )


if __name__ == "__main__":
    all_rows = make_rows()
    torch.set_num_threads(1)
    results = run_native(all_rows)
    print_modes(all_rows, results)
    print_ratios(all_rows, results)
    print_overhead(results)
