"""The simplex method on exact fractions, for programs that no floating-point solver can judge."""

from fractions import Fraction

import numpy as np

from lotcast import LpStatus


def _pivot(table, basis, row, column):
    table[row] /= table[row, column]
    for other in range(len(table)):
        if other != row:
            table[other] -= table[other, column] * table[row]
    basis[row] = column


def _minimise(table, basis, cost, columns):
    """By Bland's rule. Returns the minimum, or None if there is none."""
    while True:
        reduced = cost[:columns] - cost[basis] @ table[:, :columns]
        column = next((j for j in range(columns) if reduced[j] < 0), None)
        if column is None:
            return cost[basis] @ table[:, -1]
        rows = [i for i in range(len(table)) if table[i, column] > 0]
        if not rows:
            return None
        row = min(rows, key=lambda i: (table[i, -1] / table[i, column], basis[i]))
        _pivot(table, basis, row, column)


def solve(a, b, c):
    """The status and the objective."""
    exact, (m, n) = np.vectorize(Fraction, [object]), np.shape(a)
    signs = np.where(np.less(b, 0), -1.0, 1.0)
    table, basis = exact(np.c_[a * signs[:, None], np.eye(m), b * signs]), list(range(n, n + m))
    if _minimise(table, basis, exact(np.r_[np.zeros(n), np.ones(m)]), n) > 0:
        return LpStatus.INFEASIBLE, None
    for row in range(m):
        if basis[row] >= n and any(table[row, :n]):
            _pivot(table, basis, row, np.flatnonzero(table[row, :n])[0])
    least = _minimise(table, basis, exact(np.r_[c, np.zeros(m)]), n)
    return (LpStatus.UNBOUNDED, None) if least is None else (LpStatus.OPTIMAL, float(least))


def badly_scaled(rng):
    """Small whole numbers, of which a few in A, in b or in c are made huge or tiny."""
    m, n = rng.integers(1, 6), rng.integers(1, 9)
    a = rng.integers(-3, 4, (m, n)) * (rng.random((m, n)) < 0.6) * 1.0
    b = a @ rng.integers(3, size=n) if rng.random() < 0.6 else rng.integers(-3, 4, m) * 1.0
    program = a, b, rng.integers(-2, 6, n) * 1.0
    part = program[rng.integers(3)].reshape(-1)
    part[rng.integers(part.size, size=2)] *= 2.0 ** rng.integers(-50, 51)
    return program
