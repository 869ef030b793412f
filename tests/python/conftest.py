import os

import hypothesis
import pytest

import lotcast as lc

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Mirrors of the model hub advise a timeout of years, which overflows in the hub's HTTP client.
if timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT"):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(timeout), 24 * 60 * 60))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


def pytest_itemcollected(item):
    """`make test` leaves out the tests that need torch, and with it any model."""
    if "torch" in item.fixturenames:
        item.add_marker("heavy")


@pytest.fixture(scope="session")
def torch():
    import torch

    return torch


@pytest.fixture(scope="session")
def devices():
    """One device for each SIMD target that this machine runs."""
    targets = lc.open_device().describe()["simd_targets"]
    return [lc.open_device(simd=target, allow_fallback=False) for target in targets]


def _load(name):
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(name).requires_grad_(False)


@pytest.fixture(scope="session")
def distilgpt2(torch):
    return _load("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def gpt2(torch):
    return _load("openai-community/gpt2")


@pytest.fixture(scope="session")
def tokenizer(torch):
    import transformers

    return transformers.AutoTokenizer.from_pretrained(
        "distilbert/distilgpt2", padding_side="left", pad_token="<|endoftext|>"
    )


@pytest.fixture(scope="session")
def real(distilgpt2, tokenizer):
    """A sentence's ids, and distilgpt2's logits after each of them."""
    text = "The river rose in the night, and by morning the lower town had moved up the hill. We"
    ids = tokenizer(text, return_tensors="pt").input_ids
    return ids[0], distilgpt2(ids).logits[0]
