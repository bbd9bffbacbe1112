from math import pi

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval

import adaptive_dd
from adaptive_dd.hyperbolic.finite_volumes import entropy_solution
from adaptive_dd.hyperbolic.tracking import tracked_fronts
from adaptive_dd.proposers.fronts import along_fronts
from tests.answers import assert_within_bar, scores_of
from tests.examples import problem_of

BURGERS = "u_t + diff(u^2/2, x) = 0"
INFLOW = {
    "equations": BURGERS,
    "conditions": ["u = 0 at t = 0", "u = 1/(1 + t) at x = 0"],
    "domain": {"x": [0, 1], "t": [0, 1]},
}
BEHIND_THE_SHOCK = {"u": "where(x < sqrt(1 + t) - 1, (1 + x)/(1 + t), 0)"}


@pytest.mark.parametrize(
    ("equation", "conditions", "ranges", "fronts"),
    [
        pytest.param(
            "u_t + u*u_x = 0",
            ["u = 0.3 + sin(pi*x) at t = 0", "periodic in x"],
            ([0, 2], [0, 1]),
            lambda t: [1 + 0.3 * t] * (t > 1 / pi),
            id="a wave that breaks",
        ),
        pytest.param(
            BURGERS,
            ["u = where(0 < x < 1, 1, 0) at t = 0", "u = 0 at x = -1"],
            ([-1, 4], [0, 5]),
            lambda t: [0, t, 1 + t / 2] if t < 2 else [0, (2 * t) ** 0.5],
            id="a fan that overtakes a shock",
        ),
        pytest.param(
            "u_t + diff(u^2/2, x) = -u",
            ["u = where(x < 0, 1, 0) at t = 0", "u = exp(-t) at x = -1"],
            ([-1, 1], [0, 2]),
            lambda t: [(1 - np.exp(-t)) / 2],
            id="damping",
        ),
        pytest.param(
            "u_t + diff(u^2/(u^2 + (1 - u)^2), x) = 0",
            ["u = 0 at t = 0", "u = 1 at x = 0"],
            ([0, 1], [0, 0.6]),
            lambda t: [(1 + 2**0.5) / 2 * t],
            id="Buckley-Leverett",
        ),
    ],
)
def test_fronts_are_tracked(equation, conditions, ranges, fronts):
    problem = problem_of(equation, conditions, dict(zip("xt", ranges, strict=True)))
    slabs = tracked_fronts(problem).slabs
    for time in np.linspace(-0.97, 0.97, 14):
        (slab,) = (each for each in slabs if each.start <= time < each.stop)
        points = np.array([[polyval(time, path), time] for path in slab.paths]).reshape(-1, 2)
        t = float(problem.domain.to_user(np.array([0, time]))[1])
        assert problem.domain.to_user(points)[:, 0] == pytest.approx(fronts(t), abs=1e-8)


def test_a_cut_follows_a_curved_shock():
    outputs = {"mass": "integral(u, t = 1)"}
    scores = scores_of(1e-3, **INFLOW, outputs=outputs, reference=BEHIND_THE_SHOCK)
    assert scores.trusted and scores.delivered.error < scores.delivered.error_estimate < 1e-3
    assert_within_bar(scores.outputs["mass"], 0.25, 1e-3)


def test_one_subnet_gets_the_entropy_solution_roughly_and_says_so():
    document = {"fields": "u", "reference": BEHIND_THE_SHOCK, "network": {"kind": "shallow"}}
    summary = adaptive_dd.train(document | INFLOW, seconds=0.5).to_json()
    found = summary["best"]
    assert found["error"] < 0.4 and found["error"] < 1.5 * found["error_estimate"]
    assert not found["trusted"] and "entropy solution" in summary["warnings"][0]


def test_finite_volumes_find_the_plateau_behind_a_dam():
    """Stoker's depth for the depths 2 and 1."""
    problem = problem_of(
        ["h_t + q_x = 0", "q_t + diff(q^2/h + h^2/2, x) = 0"],
        ["h = where(x < 0, 2, 1) at t = 0", "q = 0 at t = 0", "q = 0 on boundary"],
        {"x": [-1, 1], "t": [0, 0.5]},
        fields=["h", "q"],
    )
    scaled = entropy_solution(problem, coarser=2).scaled(np.array([[0.1, 1.0]]))[0, 0]
    depth = problem.scales.offsets[0] + problem.scales.sizes[0] * scaled
    assert depth == pytest.approx(1.45384, abs=5e-3)


def test_the_first_tiles_shrink_toward_the_apex_of_a_fan():
    problem = problem_of(BURGERS, "u = sign(x) at t = 0", {"x": [-1, 1], "t": [0, 0.5]})
    at_apex = [
        t for t in along_fronts(problem).tiles if t.lower[1] == -1 and abs(t.center[0]) < 0.1
    ]
    assert len(at_apex) == 3 and max(tile.half.max() for tile in at_apex) < 1e-4


def test_a_shock_that_equal_areas_would_misplace_is_not_tracked():
    conditions = ["u = where(x < 0, 1, 0) at t = 0", "u = 1/(1 + t) at x = -1"]
    problem = problem_of("u_t + u*u_x = -u^2", conditions, {"x": [-1, 1], "t": [0, 2]})
    assert tracked_fronts(problem) is None
