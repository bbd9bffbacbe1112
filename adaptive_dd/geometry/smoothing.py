"""The curved surface that a mesh's facets stand for, as its normals at their corners.

An element of higher order gives them by its own nodes. Otherwise a run of facets that turn gently
and evenly is taken for a curve. Either way the normals are exact on circles, cylinders and spheres
whose facets are regular, and the rest is counted: each facet gets a doubt, which is a length.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, components
from adaptive_dd.geometry.hinges import Faceted, dots
from adaptive_dd.geometry.patches import unit_rows

GENTLE = np.radians(31)
"""Facets that turn by less are a curve. The coarsest exports of CAD programs turn by 30 degrees."""

COARSE = np.radians(55)
"""Facets that turn by less may be one. Gmsh leaves seven round a circle, and six are a hexagon."""

_KINK = np.radians(10)
"""Curved elements whose own normals differ by less are one smooth surface."""

_WIDER = 3.0
"""A plate this many times as wide as all of its neighbours is a face, and no facet of a curve."""

_TANGENT = 0.55
"""A side that meets an arc without a kink makes under half of the arc's curvature at the joint."""

_UNEVEN = 0.6
"""A surface whose edges' ends disagree on more than this share of their sag is no smooth one."""

_ALIKE = 1.05
_SMALL = 0.25
"""Two equal facets may be an arc if they are narrower than this share of the mesh."""


class Smoothed(NamedTuple):
    """The `normals` (f, k, k) at each facet's corners, and which facets (f,) stay `flat`.

    The true surface may lie `doubts` (f,) from the one that they describe. Facets of one curved
    face have the same number in `sheets`, and `curvatures` are their own. `turn` is the largest
    angle between straight facets that was rounded, and `undecided` marks the facets that may be a
    coarse curve, and were left as they are.
    """

    normals: Array
    flat: Array
    doubts: Array
    sheets: Array
    curvatures: Array
    turn: float
    undecided: Array


def smoothed(mesh: Faceted, limit: float) -> Smoothed:
    """Take the straight facets that turn evenly, by less than `limit`, for a curve."""
    hinges, plates, turns = mesh.hinges, mesh.plates, np.abs(mesh.hinges.turns)
    gentle = ~mesh.coplanar & (turns < limit)
    joins = gentle & ~_faces(mesh, gentle)[plates[hinges.facets]].any(axis=0)
    sheets, counts, is_regular = _sheets(mesh, joins)
    curved = ((counts > 3) | ((counts == 3) & is_regular))[sheets]
    normals = _normals(mesh, (joins | mesh.coplanar) & curved[hinges.facets[0]])
    sags, doubts = _sags(mesh.corners, normals)
    totals = [np.bincount(sheets, mesh.measures * each) for each in (sags, doubts)]
    curved &= (totals[1] < _UNEVEN * totals[0])[sheets]
    joins &= curved[hinges.facets[0]]
    normals = np.where(curved[:, None, None], normals, mesh.normals[:, None])
    suspect = _suspects(mesh, joins)
    kinks = _kinks(mesh, normals) * np.sign(hinges.turns) * suspect
    left = _plate_sums(mesh, kinks * mesh.widths**2) / 24  # An arc's mean sag is turn * chord / 12.
    # The last facet of an arc shows its turn at one end only.
    bending = np.bincount(plates[hinges.facets[:, joins | suspect]].ravel(), minlength=len(plates))
    left *= np.where(bending[plates] == 1, 2, 1)
    joined = joins | suspect | mesh.coplanar
    return Smoothed(
        normals,
        ~curved,
        _spread(mesh, doubts * curved, joins) + np.abs(left),
        components(len(plates), hinges.facets[:, joined].T),
        _plate_sums(mesh, turns * (joins | suspect)) / 2,
        float(turns[joins].max(initial=0)),
        ~curved & (np.abs(left) > 0),
    )


def _plate_sums(mesh: Faceted, values: Array) -> Array:
    """Return, by facet, the integral of values on hinges round its plate, over the plate's size."""
    sides, sizes = mesh.plates[mesh.hinges.facets], np.bincount(mesh.plates, mesh.measures)
    weighted = np.broadcast_to(values * mesh.hinges.sizes, sides.shape)
    return (np.bincount(sides.ravel(), weighted.ravel(), len(sizes)) / sizes)[mesh.plates]


def _faces(mesh: Faceted, gentle: Array) -> Array:
    """Tell which plates are flat faces of the part, beside which any curve ends."""
    sides, widths = mesh.plates[mesh.hinges.facets[:, gentle]], mesh.widths[:, gentle]
    curvatures = 2 * np.abs(mesh.hinges.turns[gentle]) / widths.sum(axis=0)
    count = mesh.plates.max() + 1
    greatest = np.zeros(count)
    np.maximum.at(greatest, sides.ravel(), np.tile(curvatures, 2))
    is_tangent = (widths > widths[::-1]) & (curvatures < _TANGENT * greatest[sides[::-1]])
    stands_out = is_tangent | (widths > _WIDER * widths[::-1])
    blends_in = np.bincount(sides.ravel(), ~stands_out.ravel(), count) > 0
    # On a mesh without structure, some single triangle is always wider than its neighbours.
    is_whole = np.bincount(mesh.plates) >= mesh.facets.shape[1] - 1
    return mesh.has_inner_vertex | (is_whole & ~blends_in)


def _sheets(mesh: Faceted, joins: Array) -> tuple[Array, Array, Array]:
    """Return each facet's sheet, each sheet's count of plates, and whether all are alike."""
    sides, widths = mesh.plates[mesh.hinges.facets[:, joins]], mesh.widths[:, joins]
    sheets = components(mesh.plates.max() + 1, sides.T)
    counts, is_unlike = np.bincount(sheets), widths.max(axis=0) > _ALIKE * widths.min(axis=0)
    return sheets[mesh.plates], counts, np.bincount(sheets[sides[0]], is_unlike, len(counts)) == 0


def _suspects(mesh: Faceted, joins: Array) -> Array:
    """Tell which of the hinges that stay sharp may yet be those of a coarse curve."""
    hinges, widths, turns = mesh.hinges, mesh.widths, np.abs(mesh.hinges.turns)
    is_meshed = mesh.has_inner_vertex[mesh.plates[hinges.facets]].any(axis=0)
    possible = ~mesh.coplanar & (turns < np.where(is_meshed, GENTLE, COARSE))
    possible &= widths.max(axis=0) < _WIDER * widths.min(axis=0)
    sheets, counts, is_regular = _sheets(mesh, possible | joins)
    own = sheets[hinges.facets[0]]
    is_pair = is_regular[own] & (widths.max(axis=0) < _SMALL * mesh.size)
    return possible & ~joins & (counts[own] + is_pair - is_meshed >= 3)


def _kinks(mesh: Faceted, normals: Array) -> Array:
    """Return the angle that the `normals` leave at each hinge."""
    first, second = normals.reshape(-1, normals.shape[2])[mesh.hinges.corners]
    return 2 * np.arcsin(np.minimum(np.linalg.norm(first - second, axis=2).max(axis=1) / 2, 1))


def _fans(mesh: Faceted, smooth: Array) -> Array:
    """Number the corners, alike where they meet at a vertex with only `smooth` hinges between."""
    return components(mesh.facets.size, mesh.hinges.corners[:, smooth].reshape(2, -1).T)


def _sums(labels: Array, rows: Array, count: int = 0) -> Array:
    return np.column_stack([np.bincount(labels, column, count) for column in rows.T])


def _normals(mesh: Faceted, smooth: Array) -> Array:
    """Return the mean of the facets' normals in each corner's fan, corrected at a sharp edge."""
    k, fans = mesh.facets.shape[1], _fans(mesh, smooth)
    edges = np.roll(mesh.corners, -1, axis=1) - mesh.corners
    squares = dots(edges, edges)
    # These weights make the mean exact on a circle or a sphere (Max, 1999).
    weights = squares**-0.5 if k == 2 else mesh.measures[:, None] / squares / np.roll(squares, 1, 1)
    normals = unit_rows(_sums(fans, (weights[..., None] * mesh.normals[:, None]).reshape(-1, k)))
    # At a sharp edge the mean sees one side only. On an arc, the normals at the two ends of a chord
    # mirror each other, so each such fan is turned to mirror those of its neighbours that see more.
    hinged = np.bincount(mesh.hinges.corners[:, smooth].ravel(), minlength=fans.size)
    is_open = np.bincount(fans, hinged < k - 1) > 0
    turning = mesh.hinges.corners[0, smooth & ~mesh.coplanar].ravel()
    sees_more = np.bincount(fans[turning], minlength=len(normals)) > 0
    ends = np.array(list(permutations(range(k), 2))).T
    own, other = fans.reshape(-1, k)[:, ends].swapaxes(0, 1)
    chords = np.diff(mesh.corners[:, ends], axis=1)[:, 0]
    used = is_open[own] & sees_more[other] & ~(is_open[other] & sees_more[own])
    chords, (changed, rows) = unit_rows(chords[used]), np.unique(own[used], return_inverse=True)
    outer = (chords[:, :, None] * chords[:, None]).reshape(-1, k * k)
    inverse = np.linalg.pinv(_sums(rows, outer).reshape(-1, k, k), rcond=0.02, hermitian=True)
    for _ in range(3):  # Each step leaves a share of the error as small as the turn squared.
        excess = dots(normals[own[used]] + normals[other[used]], chords)[:, None] * chords
        steps = np.einsum("nij,nj->ni", inverse, _sums(rows, excess))
        normals[changed] = unit_rows(normals[changed] - steps)
    return normals[fans].reshape(-1, k, k)


def _sags(corners: Array, normals: Array) -> tuple[Array, Array]:
    """Return how far each facet's edges bulge, and by how much their two ends disagree on that."""
    chords = np.roll(corners, -1, axis=1) - corners
    first, second = -dots(normals, chords) / 4, dots(np.roll(normals, -1, axis=1), chords) / 4
    return np.abs(first + second).max(axis=1) / 2, np.abs(first - second).max(axis=1) / 2


def _spread(mesh: Faceted, doubts: Array, joins: Array) -> Array:
    """Pass each doubt on to the neighbours, as a facet at a sharp edge cannot show its own."""
    pairs, spread = mesh.hinges.facets[:, joins], doubts.copy()
    np.maximum.at(spread, pairs.ravel(), doubts[pairs[::-1].ravel()])
    return spread


def through_nodes(mesh: Faceted, middles: Array) -> Smoothed:
    """Follow curved elements. `middles` (f, k, k) lie on the edge from each corner to the next."""
    corners, k = mesh.corners, mesh.facets.shape[1]

    def tangents(middle: Array, end: Array) -> Array:
        """Inversion about a corner takes the circle through it to a line along its tangent."""
        near, far = middle - corners, end - corners
        return near / dots(near, near)[..., None] - far / dots(far, far)[..., None]

    ahead = tangents(middles, np.roll(corners, -1, axis=1))
    if k == 2:
        own = unit_rows(ahead[..., ::-1] * [[1, -1], [-1, 1]])
    else:
        behind = tangents(*np.roll([middles, corners], 1, axis=2))
        own = np.cross(unit_rows(ahead), unit_rows(behind))
        # Along a curved rim, a corner may open to 180 degrees or more.
        rises = dots(own, mesh.normals[:, None])[..., None]
        own = unit_rows(np.where(np.abs(rises) > 1e-6, own * np.sign(rises), mesh.normals[:, None]))
    turns = np.linalg.norm(own - mesh.normals[:, None], axis=2).max(axis=1)
    flat = turns < 1e-7  # Text files hold enough digits for this.
    own[flat] = mesh.normals[flat, None]
    smooth = (_kinks(mesh, own) < _KINK) & ~flat[mesh.hinges.facets].any(axis=0)
    fans = _fans(mesh, smooth)
    # An element's own normal is the better, the less the element turns.
    weighted = own / np.maximum(turns, 1e-7)[:, None, None] ** 2
    normals = unit_rows(_sums(fans, weighted.reshape(-1, k)))[fans].reshape(-1, k, k)
    chords = np.roll(corners, -1, axis=1) - corners
    doubts = np.abs(dots(normals - own, chords)).max(axis=1) / 4
    curvatures = np.linalg.norm(np.roll(normals, -1, axis=1) - normals, axis=2)
    curvatures = (curvatures / np.linalg.norm(chords, axis=2)).max(axis=1)
    sheets = components(len(flat), mesh.hinges.facets[:, smooth].T)
    return Smoothed(normals, flat, doubts, sheets, curvatures, 0.0, np.zeros(len(flat), bool))
