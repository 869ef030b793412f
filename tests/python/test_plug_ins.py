"""The plug-ins' switch, and their refusal of an engine that they do not fit."""

import importlib.metadata
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import pytest

from lotcast import engines

ENTRIES = [engines.enter_vllm, engines.enter_sglang]


def test_the_package_names_both_entry_points():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert all(f'"lotcast.engines:{entry.__name__}"' in text for entry in ENTRIES)


@pytest.mark.parametrize("switch", [{}, {"LOTCAST_ENABLE": "0"}, {"LOTCAST_ENABLE": " False"}])
def test_installing_alone_changes_nothing(switch):
    program = """import sys; from lotcast import engines; before = set(sys.modules)
engines.enter_vllm(); engines.enter_sglang(); assert set(sys.modules) == before"""
    subprocess.run([sys.executable, "-c", program], env=switch, check=True)


@pytest.mark.parametrize("enter", ENTRIES)
def test_a_switch_that_is_neither_on_nor_off_stops_the_engine(enter, monkeypatch):
    monkeypatch.setenv("LOTCAST_ENABLE", "ture")
    with pytest.raises(SystemExit, match="must be 1 or 0, but is 'ture'"):
        enter()


@pytest.fixture
def engine(monkeypatch, torch):
    """Returns a function that makes up a module of an engine whose version is 9.9."""
    monkeypatch.setenv("LOTCAST_ENABLE", "1")
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "9.9")

    def module(name, **contents):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        vars(sys.modules[name]).update(contents)

    return module


def test_an_sglang_without_the_hooks_is_refused_by_name(engine):
    engine("sglang.srt.layers.sampler")
    with pytest.raises(
        SystemExit, match=r"SGLang 9\.9: it has no sglang.srt.layers.sampler.Sampler"
    ):
        engines.enter_sglang()
    engine("sglang.srt.layers.sampler", Sampler=mock.Mock(forward=lambda logits_output: None))
    with pytest.raises(SystemExit, match="forward has no parameter sampling_info"):
        engines.enter_sglang()


def test_a_vllm_with_another_runner_is_refused_by_name(engine):
    class Wrapper:
        worker = types.SimpleNamespace(model_runner=types.SimpleNamespace(load_model=None))

        def init_device(self):
            pass

    engine("vllm.sampling_params", SamplingParams=object)
    with pytest.raises(RuntimeError, match=r"vLLM 9\.9: its object has no temperature"):
        engines.enter_vllm()
    engine("vllm.sampling_params", SamplingParams=mock.Mock)
    engine("vllm.v1.worker.worker_base", WorkerWrapperBase=Wrapper)
    engines.enter_vllm()
    with pytest.raises(RuntimeError, match=r"its model runner is types\.SimpleNamespace"):
        Wrapper().init_device()


def test_a_device_that_lotcast_cannot_read_is_refused(engine, torch):
    from lotcast.engines._sglang import HOST

    with pytest.raises(SystemExit, match="its logits are on meta"):
        HOST.start(torch.device("meta"))
