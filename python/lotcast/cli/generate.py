"""`lotcast generate`."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, Any

from .. import sample
from .arguments import add_command, add_filters, filters, positive

if TYPE_CHECKING:
    from .arguments import Commands


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "generate", "stream text from a transformers model", run)
    parser.add_argument("prompt")
    parser.add_argument("--model", required=True, metavar="NAME_OR_FOLDER")
    parser.add_argument("--max-new-tokens", type=positive, default=64, metavar="N")
    parser.add_argument("--repetition-penalty", type=float, metavar="R")
    parser.add_argument(
        "--no-chat-template",
        action="store_true",
        help="continue the prompt as plain text, even if the model has a chat template",
    )
    add_filters(parser)


def _describe(model: Any, given: dict[str, Any], seed: int | None) -> str:
    """The settings in force. Those not given come from the model, or from transformers."""
    config = model._prepare_generation_config(None, **given)[0]
    off: dict[str, int | None] = {"repetition_penalty": 1}
    if config.do_sample:
        off = {"temperature": None, "top_k": 0, "top_p": 1, "min_p": 0, "typical_p": 1} | off
    parts = [] if config.do_sample else ["greedy"]
    for name, nothing in (off | {"no_repeat_ngram_size": 0, "num_beams": 1}).items():
        if (value := getattr(config, name, None)) not in (None, nothing):
            from_model = getattr(model.generation_config, name, None) is not None
            source = "the model's default" if from_model else "transformers' default"
            parts.append(f"{name} {value}" + ("" if name in given else f" ({source})"))
    if config.do_sample:
        parts.append("no seed" if seed is None else f"seed {seed}")
    return ", ".join([*parts, f"at most {config.max_new_tokens} new tokens"])


def run(options: argparse.Namespace) -> None:
    chosen = filters(options)
    if options.repetition_penalty is not None:
        chosen["repetition_penalty"] = options.repetition_penalty
    sample([0.0], seed=options.seed, position=0, history=[], **chosen)  # Check before loading.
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
    chats = bool(tokenizer.chat_template) and not options.no_chat_template
    if chats:
        messages = [{"role": "user", "content": options.prompt}]
        inputs = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
    else:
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
    given = {"do_sample": True, "max_new_tokens": options.max_new_tokens}
    given |= {key: value for key, value in chosen.items() if value is not None}
    form = "the model's chat template" if chats else "no chat template"
    print(f"lotcast: {form}, {_describe(model, given, options.seed)}", file=sys.stderr)
    streamer = transformers.TextStreamer(tokenizer, skip_prompt=chats, skip_special_tokens=True)
    model.generate(**inputs, **given, seed=options.seed, streamer=streamer)
