"""Makes a transformers model's `generate` draw with lotcast: `enable(model)`.

An enabled model's class becomes a subclass of its own, which overrides the sampling loop's entry.
`generate` is untouched, and the model holds nothing new, so it is copied and freed as before.
"""

from __future__ import annotations

import copy
import functools
import warnings
from typing import Any, TypeVar, cast

import transformers

from ._drawer import Drawer
from ._noise import Noise, Segments

__all__ = ["disable", "enable"]

Model = TypeVar("Model")


def enable(model: Model) -> Model:
    """From now on `model.generate` draws with lotcast, and also takes `seed=`.

    The seed is one integer, or one per prompt. `model` may wrap the one that generates, as PEFT's
    do. Beam search, assisted decoding and continuous batching stay transformers' own.
    """
    for part in _generators(model):
        if not hasattr(type(part), "_lotcast_class"):
            part.__class__ = _enabled_class(part.__class__)
    return model


def disable(model: Model) -> Model:
    """Undo `enable`."""
    for part in _generators(model):
        if enabled := getattr(type(part), "_lotcast_class", None):
            if type(part) is not enabled:
                raise TypeError("disable: another library changed the model's class after enable")
            part.__class__ = enabled.__base__
    return model


def _generators(model: Any) -> list[Any]:
    modules = model.modules() if hasattr(model, "modules") else []
    found = [part for part in modules if isinstance(part, transformers.GenerationMixin)]
    if not found:
        raise TypeError(
            "model must be a transformers model that can generate, or a torch module that holds "
            f"one, but is {type(model).__name__}; for a pipeline, pass its .model"
        )
    return found


@functools.cache
def _enabled_class(stock: type) -> type:
    overrides = {
        name: method
        for name, method in vars(_Overrides).items()
        if callable(method) and hasattr(stock, name)
    }
    # transformers saves a model under its class's name, and finds its source by its module.
    names = {name: getattr(stock, name) for name in ("__module__", "__qualname__", "__doc__")}
    enabled: Any = type(stock.__name__, (stock,), overrides | names)
    enabled._lotcast_class = enabled
    return cast(type, enabled)


def _stock(model: Any) -> Any:
    """The model, with the methods that it had before `enable`."""
    return super(model._lotcast_class, model)


def _new_enabled(stock: type) -> Any:
    return object.__new__(_enabled_class(stock))


def _refuse_seed(config: Any, where: str) -> None:
    if getattr(config, "seed", None) is not None and config.do_sample:
        raise ValueError(f"generate: seed is for sampling one token a step, not {where}")


def _bypass(config: Any, where: str) -> None:
    _refuse_seed(config, where)
    warnings.warn(f"{where} draws with transformers' own code, not lotcast", stacklevel=3)


class _Overrides:
    """Methods to copy into the subclass. As a second base, they would stop the change of class."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _new_enabled, (type(self).__base__,), *_stock(self).__reduce_ex__(2)[2:]

    def _prepare_generation_config(self, *arguments: Any, **keywords: Any) -> Any:
        """Moves `seed=` into this call's own copy of the configuration."""
        config, rest = _stock(self)._prepare_generation_config(*arguments, **keywords)
        seed = rest.pop("seed", getattr(config, "seed", None))
        if seed is not None:
            config.seed = seed.tolist() if hasattr(seed, "tolist") else seed
            config.lotcast_copies = config.num_return_sequences or 1  # Whisper resets its own.
        return config, rest

    def _sample(
        self,
        input_ids: Any,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **keywords: Any,
    ) -> Any:
        stock = _stock(self)._sample
        if stock.__func__ is not transformers.GenerationMixin._sample:
            _bypass(generation_config, f"the loop of {type(self).__name__}")
            return stock(
                input_ids, logits_processor, stopping_criteria, generation_config, **keywords
            )
        noise = Noise(self, generation_config, input_ids, keywords)
        drawer = Drawer(logits_processor, generation_config, noise)
        config = copy.copy(generation_config)
        config.do_sample = False  # The loop then asks the scores for their argmax.
        result = stock(input_ids, drawer, stopping_criteria, config, **keywords)
        drawer.check_taken()
        return result

    def generate_with_fallback(self, **keywords: Any) -> Any:
        """Whisper's pass over one segment of each recording that has any left."""
        if getattr(config := keywords["generation_config"], "seed", None) is not None:
            config.lotcast_segments = Segments(keywords, config.lotcast_copies)
        return _stock(self).generate_with_fallback(**keywords)

    def _get_logits_processor(
        self, generation_config: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        """This is the last step that sees which of Whisper's segments an attempt is for."""
        if segments := getattr(generation_config, "lotcast_segments", None):
            generation_config.lotcast_rows = segments.locate(
                keywords["encoder_input_ids"], generation_config.temperature
            )
        return _stock(self)._get_logits_processor(generation_config, *arguments, **keywords)

    def _validate_generation_mode(self, mode: Any, config: Any, *arguments: Any) -> None:
        if mode.value not in ("sample", "greedy_search"):
            _refuse_seed(config, mode.value)
        _stock(self)._validate_generation_mode(mode, config, *arguments)

    def _extract_generation_mode_kwargs(self, custom: Any, given: Any, *arguments: Any) -> Any:
        extracted = _stock(self)._extract_generation_mode_kwargs(custom, given, *arguments)
        if custom is not None and given.get("seed") is not None:
            raise ValueError("generate: seed is for transformers' own loop, not custom_generate")
        return extracted

    def generate_batch(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords.get("seed") is not None:
            raise ValueError("generate_batch: continuous batching takes no seed")
        return _stock(self).generate_batch(*arguments, **keywords)

    def init_continuous_batching(
        self, generation_config: Any = None, *arguments: Any, **keywords: Any
    ) -> Any:
        _bypass(generation_config or vars(self)["generation_config"], "continuous batching")
        return _stock(self).init_continuous_batching(generation_config, *arguments, **keywords)
