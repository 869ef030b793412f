"""These tests run through the stand-in, or with --cuda on a GPU.

They need a process of their own, since the stand-in is a second build of `lotcast._core`.
"""

import importlib

import pytest


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="run on GPU 0")


def pytest_configure(config):
    config.machine = importlib.import_module("on_cuda" if config.option.cuda else "on_standin")


@pytest.fixture
def gpu(request):
    return request.config.machine
