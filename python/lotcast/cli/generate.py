"""`lotcast generate`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from .._sampling import sample
from .arguments import add_command, add_filters, filters, positive

if TYPE_CHECKING:
    from .arguments import Commands


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "generate", "stream text from a transformers model", run)
    parser.add_argument("prompt")
    parser.add_argument("--model", required=True, metavar="NAME_OR_FOLDER")
    parser.add_argument("--max-new-tokens", type=positive, default=64, metavar="N")
    parser.add_argument("--repetition-penalty", type=float, metavar="R")
    add_filters(parser)


def run(options: argparse.Namespace) -> None:
    chosen = filters(options)
    if options.repetition_penalty is not None:
        chosen["repetition_penalty"] = options.repetition_penalty
    sample([0.0], seed=options.seed, position=0, **chosen)  # Fails before a long download.
    if chosen.get("temperature") == 0:
        chosen = {"do_sample": False, "repetition_penalty": chosen.get("repetition_penalty")}
    elif chosen.get("top_k") == -1:
        chosen["top_k"] = 0
    try:
        import transformers

        from ..transformers import enable
    except ImportError as error:
        raise RuntimeError(
            f"generate needs pip install 'lotcast[transformers]' ({error})"
        ) from None

    transformers.logging.set_verbosity_error()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = enable(transformers.AutoModelForCausalLM.from_pretrained(options.model))
    inputs = tokenizer(options.prompt or tokenizer.bos_token or "", return_tensors="pt")
    length = inputs["input_ids"].shape[1]
    limit = getattr(model.config, "max_position_embeddings", None)
    if length == 0:
        raise ValueError("the prompt must have at least one token, but is empty")
    if limit and length + options.max_new_tokens > limit:
        raise ValueError(
            f"the model takes {limit} tokens, but the prompt has {length} "
            f"and --max-new-tokens is {options.max_new_tokens}"
        )
    model.generate(
        **inputs,
        **{"do_sample": True} | {key: value for key, value in chosen.items() if value is not None},
        max_new_tokens=options.max_new_tokens,
        seed=options.seed,
        streamer=transformers.TextStreamer(tokenizer, skip_special_tokens=True),
    )
