import numpy as np
import pytest
from scipy.special import ellipe

from adaptive_dd import InputError
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.parser import parse
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.geometry.regions import LevelSet
from tests.examples import STRIP, problem_of

ALONG = np.linspace(0, 1, 20_001)[:, None]


def level_set(text, names="xy"):
    return LevelSet(parse(text, Scope(tuple(names))).value)


@pytest.mark.parametrize(
    ("text", "length", "area"),
    [
        ("x^2 + (y/0.4)^2 - 1", 4 * ellipe(1 - 0.4**2), 0.4 * np.pi),
        ("max(abs(x), abs(y)) - 0.5", 4, 1),
        ("abs(x) + 8*abs(y) - 0.8", 4 * np.hypot(0.8, 0.1), 0.16),
        ("min((x - 0.3)^2, (x + 0.3)^2) + y^2 - 0.18", 3 * np.pi * 0.18**0.5, 0.27 * np.pi + 0.18),
        ("(x^2 + y^2 - 0.25)^3", np.pi, np.pi / 4),
    ],
    ids=["ellipse", "square", "sharp rhombus", "two discs", "flat at its zero"],
)
def test_a_closed_curve_is_followed_exactly_and_without_a_gap(text, length, area):
    shape = level_set(text)
    (patch,) = shape.patches(2)
    points, normals = patch.locate(ALONG)
    assert patch.measure == pytest.approx(length, rel=1e-6)
    assert np.abs(evaluate(shape.level, points)).max() < 1e-13
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1) * (len(ALONG) - 1)
    assert (steps.max(), np.median(steps)) == pytest.approx((length, length), rel=1e-3)
    assert np.mean(np.sum(points * normals, 1)) * length / 2 == pytest.approx(area, rel=1e-3)


def test_the_tip_of_a_corner_is_reached_however_closely_one_looks():
    (patch,) = level_set("abs(x) + 8*abs(y) - 0.8").patches(2)
    s = ALONG
    for _ in range(2):
        gaps = np.linalg.norm(patch.locate(s)[0] - [0.8, 0], axis=1)
        s = s[gaps.argmin()] + (ALONG - 0.5) * 2 * (s[1] - s[0])
    assert gaps.min() < 2e-8


def test_each_branch_is_a_patch_and_a_curve_is_swept_through_other_coordinates():
    patches = level_set("z*x - 0.25", "xyz").patches(3)
    assert [(patch.dimension, patch.cloud) for patch in patches] == [(2, 0), (2, 0)]
    points = patches[0].locate(np.random.default_rng(0).random((100, 2)))[0]
    np.testing.assert_allclose(points[:, 0] * points[:, 2], 0.25, rtol=1e-13)
    planes = [patch.box[0][1] for patch in level_set("cos(pi*y)").patches(2)]
    assert planes == pytest.approx([-0.5, 0.5], abs=1e-15)


def test_a_torus_is_a_cloud_that_is_even_by_area_and_stays_one_in_time():
    shape = level_set("(sqrt(x^2 + y^2) - 0.3)^2 + z^2 - 0.1^2", "xyzt")
    (patch,) = shape.patches(4)
    s = np.column_stack([(np.arange(patch.cloud) + 0.5) / patch.cloud] * 2)
    points, _ = patch.locate(s)
    assert len(np.unique(points[:, :3], axis=0)) == patch.cloud > 20_000
    assert np.abs(evaluate(shape.level, points)).max() < 1e-15
    assert patch.measure == pytest.approx(2 * 4 * np.pi**2 * 0.3 * 0.1, rel=2e-3)
    outer = np.mean(np.hypot(points[:, 0], points[:, 1]) > 0.3)
    assert outer == pytest.approx(0.5 + 0.1 / (np.pi * 0.3), abs=2e-3)


def test_a_level_set_is_a_shape_that_may_touch_the_box():
    section = {"section": {"level": "(x/3)^2 + (y/2)^2 - 1"}}
    box = {"x": [-3, 3], "y": [-2, 2]}
    problem = problem_of(conditions="u = 0 on section", domain=box, shapes=section)
    points, normals = problem.conditions[0].sample(500)
    np.testing.assert_allclose(normals, points, atol=1e-4)  # It is a circle in unit coordinates.
    assert problem.domain.share == pytest.approx(np.pi / 4, rel=2e-3)


@pytest.mark.parametrize(
    ("level", "named"),
    [("x^2 < 0.5", "is a test"), ("x + 1", "does not change sign"), ("x - t", "depends on time")],
)
def test_a_level_that_bounds_no_shape_is_refused(level, named):
    with pytest.raises(InputError, match=f"shape `s`.*{named}"):
        problem_of("u_t = u_xx", "u = 0 at t = 0", STRIP, shapes={"s": {"level": level}})
