"""vLLM's SamplingParams, as lotcast's options for the requests that share a step."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ..._options import OPTIONS
from .bias import Bias, Entry, entries_of

_FILTERS = ("temperature", "top_k", "top_p", "min_p")
_PENALTIES = ("repetition_penalty", "frequency_penalty", "presence_penalty")
_INTEGERS = ("top_k", "seed", "prompt_length", "logprobs")
_NUMBERS = np.dtype(
    [(name, np.int64) for name in _INTEGERS]
    + [(name, np.float32) for name in (*_FILTERS, *_PENALTIES) if name not in _INTEGERS],
    align=True,
)
_FLOAT32 = np.finfo(np.float32)


@dataclasses.dataclass
class Extras:
    """What few requests have."""

    allowed: Any = None  # A packed mask.
    entries: list[Entry] = dataclasses.field(default_factory=list)
    named: Sequence[int] = ()  # Ids whose logprobs are reported in place of the top tokens'.
    traced: bool = False  # Its tokens are dictated.
    inexpressible: str | None = None  # Why vLLM must edit its logits.


class Requests:
    """The request in each of the runner's slots."""

    def __init__(self, slots: int, vocab_size: int, upload: Callable[[Any], Tensor]) -> None:
        self.vocab_size, self.upload = vocab_size, upload
        # vLLM also samples from empty slots, to warm up.
        self.numbers = np.zeros(slots, _NUMBERS)
        for name in (*_FILTERS, *_PENALTIES, "logprobs"):
            self.numbers[name] = OPTIONS[name].default
        self.extras: dict[int, Extras] = {}
        self._last: Batch | None = None

    def add(self, slot: int, params: Any, seed: int, prompt_length: int) -> None:
        self._last = None
        row = self.numbers[slot]
        for name in (*_FILTERS, *_PENALTIES):
            row[name] = min(getattr(params, name), self._most(name))
        row["top_k"] = max(row["top_k"], 0)
        row["repetition_penalty"] = max(row["repetition_penalty"], _FLOAT32.tiny)
        row["seed"], row["prompt_length"] = seed, prompt_length
        named = params.logprob_token_ids or ()
        top = {None: 0 if named else -1, -1: self.vocab_size}.get(params.logprobs, params.logprobs)
        row["logprobs"] = min(top, self.vocab_size)

        extras = Extras(
            self._packed(params.allowed_token_ids) if params.allowed_token_ids else None,
            entries_of(params, prompt_length, self.vocab_size),
            named,
            params.trace_decode_token_ids is not None,
        )
        if params.thinking_token_budget is not None:
            extras.inexpressible = "thinking_token_budget"
        elif params.min_tokens > 0 and params.structured_outputs is not None:
            extras.inexpressible = "both min_tokens and a grammar"
        self.extras.pop(slot, None)
        if extras.allowed is not None or any(vars(extras).values()):
            self.extras[slot] = extras

    def note_prompt(self, slot: int, ids: Sequence[int]) -> None:
        """A multimodal prompt may hold ids past the vocabulary, which a history must not."""
        if _is_penalised(self.numbers[slot]) and max(ids, default=0) >= self.vocab_size:
            self._last = None
            self.extras.setdefault(slot, Extras()).inexpressible = "ids past the vocabulary"

    def batch(self, slots: Any) -> Batch:
        """The options of the requests in these slots. Most steps have the last step's."""
        if self._last is None or self._last.key != slots.tobytes():
            self._last = Batch(self, slots)
        return self._last

    def _most(self, name: str) -> float:
        return self.vocab_size if name == "top_k" else float(_FLOAT32.max)

    def _packed(self, ids: Sequence[int]) -> Any:
        allowed = np.zeros(-(-self.vocab_size // 32) * 32, bool)
        allowed[[token for token in ids if token < self.vocab_size]] = True
        return np.packbits(allowed, bitorder="little").view(np.int32)


def _is_penalised(numbers: Any) -> bool:
    return any((numbers[name] != OPTIONS[name].default).any() for name in _PENALTIES)


class Batch:
    """All of a step's options that stay the same from one step to the next."""

    def __init__(self, requests: Requests, slots: Any) -> None:
        self.key = slots.tobytes()
        self._upload, self._vocab_size = requests.upload, requests.vocab_size
        self._numbers = numbers = requests.numbers[slots]
        self._extras = extras = [requests.extras.get(slot) for slot in slots.tolist()]
        some = [one for one in extras if one is not None]

        # An array of seeds, even of equal ones, keeps each row's noise apart from its index.
        self.seeds = self._upload(numbers["seed"].copy())
        # The library sizes its work from top_k and logprobs, so it must be able to read those.
        self.filters = {name: self._column(name, name == "top_k") for name in _FILTERS}
        self.logprobs = self._column("logprobs", on_host=True)
        self.top = int(numbers["logprobs"].max())
        self.greedy = numbers["temperature"] == 0

        self.penalties: dict[str, Any] = {}
        if _is_penalised(numbers):
            self.penalties = {name: self._column(name) for name in _PENALTIES}
            self.prompt_lengths = self._column("prompt_length")
        self.allowed = None
        if masks := [one.allowed for one in some if one.allowed is not None]:
            everything = np.full_like(masks[0], -1)
            rows = [everything if not one or one.allowed is None else one.allowed for one in extras]
            self.allowed = self._upload(np.stack(rows))
        self.bias = None
        if any(one.entries for one in some):
            self.bias = Bias([one.entries if one else [] for one in extras], self._upload)

        self.named_width = max((len(one.named) for one in some), default=0)
        self.traced = any(one.traced for one in some)
        self.inexpressible = next((one.inexpressible for one in some if one.inexpressible), None)

    @property
    def has_edits(self) -> bool:
        return bool(self.penalties) or self.allowed is not None or self.bias is not None

    @property
    def most_kept(self) -> int:
        top_k = self._numbers["top_k"]
        return int(top_k.max()) if top_k.all() else self._vocab_size

    @functools.cached_property
    def scoring(self) -> dict[str, Tensor]:
        """The filters behind processed logprobs. vLLM reports a greedy row's at temperature 1."""
        columns = {name: self._numbers[name].copy() for name in _FILTERS}
        columns["temperature"][self.greedy] = 1
        return {name: self._upload(column) for name, column in columns.items()}

    @functools.cached_property
    def named(self) -> Tensor:
        """Each row's logprob_token_ids, padded with -1 to the width of the step's report."""
        ids = np.full((len(self._extras), max(self.top, self.named_width)), -1)
        for row, one in zip(ids, self._extras, strict=True):
            if one is not None:
                row[: len(one.named)] = one.named
        return self._upload(ids)

    def _column(self, name: str, on_host: bool = False) -> Any:
        """One number if all the rows agree, since that needs no copy to the device."""
        column = self._numbers[name].copy()
        if (column == column[0]).all():
            return column[0].item()
        return column if on_host else self._upload(column)
