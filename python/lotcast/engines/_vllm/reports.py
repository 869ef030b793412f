"""Logprobs in vLLM's form: each row has its own token first, and then the top tokens."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import Draw, kept, score

# vLLM counts a token's ties in its rank, and a bad row must not stop the other requests.
CONVENTIONS: dict[str, Any] = {"rank_ties": "last", "check": False}


class Report(NamedTuple):
    """The first three fields of LogprobsTensors. Id 0 at -inf pads."""

    ids: Tensor
    values: Tensor
    ranks: Tensor

    @classmethod
    def of(cls, draw: Draw, vocab_size: int) -> Report:
        ids = torch.cat([draw.tokens[..., None], draw.top_tokens], -1).long().clamp_(min=0)
        values = torch.cat([draw.logprobs[..., None], draw.top_logprobs], -1)
        values.nan_to_num_(-torch.inf, neginf=-torch.inf)  # A bad row's NaN could not be sent.
        ranks = draw.ranks.long()
        return cls(ids, values, ranks.masked_fill_(ranks == 0, vocab_size))

    def with_named(self, named: Tensor, logits: Tensor, options: dict[str, Any]) -> Report:
        """Rows that name some ids get those in place of their top tokens."""
        padding = 0, named.shape[1] + 1 - self.ids.shape[1]
        ids = torch.nn.functional.pad(self.ids, padding)
        values = torch.nn.functional.pad(self.values, padding, value=-torch.inf)
        names = named[:, :1] >= 0
        ids[:, 1:] = named.clamp(min=0).where(names, ids[:, 1:])
        values[:, 1:] = score(logits, named, **options, **CONVENTIONS).where(names, values[:, 1:])
        return Report(ids, values, self.ranks)

    def as_logits(self, logits: Tensor, temperature: Tensor | None = None) -> Report:
        """For the modes that report logits. A token with no probability stays at -inf."""
        values = logits.gather(-1, self.ids).float()
        values = values if temperature is None else values / temperature[:, None]
        return self._replace(values=values.masked_fill_(self.values == -torch.inf, -torch.inf))


def scored(logits: Tensor, tokens: Tensor, top: int, options: dict[str, Any]) -> Report:
    draw = score(logits, tokens, logprobs=top, **options, **CONVENTIONS)
    return Report.of(draw, logits.shape[-1])


def finite_where_kept(logits: Tensor, filters: dict[str, Any]) -> Tensor:
    """0 for the tokens that the filters keep, and -inf for the rest."""
    words = kept(logits, check=False, **filters)
    bits = words[..., None] >> torch.arange(32, dtype=torch.int32, device=words.device) & 1
    logs: Tensor = bits.flatten(1)[:, : logits.shape[1]].log()
    return logs
