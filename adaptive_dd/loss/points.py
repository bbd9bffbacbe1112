"""Where the loss is evaluated: drawing points inside subdomains and on their surfaces."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.loss.residuals import Placed, Residuals, Sites
from adaptive_dd.loss.terms import Loss, Term, derived_loss, training_loss
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.layout import Layout, Piece
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS

ROWS_PER_WEIGHT = 2.5
"""Interior rows for each weight. With fewer, the steps between two draws overfit."""

CANDIDATES = 4
"""Points looked at, for each interior one, to find where the residual is large."""

MIN_POINTS = 32
MIN_ON_PIECE = 6
MIN_CONDITION_MEASURE = 0.25
"""A condition on a small patch weighs as much as if it covered this share of a face."""


@dataclass(frozen=True)
class Counts:
    """Points inside each subdomain, and on a whole face's worth of boundary and of interface.

    Where those two are None, surfaces are sampled as finely as the inside, and lines in a plane
    `fineness` times as finely. `crowd_ends` puts more of their points near corners, where a network
    can hide a thin layer. Corners then weigh more in the loss, unless it is `unbiased`.
    """

    interior: Array
    boundary: float | None = None
    interface: float | None = None
    fineness: float = 2.0
    crowd_ends: bool = False
    unbiased: bool = False


def training_counts(layout: Layout, subnets: Sequence[Subnet]) -> Counts:
    settings = layout.problem.training
    if settings.residual_points:
        interior = settings.residual_points * layout.shares
    else:
        rows = ROWS_PER_WEIGHT * np.array([len(subnet.weights) for subnet in subnets])
        interior = rows / len(layout.problem.equations) ** 0.5

    def density(total: int | None, pieces: list[Piece]) -> float | None:
        return total / sum(piece.measure for piece in pieces) if total and pieces else None

    return Counts(
        np.maximum(np.round(interior), MIN_POINTS).astype(int),
        density(settings.boundary_points, [*layout.seams, *chain(*layout.conditions)]),
        density(settings.interface_points, layout.interfaces),
        crowd_ends=settings.sampling == "adaptive",
    )


def inside(points: Array, owners: Array | int, measure: Array | float) -> Sites:
    ones = np.ones(len(points), int)
    return Sites(points[None], (owners * ones)[None], measure * ones)


def _on_pieces(
    layout: Layout,
    pieces: Sequence[Piece],
    counts: Counts,
    density: float | None,
    weight: float,
    rng: np.random.Generator,
) -> Sites:
    d, parts = layout.domain.dimension, []
    fineness = counts.fineness if d == 2 else 1.0
    per_face = fineness * (counts.interior / layout.fills) ** (1 - 1 / d)
    for piece in pieces:
        if density is None:
            count = max(per_face[k] * layout.own_measure(piece, k) for k in piece.owners)
        else:
            count = density * piece.measure
        points, normals, shares = piece.quadrature(
            max(MIN_ON_PIECE, round(count * weight)), rng, counts.crowd_ends
        )
        owners = np.repeat(np.array(piece.owners)[:, None], len(normals), axis=1)
        measure = np.full(len(normals), weight * piece.measure / len(normals))
        if counts.unbiased:
            measure *= shares
        nudges = np.multiply.outer(piece.nudges, normals)
        parts.append(Sites(points, owners, measure, normals, nudges))
    return Sites.joined(parts)


def on_surfaces(
    layout: Layout,
    loss: Loss,
    counts: Counts,
    rng: np.random.Generator,
    free: Collection[int] | None = None,
    known: Collection[int] = (),
) -> Placed:
    """Place the conditions and the interface terms.

    With `free`, only where a free subnet is read, and none that is neither free nor `known`.
    """

    def wanted(pieces: list[Piece]) -> list[Piece]:
        if free is None:
            return pieces
        touching = (piece for piece in pieces if set(piece.owners) & set(free))
        return [piece for piece in touching if set(piece.owners) <= {*free, *known}]

    placed: list[tuple[Sequence[Term], Sites]] = []
    domain = layout.domain
    for term, pieces in zip(loss.conditions, layout.conditions, strict=True):
        if chosen := wanted(pieces):
            boost = max(1.0, MIN_CONDITION_MEASURE / sum(piece.measure for piece in pieces))
            sites = _on_pieces(layout, chosen, counts, counts.boundary, boost, rng)
            assert sites.normals is not None
            placed.append(([term], replace(sites, normals=domain.normals_to_user(sites.normals))))
    for terms, pieces, density in (
        (loss.seams, layout.seams, counts.boundary),
        (loss.interfaces, layout.interfaces, counts.interface),
    ):
        if chosen := wanted(pieces):
            sites = _on_pieces(layout, chosen, counts, density, 1.0, rng)
            placed.append((terms, replace(sites, normals=sites.normals / domain.half)))
    return placed


def residual_magnitudes(
    problem: Problem, partition: Partition, jets: Callable[[Residuals], Array], points: Array
) -> Array:
    """Return the size of the scaled equations' residual at `points`, shape (n,)."""
    sites = inside(points, partition.label(points), 1.0)
    residuals = Residuals(problem, [(derived_loss(problem).equations, sites)])
    values = residuals.values(jets(residuals)).reshape(-1, len(points))
    return np.nan_to_num(np.hypot.reduce(np.abs(values), axis=0), nan=0.0, posinf=0.0)


def _adaptive(
    layout: Layout, subnets: Sequence[Subnet], k: int, count: int, rng: np.random.Generator
) -> Array:
    """Return points of which half are uniform and half follow the residual."""
    uniform = layout.scatter(k, count // 2, rng)
    anywhere = layout.scatter(k, (CANDIDATES - 1) * count, rng)
    candidates = np.vstack([anywhere, layout.scatter(k, count, rng, crowd_ends=True)])
    chances = (
        residual_magnitudes(layout.problem, layout.partition, lambda r: r.jets(subnets), candidates)
        + 1e-300
    )
    # Exponential clocks: the first to ring are a weighted sample without replacement.
    clocks = np.log(rng.exponential(size=len(chances))) - np.log(chances)
    return np.vstack([uniform, candidates[np.argsort(clocks)[: count // 2]]])


def draw(
    layout: Layout,
    subnets: Sequence[Subnet],
    rng: np.random.Generator,
    free: Collection[int] | None = None,
    known: Collection[int] = (),
) -> Residuals:
    """Draw training points, for all subnets or for the `free` ones beside those `known`."""
    problem = layout.problem
    loss, counts = training_loss(problem), training_counts(layout, subnets)
    parts = []
    for k in range(layout.count) if free is None else free:
        if problem.training.sampling == "adaptive":
            points = _adaptive(layout, subnets, k, int(counts.interior[k]), rng)
        else:
            points = layout.scatter(k, int(counts.interior[k]), rng)
        parts.append(inside(points, k, layout.shares[k] / len(points)))
    placed = [
        (loss.equations, Sites.joined(parts)),
        *on_surfaces(layout, loss, counts, rng, free, known),
    ]
    return Residuals(problem, _as_means(placed) if problem.training.loss == "paper" else placed)


def draw_uniform(
    layout: Layout,
    subnets: Sequence[Subnet],
    rng: np.random.Generator,
    free: Collection[int],
    known: Collection[int],
) -> Residuals:
    """Draw many more points than for training, without regard to the residual."""
    loss = training_loss(layout.problem)
    counts = Counts(2 * CANDIDATES * training_counts(layout, subnets).interior)
    scattered = {k: layout.scatter(k, int(counts.interior[k]), rng) for k in free}
    parts = [inside(points, k, layout.shares[k] / len(points)) for k, points in scattered.items()]
    surfaces = on_surfaces(layout, loss, counts, rng, free, known)
    return Residuals(layout.problem, [(loss.equations, Sites.joined(parts)), *surfaces])


def _as_means(placed: Placed) -> Placed:
    """Weigh points as eq. 4 and 5 do: a mean for each subnet, or pair, and kind of term."""
    placed = [(terms, sites) for terms, sites in placed if terms]
    keys = []
    for terms, sites in placed:
        kind = ("residual", "boundary", "interface").index(terms[0].kind)
        other = sites.owners.max(axis=0) if kind == 2 else 0
        keys.append((kind * MAX_SUBDOMAINS + sites.owners.min(axis=0)) * MAX_SUBDOMAINS + other)
    kinds, counts = np.unique(np.concatenate(keys), return_counts=True)
    return [
        (t, replace(s, measure=1 / counts[np.searchsorted(kinds, key)]))
        for (t, s), key in zip(placed, keys, strict=True)
    ]
