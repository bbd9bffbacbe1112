"""Read a STEP file. Its solids are meshed for the domain, and kept as they are for the cells."""

import re
from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.geometry import mesher
from adaptive_dd.readers.elements import TETRAHEDRON, TRIANGLE, Cells, Mesh

MAX_BYTES, MAX_FACES, MAX_ELEMENTS = 20_000_000, 2000, 200_000
_FINENESS = (2.0, 3.0)
_PREFIXES = {
    "$": 1e3,
    ".KILO.": 1e6,
    ".DECI.": 100.0,
    ".CENTI.": 10.0,
    ".MILLI.": 1.0,
    ".MICRO.": 1e-3,
    ".NANO.": 1e-6,
}
_UNNAMED = re.compile(r"|default|none|solid|compound|open cascade step translator.*", re.I)


def _millimetres(text: str) -> float:
    """Return the file's unit of length. Open CASCADE converts to millimetres, which is undone."""
    entities = dict(re.findall(r"#(\d+)=([^;]*UNIT[^;]*);", text))

    def size_of(number: str, depth: int = 0) -> float:
        entity = entities.get(number, "") if depth < 4 else ""
        if found := re.search(r"SI_UNIT\(([^,]*),\.METRE\.\)", entity):
            return _PREFIXES.get(found[1], 0.0)
        if found := re.search(r"LENGTH_MEASURE\(([-+.\dE]+)\),#(\d+)", entity):
            return float(found[1]) * size_of(found[2], depth + 1)
        found = re.search(r"CONVERSION_BASED_UNIT\('[^']*',#(\d+)", entity)
        return size_of(found[1], depth + 1) if found else 0.0

    contexts = re.findall(r"GLOBAL_UNIT_ASSIGNED_CONTEXT\(\(([^)]*)", text)
    sizes = (size_of(number) for listed in contexts for number in re.findall(r"#(\d+)", listed))
    return next((size for size in sizes if size), 1.0)


def _refuse_unsound(text: str) -> None:
    if "ISO-10303-21;" not in text[:4096]:
        raise InputError("it is no STEP file, which would begin with ISO-10303-21")
    if "END-ISO-10303-21" not in text[-4096:]:
        raise InputError("it is cut short: its last line, END-ISO-10303-21, is missing")
    if not re.search("MANIFOLD_SOLID_BREP|BREP_WITH_VOIDS|FACETED_BREP", text):
        raise InputError("it holds no solid, only surfaces or curves; export closed bodies")
    if (faces := len(re.findall(r"=(?:ADVANCED_FACE|FACE_SURFACE)\(", text))) > MAX_FACES:
        raise InputError(
            f"its {faces:,} faces are past the limit of {MAX_FACES:,}; "
            "remove small details, such as threads"
        )


def _groups(names: list[str]) -> dict[str, Array]:
    return {
        name: np.array(names) == name
        for name in dict.fromkeys(names)
        if not _UNNAMED.fullmatch(name.strip())
    }


@lru_cache(maxsize=4)
def read_step(content: bytes) -> Mesh:
    """Return tetrahedra of second order, in the file's own numbers."""
    if len(content) > MAX_BYTES:
        raise InputError(f"it is past the limit of {MAX_BYTES // 10**6} MB for a STEP file")
    text = re.sub(r"\s+", "", content.decode("latin-1")).upper()
    _refuse_unsound(text)
    if not mesher.is_installed():
        raise InputError(
            'a STEP file needs the extra `cad`: in the clone, run pip install ".[cad]"'
        )
    edges = [[int(end) for end in edge] for edge in TETRAHEDRON.edges.split()]
    middles, unit = np.eye(4)[edges].mean(axis=1)[:, 1:], _millimetres(text)
    found = mesher.meshed(
        mesher.Job([mesher.Step(content, 1.0)], middles, 6, _FINENESS, MAX_ELEMENTS)
    )
    ends = np.sort(found.corners[:, edges]).reshape(-1, 2)
    _, firsts, numbers = np.unique(ends, axis=0, return_index=True, return_inverse=True)
    nodes = np.hstack([found.corners, len(found.vertices) + numbers.reshape(-1, len(edges))])
    vertices = np.vstack([found.vertices, found.points.reshape(-1, 3)[firsts]])
    # Without names of their own, bodies still differ, and so are numbered.
    names = [
        f"_body_{number}" if _UNNAMED.fullmatch(name.strip()) else name
        for name, number in zip(found.bodies, found.solids.tolist(), strict=True)
    ]
    bodies = _groups(names) if len(set(found.solids.tolist())) > 1 else {}
    blocks = [
        Cells(TETRAHEDRON, 2, nodes, bodies),
        Cells(TRIANGLE, 1, found.facets, _groups(found.faces)),
    ]
    return Mesh(vertices / unit, blocks, mesher.Step(content, 1 / unit))
