"""What users would run without lotcast, on one row of shape [1, V]."""

from collections.abc import Callable
from typing import Any

import torch
import transformers as hf
from torch import Tensor

Call = Callable[[Tensor], Any]
BLOCK = 64


def invert(p: Tensor) -> Tensor:
    cdf = p.cumsum(-1)
    return torch.searchsorted(cdf, torch.rand(1, 1) * cdf[:, -1:]).clamp_max(p.shape[1] - 1)


def nucleus(values: Tensor, ids: Tensor, share: float) -> Tensor:
    p = values.softmax(-1)
    return ids.gather(1, invert(p * (p.cumsum(-1) - p < share)))


def above_min_p(z: Tensor) -> Tensor:
    p = z.softmax(-1)
    return invert(p * (p >= 0.05 * p.amax()))


IDIOMATIC: dict[str, Call] = {
    "greedy": lambda z: z.argmax(-1),
    "top_k": lambda z: nucleus(*z.topk(50), 0.95),
    "temperature": lambda z: invert((z / 0.8).softmax(-1)),
    "min_p": above_min_p,
    "top_p": lambda z: nucleus(*z.sort(descending=True), 0.9),
    "from_probs": invert,
}


def blocks(z: Tensor, width: int = BLOCK) -> Tensor:
    """Whole blocks only. Dropping a ragged end flatters these peers a little."""
    return z[0, : z.shape[1] // width * width].view(-1, width)


def invert_by_blocks(p: Tensor) -> Tensor:
    rows = blocks(p, 256)
    block = int(invert(rows.sum(1)[None]))
    return block * 256 + invert(rows[block][None])


def greedy_by_blocks(z: Tensor) -> int:
    rows = blocks(z, 256)
    block = int(rows.amax(1).argmax())
    return block * 256 + int(rows[block].argmax())


def top_k_by_blocks(z: Tensor) -> Tensor:
    rows = blocks(z)
    best = rows.amax(1).topk(50, sorted=False).indices
    at = nucleus(*rows[best].view(1, -1).topk(50), 0.95)
    return best[at // BLOCK] * BLOCK + at % BLOCK


def min_p_by_blocks(z: Tensor) -> Tensor:
    rows = blocks(z)
    maxima = rows.amax(1)
    least = float(maxima.max()) - 2.9957
    near = (maxima >= least).nonzero()[:, 0]
    at = invert(torch.threshold(rows[near].view(1, -1), least, -torch.inf).softmax(-1))
    return near[at // BLOCK] * BLOCK + at % BLOCK


def top_p_by_rejection(z: Tensor) -> Tensor:
    p = z.softmax(-1)
    while True:
        token = invert_by_blocks(p)
        p = torch.threshold(p, float(p[0, token]), 0)
        if p.sum() < 0.9:
            return token


BY_BLOCKS: dict[str, Call] = {
    "greedy": greedy_by_blocks,
    "top_k": top_k_by_blocks,
    "temperature": lambda z: invert_by_blocks((z * 1.25).softmax(-1)),
    "min_p": min_p_by_blocks,
    "top_p": top_p_by_rejection,
    "from_probs": invert_by_blocks,
}


def transformers_calls(width: int) -> dict[str, Call]:
    """Its processors, then the softmax and multinomial that `generate` ends with."""
    history = torch.randint(width, (1, 1000))
    hidden = torch.rand(1, width) < 0.5
    bias = hf.SequenceBiasLogitsProcessor([[[t + 1], -2.0] for t in range(16)])
    top_k, top_p = hf.TopKLogitsWarper(50), hf.TopPLogitsWarper(0.9)

    def draw(*processors: Any) -> Call:
        chain = hf.LogitsProcessorList(processors)
        return lambda z: torch.multinomial(chain(history, z).softmax(-1), 1)

    def processed(z: Tensor) -> Tensor:
        logprobs = top_p(history, z).log_softmax(-1)
        return logprobs.gather(1, torch.multinomial(logprobs.exp(), 1))

    edited, plain = draw(bias, hf.RepetitionPenaltyLogitsProcessor(1.1), top_k), draw(top_k)
    return {
        "greedy": lambda z: z.argmax(-1),
        "top_k": draw(top_k, hf.TopPLogitsWarper(0.95)),
        "temperature": draw(hf.TemperatureLogitsWarper(0.8)),
        "min_p": draw(hf.MinPLogitsWarper(0.05)),
        "top_p": draw(top_p),
        "from_probs": lambda p: torch.multinomial(p, 1),
        "dense_mask": lambda z: edited(z.masked_fill(hidden, -torch.inf)),
        "sparse_mask": lambda z: edited(z.masked_fill(hidden, -torch.inf)),
        "logprobs": lambda z: (plain(z), z.log_softmax(-1).topk(5)),
        "score": lambda z: z.log_softmax(-1).gather(1, history[:, :1]),
        "probabilities": lambda z: top_p(history, z).softmax(-1),
        "kept": lambda z: top_p(history, z).isfinite(),
        "processed": processed,
    }
