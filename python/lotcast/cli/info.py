"""`lotcast info`."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from .._device import DeviceConfig
from .arguments import add_command

if TYPE_CHECKING:
    from .arguments import Commands


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "info", "describe the default device", run)
    parser.add_argument("--json", action="store_true")


def run(options: argparse.Namespace) -> None:
    with DeviceConfig.from_env().open() as device:
        description = device.describe()
    if options.json:
        print(json.dumps(description, indent=2))
        return
    print(f"{description['architecture']}, {description['cores']} cores")
    if gpu := description["gpu"]:
        print(
            f"{gpu['name']}, compute capability {gpu['capability'] / 10}, "
            f"{gpu['multiprocessors']} multiprocessors, {gpu['memory_bytes'] / 2**30:.0f} GiB"
        )
    print(f"SIMD targets: {', '.join(description['simd_targets'])}\n")
    print(f"{'':16}{'requested':12}opened")
    for name, requested in description["requested"].items():
        print(f"{name:16}{requested!s:12}{description['opened'][name]}")
    for reason in description["reasons"]:
        print(f"note: {reason}")
