"""Proposals that change an earlier trial's partition, by its clusters or by the theorem's terms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.scores import Scores
from adaptive_dd.geometry.regions import Curve, Cut, Numbers, Plane, numbers
from adaptive_dd.hyperbolic.characteristics import anchor_points
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.evidence import Evidence, evidence_points
from adaptive_dd.proposers.from_clusters import fitted_cuts, hot_spots
from adaptive_dd.proposers.structures import Candidate, Template, cut_axes

_SNAP = 0.15
"""A ridge that passes this near to a break in the data is taken to start there."""

STARVED = 0.3
"""A subdomain with less than this share of the mean volume, or of the mean points, is starved."""


@dataclass(frozen=True, eq=False)
class ScoredTrial:
    """A complete trial, as the proposers see it."""

    number: int
    partition: Partition
    scores: Scores
    evidence: Evidence


def candidates_from_clusters(
    problem: Problem, scored: ScoredTrial, turn: int, seed: int
) -> Iterator[Candidate]:
    """Cut out the hot spots. `turn` says which magnitude to cluster."""
    points, evidence, axes = evidence_points(problem.domain), scored.evidence, cut_axes(problem)
    # Training spreads the residual thin, but it stays largest where the solution is steep.
    magnitudes = [
        evidence.residual + evidence.slope,
        evidence.residual,
        evidence.error + evidence.slope,
    ]
    spots = hot_spots(points, magnitudes[turn % len(magnitudes)], seed) if axes else []
    owners = scored.partition.label(points)
    ways = list(zip_longest(*(fitted_cuts(points, spot, axes) for spot in spots), fillvalue=[]))
    for way in ways:
        partition, anchored = scored.partition, []
        for spot, cuts in zip(spots, way, strict=True):
            if problem.order() == 1 and len(cuts) == 1 and isinstance(cuts[0], Plane | Curve):
                anchored.append(_anchored(cuts[0], anchor_points(problem)))
                cuts = [anchored[-1][0]]
            region = owners == np.bincount(owners[spot]).argmax()
            for cut in cuts:
                partition = _split_where(partition, cut, points, region)
        yield Candidate(
            "cluster",
            Template(partition.pruned(points)),
            anchored=tuple(anchored),
            derived_from=scored.number,
        )


def _split_where(partition: Partition, cut: Cut, points: Array, region: Array) -> Partition:
    """Split the subdomain in `region` that the cut divides most evenly."""
    labels, inside = partition.label(points[region]), cut.contains(points[region])
    smaller = np.minimum(
        *(np.bincount(labels[side], None, partition.count) for side in (inside, ~inside))
    )
    return partition.split(cut, int(np.argmax(smaller))) if smaller.any() else partition


def _anchored(cut: Plane | Curve, starts: list[Array]) -> tuple[Cut, Numbers | None]:
    for start in starts:
        if isinstance(cut, Plane) and abs(start @ cut.normal - cut.offset) < _SNAP:
            return replace(cut, offset=float(start @ cut.normal)), numbers(start)
        if isinstance(cut, Curve):
            gap = start[cut.axis] - np.polyval(cut.coefficients[::-1], start[cut.along])
            if abs(gap) < _SNAP:
                lifted = (cut.coefficients[0] + gap, *cut.coefficients[1:])
                return replace(cut, coefficients=numbers(lifted)), numbers(start)
    return cut, None


def candidates_from_theorem(problem: Problem, scored: ScoredTrial) -> Iterator[Candidate]:
    """Follow the paper's section 6: merge a starved subdomain, or split the most complex one."""
    partition, subnets = scored.partition, scored.scores.subnets
    layout, points = lay_out(problem, partition), evidence_points(problem.domain)
    counts = np.array([subnet.n_residual for subnet in subnets])
    terms = np.log(counts) + [subnet.log_residual_gap for subnet in subnets]
    wealth = np.minimum(layout.shares / layout.shares.mean(), counts / counts.mean())
    poorest = int(np.argmin(wealth))
    merges = [
        Candidate("theorem", Template(partition.merged(other, poorest)), parent=scored.number)
        for other in sorted(layout.neighbours[poorest], key=lambda k: terms[k])[:1]
    ]
    if wealth[poorest] < STARVED and poorest != np.argmax(terms):
        yield from merges
    for subdomain in map(int, np.argsort(-terms)[:2]):
        own = partition.label(points) == subdomain
        if own.sum() < 16:
            continue
        weights = 10 ** scored.evidence.slope[own] + 1e-300
        for axis in sorted(cut_axes(problem), key=lambda k: -np.ptp(points[own, k])):
            middle = np.quantile(points[own, axis], 0.5, weights=weights, method="inverted_cdf")
            halves = partition.split(Plane.across(axis, middle, problem.dimension), subdomain)
            yield Candidate("theorem", Template(halves), parent=scored.number)
    yield from merges
