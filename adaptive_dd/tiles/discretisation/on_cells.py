"""Where the terms of the loss are imposed on cells. Every run is a whole Gauss rule."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array, gauss
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.loss.terms import Term, derived_loss
from adaptive_dd.partition.cells.faces import between_roots, outer_sides, within_roots
from adaptive_dd.partition.cells.places import (
    is_a_point,
    is_on_walls,
    materials_at,
    materials_of,
    sheets_of,
    varying,
    walls_of,
)
from adaptive_dd.partition.cells.shapes import Cells, Pieces, held
from adaptive_dd.partition.clipping import Rule
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.places import Place
from adaptive_dd.tiles.discretisation.groups import Group, Run

_STEPS_INWARD = np.r_[10 * NUDGE * 4.0 ** np.arange(13), 1]


class OnCells:
    """What `Collocation` is to boxes."""

    def __init__(
        self, problem: Problem, tiles: Sequence[Tile], free: int, degree: int, inside: int = 0
    ) -> None:
        self._problem, self._free, self._count = problem, free, degree + 1
        self._cells = cells = Cells(tiles)
        self._sides, self.frames = outer_sides(cells), cells.frames
        self.rules = self._rules((inside or degree) + 1)
        loss, still = derived_loss(problem), np.zeros(problem.dimension)
        within = [Run((k,), (r.points,), r.weights, still) for k, r in enumerate(self.rules[:free])]
        # Conditions that hold at the same places share their points, and so the sines there.
        alike: dict[str, tuple[Sequence[Place], list[Term]]] = {}
        for term, condition in zip(loss.conditions, problem.conditions, strict=True):
            alike.setdefault(repr(condition.places), (condition.places, []))[1].append(term)
        faces = [run for pieces, normal in self._faces() for run in self._runs(pieces, normal)]
        moves = self._into_material if problem.pinned else None
        groups = [
            Group(loss.equations, within, into_material=moves),
            *(
                Group(terms, list(self._on(places)), into_material=moves)
                for places, terms in alike.values()
            ),
            Group(loss.interfaces, faces, True, moves),
        ]
        self.groups = [group for group in groups if group.terms and group.runs]

    def _rules(self, count: int) -> list[Rule]:
        """Cells that are the same part of straight simplices look alike in their own frames."""
        cells, mesh = self._cells, self._cells.mesh
        kinds = np.where(np.isin(cells.roots, mesh.curved), cells.roots, -mesh.apexes[cells.roots])
        keys = np.column_stack([kinds, cells.lower[:, cells.axes], cells.upper[:, cells.axes]])
        _, firsts, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        points, _, measures = cells.nodes(cells.whole.only(firsts), count)
        # Rounding must not tell the rules of one window from those of the next.
        own = self.frames.to_own(points, firsts[:, None]).round(13)
        weights = measures / measures.sum(axis=1, keepdims=True)
        distinct = list(map(Rule, own, weights))
        return [distinct[k] for k in which.tolist()]

    def _faces(self) -> Iterator[tuple[Pieces, Array | None]]:
        yield between_roots(self._cells, self._sides), None
        for axis, pieces in within_roots(self._cells):
            if axis in self._problem.domain.sweep:
                continue
            yield (
                pieces,
                None if axis in self._cells.axes else np.eye(self._problem.dimension)[axis],
            )

    def _runs(self, pieces: Pieces, normal: Array | None = None) -> Iterator[Run]:
        """Pieces that follow each other between the same cells make one run."""
        pieces = pieces.only(np.flatnonzero(pieces.owners.min(axis=0) < self._free))
        if not len(pieces.shares):
            return
        points, normals, measures = self._cells.nodes(pieces, self._count)
        own = [
            self.frames.to_own(points, side[:, None]).reshape(-1, points.shape[2])
            for side in pieces.owners
        ]
        is_first = np.diff(pieces.owners, prepend=-1).any(axis=0) | (len(pieces.owners) == 1)
        starts, run_of = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        scales = np.bincount(run_of, pieces.shares) / np.bincount(run_of, measures.sum(axis=1))
        weights, normals = (measures * scales[run_of, None]).ravel(), normals.reshape(own[0].shape)
        ends = (np.r_[starts, len(points)] * points.shape[1]).tolist()
        for owners, *span in zip(pieces.owners.T[starts].tolist(), ends, ends[1:], strict=False):
            rows = slice(*span)
            outward = normals[rows] if normal is None else normal
            yield Run(tuple(owners), tuple(side[rows] for side in own), weights[rows], outward)

    def _on(self, places: Sequence[Place]) -> Iterator[Run]:
        cells, domain = self._cells, self._problem.domain
        for place in places:
            if is_a_point(place, cells.mesh):
                yield from self._at_point(place)
                continue
            if is_on_walls(place, cells.mesh):
                (pieces, opposite), tests = self._sides, varying(place, cells.mesh)
                selected = walls_of(domain, cells.mesh).selected(place)
                pieces = pieces.only(
                    np.flatnonzero(selected[cells.roots[pieces.owners[0]], opposite])
                )
                for run in self._runs(held(pieces, place.fixed, cells.others)):
                    where = (
                        domain.to_user(self.frames.to_unit(run.own[0], run.owners[0]))
                        if tests
                        else None
                    )
                    yield from _kept(
                        run,
                        np.all(
                            [evaluate(test, where) != 0 for test in tests if where is not None],
                            axis=0,
                        ),
                    )
            for fixed, normal in sheets_of(place, cells.mesh):
                for run in self._runs(held(cells.whole, fixed, cells.others), normal):
                    if not (place.named or place.is_narrowed or place.zeros):
                        yield run
                        continue
                    points = self.frames.to_unit(run.own[0], run.owners[0])
                    points[:, list(fixed)] = list(fixed.values())
                    if self._problem.pinned:
                        points = self._into_material(points, np.full(len(points), run.owners[0]))
                    yield from _kept(run, place.holds(points, normal + 0 * points))

    def _at_point(self, place: Place) -> Iterator[Run]:
        cells, d = self._cells, self._problem.dimension
        point = np.array([place.fixed.get(axis, 0.0) for axis in range(d)])
        (root,), (within,) = cells.mesh.located(point[None])
        is_fixed = np.isin(range(d), list(place.fixed))
        is_held = (
            (cells.lower <= within) & ((within < cells.upper) | (cells.upper == 1))
        ) | ~is_fixed
        shares, weights = gauss(self._count, d - len(place.fixed))
        for k in np.flatnonzero(
            (is_held.all(axis=1) & (cells.roots == root))[: self._free]
        ).tolist():
            points = np.tile(point, (len(weights), 1))
            points[:, ~is_fixed] = (cells.lower[k] + 0 * points)[:, ~is_fixed] + shares * (
                cells.upper - cells.lower
            )[k, ~is_fixed]
            run = Run((k,), (self.frames.to_own(points, k),), weights, np.zeros(d))
            yield from _kept(run, place.holds(points, 0 * points))

    @cached_property
    def _materials(self) -> Array:
        return materials_of(self._problem, self._cells.mesh)[self._cells.roots]

    def _into_material(self, points: Array, owners: Array) -> Array:
        """A mesh follows a curved material only closely, so move points that lie in the next."""
        cells, moved, rows = self._cells, points.copy(), np.arange(len(points))
        inward = np.zeros(points.shape)
        inward[:, cells.axes] = (self.frames.center[owners] - points)[:, cells.axes]
        for step in _STEPS_INWARD:
            rows = rows[
                (materials_at(self._problem, moved[rows]) != self._materials[owners[rows]]).any(
                    axis=1
                )
            ]
            moved[rows] = points[rows] + step * inward[rows]
        return moved


def _kept(run: Run, kept: Array) -> Iterator[Run]:
    if kept.any():
        yield run if kept.all() else run.only(kept)
