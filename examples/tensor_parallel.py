"""Generates text with distilgpt2's output layer split over the ranks. No rank sees a whole row.

Usage: torchrun --nproc-per-node 2 examples/tensor_parallel.py "Once upon a time"
"""

import sys

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import lotcast as lc

MODEL = "distilbert/distilgpt2"


@torch.no_grad()
def main(prompt: str) -> None:
    dist.init_process_group("gloo")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    slices = model.lm_head.weight.chunk(dist.get_world_size())
    head, first_id = slices[dist.get_rank()], dist.get_rank() * len(slices[0])

    ids, cache = tokenizer(prompt, return_tensors="pt").input_ids, None
    for step in range(30):
        output = model.transformer(ids[:, -1:] if step else ids, past_key_values=cache)
        cache = output.past_key_values
        draw = lc.sample(
            output.last_hidden_state[:, -1] @ head.T,
            group=dist.group.WORLD,
            vocab_offset=first_id,
            temperature=0.8,
            top_p=0.95,
            seed=1,
            position=ids.shape[1],
        )
        ids = torch.cat([ids, draw.tokens[:, None]], dim=1)
    if dist.get_rank() == 0:
        print(tokenizer.decode(ids[0]))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "Once upon a time")
