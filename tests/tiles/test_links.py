"""Terms that are not local, and unknowns that a surplus condition determines."""

from math import pi, sqrt

import pytest
from scipy.optimize import brentq
from scipy.special import ellipe, ellipk

from adaptive_dd import InputError
from tests.answers import assert_solved, assert_within_bar, scores_of
from tests.examples import STRIP, problem_of

UNIT, HELD = {"x": [0, 1]}, "u = 0 on boundary"


@pytest.mark.parametrize(
    ("equation", "conditions", "domain", "truth"),
    [
        ("u_xx + 4*(1 - u(0.5)) - 3*mean(u) = 0", HELD, UNIT, "8/7*x*(1 - x)"),
        ("u = 1 - integral((x - s)*u(s), s, 0, x)", [], {"x": [0, 3]}, "cos(x)"),
        ("u(x) - integral(x*s*u(s)^2, s, 0, 1) = 3*x/4", [], UNIT, "x"),
        (
            "u_t = u_xx",
            ["u = exp(-t) at x = 0", "integral(u) = exp(-t)*sin(1)", "u = cos(x) at t = 0"],
            STRIP,
            "exp(-t)*cos(x)",
        ),
    ],
)
def test_an_equation_that_is_not_local_is_solved(equation, conditions, domain, truth):
    document = {"equations": equation, "conditions": conditions, "domain": domain}
    assert_solved(scores_of(**document, reference={"u": truth}))


def test_a_flow_determines_its_pressure_gradient():
    scores = scores_of(
        equations="1e-3*u_yy = -G",
        conditions=[HELD, "integral(u) = 1e-4"],
        domain={"y": [0, 0.01]},
        unknowns={"G": {"guess": 5}},
    )
    assert_within_bar(scores.unknowns["G"], 12 * 1e-3 * 1e-4 / 0.01**3)


def test_a_norm_determines_a_nonlinear_eigenvalue():
    """The mode is a multiple of Jacobi's sn."""
    scores = scores_of(
        equations="-u_xx + 10*u^3 = lam*u",
        conditions=[HELD, "integral(u^2) = 1"],
        domain=UNIT,
        unknowns={"lam": {"guess": pi**2}},
    )
    m = brentq(lambda m: 8 * ellipk(m) * (ellipk(m) - ellipe(m)) - 10, 0.01, 0.99, xtol=1e-15)
    assert scores.trusted
    assert_within_bar(scores.unknowns["lam"], 4 * (1 + m) * ellipk(m) ** 2)


def test_a_travelling_front_determines_its_speed():
    scores = scores_of(
        equations="u'' + c*u' + u*(1 - u)*(u - 0.25) = 0",
        conditions=["u(-inf) = 1", "u(inf) = 0", "u(0) = 0.5"],
        domain={"x": ["-inf", "inf"]},
        unknowns={"c": {"guess": 0.2}},
    )
    assert_within_bar(scores.unknowns["c"], sqrt(2) / 4)


@pytest.mark.parametrize(
    ("equation", "named"),
    [("u_xx = u(x - 0.5)", "outside"), ("u_xx = integral(delta(x - 0.5)*u)", "at a place")],
)
def test_a_term_that_cannot_be_solved_for_is_refused_with_its_cause(equation, named):
    with pytest.raises(InputError, match=named):
        problem_of(equation, HELD, UNIT)
