"""What the survey suggests, and how Optuna's numbers move a partition."""

import numpy as np
import pytest
import sympy as sp

from adaptive_dd import load_problem
from adaptive_dd.bounds.scores import Accuracy, Scores, SharpParts
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import coordinate
from adaptive_dd.partition.files import from_texts
from adaptive_dd.proposers.xpinn.from_survey import sketches_from
from adaptive_dd.proposers.xpinn.movable import Movable
from adaptive_dd.proposers.xpinn.rungs import winner
from adaptive_dd.store.rows import Outcome, Proposal, Trial

X, Y = coordinate(0), coordinate(1)


class Known:
    """Stands for a survey whose solution is a formula in unit coordinates."""

    def __init__(self, name, formula):
        self.problem, self._formula = load_problem(name).blind, formula

    def gradients(self, points):
        return np.array([[evaluate(self._formula.diff(x), points) for x in (X, Y)]])


def suggested(name, formula, origin):
    return [s.partition for s in sketches_from(Known(name, formula), 0) if s.origin == origin]


def test_a_peak_is_enclosed_closely():
    first = suggested("peak", sp.exp(-100 * ((X + 0.4) ** 2 + (Y - 0.3) ** 2)), "cluster")[0]
    labels = first.label(
        np.array([[-0.4, 0.3], [-0.55, 0.3], [-0.4, 0.45], [0.1, 0.3], [-0.4, -0.2]])
    )
    assert (labels == labels[0]).tolist() == [True, True, True, False, False]


def test_a_travelling_front_gets_a_strip_along_its_path():
    strip = suggested("front", sp.tanh((X - 0.3 * Y) / 0.02), "cluster")[0]
    assert [-cut.normal[1] / cut.normal[0] for cut in strip.cuts] == pytest.approx(
        [0.3] * 2, abs=0.02
    )


def test_a_grid_has_its_cells_where_the_waves_are():
    grid = suggested("peak", sp.sin(20 * X) * sp.sin(5 * Y), "wavelength")[0]
    assert (grid.count, sum(cut.normal == (1, 0) for cut in grid.cuts)) in ((8, 7), (8, 3))


@pytest.mark.parametrize(
    ("cut", "changed", "expected"),
    [
        ("x = 3 + t", {"x": 3.2, "dx_dt": 1.4}, "x = 3.2 + 1.4*(t - 0.5)"),
        ("t = 0.5", {"t": 0.55}, "t = 0.55"),
        ("2 < x < 4 and t > 0.5", {"x_high": 4.2}, "2 < x < 4.2 and t > 0.5"),
        (
            "(x - 3)^2 + (t - 0.5)^2/0.09 < 1",
            {"x_radius": 1.25},
            "(x - 3)^2/1.5625 + (t - 0.5)^2/0.09 < 1",
        ),
    ],
)
def test_a_cuts_numbers_are_in_the_users_units(cut, changed, expected):
    problem = load_problem("convection")
    movable = Movable(problem, from_texts([cut], problem))
    params = {name: choice.usual for name, choice in movable.choices.items()}
    moved = movable.at(params | {f"cut_1.{name}": value for name, value in changed.items()})
    points = problem.domain.spread(12)
    assert (moved.label(points) == from_texts([expected], problem).label(points)).all()


def finalist(family, errors):
    seeds = tuple(Accuracy(error, error) for error in errors)
    parts = SharpParts(errors[0], errors[0], 0, 0, 0, (), ())
    outcome = Outcome("complete", 0, scores=Scores(0, (), parts, seeds[0], {}, ()), seeds=seeds)
    return Trial(family, Proposal("optuna", 0, 1 + family, family, kind="recipe"), outcome, 9)


@pytest.mark.parametrize(
    ("errors", "family"),
    [([0.2, 1.5, 0.4], 0), ([0.8, 0.8, 0.8], 0), ([0.3, 0.35, 0.33], 1), ([0.01, 0.1, 0.03], 1)],
)
def test_a_partition_wins_only_by_more_than_seeds_differ(errors, family):
    assert winner([finalist(0, [0.9, 1.0, 1.1]), finalist(1, errors)]).number == family
