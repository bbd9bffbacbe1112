"""Facets are put on the curve that they stand for, and what is left in doubt is counted."""

from math import pi

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from adaptive_dd.geometry.faceting import geometry_error
from adaptive_dd.geometry.hinges import dots, facet_vectors
from adaptive_dd.geometry.patches import unit_rows
from benchmarks.drawn.faceted import outline_msh, ring, tube_stl
from tests.geometry.test_meshed import problem_with, stl

ROUND = np.ones(2)


def domain_of(path, dimension=2, **more):
    return problem_with(path, {name: [-2, 2] for name in "xyz"[:dimension]}, **more).domain


def plane(folder, *loops, order=1, **more):
    named = {f"loop{k}": loop for k, loop in enumerate(loops)}
    (folder / "part.msh").write_text(outline_msh(named, order))
    return domain_of(folder / "part.msh", **more)


def measure(domain):
    shape = domain.region_to_user(domain.shapes["part"])
    corners = shape.vertices[shape.facets]
    return dots(facet_vectors(corners), corners[:, 0]).sum() / len(shape.axes)


@pytest.mark.parametrize(("count", "order"), [(13, 1), (500, 1), (5, 2)])
def test_uneven_facets_of_a_circle_become_the_circle(tmp_path, count, order):
    jitter = 0.05 * np.sin(np.arange(count))
    domain = plane(
        tmp_path, ring(ROUND, count, order, jitter), ring(ROUND / 1000, 16, order), order=order
    )
    for surface, radius in zip(domain.boundary, (1, -1e-3), strict=True):
        points, normals = surface.patch.locate(np.linspace(0, 1, 300)[:, None])
        assert domain.to_user(points) / radius == pytest.approx(
            domain.normals_to_user(normals), abs=3e-7
        )
    assert geometry_error(domain).share < 3e-7


@pytest.mark.parametrize(("count", "order"), [(12, 1), (24, 1), (100, 1), (10, 2), (10, 3)])
def test_the_error_that_is_left_on_an_ellipse_is_counted(tmp_path, count, order):
    domain = plane(tmp_path, ring(np.array([1, 0.6]), count, order, 0.3), order=order)
    error = abs(measure(domain) / (0.6 * pi) - 1)
    assert error / 3 < geometry_error(domain).share < 2 / count**1.5


def test_a_fillet_is_rounded_and_the_sides_beside_it_stay_straight(tmp_path):
    angles = np.linspace(0, pi / 2, 5)
    arc = [0.8, 0.3] + 0.2 * np.c_[np.cos(angles), np.sin(angles)]
    domain = plane(tmp_path, np.vstack([arc, arc[::-1] * [-1, 1], -arc, arc[::-1] * [1, -1]]))
    assert measure(domain) == pytest.approx(2 - (4 - pi) * 0.04, abs=1e-7)
    assert (domain.upper.tolist(), geometry_error(domain).share < 1e-5) == ([1, 0.5], True)


@pytest.mark.parametrize(
    "corners",
    [
        ring(ROUND, 6),
        np.array([[0, 0], [2, 0], [2, 1], [1, 1.1], [0, 1]]),
        np.array([[0, 0], [2, 0], [2, 0.9], [1.9, 1], [0.1, 1], [0, 0.9]]),
        np.linspace(ring(ROUND, 8), ring(ROUND, 8, jitter=1), 2, False, axis=1).reshape(-1, 2),
    ],
    ids=["hexagon", "gable", "chamfers", "meshed octagon"],
)
def test_a_true_polygon_stays_as_it_is_with_no_doubt(tmp_path, corners):
    domain = plane(tmp_path, corners)
    assert len(domain.shapes["part"].facets) == len(corners)
    assert (geometry_error(domain).share, domain.notes) == (0, ())


def test_eight_facets_may_be_either_until_the_file_says_which(tmp_path):
    either, curve, polygon = (
        plane(tmp_path, ring(ROUND, 8), **more)
        for more in ({}, {"smooth": True}, {"smooth": False})
    )
    assert list(map(measure, (either, curve, polygon))) == pytest.approx([8**0.5, pi, 8**0.5])
    assert geometry_error(either).share == pytest.approx(1 - 8**0.5 / pi, rel=0.3)
    assert geometry_error(curve).share + geometry_error(polygon).share < 1e-6
    assert "may be a coarse curve" in either.notes[0]


def test_a_thin_wall_makes_more_of_the_same_doubt(tmp_path):
    thick, thin = (
        geometry_error(plane(tmp_path, ring(ROUND, 8), ring(bore * ROUND, 8))).share
        for bore in (0.2, 0.9)
    )
    assert 5 < thin / thick < 20


def test_the_strips_of_a_tube_become_cylinders_between_flat_ends(tmp_path):
    # The rim is so near that the bore's arcs bulge across the triangles of the ends.
    rim = ring(ROUND, 16, jitter=-0.7)
    (tmp_path / "part.stl").write_text(tube_stl(ring(0.9 * ROUND, 16), rim, 1))
    domain = domain_of(tmp_path / "part.stl", 3)
    points = np.random.default_rng(0).uniform([-1, -1, -0.05], [1, 1, 1.05], (20_000, 3))
    radii = np.hypot(*points.T[:2])
    clear = np.abs(np.abs(radii - 0.95) - 0.05) > 4e-4
    inside = (np.abs(radii - 0.95) < 0.05) & (np.abs(points[:, 2] - 0.5) < 0.5)
    assert (domain.contains(domain.to_unit(points)) == inside)[clear].all()
    assert abs(measure(domain) / (0.19 * pi) - 1) < 3 * geometry_error(domain).share < 1e-2


def test_a_ball_without_structure_becomes_a_sphere(tmp_path):
    heights, turns = np.linspace(-0.995, 0.995, 200), pi * (3 - 5**0.5) * np.arange(200)
    points = np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)], heights]
    domain = domain_of(stl(tmp_path, points, sides=ConvexHull(points).simplices), 3)
    ball = domain.region_to_user(domain.shapes["part"])
    assert np.linalg.norm(ball.vertices, axis=1) == pytest.approx(1, abs=1e-12)
    assert unit_rows(ball.normals) == pytest.approx(ball.vertices[ball.facets], abs=1e-9)
    assert abs(measure(domain) / (4 * pi / 3) - 1) < 3 * geometry_error(domain).share < 3e-3
