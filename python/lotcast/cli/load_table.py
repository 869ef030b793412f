"""Reads expert loads from a CSV file, as spreadsheets save it."""

from __future__ import annotations

import csv
import re
from pathlib import Path

import numpy as np

from .._draw import Array

Row = tuple[int, list[str]]
"""A line number and its cells."""

_NUMBER = r"\+?(?:[1-9]\d{{0,2}}(?:[{0} '\u00a0\u202f\u2019]\d{{3}})+|\d+|(?=[{1}]\d))(?:[{1}]\d*)?"
_PATTERNS = {
    point: re.compile(_NUMBER.format(grouping, point) + r"(?:[eE][-+]?\d+)?", re.ASCII)
    for point, grouping in (".,", ",.")
}


def _split(path: Path) -> tuple[list[str], list[Row], str]:
    """The header, the rows below it that are not empty, and the delimiter."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            header = [
                cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter))
            ]
            if "layer" in header and sum(map(bool, header)) > 1:
                reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
                rows = [(start + 1 + reader.line_num, [c.strip() for c in row]) for row in reader]
                return header, [row for row in rows if any(row[1])], delimiter
    raise ValueError(
        f"{path} must be UTF-8, with a header that has a layer column and one for each expert"
    )


def _is_note(header: list[str], rows: list[Row], column: int) -> bool:
    """A column with no number in its name, and none in its cells."""
    cells = (cells[column] for _, cells in rows if column < len(cells))
    return not re.search(r"\d", header[column]) and not any(
        re.match(r"[-+.,]*\d", c) for c in cells
    )


def _used_columns(path: Path, header: list[str], rows: list[Row]) -> list[int]:
    """The keys' columns, then the experts'."""
    named = [column for column, name in enumerate(header) if name]
    keys = [header.index(key) for key in ("step", "layer") if key in header]
    notes = [column for column in named if column not in keys and _is_note(header, rows, column)]
    named = [column for column in named if column not in notes]
    experts = [column for column in named if column not in keys]
    if not experts or not rows:
        raise ValueError(f"{path} must have a layer column, a column for each expert, and a row")
    # Numbered names set the order, and show up a column that is no expert, such as a total.
    numbers = [re.findall(r"\d+", header[column]) for column in experts]
    if any(numbers):
        if not all(numbers):
            name = header[experts[numbers.index([])]]
            raise ValueError(f"{path}: column {name!r} is not numbered as the experts are")
        ids = [int(found[-1]) for found in numbers]
        if sorted(ids) != list(range(min(ids), min(ids) + len(ids))):
            raise ValueError(f"{path}: the experts' columns repeat or skip a number")
        experts = [column for _, column in sorted(zip(ids, experts, strict=True))]
    for line, cells in rows:
        if [column for column, cell in enumerate(cells) if cell and column not in notes] != named:
            raise ValueError(
                f"{path}, line {line}: there must be a value in each of the header's "
                f"{len(named)} columns and no other, but there are {sum(map(bool, cells))} values"
            )
    return keys + experts


def _numbers(cells: set[str], point: str) -> dict[str, float]:
    """Those of the cells that are numbers, if this is the decimal mark."""
    unwanted = re.compile(f"[^-+0-9eE{point}]")
    matching = filter(_PATTERNS[point].fullmatch, cells)
    return {cell: float(unwanted.sub("", cell).replace(",", ".")) for cell in matching}


def _read_numbers(path: Path, rows: list[Row], marks: str, delimiter: str) -> Array:
    cells = {cell for _, row in rows for cell in row}
    if delimiter == "," and not any("," in cell for cell in cells):
        marks = "."
    readings = sorted((_numbers(cells, point) for point in marks), key=len, reverse=True)
    best, other = readings[0], readings[-1]
    for line, row in rows:
        for cell in row:
            if cell not in best:
                raise ValueError(f"{path}, line {line}: {cell!r} must be a number of at least 0")
            if len(other) == len(cells) and other[cell] != best[cell]:
                raise ValueError(
                    f"{path}, line {line}: {cell} could be {best[cell]:g} or {other[cell]:g}; "
                    "name the decimal mark with --decimal"
                )
    return np.array([[best[cell] for cell in row] for _, row in rows])


def read_table(path: Path, decimal: str | None) -> tuple[Array, list[int]]:
    """Loads [steps, layers, experts], and the layers' numbers. Both go in rising order."""
    try:
        header, rows, delimiter = _split(path)
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}") from None
    columns = _used_columns(path, header, rows)
    rows = [(line, [cells[column] for column in columns]) for line, cells in rows]
    table = _read_numbers(path, rows, decimal or ".,", delimiter)
    if "step" not in header:
        table = np.pad(table, [(0, 0), (1, 0)])
    (steps, step), (layers, layer) = (np.unique(key, return_inverse=True) for key in table.T[:2])
    seen: dict[tuple[int, int], int] = {}
    for (line, _), place in zip(rows, zip(step, layer, strict=True), strict=True):
        if seen.setdefault(place, line) != line:
            raise ValueError(f"{path}, line {line}: it repeats the layer of line {seen[place]}")
    if len(rows) != len(steps) * len(layers):
        short = steps[np.argmin(np.bincount(step))]
        raise ValueError(f"{path}: each step must have every layer, but step {short:g} does not")
    loads = np.empty((len(steps), len(layers), table.shape[1] - 2))
    loads[step, layer] = table[:, 2:]
    return loads, [int(number) for number in layers]
