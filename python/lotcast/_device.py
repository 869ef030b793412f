"""Where calls run."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

from . import _core


@dataclasses.dataclass(frozen=True)
class DeviceConfig:
    """What to open. It is validated on construction, and opens nothing itself."""

    backend: str = "auto"
    """One of "auto", "cpu" or "cuda"."""
    index: int = 0
    threads: int = 0
    """0 follows OpenMP's setting, and so `torch.set_num_threads`, up to any CPU quota."""
    simd: str = "auto"
    """One of "auto", "portable", "sse4", "avx2", "avx3" (AVX-512) or "neon"."""
    queues: int = 1
    """1 or 2, for the library's own copies on a GPU."""
    workspace_bytes: int = 0
    """For the library's own scratch on a GPU. 0 is on demand."""
    allow_fallback: bool = True

    def __post_init__(self) -> None:
        _core.check_device_config(self)

    @classmethod
    def from_env(
        cls, prefix: str = "LOTCAST", defaults: DeviceConfig | None = None
    ) -> DeviceConfig:
        """Read PREFIX_BACKEND, PREFIX_THREADS and so on, now. Unset or empty keeps the default."""
        return cls(**_core.device_config_from_env(prefix, defaults or cls()))

    def open(self) -> Device:
        return Device(self)


class Device:
    """An open device, and a context manager that closes it."""

    def __init__(self, config: DeviceConfig) -> None:
        fallbacks: list[str] = []
        self._config = config
        self._native = _core.open_device(config, fallbacks.append)
        for reason in fallbacks:
            warnings.warn(f"lotcast: {reason}", RuntimeWarning, stacklevel=3)

    def __deepcopy__(self, _: object) -> Device:
        """Copies of a model share its device."""
        return self

    def __getstate__(self) -> tuple[DeviceConfig, bool]:
        return self._config, self.closed

    def __setstate__(self, state: tuple[DeviceConfig, bool]) -> None:
        Device.__init__(self, state[0])
        if state[1]:
            self.close()

    def describe(self) -> dict[str, Any]:
        """What was asked for, what was opened, why they differ, and the hardware."""
        return self._native.describe()

    def close(self) -> None:
        """Wait for the calls in progress, and for a GPU's work. Later calls raise RuntimeError."""
        self._native.close()

    @property
    def closed(self) -> bool:
        return self._native.closed()

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_device(backend: str | DeviceConfig = "auto", **settings: Any) -> Device:
    """Open a device, with the settings of `DeviceConfig`.

    Where they cannot be met it falls back with a RuntimeWarning that gives the reason, or raises
    RuntimeError if `allow_fallback` is off.
    """
    config = backend if isinstance(backend, DeviceConfig) else DeviceConfig(backend)
    return Device(dataclasses.replace(config, **settings))
