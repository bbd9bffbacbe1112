"""Describe where a place's points lie, so that a script can draw them by a short formula.

A patch is a parallelogram or an ellipsoid, of which the script keeps the points that fall in the
right subdomains. Any other surface has no description here, and its points are stored instead.
"""

from typing import Any, NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.geometry.domain import lies_on
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.regions import Ellipsoid
from adaptive_dd.partition.layout import Layout, Piece
from adaptive_dd.recipes.places import INTERFACE, PERIODIC, Place

_MOST_SEGMENTS, _LEAST_KEPT = 12, 0.01
_MARGIN = 0.02
"""A patch in a volume is traced along lines, and may reach this far beyond the outermost."""


class Patch(NamedTuple):
    """A script draws `share` times a pool's points by its `function`, with these `arguments`."""

    share: float
    function: str
    arguments: dict[str, Any]


def normals_of(layout: Layout, place: Place, normals: Array) -> Array:
    """Return unit normals in the form that the place's terms read."""
    if place.name in (INTERFACE, PERIODIC):
        return normals / layout.domain.half
    return layout.domain.normals_to_user(normals)


def _kept(layout: Layout, place: Place, piece: Piece, points: Array, normals: Array) -> float:
    """Return the share of these points that a script keeps, or 0 if it would keep wrong ones."""
    kept = np.ones(len(points), bool)
    for owner, offset, sign in zip(piece.owners, piece.offsets, (-1, 1), strict=False):
        kept &= layout.owns(owner, points + offset + sign * NUDGE * normals)
    if place.name.startswith("condition"):
        condition = layout.problem.conditions[int(place.name.split("_")[1]) - 1]
        if piece.stratum.patch.dimension > 1 or np.ptp(normals, axis=0).any():
            kept &= condition.covers(points[kept], normals[kept]).all()
    return float(kept.mean()) if kept.mean() > _LEAST_KEPT else 0.0


def _flat(layout: Layout, place: Place, piece: Piece, share: float) -> list[Patch] | None:
    stratum, domain = piece.stratum, layout.domain
    patch, m = stratum.patch, stratum.patch.dimension
    starts, ends = stratum.starts, stratum.starts + stratum.steps
    if patch.cloud or (m == 1 and len(starts) > _MOST_SEGMENTS):
        return None
    spans = list(zip(starts, ends, stratum.lengths / stratum.lengths.sum(), strict=True))
    if m > 1:
        low, high = np.minimum(starts, ends).min(axis=0), np.maximum(starts, ends).max(axis=0)
        spans = [(np.maximum(low - _MARGIN, 0), np.minimum(high + _MARGIN, 1), 1.0)]
    cube, found = (sobol(max(m, 1), 9)[:, :m] + 1) / 2, []
    for low, high, part in spans:
        corners = patch.locate(low + np.vstack([np.zeros(m), np.diag(high - low)]))[0]
        edges, (points, normals) = corners[1:] - corners[0], patch.locate(low + cube * (high - low))
        is_flat = np.allclose(points, corners[0] + cube @ edges, 0, 1e-12)
        if not (is_flat and (kept := _kept(layout, place, piece, points, normals))):
            return None
        arguments = {"corner": domain.to_user(corners[0]), "edges": edges * domain.half}
        arguments |= {"normal": normals_of(layout, place, normals)[0]}
        arguments |= {"shift": piece.offsets[-1] * domain.half}
        given = {name: x for name, x in arguments.items() if name in ("corner", "edges") or x.any()}
        found.append(Patch(share * part / kept, "flat", given))
    return found


def _round(layout: Layout, place: Place, piece: Piece, share: float) -> list[Patch] | None:
    domain, patch = layout.domain, piece.stratum.patch
    if patch.cloud or patch.dimension < max(domain.dimension - 1, 1) or piece.offsets.any():
        return None
    points, normals = patch.locate((sobol(patch.dimension, 9) + 1) / 2)
    for shape in (*layout.partition.cuts, *domain.shapes.values()):
        if isinstance(shape, Ellipsoid) and lies_on(shape, points, normals).all():
            is_round = np.isfinite(shape.radii)
            outward = shape.contains(points[:1] - NUDGE * normals[:1])[0]
            if is_round.sum() < 2 or not (kept := _kept(layout, place, piece, points, normals)):
                return None
            arguments = {
                "center": domain.to_user(np.where(is_round, shape.center, 0)),
                "radii": np.where(is_round, shape.radii, 1) * domain.half,
                "axes": np.flatnonzero(is_round),
                "sign": 1 if outward else -1,
                "on_cut": place.name == INTERFACE,
            }
            return [Patch(share / kept, "rounded", arguments)]
    return None


def patches_of(layout: Layout, place: Place) -> list[Patch] | None:
    """Return the patches of a place in the user's units, if all of it can be described."""
    if not place.pieces:
        k, domain = place.owners[0], layout.domain
        frame = layout.frames[k]
        corner, edges = frame.to_unit(-np.ones(domain.dimension)), 2 * frame.inverse.T
        given = {"corner": domain.to_user(corner.round(8)), "edges": edges.round(8) * domain.half}
        return [Patch(1 / layout.fills[k], "flat", given)]
    total, found = sum(piece.measure for piece in place.pieces), []
    for piece in place.pieces:
        share = piece.measure / total
        if not (own := _flat(layout, place, piece, share) or _round(layout, place, piece, share)):
            return None
        found += own
    return found
