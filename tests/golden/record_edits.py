"""Writes edits.txt. Its tokens are frozen: run this only to add cases at the end."""

import itertools
from pathlib import Path

import numpy as np
from record import FILTERS, make_rows, sample_line, settings

import lotcast as lc

HEADER = """\
# Golden vectors for masks, bias, penalties and verify, on the rows of vectors.txt and with its
# `sample` lines, whose rank is the raw one. A LIST is a length, then so many numbers.
#
#   edits ROW mask:LIST bias_ids:LIST bias_values:LIST history:LIST
#         prompt_length repetition frequency presence
#       These apply to the lines below. The mask's words repeat along the row, and verify's node i
#       starts i words into them. An empty mask is absent.
#   verify ROW temperature top_k top_p min_p filter_order seed position stream
#          drafts:LIST parents:LIST rejects tokens:LIST nodes:LIST logprobs:LIST
#       Every node has the row's logits. If it rejects, each draft's probabilities are 1 at all the
#       drafts and 0 elsewhere. The logprobs are the processed ones' bits, in decimal.
"""


def listed(values):
    return [len(values), *values]


def make_edits(rng, z, kinds):
    """Edits that fall on the likeliest tokens, so that each changes the result."""
    likely = np.argsort(-z, kind="stable")[:12]
    mask = rng.integers(2**32, size=7) | (0b1010 if z.size < 32 else 0) if "mask" in kinds else []
    ids = rng.choice(likely, 9 if "bias" in kinds else 0)
    values = np.round(rng.normal(size=len(ids)) * 2, 3)
    history = rng.permutation([*rng.choice(likely, 20), *rng.integers(z.size, size=8), -1])
    penalties = [11, 1.3, 0.4, -0.7] if "penalties" in kinds else [0, 1, 0, 0]
    names = ["prompt_length", "repetition_penalty", "frequency_penalty", "presence_penalty"]
    options = {"bias": (ids, values), "history": history} | dict(zip(names, penalties, strict=True))
    return (
        mask,
        options,
        [*listed(mask), *listed(ids), *listed(values), *listed(history), *penalties],
    )


def node_masks(mask, size, nodes):
    if len(mask) == 0:
        return None
    return np.uint32([np.resize(np.roll(mask, -node), -(-size // 32)) for node in range(nodes)])


def verify_line(rng, name, z, mask, edits, noise, form):
    parents = [0, 0, 1, 2, 2] if form == "tree" else []
    drafts = np.full((1, len(parents) or 3), -1)
    logits = np.broadcast_to(z, (1, drafts.size + 1, z.size))
    masks = node_masks(mask, z.size, drafts.size + 1)
    options = edits | noise | {"allowed": None if masks is None else masks[None]}
    options |= {"parents": parents or None, "logprobs": 0, "logprobs_mode": "processed"}
    for draft in range(drafts.size):  # Most drafts are what the target draws there.
        result = lc.verify(logits, drafts, check=False, **options)
        there = result.tokens[result.nodes == (parents[draft] if parents else draft)]
        follows = there.size > 0 and there[0] >= 0 and rng.random() < 0.8
        drafts[0, draft] = there[0] if follows else rng.integers(z.size)
    if form == "rejection":
        options["draft_probs"] = np.zeros_like(logits[:, 1:])
        options["draft_probs"][..., drafts[0]] = 1
    result = lc.verify(logits, drafts, check=False, **options)
    size = result.accepted[0] + 1
    bits = result.logprobs.view(np.uint32)
    given = [*noise.values(), *listed(drafts[0]), *listed(parents), int(form == "rejection")]
    results = [x for field in (result.tokens, result.nodes, bits) for x in listed(field[0, :size])]
    return ["verify", name, *given, *results]


def main():
    rng, lines = np.random.default_rng(1), []
    filters = itertools.cycle(FILTERS[:7])
    orders = itertools.cycle(["transformers", "vllm", "sglang", "llama.cpp"])
    rows = make_rows(np.random.default_rng(0))
    for name in ["tiny", "equal", "normal", "peaked"]:
        for kinds in ["", "mask", "bias", "penalties", "mask bias penalties"]:
            z = rows[name]
            mask, edits, words = make_edits(rng, z, kinds)
            lines.append(["edits", name, *words])
            masks = node_masks(mask, z.size, 1)
            for _ in range(3 if kinds else 0):
                noise = settings(rng, next(filters), next(orders), wide=False)
                allowed = None if masks is None else masks[0]
                lines.append(sample_line(name, z, noise, allowed=allowed, **edits))
            for form in ["chain", "tree", "rejection"]:
                noise = settings(rng, next(filters), next(orders), wide=True)
                lines.append(verify_line(rng, name, z, mask, edits, noise, form))
    text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    (Path(__file__).parents[2] / "python/lotcast/data/edits.txt").write_text(HEADER + text)


if __name__ == "__main__":
    main()
