"""Finds vLLM's model runner as a worker starts, and puts lotcast in the place of its samplers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import score
from .engine import HOST, Engine
from .reports import scored
from .shards import Shards
from .step import Steps

_WORKER = "vllm.v1.worker."
_SPECULATION = _WORKER + "gpu.spec_decode.rejection_sampler:"


class _Places(NamedTuple):
    """Where one runner keeps what lotcast needs."""

    module: str
    sampler: str
    masks: str
    prompt_logprobs: str


# The first runs on GPUs and on x86 CPUs, and the second on other CPUs.
_RUNNERS = {
    _WORKER + "gpu.model_runner.GPUModelRunner": _Places(
        "gpu.sample.sampler", "Sampler", "SamplingMaskTensors", "gpu.sample.prompt_logprob"
    ),
    _WORKER + "cpu.standalone_model_runner.StandaloneCPUModelRunner": _Places(
        "cpu.sampler", "CPUSampler", "CPUSamplingMaskTensors", "cpu.logprob"
    ),
}
_PARAMS = """temperature top_k top_p min_p repetition_penalty frequency_penalty presence_penalty
    logprobs logprob_token_ids logit_bias allowed_token_ids bad_words_token_ids min_tokens
    all_stop_token_ids structured_outputs thinking_token_budget trace_decode_token_ids"""
_SAMPLER = """logprobs_mode compute_nans return_sampling_mask logits_processors trace_replay_state
    thinking_budget_state.apply sampling_states.seeds penalties_state.output_bin_counts
    req_states.all_token_ids req_states.prompt_len req_states.prefill_len req_states.vocab_size
    req_states.max_num_reqs req_states.req_id_to_index"""
_STEP = """num_reqs idx_mapping idx_mapping_np expanded_idx_mapping expanded_local_pos seq_lens
    seq_lens_cpu_upper_bound cu_num_logits input_ids positions logits_indices has_prefill"""


def _after(owner: Any, name: str, then: Callable[..., None]) -> None:
    """Makes a method go on to call `then` with the same arguments."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def both(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        then(*args, **kwargs)
        return result

    setattr(owner, name, both)


def _replace_call(sampler: Any, call: Callable[..., Any]) -> None:
    """Gives one object a class of its own, since Python looks for __call__ only there."""
    kind = type(sampler)
    sampler.__class__ = type(kind.__name__, (kind,), {"__call__": staticmethod(call)})


def install() -> None:
    """vLLM calls this in every process. Only a worker goes on to import a runner."""
    HOST.require(HOST.find("vllm.sampling_params:SamplingParams")(), _PARAMS)
    HOST.find(_WORKER + "worker_base:WorkerWrapperBase.init_device")
    _after(HOST.find(_WORKER + "worker_base:WorkerWrapperBase"), "init_device", _meet)


def _meet(wrapper: Any) -> None:
    HOST.require(wrapper, "worker.model_runner.load_model")
    runner = wrapper.worker.model_runner
    names = [f"{kind.__module__}.{kind.__name__}" for kind in type(runner).__mro__]
    places = next((_RUNNERS[name] for name in names if name in _RUNNERS), None)
    if places is None:
        HOST.refuse(f"its model runner is {names[0]}, and not {' or '.join(_RUNNERS)}")
    _after(runner, "load_model", lambda *_, **__: _take_over(runner, places))


def _take_over(runner: Any, places: _Places) -> None:
    HOST.require(runner, "sampler sample add_requests masked_token_ids model_state get_model")
    sampler = runner.sampler
    if sampler is None:  # A pooling model, or an early stage of a pipeline.
        return
    if type(sampler) is not HOST.find(f"{_WORKER}{places.module}:{places.sampler}"):
        HOST.leave(f"every step, since it samples with {type(sampler).__name__}")
        return
    HOST.require(sampler, _SAMPLER)
    HOST.find(f"{_WORKER}{places.module}:InputBatch", *_STEP.split())
    verifier = getattr(runner, "rejection_sampler", None)
    steps = Steps(sampler, _engine(places, runner.device, verifier is not None))
    HOST.start(runner.device)

    def note_prompts(scheduled: Any) -> None:
        for request in scheduled.scheduled_new_reqs:
            slot = sampler.req_states.req_id_to_index[request.req_id]
            steps.requests.note_prompt(slot, request.prefill_token_ids)

    _after(sampler, "add_request", steps.add_request)
    _after(runner, "add_requests", note_prompts)
    _replace_call(sampler, steps.run)
    _score_prompts(_WORKER + places.prompt_logprobs, steps.engine)
    verifies_shards = verifier is None or _take_verifier(runner, verifier, steps)
    group = HOST.find("vllm.distributed:get_tp_group")().device_group
    if group.size() > 1:
        runner.sample = _ShardedSample(runner, steps, group, verifies_shards)


def _engine(places: _Places, device: torch.device, speculates: bool) -> Engine:
    module = f"{_WORKER}{places.module}:"
    upload = HOST.find("vllm.utils.torch_utils:async_tensor_h2d")
    return Engine(
        output=HOST.find(module + "SamplerOutput", "sampling_mask_tensors"),
        logprobs=HOST.find("vllm.v1.outputs:LogprobsTensors", "cu_num_generated_tokens_tensor"),
        masks=HOST.find(module + places.masks),
        context=HOST.find(module + "LogitsContext", "seq_lens_upper_bound_np"),
        count_sampled=HOST.find(module + "get_num_sampled_and_rejected", "prefill_len"),
        count_nans=HOST.find(module + "get_num_nans"),
        gather_drafts=HOST.find(_SPECULATION + "gather_draft_sampled") if speculates else None,
        upload=functools.partial(upload, device=device),
    )


def _score_prompts(path: str, engine: Engine) -> None:
    def top_scores(logits: Tensor, top: int, tokens: Tensor, *, logits_mode: bool) -> Any:
        report = scored(logits, tokens, min(top, logits.shape[-1]), {})
        return engine.logprobs(*(report.as_logits(logits) if logits_mode else report))

    HOST.find(path + ":compute_topk_scores", "logits_mode")
    HOST.find(path + ":compute_token_logprobs")
    module = HOST.find(path + ":")
    module.compute_topk_scores = top_scores
    module.compute_token_logprobs = functools.partial(score, check=False)


def _take_verifier(runner: Any, verifier: Any, steps: Steps) -> bool:
    """Returns whether lotcast now checks the drafts, and can do so on shards."""
    HOST.require(runner, "speculative_config.rejection_sample_method speculator.draft_logits")
    method, cache = (
        runner.speculative_config.rejection_sample_method,
        runner.speculator.draft_logits,
    )
    if type(verifier) is not HOST.find(_SPECULATION + "RejectionSampler"):
        HOST.leave(f"steps with drafts, since it checks them with {type(verifier).__name__}")
    elif method != "standard":
        HOST.leave(f"steps with drafts, since rejection_sample_method is {method}")
    elif cache is not None and cache.row_mapping is not None:
        HOST.leave("steps with drafts, since the drafts' logits are split by batch")
    else:
        depth = verifier.num_speculative_steps
        _replace_call(verifier, lambda z, step, drafted=None: steps.run(z, step, depth, drafted))
        return cache is None
    return False


class _ShardedSample:
    """Wraps a runner's `sample`, so that the logits stay in shards in the steps that allow it."""

    def __init__(self, runner: Any, steps: Steps, group: Any, with_drafts: bool) -> None:
        self.runner, self.stock, self.steps = runner, runner.sample, steps
        self.group, self.with_drafts = group, with_drafts
        self.kind = HOST.find("vllm.model_executor.layers.logits_processor:LogitsProcessor")
        HOST.find(
            "vllm.model_executor.layers.logits_processor:LogitsProcessor.forward", "skip_gather"
        )
        self.shards: Shards | None = None
        self.looked = False

    def __call__(self, hidden: Tensor, step: Any, grammar: Any) -> Any:
        if not self.looked:
            self.looked = True
            self._look(hidden[:1])
        if self.shards is None:
            return self.stock(hidden, step, grammar)
        drafts = not self.with_drafts and step.num_draft_tokens > 0
        if grammar is not None or drafts or self.steps.needs_whole_rows(step):
            HOST.leave("the gathering of logits in steps that need whole rows, as a grammar does")
            return self.stock(hidden, step, grammar)
        self.steps.shards = self.shards
        try:
            with self.shards.ungathered():
                return self.stock(hidden, step, grammar)
        finally:
            self.steps.shards = None

    def _look(self, hidden: Tensor) -> None:
        runner = self.runner
        if getattr(runner, "batch_sharder", None) is None and runner.masked_token_ids is None:
            self.shards = Shards.find(runner, self.kind, self.group, hidden)
        if self.shards is None:
            HOST.leave("the gathering of logits, since this model or its settings need whole rows")
        else:
            HOST.logger.warning("lotcast samples each rank's own columns, with no gather")
