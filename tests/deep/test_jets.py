import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from adaptive_dd.networks.channels import channels_for
from adaptive_dd.networks.kernels.backends import Fused
from adaptive_dd.networks.kernels.in_torch import Torch
from adaptive_dd.networks.shallow import features_for
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.frame import Frame
from tests.examples import error_of, fit_of


def random_subnet(sizes, activation="tanh"):
    rng = np.random.default_rng(0)
    frame = Frame(rng.normal(size=(sizes[0], sizes[0])), rng.normal(size=sizes[0]))
    return Subnet.initial(sizes, activation, frame, 1), rng


def nested_autograd(module, frame, channels, points):
    x = torch.tensor(points, requires_grad=True)
    fields = module(x @ torch.tensor(frame.matrix).T + torch.tensor(frame.shift))
    rows = []
    for field in fields.T:
        for orders in channels.orders:
            value = field
            for axis in np.repeat(range(len(orders)), orders):
                value = torch.autograd.grad(value.sum(), x, create_graph=True)[0][:, axis]
            rows.append(value)
    return torch.stack(rows)


@pytest.mark.parametrize("backend", [Fused, Torch])
@pytest.mark.parametrize("activation", ["tanh", "sine"])
@pytest.mark.parametrize(
    ("sizes", "derivatives"),
    [
        ((1, 5, 1), [(4,)]),
        ((2, 7, 4, 3), [(2, 2), (3, 0)]),
        ((4, 3, 3, 3, 2), [(1, 1, 0, 1), (0, 0, 2, 0)]),
    ],
)
def test_jets_and_jacobians_equal_nested_autograd(backend, activation, sizes, derivatives):
    (subnet, rng), channels = random_subnet(sizes, activation), channels_for(derivatives)
    points, module = rng.uniform(-1, 1, (19, sizes[0])), subnet.module()
    truth = nested_autograd(module, subnet.frame, channels, points)
    partials = rng.normal(size=truth.shape)
    columns = [
        torch.cat(
            [
                g.ravel()
                for g in torch.autograd.grad(row, list(module.parameters()), retain_graph=True)
            ]
        )
        for row in (truth * torch.tensor(partials)).sum(dim=0)
    ]
    jacobian, given = torch.stack(columns, dim=1).numpy(), (subnet, channels, points)
    gram = np.zeros((len(jacobian), len(jacobian)), order="F")
    backend().add_gram(*given, partials, gram)
    np.testing.assert_allclose(backend().jets(*given), truth.detach(), 1e-10, 1e-12)
    np.testing.assert_allclose(backend().jacobian(*given, partials), jacobian, 1e-9, 1e-11)
    np.testing.assert_allclose(
        backend().pullback(*given, partials), jacobian.sum(axis=1), 1e-9, 1e-11
    )
    np.testing.assert_allclose(np.tril(gram), np.tril(jacobian @ jacobian.T), 1e-9, 1e-10)


@pytest.mark.parametrize(("activation", "function"), [("tanh", np.tanh), ("sine", np.sin)])
def test_the_kernels_own_activations_are_right_to_rounding(activation, function):
    subnet = Subnet((1, 1, 1), activation, Frame(np.eye(1), np.zeros(1)), np.array([1.0, 0, 1, 0]))
    x = np.r_[np.linspace(-500, 500, 9999), np.linspace(-2, 2, 999), np.nan]
    found = Fused().jets(subnet, channels_for([(0,)]), x[:, None])[0]
    np.testing.assert_allclose(found, function(x), 0, 1e-15)


def test_widening_and_reframing_keep_the_function():
    (subnet, rng), channels = random_subnet((2, 4, 4, 2)), channels_for([(1, 1)])
    points = rng.normal(size=(9, 2))
    changed = subnet.widened(7, 3).reframed(Frame(np.array([[3.0, 1], [0, 2]]), np.ones(2)))
    np.testing.assert_allclose(
        *(Fused().jets(s, channels, points) for s in (changed, subnet)), 1e-11
    )


def test_a_freshly_compiled_kernel_rounds_as_a_cached_one_does(tmp_path):
    script = "from tests.examples import *; print(error_of(fit_of('heat', [], 10), 'heat'))"
    environment, root = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, Path(__file__).parents[2]
    fresh = subprocess.check_output([sys.executable, "-c", script], cwd=root, env=environment)
    assert any(tmp_path.rglob("*.nbc"))
    assert float(fresh) == error_of(fit_of("heat", [], 10), "heat")


@pytest.mark.parametrize("width", [2, 15, 16, 17, 45])
@pytest.mark.parametrize("bandwidth", [1.0, 300.0])
def test_the_table_of_sines_is_numpys_at_every_width_and_in_every_quadrant(width, bandwidth):
    features = features_for(2, width, bandwidth)
    points = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    angles, (a, b) = points @ features.frequencies.T + features.phases, features.frequencies.T
    exact = np.sin(angles), b * np.cos(angles), -a * b * np.sin(angles), -(a**3) * np.cos(angles)
    table = features.derivatives(points, [(0, 0), (0, 1), (1, 1), (3, 0)])
    for order, values in enumerate(exact):
        np.testing.assert_allclose(table[:, order], values, 0, 2e-15 * bandwidth ** (order + 1))
