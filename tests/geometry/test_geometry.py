import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.examples import STRIP, problem_of

L_SHAPE = {"vertices": [[0, 0], [1, 0], [1, 0.5], [0.5, 0.5], [0.5, 1], [0, 1]]}


def selected(problem, index=0, count=4000):
    points, normals = problem.conditions[index].sample(count)
    return problem.domain.to_user(points), problem.domain.normals_to_user(normals)


def perimeter(problem):
    """Return the boundary's length in a unit square."""
    return sum(s.measure for surface in problem.domain.boundary for s in surface.strata()) / 2


@settings(max_examples=25)
@given(
    st.lists(st.floats(0.15, 0.48), min_size=4, max_size=9), st.floats(0.02, 0.08), st.booleans()
)
def test_the_divergence_theorem_holds_on_a_polygon_with_a_hole(radii, hole, clockwise):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    x, y = 0.5 + radii * np.array([np.cos(angles), np.sin(angles)])
    vertices = np.column_stack([x, y])[:: -1 if clockwise else 1].tolist()
    bore = {"center": [0.5, 0.5], "radius": hole, "hole": True}
    problem = problem_of(shapes={"plate": {"vertices": vertices}, "bore": bore})
    area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2 - np.pi * hole**2
    lengths = [np.hypot(x - np.roll(x, 1), y - np.roll(y, 1)).sum(), 2 * np.pi * hole]
    domain, flux = problem.domain, 0.0
    for surface, length in zip(domain.boundary, lengths, strict=True):
        (stratum,) = surface.strata()
        points, normals = stratum.sample(20_000, np.random.default_rng(0))
        flux += length * np.mean(
            np.sum(domain.to_user(points) * domain.normals_to_user(normals), 1)
        )
    assert flux == pytest.approx(2 * area, rel=5e-3)
    assert domain.share * np.prod(2 * domain.half) == pytest.approx(area, rel=1e-2)


def test_an_outline_that_runs_along_the_box_is_counted_once():
    assert perimeter(problem_of(shapes={"l": L_SHAPE})) == pytest.approx(4, rel=1e-6)


def test_only_the_outside_of_a_union_is_boundary():
    bars = {"a": {"x": [0, 1], "y": [0.25, 0.75]}, "b": {"x": [0.25, 0.75]}}
    assert perimeter(problem_of(shapes=bars)) == pytest.approx(4, rel=1e-6)


def test_a_plane_selects_only_its_part_on_the_boundary():
    points, normals = selected(problem_of(conditions="u_n = 0 at x = 0.5", shapes={"l": L_SHAPE}))
    assert points[:, 1].min() >= 0.5
    assert (normals == [1, 0]).all()


def test_part_of_a_face_ends_where_it_is_told():
    points, _ = selected(problem_of(conditions="u = 0 at x = 1 and y < 0.3"))
    assert (points[:, 0] == 1).all()
    assert points[:, 1].max() == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(
    "text", ["u(0.2, 0.7) = 0", "u = 0 at (0.2, 0.7)", "u = 0 at x = 0.2, y = 0.7"]
)
def test_a_point_may_be_interior(text):
    np.testing.assert_allclose(selected(problem_of(conditions=text))[0], [[0.2, 0.7]])


def test_the_boundary_leaves_out_time_and_periodic_faces():
    conditions = ["u = 0 on boundary", "periodic in x", "u = 1 at t = 0"]
    points, _ = selected(problem_of("u_t = laplace(u)", conditions, STRIP | {"y": [0, 2]}))
    assert set(points[:, 2]) == {0, 2}


def test_a_hole_in_a_periodic_cell_keeps_all_its_walls():
    hole = {"h": {"x": [0.4, 0.6], "y": [0.4, 0.6], "hole": True}}
    _, normals = selected(
        problem_of(conditions=["u = 0 on boundary", "periodic in x, y"], shapes=hole)
    )
    np.testing.assert_allclose(np.abs(normals).mean(axis=0), 0.5)


def test_equal_values_at_both_ends_mean_periodic():
    assert problem_of("u_t = u_xx", ["u(x, 0) = x", "u(0, t) = u(1, t)"], STRIP).periodic == (0,)


def test_a_sphere_is_sampled_uniformly_with_inward_normals_for_a_hole():
    bore = {"center": [1e-6, 1e-6, 2e-6], "radius": 5e-7, "hole": True}
    box = {"x": [0, 2e-6], "y": [0, 3e-6], "z": [0, 8e-6]}
    points, normals = selected(problem_of(conditions="u = 0 on b", domain=box, shapes={"b": bore}))
    np.testing.assert_allclose(normals, (bore["center"] - points) / 5e-7, atol=1e-9)
    np.testing.assert_allclose(np.mean(normals**2, axis=0), 1 / 3, atol=0.02)


def test_a_polygon_of_thousands_of_vertices_comes_from_a_file(tmp_path):
    angles = np.linspace(0, 2 * np.pi, 6284)
    np.savetxt(tmp_path / "o.csv", 0.5 + np.c_[np.cos(angles), np.sin(angles)] / 2, delimiter=",")
    problem = problem_of(shapes={"o": {"vertices": str(tmp_path / "o.csv")}})
    assert perimeter(problem) == pytest.approx(np.pi, rel=1e-5)
