"""Times penalties on long histories, given as lists and as counts, on one core."""

import functools

import numpy as np
from timing import microseconds, print_table

import lotcast as lc

V, ROWS = 128256, 64
random = np.random.default_rng(0)
logits = random.normal(0, 3, (ROWS, V)).astype(np.float32)
request = {"top_k": 50, "top_p": 0.9, "seed": 1, "position": 0, "device": lc.open_device(threads=1)}


def cost(**history: np.ndarray) -> float:
    """The time of a call with penalties, over that of one without."""
    plain = functools.partial(lc.sample, logits, **request)
    penalised = functools.partial(plain, repetition_penalty=1.1, frequency_penalty=0.2, **history)
    return float(np.median([microseconds(penalised) / microseconds(plain) for _ in range(5)]))


def row(length: int) -> list[object]:
    ids = (np.minimum(random.zipf(1.25, (ROWS, length)), 10**9) * 7919 % V).astype(np.int32)
    counts = np.stack([np.bincount(text, minlength=V) for text in ids]).astype(np.int32)
    return [length, np.count_nonzero(counts[0]), cost(history=ids), cost(output_counts=counts)]


print_table(
    "Long histories",
    ["Tokens", "Distinct", "As history", "As output_counts"],
    map(row, (500, 4000, 32000, 128000)),
)
