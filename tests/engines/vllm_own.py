"""A pytest plug-in for vLLM's own tests, which makes every engine in them fit a small CPU."""

import functools

from vllm import LLM
from vllm_cases import MODEL, SETTINGS

_start = LLM.__init__


@functools.wraps(_start)
def _start_small(self, model, **settings):
    for name in ("tokenizer", "gpu_memory_utilization"):
        settings.pop(name, None)
    batched = {"max_num_seqs": min(settings.get("max_num_batched_tokens") or 24, 24)}
    _start(self, MODEL, **settings | SETTINGS | batched | {"max_model_len": 256})


LLM.__init__ = _start_small


def pytest_configure(config):
    config.addinivalue_line("markers", "skip_global_cleanup: vLLM's own")


def pytest_itemcollected(item):
    """Engines run in this process, so a shared one must keep its groups from test to test."""
    if {"llm", "vllm_model"} & set(item.fixturenames):
        item.add_marker("skip_global_cleanup")
