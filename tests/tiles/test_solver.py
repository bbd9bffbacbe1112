import numpy as np
import pytest
import torch

from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.kinds.learned_scales import with_learned_scales
from adaptive_dd.partition.clipping import interior_rule
from adaptive_dd.partition.tiles import Tile, partition_of
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.partition.tree import Grid, Partition
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.adaptivity.refinement import hot_cluster
from adaptive_dd.tiles.adaptivity.roots import pinned_tiling, with_data_cuts
from adaptive_dd.tiles.fits import as_fit
from tests.examples import STRIP, error_of, problem_of
from tests.tiled import solved, solver_for


def marched(problem, degree, tolerance):
    solver = solver_for(problem, degree)
    roots = with_data_cuts(pinned_tiling(solver.problem))
    return as_fit(solver.problem, adapt(solver, roots, Goal(tolerance)).on_tiles)


def grid(**counts):
    return {"kind": "grid", "edges": {name: {"count": count} for name, count in counts.items()}}


@pytest.mark.parametrize(
    ("name", "partition", "degree", "error"),
    [
        ("struck-string", grid(x=4, t=4), 12, 1e-8),
        ("periodic-advection", grid(x=3, t=3), 12, 1e-9),
        ("advection", ["abs(x - 0.5*t) < 0.2"], 8, 1e-10),
        ("l-shape-hole", grid(x=6, y=6), 12, 1e-5),
        ("clamped-beam", ["x = 1"], 12, 1e-10),
        ("oscillator", grid(x=15), 14, 1e-9),
        ("heat", ["abs(x) < 0.5 and 0.3 < t < 0.6"], 24, 1e-3),
    ],
)
def test_an_exact_last_layer_reaches_the_closed_form(name, partition, degree, error):
    assert error_of(solved(name, partition, degree), name) < error


def test_a_shallow_subnet_is_a_torch_network_with_the_same_derivatives_after_storage():
    fit = solved("heat", grid(x=2, t=2), 8)
    subnet = Checkpoint.from_bytes(fit.checkpoint.to_bytes(), fit.problem.scales).subnets[3]
    points = torch.tensor([[0.3, 0.6], [0.9, 0.1]], dtype=torch.float64, requires_grad=True)
    own = points @ torch.tensor(subnet.frame.matrix).T + torch.tensor(subnet.frame.shift)
    (slopes,) = torch.autograd.grad(subnet.module()(own).sum(), points)
    np.testing.assert_allclose(fit.gradients(points.detach().numpy())[0].T, slopes, 1e-5)


def test_windows_are_short_through_an_ignition_and_long_elsewhere():
    exact = "1/(1 + (1e4 - 1)*exp(-t))"
    flame = problem_of("u_t = u*(1 - u)", "u(0) = 1e-4", {"t": [0, 200]}, reference={"u": exact})
    fit = marched(flame, 10, 1e-9)
    subnets = fit.checkpoint.subnets
    times, lengths = 100 * (subnets.center[:, 0] + 1), 200 * subnets.half[:, 0]
    assert error_of(fit, flame) < 1e-6
    assert lengths[np.abs(times - 9.2).argmin()] < lengths.max() / 10


def test_tiles_crowd_into_a_viscous_shock():
    fit = marched("burgers", 10, 1e-6)
    subnets = fit.checkpoint.subnets
    assert error_of(fit, "burgers") < 1e-5
    assert abs(subnets.center[subnets.half[:, 0].argmin(), 0]) < 0.02


def test_tiles_grade_toward_a_reentrant_corner():
    exact = "(x^2 + y^2)^(1/3)*cos(2/3*atan2(x + y, y - x))"
    notch = {"notch": {"x": [0, 1], "y": [-1, 0], "hole": True}}
    square = {"x": [-1, 1], "y": [-1, 1]}
    problem = problem_of(
        conditions=f"u = {exact} on boundary", domain=square, shapes=notch, reference={"u": exact}
    )
    fit = marched(problem, 8, 1e-6)
    subnets = fit.checkpoint.subnets
    assert error_of(fit, problem) < 1e-5
    assert np.abs(subnets.center[subnets.half.prod(axis=1).argmin()]).max() < 1e-3


def test_a_source_too_narrow_for_the_first_points_is_not_missed():
    exact = "exp(-((x - 0.371)/2e-4)^2)"
    problem = problem_of(f"u'' = diff({exact}, x, 2)", "u = 0 on boundary", {"x": [0, 1]})
    assert marched(problem, 14, 1e-8).values(np.array([[2 * 0.371 - 1]])).item() == pytest.approx(
        1, 1e-4
    )


def test_a_flux_is_conserved_between_materials_of_high_contrast():
    # A checkerboard of two by two conducts as the geometric mean of its materials (Keller, 1964).
    conditions = ["u = 0 at x = 0", "u = 1 at x = 1", "u_n = 0 at y = 0 or y = 1"]
    k = "where(x < 0.5, where(y < 0.5, 9, 1), where(y < 0.5, 1, 9))"
    fit = marched(problem_of(f"div({k}*grad(u)) = 0", conditions), 6, 3e-4)
    y = (np.arange(400) + 0.5) / 200 - 1
    slopes = 2 * fit.problem.scales.sizes * fit.gradients(np.column_stack([0 * y - 1, y]))[0, 0]
    assert np.mean(np.where(y < 0, 9, 1) * slopes) == pytest.approx(3, rel=0.03)


def test_the_hot_cluster_is_the_tiles_with_large_residuals():
    scores = np.array([1e-7, 3e-3, 2e-7, 1e-5, 2e-3, 2e-5])
    assert np.flatnonzero(hot_cluster(scores, 3)).tolist() == [1, 4]


def test_a_size_that_the_data_hide_is_learned_unless_it_is_given():
    # Near a resonance the response is 1/(pi^2 - 9.8) = 14.4 times the source.
    given = ("u'' + 9.8*u = -sin(pi*x)", "u = 0 on boundary", {"x": [0, 1]})
    assert problem_of(*given).scales.sizes < 1
    assert with_learned_scales(problem_of(*given)).scales.sizes == pytest.approx([7.2], rel=0.05)
    assert with_learned_scales(problem_of(*given, scales={"u": 0.1})).scales.sizes == [0.1]


def test_a_nonlinear_system_in_a_plane_and_time_is_marched():
    exact = {"u": "sin(x + y - t)", "v": "exp(-t)*x*y"}
    equations = [
        f"{f}_t - laplace({f}) + u*v = diff({g}, t) - laplace({g}) + ({exact['u']})*({exact['v']})"
        for f, g in exact.items()
    ]
    conditions = [f"{f} = {g} {at}" for f, g in exact.items() for at in ("at t = 0", "on boundary")]
    problem = problem_of(
        equations, conditions, STRIP | {"y": [0, 1]}, fields=["u", "v"], reference=exact
    )
    assert error_of(solved(problem, grid(x=2, t=2), 6), problem) < 1e-5


def test_a_narrow_part_of_a_face_gets_enough_points_to_fix_its_subnet():
    wave = "sin(3*x - t)"
    problem = problem_of(
        "u_t + u_x/3 = 0", [f"u = {wave} at t = 0", f"u = {wave} at x = 0"], STRIP,
        reference={"u": wave},
    )  # fmt: skip
    assert error_of(solved(problem, ["abs(x - t/3 - 0.4) < 0.05"], 12), problem) < 1e-6


def test_a_clipped_tile_in_a_solid_gives_the_mean_of_a_polynomial():
    ball = {"ball": {"center": [0, 0, 0], "radius": 1}}
    domain = problem_of(domain=dict.fromkeys("xyz", (-1, 1)), shapes=ball).domain
    points, _, means = interior_rule(domain, Tile((0, 0, 0), (1, 1, 1)), 5)
    x, y, z = (points.T + 1) / 2
    found = np.array([x**0, x, x * y, z**2, x * y * z]) @ means
    np.testing.assert_allclose(found, [1, 3 / 8, 0.4 / np.pi, 1 / 5, 1 / (8 * np.pi)], rtol=0.01)


@pytest.mark.parametrize("gap", [1e-4, 2.2e-5])
def test_a_sliver_that_a_hole_leaves_of_a_tile_is_solved_like_the_rest(gap):
    problem = problem_of(
        conditions=[
            "u = exp(x)*cos(y) at x = -1 or x = 1 or y = -1 or y = 1",
            "u_n = exp(x)*(cos(y)*n_x - sin(y)*n_y) on pin",
        ],
        domain={"x": [-1, 1], "y": [-1, 1]},
        shapes={"pin": {"center": [0, 0], "radius": 0.5, "hole": True}},
    )
    direction = np.array([np.cos(0.2), np.sin(0.2)])
    x, y = ((0.5 + gap) * direction).tolist()
    fit = solved(problem, {"kind": "grid", "edges": {"x": [-0.6, 0, x], "y": [-0.6, 0, y]}}, 10)
    within = (0.5 + gap / 2) * direction[None]
    assert fit.partition.count == 16
    assert fit.values(within).item() == pytest.approx(np.exp(x) * np.cos(y), abs=1e-4)
    assert np.abs(fit.gradients(within)).max() < 5


def test_tiles_beside_a_hole_come_back_from_their_partition_as_they_were():
    notch = {"notch": {"x": [0, 2], "y": [0, 2], "hole": True}}
    problem = problem_of(domain={"x": [-1, 1], "y": [-1, 1]}, shapes=notch)
    tiles = [Tile((-1, -1), (0, 0)), Tile((-1, 0), (0, 1)), Tile((0, -1), (1, 0))]
    partition = partition_of(tiles)
    assert sorted(tiling_of(problem, partition).tiles) == sorted(tiles)
    assert partition.label(np.array([[0.5, 0.0], [0.5, 1e-9]])).tolist() == [2, 2]


def test_a_subdomain_is_not_called_empty_if_its_own_points_miss_a_thin_part_of_the_domain():
    fin = "(x/4)^2 + ((y - 0.7692)/0.0002)^2 + (z/4)^2 - 1"
    problem = problem_of(
        domain={name: [-1, 1] for name in "xyz"},
        shapes={"part": {"level": f"min((x + 0.5)^2 + y^2 + z^2 - 0.16, {fin})"}},
    )
    tiling = tiling_of(problem, Partition(Grid(((0.3,), (), ()), (0, 1))))
    beyond = [tile for tile, k in zip(tiling.tiles, tiling.subdomains, strict=True) if k == 1]
    assert beyond
    assert all(tile.lower[1] < 0.7692 < tile.upper[1] for tile in beyond)


@pytest.mark.parametrize("most", [3, 40, 150])
def test_a_march_never_ends_on_more_tiles_than_it_may(most):
    conditions = ["u = 0 on boundary", "u = 0 at t = 0", "u_t = 0 at t = 0"]
    solver = solver_for(problem_of("u_tt = u_xx + 1", conditions, {"x": [0, 1], "t": [0, 9]}), 4)
    found = adapt(solver, [Tile.whole(2)], Goal(1e-9, most_tiles=most)).on_tiles
    assert most / 2 < len(found.tiles) <= most
    assert found.subnets.half.prod(axis=1).sum() == pytest.approx(1)
    assert solver.meter.limits_met == {"subdomains"}
