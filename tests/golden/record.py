"""Writes vectors.txt. Its tokens are frozen: run this only to add cases at the end."""

import itertools
from pathlib import Path

import numpy as np

import lotcast as lc
from lotcast._golden import hashed

HEADER = """\
# Golden vectors: any back end must give these tokens and these float32 bits.
#
#   row NAME V logit...          V logits, each exact in float32
#   hashed NAME V SLOPE          logit i is float32(SLOPE * (zeros - 31)) + float32(low) / 256,
#                                where h = ((i + 1) * 2654435761 mod 2^32) | 1, `zeros` is the
#                                number of leading zeros of h, and low = (h >> 4) & 255
#   sample ROW temperature top_k top_p min_p filter_order seed position stream
#          token rank raw tempered processed       the last three are the logprobs' bits, in hex
#   probs ROW seed position stream nextn token     drawn from the squares of the finite logits,
#                                                  each rounded to float32, and 0 for the rest
"""
FILTERS = [
    (0, 0, 1, 0),
    (1, 0, 1, 0),
    (0.7, 50, 0.95, 0),
    (1.5, 0, 0.9, 0),
    (1, 0, 1, 0.0625),
    (2, 1000, 1, 0),
    (1.25, 600, 0.75, 0.01),
    (0.5, 3, 0.5, 0.25),
]
HASHED = {"peaked": (50257, 1.5), "broad": (128256, 0.75), "flat": (262144, 0)}


def squares(z):
    return np.where(np.isfinite(z), z * z, 0).astype(np.float32)


def make_rows(rng):
    return {
        "tiny": np.float32([1, 7, 7, 2, -0.0, 0]),
        "infinite": np.float32([3, np.inf, -np.inf, np.inf, 1]),
        "equal": np.ones(200, np.float32),
        "normal": (np.round(rng.normal(size=1500) * 32) / 16).astype(np.float32),
    } | {name: hashed(size, slope) for name, (size, slope) in HASHED.items()}


def settings(rng, filters, order, wide):
    limits = [2**64, 2**62, 2**32] if wide else [1000, 1000, 1]
    noise = [int(rng.integers(limit, dtype=np.uint64)) for limit in limits]
    names = ["temperature", "top_k", "top_p", "min_p", "filter_order", "seed", "position", "stream"]
    return dict(zip(names, [*filters, order, *noise], strict=True))


def sample_line(name, z, options, **edits):
    modes = ["raw", "tempered", "processed"]
    draws = [lc.sample(z, logprobs=0, logprobs_mode=mode, **options, **edits) for mode in modes]
    bits = [f"{draw.logprobs.view(np.uint32):08x}" for draw in draws]
    return ["sample", name, *options.values(), draws[0].tokens, draws[0].ranks, *bits]


def main():
    rng = np.random.default_rng(0)
    rows = make_rows(rng)
    lines = [
        ["hashed", name, *HASHED[name]]
        if name in HASHED
        else ["row", name, z.size, *(f"{v:g}" for v in z)]
        for name, z in rows.items()
    ]
    orders = itertools.cycle(["transformers", "vllm", "sglang", "llama.cpp", "transformers"])
    for (name, z), filters, wide in itertools.product(rows.items(), FILTERS, [0, 0, 1]):
        options = settings(rng, filters, next(orders), wide)
        lines.append(sample_line(name, z, options))
        if filters in FILTERS[:2]:
            seeds = {key: options[key] for key in ("seed", "position", "stream")}
            token = lc.sample_from_probs(squares(z), nextn=filters[0] == 1, **seeds).tokens
            lines.append(["probs", name, *seeds.values(), filters[0], token])
    text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    (Path(__file__).parents[2] / "python/lotcast/data/vectors.txt").write_text(HEADER + text)


if __name__ == "__main__":
    main()
