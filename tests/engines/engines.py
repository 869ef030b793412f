"""Starts the engines that scripts/check-engines installed, on loopback, and compares results."""

import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HOME = HERE.parents[1] / "build/engines"
LOGS = HOME / "logs"

# Without a host address, an engine opens a socket towards an outside one to learn its own.
_ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "HUMMING_DISABLE_PARALLEL_BUILD": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "PYTHONDONTWRITEBYTECODE": "",
    "HF_HUB_ETAG_TIMEOUT": "600",
}
# vLLM picks its GPU runner wherever Triton works, and Triton's interpreter works anywhere.
RUNNERS = {"cpu": {}, "gpu": {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}}


def environment(enabled, runner="cpu", **more):
    ours = {"LOTCAST_ENABLE": "1"} if enabled else {}
    given = {name: value for name, value in os.environ.items() if name != "LOTCAST_ENABLE"}
    return given | _ENVIRONMENT | RUNNERS[runner] | ours | more


def _log(*parts):
    LOGS.mkdir(exist_ok=True)
    return LOGS / ("-".join(map(str, parts)) + ".log")


@functools.cache
def _run_once(engine, scenario, enabled, runner):
    log = _log(engine, scenario, runner, "lotcast" if enabled else "stock")
    results = log.with_suffix(".json")
    with log.open("w") as output:
        done = subprocess.run(
            [HOME / engine / "bin/python", HERE / f"{engine}_run.py", scenario, results],
            env=environment(enabled, runner, VLLM_ENABLE_V1_MULTIPROCESSING="0"),
            stdout=output,
            stderr=output,
        )
    return done.returncode == 0 and results.read_text(), log.read_text()


def run(engine, scenario, enabled, runner="cpu"):
    """A scenario's results, and what the engine printed."""
    results, log = _run_once(engine, scenario, enabled, runner)
    assert results, log[-3000:]
    assert ("is the sampler of" in log) == enabled
    return json.loads(results), log


@contextlib.contextmanager
def serving(engine, enabled, arguments, settings):
    """Yields post(path, body) for a server that is started as its users start it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [HOME / engine / "bin" / engine, "serve", *arguments]
    for name, value in (settings | {"host": "127.0.0.1", "port": port}).items():
        command += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]

    def post(path, body=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}{path}",
            body and json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read() or "null")

    def is_up():
        try:
            return post("/health") is None
        except urllib.error.URLError:
            return False

    log = _log(engine, "server", "lotcast" if enabled else "stock")
    with log.open("w") as output:
        streams = {"stdout": output, "stderr": output, "start_new_session": True}
        server = subprocess.Popen(command, env=environment(enabled), **streams)
    try:
        deadline = time.monotonic() + 900
        while not is_up():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(1)
        assert ("is the sampler of" in log.read_text()) == enabled
        yield post
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def assert_close(ours, stock, path="results"):
    """Equal, but for the last digits of floats."""
    if isinstance(stock, dict):
        assert list(ours) == list(stock), path
        for key in stock:
            assert_close(ours[key], stock[key], f"{path}[{key!r}]")
    elif isinstance(stock, list):
        assert isinstance(ours, list) and len(ours) == len(stock), f"{path}: {ours} and {stock}"
        for index, pair in enumerate(zip(ours, stock, strict=True)):
            assert_close(*pair, f"{path}[{index}]")
    elif isinstance(stock, float):
        assert ours == pytest.approx(stock, abs=2e-4), path
    else:
        assert ours == stock, path


def tokens(results, names=None):
    return {name: results[name]["tokens"] for name in names or results}
