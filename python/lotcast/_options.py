"""The library's table of options, and the signatures and help that are made from it."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from . import _core
from ._draw import Array

Reals: TypeAlias = "float | Sequence[float] | Array"
Integers: TypeAlias = "int | Sequence[int] | Array"
Seeds: TypeAlias = "int | Sequence[int | None] | Array"
Lists: TypeAlias = "Sequence[int] | Sequence[Sequence[int]] | Array"
Table: TypeAlias = Array
_Dicts: TypeAlias = "Sequence[dict[int, float] | None]"
Bias: TypeAlias = "dict[int, float] | _Dicts | Sequence[_Dicts] | tuple[Array, Array]"
_Call = TypeVar("_Call", bound=Callable[..., Any])


class Option(NamedTuple):
    name: str
    type: str
    calls: tuple[str, ...]
    positional: bool
    default: Any
    help: str


OPTIONS = {row[0]: Option(*row) for row in _core.describe_options()}


def keywords_of(call: str) -> list[Option]:
    return [option for option in OPTIONS.values() if call in option.calls and not option.positional]


def needs_entropy(options: Mapping[str, Any]) -> bool:
    """Whether some row of a draw with these options may have no seed."""
    seed = options.get("seed")
    rows = seed if isinstance(seed, (list, tuple)) else [seed]  # torch 2.6 cannot trace a union.
    seeds = [row[0] if isinstance(row, (list, tuple)) and row else row for row in rows]
    return options.get("seeded") is not None or any([one is None for one in seeds])


def documented(method: _Call) -> _Call:
    """Show a method's `**options` to `help` and `inspect` as the keywords that it takes."""
    keywords = keywords_of(method.__name__)
    named = list(inspect.signature(method).parameters.values())[:-1]
    method.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(annotation=parameter.empty) for parameter in named]
        + [
            inspect.Parameter(o.name, inspect.Parameter.KEYWORD_ONLY, default=o.default)
            for o in keywords
        ]
    )
    lines = [
        textwrap.fill(f"{o.name}: {o.help}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for o in keywords
    ]
    heading = "Keywords. None means the default, and most numbers may also be one for each row:"
    method.__doc__ = "\n".join([inspect.getdoc(method) or "", "", heading, *lines])
    return method
