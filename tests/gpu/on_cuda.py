"""What the tests need of a machine with a GPU."""

import contextlib

import torch


def put(array):
    return torch.as_tensor(array).cuda()


def capture(call):
    """Returns what the call returned, and a function that replays it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return result, graph.replay


@contextlib.contextmanager
def never_waiting():
    """Fails if torch would wait for the GPU."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


# The tests' transport between threads goes through the host, and so waits.
never_waiting_in_threads = contextlib.nullcontext


def read(message):
    return message.cpu().numpy().tobytes()


def write(message, contents):
    message.copy_(torch.frombuffer(bytearray(contents), dtype=torch.uint8))
