"""Read STL surfaces, Gmsh meshes and STEP files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from adaptive_dd.errors import InputError
from adaptive_dd.readers.elements import Mesh
from adaptive_dd.readers.gmsh import read_gmsh
from adaptive_dd.readers.step import read_step
from adaptive_dd.readers.stl import read_stl

_READERS: dict[str, Callable[[bytes], Mesh]] = {
    ".stl": read_stl,
    ".msh": read_gmsh,
    ".step": read_step,
    ".stp": read_step,
}


def read_mesh(name: str, content: bytes) -> Mesh:
    reader = _READERS.get(Path(name).suffix.lower())
    if reader is None:
        raise InputError(
            "a shape's file is a STEP solid (.step), an STL surface (.stl) or a Gmsh mesh (.msh)"
        )
    if not content.strip():
        raise InputError("the file is empty")
    mesh = reader(content)
    cells = [block for block in mesh.cells if block.kind.dimension and len(block.nodes)]
    if not cells:
        raise InputError("it holds no elements")
    if not np.isfinite(mesh.vertices).all():
        raise InputError("one of its vertices is not a finite number")
    return Mesh(mesh.vertices, cells, mesh.exact)
