"""Where cells lie: their points, their frames, and Gauss's rule on them and on their sides."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, gauss
from adaptive_dd.geometry.collapsed import blend, blend_slopes, box_corners, to_barycentric
from adaptive_dd.geometry.simplices import Simplices
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.partition.tiles import TOUCHING, Tile, boxes_of


class Pieces(NamedTuple):
    """Parts of cells or of their sides, with the cells on either side as `owners` (sides, n).

    Each has its barycentric `corners` (n, 2^m, k + 1) in its first owner's simplex. On the axes
    that the mesh lacks, it reaches from `lower` to `upper` (n, d). `shares` (n,) are of a whole
    side.
    """

    owners: Array
    corners: Array
    lower: Array
    upper: Array
    shares: Array

    def only(self, rows: Array) -> "Pieces":
        return Pieces(self.owners[:, rows], *(part[rows] for part in self[1:]))


def held(pieces: Pieces, fixed: Mapping[int, float], axes: Collection[int]) -> Pieces:
    """Return the pieces' sections at the `fixed` positions on some axes, each of them once."""
    for axis in fixed.keys() & set(axes):
        at, (low, high) = fixed[axis], (pieces.lower[:, axis], pieces.upper[:, axis])
        pieces = pieces.only(
            np.flatnonzero(((low + TOUCHING < at) | (low == -1)) & (at <= high + TOUCHING))
        )
        pieces.lower[:, axis] = pieces.upper[:, axis] = at
    return pieces


class Nodes(NamedTuple):
    """A rule on each of some pieces: unit points and normals (n, q, d), and measures (n, q)."""

    points: Array
    normals: Array
    measures: Array


def cross(tangents: Array) -> Array:
    """Return the normal to the rows of (..., k - 1, k), as long as the measure that they span."""
    if tangents.shape[-1] == 2:
        return tangents[..., 0, ::-1] * [1, -1]
    return np.cross(tangents[..., 0, :], tangents[..., 1, :])


def volumes_of(tangents: Array) -> Array:
    """Return the determinants of (..., k, k). LAPACK is slow on matrices this small."""
    return np.einsum("...i,...i->...", tangents[..., 0, :], cross(tangents[..., 1:, :]))


class Cells:
    """Tiles that all have roots in one mesh. `others` are the axes that it lacks, such as time."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        assert tiles[0].root is not None
        self.mesh: Simplices = tiles[0].root.mesh
        self.roots = np.array([tile.root.number for tile in tiles if tile.root])
        self.lower, self.upper = boxes_of(tiles)
        self.axes = list(self.mesh.axes)
        self.others = [axis for axis in range(self.lower.shape[1]) if axis not in self.axes]

    def __len__(self) -> int:
        return len(self.roots)

    def corners_of(self, rows: Array, lower: Array, upper: Array, flat: int | None = None) -> Array:
        """Return the barycentric corners of boxes (n, d) in some cells, one axis perhaps `flat`."""
        ends = box_corners(len(self.axes))
        ends = ends if flat is None else ends[ends[:, flat] == 0]
        parameters = np.where(ends, upper[:, None, self.axes], lower[:, None, self.axes])
        return to_barycentric(parameters, self.mesh.apexes[self.roots[rows]])

    @cached_property
    def whole(self) -> Pieces:
        rows = np.arange(len(self))
        corners = self.corners_of(rows, self.lower, self.upper)
        return Pieces(rows[None], corners, self.lower, self.upper, np.ones(len(self)))

    def _spanned(self, pieces: Pieces, shares: Array) -> tuple[Array, Array, Array]:
        """Return points (n, q, k) at `shares` of the pieces' sides, their tangents (n, q, m, k),
        and whether the simplex is mirrored."""
        corners = pieces.corners
        points, slopes = self.mesh.place(self.roots[pieces.owners[0]], blend(shares) @ corners)
        moves = np.einsum(
            "...qmc,...cj->...qmj", blend_slopes(shares), corners[..., 1:], optimize=True
        )
        return points, moves @ slopes.swapaxes(2, 3), volumes_of(slopes[:, 0]) < 0

    def nodes(self, pieces: Pieces, count: int) -> Nodes:
        """Return Gauss's rule, with `count` points on each side. Normals leave the first owner."""
        m, n, d = pieces.corners.shape[1].bit_length() - 1, *pieces.lower.shape
        shares, weights = gauss(count, m)
        points, tangents, is_mirrored = self._spanned(pieces, shares)
        if m == len(self.axes):
            normals, measures = np.zeros(points.shape), np.abs(volumes_of(tangents))
        else:
            sides = (blend_slopes(np.full(m, 0.5)) @ pieces.corners)[..., 1:]
            away = pieces.corners.mean(axis=1) - self.whole.corners[pieces.owners[0]].mean(axis=1)
            is_inward = (np.einsum("nk,nk->n", cross(sides), away[:, 1:]) < 0) != is_mirrored
            normals = np.where(is_inward, -1, 1)[:, None, None] * cross(tangents)
            measures = np.linalg.norm(normals, axis=2)
            normals /= measures[..., None]
        free = [axis for axis in self.others if (pieces.upper > pieces.lower)[:, axis].any()]
        (along, more), widths = gauss(count, len(free)), pieces.upper - pieces.lower
        whole = np.zeros((2, n, len(weights), len(more), d))
        whole[0] = pieces.lower[:, None, None]
        whole[0][..., free] += (widths[:, None, free] * along)[:, None]
        whole[..., self.axes] = np.array([points, normals])[:, :, :, None]
        measures = (measures * weights * widths[:, free].prod(axis=1)[:, None])[..., None] * more
        return Nodes(
            whole[0].reshape(n, -1, d), whole[1].reshape(n, -1, d), measures.reshape(n, -1)
        )

    def at(self, owners: Array, shares: Array) -> tuple[Array, Array]:
        """Return the unit points at `shares` (n, d) of cells' sides, and the volume per share."""
        lower, widths = self.lower[owners], (self.upper - self.lower)[owners]
        points, tangents, _ = self._spanned(self.whole.only(owners), shares[:, None, self.axes])
        unit = lower + widths * shares
        unit[:, self.axes] = points[:, 0]
        return unit, np.abs(volumes_of(tangents[:, 0])) * widths[:, self.others].prod(axis=1)

    @cached_property
    def volumes(self) -> Array:
        return self.nodes(self.whole, 4).measures.sum(axis=1)

    @cached_property
    def frames(self) -> Frames:
        """Own axes run along the parameters, and give a cell the inertia of [-1, 1]^d."""
        shares, weights = gauss(3, len(self.axes))
        points, tangents, _ = self._spanned(self.whole, shares)
        weights = np.abs(volumes_of(tangents)) * weights
        weights /= weights.sum(axis=1, keepdims=True)
        middles, axes = (
            np.einsum("nq,nqk->nk", weights, points),
            np.einsum("nq,nqmk->nkm", weights, tangents),
        )
        lengths = np.linalg.norm(axes, axis=1)
        turns = np.linalg.inv(axes / lengths[:, None])
        spreads = np.einsum(
            "nq,nqk->nk", weights, np.square((points - middles[:, None]) @ turns.swapaxes(1, 2))
        )
        boxes, d = Frames.between(self.lower, self.upper), self.lower.shape[1]
        boxes.center[:, self.axes], boxes.half[:, self.axes] = middles, np.sqrt(3 * spreads)
        whole = np.tile(np.eye(d), (len(self), 1, 1))
        whole[np.ix_(range(len(self)), self.axes, self.axes)] = turns
        # Subnets store the two corners, so that is what the frames are made from.
        return Frames.between(boxes.center - boxes.half, boxes.center + boxes.half, whole)

    @cached_property
    def extents(self) -> tuple[Array, Array]:
        """The corners (n, d) of a box around each cell, in unit coordinates."""
        shares = np.indices([3] * len(self.axes)).reshape(len(self.axes), -1).T / 2
        points = self.mesh.place(self.roots, blend(shares) @ self.whole.corners)[0]
        lower, upper = self.lower.copy(), self.upper.copy()
        room = 0.05 * np.isin(self.roots, self.mesh.curved)[:, None] * np.ptp(points, axis=1)
        lower[:, self.axes], upper[:, self.axes] = (
            points.min(axis=1) - room,
            points.max(axis=1) + room,
        )
        return lower, upper


def is_solid(tiles: Sequence[Tile]) -> bool:
    """Tell whether these are cells in three coordinates or more, where each one is dear."""
    return bool(tiles[0].root) and len(tiles[0].lower) > 2


def extents_of(tiles: Sequence[Tile]) -> tuple[Array, Array]:
    """Return boxes in unit coordinates that hold the tiles, of either kind."""
    return Cells(tiles).extents if tiles[0].root else boxes_of(tiles)
