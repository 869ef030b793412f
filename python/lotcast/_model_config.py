"""Finds a sampler's sizes in the configuration of a model, or of another sampler."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_DECODERS = ("decoder", "generator", "text_config", "llm_config")


def _field(config: Any, name: str) -> Any:
    return config.get(name) if isinstance(config, Mapping) else getattr(config, name, None)


def _vocab_size(config: Any) -> Any:
    """The output vocabulary's size. A translation model may have another for its input."""
    shares = _field(config, "share_encoder_decoder_embeddings")
    own = None if shares else _field(config, "decoder_vocab_size")
    return own or _field(config, "tgt_vocab_size") or _field(config, "vocab_size")


def sampler_sizes(config: Any) -> dict[str, Any]:
    """The sizes that `config` gives, as keyword arguments for `Sampler`."""
    for text in (config, *(_field(config, name) for name in _DECODERS)):
        valid, padded = _vocab_size(text), _field(text, "padded_vocab_size")
        if valid or padded:
            return {
                "vocab_size": padded or valid,
                "valid_vocab_size": _field(text, "valid_vocab_size") or valid,
            } | {name: _field(config, name) for name in ("max_batch_size", "max_top_k")}
    raise ValueError(
        "Sampler.from_config: config must have a vocab_size or a padded_vocab_size, but has neither"
    )
