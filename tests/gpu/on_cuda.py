"""What the tests need of a machine with a GPU."""

import torch


def put(array):
    return torch.as_tensor(array).cuda()


def capture(call):
    """Returns what the call returned, and a function that replays it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return result, graph.replay


def read(message):
    return message.cpu().numpy().tobytes()


def write(message, contents):
    message.copy_(torch.frombuffer(bytearray(contents), dtype=torch.uint8))
