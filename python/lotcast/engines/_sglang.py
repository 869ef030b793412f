"""lotcast as SGLang's sampler. SGLang applies grammars, bias and penalties before it."""

from __future__ import annotations

import logging
from typing import Any

import torch
from torch import Tensor

from .. import Draw, probabilities, sample, score
from ._host import Host

# SGLang logs a plug-in's Exception, and then carries on without it.
HOST = Host("SGLang", "1.0.1", logging.getLogger("lotcast"), SystemExit)
HOST.logger.setLevel(logging.WARNING)  # SGLang's Python API would show only errors.
_SAMPLER = "sglang.srt.layers.sampler:"
_FORWARD = """logits_output sampling_info return_logprob top_logprobs_nums token_ids_logprobs
    positions logprob_logits"""
_INFO = """temperatures top_ks top_ps min_ps sampling_seeds facts sampling_mask_batch_indices
    sampling_support_logprobs_capture_indices"""
_LOWEST = torch.finfo(torch.float32).min  # SGLang reports it in place of -inf, which JSON lacks.


def install() -> None:
    """Takes the name of each built-in back end, since some modes overwrite the user's choice."""
    HOST.find(_SAMPLER + "Sampler.forward", *_FORWARD.split())
    HOST.find("sglang.srt.sampling.sampling_batch_info:SamplingBatchInfo", *_INFO.split())
    for name in ("_sync_token_ids_across_tp", "_build_sampling_mask_output"):
        HOST.find(f"{_SAMPLER}Sampler.{name}")
    register = HOST.find(_SAMPLER + "register_sampler_backend")
    sampler = type("LotcastSampler", (Sampler, HOST.find(_SAMPLER + "Sampler")), {})
    for name in HOST.find(_SAMPLER + "BUILT_IN_SAMPLING_BACKENDS"):
        register(name, sampler)


class Sampler:
    """Comes before SGLang's Sampler among a class's bases."""

    def __init__(self: Any) -> None:
        super().__init__()
        HOST.require(self, "rl_on_policy_target")
        self.capture = HOST.find(_SAMPLER + "_SamplingMaskCapture")
        self.raw = HOST.find(_SAMPLER + "SGLANG_RETURN_ORIGINAL_LOGPROB")
        self.plain_ids = HOST.find("sglang.srt.layers.logprob_processor:_drop_token_id_rows")
        self.upload = HOST.find("sglang.srt.sampling.sampling_batch_info:async_h2d")
        settings = HOST.find(_SAMPLER + "get_server_args")()
        HOST.start(torch.device(settings.device))
        if settings.speculative_algorithm is not None:
            HOST.leave("the checking of draft tokens, for which it has no hook")

    def forward(
        self: Any,
        logits_output: Any,
        sampling_info: Any,
        return_logprob: bool,
        top_logprobs_nums: list[int],
        token_ids_logprobs: list[Any],
        positions: Tensor,
        *,
        logprob_logits: Tensor | None = None,
    ) -> Tensor:
        logits = logits_output.next_token_logits
        if self.rl_on_policy_target is not None:
            HOST.leave("every step, since rl_on_policy_target asks for its own rounding")
            step = logits_output, sampling_info, return_logprob, top_logprobs_nums
            stock: Any = super()
            theirs: Tensor = stock.forward(
                *step, token_ids_logprobs, positions, logprob_logits=logprob_logits
            )
            return theirs

        filters = _filters(sampling_info)
        seeds = sampling_info.sampling_seeds
        noise = {} if seeds is None else {"seed": seeds, "position": positions + 1}
        mode: dict[str, Any] = {"logprobs_mode": "raw" if self.raw else "tempered", "check": False}
        top = max(top_logprobs_nums, default=0) if return_logprob else None
        draw = sample(logits, logprobs=top, bad_token=0, **filters, **noise, **mode)
        tokens: Tensor = draw.tokens
        if return_logprob:
            mode["temperature"] = filters["temperature"]
            if logprob_logits is not None:  # They are the logits from before a watermark.
                logits = logprob_logits
                draw = score(logits, tokens, logprobs=top, **mode)
            _write_logprobs(logits_output, draw, top_logprobs_nums)
            if any(ids is not None for ids in token_ids_logprobs):
                self._write_named(logits_output, logits, token_ids_logprobs, mode)

        self._sync_token_ids_across_tp(tokens, sampling_info)
        if (rows := sampling_info.sampling_mask_batch_indices) is not None:
            weights = probabilities(logits_output.next_token_logits, check=False, **filters)
            logits_output.sampling_mask_output = self._build_sampling_mask_output(
                tokens,
                self.capture(weights[rows], None, None, rows),
                sampling_info.sampling_support_logprobs_capture_indices,
            )
        return tokens

    def _write_named(
        self: Any, output: Any, logits: Tensor, asked: list[Any], mode: dict[str, Any]
    ) -> None:
        """The logprobs of the ids that each request names."""
        lists = [ids or [] for ids in self.plain_ids(asked)]
        width = max(map(len, lists))
        padded = [[*ids, *[-1] * (width - len(ids))] for ids in lists]
        ids = self.upload(padded, dtype=torch.int64, device=logits.device)
        rows = score(logits, ids, **mode).clamp_(min=_LOWEST)
        output.next_token_token_ids_logprobs_val = _cut(rows, [len(ids) for ids in lists])
        output.next_token_token_ids_logprobs_idx = lists


def _filters(info: Any) -> dict[str, Any]:
    facts = info.facts
    if facts.all_greedy:
        return {"temperature": 0}
    return {
        "temperature": info.temperatures.clamp(max=-_LOWEST),  # A huge one was stored as inf.
        "top_k": info.top_ks if facts.need_top_k else None,
        "top_p": info.top_ps if facts.need_top_p else None,
        "min_p": info.min_ps if facts.need_min_p else None,
        "filter_order": "sglang",
    }


def _cut(rows: Tensor, lengths: list[int]) -> list[Tensor]:
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def _write_logprobs(output: Any, draw: Draw, tops: list[int]) -> None:
    output.next_token_logprobs = draw.logprobs.clamp_(min=_LOWEST)
    if any(tops):
        output.next_token_top_logprobs_val = _cut(draw.top_logprobs.clamp_(min=_LOWEST), tops)
        output.next_token_top_logprobs_idx = _cut(draw.top_tokens.clamp_(min=0), tops)
