"""The plug-ins on device tensors, with mocks of the engines. tests/engines has the real ones.

A step must give the CPU's results, and neither wait for the GPU nor hand the logits to torch.
"""

import contextlib
from types import SimpleNamespace as Mock

import numpy as np
import pytest
import threads_as_ranks
import torch
from test_tensors import through_the_host

from lotcast.engines import _sglang
from lotcast.engines._vllm.engine import Engine
from lotcast.engines._vllm.shards import Shards
from lotcast.engines._vllm.step import Steps

V = 600
DEFAULTS = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "min_tokens": 0}
DEFAULTS |= {"repetition_penalty": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
ABSENT = """logprobs logprob_token_ids logit_bias allowed_token_ids bad_words_token_ids
    structured_outputs thinking_token_budget trace_decode_token_ids"""
DEFAULTS |= dict.fromkeys(ABSENT.split())
# Tokens 7, 8 and 9 lead every row, in that order, and each request's output ends with 7.
REQUESTS = [
    {"temperature": 0, "bad_words_token_ids": [[7, 7], [7, 8, 7], [8, 8]], "logprobs": 2},
    {"temperature": 0, "min_tokens": 4, "all_stop_token_ids": {7}, "logit_bias": {9: 15.0}},
    {"top_p": 0.9, "top_k": 90, "frequency_penalty": 2.0, "allowed_token_ids": [1, 2, 3]},
]


class Untouched(torch.overrides.TorchFunctionMode):
    def __init__(self, logits):
        super().__init__()
        self.logits = logits

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if any(arg is self.logits for arg in args) and isinstance(result, torch.Tensor):
            assert result.numel() < self.logits.numel() / 10, f"{func.__name__} copies the logits"
        return result


def rows(count):
    z = torch.randn(count, V, generator=torch.Generator().manual_seed(0))
    z[:, 7:10] = torch.tensor([30.0, 20.0, 10.0])
    return z


def vllm_step(put, watch, drafts, length, group=None):
    """A step of requests in slots 3, 0 and 2. Of `length` tokens, the last two are output."""

    def ints(values):
        return put(torch.as_tensor(values, dtype=torch.int32))

    history = torch.full((4, 99), 10**6)
    history[:, :length] = torch.tensor([1] * (length - 1) + [7])
    counts = torch.zeros(4, V)
    counts[:, [1, 7]] = 1
    prompt = Mock(np=np.full(4, length - 2), gpu=ints([length - 2] * 4))
    state = Mock(max_num_reqs=4, vocab_size=V, all_token_ids=ints(history), prompt_len=prompt)
    state.prefill_len = prompt
    sampler = Mock(req_states=state, logprobs_mode="raw_logprobs", logits_processors=[None] * 3)
    sampler.compute_nans = sampler.return_sampling_mask = False
    sampler.sampling_states = Mock(seeds=Mock(np=np.arange(4)))
    sampler.penalties_state = Mock(
        output_bin_counts=ints(counts), prompt_bin_mask=ints([[2] + [0] * 18] * 4)
    )

    nodes = [[7, *row] for row in drafts]
    depths = [depth for row in nodes for depth in range(len(row))]
    lengths = [length + len(row) for row in drafts]
    slots = np.array([3, 0, 2])
    step = Mock(num_reqs=3, idx_mapping_np=slots, idx_mapping=ints(slots), seq_lens=ints(lengths))
    step.seq_lens_cpu_upper_bound = torch.tensor(lengths)
    step.cu_num_logits, step.expanded_local_pos = (
        ints(np.cumsum([0, *map(len, nodes)])),
        ints(depths),
    )
    step.input_ids, step.positions = ints(np.concatenate(nodes)), ints(depths) + length - 1
    step.has_prefill = False
    step.logits_indices = step.expanded_idx_mapping = None
    engine = Engine(
        output=Mock,
        logprobs=lambda *fields: fields[:3],
        masks=None,
        context=None,
        count_sampled=lambda counts, *_: (counts, counts),
        count_nans=None,
        gather_drafts=lambda ids, positions, *_: (ids, positions),
        upload=put,
    )
    steps, logits = Steps(sampler, engine), put(rows(len(depths)))
    for slot, request in zip(slots, REQUESTS, strict=True):
        steps.add_request(slot, Mock(**DEFAULTS | request))
    if group is not None:
        head = Mock(num_embeddings_per_partition=V // 2, tp_size=2)
        steps.shards = Shards(Mock(org_vocab_size=V), head, group, group.rank, logits)
        logits = logits.chunk(2, dim=1)[group.rank]
    steps.requests.batch(slots)  # The engine's own upload does not wait, but `put` may.
    with watch(), Untouched(logits):
        output = steps.run(logits, step, max(map(len, drafts)))
    return [str(t.tolist()) for t in (output.sampled_token_ids, *output.logprobs_tensors)]


@pytest.mark.parametrize("length", [5, 90])
@pytest.mark.parametrize(
    ("drafts", "tokens"),
    [([[], [], []], "[[8], [9], "), ([[8, 9], [9, 9], []], "[[8, 9, 7], [9, 9, 7], ")],
)
def test_a_vllm_step(gpu, drafts, tokens, length):
    expected = vllm_step(torch.as_tensor, contextlib.nullcontext, drafts, length)
    assert expected[0].startswith(tokens)
    assert vllm_step(gpu.put, gpu.never_waiting, drafts, length) == expected

    def rank(group):
        through_the_host(gpu, group)
        return vllm_step(gpu.put, gpu.never_waiting_in_threads, drafts, length, group)

    assert threads_as_ranks.run(2, rank)[0] == [expected] * 2


def sglang_step(put, watch):
    sampler = object.__new__(_sglang.Sampler)
    vars(sampler).update(rl_on_policy_target=None, raw=False, plain_ids=list)
    named = put([[5, -1], [-1, -1]])
    sampler.upload = lambda *_, **__: named
    sampler._sync_token_ids_across_tp = lambda *_: None
    facts = Mock(all_greedy=False, need_top_k=True, need_top_p=True, need_min_p=False)
    info = Mock(facts=facts, temperatures=put([[9.0], [1.0]]), sampling_seeds=put([1, 2]))
    info.top_ks, info.top_ps = put([2**30, 1]), put([0.9, 1.0])
    info.sampling_mask_batch_indices = None
    output, positions = Mock(next_token_logits=put(rows(2))), put([3, 4])
    with watch(), Untouched(output.next_token_logits):
        tokens = sampler.forward(output, info, True, [2, 0], [[5], None], positions)
    lists = output.next_token_top_logprobs_idx + output.next_token_token_ids_logprobs_val
    return [tensor.tolist() for tensor in (tokens, output.next_token_logprobs, *lists)]


def test_an_sglang_step(gpu):
    expected = sglang_step(torch.as_tensor, contextlib.nullcontext)
    assert expected[0][1] == 7 and expected[2:4] == [[7, 8], []]
    assert sglang_step(gpu.put, gpu.never_waiting) == expected
