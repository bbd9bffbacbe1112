"""Ranges that are endless, that vary, that are unknown, and that are swept."""

import runpy
from math import e, exp, tanh

import numpy as np
import pytest

import adaptive_dd
from adaptive_dd import InputError
from adaptive_dd.bounds.far_field import held_only_at_infinity
from tests.answers import assert_solved, assert_within_bar, scores_of
from tests.examples import problem_of


def test_a_field_that_grows_toward_infinity_has_its_condition_there():
    scores = scores_of(
        equations="u''' + u*u''/2 = 0",
        conditions=["u(0) = 0", "u'(0) = 0", "u'(inf) = 1"],
        domain={"x": [0, np.inf]},
        outputs={"shear": "u''(0)", "thickness": "integral(1 - u')"},
    )
    assert_within_bar(scores.outputs["shear"], 0.332057336215196)
    assert_within_bar(scores.outputs["thickness"], 1.7207876575205, 1e-4)


def test_a_range_may_follow_time():
    scores = scores_of(
        equations="u_t = u_xx",
        conditions=["u = exp(x + t) on boundary", "u = exp(x) at t = 0"],
        domain={"x": [0, "1 + t/2"], "t": [0, 1]},
        outputs={"inner": "u(1.2, 1)", "heat": "integral(u, t = 1)"},
        reference={"u": "exp(x + t)"},
    )
    assert_solved(scores)
    assert_within_bar(scores.outputs["inner"], exp(2.2))
    assert_within_bar(scores.outputs["heat"], e * (exp(1.5) - 1))


def test_a_swept_output_has_a_curve_within_its_bars():
    scores = scores_of(
        equations="laplace(u) = m^2*u",
        conditions=["u = 1 at x = 0", "u_n = 0 at x = 1"],
        sweep=["m"],
        domain={"x": [0, 1], "m": [0.5, 2]},
        outputs={"efficiency": "integral(u)"},
    )
    curve = scores.outputs["efficiency"]["curves"]["m"]
    assert (curve["at"][0], curve["at"][-1]) == (0.5, 2)
    for m, value, bar in zip(curve["at"], curve["value"], curve["error_estimate"], strict=True):
        assert_within_bar({"value": value, "error_estimate": bar}, tanh(m) / m)


@pytest.mark.parametrize(
    ("document", "truth", "outside"),
    [
        (
            {"equations": "u_xx = u", "conditions": ["u(0) = 1", "u(inf) = 0"]}
            | {"domain": {"x": [0, np.inf]}},
            lambda x: np.exp(-x),
            -1.0,
        ),
        (
            {"equations": "u_xx = 2", "conditions": ["u(0) = 4", "u = u_x = 0 at x = L"]}
            | {"domain": {"x": [0, "L"]}, "unknowns": {"L": {"guess": 1.2}}},
            lambda x: (2 - x) ** 2,
            2.1,
        ),
    ],
    ids=["endless", "unknown"],
)
def test_exports_are_in_the_users_coordinates(tmp_path, document, truth, outside):
    solution = adaptive_dd.train({"fields": "u"} | document, tolerance=1e-7)
    folder, x = solution.export(tmp_path / "out", formats=["python"]), np.array([[0.3], [1.9]])
    standalone = runpy.run_path(str(folder / "solution.py"))["predict"]
    for predict in (solution.predict, adaptive_dd.load_solution(folder).predict, standalone):
        np.testing.assert_allclose(predict(x), truth(x), atol=1e-6)
    assert np.isnan(solution.predict([[outside]])).all()
    with pytest.raises(InputError, match="deepxde"):
        solution.export(tmp_path / "other", formats=["deepxde"])


def test_a_potential_that_only_infinity_holds_in_a_plane_is_doubted():
    plane, far = {"x": [0, np.inf], "y": [0, np.inf]}, "u = 0 at x = inf or y = inf"
    for near, count in (("u_x = (y^2 - 1)/(y^2 + 1)^2", 1), ("u = 1/(1 + y^2)", 0)):
        problem = problem_of(conditions=[far, f"{near} at x = 0", "u_y = 0 at y = 0"], domain=plane)
        assert len(held_only_at_infinity(problem)) == count
