"""One step of vLLM's sampler, or of its rejection sampler, as one call."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

import lotcast

from ... import Draw, probabilities
from .engine import HOST, Engine, on_device
from .reports import CONVENTIONS, Report, finite_where_kept, scored
from .requests import Batch, Requests
from .shards import Shards

_BUILT_IN_PROCESSORS = 3  # Bias, penalties and bad words.
_COST_OF_COUNTING = 8  # To count one token takes as long as to read so many entries of a table.


class Drafts(NamedTuple):
    """A speculative step. Its logits are flat, with a row for each node."""

    tokens: Tensor  # [B, n]
    inputs: Tensor  # For each node: the token that led to it,
    positions: Tensor  # that token's position,
    rows: Tensor  # and its row of the batch.


class Steps:
    """Stands in for the calls of one of vLLM's samplers, whose state it reads."""

    def __init__(self, sampler: Any, engine: Engine) -> None:
        self.sampler, self.engine, self.state = sampler, engine, sampler.req_states
        self.requests = Requests(self.state.max_num_reqs, self.state.vocab_size, engine.upload)
        self.processed = sampler.logprobs_mode.startswith("processed")
        self.reports_logits = sampler.logprobs_mode.endswith("logits")
        self.shards: Shards | None = None  # Set while a step's logits are one rank's columns.

    def add_request(self, slot: int, params: Any) -> None:
        """vLLM has stored the request already, with a random seed if it had none."""
        seeds, lengths = self.sampler.sampling_states.seeds, self.state.prompt_len
        seed, length = (int(getattr(table, "np", table)[slot]) for table in (seeds, lengths))
        self.requests.add(slot, params, seed, length)

    def needs_whole_rows(self, step: Any) -> bool:
        """Whether something other than the one call reads this step's logits."""
        batch = self.requests.batch(step.idx_mapping_np)
        return bool(
            self.sampler.compute_nans
            or self.sampler.return_sampling_mask
            or self._inexpressible(batch)
            or self._report_reads_logits(batch)
        )

    def run(self, logits: Tensor, step: Any, depth: int = 0, draft_logits: Any = None) -> Any:
        """The SamplerOutput for an InputBatch, whose rows may have up to `depth` drafts."""
        sampler, batch = self.sampler, self.requests.batch(step.idx_mapping_np)
        drafts = self._drafts(step, depth) if depth else None
        if drafts is None:
            position = step.seq_lens[: step.num_reqs]
        else:
            position = drafts.positions[step.cu_num_logits[: step.num_reqs]] + 1

        edited, edits = logits, {}
        if reason := self._inexpressible(batch):
            HOST.leave(f"the editing of logits in steps with {reason}. lotcast still draws")
            edited = self._edited_by_engine(logits, step, drafts)
        elif batch.has_edits:
            edits = self._edits(batch, step, position, drafts)
        options = batch.filters | edits | {"seed": batch.seeds, "position": position}
        in_draw = batch.top >= 0 and self._reports_in_draw(batch)
        if in_draw := in_draw and (self.processed or edited is logits):
            options |= {"logprobs": batch.logprobs, "logprobs_mode": self._mode(batch)}
        if draft_logits is not None:
            options["draft_probs"] = self._draft_probs(draft_logits, step, depth)

        draw = self._draw(edited, step, drafts, options)
        tokens = draw.tokens.long()
        counts = position.new_ones(step.num_reqs) if drafts is None else draw.accepted + 1
        if batch.traced:
            self._replay_trace(tokens, counts, step, drafts)

        report = None
        if batch.top >= 0:
            source = edited if self.processed else logits
            report = self._report(draw if in_draw else None, tokens, source, batch, step, drafts)
        counts, rejected = self._counts(counts, step, drafts)
        return self.engine.output(
            sampled_token_ids=tokens.view(step.num_reqs, -1),
            logprobs_tensors=report,
            num_nans=self.engine.count_nans(logits) if sampler.compute_nans else None,
            num_sampled=counts,
            num_rejected=rejected,
            sampling_mask_tensors=self._masks(edited, batch, step, drafts, counts),
        )

    def _draw(
        self, logits: Tensor, step: Any, drafts: Drafts | None, options: dict[str, Any]
    ) -> Draw:
        options |= CONVENTIONS | {"filter_order": "vllm", "bad_token": 0}
        calls: Any = lotcast
        if self.shards is not None:
            calls, options = self.shards.sampler, options | self.shards.options
        if drafts is None:
            return cast(Draw, calls.sample(logits, **options))
        offsets = step.cu_num_logits[: step.num_reqs + 1]
        return cast(Draw, calls.verify(logits, drafts.tokens, node_offsets=offsets, **options))

    def _counts(self, counts: Tensor, step: Any, drafts: Drafts | None) -> tuple[Tensor, Tensor]:
        """How many tokens each row keeps and rejects. One still in its prompt keeps none."""
        if drafts is None and not step.has_prefill:
            return counts, torch.zeros_like(counts)
        lengths = on_device(self.state.prefill_len)
        return self.engine.count_sampled(
            counts, step.seq_lens, step.cu_num_logits, step.idx_mapping, lengths
        )

    def _mode(self, batch: Batch) -> str:
        """vLLM's processed logprobs of a greedy row are those of all its tokens."""
        return "raw" if not self.processed else "tempered" if batch.greedy.all() else "processed"

    def _reports_in_draw(self, batch: Batch) -> bool:
        """Whether the draw's own logprobs are the ones to report. If not, `score` finds them."""
        mixed = self.processed and batch.greedy.any() and not batch.greedy.all()
        return not (batch.traced or batch.named_width or mixed)

    def _report_reads_logits(self, batch: Batch) -> bool:
        return batch.top >= 0 and (self.reports_logits or not self._reports_in_draw(batch))

    def _inexpressible(self, batch: Batch) -> str | None:
        if len(self.sampler.logits_processors) != _BUILT_IN_PROCESSORS:
            return "a custom logits processor"
        if batch.inexpressible or not batch.has_edits:
            return batch.inexpressible
        if self.sampler.return_sampling_mask:
            return "return_sampling_mask"
        if self.processed and self._report_reads_logits(batch):
            return "this kind of processed logprobs"
        return None

    def _drafts(self, step: Any, depth: int) -> Drafts:
        inputs, positions = self.engine.gather_drafts(
            step.input_ids,
            step.positions,
            step.logits_indices,
            step.expanded_idx_mapping,
            step.expanded_local_pos,
            on_device(self.state.prefill_len),
        )
        offsets = step.cu_num_logits[: step.num_reqs + 1]
        nodes = offsets[:-1, None] + torch.arange(1, depth + 1, device=offsets.device)
        tokens = inputs[nodes.clamp(max=len(inputs) - 1)].where(nodes < offsets[1:, None], -1)
        rows = (step.expanded_local_pos[: len(inputs)] == 0).cumsum(0) - 1
        return Drafts(tokens, inputs, positions, rows)

    def _draft_probs(self, cache: Any, step: Any, depth: int) -> Tensor:
        logits = cache.values[step.idx_mapping, :depth]
        temperature = self.sampler.sampling_states.draft_temperature.gpu[step.idx_mapping]
        probs: Tensor = probabilities(
            logits.flatten(0, 1), temperature=temperature.repeat_interleave(depth), check=False
        )
        return probs.view(logits.shape)

    def _edits(
        self, batch: Batch, step: Any, position: Tensor, drafts: Drafts | None
    ) -> dict[str, Any]:
        edits = batch.penalties | {"allowed": batch.allowed}
        history = on_device(self.state.all_token_ids)
        if batch.penalties:
            edits["history_row"] = step.idx_mapping
            tables = self.sampler.penalties_state
            if tables.output_bin_counts is not None and (
                _COST_OF_COUNTING * int(step.seq_lens_cpu_upper_bound.max()) > self.state.vocab_size
            ):
                edits["output_counts"] = tables.output_bin_counts
                edits["prompt_mask"] = tables.prompt_bin_mask
            else:
                edits |= {"history": history, "history_length": position}
                edits["prompt_length"] = batch.prompt_lengths

        def tail(length: int) -> Tensor:
            columns = position[:, None] + torch.arange(-length, 0, device=position.device)
            start = on_device(self.state.prompt_len)[step.idx_mapping, None]
            tokens: Tensor = history[step.idx_mapping[:, None], columns.clamp(min=0)]
            return tokens.where(columns >= start, -1)

        if batch.bias is not None:
            edits["bias"] = batch.bias.at(position, tail, drafts and drafts.tokens)
        return edits

    def _edited_by_engine(self, logits: Tensor, step: Any, drafts: Drafts | None) -> Tensor:
        context = self.engine.context(
            expanded_idx_mapping=step.expanded_idx_mapping,
            idx_mapping=step.idx_mapping,
            idx_mapping_np=step.idx_mapping_np,
            expanded_local_pos=step.expanded_local_pos,
            input_ids=drafts.inputs if drafts else step.input_ids[step.logits_indices],
            pos=drafts.positions if drafts else step.positions[step.logits_indices],
            seq_lens_upper_bound_np=step.seq_lens_cpu_upper_bound.numpy(),
        )
        edited = logits.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        for processor in self.sampler.logits_processors:
            edited = processor.apply(edited, context)
        self.sampler.thinking_budget_state.apply(edited, context)
        return edited

    def _replay_trace(
        self, tokens: Tensor, counts: Tensor, step: Any, drafts: Drafts | None
    ) -> None:
        trace = self.sampler.trace_replay_state
        if drafts is None:
            trace.apply_trace(tokens, step.idx_mapping)
        else:
            offsets = step.cu_num_logits
            trace.apply_trace_to_verified(tokens, counts, drafts.inputs, offsets, step.idx_mapping)

    def _report(
        self,
        draw: Draw | None,
        tokens: Tensor,
        logits: Tensor,
        batch: Batch,
        step: Any,
        drafts: Drafts | None,
    ) -> Any:
        """LogprobsTensors, with a row for each row of the logits."""
        nodes: Any = drafts and (drafts.rows, step.expanded_local_pos[: len(logits)])
        if draw is not None:
            report = Report.of(draw, self.state.vocab_size)
            report = Report(*(field[nodes] for field in report)) if drafts else report
        else:
            options = {"logprobs_mode": "raw"}
            if self.processed:
                options = _scoring(batch, drafts) | {"logprobs_mode": "processed"}
            flat = tokens[nodes].clamp_(min=0) if drafts else tokens
            report = scored(logits, flat, batch.top, options)
            if batch.named_width:
                named = batch.named[drafts.rows] if drafts else batch.named
                report = report.with_named(named, logits, options)
        if self.reports_logits:
            temperature = _scoring(batch, drafts)["temperature"] if self.processed else None
            report = report.as_logits(logits, temperature)
        if len(logits) == step.num_reqs:
            return self.engine.logprobs(*report)
        # With adaptive verification, only the device knows where each row's nodes begin.
        return self.engine.logprobs(*report, None, step.cu_num_logits.clone())

    def _masks(
        self, logits: Tensor, batch: Batch, step: Any, drafts: Drafts | None, counts: Tensor
    ) -> Any:
        if not self.sampler.return_sampling_mask:
            return None
        finite = finite_where_kept(logits, _scoring(batch, drafts))
        nodes = drafts.tokens.shape[1] + 1 if drafts else 1
        return self.engine.masks.from_logits(
            finite, step.cu_num_logits, counts, batch.most_kept, nodes
        )


def _scoring(batch: Batch, drafts: Drafts | None) -> dict[str, Any]:
    """The filters for each row of the logits."""
    filters = {name: rows[drafts.rows] if drafts else rows for name, rows in batch.scoring.items()}
    return {**filters, "filter_order": "vllm"}
