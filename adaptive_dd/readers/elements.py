"""What a mesh file holds: nodes, and elements of a few kinds in physical groups."""

from dataclasses import dataclass, field
from typing import NamedTuple

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.mesher import Step


class Kind(NamedTuple):
    """`edges` are pairs of corners, in the order in which Gmsh lists the nodes along them."""

    dimension: int
    corners: int
    edges: str


POINT = Kind(0, 1, "")
LINE = Kind(1, 2, "01")
TRIANGLE = Kind(2, 3, "01 12 20")
QUADRILATERAL = Kind(2, 4, "01 12 23 30")
TETRAHEDRON = Kind(3, 4, "01 12 20 30 32 31")
PYRAMID = Kind(3, 5, "01 03 04 12 14 23 24 34")
PRISM = Kind(3, 6, "01 02 03 12 14 25 34 35 45")
BRICK = Kind(3, 8, "01 03 04 12 15 23 26 37 45 47 56 67")


@dataclass(frozen=True)
class Cells:
    """Elements of one kind and order: their `nodes` (n, k), and a mask (n,) for each group.

    The corners come first, then `order - 1` nodes along each edge, and then any others.
    """

    kind: Kind
    order: int
    nodes: Array
    groups: dict[str, Array] = field(default_factory=dict)

    @property
    def corners(self) -> Array:
        return self.nodes[:, : self.kind.corners]

    @property
    def edges(self) -> Array:
        """The nodes (e, order + 1) along every edge of every element, from end to end."""
        inner, paths = self.order - 1, []
        for k, edge in enumerate(self.kind.edges.split()):
            first = self.kind.corners + k * inner
            paths.append([int(edge[0]), *range(first, first + inner), int(edge[1])])
        return self.nodes[:, paths].reshape(-1, self.order + 1)


@dataclass(frozen=True)
class Mesh:
    """`vertices` are (v, 3). A group without a name is called by its kind and tag: `_surface_7`.

    A mesh that was made from a STEP file has that as `exact`.
    """

    vertices: Array
    cells: list[Cells]
    exact: Step | None = None
