"""Records the logits that `lotcast demo` ships with, from distilgpt2 (Apache-2.0)."""

import json
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PROMPTS = [
    "The President of the United",
    "For breakfast she had a cup of",
    "The train to London leaves at",
    "Once upon a time, there was a",
]


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    with torch.no_grad():
        rows = [model(**tokenizer(text, return_tensors="pt")).logits[0, -1] for text in PROMPTS]
    tokens = [tokenizer.decode([token]) for token in range(model.config.vocab_size)]
    text = json.dumps({"prompts": PROMPTS, "tokens": tokens}).encode()
    np.savez_compressed(
        Path(__file__).parents[1] / "python/lotcast/data/distilgpt2.npz",
        logits=torch.stack(rows).numpy(),
        text=np.frombuffer(text, dtype=np.uint8),
    )


if __name__ == "__main__":
    main()
