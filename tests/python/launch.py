"""Starts real ranks on this machine, over its loopback interface."""

import os
import subprocess
import sys

ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def command(transport, ranks):
    """The words that come before a program. For gloo that must be a Python script."""
    if transport == "mpi":
        return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader",
                "--mca", "oob_tcp_if_include", "lo", "-n", str(ranks)]  # fmt: skip
    return [sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--local-addr=127.0.0.1",
            "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0",
            f"--nproc-per-node={ranks}"]  # fmt: skip


def run(transport, ranks, program, *arguments):
    python = [sys.executable] if transport == "mpi" and str(program).endswith(".py") else []
    words = [*command(transport, ranks), *python, program, *arguments]
    environment = os.environ | ENVIRONMENT
    return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=600)
