"""A partition laid over a problem's domain: frames, volumes, interfaces and split conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import ceil

import numpy as np

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import breakpoints
from adaptive_dd.geometry.domain import Domain, Surface, lies_on
from adaptive_dd.geometry.patches import DROPPED, NUDGE, Stratum, trace
from adaptive_dd.geometry.regions import Cut, Plane
from adaptive_dd.partition.frame import Frame
from adaptive_dd.partition.tiling import neighbours_by, tiling_of
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.problem.statements.conditions import Condition, periodic_face

_LOG2_SURVEY = 12
_MIN_FILL = 0.004
"""A subdomain that fills less of its frame is too thin or scattered to be sampled."""


@dataclass(frozen=True)
class Piece:
    """Part of a surface with one owner on each side.

    Side k of a point is at `point + offsets[k] + nudges[k] * normal`.
    """

    stratum: Stratum
    owners: tuple[int, ...]
    offsets: Array
    nudges: tuple[float, ...]

    @property
    def measure(self) -> float:
        """The piece's measure, with a whole face of the unit cube as 1."""
        patch = self.stratum.patch
        dimension = self.offsets.shape[1] - 1 if patch.cloud else patch.dimension
        return self.stratum.measure / 2**dimension

    @cached_property
    def some_normals(self) -> Array:
        return self.stratum.sample(8, np.random.default_rng(0))[1]

    @property
    def is_point(self) -> bool:
        return self.stratum.patch.dimension == 0

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return points (sides, n, d) and normals (n, d). A single point is returned once."""
        return self.quadrature(count, rng, crowd_ends=False)[:2]

    def quadrature(
        self, count: int, rng: np.random.Generator, crowd_ends: bool
    ) -> tuple[Array, Array, Array]:
        """Return a sample and its weights, as `Stratum.quadrature` does."""
        count = 1 if self.is_point else count
        points, normals, weights = self.stratum.quadrature(count, rng, crowd_ends)
        sides = points + self.offsets[:, None] + np.multiply.outer(self.nudges, normals)
        return sides, normals, weights


class Layout:
    """Get one from `lay_out`. An interface's normal points from its first owner to its second.

    A subdomain has a share of the domain, and a fill: the share of its own frame that it takes up.
    """

    def __init__(self, problem: Problem, partition: Partition) -> None:
        if partition.mesh:
            raise InputError("a mesh of cells takes only shallow subnets; give cuts or a grid")
        if partition.count > MAX_SUBDOMAINS:
            raise InputError(f"a partition is limited to {MAX_SUBDOMAINS} subdomains")
        self.problem, self.partition, self.count = problem, partition, partition.count
        self.domain = problem.domain
        planes = (
            Plane.across(axis, edge, problem.dimension)
            for grid in partition.grids
            for axis, edges in enumerate(grid.edges)
            for edge in edges
        )
        self._cuts = list(dict.fromkeys([*partition.cuts, *planes]))
        self.interfaces = [p for k in range(len(self._cuts)) for p in self._interface(k)]
        self.seams = [piece for axis in problem.periodic for piece in self._seam(axis)]
        self.conditions = [self._split(condition) for condition in problem.conditions]
        self.frames = self._frames()
        survey = sobol(problem.dimension, _LOG2_SURVEY)
        self.fills = np.array(
            [self.owns(k, frame.to_unit(survey)).mean() for k, frame in enumerate(self.frames)]
        )
        if self.fills.min() < min(_MIN_FILL, self.domain.share / 2):
            raise InputError(f"subdomain {np.argmin(self.fills)} is too thin to hold points")
        volumes = self.fills * [frame.volume for frame in self.frames]
        self.shares: Array = volumes / volumes.sum()

    @cached_property
    def neighbours(self) -> list[list[int]]:
        return neighbours_by(self.count, (piece.owners for piece in self.interfaces + self.seams))

    def own_measure(self, piece: Piece, subdomain: int) -> float:
        """Return a piece's measure in a subdomain's own coordinates, by Nanson's formula."""
        frame = self.frames[subdomain]
        stretch = np.linalg.norm(piece.some_normals @ frame.inverse, axis=1).mean()
        if not stretch:  # A sheet at a fixed time, or inside the domain, has no normal.
            stretch = np.linalg.norm(frame.inverse, axis=1)[self.domain.time or 0]
        return float(piece.measure * stretch / frame.volume)

    def owns(self, subdomain: int, points: Array) -> Array:
        return self.domain.contains(points) & (self.partition.label(points) == subdomain)

    def scatter(
        self, subdomain: int, count: int, rng: np.random.Generator, crowd_ends: bool = False
    ) -> Array:
        """Return about `count` points of a subdomain, from randomly shifted Sobol points.

        They are uniform, unless `crowd_ends` moves them toward the faces of its frame.
        """
        wanted = ceil(count / self.fills[subdomain])
        cube = sobol(self.domain.dimension, max(_LOG2_SURVEY, wanted.bit_length()))[:wanted]
        while True:
            own = (cube + 2 * rng.random(cube.shape[1])) % 2 - 1
            points = self.frames[subdomain].to_unit(np.sin(np.pi / 2 * own) if crowd_ends else own)
            points = points[self.owns(subdomain, points)]
            if len(points):
                return points

    def _paired(self, strata: list[Stratum], offset: Array, nudge: float) -> list[Piece]:
        offsets = np.array([0 * offset, offset])
        return [
            Piece(s, divmod(s.label % self.count**2, self.count), offsets, (-nudge, nudge))
            for s in strata
        ]

    def _interface(self, index: int) -> list[Piece]:
        cuts, domain = self._cuts, self.domain
        # Faces of two cuts can coincide; only a box's, or a plane typed twice, ever do so exactly.
        earlier = [cut for cut in cuts[:index] if not _never_coincide(cut, cuts[index])]

        def label(points: Array, normals: Array) -> Array:
            sides = np.vstack([points - NUDGE * normals, points + NUDGE * normals])
            first, second = self.partition.label(sides).reshape(2, -1)
            kept = (first != second) & domain.contains(sides).reshape(2, -1).all(axis=0)
            for cut in earlier:
                kept &= ~lies_on(cut, points, normals)
            return np.where(kept, first * self.count + second, DROPPED)

        strata = [s for patch in cuts[index].patches(domain.dimension) for s in trace(patch, label)]
        return self._paired(strata, np.zeros(domain.dimension), NUDGE)

    def _seam(self, axis: int) -> list[Piece]:
        """Return the interface that joins the two ends of a periodic axis."""

        def label(points: Array, normals: Array) -> Array:
            first = self.partition.label(points - NUDGE * normals)
            return first * self.count + self.partition.label(points - (2 - NUDGE) * normals)

        strata = periodic_face(self.domain, axis).strata(label)
        return self._paired(strata, -2 * np.eye(self.domain.dimension)[axis], NUDGE)

    def _split(self, condition: Condition) -> list[Piece]:
        """Split a condition's surfaces at the cuts and at the breakpoints of its data."""
        levels = breakpoints(condition.residual)
        kinds: dict[bytes, int] = {}

        def label(points: Array, normals: Array) -> Array:
            user = self.domain.to_user(points)
            signs = np.array(
                [evaluate(level, user) > 0 for level in levels] or [user[:, 0] > np.inf]
            )
            patterns, index = np.unique(np.packbits(signs.T, axis=1), axis=0, return_inverse=True)
            code = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in patterns])[
                index
            ]
            code = code * self.count + self.partition.label(points - NUDGE * normals)
            if condition.shift is None:
                return code
            opposite = np.clip(points + condition.shift, NUDGE - 1, 1 - NUDGE)
            return code * self.count + self.partition.label(opposite)

        strata = [stratum for surface in condition.surfaces for stratum in surface.strata(label)]
        if condition.shift is not None:
            return self._paired(strata, condition.shift, 0.0)
        here = np.zeros((1, self.domain.dimension))
        return [Piece(stratum, (stratum.label % self.count,), here, (0.0,)) for stratum in strata]

    @cached_property
    def _outlines(self) -> list[Array]:
        """Points all through each subdomain, and just inside all of its border."""
        rng = np.random.default_rng(0)
        borders = [piece.sample(256, rng)[0] for piece in self.interfaces]
        points = np.vstack([_outline(self.domain), *(side for pair in borders for side in pair)])
        labels = self.partition.label(points)
        return [points[labels == subdomain] for subdomain in range(self.count)]

    @cached_property
    def boxes(self) -> Array:
        """The two corners of the box around each subdomain, shape (subdomains, 2, d)."""
        return np.array([[own.min(axis=0), own.max(axis=0)] for own in self._outlines])

    def _frames(self) -> list[Frame]:
        slants = {
            cut.normal: cut
            for cut in self.partition.cuts
            if isinstance(cut, Plane) and np.count_nonzero(cut.normal) > 1
        }
        frames = []
        for subdomain, own in enumerate(self._outlines):
            if len(own) < 2:
                raise InputError(f"subdomain {subdomain} is empty")
            frames.append(Frame.around(own, [np.array(normal) for normal in slants][:4]))
        return frames


def _never_coincide(first: Cut, second: Cut) -> bool:
    if not (isinstance(first, Plane) and isinstance(second, Plane)):
        return False
    a, b = (np.r_[p.normal, p.offset] / np.linalg.norm(p.normal) for p in (first, second))
    return bool(min(np.abs(a - b).max(), np.abs(a + b).max()) > 10 * NUDGE)


@lru_cache(maxsize=8)
def _outline(domain: Domain) -> Array:
    """Return points all through the domain, and just inside all of its boundary."""
    inner, rng = domain.spread(_LOG2_SURVEY), np.random.default_rng(0)
    parts = [inner]
    surfaces: list[Surface] = domain.boundary
    for stratum in (stratum for surface in surfaces for stratum in surface.strata()):
        points, normals = stratum.sample(512 if stratum.patch.dimension else 1, rng)
        parts.append(points - NUDGE * normals)
    for end in (NUDGE - 1, 1 - NUDGE) if domain.time is not None else ():
        parts.append(inner[:1024].copy())
        parts[-1][:, domain.time] = end
    return np.vstack(parts)


@lru_cache(maxsize=16)
def lay_out(problem: Problem, partition: Partition) -> Layout:
    return Layout(problem, partition)


def probe_points(domain: Domain, cuts: Sequence[Cut]) -> Array:
    """Return points of the domain among which every part made by `cuts` is found, however thin."""
    rng = np.random.default_rng(0)
    parts = [domain.spread(_LOG2_SURVEY)]
    for patch in (patch for cut in cuts for patch in cut.patches(domain.dimension)):
        points, normals = patch.locate(rng.random((256, patch.dimension)))
        parts += [points - 10 * NUDGE * normals, points + 10 * NUDGE * normals]
    points = np.vstack(parts)
    return points[domain.contains(points)]


def divided_by(domain: Domain, cuts: Sequence[Cut]) -> Partition:
    """Return the partition into all the parts that `cuts` make."""
    return Partition().split_all(cuts, probe_points(domain, cuts))


def with_pinned(problem: Problem, partition: Partition) -> Partition:
    """Return `partition` with the problem's pinned cuts, and without empty branches."""
    if partition.is_tiled:
        return tiling_of(problem, partition).divided_by(problem.pinned).partition
    points = probe_points(problem.domain, [*problem.pinned, *partition.cuts])
    pinned = divided_by(problem.domain, problem.pinned)
    return partition.within(pinned).pruned(points)
