"""What every plug-in owes its engine's operator: a refusal at start-up, or a line in the log."""

from __future__ import annotations

import dataclasses
import functools
import importlib.metadata
import inspect
import logging
import operator
import pkgutil
from typing import Any, NoReturn

import torch

from .. import __version__, _golden


@dataclasses.dataclass(frozen=True)
class Host:
    """An engine that lotcast runs in."""

    name: str
    tested: str  # The version that the plug-in was run in.
    logger: logging.Logger
    error: type[BaseException]  # One that the engine does not catch at start-up.

    def refuse(self, reason: str) -> NoReturn:
        raise self.error(
            f"lotcast cannot sample in {self.name} {self._version()}: {reason}. It is tested with "
            f"{self.name} {self.tested}. Unset LOTCAST_ENABLE to use the engine's own sampler."
        )

    def find(self, path: str, *parameters: str) -> Any:
        """The engine's `module:name`, which must take these parameters."""
        try:
            found = pkgutil.resolve_name(path)
        except (ImportError, AttributeError) as cause:
            self.refuse(f"it has no {path.replace(':', '.')} ({cause})")
        for name in parameters:
            if name not in inspect.signature(found).parameters:
                self.refuse(f"its {path.replace(':', '.')} has no parameter {name}")
        return found

    def require(self, owner: Any, names: str) -> None:
        """Refuses unless an object has each of these dotted attributes."""
        for name in names.split():
            try:
                operator.attrgetter(name)(owner)
            except AttributeError:
                self.refuse(f"its {type(owner).__name__} has no {name}")

    def start(self, device: torch.device) -> None:
        """Says that lotcast samples. An accelerator must first give the frozen results."""
        if device.type != "cpu":
            try:
                cases = _golden.run(functools.partial(torch.as_tensor, device=device))
                wrong = [case for case, holds in cases if not holds]
            except (TypeError, ValueError, RuntimeError) as cause:
                self.refuse(f"its logits are on {device} ({cause})")
            if wrong:
                self.refuse(f"{device} gives a wrong result for {wrong[0]}")
        self.logger.warning(
            "lotcast %s is the sampler of %s %s", __version__, self.name, self._version()
        )

    @functools.cache  # noqa: B019 - a Host lasts as long as its process
    def leave(self, what: str) -> None:
        """Logs, once, that the engine does something in lotcast's place."""
        self.logger.warning("lotcast leaves to %s %s", self.name, what)

    def _version(self) -> str:
        return importlib.metadata.version(self.name)
