"""The logits processor that draws, in one run of transformers' sampling loop."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, TypeVar, cast

import torch
import transformers
from torch import Tensor

from .. import _core, kept, sample
from .._device import open_device
from ._noise import Noise

Call = TypeVar("Call")

# The processors that lotcast replaces, from the last that transformers applies to the first, with
# our option and their attribute.
_REPLACED = [
    (transformers.MinPLogitsWarper, "min_p", "min_p"),
    (transformers.TopPLogitsWarper, "top_p", "top_p"),
    (transformers.TopKLogitsWarper, "top_k", "top_k"),
    (transformers.TemperatureLogitsWarper, "temperature", "temperature"),
    (transformers.RepetitionPenaltyLogitsProcessor, "repetition_penalty", "penalty"),
]


def _never_compiled(call: Call) -> Call:
    """For `torch.compile(model.generate)`, which could not follow a tensor's change of class."""
    return cast(Call, cast(Any, torch.compiler).disable(call))


class _Drawn(Tensor):
    """Scores that answer the loop's argmax with the draw, and are a plain tensor from then on."""

    tokens: Tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.argmax:
            return _take_tokens(args[0])
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


@_never_compiled
def _take_tokens(scores: Tensor) -> Any:
    scores.__class__ = Tensor
    return vars(scores).pop("tokens")


class Drawer:
    """Replaces a list of logits processors. lotcast does the work of the last ones, and draws."""

    def __init__(self, processors: Any, config: Any, noise: Noise) -> None:
        self.before = transformers.LogitsProcessorList(processors)
        self.replaced: list[Any] = []
        self.options: dict[str, Any] = {}
        if self.before and type(self.before[-1]) is transformers.LogitNormalization:
            self.replaced.append(self.before.pop())
        for kind, option, attribute in _REPLACED:
            last = self.before[-1] if self.before else None
            # Greedy search has filters only if the caller passed them, and they stay its own.
            wanted = config.do_sample or option == "repetition_penalty"
            if wanted and type(last) is kind and _is_plain(last):
                self.options[option] = getattr(last, attribute)
                self.replaced.insert(0, self.before.pop())
        self.greedy = not config.do_sample
        if self.greedy:
            self.options["temperature"] = 0
        self.records_scores = config.output_scores and config.return_dict_in_generate
        self.noise = noise
        self.last: Tensor | None = None

    @_never_compiled
    def check_taken(self) -> None:
        """A loop that picked its token in some other way would silently decode greedily."""
        if isinstance(self.last, _Drawn):
            raise RuntimeError("generate: its loop did not take the token that lotcast drew")

    @_never_compiled
    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:
        self.check_taken()
        scores = self.before(ids, scores)
        logits = _reachable(scores)
        options = dict(self.options)
        if "repetition_penalty" in options:
            options["history"] = self._history(ids.to(logits.device), logits.shape[1])
        draw = sample(logits, check=False, **options, **self.noise.at(ids))
        if draw.status.any():
            if not self.greedy:
                _core.check(draw.status.cpu(), "generate")
            # Greedy search takes the argmax even of a row with no token left, such as an ended one.
            return self._processed(ids, scores, options)
        # Unless the loop records the scores, nothing reads them.
        scores = self._processed(ids, scores, options) if self.records_scores else scores
        self.last = drawn = scores.as_subclass(_Drawn)
        drawn.tokens = draw.tokens.to(scores.device, torch.int64)
        return drawn

    def _history(self, ids: Tensor, vocab_size: int) -> Tensor:
        """The ids that transformers penalises: not the padding, nor ids past the logits' width."""
        ignored = getattr(self.replaced[0], "prompt_ignore_length", None)
        start = torch.as_tensor(0 if ignored is None else ignored, device=ids.device)
        skipped = torch.arange(ids.shape[1], device=ids.device) < start.reshape(-1, 1)
        return ids.masked_fill(skipped | (ids >= vocab_size), -1)

    def _processed(self, ids: Tensor, scores: Tensor, options: dict[str, Any]) -> Tensor:
        """What the replaced processors would give, with the set that lotcast drew from."""
        if any(hasattr(processor, "filter_value") for processor in self.replaced):
            words = kept(_reachable(scores), **options).to(scores.device)
            bits = words[:, :, None] >> torch.arange(32, dtype=words.dtype, device=words.device) & 1
            scores = scores.masked_fill(bits.flatten(1)[:, : scores.shape[1]] == 0, -torch.inf)
        for processor in self.replaced:
            if not hasattr(processor, "filter_value"):
                scores = processor(ids, scores)
        return scores


def _reachable(scores: Tensor) -> Tensor:
    """The scores on their GPU if lotcast can use it, or else on the host. Both draw alike."""
    return scores if scores.is_cuda and _has_gpu(scores.device.index) else scores.cpu()


@functools.cache
def _has_gpu(index: int) -> bool:
    with contextlib.suppress(RuntimeError), open_device("cuda", index=index, allow_fallback=False):
        return torch.version.cuda is not None and hasattr(Tensor, "__dlpack_c_exchange_api__")
    return False


def _is_plain(processor: Any) -> bool:
    """Whether a processor has only the settings that a GenerationConfig can give it."""
    removes: bool = getattr(processor, "filter_value", -torch.inf) == -torch.inf
    return removes and getattr(processor, "min_tokens_to_keep", 1) == 1
