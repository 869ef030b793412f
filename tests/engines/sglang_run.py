"""Runs SGLang's scenario, and writes its results as JSON: sglang_run.py MODE FILE."""

import json
import os
import sys
from pathlib import Path

import sglang
from sglang.srt import batch_invariant_ops
from sglang.srt.arg_groups import choices
from sglang_cases import FILTERED, GREEDY, PROMPT, SEEDED, SETTINGS

# SGLang's processes all import this file. Its deterministic mode asks for GPU kernels, which the
# sampler does not depend on.
choices.DETERMINISTIC_ATTENTION_BACKEND_CHOICES.append(SETTINGS["attention_backend"])
batch_invariant_ops.enable_batch_invariant_mode = lambda: None


def generate(engine, cases, prompts=None, **shared):
    """Runs the cases as one batch."""
    outputs = engine.generate(
        input_ids=prompts or [PROMPT] * len(cases),
        sampling_params=[shared | case for case in cases.values()],
        return_logprob=True,
        top_logprobs_num=3,
        token_ids_logprob=[5, 260],
    )
    fields = "output_token_logprobs", "output_top_logprobs", "output_token_ids_logprobs"
    return {
        name: {"tokens": output["output_ids"]} | {f: output["meta_info"][f] for f in fields}
        for name, output in zip(cases, outputs, strict=True)
    }


def seeded(engine):
    shared = {"max_new_tokens": 10, "ignore_eos": True}
    alone = {name: generate(engine, {name: c}, **shared)[name] for name, c in SEEDED.items()}
    prefixes = [PROMPT + result["tokens"][:4] for result in alone.values()]
    resumed = generate(engine, SEEDED, prefixes, max_new_tokens=6, ignore_eos=True)
    for name, result in resumed.items():
        result["tokens"][:0] = alone[name]["tokens"][:4]
    crowded = generate(engine, {"greedy": {"temperature": 0}, "unseeded": {}} | SEEDED, **shared)
    return {"alone": alone, "crowded": crowded, "resumed": resumed}


def run(engine):
    first = generate(engine, FILTERED, max_new_tokens=1)
    return {
        "greedy": generate(engine, GREEDY, temperature=0, max_new_tokens=6),
        "filtered": {name: result["output_token_ids_logprobs"] for name, result in first.items()},
        # On a CPU, stock needs a kernel for seeds that its wheel lacks.
        "seeded": os.environ.get("LOTCAST_ENABLE") == "1" and seeded(engine),
    }


if __name__ == "__main__":
    deterministic = sys.argv[1] == "deterministic"
    engine = sglang.Engine(**SETTINGS, enable_deterministic_inference=deterministic)
    try:
        Path(sys.argv[2]).write_text(json.dumps(run(engine)))
    finally:
        engine.shutdown()
