"""Pairs of calls that must agree: one in a form that engines hold, and one in the plain form."""

import numpy as np

import lotcast as lc

V = 700
NOISE = {"seed": [5, 6, 7], "position": 3}
PENALTIES = {
    "repetition_penalty": [1.3, 1.0, 0.7],
    "frequency_penalty": [0.4, 0.9, 0.0],
    "presence_penalty": [0.0, -0.5, 0.6],
}
REPORT = {"logprobs": 40, "logprobs_mode": "tempered"}


def logits(*shape):
    """Whole numbers, so that many tie."""
    return np.random.default_rng(0).normal(0, 2, (*shape, V)).round().astype(np.float32)


def padded(rows, fill, width=None, dtype=np.int64):
    array = np.full((len(rows), width or max(map(len, rows))), fill, dtype)
    for to, row in zip(array, rows, strict=True):
        to[: len(row)] = row
    return array


def histories():
    """Each form's options, and the plain options that they stand for."""
    rng = np.random.default_rng(1)
    prompts = [rng.integers(0, V, size) for size in (200, 3, 0)]
    outputs = [rng.integers(V - 90, V, size) for size in (150, 300, 65)]
    texts = [np.concatenate(parts) for parts in zip(prompts, outputs, strict=True)]
    starts, ends = np.array([len(p) for p in prompts]), np.array([len(t) for t in texts])
    plain = {"history": padded(texts, -1), "prompt_length": starts}

    def table(rows):
        return np.stack([rows[2], np.full_like(rows[0], 10**6), rows[0], rows[1], rows[0]])

    slots = {"history_row": np.array([2, 3, 0])}
    cut = {"history": padded(texts, 10**6, 400), "history_length": ends, "prompt_length": starts}
    counts = np.stack([np.bincount(row, minlength=V) for row in outputs]).astype(np.int32)
    seen = np.stack([np.isin(np.arange(704), row) for row in prompts])
    mask = np.packbits(seen, axis=1, bitorder="little").view(np.int32)
    early = np.stack([np.bincount(row[:50], minlength=V) for row in outputs]).astype(np.int32)
    return plain, {
        "lengths": cut,
        "pads": plain | {"history": padded(texts, 5 - 2**32)},
        "table": cut | slots | {"history": table(cut["history"]).astype(np.int32)},
        "two arrays": {"prompt": padded(prompts, -7), "history": padded(outputs, -1)},
        "two tables": slots
        | {"prompt": table(padded(prompts, V)), "prompt_length": starts}
        | {"history": table(padded(outputs, V)), "history_length": ends - starts},
        "counts": {"output_counts": np.where(counts, counts, -3), "prompt_mask": mask},
        "tables of counts": slots | {"output_counts": table(counts), "prompt_mask": table(mask)},
        "counts and lists": {"output_counts": early, "prompt": padded(prompts, -1)}
        | {"history": padded([row[50:] for row in outputs], -1)},
    }


def speculation():
    """Flat logits with their options, then padded ones with theirs, and the drafts of both."""
    z, rng = logits(3, 4), np.random.default_rng(2)
    exists = np.arange(4) < np.array([[4], [1], [3]])
    drafts = np.array([[1, 2, 3], [-1, -1, -1], [4, 5, -1]])
    ids = np.concatenate([drafts, [[9]] * 3], 1)[..., None].clip(0) + np.array([0, 300])
    amounts = np.float32([30, 1]) * np.ones((3, 4, 1), np.float32)
    mask = rng.random((3, 4, V)) < 0.9
    mask[..., :10] = True
    plain = {"bias": (ids, amounts), "allowed": mask}
    flat = {"bias": (ids[exists], amounts[exists]), "allowed": mask[exists]}
    return z[exists], flat | {"node_offsets": np.array([0, 4, 5, 8])}, z, plain, drafts


def draft_probs(drafts):
    """Over a shorter vocabulary and flat, and then padded with zeros in both ways."""
    probs = np.random.default_rng(3).random((3, 3, V), np.float32)
    probs[..., 450:] = 0
    return probs[drafts >= 0][:, :450], probs


def shards(array, put=np.asarray):
    return lc.distribute(put(array), lc.Mesh(3), [lc.Shard(-1)])


def as_lists(draw):
    return [field is None or str(field.tolist()) for field in draw]
