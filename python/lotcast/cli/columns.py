"""Works out from a table's header which columns are keys, and which are experts."""

from __future__ import annotations

import re
import sys
from pathlib import Path

import numpy as np

from .._draw import Array

_KEY = re.compile(r"(step|layer|expert)(?:[ _-]?(?:id|idx|index|no\.?|number|#))?")
_INDEX = re.compile(r"|unnamed: \d+")  # What pandas writes, and reads back, for a frame's index.
_SUMMARY = re.compile(r"\b(total|sum|mean|average|avg|max|min|all|index)s?\b")


def say(path: Path, assumption: str) -> None:
    print(f"lotcast: {path}: {assumption}", file=sys.stderr)


def key_of(name: str) -> str | None:
    """Whether a column holds the step, the layer or the expert."""
    match = _KEY.fullmatch(name.lower())
    return match[1] if match else None


def is_index(name: str) -> bool:
    return _INDEX.fullmatch(name.lower()) is not None


def _pattern(name: str) -> str | None:
    """A name with # for each of its numbers, if it has any."""
    pattern, numbers = re.subn(r"[ _-]*[0-9]+", "#", name.lower())
    return pattern if numbers else None


def names_only_experts(names: list[str], is_comment: bool) -> bool:
    """Whether this is a header with no layer column. A line of bare numbers could be data."""
    experts = [name for name in names if not is_index(name)]
    pattern = _pattern(experts[0]) if len(experts) > 1 else None
    if pattern is None or any(_pattern(name) != pattern for name in experts):
        return False
    return is_comment or is_index(names[0]) or pattern[0].isalpha()


def expert_order(path: Path, names: list[str], values: Array) -> Array:
    """The columns of `values`, [rows, names], from expert 0 on."""
    patterns = [_pattern(name) for name in names]
    if not any(patterns):
        _refuse_summaries(path, names, values)
        say(path, f"taking its {len(names)} columns from {names[0]!r} to {names[-1]!r} as experts")
        return np.arange(len(names))
    usual = max(filter(None, dict.fromkeys(patterns)), key=patterns.count)
    for name, pattern in zip(names, patterns, strict=True):
        if pattern != usual:
            raise ValueError(f"{path}: column {name!r} is not numbered as the experts are")
    # Of several numbers in a name, the expert's is the one that varies most, or else the last.
    numbers = zip(*(map(int, re.findall(r"[0-9]+", name)) for name in names), strict=True)
    ids = max(reversed(list(numbers)), key=lambda choice: len(set(choice)))
    check_numbering(path, sorted(ids), "column")
    return np.argsort(ids)


def check_numbering(path: Path, ids: list[int], place: str) -> None:
    """`ids` are sorted. They must count from 0, or from 1."""
    first = 1 if ids[0] == 1 else 0
    for expected, given in enumerate(ids, first):
        if given != expected:
            fault = f"{expected} has no {place}" if given > expected else f"{given} repeats"
            raise ValueError(f"{path}: experts must be numbered from 0 on, but expert {fault}")
    if first == 1:
        say(path, "its experts are numbered from 1, so its expert 1 is expert 0 in a placement")


def _refuse_summaries(path: Path, names: list[str], values: Array) -> None:
    """With no numbers to go by, a column that sums up the others would pass for an expert."""
    for name, column in zip(names, values.T, strict=True):
        others = values.sum(1) - column
        sums = len(names) > 2 and column.any() and np.allclose(column, others, rtol=1e-3)
        if sums or _SUMMARY.search(name.lower().replace("_", " ")):
            raise ValueError(
                f"{path}: column {name!r} does not look like an expert's; remove it, or number "
                "the experts' columns"
            )
