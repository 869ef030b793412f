"""HiGHS, EPLB's published method in plain Python, and DeepSeek-like load."""

import highspy
import numpy as np
from scipy import sparse


def highs(a, b, c):
    """A solver that holds: minimise c @ x with a @ x == b and x >= 0."""
    solver, a = highspy.Highs(), sparse.csr_array(a)
    solver.setOptionValue("output_flag", False)
    solver.addCols(len(c), c, np.zeros(len(c)), np.full(len(c), np.inf), 0, [], [], [])
    solver.addRows(len(b), b, b, a.nnz, a.indptr, a.indices, a.data)
    return solver


def lowest_peak(placement, ranks, counts):
    """The fractional optimum, from a program with a variable for every slot."""
    experts, slots = len(counts), np.arange(len(placement))
    a = np.zeros((experts + ranks, len(slots) + ranks + 1))
    a[placement, slots] = a[experts + slots // (len(slots) // ranks), slots] = 1
    a[experts:, len(slots) :] = np.c_[np.eye(ranks), -np.ones(ranks)]
    solver = highs(a, np.r_[counts, np.zeros(ranks)], np.eye(a.shape[1])[-1])
    solver.run()
    return solver.getObjectiveValue()


def eplb(load, slots, ranks, number=float):
    """Spares go to the heaviest replica, and replicas, heaviest first, to the lightest rank."""
    copies, experts = np.ones(len(load), int), list(range(len(load)))
    while len(experts) < slots:
        experts.append(int(np.argmax(load / copies)))
        copies[experts[-1]] += 1
    each, held, sums = load / copies, [[] for _ in range(ranks)], [0.0] * ranks
    for expert in np.take(experts, np.argsort(-each[experts], kind="stable")).tolist():
        _, rank = min((sums[r], r) for r in range(ranks) if len(held[r]) < slots // ranks)
        held[rank].append(expert)
        sums[rank] += number(each[expert])
    return np.ravel(held)


def deepseek_like(rng, layers, experts, batches):
    """Loads [layers, experts], and batches [layers, batches, experts] of 4,096 x 8 under drift."""
    loads = rng.lognormal(0, 0.8, (layers, experts))
    drifted = loads[:, None] * rng.lognormal(0, 0.25, (layers, batches, experts))
    return loads, rng.multinomial(4096 * 8, drifted / drifted.sum(-1, keepdims=True))


def even_peak(placement, ranks, batches):
    """For an engine that splits each expert evenly over its replicas."""
    layers = zip(placement, batches, strict=True)
    loads = np.array([(steps / np.bincount(layer))[:, layer] for layer, steps in layers])
    return loads.reshape(-1, ranks, loads.shape[-1] // ranks).sum(-1).max(-1).mean()
