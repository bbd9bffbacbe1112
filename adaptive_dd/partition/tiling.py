"""The tiles of a partition that reach into a problem's domain.

This is to shallow subnets what `Layout` is to deep ones, at a cost in proportion to the tiles.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.partition.cells.faces import neighbours_of
from adaptive_dd.partition.cells.shapes import Cells
from adaptive_dd.partition.clipping import in_domain, interior_rule
from adaptive_dd.partition.tiles import (
    Tile,
    boxes_of,
    facing,
    partition_of,
    parts_of,
    tiles_of,
    touching,
)
from adaptive_dd.partition.tree import Partition, walk
from adaptive_dd.problem.model import Problem

_HALVINGS = 7


def graded_edges(count: int, grading: float) -> Array:
    """Return the inner edges of `count` tiles on [-1, 1], the last `grading` times the first."""
    ends = np.cumsum(np.geomspace(1, grading, count))
    return 2 * ends[:-1] / ends[-1] - 1


def neighbours_by(count: int, pairs: Iterable[Sequence[int]]) -> list[list[int]]:
    near: list[set[int]] = [set() for _ in range(count)]
    for first, second in pairs:
        near[first].add(second)
        near[second].add(first)
    return [sorted(others - {k}) for k, others in enumerate(near)]


@dataclass(frozen=True, eq=False)
class Tiling:
    """Tiles, and the subdomain (tiles,) of each."""

    problem: Problem
    tiles: Sequence[Tile]
    subdomains: Array

    @classmethod
    def of(cls, problem: Problem, tiles: Sequence[Tile]) -> "Tiling":
        """Return the tiling in which each tile is a subdomain of its own."""
        return cls(problem, tiles, np.arange(len(tiles)))

    @cached_property
    def partition(self) -> Partition:
        first = self.problem.evolution[0] if self.problem.evolution else None
        return partition_of(self.tiles, first, self.subdomains.tolist())

    @cached_property
    def cells(self) -> Cells | None:
        return Cells(self.tiles) if self.tiles[0].root else None

    @cached_property
    def volumes(self) -> Array:
        """Each tile's part of the domain, as a share of the unit cube."""
        if self.cells:
            return self.cells.volumes / 2**self.problem.dimension
        rules = (interior_rule(self.problem.domain, tile, 4) for tile in self.tiles)
        lower, upper = boxes_of(self.tiles)
        return ((upper - lower) / 2).prod(axis=1) * [r.weights.sum() if r else 0 for r in rules]

    @cached_property
    def shares(self) -> Array:
        return np.bincount(self.subdomains, self.volumes) / self.volumes.sum()

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """For each subdomain, those whose boxes border on it, or meet it across a curved cut."""
        if self.cells:
            return neighbours_by(
                len(self.tiles), self.subdomains[neighbours_of(self.cells)].tolist()
            )
        (lower, upper), problem = boxes_of(self.tiles), self.problem
        steps = [(k, 0.0) for k in range(problem.dimension)] + [(k, 2.0) for k in problem.periodic]
        pairs = [pair.T for step in steps for pair, _ in touching(lower, upper, *step)]
        pairs.append(np.array([pair for _, *pair in facing(self.tiles)], int).reshape(-1, 2))
        return neighbours_by(self.subdomains.max() + 1, self.subdomains[np.vstack(pairs)].tolist())

    def divided_by(self, cuts: Iterable[Cut]) -> "Tiling":
        """Return the tiling with every subdomain divided by each of the cuts that crosses it."""
        domain, numbers = self.problem.domain, dict[tuple[int, ...], int]()
        owned = [(tile, (k,)) for tile, k in zip(self.tiles, self.subdomains.tolist(), strict=True)]
        for cut in cuts:
            owned = [
                (part, (*key, index))
                for tile, key in owned
                for index, part in enumerate(parts_of(tile, cut))
                if in_domain(domain, part)
            ]
        subdomains = [numbers.setdefault(key, len(numbers)) for _, key in owned]
        return Tiling(self.problem, [tile for tile, _ in owned], np.array(subdomains))

    def sample(self, count: int, seed: int = 0) -> tuple[Array, Array, Array]:
        """Return about `count` points, their tiles, and weights that sum to 1.

        Every tile gets a few, so the sample is dense wherever the solution has needed small tiles.
        """
        rng, volumes = np.random.default_rng(seed), self.volumes / self.volumes.sum()
        counts = np.ceil(count / 2 * (volumes + 1 / len(volumes))).astype(int) + 1
        owners, (lower, upper) = np.repeat(np.arange(len(counts)), counts), boxes_of(self.tiles)
        if self.cells:
            points, weights = self.cells.at(owners, rng.random((len(owners), lower.shape[1])))
            return points, owners, weights * (volumes / np.bincount(owners, weights))[owners]
        points = rng.uniform(lower[owners], upper[owners])
        is_cut = self.volumes < ((upper - lower) / 2).prod(axis=1) * (1 - 1e-9)
        stops = np.cumsum(counts)
        for k in np.flatnonzero(is_cut).tolist():
            tile = self.tiles[k]
            rule = interior_rule(self.problem.domain, tile, 4)
            assert rule is not None
            tried = rng.uniform(lower[k], upper[k], (4 * counts[k], len(tile.lower)))
            tried = tried[self.problem.domain.contains(tried) & tile.on_its_sides(tried)]
            spare = tile.center + tile.half * rng.choice(rule.points, counts[k])
            points[stops[k] - counts[k] : stops[k]] = np.vstack([tried, spare])[: counts[k]]
        return points, owners, (volumes / counts)[owners]


def _in_domain(problem: Problem, partition: Partition) -> list[tuple[Tile, int]]:
    owned = tiles_of(partition, problem.dimension)
    return [(tile, k) for tile, k in owned if in_domain(problem.domain, tile)]


def _slivers_in(problem: Problem, tiles: list[Tile]) -> list[Tile]:
    """Look for the domain in ever smaller parts of tiles that seem to lie outside it.

    A tile's own points may all miss a thin part of the domain that it holds.
    """
    for halving in range(_HALVINGS):
        tiles = [half for tile in tiles for half in tile.halves(halving % problem.dimension)]
        if found := [tile for tile in tiles if in_domain(problem.domain, tile)]:
            return found
    return []


@lru_cache(maxsize=8)
def tiling_of(problem: Problem, partition: Partition) -> Tiling:
    owned = _in_domain(problem, partition)
    for k in sorted(set(range(partition.count)) - {k for _, k in owned}):
        leaves = [tile for tile, j in tiles_of(partition, problem.dimension) if j == k]
        if not (slivers := _slivers_in(problem, leaves)):
            raise InputError(f"subdomain {k} is empty")
        owned += [(tile, k) for tile in slivers]
    return Tiling(problem, [tile for tile, _ in owned], np.array([k for _, k in owned]))


def without_empty_tiles(problem: Problem, partition: Partition) -> Partition:
    """Number the subdomains without gaps. A tile in a hole goes to the nearest one that is not."""
    owned = _in_domain(problem, partition)
    numbers = {k: index for index, k in enumerate(sorted({k for _, k in owned}))}
    centers = np.array([tile.center for tile, _ in owned])
    for tile, k in tiles_of(partition, problem.dimension):
        if k not in numbers:
            numbers[k] = numbers[owned[np.linalg.norm(centers - tile.center, axis=1).argmin()][1]]
    leaves = (tree for tree in walk(partition.root) if isinstance(tree, int))
    return partition.renumbered(dict.fromkeys(leaves, 0) | numbers)
