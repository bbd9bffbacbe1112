"""Pieces of surface, and how to split them exactly where a label changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from adaptive_dd.arrays import Array, sobol

NUDGE = 1e-9
"""A step off a surface, in unit coordinates: far above rounding and far below any accuracy."""

CLOUD_SIZE = 40_000
"""About so many points stand for a surface that has no parametrisation."""

DROPPED = -1
_BRANCHING = 16
# By the patch's dimension: log2 of the lines across it, cells on a line, and refinements.
_RESOLUTION = {1: (0, 512, 5), 2: (8, 32, 3), 3: (9, 12, 2), 4: (10, 6, 2), 5: (10, 6, 2)}


class Cloud(NamedTuple):
    """Points and unit normals, both (n, d), that stand for equal shares of a surface's measure."""

    points: Array
    normals: Array
    measure: float


Resampler: TypeAlias = Callable[[Array, Array, int], Cloud | None]
"""From a box's two corners and a count to about so many points of a surface in it, if any."""


@dataclass(frozen=True)
class Patch:
    """A map from [0, 1]^dimension to points and unit normals, both (n, d).

    The map is continuous, unless the patch has a `cloud` size. Then the first parameter picks one
    of that many separate points, each of which stands for an equal share of the measure. A box
    may be too small to hold enough of those, so a cloud can be `resampled` within it.
    A flat patch that is aligned with the axes has a `box`: its two corners and its normal.
    """

    dimension: int
    locate: Callable[[Array], tuple[Array, Array]]
    measure: float
    cloud: int = 0
    box: tuple[Array, Array, Array] | None = None
    resampled: Resampler | None = None

    def reversed(self) -> "Patch":
        """Return the same points, with their normals turned round."""

        def locate(s: Array) -> tuple[Array, Array]:
            points, normals = self.locate(s)
            return points, -normals

        def resampled(lower: Array, upper: Array, count: int) -> Cloud | None:
            found = self.resampled and self.resampled(lower, upper, count)
            return found and found._replace(normals=-found.normals)

        box = self.box and (*self.box[:2], -self.box[2])
        return replace(self, locate=locate, box=box, resampled=self.resampled and resampled)

    def held(self, fixed: Mapping[int, float]) -> "Patch":
        """Return the patch with some coordinates, such as time, held at the `fixed` positions.

        It keeps its parameters and its measure, so it still compares with others held alike.
        """
        if not fixed:
            return self

        def moved(points: Array) -> Array:
            points = points.copy()
            points[..., list(fixed)] = list(fixed.values())
            return points

        def locate(s: Array) -> tuple[Array, Array]:
            points, normals = self.locate(s)
            return moved(points), normals

        def resampled(lower: Array, upper: Array, count: int) -> Cloud | None:
            if any(not lower[k] - NUDGE <= x <= upper[k] + NUDGE for k, x in fixed.items()):
                return None
            found = self.resampled and self.resampled(lower, upper, count)
            return found and found._replace(points=moved(found.points))

        box = self.box and (moved(self.box[0]), moved(self.box[1]), self.box[2])
        return replace(self, locate=locate, box=box, resampled=self.resampled and resampled)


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
    lower, upper, normal = (np.array(given, float) for given in (lower, upper, normal))
    free = np.flatnonzero(upper > lower)

    def locate(s: Array) -> tuple[Array, Array]:
        points = np.tile(lower, (len(s), 1))
        points[:, free] += s * (upper - lower)[free]
        return points, np.tile(normal, (len(s), 1))

    measure = float(np.prod((upper - lower)[free]))
    return Patch(len(free), locate, measure, box=(lower, upper, normal))


def unit_rows(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def polyline(vertices: Array, lengths: Array | None = None, normals: Array | None = None) -> Patch:
    """Return the path through `vertices` (k, 2), with its normals to the right.

    Each edge takes a share of the parameter in proportion to `lengths`, by default its own.
    `normals` (k - 1, 2, 2) at the two ends of each edge take the place of the edges' own.
    """
    edges = np.diff(vertices, axis=0)
    own = np.linalg.norm(edges, axis=1)
    ends = np.stack([edges[:, ::-1] * [1, -1]] * 2, axis=1) if normals is None else normals
    stations = stations_along(own if lengths is None else lengths)

    def locate(s: Array) -> tuple[Array, Array]:
        edge, fraction = place_along(stations, s[:, 0])
        outward = ends[edge, 0] + fraction * (ends[edge, 1] - ends[edge, 0])
        return vertices[edge] + fraction * edges[edge], unit_rows(outward)

    return Patch(1, locate, float(own.sum()))


def stations_along(lengths: Array) -> Array:
    """Return the parameters, from 0 to 1, at the ends of consecutive edges."""
    return np.r_[0, np.cumsum(lengths)] / lengths.sum()


def place_along(stations: Array, s: Array) -> tuple[Array, Array]:
    """Return the edge (n,) that holds each parameter, and the fraction (n, 1) of the way along."""
    edge = np.clip(np.searchsorted(stations, s) - 1, 0, len(stations) - 2)
    return edge, ((s - stations[edge]) / (stations[edge + 1] - stations[edge]))[:, None]


def cloud_of(cloud: Cloud, resampled: Resampler) -> Patch:
    """Return the patch of a cloud's separate points."""
    points, normals, measure = cloud

    def locate(s: Array) -> tuple[Array, Array]:
        index = np.clip((s[:, 0] * len(points)).astype(int), 0, len(points) - 1)
        return points[index], normals[index]

    return Patch(1, locate, measure, cloud=len(points), resampled=resampled)


def evenly_chosen(points: Array, measures: Array, count: int) -> Array:
    """Return the indices of `count` of the points, spread in proportion to their `measures`.

    Neighbours in space come next to each other, so that every n-th of them is spread evenly too.
    """
    from scipy.spatial import KDTree

    order = KDTree(points, leafsize=1).indices
    ends = np.cumsum(measures[order])
    return order[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]


def extruded(patch: Patch, axes: list[int], dimension: int) -> Patch:
    """Sweep a patch that lives on `axes` over [-1, 1] on all the other axes."""
    others = [axis for axis in range(dimension) if axis not in axes]
    if patch.box:
        lower, upper, normal = -np.ones(dimension), np.ones(dimension), np.zeros(dimension)
        lower[axes], upper[axes], normal[axes] = patch.box
        return flat(lower, upper, normal)

    def locate(s: Array) -> tuple[Array, Array]:
        points, normals = np.zeros((2, len(s), dimension))
        points[:, axes], normals[:, axes] = patch.locate(s[:, : patch.dimension])
        points[:, others] = 2 * s[:, patch.dimension :] - 1
        return points, normals

    def resampled(lower: Array, upper: Array, count: int) -> Cloud | None:
        found = patch.resampled and patch.resampled(lower[axes], upper[axes], count)
        if not found:
            return None
        count, sides = len(found.points), (upper - lower)[others]
        points, normals = np.zeros((2, count, dimension))
        points[:, axes], normals[:, axes] = found.points, found.normals
        if others:  # The first two of Sobol's coordinates may have placed the points already.
            shares = (sobol(2 + len(others), count.bit_length())[:count, 2:] + 1) / 2
            points[:, others] = lower[others] + sides * shares
        return Cloud(points, normals, found.measure * float(sides.prod()))

    swept, measure = patch.dimension + len(others), patch.measure * 2 ** len(others)
    return Patch(swept, locate, measure, patch.cloud, resampled=patch.resampled and resampled)


def trace(patch: Patch, label: Callable[[Array, Array], Array]) -> list[Stratum]:
    """Split `patch` by `label(points, normals)`, leaving out the label `DROPPED`.

    Lines are laid across the patch, and every cell whose ends differ is divided again and again,
    so a sliver between a cut and a jump in the data gets its own stratum however thin it is.
    """
    if patch.dimension == 0:
        found = int(label(*patch.locate(np.zeros((1, 0))))[0])
        whole = Stratum(patch, found, np.zeros((1, 0)), np.zeros((1, 0)), np.ones(1))
        return [] if found == DROPPED else [whole]
    if patch.cloud:
        return _trace_cloud(patch, label)
    log2_lines, cells, refinements = _RESOLUTION[patch.dimension]
    lines = np.arange(2**log2_lines)
    directions = np.eye(patch.dimension)[lines % patch.dimension]
    origins = (sobol(patch.dimension, 10)[lines] + 1) / 2
    origins = origins[np.argsort(origins[:, 0])] * (1 - directions)

    def labels_at(line: Array, s: Array) -> Array:
        where = origins[line, None] + s[..., None] * directions[line, None]
        return label(*patch.locate(where.reshape(-1, patch.dimension))).reshape(s.shape)

    # The ends of a line are corners, where a label is a matter of rounding.
    nodes = np.linspace(0, 1, cells + 1)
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
    # Stay clear of the last cell, in which the label changes.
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


def _trace_cloud(patch: Patch, label: Callable[[Array, Array], Array]) -> list[Stratum]:
    """Label each point of a cloud once. If the cloud is swept, each has its own place along it."""
    s = np.empty((patch.cloud, patch.dimension))
    s[:, 0] = (np.arange(patch.cloud) + 0.5) / patch.cloud
    if patch.dimension > 1:
        s[:, 1:] = (sobol(patch.dimension - 1, patch.cloud.bit_length())[: patch.cloud] + 1) / 2
    labels = label(*patch.locate(s))
    strata = []
    for value in np.unique(labels[labels != DROPPED]):
        starts = s[labels == value]
        shares = np.full(len(starts), 1 / patch.cloud)
        strata.append(Stratum(patch, int(value), starts, np.zeros_like(starts), shares))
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
