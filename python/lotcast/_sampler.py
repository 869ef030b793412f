"""The sampling calls, with working memory of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _core
from ._calls import Calls
from ._device import Device
from ._draw import Array
from ._model_config import sampler_sizes


class Sampler(Calls):
    """The sampling calls, with fixed limits and working memory of their own.

    It has no sampling state: equal calls give equal results. `vocab_size` is the width of the
    logits, with any padding. A batch or a k past its maximum is an error. Memory is taken on first
    use, or is the caller's `buffer` of `buffer_bytes` bytes. Calls from several threads take turns.

    >>> sampler = lotcast.Sampler(4, valid_vocab_size=3)
    >>> sampler.sample([[0.0, 2.0, 1.0, 9.0]], temperature=0).tokens.tolist()
    [1]
    """

    _native: _core.Sampler

    def __init__(
        self,
        vocab_size: int,
        *,
        valid_vocab_size: int | None = None,
        max_batch_size: int | None = None,
        max_top_k: int | None = None,
        device: Device | None = None,
        buffer: Array = None,
    ) -> None:
        self._device = device
        self._sizes = (vocab_size, valid_vocab_size, max_batch_size, max_top_k)
        self._buffer = None if buffer is None else _writable_bytes(buffer)
        self._open()

    def _open(self) -> None:
        memory = (0, 0) if self._buffer is None else (self._buffer.ctypes.data, self._buffer.size)
        self._native = _core.Sampler(self._config(), *memory)

    def __getstate__(self) -> dict[str, Any]:
        """A copy works in memory of its own, as large as any `buffer`."""
        size = None if self._buffer is None else self._buffer.size
        return vars(self) | {"_native": None, "_buffer": size}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._buffer = state["_buffer"] and np.empty(state["_buffer"], np.uint8)
        self._open()

    @classmethod
    def from_config(cls, config: Any, **settings: Any) -> Sampler:
        """Take the sizes from a model's config, an object or a dict. `settings` override them.

        The width is its `padded_vocab_size` if it has one, and its decoder's `vocab_size` is how
        many tokens exist. `valid_vocab_size`, `max_batch_size` and `max_top_k` are read too.
        """
        return cls(**sampler_sizes(config) | settings)

    def _config(self) -> _core.SamplerConfig:
        return _core.SamplerConfig(*self._sizes, self._device)

    @property
    def vocab_size(self) -> int:
        return self._sizes[0]

    @property
    def valid_vocab_size(self) -> int:
        return self._sizes[1] or self._sizes[0]

    @property
    def buffer_bytes(self) -> int:
        """The size of a `buffer` that is enough for any call with this configuration."""
        return self._config().buffer_bytes()

    @property
    def held_bytes(self) -> int:
        """How much memory the sampler owns now."""
        return self._native.held_bytes()

    def release(self) -> None:
        """Free the buffers. The next call makes them again."""
        self._native.release()


def _writable_bytes(buffer: Array) -> Array:
    # Through a memoryview, which stops the owner from resizing the memory while we hold it.
    view = memoryview(buffer.numpy() if hasattr(buffer, "numpy") else buffer)
    if view.readonly or not view.c_contiguous or view.nbytes == 0:
        raise ValueError("Sampler: buffer must be writable, contiguous and not empty")
    return np.frombuffer(view, dtype=np.uint8)
