"""Runs one scenario in vLLM, and writes its results as JSON: vllm_run.py SCENARIO FILE."""

import json
import sys
from pathlib import Path

from vllm import LLM, SamplingParams
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.sampling_params import StructuredOutputsParams
from vllm_cases import FILTERED, GREEDY, MODEL, PROMPT, SEEDED, SETTINGS

from lotcast.engines._vllm import step

SHORT = {"temperature": 0, "max_tokens": 6, "logprobs": 2}
TRACE = [262, 3290, 13, 40000]
started = []  # An engine that was collected would stop the next one's groups.


def start(**settings):
    """A process can hold one engine at a time, so this stops the last."""
    if started:
        started[-1].llm_engine.engine_core.shutdown()
        cleanup_dist_env_and_memory()
    reasoning = {"reasoning_start_str": " cat", "reasoning_end_str": " dog"}
    settings = {"max_logprobs": -1, "enable_trace_replay": True} | settings
    started.append(LLM(**{"model": MODEL, "reasoning_config": reasoning} | SETTINGS | settings))
    return started[-1]


def listed(steps):
    """Each step's [id, logprob, rank] triples."""
    return steps and [[[t, p.logprob, p.rank] for t, p in (s or {}).items()] for s in steps]


def generate(llm, cases, prompts=None, **shared):
    """Runs the cases as one batch."""
    params = []
    for case in cases.values():
        settings = shared | case
        if regex := settings.pop("regex", None):
            settings["structured_outputs"] = StructuredOutputsParams(regex=regex)
        params.append(SamplingParams(**settings))
    results = {}
    for name, done in zip(
        cases, llm.generate(prompts or [PROMPT] * len(cases), params, use_tqdm=False), strict=True
    ):
        output = done.outputs[0]
        results[name] = {
            "tokens": list(output.token_ids),
            "logprobs": listed(output.logprobs),
            "prompt_logprobs": listed(done.prompt_logprobs),
            "kept": output.sampling_mask
            and [sorted(ids) for ids in output.sampling_mask.token_ids],
        }
    return results


def each(llm, cases, **shared):
    return {name: generate(llm, {name: case}, **shared)[name] for name, case in cases.items()}


def labelled(**groups):
    return {f"{label}: {name}": result for label, g in groups.items() for name, result in g.items()}


def together(llm, cases=GREEDY):
    return generate(llm, {n: c for n, c in cases.items() if c.get("logprobs") != -1}, **SHORT)


def greedy(llm, cases=GREEDY):
    return labelled(alone=each(llm, cases, **SHORT), together=together(llm, cases))


def modes(**settings):
    """Random draws differ from stock's, so their logprobs are compared along dictated tokens."""
    few = {name: GREEDY[name] for name in ("plain", "penalties", "named", "prompt")}
    traced = {"trace_decode_token_ids": TRACE, "max_tokens": len(TRACE), "logprobs": 4}
    results = {}
    for mode in ("raw_logits", "processed_logprobs", "processed_logits"):
        llm = start(logprobs_mode=mode, **settings)
        first = each(llm, FILTERED, max_tokens=1, logprobs=4)
        mixed = generate(llm, FILTERED | {"greedy": {"temperature": 0}}, max_tokens=1, logprobs=4)
        for result in (*first.values(), *mixed.values()):
            top = sorted(result["logprobs"][0], key=lambda entry: entry[2])[:4]
            result.update(tokens=None, logprobs=[top])
        groups = labelled(traced=generate(llm, FILTERED, **traced), first=first, mixed=mixed)
        results |= labelled(**{mode: greedy(llm, few) | groups})
    return results


def parameters():
    masks = start(logprobs_mode="processed_logprobs", return_sampling_mask=True)
    kept = generate(masks, {n: {"top_k": 30} | c for n, c in FILTERED.items()}, max_tokens=1)
    kept = {name: {"kept": result["kept"]} for name, result in kept.items()}
    ties = each(
        start(dtype="bfloat16"),
        {"plain": {}},
        temperature=0,
        max_tokens=6,
        logprobs=0,
        prompt_logprobs=0,
    )
    for (
        result
    ) in ties.values():  # Stock lists any of the tokens that tie, so only ranks are compared.
        for field in ("logprobs", "prompt_logprobs"):
            result[field] = [own[0][2] for own in result[field] if own]
    return greedy(start()) | modes() | labelled(kept=kept, ties=ties)


def seeded(llm):
    shared = {"max_tokens": 10, "ignore_eos": True}
    neighbours = {name: GREEDY[name] for name in ("thinking", "bias")} | {"unseeded": {}}
    alone = each(llm, SEEDED, **shared)
    prompt = llm.get_tokenizer().encode(PROMPT)
    prefixes = [{"prompt_token_ids": prompt + r["tokens"][:4]} for r in alone.values()]
    resumed = generate(llm, SEEDED, prefixes, max_tokens=6, ignore_eos=True)
    for name, result in resumed.items():
        result["tokens"][:0] = alone[name]["tokens"][:4]
    together = generate(llm, SEEDED, **shared)
    crowded = generate(llm, neighbours | SEEDED, **shared)
    return {"alone": alone, "together": together, "crowded": crowded, "resumed": resumed}


def speculating(**config):
    return start(
        speculative_config={"num_speculative_tokens": 3, **config}, disable_log_stats=False
    )


def draft_counts(llm):
    metrics = {metric.name: metric for metric in llm.get_metrics()}
    names = {"accepted": "accepted", "drafted": "draft"}
    return {key: metrics[f"vllm:spec_decode_num_{n}_tokens"].value for key, n in names.items()}


def ngram():
    llm = speculating(method="ngram", prompt_lookup_min=1, prompt_lookup_max=3)
    results = {"seeded": generate(llm, SEEDED, max_tokens=10, ignore_eos=True)}
    results["greedy"] = greedy(llm)
    step._COST_OF_COUNTING = 10**6  # Every history now counts as long, so vLLM's tables are read.
    results["tabled"] = generate(llm, {n: GREEDY[n] for n in ("repetition", "penalties")}, **SHORT)
    return results | draft_counts(llm)


def draft_model():
    llm = speculating(method="draft_model", model=MODEL, draft_sample_method="probabilistic")
    generate(llm, {seed: {"seed": seed} for seed in range(4)}, temperature=1.5, max_tokens=13)
    return draft_counts(llm)


class CountsGathers:
    """Adds these methods to each worker."""

    def count_gathers(self):
        layer, self.gathers = self.model_runner.model.logits_processor, 0
        gather = layer._gather_logits

        def counted(logits):
            self.gathers += 1
            return gather(logits)

        layer._gather_logits = counted

    def gathers_so_far(self):
        return self.gathers


def two_ranks():
    llm = start(tensor_parallel_size=2, worker_extension_cls="vllm_run.CountsGathers")
    llm.collective_rpc("count_gathers")
    results = {"seeded": generate(llm, SEEDED, max_tokens=10, ignore_eos=True)}
    plain = ("penalties", "bias", "allowed", "bad words", "min tokens")
    greedy(llm, {name: GREEDY[name] for name in plain})
    return results | {"gathers": llm.collective_rpc("gathers_so_far"), "greedy": greedy(llm)}


SCENARIOS = {
    "parameters": parameters,
    "seeded": lambda: seeded(start()),
    "one_batch": lambda: together(start()),
    "ngram": ngram,
    "draft_model": draft_model,
    "two_ranks": two_ranks,
}

if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(SCENARIOS[sys.argv[1]]()))
