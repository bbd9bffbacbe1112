"""The discretisation and its solver against what is known of them independently."""

import numpy as np
import pytest

from adaptive_dd.partition.files import from_document
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.tiles.solving.fixed import Discretisation
from tests.examples import SQUARE, STRIP, error_of, problem_of
from tests.tiled import solved, solver_for

HARMONIC, DECAY, CARRIED = "sin(3*x + 1)*exp(3*y)", "exp(-2*t)*sin(4*x + 1)", "sin(5*(x - t))"
SMOOTH = {
    "elliptic": ("laplace(u) = 0", ["on boundary"], SQUARE, HARMONIC),
    "parabolic": ("8*u_t = u_xx", ["on boundary", "at t = 0"], STRIP, DECAY),
    "hyperbolic": ("u_t + u_x = 0", ["at x = 0", "at t = 0"], STRIP, CARRIED),
}


def smooth(name):
    equation, places, domain, exact = SMOOTH[name]
    conditions = [f"u = {exact} {place}" for place in places]
    return problem_of(equation, conditions, domain, reference={"u": exact})


def grid(problem, count):
    return {"kind": "grid", "edges": {name: {"count": count} for name in problem.coordinates}}


def first_window(problem, degree, count):
    solver = solver_for(problem, degree)
    partition = from_document(grid(problem, count), solver.problem)
    return next(Discretisation(solver, tiling_of(solver.problem, partition)).windows())


@pytest.mark.parametrize("degree", [4, 6])
@pytest.mark.parametrize("name", SMOOTH)
def test_the_error_falls_as_the_tiles_width_to_about_the_degree(name, degree):
    problem = smooth(name)
    coarse, fine = (error_of(solved(problem, grid(problem, n), degree), problem) for n in (3, 6))
    assert degree - problem.order() < np.log2(coarse / fine) < degree + 2


@pytest.mark.parametrize("name", SMOOTH)
def test_the_error_falls_exponentially_with_the_degree(name):
    problem = smooth(name)
    errors = [error_of(solved(problem, grid(problem, 2), p), problem) for p in (4, 6, 8, 10)]
    assert (np.diff(np.log10(errors)) < -1).all()


def test_the_jacobian_is_the_residuals_difference_and_the_pullback_its_transpose():
    problem = problem_of(
        ["div((1 + u^2)*grad(u)) = v*u_x", "laplace(v) = exp(u)"],
        ["u = x*y on boundary", "v_n + v^3 = 1 on boundary"],
        shapes={"pin": {"center": [0.4, 0.5], "radius": 0.2, "hole": True}},
        fields=["u", "v"],
    )
    window, rng = first_window(problem, 4, 2), np.random.default_rng(0)
    system, at, step = window.system, window.coefficients, rng.normal(size=(4, 2, 15))
    weights = rng.normal(size=len(system.linearise(at)))
    difference = (system.values(at + 1e-6 * step) - system.values(at - 1e-6 * step)) / 2e-6
    np.testing.assert_allclose(system.times(step), difference, atol=1e-6 * abs(difference).max())
    assert np.vdot(system.pullback(weights), step) == pytest.approx(weights @ difference, 1e-6)


def test_a_problem_without_a_solution_is_not_solved():
    # Bratu's problem has none beyond its turning point, at 3.51 (Boyd, 1986).
    beyond, before = (
        first_window(problem_of(f"u'' + {k}*exp(u) = 0", "u = 0 on boundary", {"x": [0, 1]}), 12, 4)
        for k in (4.5, 3.0)
    )
    assert before.solved.converged
    assert before.on_tiles.mean_residual < 1e-9 < 1e-4 < beyond.on_tiles.mean_residual


def test_a_linear_solve_that_meets_its_cap_is_not_called_converged(monkeypatch):
    assert first_window(smooth("elliptic"), 8, 4).solved.converged
    monkeypatch.setattr("adaptive_dd.tiles.solving.preconditioners.RIDGE", 1e-3)
    monkeypatch.setattr(
        "adaptive_dd.tiles.solving.preconditioners.Preconditioner.most_iterations", 2
    )
    assert not first_window(smooth("elliptic"), 8, 4).solved.converged


def test_a_discretisation_that_is_used_again_builds_no_new_system():
    solver = solver_for(smooth("parabolic"), 6)
    tiling = tiling_of(solver.problem, from_document(grid(solver.problem, 2), solver.problem))
    reused = Discretisation(solver, tiling, is_reused=True)
    for first, second in zip(list(reused.windows()), reused.windows(), strict=True):
        assert second.system is first.system
        np.testing.assert_allclose(second.coefficients, first.coefficients, atol=1e-7)
