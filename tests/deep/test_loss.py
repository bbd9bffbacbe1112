from dataclasses import replace

import numpy as np
import pytest
import torch

from adaptive_dd import load_problem
from adaptive_dd.deep.optimizers import gauss_newton
from adaptive_dd.deep.training import points_of
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.problem.reading.build import with_settings
from tests.examples import STRIP, fit_of, problem_of


def jumps(problem, normal, sides, point=(0.5, 0.5), gap=(0, 0)):
    """Return each interface term, for jets given as {orders: value} on the two sides."""
    points = [np.array([point]) + sign * np.array(gap) for sign in (-1, 1)]
    return {
        term.name.removeprefix("interface_"): term.form.at(points, np.array([normal])).values(
            [sides[jet.side].get(jet.orders, 0.0) for jet in term.form.jets]
        )[0]
        for term in derived_loss(problem).interfaces
    }


def test_a_kink_across_materials_costs_nothing_when_flux_is_continuous():
    slab = load_problem("two-layer-slab")
    kink = jumps(slab, (0, 1), [{(0, 1): 400}, {(0, 1): 1.38}], gap=(0, 1e-9))
    straight = jumps(slab, (0, 1), [{(0, 1): 1}, {(0, 1): 1}], gap=(0, 1e-9))
    assert kink == pytest.approx({"value_1": 0, "flux_1": 0})
    assert straight["flux_1"] == pytest.approx(400 - 1.38)


@pytest.mark.parametrize("equation", ["u_t + u*u_x = 0", "u_t + diff(u^2/2, x) = 0"])
def test_only_a_compressive_shock_at_rankine_hugoniots_speed_is_free(equation):
    burgers, high, low = problem_of(equation, "u = x at t = 0", STRIP), {(0, 0): 3}, {(0, 0): 1}
    assert jumps(burgers, (1, -2), [high, low]) == {"flux_1": 0, "entropy": 0}
    assert jumps(burgers, (1, -2.5), [high, low])["flux_1"] == 1
    assert jumps(burgers, (1, -2), [low, high]) == {"flux_1": 0, "entropy": 2}


def test_a_wave_needs_its_velocity_across_a_cut_in_time():
    found = jumps(load_problem("struck-string"), (0, 1), [{(0, 1): 1}, {(0, 1): 4, (1, 0): 9}])
    assert found == {"value_1": 0, "flux_1": 3}


@pytest.mark.parametrize("order", range(4))
def test_a_beam_needs_every_derivative_below_the_fourth(order):
    found = jumps(load_problem("clamped-beam"), (1,), [{}, {(order,): 1}], (1.0,), (0,))
    assert np.count_nonzero(list(found.values())) == 1


@pytest.mark.parametrize("name", ["heat", "clamped-beam"])
def test_one_function_on_both_sides_of_a_cut_has_no_jump(name):
    fit = fit_of(name, ["x = 0.3"])
    subnets = [fit.checkpoint.subnets[0].reframed(frame) for frame in fit.layout.frames]
    residuals = points_of(fit.layout, fit.checkpoint)
    losses = residuals.by_term(residuals.values(residuals.jets(subnets)))
    assert losses["interface_value_1"] < 1e-26


@pytest.mark.parametrize("space", ["kept", "swept", "residual"])
def test_a_step_solves_the_damped_normal_equations_of_the_true_jacobian(monkeypatch, space):
    problem = with_settings(load_problem("kdv"), "network", width=3, depth=1)
    fit = fit_of(problem, ["x = 0.2", "t = 0.5"])
    subnets, residuals = fit.checkpoint.subnets, points_of(fit.layout, fit.checkpoint)
    free = [2, 0, 3, 1]

    def values(k, step):
        moved = [
            replace(s, weights=s.weights + step) if i == k else s for i, s in enumerate(subnets)
        ]
        return residuals.values(residuals.jets(moved))

    J = np.array([(values(k, h) - values(k, -h)) / 2e-6 for k in free for h in 1e-6 * np.eye(13)]).T
    monkeypatch.setattr(gauss_newton, "KEPT_ENTRIES", 0 if space == "swept" else 10**9)
    kind = gauss_newton.ResidualSpace if space == "residual" else gauss_newton.WeightSpace
    r, other = values(0, 0), np.random.default_rng(0).normal(size=len(J))
    system = kind(residuals, subnets, free, residuals.partials(residuals.jets(subnets)), r)
    system.damp(0.1)
    for found, vector in ((system.step(), r), (system.step(other), other)):
        truth = np.linalg.solve(J.T @ J + 0.1 * np.eye(52), J.T @ vector)
        np.testing.assert_allclose(np.concatenate(found), truth, 1e-5, 1e-7)


def test_the_papers_loss_is_its_equations_3_to_6():
    weights = {"boundary_weight": 20.0, "interface_weight": 7.0, "interface_residual_weight": 3.0}
    settings = {"loss": "paper", "sampling": "fixed", "interface_gradient_weight": 30.0} | weights
    fit = fit_of(problem_of("laplace(u) = 1", training=settings), ["x = 0.4"])
    problem, residuals = fit.problem, points_of(fit.layout, fit.checkpoint)

    def state(k, points):
        subnet, x = (
            fit.checkpoint.subnets[k],
            torch.tensor(problem.domain.to_user(points), requires_grad=True),
        )
        own = (2 * x - 1) @ torch.tensor(subnet.frame.matrix).T + torch.tensor(subnet.frame.shift)
        u = problem.scales.offsets[0] + problem.scales.sizes[0] * subnet.module()(own)[:, 0]
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        laplacian = sum(
            torch.autograd.grad(slope[:, i].sum(), x, retain_graph=True)[0][:, i] for i in (0, 1)
        )
        return u, slope, laplacian - 1, x[:, 0]

    interior, boundary, interface = (sites for _, sites in residuals.placed)
    total = 0
    for k in (0, 1):
        total += state(k, interior.points[interior.owners == k])[2].square().mean()
        u, _, _, x = state(k, boundary.points[boundary.owners == k])
        mine, theirs = state(k, interface.points[0]), state(1 - k, interface.points[0])
        total += (
            20 * (u - x).square().mean() + 7 * (mine[0] - (mine[0] + theirs[0]) / 2).square().mean()
        )
        total += (
            3 * (mine[2] - theirs[2]).square().mean()
            + 30 * (mine[1] - theirs[1]).square().sum(1).mean()
        )
    found = residuals.values(residuals.jets(fit.checkpoint.subnets))
    assert found @ found == pytest.approx(total.item(), rel=1e-6)
