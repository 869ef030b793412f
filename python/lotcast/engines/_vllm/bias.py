"""A request's logit_bias, bad words and minimum length, as entries of one bias."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_FOREVER = 2**62
_ANY = -1  # In a prefix, it matches every token.


class Entry(NamedTuple):
    token: int
    amount: float = -math.inf
    until: int = _FOREVER  # It applies at positions below this,
    prefix: Sequence[int] = ()  # where the output so far ends with these tokens.


def entries_of(params: Any, prompt_length: int, vocab_size: int) -> list[Entry]:
    entries = [Entry(token, amount) for token, amount in (params.logit_bias or {}).items()]
    entries += [Entry(word[-1], prefix=word[:-1]) for word in params.bad_words_token_ids or ()]
    if params.min_tokens > 0:
        until = prompt_length + params.min_tokens
        entries += [Entry(token, until=until) for token in params.all_stop_token_ids]
    # A tokenizer may know tokens that the model has no logit for.
    return [entry for entry in entries if 0 <= entry.token < vocab_size]


class Bias:
    """The entries of a batch's rows, padded and on the device."""

    def __init__(self, rows: Sequence[list[Entry]], upload: Callable[[Any], Tensor]) -> None:
        shape = len(rows), max(map(len, rows))
        self.reach = max(len(entry.prefix) for row in rows for entry in row)
        tokens, amounts = np.full(shape, -1), np.zeros(shape, np.float32)
        until, prefixes = np.full(shape, _FOREVER), np.full((*shape, self.reach), _ANY)
        for index, row in enumerate(rows):
            for column, entry in enumerate(row):
                at = index, column
                tokens[at], amounts[at], until[at] = entry.token, entry.amount, entry.until
                prefixes[at][self.reach - len(entry.prefix) :] = entry.prefix
        self.tokens, self.amounts = upload(tokens), upload(amounts)
        self.until = upload(until)[:, None] if (until < _FOREVER).any() else None
        self.prefixes = upload(prefixes)[:, None]

    def at(self, position: Tensor, tail: Callable[[int], Tensor], drafts: Tensor | None) -> Any:
        """The `bias` of a step, with a list for each node if there are drafts.

        `tail(n)` is each row's last n output tokens, with -1 before the output's start.
        """
        if self.until is None and self.reach == 0:
            return self.tokens, self.amounts
        nodes = 1 if drafts is None else drafts.shape[1] + 1
        tokens = self.tokens[:, None].expand(-1, nodes, -1)
        if self.until is not None:
            positions = position[:, None] + torch.arange(nodes, device=position.device)
            tokens = tokens.where(positions[..., None] < self.until, -1)
        if self.reach > 0:
            text = tail(self.reach) if drafts is None else torch.cat([tail(self.reach), drafts], 1)
            ends = text.unfold(1, self.reach, 1)[:, :, None]
            tokens = tokens.where(((ends == self.prefixes) | (self.prefixes == _ANY)).all(-1), -1)
        if drafts is None:
            return tokens[:, 0], self.amounts
        return tokens, self.amounts[:, None].expand_as(tokens)
