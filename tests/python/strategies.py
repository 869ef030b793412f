"""Rows and requests for property tests, all derived from one integer."""

import cases
import numpy as np
import oracle

SIZES = [1, 2, 5, 63, 64, 65, 130, 1000, 1025, 2111, 5000, 20011, 70000]
SHAPES = list(cases.SHAPES)


def pick(rng, values):
    return values[rng.integers(len(values))]


def filters(rng, size):
    values = cases.PICKS | {
        "top_k": [*cases.PICKS["top_k"], size // 2, size],
        "filter_order": ["transformers", "transformers", "vllm", "sglang", "llama.cpp"],
    }
    return {name: pick(rng, choices) for name, choices in values.items()}


def edits(rng, z):
    """Edits that leave something to draw."""
    size, options = z.size, {}
    if rng.random() < 0.4:
        allowed = rng.random(size) < pick(rng, [0.5, 0.01, 0.999])
        allowed[np.argmax(z)] = True
        options["allowed"] = pick(rng, [oracle.pack(allowed), allowed])
    if rng.random() < 0.2:
        ids = rng.integers(-1, size, pick(rng, [4, size]))
        options["allowed_ids"] = np.append(ids, np.argmax(z)).astype(
            pick(rng, [np.int32, np.int64])
        )
    if rng.random() < 0.3:
        options["bias"] = {int(t): 4 * rng.normal() for t in rng.integers(size, size=6)}
    if rng.random() < 0.4:
        likely = oracle.rank_order(z)[rng.integers(min(size, 9), size=12)]
        history = np.concatenate([likely, rng.integers(-1, size, pick(rng, [3, 900]))])
        options["history"] = rng.permutation(history).astype(pick(rng, [np.int32, np.int64]))
        options["prompt_length"] = int(rng.integers(history.size + 1))
        options["repetition_penalty"] = pick(rng, [1, 1.3, 0.8])
        options["frequency_penalty"] = pick(rng, [0, 0.4, -0.2])
        options["presence_penalty"] = pick(rng, [0, 0.7])
    return options


def noise(rng):
    return {
        "seed": int(rng.integers(-(2**63), 2**63)),
        "position": int(rng.integers(pick(rng, [100, 2**62 - 100]))),
        "stream": int(rng.integers(pick(rng, [1, 2**32]))),
    }


def request(seed):
    """A row, the options that decide its kept set, and its noise."""
    rng = np.random.default_rng(seed)
    z = cases.row(rng, pick(rng, SIZES), pick(rng, SHAPES))
    return z, {**filters(rng, z.size), **edits(rng, z)}, noise(rng)
