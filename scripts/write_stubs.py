"""Writes lotcast/_calls.pyi, from which editors learn the sampling calls' keywords and defaults.

With --check it writes nothing, and fails if the file does not match the table of options.
"""

import inspect
import sys
from pathlib import Path

from lotcast import _calls, _options

HEADER = """# Written by `make stubs`, from src/sampling/options.h.
from typing import Literal

from . import _core
from ._device import Device
from ._draw import Array, Draw
from ._options import Bias, Integers, Lists, Reals, Seeds, Table

class Calls:
    _native: _core.Sampler | None
"""


def stub_of(name: str) -> str:
    types = inspect.get_annotations(getattr(_calls.Calls, name))
    lines = ["self", *(f"{key}: {types[key]}" for key in list(types)[:-2]), "*"]
    for option in _options.keywords_of(name):
        kind = types["return"] if option.name == "out" else option.type
        lines.append(f"{option.name}: {kind} | None = {option.default!r}".replace("'", '"'))
    parameters = "".join(f"        {line},\n" for line in lines)
    return f"    def {name}(\n{parameters}    ) -> {types['return']}: ...\n"


def main() -> None:
    text = HEADER + "".join(stub_of(name) for name in vars(_calls.Calls) if name[0] != "_")
    path = Path(_calls.__file__).with_suffix(".pyi")
    if "--check" not in sys.argv:
        path.write_text(text)
    elif path.read_text() != text:
        sys.exit(f"{path} does not match the table of options; run `make stubs`")


if __name__ == "__main__":
    main()
