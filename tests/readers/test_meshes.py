"""But for `shared-edge`, the files in `meshes/` are Gmsh's own, of [0, 2] x [0, 1] or its prism.

The first side is in three groups: `first`, and reversed in both `rim` and one without a name.
"""

import struct
from pathlib import Path

import numpy as np
import pytest

from adaptive_dd import InputError
from adaptive_dd.readers.meshes import read_mesh

MESHES = Path(__file__).parent / "meshes"
TIP = np.array([[0, 0, 0], [0.1, 0, 0], [0, 2, 0], [0, 0, -3.5]])
FACETS = TIP[[[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]]
LOOPS = ("".join(f"vertex {x} {y} {z}\n" for x, y, z in facet) for facet in FACETS)
BODY = "".join(f"facet normal 0 0 1\nouter loop\n{loop}endloop\nendfacet\n" for loop in LOOPS)
TEXT = f"solid part\n{BODY}endsolid part\n".encode()
RECORDS = b"".join(struct.pack("<12fH", 0, 0, 1, *facet.ravel(), 0) for facet in FACETS)
BINARY = b"solid part".ljust(80) + struct.pack("<I", 4) + RECORDS


def sizes_of_groups(content, dimension):
    """Return the length or area of each group. Its quadrilaterals must be rectangles."""
    mesh, sizes = read_mesh("a.msh", content), {}
    for block in (block for block in mesh.cells if block.kind.dimension == dimension):
        corners = mesh.vertices[block.corners]
        spanned = corners[:, 1] - corners[:, 0]
        if dimension == 2:
            spanned = np.cross(spanned, corners[:, -1] - corners[:, 0]) / (5 - block.kind.corners)
        for name, members in block.groups.items():
            sizes[name] = sizes.get(name, 0) + np.linalg.norm(spanned[members], axis=1).sum()
    return sizes


@pytest.mark.parametrize(
    ("name", "dimension", "sizes"),
    [
        ("shared-edge", 1, {"bottom": 1, "rim": 4}),
        ("partitioned", 1, {"first": 2, "rim": 6, "_curve_7": 2}),
        ("parametric", 1, {"first": 2, "rim": 6, "_curve_7": 2}),
        ("parametric-22", 1, {"first": 2, "rim": 6, "_curve_7": 2}),
        ("prisms-15", 2, {"first": 2, "rim": 10, "_surface_7": 2}),
    ],
)
def test_a_physical_group_has_all_of_its_members(name, dimension, sizes):
    content = (MESHES / f"{name}.msh").read_bytes()
    assert sizes_of_groups(content, dimension) == pytest.approx(sizes)


def test_a_name_may_serve_two_dimensions_and_be_saved_on_windows():
    text = (MESHES / "shared-edge.msh").read_text().replace("sheet", "Öl").replace("rim", "Öl")
    content = text.replace("\n", "\r\n").encode("cp1252")
    assert [sizes_of_groups(content, k)["Öl"] for k in (1, 2)] == [4, 1]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace(b"part", "Gehäuse".encode("cp1252")),
        TEXT.replace(b"0 0 1", b"-nan(ind) -nan(ind) 1.#QNAN"),
        TEXT.replace(b"facet normal", b"color 1 0 0\nfacet normal"),
        TEXT.replace(b".", b","),
        TEXT.replace(b"endfacet\n", b"endfacet\nendsolid\nsolid next\n", 1),
        TEXT.upper().replace(b"\n", b"\r\n\r\n\t") + b"\x1a",
        TEXT + b"\0",
        TEXT.decode().encode("utf-16"),
        BINARY + b"\n",
        BINARY + bytes(200),
        BINARY.replace(struct.pack("<I", 4), bytes(4), 1),
    ],
    ids="name normals color commas solids dos nul utf-16 newline padded uncounted".split(),
)
def test_an_stl_as_exporters_write_it_reads_like_a_clean_one(content):
    mesh = read_mesh("a.stl", content)
    assert mesh.vertices[mesh.cells[0].corners].tolist() == FACETS.tolist()


@pytest.mark.parametrize("name", ["a.stl", "b.stl", "prisms-15.msh", "partitioned.msh"])
def test_a_file_that_is_cut_short_is_refused(name):
    content = {"a.stl": TEXT, "b.stl": BINARY}.get(name) or (MESHES / name).read_bytes()
    for length in (20, len(content) // 2 + 30, len(content) - 40):
        with pytest.raises(InputError, match="cut short"):
            read_mesh(name, content[:length])
