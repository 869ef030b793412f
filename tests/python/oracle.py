"""The sampling rules again, the slow and obvious way: a float64 sort, and every token's noise."""

import numpy as np
from scipy import stats

LOW = np.uint64(0xFFFFFFFF)


def philox(counter, seed):
    """Philox4x32-10 of four arrays of words."""
    x = [np.asarray(word, dtype=np.uint64) for word in np.broadcast_arrays(*counter)]
    key = [seed & 0xFFFFFFFF, (seed >> 32) & 0xFFFFFFFF]
    for _ in range(10):
        a, b = x[0] * np.uint64(0xD2511F53), x[2] * np.uint64(0xCD9E8D57)
        x = [(b >> 32) ^ x[1] ^ key[0], b & LOW, (a >> 32) ^ x[3] ^ key[1], a & LOW]
        key = [(key[0] + 0x9E3779B9) & 0xFFFFFFFF, (key[1] + 0xBB67AE85) & 0xFFFFFFFF]
    return x


def variates(size, seed, position, stream=0):
    """Each token's exponential variate, as docs/sampling.md lays them out."""
    ids = np.arange(size)
    rest = (stream, position & 0xFFFFFFFF, position >> 32)
    block = np.array(philox(((1 << 28) + ids // 128, *rest), seed))
    slots = np.array(philox(((2 << 28) + ids // 64 * 16 + ids % 16, *rest), seed))
    lead, trail = block[ids // 64 % 2 * 2, ids], block[ids // 64 % 2 * 2 + 1, ids]
    least = -np.log1p(-(((lead >> 6) << 26 | trail >> 6) + 0.5) / 2**52) / 64
    extra = -np.log1p(-(slots[ids % 64 // 16, ids] + 0.5) / 2**32)
    return least + np.where(lead % 64 == ids % 64, 0, extra)


def cdf_uniform(seed, position, nextn=False, stream=0):
    n = 3 * np.asarray(position, dtype=np.uint64) + int(nextn)
    w = philox((0, stream, n & LOW, n >> 32), seed)
    return ((w[0] ^ (w[1] << 21)) + 0.5) / 2**53


def pack(allowed):
    """Booleans along the last axis, as int32 mask words."""
    padding = [(0, 0)] * (allowed.ndim - 1) + [(0, -allowed.shape[-1] % 32)]
    return np.packbits(np.pad(allowed, padding), axis=-1, bitorder="little").view(np.int32)


def unpack(words, size):
    bits = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=-1, bitorder="little")
    return np.pad(bits, [(0, 0)] * (bits.ndim - 1) + [(0, size)])[..., :size].astype(bool)


def edited(logits, allowed=None, bias=None, history=(), prompt_length=0, **options):
    z = np.array(logits, dtype=np.float32)
    if allowed is not None:
        z[~(allowed if allowed.dtype == bool else unpack(allowed, z.size))] = -np.inf
    if "allowed_ids" in options:
        z[~np.isin(np.arange(z.size), options["allowed_ids"])] = -np.inf
    for token, amount in (bias or {}).items():
        z[token] += np.float32(amount)
    history = np.asarray(history, dtype=np.int64)
    seen = np.unique(history[history >= 0])
    r = np.float32(options.get("repetition_penalty", 1))
    z[seen] = np.where(z[seen] > 0, z[seen] / r, z[seen] * r)
    generated = history[prompt_length:]
    counts = np.bincount(generated[generated >= 0], minlength=z.size).astype(np.float32)
    z -= np.float32(options.get("frequency_penalty", 0)) * counts
    z -= np.float32(options.get("presence_penalty", 0)) * (counts > 0)
    return z


def rank_order(z):
    return np.argsort(-np.asarray(z, dtype=np.float64), kind="stable")


def log_weights(z, temperature):
    z = np.asarray(z, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return np.where(z == z.max(), 0.0, (z - z.max()) / float(np.float32(temperature) or 1))


def kept(z, temperature=1, top_k=0, top_p=1, min_p=0, filter_order="transformers", slack=0, **_):
    """The kept ids in rank order. `slack` moves top-p's cut by that share of the mass."""
    order = rank_order(z)
    if temperature == 0:
        return order[:1]
    place = np.arange(order.size)
    log_w = log_weights(z, 1 if filter_order == "llama.cpp" else temperature)[order]
    by_k = place < (top_k if top_k > 0 else order.size)
    by_min = log_w >= (np.log(float(np.float32(min_p))) if min_p else -np.inf)
    base = {"vllm": by_k & by_min, "sglang": place >= 0}.get(filter_order, by_k)
    w = np.exp(log_w)
    share = float(np.float32(top_p)) * (1 - 2.0**-24) + slack
    by_p = (np.cumsum(w) - w < share * w[base].sum()) | (top_p == 1)
    return order[(by_k & by_min & by_p & (log_w > -np.inf)) | (place == 0)]


def logprobs(z, temperature=1, among=None):
    log_w = log_weights(z, temperature)
    if among is not None:
        log_w = np.where(np.isin(np.arange(log_w.size), among), log_w, -np.inf)
    return log_w - np.log(np.exp(log_w).sum())


def probabilities(z, **options):
    return np.exp(logprobs(z, options.get("temperature", 1), kept(z, **options)))


def winner(z, among, temperature, seed, position, stream=0):
    e = variates(len(z), seed, position, stream)[among]
    score = np.asarray(z, dtype=np.float64)[among] - float(np.float32(temperature)) * np.log(e)
    return among[np.lexsort((among, e, -score))[0]]


def fit(tokens, expected):
    """The p-value of a chi-squared test, with the rare tokens pooled by likelihood."""
    expected = np.asarray(expected, dtype=np.float64)
    counts = np.bincount(np.ravel(tokens), minlength=expected.size)
    assert counts[expected == 0].sum() == 0, "drew a token outside the kept set"
    order = np.argsort(-expected, kind="stable")[: np.count_nonzero(expected)]
    wanted = expected[order] * counts.sum() / expected.sum()
    bins = np.unique(((np.cumsum(wanted) - wanted) // 40).astype(int), return_inverse=True)[1]
    if wanted[bins == bins[-1]].sum() < 10:
        bins = np.minimum(bins, bins[-1] - 1)
    return stats.chisquare(np.bincount(bins, counts[order]), np.bincount(bins, wanted)).pvalue
