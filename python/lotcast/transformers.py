"""Makes a transformers model's `generate` draw with lotcast: `enable(model)`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import transformers
from torch import Tensor

from ._device import open_device
from ._sampling import kept, sample

Model = TypeVar("Model")

# The processors that lotcast replaces, from the last that transformers applies to the first, with
# our option and their attribute.
_REPLACED = [
    (transformers.MinPLogitsWarper, "min_p", "min_p"),
    (transformers.TopPLogitsWarper, "top_p", "top_p"),
    (transformers.TopKLogitsWarper, "top_k", "top_k"),
    (transformers.TemperatureLogitsWarper, "temperature", "temperature"),
    (transformers.RepetitionPenaltyLogitsProcessor, "repetition_penalty", "penalty"),
]


def enable(model: Model) -> Model:
    """From now on `model.generate` draws with lotcast, and also takes `seed=`.

    The seed is one integer, or one per prompt. Beam search and assisted decoding do not draw one
    token a step, and stay transformers' own.
    """
    vars(model)["generate"] = functools.partial(_generate, model)
    vars(model)["_get_logits_processor"] = functools.partial(_build_processors, model)
    return model


def disable(model: Model) -> Model:
    """Undo `enable`."""
    vars(model).pop("generate", None)
    vars(model).pop("_get_logits_processor", None)
    return model


class _Drawer:
    """The last logits processor. It draws, and hands `generate` scores whose argmax is the draw."""

    def __init__(self, seed: int | Sequence[int] | None, assistant: Any) -> None:
        self.seed = seed
        self.assistant = assistant
        self.options: dict[str, Any] = {}
        self.replaced: list[Any] = []
        self.pending: tuple[Tensor, Tensor] | None = None

    def take_over(self, processors: list[Any], config: Any, prompt_mask: Tensor | None) -> None:
        """Move the trailing processors that lotcast can do out of the list, and end it."""
        self.renormalize = bool(processors) and (
            type(processors[-1]) is transformers.LogitNormalization
        )
        if self.renormalize:
            processors.pop()
        for kind, option, attribute in _REPLACED:
            last = processors[-1] if processors else None
            if type(last) is kind and _is_plain(last):
                self.options[option] = getattr(last, attribute)
                self.replaced.insert(0, processors.pop())
        if not config.do_sample:
            self.options["temperature"] = 0
        self.reports_scores = config.output_scores and config.return_dict_in_generate
        self.copies = config.num_return_sequences or 1
        # Positions leave out padding, so that a prompt's text does not depend on its batch.
        self.prompt_lengths = None if prompt_mask is None else prompt_mask.sum(-1).long().cpu()
        self.steps = 0
        config.do_sample = False  # This call's own copy.
        processors.append(self)

    def _noise(self, ids: Tensor) -> dict[str, Any]:
        if self.seed is None:
            return {}
        lengths = self.prompt_lengths
        position = ids.shape[1] if lengths is None else lengths + self.steps
        if not isinstance(self.seed, list):
            return {"seed": self.seed, "position": position}
        return {
            "seed": [seed for seed in self.seed for _ in range(self.copies)],
            "stream": list(range(self.copies)) * len(self.seed),
            "position": position,
        }

    def _history(self, ids: Tensor, vocab_size: int) -> Tensor:
        """The ids that transformers penalises: not the padding, nor those that only embed."""
        ignored = getattr(self.replaced[0], "prompt_ignore_length", None)
        start = torch.as_tensor(0 if ignored is None else ignored, device=ids.device)
        skipped = torch.arange(ids.shape[1], device=ids.device) < start.reshape(-1, 1)
        return ids.masked_fill(skipped | (ids >= vocab_size), -1)

    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:
        logits = _reachable(scores)
        options = dict(self.options)
        if "repetition_penalty" in options:
            options["history"] = self._history(ids.to(logits.device), logits.shape[1])
        draw = sample(logits, **options, **self._noise(ids))
        draw.check()
        self.steps += 1
        choice = torch.zeros_like(scores).scatter_(1, draw.tokens.to(ids)[:, None], 1.0)
        if self.reports_scores:
            self.pending = choice, self._scores(ids, scores, options)
        return choice

    def _scores(self, ids: Tensor, scores: Tensor, options: dict[str, Any]) -> Tensor:
        """What transformers would report, over the set that lotcast drew from."""
        reported = scores.clone()
        for processor in self.replaced:
            if not hasattr(processor, "filter_value"):
                reported = processor(ids, reported)
        if options.get("temperature") != 0:
            words = kept(_reachable(scores), **options).to(scores.device)
            token = torch.arange(scores.shape[1], device=scores.device)
            reported[(words[:, token // 32] >> token % 32) & 1 == 0] = -torch.inf
        return reported.log_softmax(-1) if self.renormalize else reported

    def restore_scores(self, ids: Tensor, *_: Any, **__: Any) -> Tensor:
        """A stopping criterion that never stops. Once the argmax is taken, it puts the real scores
        into the tensor that `generate` has recorded."""
        if self.pending is not None:
            self.pending[0].copy_(self.pending[1])
            self.pending = None
        return torch.zeros(ids.shape[0], dtype=torch.bool, device=ids.device)


def _reachable(scores: Tensor) -> Tensor:
    """Where they are if lotcast runs there, and otherwise on the host, which has the same bits."""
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


def _generate(model: Any, *arguments: Any, seed: Any = None, **keywords: Any) -> Any:
    positional = ("inputs", "generation_config", "logits_processor", "stopping_criteria")
    keywords.update(zip(positional, arguments, strict=len(arguments) > len(positional)))
    seed = seed.tolist() if hasattr(seed, "tolist") else seed
    drawer = _Drawer(
        list(seed) if isinstance(seed, tuple) else seed, keywords.get("assistant_model")
    )
    if keywords.get("custom_generate") is None:
        keywords["logits_processor"] = transformers.LogitsProcessorList(
            [*(keywords.get("logits_processor") or []), drawer]
        )
        keywords["stopping_criteria"] = transformers.StoppingCriteriaList(
            [drawer.restore_scores, *(keywords.get("stopping_criteria") or [])]
        )
    elif seed is not None:
        raise ValueError("generate: seed is for sampling and greedy search, not custom_generate")
    return type(model).generate(model, **keywords)


def _build_processors(model: Any, generation_config: Any, **keywords: Any) -> Any:
    processors = type(model)._get_logits_processor(model, generation_config, **keywords)
    drawer = next((p for p in processors if isinstance(p, _Drawer)), None)
    if drawer is None:
        return processors
    processors.remove(drawer)
    mode = generation_config.get_generation_mode(drawer.assistant).value
    if mode in ("sample", "greedy_search"):
        mask = (keywords.get("model_kwargs") or {}).get("attention_mask")
        pads_prompt = mask is not None and mask.ndim == 2 and not model.config.is_encoder_decoder
        drawer.take_over(processors, generation_config, mask if pads_prompt else None)
    elif drawer.seed is not None:
        raise ValueError(f"generate: seed is for sampling and greedy search, not {mode}")
    return processors
