"""Pieces of surface, and how to split them exactly where a label changes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array, sobol

NUDGE = 1e-9
"""A step off a surface, in unit coordinates: far above rounding and far below any accuracy."""

DROPPED = -1
_BRANCHING = 16
# By the patch's dimension: log2 of the lines across it, cells on a line, and refinements.
_RESOLUTION = {1: (0, 512, 5), 2: (8, 32, 3), 3: (9, 12, 2)}


@dataclass(frozen=True)
class Patch:
    """A map from [0, 1]^dimension to points and unit normals, both (n, d).

    A patch with a `cloud` size is that many separate points, with nothing between them.
    """

    dimension: int
    locate: Callable[[Array], tuple[Array, Array]]
    measure: float
    cloud: int = 0


@dataclass(frozen=True)
class Stratum:
    """The part of a patch that has one label, as segments (k, m) in the patch's parameters."""

    patch: Patch
    label: int
    starts: Array
    steps: Array
    lengths: Array

    @property
    def measure(self) -> float:
        return self.patch.measure * float(self.lengths.sum())

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return `count` points and normals, one from each equal share of the measure."""
        return self.quadrature(count, rng, crowd_ends=False)[:2]

    def quadrature(
        self, count: int, rng: np.random.Generator, crowd_ends: bool
    ) -> tuple[Array, Array, Array]:
        """Return a sample, and weights of mean 1 with which it stands for a uniform one.

        `crowd_ends` moves its points toward the ends of their segments, like Chebyshev nodes.
        """
        ends = np.cumsum(self.lengths)
        along = (np.arange(count) + rng.random(count)) * (ends[-1] / count)
        segment = np.minimum(np.searchsorted(ends, along), len(ends) - 1)
        fraction = (
            rng.random(count)
            if self.patch.dimension > 1
            else (along - ends[segment]) / self.lengths[segment] + 1
        )
        weights = np.ones(count)
        if crowd_ends and not self.patch.cloud:
            weights = np.abs(np.sin(np.pi * fraction))
            fraction = (1 - np.cos(np.pi * fraction)) / 2
        located = self.patch.locate(self.starts[segment] + fraction[:, None] * self.steps[segment])
        return *located, weights / weights.mean()


def flat(lower: Array, upper: Array, normal: Array) -> Patch:
    """Return the axis-aligned patch between two corners, which agree on the fixed axes."""
    free = np.flatnonzero(upper > lower)

    def locate(s: Array) -> tuple[Array, Array]:
        points = np.tile(lower, (len(s), 1))
        points[:, free] += s * (upper - lower)[free]
        return points, np.tile(normal, (len(s), 1))

    return Patch(len(free), locate, float(np.prod((upper - lower)[free])))


def extruded(patch: Patch, axes: list[int], dimension: int) -> Patch:
    """Sweep a patch that lives on `axes` over [-1, 1] on all the other axes."""
    others = [axis for axis in range(dimension) if axis not in axes]

    def locate(s: Array) -> tuple[Array, Array]:
        points, normals = np.zeros((2, len(s), dimension))
        points[:, axes], normals[:, axes] = patch.locate(s[:, : patch.dimension])
        points[:, others] = 2 * s[:, patch.dimension :] - 1
        return points, normals

    return Patch(patch.dimension + len(others), locate, patch.measure * 2 ** len(others))


def trace(patch: Patch, label: Callable[[Array, Array], Array]) -> list[Stratum]:
    """Split `patch` by `label(points, normals)`, leaving out the label `DROPPED`.

    Lines are laid across the patch, and every cell whose ends differ is divided again and again,
    so a sliver between a cut and a jump in the data gets its own stratum however thin it is.
    """
    if patch.dimension == 0:
        found = int(label(*patch.locate(np.zeros((1, 0))))[0])
        whole = Stratum(patch, found, np.zeros((1, 0)), np.zeros((1, 0)), np.ones(1))
        return [] if found == DROPPED else [whole]
    log2_lines, cells, refinements = _RESOLUTION[patch.dimension]
    if patch.cloud:
        cells, refinements = patch.cloud, 0
    lines = np.arange(2**log2_lines)
    directions = np.eye(patch.dimension)[lines % patch.dimension]
    origins = (sobol(patch.dimension, 10)[lines] + 1) / 2
    origins = origins[np.argsort(origins[:, 0])] * (1 - directions)

    def labels_at(line: Array, s: Array) -> Array:
        where = origins[line, None] + s[..., None] * directions[line, None]
        return label(*patch.locate(where.reshape(-1, patch.dimension))).reshape(s.shape)

    # The ends of a line are corners, where a label is a matter of rounding.
    nodes = (np.arange(cells) + 0.5) / cells if patch.cloud else np.linspace(0, 1, cells + 1)
    line, s = lines, np.tile(np.clip(nodes, 10 * NUDGE, 1 - 10 * NUDGE), (len(lines), 1))
    seen = []
    for _ in range(refinements + 1):
        found_on = labels_at(line, s)
        seen.append((np.repeat(line, s.shape[1]), s.ravel(), found_on.ravel()))
        row, cell = np.nonzero(found_on[:, 1:] != found_on[:, :-1])
        if not len(row):
            break
        line, s = line[row], np.linspace(s[row, cell], s[row, cell + 1], _BRANCHING + 1, axis=1)
    line, start, stop, labels = _runs(*map(np.concatenate, zip(*seen, strict=True)))
    kept = (labels != DROPPED) & (stop - start > 20 * NUDGE)
    if refinements:  # Stay clear of the last cell, in which the label changes.
        margin = np.minimum(1 / cells / _BRANCHING**refinements, (stop - start) / 4)
        start, stop = start + margin * (start > 0), stop - margin * (stop < 1)
    strata = []
    for value in np.unique(labels[kept]):
        run = kept & (labels == value)
        along, length = directions[line[run]], (stop - start)[run]
        starts = origins[line[run]] + start[run, None] * along
        strata.append(
            Stratum(patch, int(value), starts, length[:, None] * along, length / len(lines))
        )
    return strata


def _runs(line: Array, s: Array, labels: Array) -> tuple[Array, Array, Array, Array]:
    """Merge labelled nodes into runs: their line, start, stop and label."""
    order = np.lexsort((s, line))
    line, s, labels = line[order], s[order], labels[order]
    new_line = np.r_[True, line[1:] != line[:-1]]
    first = np.flatnonzero(new_line | np.r_[True, labels[1:] != labels[:-1]])
    start = np.where(new_line[first], 0.0, (s[first] + s[first - 1]) / 2)
    stop = np.where(np.r_[new_line[first][1:], True], 1.0, np.r_[start[1:], 1.0])
    return line[first], start, stop, labels[first]
