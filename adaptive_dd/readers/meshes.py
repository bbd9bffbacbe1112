"""Read STL surfaces and Gmsh meshes, with their physical groups."""

import io
import re
import tempfile
import warnings
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted

_CORNERS = {
    "line": 2,
    "triangle": 3,
    "quad": 4,
    "tetra": 4,
    "pyramid": 5,
    "wedge": 6,
    "hexahedron": 8,
}
_ENTITIES = ("point", "curve", "surface", "volume")


@dataclass(frozen=True)
class Cells:
    """Elements of one kind: their corners (n, k), and for each physical group a mask (n,)."""

    dimension: int
    corners: Array
    groups: dict[str, Array]
    curved: bool


@dataclass(frozen=True)
class Mesh:
    """`vertices` are (v, 3). A group without a name is called by its kind and tag: `_surface_7`."""

    vertices: Array
    cells: list[Cells]


def read_mesh(name: str, content: bytes) -> Mesh:
    suffix = Path(name).suffix.lower()
    if suffix not in (".stl", ".msh"):
        raise InputError("a shape's file is an STL surface (.stl) or a Gmsh mesh (.msh)")
    if not content.strip():
        raise InputError("the file is empty")
    mesh = _parsed(suffix, content)
    cells = [_cells(mesh, k) for k, block in enumerate(mesh.cells) if block.dim and len(block)]
    if not cells:
        raise InputError("it holds no elements")
    vertices = np.pad(mesh.points, [(0, 0), (0, 3 - mesh.points.shape[1])])
    if vertices.dtype == np.float32:  # Binary STL stores 0.1 as 0.10000000149.
        levels, places = np.unique(vertices, return_inverse=True)
        vertices = levels.astype(str).astype(float)[places].reshape(-1, 3)
    if not np.isfinite(vertices).all():
        raise InputError("one of its vertices is not a finite number")
    if any(((block.corners < 0) | (block.corners >= len(vertices))).any() for block in cells):
        raise InputError("one of its elements refers to a node that it does not hold")
    return Mesh(vertices, cells)


def _parsed(suffix: str, content: bytes) -> Any:
    import meshio

    if b"\0" not in content:  # meshio wants STL's keywords in lower case, and no empty lines.
        content = re.sub(rb"\s*[\r\n]\s*", b"\n", content.removeprefix(b"\xef\xbb\xbf").strip())
        content = (content.lower() if suffix == ".stl" else content) + b"\n"
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, f"mesh{suffix}")
        path.write_bytes(content)
        try:
            with redirect_stderr(io.StringIO()):
                return (meshio.stl if suffix == ".stl" else meshio.gmsh).read(path)
        except Exception as error:  # meshio raises a dozen kinds on a damaged file.
            if "gmsh:physical" in str(error):
                raise InputError(
                    "only some of its elements are in physical groups. Put every cell in one and "
                    "save it without Mesh.SaveAll"
                ) from None
            kind = "an STL file" if suffix == ".stl" else "a Gmsh mesh of format 2.2 or 4.1"
            cause = f" ({quoted(error)})" if str(error) else ""
            raise InputError(f"it is not {kind}, or it is cut short{cause}") from None


def _cells(mesh: Any, index: int) -> Cells:
    block = mesh.cells[index]
    kind = block.type.rstrip("0123456789")
    if kind not in _CORNERS:
        raise InputError(f"its elements of the kind {quoted(block.type)} are unsupported")
    names = {tag: name for name, (tag, dim) in mesh.field_data.items() if dim == block.dim}
    groups = {}
    if "gmsh:physical" in mesh.cell_data:
        tags = mesh.cell_data["gmsh:physical"][index]
        for tag in np.unique(tags[tags != 0]):
            groups[names.get(abs(tag), f"_{_ENTITIES[block.dim]}_{abs(tag)}")] = tags == tag
    # In format 4.1 a block may be in several groups, and only the sets tell of the later ones.
    for name in names.values():
        if name in mesh.cell_sets and len(mesh.cell_sets[name][index]):
            groups[name] = np.ones(len(block), bool)
    corners = block.data[:, : _CORNERS[kind]].astype(np.int64)
    return Cells(block.dim, corners, groups, curved=kind != block.type)
