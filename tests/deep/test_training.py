import tomllib
from dataclasses import replace

import numpy as np
import pytest

from adaptive_dd import load_problem
from adaptive_dd.deep.shock_fitting import AnchoredCut, advance_with_cuts
from adaptive_dd.deep.training import advance
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.partition.stages import causal_stages
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.problem.reading.build import with_settings
from tests.examples import QUICK, STRIP, error_of, fit_of, problem_of

HEAT = load_problem(tomllib.loads(QUICK))
SMALL = {"sampling": "fixed", "residual_points": 200}


@pytest.mark.parametrize(
    ("name", "cuts", "iterations", "error"),
    [
        ("advection", ["abs(x - 0.5*t) < 0.2"], 40, 1e-4),
        ("periodic-advection", ["x = 0.4"], 60, 1e-3),
        ("clamped-beam", ["x = 1"], 80, 1e-4),
        ("struck-string", ["t = 0.5"], 160, 1e-2),
        ("two-layer-slab", [], 160, 1e-3),
        ("boundary-layer", ["x = 0.2"], 200, 1e-2),
        ("l-shape-hole", [], 80, 1e-3),
    ],
)
def test_training_reaches_the_closed_form(name, cuts, iterations, error):
    assert error_of(fit_of(name, cuts, iterations), name) < error


def test_marched_slabs_carry_an_oscillation_far_from_its_conditions():
    problem = with_settings(load_problem("oscillator"), "network", width=8, depth=1)
    assert error_of(fit_of(problem, [f"x = {x}" for x in range(-25, 30, 5)], 400), problem) < 1e-2


def test_a_system_in_four_coordinates_trains():
    exact = {"u": "x*y + z^2 + 2*t", "v": "x - t"}
    conditions = [
        f"{f} = {g} {where}" for f, g in exact.items() for where in ("at t = 0", "on boundary")
    ]
    domain = {name: [0, 1] for name in "txyz"}
    equations = ["u_t = laplace(u) + u_xy - v_x", "v_t + u_zz = laplace(v) + 1"]
    problem = problem_of(equations, conditions, domain, fields=["u", "v"], reference=exact)
    assert error_of(fit_of(problem, ["x = 0.5"], 30), problem) < 1e-2


def test_sines_solve_heat_in_torch_and_go_on_from_stored_bytes():
    problem = with_settings(HEAT, "network", activation="sine")
    problem = with_settings(problem, "training", **SMALL, backend="torch")
    fit = fit_of(problem, ["t = 0.5"], 30)
    assert error_of(fit, problem) < 0.06
    restored = Checkpoint.from_bytes(fit.checkpoint.to_bytes(), problem.scales)
    first, second = (
        advance(fit.problem, fit.partition, c, Meter(Budget(iterations=3)))
        for c in (fit.checkpoint, restored)
    )
    np.testing.assert_array_equal(first.subnets[1].weights, second.subnets[1].weights)


def test_the_kernel_and_torch_train_alike():
    fused, plain = (
        fit_of(with_settings(HEAT, "training", backend=b), ["x = 0.5"], 6)
        for b in ("numba", "torch")
    )
    np.testing.assert_allclose(
        *(fit.checkpoint.subnets[0].weights for fit in (fused, plain)), 1e-6, 1e-8
    )


def test_millimetres_and_metres_train_alike():
    def rod(length, kelvin):
        conditions = ["u(0) = cold", "k*u'(L) + h*(u(L) - cold) = q"]
        numbers = {"L": 0.2 * length, "k": 40 / length / kelvin, "h": 90 / length**2 / kelvin}
        numbers |= {"q": 7e3 / length**2, "s": 4e5 / length**3, "cold": 290 * kelvin}
        problem = problem_of("k*u'' + s*x/L = 0", conditions, {"x": [0, "L"]}, parameters=numbers)
        return fit_of(problem, iterations=6).values(np.linspace(-1, 1, 9)[:, None]) / kelvin

    np.testing.assert_allclose(rod(1e3, 1e-6), rod(1, 1), 1e-7)


def test_stored_weights_keep_their_meaning_if_the_scales_change():
    fit, points = fit_of(HEAT), HEAT.domain.spread(4)
    other = replace(
        fit.problem, scales=replace(HEAT.scales, offsets=np.array([3.0]), sizes=np.array([7.0]))
    )
    moved = replace(
        fit,
        problem=other,
        checkpoint=Checkpoint.from_bytes(fit.checkpoint.to_bytes(), other.scales),
    )
    np.testing.assert_allclose(moved.values(points), fit.values(points), 1e-12)


def test_slabs_march_away_from_the_conditions():
    assert causal_stages(fit_of(HEAT, ["t = 0.5", "x = 0.5"]).layout) == [[0, 1], [2, 3]]
    stages = causal_stages(fit_of("oscillator", ["x = -15", "x = 0", "x = 15"]).layout)
    assert list(map(sorted, stages)) == [[1, 2], [0, 3]]


def test_divergence_names_its_term():
    with pytest.raises(Diverged, match="equation 1 is not finite"):
        fit_of(problem_of("u_t = log(u - 100)", "u = x at t = 0", STRIP), iterations=2)


def test_shock_fitting_finds_a_shocks_speed():
    burgers = problem_of(
        "u_t + u*u_x = 0", ["u = where(x < 0.2, 1, 0) at t = 0", "u = 1 at x = 0"], STRIP
    )
    fit = fit_of(burgers, ["x = 0.2 + 0.4*t"])
    (cut,) = advance_with_cuts(
        fit, [AnchoredCut(0, (-0.6, -1.0))], Meter(Budget(iterations=60))
    ).partition.cuts
    assert -cut.normal[1] / cut.normal[0] == pytest.approx(0.5, abs=1e-4)
