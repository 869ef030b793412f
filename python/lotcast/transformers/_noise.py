"""Each row's seed, stream and position in one run of transformers' sampling loop."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


class Segments:
    """Whisper decodes a recording in segments, and may retry each at higher temperatures.

    Recordings leave the batch as they finish. Every attempt needs noise of its own, which must not
    depend on the other recordings.
    """

    def __init__(self, arguments: dict[str, Any], copies: int) -> None:
        self.features = arguments["segment_input"]
        self.rows = list(arguments["batch_idx_map"])
        self.starts = [int(arguments["seek"][row]) for row in self.rows]
        self.temperatures = list(arguments["temperatures"])
        self.batch_size = len(arguments["seek"])
        self.copies = copies

    def __deepcopy__(self, _: object) -> Segments:
        return self

    def locate(self, features: Tensor, temperature: float) -> tuple[list[int], list[int]]:
        """For the segments in one attempt: their rows in the caller's batch, and their offsets."""
        attempt = self.temperatures.index(temperature) if temperature in self.temperatures else 0
        left = iter(range(len(self.rows)))
        found = [next((i for i in left if self.features[i].equal(row)), 0) for row in features]
        offsets = [self.starts[i] << 28 | attempt << 20 for i in found]
        return [self.rows[i] for i in found], offsets


class Noise:
    def __init__(self, model: Any, config: Any, ids: Tensor, inputs: dict[str, Any]) -> None:
        self.options: dict[str, Any] = {}
        seed = getattr(config, "seed", None)
        if seed is None or not config.do_sample:
            return
        rows, size, copies = list(range(len(ids))), len(ids), config.num_return_sequences or 1
        self.offsets = _prompt_offsets(model, config, ids, inputs)
        if hasattr(config, "lotcast_rows"):
            rows, offsets = config.lotcast_rows
            self.offsets = torch.tensor(offsets)
            size, copies = config.lotcast_segments.batch_size, config.lotcast_segments.copies
        if not isinstance(seed, list | tuple):
            self.options = {"seed": seed, "stream": rows}
            return
        if len(seed) * copies != size:
            raise ValueError(
                f"generate: seed must be one integer, or one for each of {size // copies} prompts, "
                f"but has {len(seed)}"
            )
        seeds, streams = [seed[row // copies] for row in rows], [row % copies for row in rows]
        self.options = {"seed": seeds, "stream": streams}

    def at(self, ids: Tensor) -> dict[str, Any]:
        """The options that draw the token after `ids`."""
        return self.options and self.options | {"position": self.offsets + ids.shape[1]}


def _prompt_offsets(model: Any, config: Any, ids: Tensor, inputs: dict[str, Any]) -> Tensor:
    """A position counts the whole prompt, even if it is embedded or cached, and no padding."""
    mask, embeds = inputs.get("attention_mask"), inputs.get("inputs_embeds")
    if model.config.is_encoder_decoder:
        return torch.tensor(0)
    if isinstance(mask, Tensor) and mask.ndim == 2 and len(mask) == len(ids):
        return mask.sum(-1).long().cpu() - ids.shape[1]
    # `generate` drops a mask that is all ones, and keeps its length.
    length = getattr(config, "_mask_length", None) or (ids if embeds is None else embeds).shape[1]
    return torch.tensor(length - ids.shape[1])
