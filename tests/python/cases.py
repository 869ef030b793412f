"""Reads tests/cases.txt, which the C++ tests and the benchmarks share."""

from pathlib import Path

import numpy as np

INF = np.inf


def _values(text):
    values = []
    for word, _, times in (item.partition("*") for item in text.split(",")):
        number = int(word) if word.lstrip("-").isdigit() else float(word)
        values += [number] * int(times or 1)
    return values


def _read(kind):
    lines = map(str.split, (Path(__file__).parents[1] / "cases.txt").read_text().splitlines())
    return {w[1]: dict(item.split("=") for item in w[2:]) for w in lines if w[:1] == [kind]}


def _options(settings):
    def value(name, text):
        if name in ("filter_order", "logprobs_mode"):
            return text
        values = _values(text)
        return dict([values]) if name == "bias" else values if name == "history" else values[0]

    return {name: value(name, text) for name, text in settings.items()}


def _exact(weights, logits=None, probs=None, **settings):
    """A row, its options, and each token's probability."""
    z = np.float32(_values(logits) if logits else np.log(_values(probs)))
    wanted = np.array(_values(weights))
    return z, _options(settings), np.pad(wanted / wanted.sum(), (0, z.size - wanted.size))


SHAPES = _read("shape")
MODES = {name: _options(settings) for name, settings in _read("mode").items()}
PICKS = {name: _values(settings["from"]) for name, settings in _read("pick").items()}
EXACT = {name: _exact(**settings) for name, settings in _read("exact").items()}


def row(rng, size, shape):
    def setting(name):
        return _values(SHAPES[shape].get(name, "0"))[0]

    rank = rng.permutation(size) + 1.0
    z = setting("offset") - setting("slope") * np.log(rank)
    z += setting("spread") * rng.normal(size=size)
    z = np.round(z) if setting("round") else z
    if decades := SHAPES[shape].get("decades"):
        z *= 10.0 ** rng.integers(*_values(decades), size, endpoint=True)
    z = np.sort(z)[:: setting("order")] if setting("order") else z
    z[rank > max(1, size * (1 - setting("holes")))] = -INF
    z[rank <= setting("infinite")] = INF
    return z.astype(np.float32)


def rows(count, size, shape):
    rng = np.random.default_rng(0)
    return np.stack([row(rng, size, shape) for _ in range(count)])


def spread(z, width):
    """The row, lengthened with -inf so that it takes the vector paths."""
    return np.pad(np.float32(z), (0, max(width - len(z), 0)), constant_values=-INF)
