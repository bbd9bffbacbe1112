from math import pi, sqrt

import numpy as np
import pytest

from adaptive_dd import InputError
from adaptive_dd.linalg.eigen import largest
from adaptive_dd.tiles.modes.dispersion import dispersion_of
from tests.answers import assert_within_bar, scores_of
from tests.examples import problem_of

UNIT, HELD = {"x": [0, 1]}, "u = 0 on boundary"


@pytest.mark.parametrize(
    ("document", "truths"),
    [
        pytest.param(
            {"equations": "-u_xx = lam*u", "conditions": "periodic in x"},
            [0, 4 * pi**2, 4 * pi**2, 16 * pi**2, 16 * pi**2],
            id="repeats",
        ),
        pytest.param(
            {
                "equations": "u_xxxx + lam*u_xx = 0",
                "conditions": ["u = u_x = 0 at x = 0", "u_xx = u_xxx + lam*u_x = 0 at x = 1"],
            },
            [pi**2 / 4, 9 * pi**2 / 4],
            id="buckling, with the load in a condition",
        ),
        pytest.param(
            {
                "equations": "-(k*u_x)_x = lam^2*u/k",
                "domain": {"x": [0, 3]},
                "regions": {"a": "x < 1", "b": "x > 1"},
                "parameters": {"k": {"a": 1, "b": 2}},
            },
            [pi / 2, pi, 3 * pi / 2],
            id="regions, and a squared eigenvalue",
        ),
        pytest.param(
            {
                "fields": ["u", "p"],
                "equations": ["-10*(u_x - p)_x = lam*u", "-p_xx - 10*(u_x - p) = lam*p/10"],
                "conditions": [HELD, "p_x = 0 on boundary"],
                "domain": {"x": [0, "pi"]},
            },
            [60 - sqrt(3500), 90 - sqrt(6500)],
            id="Timoshenko's beam",
        ),
    ],
)
def test_the_lowest_eigenvalues_lie_within_their_bars(document, truths):
    usual = {"domain": UNIT, "conditions": HELD, "eigenvalues": {"lam": {"count": len(truths)}}}
    scores = scores_of(**usual | document)
    assert scores.trusted, scores.warnings
    for found, truth in zip(scores.eigenvalues["lam"], truths, strict=True):
        assert_within_bar(found, truth)


def test_near_takes_the_closest_on_both_sides_and_outputs_have_each_mode_with_norm_one():
    scores = scores_of(
        equations="-u_xx = lam*u",
        conditions=HELD,
        domain={"x": [0, "pi"]},
        eigenvalues={"lam": {"count": 3, "near": 25}},
        outputs={"energy": "integral(u_x^2)"},
    )
    for k, truth in enumerate([16, 25, 36]):
        assert_within_bar(scores.eigenvalues["lam"][k], truth)
        assert_within_bar(scores.outputs[f"energy_{k + 1}"], truth, 1e-4)


@pytest.mark.parametrize(("potential", "edge"), [("3 - 2/cosh(x)^2", 3), ("x^2", 1e6)])
def test_the_continuous_spectrum_begins_at_the_potential_far_away(potential, edge):
    equation, line = f"-u_xx + ({potential})*u = E*u", {"x": ["-inf", "inf"]}
    problem = problem_of(equation, HELD, line, eigenvalues={"E": {"count": 2}})
    assert min(dispersion_of(problem.spectrum.pencil).continuum, 1e6) == pytest.approx(edge)


def test_the_block_iteration_finds_a_threefold_eigenvalue():
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(60, 60)))[0]
    matrix = turn * np.r_[2, 1, 1, 1, 0.5 ** np.arange(1, 57)] @ turn.T
    found = largest(
        lambda vector, _: (matrix @ vector, vector),
        rng.normal(size=(5, 60)),
        np.zeros(5),
        np.ones(60),
        lambda ritz: np.flatnonzero(ritz.residuals > 1e-10),
    )
    np.testing.assert_allclose(found.values, [2, 1, 1, 1, 0.5], 1e-9)


@pytest.mark.parametrize(
    ("equation", "table", "named"),
    [
        ("-u_xx + u^3 = lam*u", {"count": 2}, r"not linear.*\[unknowns\]"),
        ("-u_xx = lam*u + 1", {"count": 2}, "a term without a field"),
        ("-u_xx = u", {"count": 2}, "lam"),
        ("-u_xx = lam*u", {"count": 33}, "32"),
        ("-u_xx = lam*u", {"cuont": 2}, "count"),
    ],
)
def test_a_bad_eigenvalue_problem_is_refused_with_its_cause(equation, table, named):
    with pytest.raises(InputError, match=named):
        problem_of(equation, HELD, UNIT, eigenvalues={"lam": table})
