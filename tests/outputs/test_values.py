"""Outputs of subnets that were fitted to a formula, against closed forms."""

from math import e, pi, sqrt
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ellipe, iv

from adaptive_dd.outputs.values import output_values
from tests.examples import STRIP, problem_of
from tests.tiled import tiled

MESHES = Path(__file__).parents[1] / "geometry" / "meshes"
CUBE = {name: [0, 1] for name in "xyz"}
DISC = 2 * pi * 0.2 * iv(1, 0.2) * e**0.4
"""The integral of exp(x) over a disc of radius 0.2 around x = 0.4."""


def assert_outputs(expected, formula, counts, tolerance=2e-9, tree=None, **problem):
    outputs = {f"o{k}": text for k, text in enumerate(expected)}
    problem = problem_of(**problem, outputs=outputs)
    values = output_values(problem, tiled(problem, counts, tree, formula=formula), tolerance > 1e-6)
    assert dict(zip(expected, values.values(), strict=True)) == pytest.approx(
        expected, tolerance, tolerance
    )


def exponential(x, *others):
    return np.exp(x)


@pytest.mark.parametrize(
    "bore", [{"center": [0.4, 0.5], "radius": 0.2}, {"level": "(x-0.4)^2 + (y-0.5)^2 - 0.04"}]
)
def test_a_round_hole_is_exact_however_it_is_given(bore):
    expected = {
        "integral(u)": 2 * (e - 1) - DISC,
        "mean(u_x)": (2 * (e - 1) - DISC) / (2 - pi * 0.04),
        "integral(u, bore)": 2 * pi * 0.2 * iv(0, 0.2) * e**0.4,
        "integral(u_n, bore)": -DISC,
        "integral(1, bore and x > 0.5)": 0.4 * pi / 3,
        "integral(u*y, x = 1 and y < 0.7)": e * 0.49 / 2,
        "integral(1, x = 0.3)": 2 - 2 * sqrt(0.03),
        "maximum(u, bore)": e**0.6,
        "minimum((x - 0.45)^2 + (y - 0.55)^2)": (0.2 - sqrt(0.005)) ** 2,
        "u(0.1, 1) - u_x(1, 2)": e**0.1 - e,
    }
    shapes, domain = {"bore": bore | {"hole": True}}, {"x": [0, 1], "y": [0, 2]}
    assert_outputs(expected, exponential, {"x": 3, "y": 4}, 1e-8, shapes=shapes, domain=domain)


def test_curved_cuts_slanted_regions_and_kinks_cost_no_accuracy():
    cut = {"kind": "ellipsoid", "center": [0.5, 0.5], "radii": [0.3, 0.15]}
    expected = {
        "integral(u)": e - 1,
        "integral(u, x + y < 1)": e - 2,
        "integral(u, (x - 0.4)^2 + (y - 0.4)^2 < 0.04)": DISC,
        "integral(where(y < x^2, u, 0))": e - 2,
        "integral(u_n, boundary)": e - 1,
        "maximum(u*sin(3*y)*(1 - x)*x)": e ** ((sqrt(5) - 1) / 2) * (sqrt(5) - 2),
    }
    assert_outputs(expected, exponential, None, tree={"cut": cut, "inside": 0, "outside": 1})


def test_polygons_and_meshes_are_exact_at_their_corners():
    expected = {"integral(1)": 0.27, "integral(x*n_x, boundary)": 0.27, "maximum(u)": e**0.9}
    shapes = {"wedge": {"vertices": [[0.1, 0.1], [0.9, 0.3], [0.2, 0.8]]}}
    assert_outputs(expected, exponential, {"x": 2, "y": 3}, 1e-8, shapes=shapes)
    plate = {"part": {"file": str(MESHES / "plate.msh")}}
    expected = {"integral(1, part)": 10, "integral(x*n_x, window)": -0.25, "integral(1)": 2.35}
    assert_outputs(expected, exponential, {"x": 4}, shapes=plate, domain={"x": [0, 3], "y": [0, 1]})


def test_time_is_integrated_over_unless_it_is_fixed():
    expected = {
        "integral(u)": (e - 1) / 2,
        "integral(u, t = 1)": e - 1,
        "integral(u_n, x = 1)": e / 2,
        "integral(u_n, boundary and t = 0.5)": (e - 1) / 2,
        "mean(u, x < t)": 2 * (1 - 1 / 2),
        "maximum(u, t = 0.5)": e / 2,
    }
    problem = {"equations": "u_t = u_xx", "conditions": "u = 0 on boundary", "domain": STRIP}
    assert_outputs(expected, lambda x, t: t * np.exp(x), {"x": 2, "t": 3}, 1e-8, **problem)


def test_a_wall_that_stands_still_is_exact_in_time_too():
    expected = {
        "integral(u*t)": 2 * (e - 1 - DISC),
        "integral(u, t = 2)": e - 1 - DISC,
        "integral(t*u_n, bore)": -2 * DISC,
        "integral(u_n, bore and t = 1)": -DISC,
    }
    shapes = {"bore": {"center": [0.4, 0.5], "radius": 0.2, "hole": True}}
    domain = {"x": [0, 1], "y": [0, 1], "t": [0, 2]}
    problem = {"equations": "u_t = laplace(u)", "domain": domain, "shapes": shapes}
    assert_outputs(expected, exponential, {"x": 2, "t": 2}, **problem)


def test_an_ellipse_has_its_perimeter_and_a_rod_its_ends():
    shapes = {"section": {"level": "((x - 0.5)/0.4)^2 + ((y - 0.5)/0.08)^2 - 1"}}
    expected = {"integral(1, section)": 1.6 * ellipe(1 - 0.04), "integral(1)": 0.032 * pi}
    assert_outputs(expected, exponential, {"x": 2}, shapes=shapes)
    expected = {"integral(u_n, boundary)": e - 1, "mean(u, x > 0.3)": (e - e**0.3) / 0.7}
    assert_outputs(expected, exponential, {"x": 2}, domain={"x": [0, 1]})


def test_a_disc_that_touches_its_box_loses_no_sliver_and_counts_none_twice():
    shapes = {"rim": {"center": [0.5, 0.5], "radius": 0.5}}
    expected = {"integral(1, rim)": pi, "integral(1, rim and y > 0.5)": pi / 2}
    assert_outputs(expected, exponential, {"x": 3}, shapes=shapes)


def test_the_walls_of_a_notch_belong_to_the_boundary():
    shapes = {"notch": {"x": [0.4, 1], "y": [0.5, 1], "hole": True}}
    expected = {"integral(1, boundary)": 4, "integral(u)": (e - 1 + e**0.4 - 1) / 2}
    assert_outputs(expected, exponential, {"x": 3}, shapes=shapes)


def test_a_ball_and_a_mesh_in_space_come_close():
    shapes = {"ball": {"center": [0.4, 0.5, 0.5], "radius": 0.2, "hole": True}}
    expected = {"integral(x*n_x, ball)": -4 / 3 * pi * 0.008, "integral(1, ball)": 0.16 * pi}
    assert_outputs(expected, exponential, {"x": 2}, 1e-8, shapes=shapes, domain=CUBE)
    expected = {"integral(1)": 1 - 4 / 3 * pi * 0.008}
    assert_outputs(expected, exponential, {"x": 2}, 5e-3, shapes=shapes, domain=CUBE)
    step = {"part": {"file": str(MESHES / "step-22.msh")}}
    expected = {"integral(1)": 2.18, "integral(1, ledge)": 0.6, "integral(x*n_x, part)": 2.18}
    assert_outputs(expected, exponential, {}, 2e-3, shapes=step, domain=CUBE | {"x": [0, 3]})


def test_rounding_does_not_decide_whether_a_wall_passes_a_test():
    for side in np.linspace(0.31, 0.69, 5).tolist():
        shapes = {"notch": {"x": [side, 1], "y": [0.5, 1], "hole": True}}
        expected = {f"integral(1, notch and x > {side})": 1 - side}
        expected[f"integral(1, notch and x <= {side})"] = 0.5
        assert_outputs(expected, exponential, {"x": 1}, shapes=shapes)


def test_a_kink_beside_the_edge_of_a_cell_is_not_missed():
    expected = {"integral(abs(x - 0.502))": 0.502**2 + 1.498**2}
    assert_outputs(expected, exponential, {"x": 4}, domain={"x": [0, 2], "y": [0, 2]})
