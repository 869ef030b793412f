"""The plug-ins for vLLM and SGLang. docs/engines.md describes them.

An engine calls its entry point below whenever lotcast is installed, so each does nothing, and
imports nothing, unless LOTCAST_ENABLE is on.
"""

import os


def _is_enabled() -> bool:
    value = os.environ.get("LOTCAST_ENABLE", "")
    word = value.strip().lower()
    if word not in ("1", "true", "yes", "on", "", "0", "false", "no", "off"):
        raise SystemExit(f"lotcast: LOTCAST_ENABLE must be 1 or 0, but is {value!r}")
    return word in ("1", "true", "yes", "on")


def enter_vllm() -> None:
    if _is_enabled():
        from ._vllm import install

        install()


def enter_sglang() -> None:
    if _is_enabled():
        from ._sglang import install

        install()
