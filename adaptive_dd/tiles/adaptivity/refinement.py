"""Which tiles to split and along which axes, and which to merge again."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.partition.tiles import TOUCHING, Tile, boxes_of
from adaptive_dd.problem.model import Problem

NARROWEST = 2.0**-24
"""No tile is split below this width: a hundred times the step that tells two sides apart."""

SLOW = 0.12
"""A split that leaves this share of the score is at a singularity, and is repeated at once."""

_REPEATS, _NOT_YET = 3, 0.15
_GAIN_PER_LAYER, _MOST_LAYERS = 2.0, 8
"""A score falls as the power 2/3 of the size at an inner corner, and more through the tile's
share."""
_LLOYD_STEPS, _SETTLED = 300, 1e-4


@dataclass(frozen=True)
class Marking:
    """The scores' logarithms fall into `clusters`, and the highest of those is split.

    A tile is split along each axis whose wavenumber is above `isotropy` times its largest.
    """

    clusters: int = 3
    isotropy: float = 0.75


def finest_tolerance(problem: Problem) -> float:
    """Return the score below which rounding takes over. Each derivative costs about a digit.

    A shape's wall is placed only to within `NUDGE`. Tiles that chased that would shrink until their
    derivatives were noise.
    """
    rounding: float = 3e-13 * 10.0 ** max(problem.order() - 1, 0)
    return max(rounding, NUDGE / 3) if problem.domain.shapes else rounding


def hot_cluster(scores: Array, clusters: int) -> Array:
    """Return a mask of the tiles whose residuals k-means puts in the highest cluster."""
    # Tiles that are far below the worst would only pull the clusters down.
    logs = np.maximum(np.log10(scores / scores.max() + 1e-300), -4.0)
    if len(np.unique(logs)) <= clusters:
        return logs > -1.0
    # Lloyd's iteration. Importing scikit-learn's would take a worker longer than an easy solve.
    centres = np.linspace(logs.min(), 0, clusters)
    for _ in range(_LLOYD_STEPS):
        gaps = np.abs(logs[:, None] - centres)
        labels, before = gaps.argmin(axis=1), centres
        empty = np.setdiff1d(np.arange(clusters), labels)
        labels[np.argsort(-gaps.min(axis=1))[: len(empty)]] = empty
        counts = np.bincount(labels, minlength=clusters)
        centres = np.where(counts, np.bincount(labels, logs, clusters) / counts.clip(1), before)
        if np.square(centres - before).sum() <= _SETTLED * logs.var():
            break
    labels = np.abs(logs[:, None] - centres).argmin(axis=1)
    return labels == labels[np.argmax(logs)]


def growth(wavenumbers: Array, axis: int, degree: int, factor: float = 2) -> Array:
    """Return how many times the errors would grow on tiles `factor` times as long along `axis`."""
    squares = np.square(wavenumbers)
    return (1 + (factor**2 - 1) * squares[..., axis] / squares.sum(axis=-1)) ** (degree / 2)


def worth_splitting(scores: Array, added: Array) -> Array:
    """Tell which tiles to split, into so many more, where every round is dear.

    Those that gain most for each new tile go first, until the tiles have about doubled.
    """
    order, chosen = (
        np.argsort(-np.square(scores) / np.maximum(added, 1)),
        np.zeros(len(scores), bool),
    )
    chosen[order[: 1 + np.searchsorted(np.cumsum(added[order]), len(scores))]] = True
    return chosen & (scores > _NOT_YET * scores.max())


def is_at_singular_apex(tile: Tile) -> bool:
    return bool(
        tile.root
        and tile.root.mesh.singular[tile.root.number]
        and tile.lower[tile.root.mesh.axes[0]] == -1
    )


def axes_of(tile: Tile, wanted: Collection[int]) -> Collection[int]:
    """Return the axes along which a tile is split.

    A cell at a singular apex is cut across the distance from it. Cuts that met there would gain
    nothing.
    """
    if not (tile.root and is_at_singular_apex(tile)):
        return wanted
    mesh, number = tile.root
    return sorted({mesh.axes[0], *wanted} - set(mesh.axes[mesh.apexes[number] :]))


def graded(tiles: Sequence[Tile], layers: int) -> list[Tile]:
    """Return the tiles, with those at a singular apex halved toward it so many times."""
    mesh = Mesh(tiles)
    for _ in range(layers):
        for cell in filter(is_at_singular_apex, list(mesh.tiles)):
            mesh.split(cell, cell.root.mesh.axes[:1] if cell.root else ())
    return list(mesh.tiles)


class Mesh:
    """Tiles that come from their `roots` by halving, and remember how, so that they can merge."""

    def __init__(self, roots: Iterable[Tile]) -> None:
        self.roots = list(roots)
        self.tiles = dict.fromkeys(self.roots)
        self._parents: dict[Tile, tuple[Tile, int]] = {}
        self._inherited: dict[Tile, tuple[float, int]] = {}

    def copy(self) -> "Mesh":
        mesh = Mesh(self.roots)
        mesh.tiles, mesh._parents = dict(self.tiles), self._parents
        mesh._inherited = dict(self._inherited)
        return mesh

    def split(self, tile: Tile, axes: Collection[int]) -> list[Tile]:
        parts = [tile]
        for axis in (k for k in axes if tile.upper[k] - tile.lower[k] > NARROWEST):
            self._parents |= {half: (part, axis) for part in parts for half in part.halves(axis)}
            parts = [half for part in parts for half in part.halves(axis)]
        del self.tiles[tile]
        self.tiles |= dict.fromkeys(parts)
        return parts

    def follow(self, tiles: Sequence[Tile], axes: Collection[int]) -> None:
        """Split along `axes` until the mesh is divided as these tiles are."""
        (lower, upper), pending, along = boxes_of(tiles), list(self.tiles), list(axes)
        roots = np.array([tile.root.number if tile.root else 0 for tile in tiles])
        while pending:
            tile = pending.pop()
            common = np.minimum(upper, tile.upper) - np.maximum(lower, tile.lower)
            is_own = roots == (tile.root.number if tile.root else 0)
            widths = (upper - lower)[is_own & (common[:, along] > TOUCHING).all(axis=1)]
            finer = [k for k in along if len(widths) and widths[:, k].max() < 1.01 * tile.half[k]]
            if len(parts := self.split(tile, finer)) > 1:
                pending += parts

    def refine(
        self, tile: Tile, axes: Collection[int], score: float, hottest: Array | None
    ) -> None:
        """Split a tile, and again toward its `hottest` point if two splits have gained little."""
        if tile.root:  # Its hottest point says nothing about its parameters.
            hottest = None
        inherited, slow = self._inherited.get(tile, (np.inf, 0))
        slow = slow + 1 if score > SLOW * inherited and hottest is not None else 0
        for _ in range(_REPEATS if slow > 1 else 1):
            parts = self.split(tile, axes)
            self._inherited |= dict.fromkeys(parts, (score, slow))
            if slow > 1:
                tile = min(
                    parts, key=lambda part: np.abs((hottest - part.center) / part.half).max()
                )
                score *= 2 * SLOW

    def grade(self, cell: Tile, wanted: Collection[int], gain: float) -> None:
        """Halve a cell toward its singular apex, until its score should fall `gain` times."""
        assert cell.root is not None
        axes, distance = axes_of(cell, wanted), cell.root.mesh.axes[0]
        layers = np.log(max(gain, 1)) / np.log(_GAIN_PER_LAYER)
        parts = self.split(cell, axes)
        for _ in range(int(min(layers, _MOST_LAYERS)) - 1):
            parts = [
                half
                for part in parts
                if is_at_singular_apex(part)
                for half in self.split(part, [distance])
            ]

    def coarsen(self, errors: dict[Tile, Array], tolerance: float) -> None:
        """Merge halves whose `errors`, as predicted for a merge along each axis, are small."""
        for tile in list(self.tiles):
            if tile in self.tiles and tile in self._parents:
                parent, axis = self._parents[tile]
                halves = parent.halves(axis)
                if all(half in self.tiles for half in halves) and all(
                    errors[half][axis] < tolerance for half in halves if half in errors
                ):
                    for half in halves:
                        del self.tiles[half]
                    self.tiles[parent] = None
                    errors[parent] = np.full(len(parent.lower), np.inf)
        self._inherited.clear()
