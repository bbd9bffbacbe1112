"""The places at which a partition's loss is evaluated, and the pools of points drawn on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.loss.points import inside
from adaptive_dd.loss.residuals import Sites
from adaptive_dd.loss.terms import Term, training_loss
from adaptive_dd.partition.layout import Layout, Piece
from adaptive_dd.partition.windows import Windows

INTERIOR, INTERFACE, PERIODIC = "interior", "interface", "periodic"


@dataclass(frozen=True, eq=False)
class Place:
    """The inside of a subdomain, or the `pieces` of a surface that have the same `owners`.

    A step draws `count` points there, and adds each term's mean square times its weight. Each side
    `reads` its owner or, with overlap, all the subnets that reach it.
    """

    name: str
    owners: tuple[int, ...]
    terms: tuple[Term, ...]
    pieces: tuple[Piece, ...] = ()
    count: int = 0
    weights: tuple[float, ...] = ()
    overlapping: tuple[tuple[int, ...], ...] = ()

    @property
    def reads(self) -> tuple[tuple[int, ...], ...]:
        return self.overlapping or tuple((owner,) for owner in self.owners)

    @property
    def is_point(self) -> bool:
        return bool(self.pieces) and all(piece.is_point for piece in self.pieces)


@dataclass(frozen=True, eq=False)
class Pool:
    """Uniform points of a place, ordered so that neighbours in the list are near each other."""

    place: Place
    sites: Sites

    @property
    def size(self) -> int:
        return len(self.sites.measure)

    def thinned(self) -> Sites:
        """Return as many of its points as a step draws, evenly spread."""
        return _taken(self.sites, np.arange(self.place.count) * self.size // self.place.count)


@lru_cache(maxsize=16)
def places_of(layout: Layout) -> tuple[Place, ...]:
    """Return the places, as yet without counts and weights."""
    loss = training_loss(layout.problem)
    places = [Place(INTERIOR, (k,), tuple(loss.equations)) for k in range(layout.count)]
    surfaces = [
        *(
            (term.name, [term], on)
            for term, on in zip(loss.conditions, layout.conditions, strict=True)
        ),
        (PERIODIC, loss.seams, layout.seams),
        (INTERFACE, loss.interfaces, layout.interfaces),
    ]
    for name, terms, pieces in surfaces:
        for owners in dict.fromkeys(piece.owners for piece in pieces) if terms else ():
            own = tuple(piece for piece in pieces if piece.owners == owners)
            places.append(Place(name, owners, tuple(terms), own))
    return tuple(places)


def _taken(sites: Sites, rows: Array) -> Sites:
    return Sites(
        sites.points[:, rows],
        sites.owners[:, rows],
        sites.measure[rows],
        None if sites.normals is None else sites.normals[rows],
        None if sites.nudges is None else sites.nudges[:, rows],
    )


def z_order(points: Array) -> Array:
    """Return the order of `points` (n, d) along Morton's curve through their box."""
    bits, d = 30 // points.shape[1], points.shape[1]
    cells = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-30) * (2**bits - 1)
    cells, keys = cells.astype(np.int64), np.zeros(len(points), np.int64)
    for bit in range(min(bits, 8)):
        keys = keys << d | (cells >> (bits - 1 - bit) & 1) @ (1 << np.arange(d))
    return np.argsort(keys, kind="stable")


def sites_on(layout: Layout, place: Place, count: int, rng: np.random.Generator) -> Sites:
    """Return about `count` uniform points of a place. A single point is returned once."""
    if not place.pieces:
        points = layout.scatter(place.owners[0], count, rng)
        return inside(points, place.owners[0], 1.0)
    total, parts = sum(piece.measure for piece in place.pieces), []
    for piece in place.pieces:
        points, normals = piece.sample(max(round(count * piece.measure / total), 1), rng)
        owners = np.repeat(np.array(piece.owners)[:, None], len(normals), axis=1)
        nudges = np.multiply.outer(piece.nudges, normals)
        if place.name in (INTERFACE, PERIODIC):
            normals = normals / layout.domain.half
        else:
            normals = layout.domain.normals_to_user(normals)
        parts.append(Sites(points, owners, np.ones(len(normals)), normals, nudges))
    return Sites.joined(parts)


def pool_of(layout: Layout, place: Place, times: int, rng: np.random.Generator) -> Pool:
    """Return a pool with about so many `times` the points of a step."""
    sites = sites_on(layout, place, place.count * times, rng)
    own = layout.frames[place.owners[0]].to_own(sites.points[0])
    pool = Pool(place, _taken(sites, z_order(own)))
    return replace(pool, place=replace(place, count=min(place.count, pool.size)))


def split_by_reach(pools: Sequence[Pool], windows: Windows) -> Iterator[Pool]:
    """Divide pools into parts that the same subnets reach, each with its share of the points."""
    for pool in pools:
        place, covers = pool.place, [windows.covering(side) for side in pool.sites.read_at]
        kinds, labels = np.unique(np.vstack(covers).T, axis=0, return_inverse=True)
        for label, rows in rows_by_label(labels.ravel()):
            share = len(rows) / pool.size
            sides = kinds[label].reshape(len(covers), -1)
            part = replace(
                place,
                count=max(round(share * place.count), 1),
                weights=tuple(share * weight for weight in place.weights),
                overlapping=tuple(tuple(np.flatnonzero(side).tolist()) for side in sides),
            )
            yield Pool(part, _taken(pool.sites, rows))
