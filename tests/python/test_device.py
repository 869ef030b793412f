import os
import platform
import threading

import numpy as np
import pytest

import lotcast as lc


@pytest.mark.parametrize(
    "settings", [{"backend": "tpu"}, {"threads": -1}, {"queues": 3}, {"simd": 4}, {"index": -1}]
)
def test_a_config_is_validated_on_construction(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        lc.DeviceConfig(**settings)


def test_the_environment_is_read_once_and_errors_name_the_variable(monkeypatch):
    for name, value in {"THREADS": " 3 ", "QUEUES": "", "ALLOW_FALLBACK": "Off"}.items():
        monkeypatch.setenv(f"APP_{name}", value)
    config = lc.DeviceConfig.from_env("APP", lc.DeviceConfig(queues=2))
    monkeypatch.setenv("APP_THREADS", "3x")
    assert config == lc.DeviceConfig(threads=3, queues=2, allow_fallback=False)
    assert config.open().describe()["opened"]["threads"] == 3
    with pytest.raises(ValueError, match="APP_THREADS must be an integer"):
        lc.DeviceConfig.from_env("APP")


def test_fallback_warns_with_its_reason_or_raises():
    with pytest.warns(RuntimeWarning, match="no GPU 1000|no CUDA back end"):
        description = lc.open_device("cuda", index=1000).describe()
    assert description["requested"]["backend"] == "cuda"
    assert (description["opened"]["backend"], description["gpu"]) == ("cpu", None)
    assert "CUDA" in description["reasons"][0]
    assert description["architecture"] == platform.machine()
    assert description["cores"] == len(os.sched_getaffinity(0))
    foreign = "neon" if platform.machine() == "x86_64" else "avx2"
    with pytest.raises(RuntimeError, match=f"does not run SIMD target {foreign}"):
        lc.open_device(simd=foreign, allow_fallback=False)


def test_closing_waits_for_work_and_later_use_is_an_error():
    z = np.broadcast_to(np.zeros(200000, np.float32), (20000, 200000))
    out = lc.Draw(np.full(len(z), -5, np.int32), np.zeros(len(z), np.int32))
    with lc.open_device() as device:
        sampler = lc.Sampler(z.shape[1], device=device)
        worker = threading.Thread(target=lambda: sampler.sample(z, out=out))
        worker.start()
        while out.tokens[0] == -5 and worker.is_alive():
            pass
    assert out.tokens.min() >= 0
    worker.join()
    device.close()
    assert device.closed
    with pytest.raises(RuntimeError, match="sample: the device is closed"):
        sampler.sample(z[0])


def test_a_sampler_works_in_the_callers_buffer(distilgpt2, real):
    size = lc.Sampler.from_config(distilgpt2.config).buffer_bytes
    buffer = bytearray(size)
    sampler = lc.Sampler.from_config(distilgpt2.config, buffer=buffer)
    options = {"top_p": 0.9, "logprobs": 5000, "bias": {1: 1}, "seed": 1, "position": 0}
    assert sampler.sample(real[1], **options).tokens.equal(lc.sample(real[1], **options).tokens)
    assert sampler.held_bytes == 0
    assert any(buffer)
    with pytest.raises(ValueError, match=r"needs a buffer of \d+ bytes"):
        lc.Sampler(50257, buffer=bytearray(99)).sample(real[1])
