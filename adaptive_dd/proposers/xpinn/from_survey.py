"""Partitions that the survey suggests: by its flow, its wavelengths, its fronts and peaks."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.regions import Box, Cut, Ellipsoid, Plane, numbers
from adaptive_dd.partition.files import describe_all
from adaptive_dd.partition.layout import divided_by, probe_points, with_pinned
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.from_clusters import fitted_cuts, hot_spots
from adaptive_dd.proposers.structures import cut_axes

LOCAL = 0.3
"""A cluster that covers more of the domain than this is no front or peak."""

ONE_DIRECTION = 0.1
"""Where the slopes across the main direction have less than this share of the energy, the solution
is a wave or a front that travels."""

_LOG2_POINTS, _WAYS, _SKEW = 13, 3, 0.1
_WIDER, _NARROWER = 2.5, 0.5


class Sketch(NamedTuple):
    """A partition to try, and its source. The cuts of an `exact` one follow the data, and stay."""

    origin: str
    partition: Partition
    exact: bool = False
    derived_from: int | None = None


def _room(problem: Problem) -> int:
    """Return the most parts of a sketch, each of which the pinned cuts may divide further."""
    return max(problem.search.max_deep_subdomains // with_pinned(problem, Partition()).count, 2)


def _slabs(direction: Array, count: int, points: Array, slopes: Array) -> list[Cut]:
    """Cut across `direction`. Half of the slabs' width goes by length, and half by variation."""
    across, change = points @ direction, np.linalg.norm(direction @ slopes, axis=0)
    effort = np.sqrt(change) + np.sqrt(change).mean() + 1e-300
    shares = np.arange(1, count) / count
    edges = np.quantile(across, shares, weights=effort, method="inverted_cdf")
    return [Plane.through(edge * direction, direction) for edge in np.unique(np.round(edges, 3))]


def _counts_for(wavenumbers: Array, most: int) -> Array:
    """Return slabs for each axis, for up to `most` cells, that even out the waves in a cell."""
    counts = np.ones(len(wavenumbers), int)
    while True:
        fits = counts.prod() // counts * (counts + 1) <= most
        wanted = np.where(fits, wavenumbers / counts, 0)
        if wanted.max() < (wavenumbers / counts).max() / 4 or not wanted.any():
            return counts
        counts[np.argmax(wanted)] += 1


def _by_flow(problem: Problem, points: Array, slopes: Array) -> Iterator[Sketch]:
    most, axes = _room(problem), cut_axes(problem)
    unit = np.eye(problem.dimension)
    if problem.evolution and problem.evolution[0] in axes:
        for count in (most, most // 2):
            cuts = _slabs(unit[problem.evolution[0]], count, points, slopes)
            yield Sketch("flow", divided_by(problem.domain, cuts))
    own = slopes[:, axes]
    energies, directions = np.linalg.eigh(np.einsum("fin,fjn->ij", own, own))
    is_slanted = np.count_nonzero(np.abs(directions[:, -1]) > _SKEW) > 1
    if is_slanted and energies[-2] < ONE_DIRECTION * energies[-1]:
        cuts = _slabs(directions[:, -1] @ unit[axes], most, points, slopes)
        yield Sketch("flow", divided_by(problem.domain, cuts))


def _by_wavelength(problem: Problem, points: Array, slopes: Array) -> Iterator[Sketch]:
    most, unit = _room(problem), np.eye(problem.dimension)
    wavenumbers = np.linalg.norm(slopes, axis=0).mean(axis=1)
    wavenumbers *= np.isin(np.arange(problem.dimension), cut_axes(problem))
    for cells in (most, max(most // 2, 2)):
        counts = enumerate(_counts_for(wavenumbers, cells))
        cuts = [cut for k, count in counts for cut in _slabs(unit[k], count, points, slopes)]
        yield Sketch("wavelength", divided_by(problem.domain, cuts))


def _resized(cuts: Sequence[Cut], factor: float) -> list[Cut]:
    """Return an enclosure grown about its middle, or nothing if it has no middle."""
    match cuts:
        case [Box() as box]:
            low, high = np.clip(box.lower, -1, 1), np.clip(box.upper, -1, 1)
            is_closed = np.isfinite(np.subtract(box.upper, box.lower))
            growth = (factor - 1) * (high - low) / 2 * is_closed
            lower, upper = box.lower - growth, box.upper + growth
            lower, upper = np.where(lower > -1, lower, -np.inf), np.where(upper < 1, upper, np.inf)
            return [Box(numbers(lower), numbers(upper))]
        case [Ellipsoid() as round_one]:
            return [Ellipsoid(round_one.center, numbers(factor * np.array(round_one.radii)))]
        case [Plane() as first, Plane() as second]:
            middle = (first.offset + second.offset) / 2
            return [
                Plane(first.normal, middle + factor * (p.offset - middle)) for p in (first, second)
            ]
    return []


def _by_features(problem: Problem, points: Array, slopes: Array, seed: int) -> Iterator[Sketch]:
    """Enclose the clusters of steep points. Then vary that: nested, tighter, and in order."""
    steepness = np.log10(np.square(slopes).sum(axis=(0, 1)) + 1e-30) / 2
    spots = [s for s in hot_spots(points, steepness, seed) if s.mean() < LOCAL]
    fitted = (fitted_cuts(points, spot, cut_axes(problem)) for spot in spots)
    # A cut along a ridge puts the hardest part on an interface, where a subnet is least help.
    enclosing = (
        [cuts for k, cuts in enumerate(ways) if not k or _resized(cuts, 1)] for ways in fitted
    )
    ways = list(islice(zip_longest(*enclosing, fillvalue=list[Cut]()), _WAYS))

    def sketch(cuts: Sequence[Cut]) -> Sketch:
        return Sketch("cluster", divided_by(problem.domain, cuts))

    yield from (sketch([*chain(*way)]) for way in ways[:2])
    for way in ways[:2]:
        cuts = [*chain(*way)]
        yield sketch([cut for each in way for cut in _resized(each, _NARROWER)])
        yield sketch([*cuts, *(cut for each in way for cut in _resized(each, _WIDER))])
        if problem.evolution and (axis := problem.evolution[0]) in cut_axes(problem):
            yield from _in_slabs(problem, cuts, axis, points, slopes)
    yield from (sketch([*chain(*way)]) for way in ways[2:])


def _in_slabs(
    problem: Problem, cuts: list[Cut], axis: int, points: Array, slopes: Array
) -> Iterator[Sketch]:
    """Yield the cuts within as many slabs of time as the limit on subdomains allows."""
    most = _room(problem)
    for count in range(most // 2, 1, -1):
        both = [*_slabs(np.eye(problem.dimension)[axis], count, points, slopes), *cuts]
        partition = Partition().split_all(both, probe_points(problem.domain, both))
        if partition.count <= most:
            yield Sketch("cluster", partition)
            return


def sketches_from(survey: Fit, seed: int) -> list[Sketch]:
    """Return the suggestions of each source in turn, so that a short search tries one of each."""
    problem = survey.problem
    if not cut_axes(problem):
        return []
    points = problem.domain.spread(_LOG2_POINTS, seed=4)
    slopes = np.nan_to_num(survey.gradients(points)) * problem.exists(points).T[:, None]
    sources = (
        _by_features(problem, points, slopes, seed),
        _by_flow(problem, points, slopes),
        _by_wavelength(problem, points, slopes),
    )
    distinct: dict[tuple[int, frozenset[str]], Sketch] = {}
    for sketch in filter(None, chain(*zip_longest(*sources))):
        cuts = frozenset(describe_all(sketch.partition, problem, digits=3))
        distinct.setdefault((sketch.partition.count, cuts), sketch)
    return list(distinct.values())
