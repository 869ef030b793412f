"""Under tensor parallelism, keeps vLLM from gathering the logits."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ... import Sampler


@contextlib.contextmanager
def _forwarding(layer: Any, forward: Any) -> Iterator[None]:
    layer.forward = forward
    try:
        yield
    finally:
        del layer.forward


def _head_of(layer: Any, compute_logits: Any, hidden: Tensor) -> Any:
    """The model's output head, if its logits are exactly what its LogitsProcessor returns.

    A model that goes on to work on them needs whole rows. To find out, this has the layer return
    something that is no tensor, and sees whether that comes back.
    """
    heads: list[Any] = []
    marker = object()

    def forward(lm_head: Any, *_: Any, **__: Any) -> object:
        heads.append(lm_head)
        return marker

    with _forwarding(layer, forward), contextlib.suppress(Exception):
        if compute_logits(hidden) is marker and len(heads) == 1:
            return heads[0]
    return None


class Shards:
    """How this rank samples from its own columns."""

    def __init__(self, layer: Any, head: Any, group: Any, rank: int, hidden: Tensor) -> None:
        width = head.num_embeddings_per_partition
        self.layer = layer
        self.sampler = Sampler(width * head.tp_size, valid_vocab_size=layer.org_vocab_size)
        self.options: dict[str, Any] = {"group": group, "vocab_offset": width * rank}
        # A few requests need whole rows after all. On a GPU, only a Sampler's first such call waits
        # to learn the shards' widths, so that call is made now.
        row = hidden.new_zeros((1, width), dtype=torch.float32)
        self.sampler.sample(
            row, top_k=layer.org_vocab_size - 1, top_p=0.5, entropy=0, **self.options
        )

    @classmethod
    def find(cls, runner: Any, kind: Any, group: Any, hidden: Tensor) -> Shards | None:
        """`kind` is vLLM's LogitsProcessor. Every rank of the group must call this."""
        state = runner.model_state
        compute = getattr(state, "compute_sample_logits", runner.model.compute_logits)
        for layer in runner.get_model().modules():
            if layer.__class__ == kind and not layer.logits_as_input:
                head = _head_of(layer, compute, hidden)
                if head is not None and head.tp_size == group.size():
                    fits = head.num_added_embeddings == 0
                    fits = fits and layer.org_vocab_size == runner.req_states.vocab_size
                    return cls(layer, head, group, group.rank(), hidden) if fits else None
        return None

    def ungathered(self) -> contextlib.AbstractContextManager[None]:
        """While this is open, the model computes only this rank's columns."""
        return _forwarding(self.layer, functools.partial(self.layer.forward, skip_gather=True))
