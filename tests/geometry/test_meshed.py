"""The files in `meshes/` are Gmsh's own.

The plate is [0, 2] x [0, 1] of steel with the window [0.5, 1] x [0.25, 0.75], and [2, 3] x [0, 0.6]
of copper. The step is [0, 2] x [0, 1] x [0, 1] of steel and [2, 3] x [0, 0.6] x [0, 0.3] of copper.
In the loose ones the two materials were meshed apart.
"""

import re
from pathlib import Path

import meshio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from adaptive_dd import InputError
from adaptive_dd.geometry.closed_surfaces import boundary_of, closed
from adaptive_dd.geometry.meshed import Polyhedron
from adaptive_dd.outputs.values import output_values
from adaptive_dd.problem.reading.build import build_problem
from adaptive_dd.problem.reading.source import Source, to_toml
from tests.tiled import tiled

MESHES = Path(__file__).parent / "meshes"
PLATE = {"x": [0, 3], "y": [0, 1]}
STEP = PLATE | {"z": [0, 1]}
CUBE = np.array([[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], float)
SIDES = ConvexHull(CUBE).simplices  # They face either way.


def problem_with(path, box, conditions="u = x on part", **more):
    document = {"fields": "u", "equations": "laplace(u) = 0", "conditions": conditions}
    document |= {"domain": box, "shapes": {"part": {"file": path.name} | more}}
    return build_problem(Source("part", to_toml(document), {path.name: path.read_bytes()}))


def stl(folder, *cubes, binary=False, sides=SIDES):
    triangles = np.vstack([sides + 8 * k for k in range(len(cubes))])
    mesh = meshio.Mesh(np.vstack(cubes), [("triangle", triangles)])
    with np.errstate(all="ignore"):
        meshio.stl.write(folder / "part.stl", mesh, binary=binary)
    return folder / "part.stl"


def measure_on(domain, name):
    """Return the true length or area of a named part of the boundary."""
    total = 0.0
    for surface in domain.boundary:
        for stratum in surface.where(lambda x, n: domain.on_surface(name, x, n)).strata():
            normals = stratum.sample(2000, np.random.default_rng(0))[1]
            stretch = np.linalg.norm(normals / domain.half, axis=1).mean() * domain.half.prod()
            total += stratum.measure * stretch
    return total


@pytest.mark.parametrize("name", ["plate", "plate-22bin", "plate-quad"])
def test_physical_groups_name_the_edges_and_the_parts_of_a_plate(name):
    domain = problem_with(MESHES / f"{name}.msh", PLATE).domain
    lengths = {"part": 10, "hot_end": 1, "window": 2, "part_curve_77": 0.6, "ends": 1.6}
    assert {key: measure_on(domain, key) for key in lengths} == pytest.approx(lengths, rel=1e-3)
    points = domain.to_unit(np.array([[0.2, 0.5], [0.7, 0.5], [2.5, 0.5], [2.5, 0.7]]))
    assert domain.parts["steel"].contains(points).tolist() == [True, False, False, False]
    assert domain.parts["copper"].contains(points).tolist() == [False, False, True, False]


def plate_with(content=None, **tables):
    document = {"fields": "u", "equations": "laplace(u) = 0", "conditions": "u = x on boundary"}
    document |= {"domain": PLATE, "shapes": {"part": {"file": "a.msh"}}} | tables
    content = content or (MESHES / "plate.msh").read_bytes()
    return build_problem(Source("part", to_toml(document), {"a.msh": content}))


def measure_of(problem):
    return output_values(problem, tiled(problem, {"x": 1}))["size"]


@pytest.mark.parametrize(
    ("place", "size"),
    [
        ("boundary and not window", 8),
        ("not (window or hot_end)", 7),
        ("not window and not x = 0 and y > 0.5", 3.5),
        ("(window or hot_end) and y < 0.5", 1.5),
        ("boundary and not (window and x > 0.75)", 9),
        ("not steel", 0.6),
        ("steel and not (x < 1 and y < 0.5)", 1.375),
    ],
)
def test_places_are_joined_and_left_out_as_in_logic(place, size):
    assert measure_of(plate_with(outputs={"size": f"integral(1, {place})"})) == pytest.approx(
        size, rel=1e-4
    )


def test_a_group_of_cells_is_a_place_even_if_the_groups_are_no_regions():
    outputs, halves = {"size": "integral(1, copper)"}, {"left": "x < 1", "right": "not left"}
    assert measure_of(plate_with(outputs=outputs, regions=halves)) == pytest.approx(0.6)
    # Here `steel` holds the copper too, so the two groups overlap.
    text = (MESHES / "plate.msh").read_text()
    content, count = re.subn(r"(?m)^(2 (?:\S+ ){6})1 2 (4 )", r"\g<1>2 1 2 \2", text)
    whole = {"size": "integral(k, steel)"}
    problem = plate_with(content.encode(), outputs=whole, parameters={"k": "10 if copper else 1"})
    assert (count, problem.regions.names) == (1, ("copper", "rest"))
    assert measure_of(problem) == pytest.approx(1.75 + 10 * 0.6)


def test_physical_groups_name_the_faces_and_the_parts_of_a_solid():
    domain = problem_with(MESHES / "step-22.msh", STEP).domain
    areas = {"part": 11.8, "ledge": 0.6}
    assert {key: measure_on(domain, key) for key in areas} == pytest.approx(areas, rel=5e-3)
    points = np.random.default_rng(0).random((20_000, 3)) * [3, 1, 1]
    copper = (points[:, 0] > 2) & (points[:, 1] < 0.6) & (points[:, 2] < 0.3)
    assert (domain.parts["copper"].contains(domain.to_unit(points)) == copper).all()
    assert (domain.contains(domain.to_unit(points)) == (copper | (points[:, 0] < 2))).all()


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_the_side_is_exact_a_hair_from_any_face_edge_or_corner(seed):
    rng = np.random.default_rng(seed)
    hull = ConvexHull(rng.uniform(-1, 1, (9, 3)) * [1, 1, 0.05])
    solid = Polyhedron((0, 1, 2), hull.points, closed(hull.points, hull.simplices), "flake")
    weights = rng.random((3000, 3)) * (rng.random((3000, 3)) < 0.5) + [1e-30, 0, 0]
    corners = hull.points[rng.choice(hull.simplices, 3000)]
    points = np.einsum("nj,njk->nk", weights / weights.sum(1, keepdims=True), corners)
    points += 1e-9 * rng.normal(size=points.shape)
    heights = (points @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    clear = np.abs(heights) > 1e-11
    assert (solid.contains(points) == (heights < 0))[clear].all()


@pytest.mark.parametrize("binary", [False, True])
def test_an_stl_in_millimetres_with_a_cavity_has_its_faces_where_they_were_drawn(tmp_path, binary):
    path = stl(tmp_path, 0.7 * CUBE, 0.1 + 0.2 * CUBE, binary=binary)
    box = {name: [0, 1e-3] for name in "xyz"}
    problem = problem_with(path, box, "u_n = 0 at x = 3e-4", scale=1e-3)
    points, normals = problem.conditions[0].sample(200)
    assert (normals == [-1, 0, 0]).all()
    assert problem.domain.to_user(points).max() == pytest.approx(3e-4)
    assert problem.domain.share == pytest.approx(1 - (2 / 7) ** 3, rel=1e-3)


def test_a_mesh_may_be_a_hole_and_the_box_may_cut_a_solid(tmp_path):
    path = stl(tmp_path, 0.25 + 0.5 * CUBE)
    assert problem_with(path, STEP, hole=True).domain.share == pytest.approx(23 / 24, rel=1e-3)
    (note,) = problem_with(path, STEP, scale=2).domain.notes
    assert "cuts off a part of it; it spans x = [0.5, 1.5]" in note


@pytest.mark.parametrize(
    ("cells", "volume"),
    [([range(8)], 1), ([[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]], 1), ([range(5)], 1 / 3)],
    ids=["brick", "prisms", "pyramid"],
)
def test_the_faces_of_other_cells_enclose_their_volume(cells, volume):
    triangles = closed(CUBE, boundary_of(CUBE, [np.array(cells)]), oriented=True)
    assert np.linalg.det(CUBE[triangles]).sum() / 6 == pytest.approx(volume)


def test_a_gap_is_refused_with_its_place(tmp_path):
    open_top = SIDES[CUBE[SIDES][:, :, 2].min(axis=1) < 1]
    with pytest.raises(InputError, match=r"not closed: 4 edges.* at \(., ., 1\) to \(., ., 1\)"):
        problem_with(stl(tmp_path, CUBE, sides=open_top), STEP)


def test_bodies_that_are_not_joined_are_refused_with_the_place(tmp_path):
    for path, box in ((MESHES / "plate-loose.msh", PLATE), (MESHES / "step-loose-22.msh", STEP)):
        with pytest.raises(InputError, match=r"without sharing their nodes, near \(2, "):
            problem_with(path, box)
    with pytest.raises(InputError, match="bodies overlap"):
        problem_with(stl(tmp_path, CUBE, CUBE + 0.3), STEP)


def test_a_file_that_does_not_fit_is_refused_by_name(tmp_path):
    path = stl(tmp_path, CUBE + 10, binary=True)
    with pytest.raises(InputError, match=r"outside the .* x = \[10, 11\].*`scale`"):
        problem_with(path, STEP)
    with pytest.raises(InputError, match="in 3 dimensions"):
        problem_with(path, PLATE)
    for name, content in (
        ("a.stl", path.read_bytes()),
        ("a.msh", (MESHES / "plate.msh").read_bytes()),
    ):
        (tmp_path / name).write_bytes(content[:-150])
        with pytest.raises(InputError, match=f"{name}.*cut short"):
            problem_with(tmp_path / name, STEP)
