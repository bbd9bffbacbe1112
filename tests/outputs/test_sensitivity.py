from functools import partial

import numpy as np
import pytest

from adaptive_dd.outputs.sensitivity import functionals_of
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.fits import as_fit, features_of, on_tiles_of
from adaptive_dd.tiles.solving.window import WindowSolver
from tests.examples import problem_of
from tests.tiled import tiled

# A strong peak lies beyond the left end of a strip, and a weak one beyond the right.
PEAKS = "(x + 0.1)/((x + 0.1)^2 + (y - 0.5)^2) + 0.01*(x - 4.1)/((x - 4.1)^2 + (y - 0.5)^2)"
SLOPE = -1 / 4.09**2 - 0.01 / 0.11**2


def slope_error(steered):
    problem = problem_of(
        conditions=f"u = {PEAKS} on boundary",
        domain={"x": [0, 4], "y": [0, 1]},
        outputs={"slope": "u_x(3.99, 0.5)"},
    ).blind
    goal = Goal(1e-9, most_tiles=90, outputs=partial(functionals_of, problem) if steered else None)
    solver = WindowSolver(problem, features_of(problem, 6), Meter(Budget()))
    fit = as_fit(problem, adapt(solver, [Tile.whole(2)], goal).on_tiles)
    ends = fit.values(problem.domain.to_unit(np.array([[3.99 - 1e-6, 0.5], [3.99 + 1e-6, 0.5]])))
    return abs(np.diff(ends[:, 0]).item() / 2e-6 - SLOPE)


def test_the_same_number_of_tiles_gives_a_better_output_when_it_steers_them():
    assert slope_error(steered=True) < slope_error(steered=False) / 5


def test_an_integral_over_flat_faces_and_a_curved_wall_weighs_each_by_its_area():
    problem = problem_of(
        domain={name: [-1, 1] for name in "xyz"},
        shapes={"ball": {"level": "x^2 + y^2 + z^2 - 0.25", "hole": True}},
        outputs={"total": "integral(u, boundary)"},
    ).blind
    (functional,) = functionals_of(problem, on_tiles_of(tiled(problem)))
    on_ball = np.linalg.norm(functional.points, axis=1) < 0.6
    ball, faces = (functional.weights[0, rows].sum() for rows in (on_ball, ~on_ball))
    assert ball / faces == pytest.approx(np.pi / 24, rel=0.02)
