"""Reads expert loads from a CSV file, as spreadsheets, pandas and NumPy save it."""

from __future__ import annotations

import csv
import re
from pathlib import Path

import numpy as np

from .._draw import Array
from .columns import check_numbering, expert_order, is_index, key_of, names_only_experts, say

Row = tuple[int, list[str]]
"""A line number and its cells."""

_NUMBER = r"\+?(?:[1-9]\d{{0,2}}(?:[{0} '\u00a0\u202f\u2019]\d{{3}})+|\d+|(?=[{1}]\d))(?:[{1}]\d*)?"
_PATTERNS = {
    point: re.compile(_NUMBER.format(grouping, point) + r"(?:[eE][-+]?\d+)?", re.ASCII)
    for point, grouping in (".,", ",.")
}


def _find_header(path: Path, lines: list[str]) -> tuple[int, list[str], str]:
    """The header's line index, names and delimiter. A header with a layer column is preferred."""
    found = []
    for start, line in enumerate(lines):
        for delimiter in ",;\t| ":
            cells = csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True)
            names = [cell.strip() for cell in next(cells)]
            has_layer = "layer" in map(key_of, names) and sum(map(bool, names)) > 1
            # Words with spaces between them are a title, unless np.savetxt marked them as a header.
            if delimiter == " " and not (line.startswith("#") and _is_numbers(lines, start + 1)):
                continue
            if has_layer:
                return start, names, delimiter
            if names_only_experts(names, line.startswith("#")):
                found.append((start, names, delimiter))
    if not found and any("\0" in line or "\ufffd" in line for line in lines):
        raise ValueError(f"{path} must be UTF-8 CSV, or a .json, .npy or .pt file, but is not")
    if not found:
        raise ValueError(
            f"{path} needs a header that has a layer column and one for each expert, such as "
            f"layer,e0,e1, but begins with {next(filter(None, lines), '')[:40]!r}"
        )
    return found[0]


def _is_numbers(lines: list[str], index: int) -> bool:
    return index < len(lines) and re.fullmatch(r"[-+.\deE ]+", lines[index]) is not None


def _is_comment(first_cell: str) -> bool:
    return first_cell == "#" or first_cell.startswith("# ")


def _split(path: Path) -> tuple[list[str], list[Row], str]:
    """The header, the rows below it that are not empty, and the delimiter."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    start, header, delimiter = _find_header(path, lines)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    rows = [(start + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return header, [row for row in rows if any(row[1]) and not _is_comment(row[1][0])], delimiter


def _is_note(header: list[str], rows: list[Row], column: int) -> bool:
    """A column with no number in its name, and none in its cells."""
    cells = (cells[column] for _, cells in rows if column < len(cells))
    return not re.search(r"\d", header[column]) and not any(
        re.match(r"[-+.,]*\d", c) for c in cells
    )


def _used_columns(
    path: Path, header: list[str], rows: list[Row]
) -> tuple[dict[str, int], list[int]]:
    """The keys' columns, and the loads'."""
    first = next(column for column, name in enumerate(header) if not is_index(name))
    keys: dict[str, int] = {}
    for column, name in enumerate(header):
        if (key := key_of(name)) == "expert" and header.count(name) > 1:
            continue  # These are the experts' own columns, with no numbers.
        if key and keys.setdefault(key, column) != column:
            raise ValueError(f"{path}: both {header[keys[key]]!r} and {name!r} name the {key}")
    loads = [
        column
        for column in range(first, len(header))
        if header[column] and column not in keys.values() and not _is_note(header, rows, column)
    ]
    if not loads or not rows:
        raise ValueError(f"{path} must have a layer column, a column for each expert, and a row")
    if "layer" not in keys:
        index = [c for c in range(first) if any(any(cells[c : c + 1]) for _, cells in rows)]
        if len(index) > 1:
            raise ValueError(f"{path}: name its {len(index)} index columns, as step and layer")
        keys |= {"layer": index[0]} if index else {}
    used = [*keys.values(), *loads]
    for line, cells in rows:
        filled = {column for column, cell in enumerate(cells) if cell}
        stray = any(c >= len(header) or (c >= first and not header[c]) for c in filled)
        if stray or not filled.issuperset(used):
            raise ValueError(
                f"{path}, line {line}: there must be a value in each of the header's "
                f"{len(used)} columns and no other, but there are {len(filled)} values"
            )
    return keys, loads


def _numbers(cells: set[str], point: str) -> dict[str, float]:
    """Those of the cells that are numbers, if this is the decimal mark."""
    unwanted = re.compile(f"[^-+0-9eE{point}]")
    matching = filter(_PATTERNS[point].fullmatch, cells)
    return {cell: float(unwanted.sub("", cell).replace(",", ".")) for cell in matching}


def _read_numbers(path: Path, rows: list[Row], decimal: str | None, delimiter: str) -> Array:
    cells = {cell for _, row in rows for cell in row}
    from_a_program = delimiter in ", " and not any("," in cell for cell in cells)
    marks = decimal or ("." if from_a_program else ".,")
    readings = sorted((_numbers(cells, point) for point in marks), key=len, reverse=True)
    best, other = readings[0], readings[-1]
    mark = f", with {decimal!r} as its decimal mark" if decimal else ""
    for line, row in rows:
        for cell in row:
            if cell not in best:
                raise ValueError(
                    f"{path}, line {line}: {cell!r} must be a number of at least 0{mark}"
                )
            if len(other) == len(cells) and other[cell] != best[cell]:
                raise ValueError(
                    f"{path}, line {line}: {cell} could be {best[cell]:g} or {other[cell]:g}; "
                    "name the decimal mark with --decimal"
                )
    return np.array([[best[cell] for cell in row] for _, row in rows])


def _arrange(path: Path, lines: list[int], keys: dict[str, Array], values: Array) -> Array:
    """Puts each row of `values` at its keys' indices, with each key in rising order."""
    numbers, places = zip(*(np.unique(k, return_inverse=True) for k in keys.values()), strict=True)
    seen: dict[tuple[int, ...], int] = {}
    for line, place in zip(lines, zip(*places, strict=True), strict=True):
        if seen.setdefault(place, line) != line:
            what = " and ".join(list(keys)[1:])
            hint = "" if "expert" in keys else "; if it is a step or an expert, name that column so"
            raise ValueError(
                f"{path}, line {line}: it repeats the {what} of line {seen[place]}{hint}"
            )
    layers = np.bincount([step for step, _ in {place[:2] for place in seen}])
    if layers.min() < len(numbers[1]):
        short = numbers[0][layers.argmin()]
        raise ValueError(f"{path}: each step must have every layer, but step {short:g} does not")
    loads = np.zeros((*map(len, numbers), values.shape[1]))
    loads[places] = values
    if loads.size > values.size:
        say(path, f"taking the {loads.size - values.size} counts that have no row as 0")
    return loads.reshape(*loads.shape[:2], -1)


def read_table(path: Path, decimal: str | None) -> tuple[Array, list[int]]:
    """Loads [steps, layers, experts], and the layers' numbers. Both go in rising order.

    The table has a column for each expert, or an expert column and a row for each count.
    """
    try:
        header, rows, delimiter = _split(path)
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}") from None
    key_columns, columns = _used_columns(path, header, rows)
    rows = [(line, [cells[c] for c in [*key_columns.values(), *columns]]) for line, cells in rows]
    table, names = _read_numbers(path, rows, decimal, delimiter), [header[c] for c in columns]
    values, lines = table[:, len(key_columns) :], [line for line, _ in rows]
    keys = {"step": np.zeros(len(rows)), "layer": np.arange(len(rows))}
    keys |= dict(zip(key_columns, table.T, strict=False))
    for key in keys.keys() - {"step"}:
        if (parts := keys[key] % 1 != 0).any():
            raise ValueError(f"{path}, line {lines[parts.argmax()]}: the {key} must be whole")
    if "layer" not in map(key_of, header):
        if len(values) > 2 and values.any() and np.allclose(values[:-1].sum(0), values[-1]):
            raise ValueError(f"{path}, line {lines[-1]}: it looks like a row of totals; remove it")
        say(path, "it has no layer column, so each row is taken as a layer")
    if "expert" not in keys:
        values = values[:, expert_order(path, names, values)]
    elif len(names) == 1:
        check_numbering(path, [int(expert) for expert in np.unique(keys["expert"])], "row")
        if not re.search("count|load|token", names[0].lower()):
            say(path, f"taking column {names[0]!r} as the counts")
    else:
        raise ValueError(
            f"{path}: beside an expert column there must be one of counts, not {names}"
        )
    return _arrange(path, lines, keys, values), [int(layer) for layer in np.unique(keys["layer"])]
