"""Where the terms of the loss are imposed on tiles: inside, on conditions and between them."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.partition.clipping import (
    GEOMETRY,
    Curved,
    Rule,
    box_rule,
    curved_parts,
    curved_rule,
    interior_rule,
    timeless,
)
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.partition.tiles import TOUCHING, Tile, boxes_of, facing, touching
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.tiles.discretisation.groups import Group, Points, Run
from adaptive_dd.tiles.discretisation.on_cells import OnCells

_LATTICE = 2.0**12
"""Ends of faces are snapped to this lattice, so that rounding does not make like faces differ."""

_DENSER = 2
"""A face of which only part is wanted is sampled this many times as finely along each axis."""

_ZOOMS = 5

_SLIVER = 0.05
"""A tile of which less is left may meet a face between all of its Gauss points."""


class _Piece(NamedTuple):
    """A flat part of a condition's surface, as two corners and a normal."""

    lower: Array
    upper: Array
    normal: Array


@lru_cache(maxsize=256)
def _pieces(condition: Condition) -> list[tuple[Surface, _Piece | Curved]]:
    """Return the condition's surfaces, the flat ones cut down to the parts that it covers."""
    found: list[tuple[Surface, _Piece | Curved]] = []
    for surface in condition.surfaces:
        patch = surface.patch
        if not patch.dimension:
            (point,), (normal,) = patch.locate(np.zeros((1, 0)))
            found.append((surface, _Piece(point, point, normal)))
            continue
        if patch.box is None:
            found.append((surface, Curved(patch)))
            continue
        lower, upper, normal = patch.box
        for stratum in surface.strata():
            ends = np.array([patch.locate(stratum.starts + k * stratum.steps)[0] for k in (0, 1)])
            spans = ends.swapaxes(0, 1) if patch.dimension == 1 else [np.vstack(list(ends))]
            near = 1e-6 if patch.dimension == 1 else 1e-2 * (upper - lower)
            for span in spans:
                low, high = span.min(axis=0), span.max(axis=0)
                low = np.where(low - lower <= near, lower, low)
                found.append(
                    (surface, _Piece(low, np.where(upper - high <= near, upper, high), normal))
                )
    return found


def _snapped(ends: Array) -> Array:
    snapped = np.round(ends * _LATTICE) / _LATTICE
    return np.where(np.abs(ends - snapped) < NUDGE, snapped, ends)


@lru_cache(maxsize=4096)
def _on_ends(ends: bytes, degree: int) -> Rule:
    """Return a rule on a flat box, whose two corners are given in a tile's own coordinates."""
    lower, upper = np.frombuffer(ends).reshape(2, -1)
    free = np.flatnonzero(upper > lower)
    rule = box_rule(len(free), degree)
    points = np.tile((upper + lower) / 2, (len(rule.weights), 1))
    points[:, free] += rule.points * ((upper - lower) / 2)[free]
    return Rule(points, rule.weights)


def _on_face(pair: list[int], first: Array, second: Array, normal: Array, degree: int) -> Run:
    """Return Gauss points on a common face, whose two corners are given for each side."""
    rules = _on_ends(first.tobytes(), degree), _on_ends(second.tobytes(), degree)
    return Run(tuple(pair), (rules[0].points, rules[1].points), rules[0].weights, normal)


def _around(sliver: Array, side: int, run: Run, *faces: Array) -> Run:
    """Move a run to the part of its face that is beside the points of a `sliver` on one `side`."""
    room, (start, stop) = np.ptp(sliver, axis=0) / 2, faces[side]
    ends = np.array([sliver.min(axis=0) - room, sliver.max(axis=0) + room])
    low, high = np.clip((ends - start) / np.where(stop > start, stop - start, 1), 1e-6, 1 - 1e-6)
    places = (run.own[0] - run.own[0].min(axis=0)) / (np.ptp(run.own[0], axis=0) + 1e-300)
    own = (first + (last - first) * (low + (high - low) * places) for first, last in faces)
    share = (high - low)[stop > start].prod()
    return run._replace(own=tuple(own), weights=max(share, 1e-12) * run.weights)


def points_on(
    problem: Problem, tiles: Sequence[Tile], free: int, degree: int, inside: int = 0
) -> Points:
    return (OnCells if tiles[0].root else Collocation)(problem, tiles, free, degree, inside)


class Collocation:
    """The groups on `tiles`, of which the first `free` are solved for and the rest are known.

    The points on a face or a wall determine polynomials of `degree` on either side of it. Those
    within a tile do so too, unless another degree is given for its `inside`.
    """

    def __init__(
        self, problem: Problem, tiles: Sequence[Tile], free: int, degree: int, inside: int = 0
    ) -> None:
        self.tiles, self.free, self.degree = tiles, free, degree
        self._domain: Domain = problem.domain
        self.lower, self.upper = boxes_of(tiles)
        self.frames = Frames.between(self.lower, self.upper)
        self.center, self.half = self.frames.center, self.frames.half
        whole, d = box_rule(problem.dimension, inside or degree), problem.dimension
        self.rules = [
            interior_rule(self._domain, tile, inside or degree) or whole for tile in tiles
        ]
        self._clipped = [rule is not whole for rule in self.rules]
        loss, rules = derived_loss(problem), enumerate(self.rules[:free])
        within = [Run((k,), (r.points,), r.weights, np.zeros(d), r.means) for k, r in rules]
        joined = (axis for axis in range(d) if axis not in self._domain.sweep)
        faces = [run for axis in joined for run in self._faces(axis, 0.0)]
        seams = [run for axis in problem.periodic for run in self._faces(axis, 2.0)]
        groups = [
            Group(loss.equations, within),
            *(
                Group([term], list(self._on_condition(condition)))
                for term, condition in zip(loss.conditions, problem.conditions, strict=True)
            ),
            Group(loss.interfaces, [*faces, *self._on_curved_cuts()], between_tiles=True),
            Group(loss.seams, seams, between_tiles=True),
        ]
        self.groups = [group for group in groups if group.terms and group.runs]

    def _to_own(self, k: int, points: Array) -> Array:
        return (points - self.center[k]) / self.half[k]

    def _to_unit(self, k: int, own: Array) -> Array:
        return self.center[k] + self.half[k] * own

    def _holds(self, k: int, points: Array) -> Array:
        in_box = (np.abs(points - self.center[k]) <= self.half[k] + TOUCHING).all(axis=1)
        return in_box & self.tiles[k].on_its_sides(points)

    def _faces(self, axis: int, period: float) -> Iterator[Run]:
        """Yield the common faces across `axis`: of neighbours, or of tiles a `period` apart."""
        normal = np.eye(self.lower.shape[1])[axis]
        for owners, corners in touching(self.lower, self.upper, axis, period):
            unknown = owners.min(axis=0) < self.free
            owners, corners = owners[:, unknown], corners[:, unknown]
            ends = corners[:, None] - self.center[owners]
            ends /= self.half[owners]
            ends[:, 0, :, axis], ends[:, 1, :, axis] = 1, -1
            ends = np.ascontiguousarray(_snapped(ends).transpose(2, 1, 0, 3))
            for pair, (first, second) in zip(owners.T.tolist(), ends, strict=True):
                if self._clipped[pair[0]] or self._clipped[pair[1]]:
                    key = (self._domain, *(self.tiles[k] for k in pair), axis, period, self.degree)
                    if (runs := GEOMETRY.get(key)) is None:
                        runs = GEOMETRY[key] = self._clipped_face(pair, first, second, normal)
                    yield from (run._replace(owners=tuple(pair)) for run in runs)
                else:
                    yield _on_face(pair, first, second, normal, self.degree)

    def _clipped_face(
        self, pair: list[int], first: Array, second: Array, normal: Array
    ) -> list[Run]:
        """Return the part of a common face at which both tiles are in the domain, if any."""
        for degree in (self.degree, _DENSER * self.degree):
            run = _on_face(pair, first, second, normal, degree)
            if (kept := self._joins(run)).all():
                return [run]
        side = int(np.argmin([self.rules[k].weights.sum() for k in pair]))
        if not kept.any() and (rule := self.rules[pair[side]]).weights.sum() < _SLIVER:
            kept = self._joins(run := _around(rule.points, side, run, first, second))
        return list(self._part(run, kept, self._joins))

    def _part(self, run: Run, kept: Array, keeps: Callable[[Run], Array]) -> Iterator[Run]:
        """Yield the `kept` part of a run on a flat box, with enough points to fix a subnet there.

        Too few would leave functions that vanish at all of them, which nothing else may determine.
        So the points are drawn together around a narrow part, and `keeps` selects them again.
        """
        spans = np.ptp(run.own[0], axis=0) > 0
        enough = len(box_rule(int(spans.sum()), self.degree - 1).weights)
        gap = np.pi / 2 / (_DENSER * self.degree)
        for _ in range(_ZOOMS):
            if not 0 < kept.sum() < enough:
                break
            first = run.own[0]
            places = (first - first.min(axis=0)) / np.where(spans, np.ptp(first, axis=0), 1)
            low = np.maximum(places[kept].min(axis=0) - gap, 0)
            widths = np.minimum(places[kept].max(axis=0) + gap, 1) - low
            if (share := widths[spans].prod()) > 0.8:
                break
            own = (
                each.min(axis=0) + np.ptp(each, axis=0) * (low + widths * places)
                for each in run.own
            )
            run = run._replace(own=tuple(own), weights=share * run.weights)
            kept = keeps(run)
        if kept.any():
            yield run.only(kept)

    def _joins(self, run: Run) -> Array:
        """Tell at which points each of the two tiles really lies on its side."""
        kept = np.ones(len(run.weights), bool)
        for k, own, sign in zip(run.owners, run.own, (-1, 1), strict=True):
            points = self._to_unit(k, own) + sign * NUDGE * run.normals
            kept &= self._domain.contains(points) & self.tiles[k].on_its_sides(points)
        return kept

    def _on_curved_cuts(self) -> Iterator[Run]:
        for cut, *pair in facing(self.tiles):
            if min(pair) >= self.free or not all(self._clipped[k] for k in pair):
                continue
            box = self.tiles[pair[0]].within(self.tiles[pair[1]])
            still = timeless(self._domain, box)._replace(sides=())
            for part in curved_parts(cut, len(box.lower)):
                if found := curved_rule(part, still, self.degree):
                    (points, weights, _), normals = found
                    own = (
                        self._to_own(k, box.center) + box.half / self.half[k] * points for k in pair
                    )
                    run = Run(tuple(pair), tuple(own), weights, normals)
                    if (kept := self._joins(run)).any():
                        yield run.only(kept)

    def _on_condition(self, condition: Condition) -> Iterator[Run]:
        for surface, piece in _pieces(condition):
            place = self._on_curved if isinstance(piece, Curved) else self._on_flat
            for run in place(surface, piece):  # type: ignore[arg-type]
                yield from [run] if condition.shift is None else self._tied(run, condition.shift)

    def _selects(self, surface: Surface, runs: list[Run]) -> list[Array]:
        """Tell, for each run, which points are on the surface and border on the run's tile."""
        if not runs:
            return []
        counts = [len(run.weights) for run in runs]
        owners, ends = np.repeat([run.owners[0] for run in runs], counts), [0, *accumulate(counts)]
        points = self.frames.to_unit(np.concatenate([run.own[0] for run in runs]), owners)
        normals, spans = np.empty(points.shape), list(map(slice, ends, ends[1:]))
        for run, span in zip(runs, spans, strict=True):
            normals[span] = run.normals
        inner = points - NUDGE * normals
        in_box = (np.abs(inner - self.center[owners]) <= self.half[owners] + TOUCHING).all(axis=1)
        kept = in_box & surface.keeps(points, normals)
        for run, span in zip(runs, spans, strict=True):
            if (tile := self.tiles[run.owners[0]]).sides:
                kept[span] &= tile.on_its_sides(inner[span])
        return [kept[span] for span in spans]

    def _on_flat(self, surface: Surface, piece: _Piece) -> Iterator[Run]:
        lower = np.maximum(self.lower[: self.free], piece.lower)
        upper = np.minimum(self.upper[: self.free], piece.upper)
        least = np.where(piece.upper > piece.lower, TOUCHING, -TOUCHING)
        touched = np.flatnonzero((upper - lower > least).all(axis=1)).tolist()
        for degree in (self.degree, _DENSER * self.degree):
            if not touched:
                return
            ends = np.stack([lower[touched], upper[touched]], axis=1) - self.center[touched, None]
            ends = _snapped(ends / self.half[touched, None])
            rules = [_on_ends(own.tobytes(), degree) for own in ends]
            runs = [
                Run((k,), (rule.points,), rule.weights, piece.normal)
                for k, rule in zip(touched, rules, strict=True)
            ]
            touched = []
            for run, kept in zip(runs, self._selects(surface, runs), strict=True):
                if kept.all():
                    yield run
                elif degree == self.degree:
                    touched.append(run.owners[0])
                else:
                    yield from self._part(run, kept, lambda run: self._selects(surface, [run])[0])

    def _on_curved(self, surface: Surface, curved: Curved) -> Iterator[Run]:
        runs = []
        for k, tile in enumerate(self.tiles[: self.free]):
            box = tile._replace(sides=())
            box = timeless(self._domain, box, curved.spans)
            if found := curved_rule(curved, box, self.degree):
                runs.append(Run((k,), (found[0].points,), found[0].weights, found[1]))
        for run, kept in zip(runs, self._selects(surface, runs), strict=True):
            if kept.any():
                yield run.only(kept)

    def _tied(self, run: Run, shift: Array) -> Iterator[Run]:
        """Give a run its second side, `shift` away, in whichever tiles hold that."""
        points = self._to_unit(run.owners[0], run.own[0]) + shift
        left = np.ones(len(points), bool)
        low, high = points.min(axis=0) - NUDGE, points.max(axis=0) + NUDGE
        for k in np.flatnonzero(((self.upper >= low) & (self.lower <= high)).all(axis=1)).tolist():
            if (kept := left & self._holds(k, points)).any():
                left &= ~kept
                own = (run.own[0], self._to_own(k, points))
                yield Run((run.owners[0], k), own, run.weights, run.normals).only(kept)
