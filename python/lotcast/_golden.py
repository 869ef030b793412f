"""Runs the golden vectors, whose formats are at the top of data/vectors.txt and data/edits.txt."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any, TypeVar

import numpy as np

from . import sample, sample_from_probs, verify

Array = np.ndarray[Any, Any]
Put = Callable[[Array], Any]
"""Moves a NumPy array to the back end that is being checked."""
Item = TypeVar("Item")


class _Fields:
    """The words of one line, which are taken from the front."""

    def __init__(self, words: list[str]) -> None:
        self.left = iter(words)

    def one(self, kind: Callable[[str], Item]) -> Item:
        return kind(next(self.left))

    def named(self, **kinds: Callable[[str], Any]) -> dict[str, Any]:
        return {name: self.one(kind) for name, kind in kinds.items()}

    def counted(self, kind: Callable[[str], Item]) -> list[Item]:
        return [self.one(kind) for _ in range(self.one(int))]

    def options(self) -> dict[str, Any]:
        filters = self.named(
            temperature=float, top_k=int, top_p=float, min_p=float, filter_order=str
        )
        return filters | self.noise()

    def noise(self) -> dict[str, Any]:
        return self.named(seed=int, position=int, stream=int)


class _Edits:
    def __init__(self, fields: _Fields | None = None) -> None:
        self.pattern: list[int] = []
        self.options: dict[str, Any] = {}
        if fields is not None:
            self.pattern = fields.counted(int)
            bias = np.array(fields.counted(int), np.int32), np.array(fields.counted(float))
            self.options = {"bias": bias, "history": fields.counted(int)} | fields.named(
                prompt_length=int,
                repetition_penalty=float,
                frequency_penalty=float,
                presence_penalty=float,
            )

    def at(self, width: int, nodes: Array) -> dict[str, Any]:
        """The options for rows of this width, with a mask for each of the nodes."""
        if not self.pattern:
            return self.options
        words = (nodes[..., None] + np.arange((width + 31) // 32)) % len(self.pattern)
        return self.options | {"allowed": np.array(self.pattern, np.uint32)[words].view(np.int32)}


def hashed(width: int, slope: float) -> Array:
    mixed = np.arange(1, width + 1, dtype=np.uint32) * np.uint32(2654435761) | 1
    octave = 1 - np.frexp(mixed.astype(np.float64))[1]
    row: Array = np.float32(slope) * octave.astype("f4") + (mixed >> 4 & 255).astype("f4") / 256
    return row


def _bits(logprobs: Any) -> Any:
    return np.array(logprobs.tolist(), np.float32).view(np.uint32).tolist()


def _sample_holds(put: Put, row: Array, edits: _Edits, fields: _Fields) -> bool:
    logits, options = put(row), fields.options() | edits.at(row.size, np.array(0))
    token, rank = fields.one(int), fields.one(int)
    draws = [
        sample(logits, logprobs=0, logprobs_mode=mode, **options)
        for mode in ("raw", "tempered", "processed")
    ]
    return (
        all(draw.tokens.tolist() == token for draw in [sample(logits, **options), *draws])
        and draws[0].ranks.tolist() == rank
        and all(_bits(draw.logprobs) == int(fields.one(str), 16) for draw in draws)
    )


def _verify_holds(put: Put, row: Array, edits: _Edits, fields: _Fields) -> bool:
    options, drafts, parents = fields.options(), fields.counted(int), fields.counted(int)
    options |= edits.at(row.size, np.arange(len(drafts) + 1)[None]) | {"parents": parents or None}
    if fields.one(int):
        drafted = np.isin(np.arange(row.size), drafts).astype(np.float32)
        options["draft_probs"] = put(np.tile(drafted, (1, len(drafts), 1)))
    logits = put(np.tile(row, (1, len(drafts) + 1, 1)))
    draw = verify(logits, [drafts], logprobs=0, logprobs_mode="processed", **options)
    size = int(draw.accepted[0]) + 1
    found = draw.tokens.tolist(), draw.nodes.tolist(), _bits(draw.logprobs)
    return all(field[0][:size] == fields.counted(int) for field in found)


def _probs_holds(put: Put, row: Array, _: _Edits, fields: _Fields) -> bool:
    probs = np.where(np.isfinite(row), row, 0) ** 2
    draw = sample_from_probs(put(probs), **fields.noise(), nextn=bool(fields.one(int)))
    return bool(draw.tokens.tolist() == fields.one(int))


def run(put: Put) -> Iterator[tuple[str, bool]]:
    """Yields each case's place in its file, and whether the back end gave the frozen results."""
    checks = {"sample": _sample_holds, "verify": _verify_holds, "probs": _probs_holds}
    rows: dict[str, Array] = {}
    edits = _Edits()
    for file in ("vectors.txt", "edits.txt"):
        lines = (resources.files(__package__) / "data" / file).read_text().splitlines()
        for number, line in enumerate(lines, start=1):
            if line.startswith("#"):
                continue
            kind, name, *words = line.split()
            fields = _Fields(words)
            if kind == "row":
                rows[name] = np.array(fields.counted(float), np.float32)
            elif kind == "hashed":
                rows[name] = hashed(fields.one(int), fields.one(float))
            elif kind == "edits":
                edits = _Edits(fields)
            else:
                yield f"line {number} of {file}", checks[kind](put, rows[name], edits, fields)
