from types import SimpleNamespace

import numpy as np
import pytest

from adaptive_dd.linalg.krylov import LeastSquares, least_singular, least_squares

J = np.random.default_rng(0).normal(size=(40, 12)) * np.geomspace(1, 1e-2, 12)
RESIDUALS = np.random.default_rng(1).normal(size=40)
OPERATOR = SimpleNamespace(times=J.dot, pullback=J.T.dot)


def solve(most_iterations, start=None):
    start = start or LeastSquares(np.zeros(12), RESIDUALS)
    return least_squares(OPERATOR, lambda gradient: gradient, start, 1e-22, 0.0, most_iterations)


def test_conjugate_gradients_find_the_least_squares_solution():
    found = solve(200)
    assert found.converged
    np.testing.assert_allclose(found.step, np.linalg.lstsq(J, -RESIDUALS)[0], rtol=1e-6)
    np.testing.assert_allclose(found.residuals, RESIDUALS + J @ found.step, atol=1e-10)


def test_a_solve_that_meets_its_cap_says_so_and_can_go_on():
    capped = solve(3)
    assert (capped.converged, capped.iterations) == (False, 3)
    assert solve(200, capped).loss == pytest.approx(solve(200).loss)


def test_inverse_iteration_finds_the_least_singular_value():
    weak = J * np.r_[np.ones(11), 0.01]
    operator = SimpleNamespace(times=weak.dot, pullback=weak.T.dot)
    value, _ = least_singular(operator, np.linalg.inv(weak.T @ weak).dot, np.full(12, 4.0))
    assert value == pytest.approx(np.linalg.svd(weak)[1][-1] / 2, rel=1e-6)
