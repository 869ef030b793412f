"""`lotcast sample` and `lotcast demo`."""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import sample
from .._draw import Array
from .arguments import add_command, add_filters, filters, positive
from .balance import show_generated_load
from .files import read_npy

if TYPE_CHECKING:
    from .arguments import Commands


def add_commands(commands: Commands) -> None:
    demo = add_command(commands, "demo", "sample from real distilgpt2 logits", run_demo)
    user = add_command(commands, "sample", "sample from logits in a .npy file", run_sample)
    user.add_argument("file", type=Path, help="floats of shape [rows, tokens] or [tokens]")
    user.add_argument("--valid-vocab-size", type=int, metavar="V", help="ignore padded columns")
    for parser in (demo, user):
        add_filters(parser)
        parser.add_argument("--draws", type=positive, default=8, help="for each row (default 8)")
    demo.set_defaults(temperature=0.8, top_p=0.95)


def run_demo(options: argparse.Namespace) -> None:
    with (resources.files("lotcast") / "data" / "distilgpt2.npz").open("rb") as file:
        data = np.load(file)
        logits, text = data["logits"], json.loads(data["text"].tobytes())
    print("Next tokens from distilgpt2's logits\n")
    show(logits, text["prompts"], lambda token: repr(text["tokens"][token]), options, {})
    show_generated_load()


def run_sample(options: argparse.Namespace) -> None:
    logits = read_npy(options.file)
    if logits.ndim not in (1, 2) or logits.size == 0 or logits.dtype.kind != "f":
        raise ValueError(
            f"{options.file} must hold floats of shape [rows, tokens] or [tokens], "
            f"but holds {logits.dtype} of shape {list(logits.shape)}"
        )
    logits = np.atleast_2d(logits)
    # Converted here once, since each call would otherwise copy the file again.
    logits = np.ascontiguousarray(logits, np.float16 if logits.itemsize == 2 else np.float32)
    titles = [f"row {row}" for row in range(len(logits))]
    show(logits, titles, str, options, {"valid_vocab_size": options.valid_vocab_size})


def show(
    logits: Array,
    titles: Sequence[str],
    name: Callable[[int], str],
    options: argparse.Namespace,
    extra: dict[str, Any],
) -> None:
    chosen = filters(options)
    likeliest = sample(logits, temperature=0, logprobs=5, check=False, **extra)
    draws, seconds = [], []
    for position in range(options.draws):
        start = time.perf_counter()
        draw = sample(logits, seed=options.seed, position=position, check=False, **chosen, **extra)
        seconds.append(time.perf_counter() - start)
        draws.append(draw.tokens)
    for row, title in enumerate(titles):
        print(title)
        if likeliest.status[row] != 0:
            print("  bad row")
            continue
        top = zip(likeliest.top_tokens[row], np.exp(likeliest.top_logprobs[row]), strict=True)
        print("  likeliest:", "  ".join(f"{name(token)} {p:.1%}" for token, p in top if p > 0))
        print("  draws:    ", "  ".join(name(tokens[row]) for tokens in draws))
    settings = ", ".join(f"{key} {value}" for key, value in chosen.items()) or "no filter"
    each = np.median(seconds) / len(logits) * 1e6
    print(f"\n{settings}: {each:.1f} microseconds a row of {logits.shape[1]:,} logits")
    likeliest.check()
