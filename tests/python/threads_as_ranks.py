"""A group whose ranks are threads, which counts what they send."""

import threading
from concurrent.futures import ThreadPoolExecutor


class Rank:
    def __init__(self, rank, size, barrier, board):
        self.rank, self.size, self.barrier, self.board, self.sent = rank, size, barrier, board, []

    def all_gather(self, mine, everyone):
        self.sent.append(len(mine))
        self.board[self.rank] = bytes(mine)
        self.barrier.wait(timeout=20)
        everyone[:] = b"".join(self.board)
        self.barrier.wait(timeout=20)


def run(size, call):
    """Returns each rank's result or exception, and the sizes of rank 0's messages."""
    barrier, board = threading.Barrier(size), [b""] * size
    ranks = [Rank(rank, size, barrier, board) for rank in range(size)]
    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(call, rank) for rank in ranks]
    return [future.exception() or future.result() for future in futures], ranks[0].sent
