import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from adaptive_dd.geometry.triangles import Triangles
from adaptive_dd.partition.clipping import Curved
from adaptive_dd.partition.tiles import Tile
from tests.examples import problem_of
from tests.geometry.test_meshed import CUBE, problem_with, stl

CORNERS = np.vstack([np.eye(3), -np.eye(3)])
OCTAHEDRON = CORNERS[ConvexHull(CORNERS).simplices]
SURFACE = Triangles(OCTAHEDRON, np.repeat(OCTAHEDRON.sum(axis=1, keepdims=True), 3, axis=1))


@pytest.mark.parametrize("half", [0.3, 1e-6])
def test_a_cube_about_a_point_of_a_slanted_face_holds_a_regular_hexagon(half):
    points, normals, area = SURFACE.within(np.full(3, 1 / 3 - half), np.full(3, 1 / 3 + half), 500)
    assert area == pytest.approx(3 * np.sqrt(3) * half**2)
    assert np.abs(points - 1 / 3).max() <= half
    np.testing.assert_allclose(points.sum(axis=1), 1)
    np.testing.assert_allclose(points.mean(axis=0), 1 / 3, atol=half / 30)
    np.testing.assert_allclose(normals, 3**-0.5)


def test_a_box_that_only_touches_the_surface_or_lies_inside_it_holds_none():
    assert SURFACE.within(np.full(3, 1 / 3), np.ones(3), 10) is None
    assert SURFACE.within(np.full(3, -0.1), np.full(3, 0.1), 10) is None


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.tuples(*[st.floats(-0.9, 0.9)] * 3))
def test_the_parts_in_eight_boxes_add_up_to_the_whole_surface(middle):
    ends = np.array([[-1, -1, -1], middle, [1, 1, 1]])
    boxes = ((ends[k, range(3)], ends[k + 1, range(3)]) for k in CUBE.astype(int))
    parts = filter(None, (SURFACE.within(*box, 4) for box in boxes))
    assert sum(part.measure for part in parts) == pytest.approx(4 * np.sqrt(3))


def walls_in(level, tile):
    domain = problem_of(
        domain=dict.fromkeys("xyz", (-1, 1)), shapes={"part": {"level": level}}
    ).domain
    clouds = (Curved(surface.patch) for surface in domain.boundary if surface.patch.cloud)
    return [found[0] for cloud in clouds if (found := cloud.within(tile, 5))]


@pytest.mark.parametrize("side", [1.0, 1e-3])
def test_a_level_set_that_lies_in_a_face_of_a_tile_is_found_there(side):
    (rule,) = walls_in("min(x, y, z)", Tile((-side, 0.5, 0.5), (0, 0.5 + side / 2, 0.5 + side / 2)))
    np.testing.assert_allclose(rule.points[:, 0], 1)
    assert rule.weights.sum() == pytest.approx(1, rel=0.05)


def test_a_small_hole_is_found_in_a_large_tile():
    (rule,) = walls_in("0.03^4 - (x - 0.3)^4 - (y - 0.2)^4 - (z - 0.1)^4", Tile.whole(3))
    assert len(rule.points) > 100
    assert np.abs(rule.points - [0.3, 0.2, 0.1]).max() == pytest.approx(0.03, rel=0.01)


@pytest.mark.parametrize("kind", ["stl", "level"])
def test_a_tiny_tile_on_a_wall_gets_as_many_points_as_a_large_one(kind, tmp_path):
    box = dict.fromkeys("xyz", (-1, 1))
    if kind == "stl":
        domain = problem_with(stl(tmp_path, CORNERS, sides=ConvexHull(CORNERS).simplices), box)
    else:
        domain = problem_of(domain=box, shapes={"part": {"level": "x^4 + y^4 + z^4 - 1/27"}})
    tile = Tile((1 / 3 - 1e-4,) * 3, (1 / 3 + 1e-4,) * 3)
    found = (Curved(surface.patch).within(tile, 5) for surface in domain.domain.boundary)
    ((rule, normals),) = filter(None, found)
    assert len(rule.points) > 100
    assert rule.weights.sum() == pytest.approx(3 * np.sqrt(3) / 4, rel=0.05)
    np.testing.assert_allclose(rule.points.sum(axis=1), 0, atol=2e-3)
    np.testing.assert_allclose(normals, 3**-0.5, atol=2e-3)
