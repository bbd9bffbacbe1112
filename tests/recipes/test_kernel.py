"""The fused kernel and the torch path, against nested autograd and differences."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from adaptive_dd import load_problem
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.problem.reading.build import with_settings
from adaptive_dd.recipes import in_torch
from adaptive_dd.recipes.training import Run, Training, trained
from tests.examples import STRIP, problem_of
from tests.recipes.small import recipe_for

PROBLEMS = {
    "burgers": lambda: (load_problem("burgers"), ["x = 0.1", "t = 0.5"]),
    "third order and periodic": lambda: (load_problem("kdv"), ["x = 0.3*t"]),
    "fourth order": lambda: (load_problem("clamped-beam"), ["x = 1"]),
    "a system with a hole": lambda: (load_problem("plate-with-hole"), []),
    "a table of the field": lambda: (load_problem("furnace-wall"), []),
    "functions of the field": lambda: (
        problem_of(
            "u_t = u_xx/(2 + u^2) + exp(u)*sin(u_x) + max(u, 0)*(3 + tanh(u))^1.5 + erf(u)",
            ["u = x at t = 0", "u_x = abs(u) on boundary"],
            STRIP,
        ),
        ["x = 0.4"],
    ),
}


def first_round(problem, cuts, **network):
    layout, recipe = recipe_for(with_settings(problem, "network", **network), cuts, in_order=0)
    training = Training(Run(layout, recipe, 1, 0))
    return training, next(training.rounds()).loss


def loss_by_forms(training, loss, weights):
    """The loss from the float64 jets and the NumPy forms, which share no code with the tape."""
    fit = training.fit()
    own = [replace(s, weights=w) for s, w in zip(fit.checkpoint.subnets, weights, strict=True)]
    fit = replace(fit, checkpoint=replace(fit.checkpoint, subnets=own))
    total = 0.0
    for pool in loss.pools:
        residuals = Residuals(loss.problem, [(pool.place.terms, pool.sites)])
        values = residuals.values(fit.jets_for(residuals))
        for part, weight in zip(residuals.parts, pool.place.weights, strict=True):
            total += weight * np.mean((values[part.span] / part.weights)[: pool.place.count] ** 2)
    return total


@pytest.mark.parametrize(
    ("name", "network"),
    [
        *((name, {}) for name in PROBLEMS),
        ("third order and periodic", {"activation": "sine", "overlap": 0.4}),
        ("fourth order", {"activation": "sine"}),
    ],
)
def test_the_gradient_is_that_of_the_loss(name, network):
    training, loss = first_round(*PROBLEMS[name](), **network)
    weights = training.weights.astype(float)
    step = np.random.default_rng(0).normal(size=weights.shape) * 1e-6
    ahead, here, behind = (loss_by_forms(training, loss, weights + k * step) for k in (1, 0, -1))
    for gradient in (type(loss).gradient, in_torch.gradient):
        value, slopes = gradient(loss, training.weights)
        assert value == pytest.approx(here, rel=1e-4)
        scale = float(np.linalg.norm(slopes)) * 1e-6
        assert np.sum(slopes * step) == pytest.approx((ahead - behind) / 2, abs=1e-4 * scale)


def test_in_float64_the_kernel_matches_nested_autograd():
    problem = with_settings(load_problem("burgers"), "training", optimizer="lbfgs")
    training, loss = first_round(problem, [])
    subnet, pool = training.fit().checkpoint.subnets[0], loss.pools[0]
    loss.tables.term_weights[1:] = 0
    module, domain, scales = subnet.module(), problem.domain, problem.scales
    points = torch.tensor(
        domain.to_user(pool.sites.points[0, : pool.place.count]), requires_grad=True
    )
    unit = (points - torch.tensor(domain.center)) / torch.tensor(domain.half)
    own = unit @ torch.tensor(subnet.frame.matrix).T + torch.tensor(subnet.frame.shift)
    u = scales.offsets[0] + scales.sizes[0] * module(own)[:, 0]
    u_x, u_t = torch.autograd.grad(u.sum(), points, create_graph=True)[0].T
    u_xx = torch.autograd.grad(u_x.sum(), points, create_graph=True)[0][:, 0]
    expected = pool.place.weights[0] * torch.mean((u_t + u * u_x - 0.01 / np.pi * u_xx) ** 2)
    slopes = torch.cat([g.ravel() for g in torch.autograd.grad(expected, [*module.parameters()])])
    value, gradient = loss.gradient(training.weights)
    assert value == pytest.approx(expected.item(), rel=1e-12)
    np.testing.assert_allclose(gradient[0], slopes, atol=1e-12 * np.abs(gradient).max())


def test_a_batch_of_different_trials_in_torch_takes_the_kernels_steps():
    points, found = load_problem("burgers").domain.spread(6), []
    for backend in ("numba", "torch"):
        problem = with_settings(load_problem("burgers"), "training", backend=backend)
        trials = [([], 60), (["t = 0.5"], 20), (["x = 0.2", "x = -0.2"], 60)]
        runs = [Run(*recipe_for(problem, cuts, focus=0.0), n, 3) for cuts, n in trials]
        found.append([fit.values(points) for fit in trained(runs)])
    np.testing.assert_allclose(*found, atol=1e-4)
