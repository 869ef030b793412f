import balance_oracle as oracle
import lp_oracle
import numpy as np
import pytest
from scipy.optimize import linprog
from test_balancer import random_case

import lotcast as lc


def test_the_program_has_the_documented_form():
    a, b, c = lc.Balancer([0, 1, 0, 2], ranks=2).linear_program([5, 2, 3])
    np.testing.assert_allclose(b, [0.5, -0.2, -0.3])
    assert a[:, :-1].tolist() == [[1, 1, 0, 0, 0], [1, 0, 1, 0, -1], [0, 1, 0, 1, -1]]
    np.testing.assert_allclose(a.sum(1), b)
    assert c.tolist() == [0, 0, 0, 0, 1, 1000]


def test_its_probabilities_reach_highs_optimum():
    for seed in range(1500):
        _, placement, ranks, counts = random_case(seed)
        balancer, total = lc.Balancer(placement, ranks), max(counts.sum(), 1)
        solution = lc.solve_lp(*balancer.linear_program(counts))
        assert solution.status == lc.LpStatus.OPTIMAL
        optimum = pytest.approx(oracle.lowest_peak(placement, ranks, counts) / total, abs=1e-7)
        assert solution.objective == optimum
        shares, held = balancer.probabilities_from(solution.x, counts), balancer.replicas >= 0
        homes = balancer.replicas[held] // (len(placement) // ranks)
        assert np.bincount(homes, (shares * counts[:, None])[held]).max() / total == optimum


def test_any_program_gets_highs_status_and_objective():
    rng, seen = np.random.default_rng(0), []
    for trial in range(1500):
        m, n = rng.integers(1, 9), rng.integers(1, 14)
        a = rng.integers(-3, 4, (m, n)) * (rng.random((m, n)) < 0.7)
        a[-1] = a[0] * 2 if trial % 5 == 0 else a[-1]
        b = a @ rng.integers(3, size=n) if trial % 3 else rng.integers(-3, 4, m)
        c = rng.integers(-2, 6, n)
        expected = linprog(c, A_eq=a, b_eq=b, options={"presolve": False})
        rows, columns = 10.0 ** rng.integers(-2, 3, (m, 1)), 10.0 ** rng.integers(-2, 3, n)
        solution = lc.solve_lp(a * rows * columns, b * rows[:, 0], c * columns)
        seen.append(int(solution.status))
        assert solution.status == {0: 0, 2: 1, 3: 2}[expected.status], trial
        if solution.status == 0:
            assert solution.objective == pytest.approx(expected.fun, rel=1e-6, abs=1e-6), trial
            np.testing.assert_allclose(a @ (solution.x * columns), b, atol=1e-5)
        else:
            assert np.isnan(solution.x).all()
    assert np.bincount(seen).min() > 100


@pytest.mark.parametrize(
    ("program", "status", "objective"),
    [
        (([[1, 0], [0, 1]], [-1, 1e10], [0, 1]), lc.LpStatus.INFEASIBLE, np.nan),
        (([[1, 1e-14], [0, 1]], [0, 1], [1, 1]), lc.LpStatus.INFEASIBLE, np.nan),
        (([[1e6, 1e-6], [-1, 100]], [0, 100], [0, -1]), lc.LpStatus.INFEASIBLE, np.nan),
        (([[1, 0, 0], [0, 1, 1]], [0, 1e15], [-1, 0, 1]), lc.LpStatus.OPTIMAL, 0),
        (([[1, 0, 0], [0, 1, 1]], [2, 1], [0, 0, 1e15]), lc.LpStatus.OPTIMAL, 0),
        (([[1, 1, 1]], [1], [1, 2, 1e12]), lc.LpStatus.OPTIMAL, 1),
        (([[1, -1, 1]], [1], [-1, 0, 1e15]), lc.LpStatus.UNBOUNDED, np.nan),
        ((np.eye(11) - 10 * np.eye(11, k=-1), np.eye(11)[0], np.ones(11)), 0, 11_111_111_111),
    ],
)
def test_one_huge_entry_hides_no_small_one(program, status, objective):
    solution = lc.solve_lp(*program)
    if solution.status != lc.LpStatus.LIMIT_REACHED:
        assert solution.status == status
        assert solution.objective == pytest.approx(objective, rel=1e-6, abs=1e-6, nan_ok=True)


def test_a_program_whose_scaling_overflows_reaches_the_limit():
    assert lc.solve_lp([[1e-320]], [1], [1]).status == lc.LpStatus.LIMIT_REACHED


def test_a_badly_scaled_program_gets_the_exact_status_or_none():
    rng, given_up = np.random.default_rng(0), 0
    for trial in range(600):
        a, b, c = lp_oracle.badly_scaled(rng)
        solution, (status, objective) = lc.solve_lp(a, b, c), lp_oracle.solve(a, b, c)
        given_up += solution.status == lc.LpStatus.LIMIT_REACHED
        assert solution.status in (status, lc.LpStatus.LIMIT_REACHED), trial
        if solution.status == lc.LpStatus.OPTIMAL:
            assert solution.objective == pytest.approx(objective, rel=1e-6, abs=1e-6), trial
    assert given_up < 12


def test_a_batch_and_the_iteration_limit():
    a, b, c = [[1, 1]], [[2], [-1], [4]], [3, 1]
    solution = lc.solve_lp(a, b, c)
    assert solution.status.tolist() == [0, 1, 0]
    np.testing.assert_allclose(solution.x, [[0, 2], [np.nan] * 2, [0, 4]], atol=1e-6)
    stopped = lc.solve_lp(a, b[0], c, max_iterations=1)
    assert stopped.status == lc.LpStatus.LIMIT_REACHED
    assert np.isnan(stopped.objective)
    with pytest.raises(ValueError, match="b must be finite"):
        lc.solve_lp(a, [np.inf], c)


@pytest.mark.parametrize("seed", range(12))
def test_large_sparse_programs_with_dense_columns_reach_highs_optimum(seed):
    rng = np.random.default_rng(seed)
    loads = rng.lognormal(0, 0.8, 384)
    balancer = lc.Balancer(lc.plan_placement(loads, 480, 96), 96)
    a, b, c = balancer.linear_program(rng.multinomial([0, 1, 32768][seed % 3], loads / loads.sum()))
    if seed % 2:
        a, b = np.r_[a, a[:1] + a[-1:]], np.r_[b, b[0] + b[-1]]
        assert lc.solve_lp(a, np.r_[b[:-1], b[-1] + 1], c).status == lc.LpStatus.INFEASIBLE
    assert lc.solve_lp(a, b, c).objective == pytest.approx(linprog(c, A_eq=a, b_eq=b).fun, abs=1e-7)
