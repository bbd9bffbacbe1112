"""Cells as geometry: they fill the domain, meet face to face, and can be found and stored."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_dd import load_problem
from adaptive_dd.errors import InputError
from adaptive_dd.partition.cells.faces import between_roots, outer_sides, within_roots
from adaptive_dd.partition.cells.meshing import first_cells, why_no_cells
from adaptive_dd.partition.cells.shapes import Cells
from adaptive_dd.partition.files import from_document, to_document
from adaptive_dd.partition.tiling import Tiling

NOTCH = {"vertices": [[0, 0], [-1, -1], [1, -1], [1, 1], [-1, 1]]}
BALL = {"center": [0.1, 0, 0], "radius": 0.5, "hole": True}
DISC = {"center": [0.5, 0], "radius": 0.25, "hole": True}
SHAPES = {
    "plane": ("xy", {"part": NOTCH, "bore": DISC}, 3 - np.pi / 16),
    "solid": ("xyz", {"cavity": BALL}, 8 - np.pi / 6),
    "drawn out": ("xyz", {"part": NOTCH}, 6),
}


@cache
def problem_of(name, *conditions):
    axes, shapes, _ = SHAPES[name]
    return load_problem(
        {
            "fields": ["u"],
            "equations": ["laplace(u) = 1"],
            "conditions": list(conditions) or ["u = 0 on boundary"],
            "domain": {axis: [-1, 1] for axis in axes},
            "shapes": shapes,
        }
    )


def refined(name, seed):
    rng, tiles = np.random.default_rng(seed), first_cells(problem_of(name))
    for _ in range(40):
        tile = tiles.pop(rng.integers(len(tiles)))
        tiles += tile.halves(rng.integers(len(tile.lower)))
    return tiles


@settings(max_examples=9)
@given(st.sampled_from(list(SHAPES)), st.integers(0, 1000))
def test_cells_fill_the_domain_and_their_faces_close(name, seed):
    cells = Cells(refined(name, seed))
    assert cells.nodes(cells.whole, 9).measures.sum() == pytest.approx(SHAPES[name][2], rel=1e-7)
    sides, k = outer_sides(cells), len(cells.axes)
    is_wall = cells.mesh.is_wall[cells.roots[sides.pieces.owners[0]], sides.opposite]
    inner = [pieces for axis, pieces in within_roots(cells) if axis in cells.axes]
    # By Gauss's theorem, the position's flux through a cell's sides is k times its volume.
    fluxes = np.zeros(len(cells))
    for pieces in (sides.pieces.only(np.flatnonzero(is_wall)), between_roots(cells, sides), *inner):
        points, normals, measures = cells.nodes(pieces, 9)
        for owners, sign in zip(pieces.owners, (1, -1), strict=False):
            np.add.at(fluxes, owners, sign * np.einsum("nqd,nqd,nq->n", points, normals, measures))
    volumes = cells.nodes(cells.whole, 9).measures.sum(axis=1)
    assert fluxes == pytest.approx(k * volumes, abs=1e-7)


@pytest.mark.parametrize("name", SHAPES)
def test_a_cells_points_are_found_in_it_also_after_json(name):
    problem = problem_of(name)
    tiling = Tiling.of(problem, refined(name, 0))
    points, owners, _ = tiling.sample(2000)
    stored = json.loads(json.dumps(to_document(problem, tiling.partition)))
    assert problem.domain.is_near(points).all()
    assert (from_document(stored, problem).label(points) == owners).all()
    stored["tree"]["mesh"]["corners"] = stored["tree"]["mesh"]["vertices"]
    with pytest.raises(InputError, match="`mesh` is damaged"):
        from_document(stored, problem)


def singular_corners(problem):
    mesh = first_cells(problem)[0].root.mesh
    return {tuple(point) for point in mesh.vertices[mesh.corners[mesh.singular, 0]].round(6)}


def test_an_inner_corner_is_singular_and_so_is_the_end_of_a_given_value():
    assert singular_corners(problem_of("plane")) == {(0, 0)}
    held = "u = 0 at x = 1 and y > 0.3"
    problem = problem_of("plane", held, "u_n = 0 on boundary and not (x = 1 and y > 0.3)")
    assert singular_corners(problem) == {(0, 0), (1, 0.3)}


def test_boxes_are_left_what_cells_cannot_hold():
    held_inside = problem_of("plane", "u = 0 on boundary", "u = 1 at x = 0.9")
    assert "does not hold on whole faces" in why_no_cells(held_inside)
    assert first_cells(held_inside) == []
