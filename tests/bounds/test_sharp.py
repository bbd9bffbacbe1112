import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from adaptive_dd import load_problem
from adaptive_dd.bounds import sharp, steps
from adaptive_dd.bounds.warnings import warnings_about_fit
from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.problem.reading.build import with_settings
from tests.examples import STRIP, error_of, fit_of, problem_of
from tests.tiled import solved


def train_loss(fit):
    return sum(fit.checkpoint.history[-1][1].values())


def sharp_bound(fit, rough=False):
    return sharp.sharp_bound(fit, Budget(work=1e10 if rough else 2e10), rough)


def warnings_of(fit):
    return " ".join(warnings_about_fit(sharp_bound(fit)))


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("heat", ["x = 0.3*t"]),
        ("poisson", ["0.25 < x < 0.75 and 0.25 < y < 0.75"]),
        ("l-shape-hole", []),
        ("clamped-beam", ["x = 1"]),
        ("periodic-advection", []),
    ],
)
def test_the_estimate_is_near_the_true_error_and_the_bound_above_it(name, cuts):
    fit = fit_of(name, cuts, 40)
    bound, estimate = sharp_bound(fit).relative()
    assert estimate == pytest.approx(error_of(fit, name), rel=0.25)
    assert error_of(fit, name) <= bound <= 30 * estimate


def test_the_correction_is_the_error_itself():
    problem, fit = load_problem("heat"), fit_of("heat", iterations=30)
    points, exact = (array[:500] for array in problem.reference.samples)
    error = fit.values(points) - exact
    found = sharp_bound(fit).solution.correction(points) * problem.scales.sizes
    assert np.linalg.norm(found - error) < 0.05 * np.linalg.norm(error)


def test_c1_is_the_least_singular_value():
    # Scaled, u' = 0 is v'/2 on [-1, 1], whose mean weighs so much that v(1) = v(-1). Minimising
    # mean(v'^2)/4 + v(-1)^2 over mean(v^2) gives v = cos(k x) with k tan k = 4, and C1 = k/2.
    fit = fit_of(problem_of("u' = 0", "u(0) = 1", {"x": [0, 1]}))
    assert sharp_bound(fit).stability == pytest.approx(1.26459 / 2, rel=2e-3)


def test_the_bound_holds_at_a_corner_where_the_data_jump():
    angle = "atan(y/(x + 1e-12))"
    corner = problem_of(conditions=f"u = {angle} on boundary", reference={"u": angle})
    fit = fit_of(corner, iterations=40)
    assert error_of(fit, corner) <= sharp_bound(fit, rough=True).relative()[0]


@pytest.mark.parametrize("cuts", [[], ["t = 0.2", "x = 0.7"]])
def test_the_estimate_holds_where_a_flux_is_switched_on(cuts):
    conditions = ["u = 0 at t = 0", "u_x = 0 at x = 0", "u_x = 1 at x = 1"]
    rod = problem_of("u_t = u_xx", conditions, STRIP)
    fit, points = fit_of(rod, cuts, 120), rod.domain.spread(12)
    (x, t), k = rod.domain.to_user(points).T, np.pi * np.arange(1, 400)[:, None]
    series = (np.cos(k) * np.cos(k * x) * np.exp(-(k**2) * t) / k**2).sum(axis=0)
    exact = t + x**2 / 2 - 1 / 6 - 2 * series
    error = np.linalg.norm(fit.values(points)[:, 0] - exact) / np.linalg.norm(exact)
    checked = sharp.sharp_bound(fit, Budget(work=2e11), due=0)
    assert (checked.is_settled, checked.relative()[1]) == (True, pytest.approx(error, rel=0.2))
    bound, estimate = sharp_bound(fit, rough=True).relative()
    assert error < bound
    assert 0.8 * error < estimate < 2 * error


def test_the_estimate_holds_along_a_chain_of_many_slabs():
    cuts = [f"x = {k / 12}" for k in range(1, 12)]
    wave = problem_of(
        "u'' = -9*sin(3*x)", "u = sin(3*x) on boundary", {"x": [0, 1]}, reference={"u": "sin(3*x)"}
    )
    fit = fit_of(wave, cuts, 20)
    assert sharp_bound(fit).relative()[1] == pytest.approx(error_of(fit, wave), rel=0.1)


@pytest.mark.parametrize("slabs", [3, 6])
def test_the_estimate_holds_along_a_chain_of_fourth_order(slabs):
    fit = fit_of("clamped-beam", [f"x = {3 * k / slabs}" for k in range(1, slabs)], 60)
    bound, estimate = sharp_bound(fit).relative()
    assert estimate == pytest.approx(error_of(fit, "clamped-beam"), rel=0.3)
    assert bound >= error_of(fit, "clamped-beam")


def test_a_good_fit_raises_no_warning():
    assert warnings_of(fit_of("heat", iterations=40)) == ""


def test_a_cut_slightly_off_a_characteristic_is_flagged_and_bounded():
    fit = fit_of("advection", ["x = 0.5001*t + 0.2", "x = 0.5*t - 0.2"], 60)
    assert train_loss(fit) < 1e-8
    assert 3e-3 < error_of(fit, "advection") < sharp_bound(fit).relative()[0]
    assert "slightly off the characteristic" in warnings_of(fit)


def test_a_network_that_fits_too_few_points_is_found_out():
    problem = with_settings(
        load_problem("burgers"), "training", sampling="fixed", residual_points=60
    )
    fit = fit_of(problem, iterations=160)
    assert train_loss(fit) < 1e-6
    assert error_of(fit, problem) > 0.1
    found = sharp_bound(fit)
    assert found.relative()[1] == pytest.approx(error_of(fit, problem), rel=0.25)
    delivered = problem.reference.errors(found.solution.values)[0]
    assert delivered < 3 * found.relative(errors=found.corrected)[1] or warnings_about_fit(found)
    hurried = sharp.sharp_bound(fit, Budget(work=1e9))
    said = " ".join(warnings_about_fit(hurried))
    assert "more time" in said
    assert "%" not in said.split("more time")[0], "one level measures no contraction to quote"


def test_a_network_that_has_collapsed_to_zero_is_seen_through_and_corrected():
    fit = fit_of("oscillator", iterations=60)
    found = sharp_bound(fit)
    assert found.relative()[1] == pytest.approx(error_of(fit, "oscillator"), rel=0.1)
    assert error_of(fit, "oscillator") > 0.5 > 1e-6 > error_of(found.solution, "oscillator")


def test_a_resonance_is_flagged_with_its_mode():
    string = problem_of("u'' + 4*pi^2*u = 0", "u = 0 on boundary", {"x": [0, 1]})
    assert re.search(
        "nearly singular.*changes sign.*x = 0.[27]", warnings_of(fit_of(string, iterations=4))
    )


def test_errors_that_an_ignition_amplifies_are_counted():
    # The logistic curve: an error at the start is e^12 times as large by the time that it rises.
    exact = "1/(1 + (1e5 - 1)*exp(-t))"
    flame = problem_of("u_t = u*(1 - u)", "u(0) = 1e-5", {"t": [0, 24]}, reference={"u": exact})
    fit = fit_of(flame, [f"t = {t}" for t in range(4, 24, 4)], 60)
    found = sharp_bound(fit)
    assert found.relative()[1] == pytest.approx(error_of(fit, flame), rel=0.1)
    assert error_of(found.solution, flame) < 3 * found.relative(errors=found.corrected)[1] < 1e-4


def test_the_correction_keeps_a_kink_between_materials_sharp():
    fit = fit_of("two-layer-slab", iterations=20)
    assert (
        error_of(sharp_bound(fit).solution, "two-layer-slab")
        < 1e-10
        < error_of(fit, "two-layer-slab")
    )


def test_a_missing_condition_is_flagged():
    assert "nearly singular" in warnings_of(
        fit_of(problem_of(conditions="u_n = 0 on boundary"), iterations=20)
    )


def test_an_expansion_shock_is_flagged():
    burgers = problem_of("u_t + u*u_x = 0", "u = sign(x - 0.5) at t = 0", STRIP)
    fit = fit_of(burgers, ["x = 0.5"])
    constants = [
        np.r_[0 * s.weights[1:], v] for s, v in zip(fit.checkpoint.subnets, (-1, 1), strict=True)
    ]
    subnets = tuple(
        replace(s, weights=w) for s, w in zip(fit.checkpoint.subnets, constants, strict=True)
    )
    assert "expansion shock" in warnings_of(
        replace(fit, checkpoint=replace(fit.checkpoint, subnets=subnets))
    )


def test_two_levels_that_share_an_error_are_checked_by_a_later_one(monkeypatch):
    fit = fit_of("heat", iterations=30)
    first, second = islice(steps.richer_levels(fit, Meter(Budget(work=2e10))), 2)

    def with_less_residual(level, times):
        share = first.on_tiles.mean_residual / level.on_tiles.mean_residual / times
        residuals = share**2 * level.on_tiles.residuals
        return replace(level, on_tiles=replace(level.on_tiles, residuals=residuals))

    levels = [first, with_less_residual(first, 10), with_less_residual(second, 5)]
    monkeypatch.setattr(steps, "richer_levels", lambda *_: levels)
    found = sharp_bound(fit)
    error = error_of(replace(first.solution, delivered=True), "heat")
    assert found.relative(errors=found.corrected)[1] == pytest.approx(error, rel=0.3)


@pytest.mark.parametrize(("axes", "charge"), [("xyz", 3), ("xyt", 1)])
def test_looking_back_checks_only_a_long_run_and_charges_a_steady_one_more(
    axes, charge, monkeypatch
):
    start = ["u = exp(x)*cos(y) at t = -1"] if "t" in axes else []
    problem = problem_of(
        "u_t = laplace(u)" if start else "laplace(u) = 0",
        ["u = exp(x)*cos(y) on boundary", *start],
        {name: [-1, 1] for name in axes},
        reference={"u": "exp(x)*cos(y)"},
        shapes={"notch": {"x": [0, 2], "y": [0, 2], "hole": True}},
    )
    fit = solved(problem, {"kind": "grid", "edges": {"x": [0], "y": [0]}}, 4)
    long = replace(fit, last_pass=LastPass(1e-3, kept_work=1e15))
    monkeypatch.setattr(steps, "richer_levels", lambda *_: [])
    assert "could not be checked" in warnings_of(fit)
    assert "could not be checked" not in warnings_of(long)
    poorer = solved(problem, {"kind": "grid", "edges": {"x": [0], "y": [0]}}, 2)
    assert sharp_bound(long).relative()[1] == pytest.approx(
        charge * error_of(poorer, problem), rel=0.3
    )
