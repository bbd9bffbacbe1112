"""Find where a solution may be singular, and make those corners and edges the simplices' apexes.

A *ridge* is a vertex of a plane mesh, or an edge of a solid one. The solution near it goes as a
power of the distance, which is below 1 at an inner corner, where a given value ends, and where
materials meet at an angle (Grisvard, Elliptic Problems in Nonsmooth Domains). Its gradient is then
infinite.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from math import pi
from typing import NamedTuple, TypeAlias

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.simplices import Simplices, lattice

Ridge: TypeAlias = frozenset[int]
_STRAIGHT = 0.2
"""An angle this near to a half turn is a smooth surface, on which the mesh has a slight kink."""

_CREASE, _CHANGE, _SINGULAR = 1, 2, 3
"""Ranks of ridges: a corner that is convex, one at which the conditions change, a singular one."""


class Labels(NamedTuple):
    """For each side (n, k + 1), a number for its set of `conditions`, and whether they all give
    `values`. For each simplex, a number for its material. A system has several fields."""

    conditions: Array
    values: Array
    materials: Array
    is_system: bool


def _ranks(mesh: Simplices, labels: Labels) -> dict[Ridge, int]:
    k = len(mesh.axes)
    angles: dict[Ridge, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    walls: dict[Ridge, list[tuple[int, bool]]] = defaultdict(list)
    outward = np.vstack([np.ones(k), -np.eye(k)])
    for pair in map(list, combinations(range(k + 1), 2)):
        middle = np.full(k + 1, 1 / (k - 1))
        middle[pair] = 0
        normals = outward[pair] @ np.linalg.inv(
            mesh.place(np.arange(len(mesh)), middle[None])[1][:, 0]
        )
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
        within = pi - np.arccos(np.clip((normals[:, 0] * normals[:, 1]).sum(axis=1), -1, 1))
        for n, ridge in enumerate(map(frozenset, np.delete(mesh.corners, pair, axis=1).tolist())):
            angles[ridge][labels.materials[n]] += within[n]
            walls[ridge] += [
                (labels.conditions[n, j], labels.values[n, j]) for j in pair if mesh.is_wall[n, j]
            ]

    def rank(ridge: Ridge) -> int:
        own, sides = list(angles[ridge].values()), walls[ridge]
        if not sides:
            return _SINGULAR * (len(own) > 1 and max(abs(angle - pi) for angle in own) > _STRAIGHT)
        changes, values = len({number for number, _ in sides}) > 1, [value for _, value in sides]
        is_mixed = len(own) > 1 or (changes and any(values))
        # One field meets a right angle smoothly, unless its value jumps. A displacement does not.
        is_mild = (
            not labels.is_system and max(own) < pi / 2 + _STRAIGHT and not (changes and all(values))
        )
        if sum(own) > pi + _STRAIGHT or (is_mixed and not is_mild):
            return _SINGULAR
        return _CHANGE if changes or is_mixed else _CREASE * (own[0] < pi - _STRAIGHT)

    return {ridge: found for ridge in angles if (found := rank(ridge))}


class _Simplex(NamedTuple):
    """Its `corners`, and their barycentric `places` (k + 1, k + 1) in the first mesh's `parent`."""

    corners: tuple[int, ...]
    parent: int
    places: Array


class _Bisection:
    """Halves edges until no simplex touches the singular ridges in more than one edge or corner."""

    def __init__(self, mesh: Simplices, ranks: dict[Ridge, int]) -> None:
        self.ranks, self.count, whole = ranks, len(mesh.vertices), np.eye(len(mesh.axes) + 1)
        self.simplices = [
            _Simplex(tuple(row), n, whole) for n, row in enumerate(mesh.corners.tolist())
        ]
        self.singular = {v for ridge, rank in ranks.items() if rank == _SINGULAR for v in ridge}
        while edges := {edge for simplex in self.simplices for edge in self._too_long(simplex)}:
            self._halve({edge: self.count + k for k, edge in enumerate(sorted(edges, key=sorted))})

    def _too_long(self, simplex: _Simplex) -> list[Ridge]:
        edges = list(map(frozenset, combinations(sorted(self.singular & set(simplex.corners)), 2)))
        across = [edge for edge in edges if self.ranks.get(edge) != _SINGULAR]
        return across or (edges[:1] if len(edges) > 1 else [])

    def _halve(self, middles: dict[Ridge, int]) -> None:
        """Every simplex halves its edges in the same order, so that neighbours still match."""
        pending, self.simplices = self.simplices, []
        while pending:
            simplex = pending.pop()
            edges = [e for e in map(frozenset, combinations(simplex.corners, 2)) if e in middles]
            if not edges:
                self.simplices.append(simplex)
                continue
            edge = min(edges, key=middles.__getitem__)
            ends = [simplex.corners.index(vertex) for vertex in sorted(edge)]
            for end in ends:
                corners, places = list(simplex.corners), simplex.places.copy()
                corners[end], places[end] = middles[edge], places[ends].mean(axis=0)
                pending.append(_Simplex(tuple(corners), simplex.parent, places))
        for edge, middle in middles.items():
            if rank := self.ranks.pop(edge, 0):
                self.ranks |= {frozenset((end, middle)): rank for end in edge}
                self.singular |= {middle} if rank == _SINGULAR else set()
        self.count += len(middles)


def with_apexes(mesh: Simplices, labels: Labels) -> Simplices:
    """Return the mesh with each simplex's first corners where it may need to be graded."""
    split, k = _Bisection(mesh, _ranks(mesh, labels)), len(mesh.axes)
    simplices, apexes, singular = [], [], []
    for simplex in sorted(split.simplices, key=lambda each: (each.parent, each.corners)):
        order, apex = _apex_of(simplex, mesh, split)
        own = tuple(simplex.corners[j] for j in order)
        simplices.append(_Simplex(own, simplex.parent, simplex.places[order]))
        apexes.append(apex)
        singular.append(own[0] in split.singular)
    corners, parents, places = map(np.array, zip(*simplices, strict=True))
    vertices = np.zeros((split.count, k))
    vertices[corners] = mesh.place(parents, places)[0]
    nodes = mesh.place(parents, lattice(k, mesh.order) @ places)[0]
    found = Simplices.through(mesh.axes, vertices, corners, mesh.order, nodes)
    return replace(found, apexes=np.array(apexes), singular=np.array(singular), doubt=mesh.doubt)


def _apex_of(simplex: _Simplex, mesh: Simplices, split: _Bisection) -> tuple[list[int], int]:
    """Return the order of a simplex's corners, and how many of them make its apex.

    Without a ridge, the apex faces a wall, along which a layer may form. Failing that, halving the
    simplex cuts its longest edge.
    """
    corners, k = simplex.corners, len(mesh.axes)
    points = simplex.places @ mesh.vertices[mesh.corners[simplex.parent]]
    # Tell for each corner which of the parent's walls it lies in.
    on_walls = simplex.places[:, mesh.is_wall[simplex.parent]] == 0
    walls = [j for j in range(k + 1) if np.delete(on_walls, j, axis=0).all(axis=0).any()]

    def rank(*own: int) -> int:
        return split.ranks.get(frozenset(corners[j] for j in own), 0)

    def length(edge: tuple[int, ...]) -> float:
        return float(np.linalg.norm(points[edge[0]] - points[edge[1]]))

    edges = sorted(combinations(range(k + 1), 2), key=lambda edge: (-rank(*edge), -length(edge)))
    marked = [j for j in range(k + 1) if corners[j] in split.singular]
    if len(marked) == 2:
        first, apex = marked, 2
    elif marked:
        first, apex = [*marked, *next(edge for edge in edges if marked[0] in edge)], 1
    elif k == 2:
        apex, ranked = 1, sorted(range(3), key=lambda j: -rank(j))
        first = ranked[:1] if rank(ranked[0]) == _CHANGE else walls or [3 - sum(edges[0])]
    elif len(walls) == 1 and not rank(*edges[0]):
        first, apex = walls, 1
    else:
        first, apex = list(edges[0]), 2
    return list(dict.fromkeys([*first, *range(k + 1)])), apex
