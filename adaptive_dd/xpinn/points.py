"""Where the loss is evaluated: drawing points inside subdomains and on their surfaces."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.partition.layout import Layout, Piece
from adaptive_dd.xpinn.network import Subnet
from adaptive_dd.xpinn.residuals import Placed, Residuals, Sites
from adaptive_dd.xpinn.terms import Loss, Term, derived_loss, training_loss

ROWS_PER_WEIGHT = 2.5
"""Interior rows for each weight. With fewer, the 25 steps between two draws overfit."""

CANDIDATES = 4
"""Uniform points looked at for each one that is placed where the residual is large."""

MIN_POINTS = 32
MIN_ON_PIECE = 6
MIN_CONDITION_MEASURE = 0.25
"""A condition on a small patch weighs as much as if it covered this share of a face."""


@dataclass(frozen=True)
class Counts:
    """Points inside each subdomain, and the points per unit measure of its surfaces."""

    interior: Array
    boundary: Array
    interface: Array


def _surface_measures(layout: Layout, pieces: Sequence[Piece]) -> Array:
    """Return how much of these pieces touches each subdomain, less the single points."""
    measures = np.zeros(layout.count)
    for piece in pieces:
        measures[list(piece.owners)] += 0 if piece.is_point else piece.measure
    return measures


def counts_for(layout: Layout, interior: Array, surface_factor: float = 1.0) -> Counts:
    """Return counts in which surfaces are sampled a little more finely than the interior."""
    d = layout.domain.dimension
    spacing = (layout.shares * layout.domain.share / interior) ** (1 / d)
    density = surface_factor * (2.0 if d == 2 else 1.0) / spacing ** (d - 1)
    pieces = [*layout.interfaces, *layout.seams, *(p for c in layout.conditions for p in c)]
    # A thin subdomain is nearly all surface, and needs no more points there than inside.
    density = np.minimum(density, interior / np.maximum(_surface_measures(layout, pieces), 1e-9))
    return Counts(interior, density, density)


def training_counts(layout: Layout, subnets: Sequence[Subnet]) -> Counts:
    settings = layout.problem.training
    if settings.residual_points:
        interior = np.maximum(np.round(settings.residual_points * layout.shares), MIN_POINTS)
    else:
        rows = ROWS_PER_WEIGHT * np.array([len(subnet.weights) for subnet in subnets])
        interior = np.maximum(np.round(rows / len(layout.problem.equations) ** 0.5), MIN_POINTS)
    counts, ones = counts_for(layout, interior.astype(int)), np.ones(layout.count)
    if settings.boundary_points:
        total = sum(p.measure for pieces in [*layout.conditions, layout.seams] for p in pieces)
        counts = replace(counts, boundary=ones * settings.boundary_points / (total or 1))
    if settings.interface_points and layout.interfaces:
        total = sum(piece.measure for piece in layout.interfaces)
        counts = replace(counts, interface=ones * settings.interface_points / total)
    return counts


def inside(points: Array, owners: Array | int, measure: Array | float) -> Sites:
    ones = np.ones(len(points), int)
    return Sites(points[None], (owners * ones)[None], measure * ones)


def _on_pieces(
    pieces: Sequence[Piece], density: Array, weight: float, rng: np.random.Generator
) -> Sites:
    parts = []
    for piece in pieces:
        count = max(MIN_ON_PIECE, round(piece.measure * density[list(piece.owners)].max()))
        points, normals = piece.sample(count, rng)
        owners = np.repeat(np.array(piece.owners)[:, None], len(normals), axis=1)
        measure = np.full(len(normals), weight * piece.measure / len(normals))
        parts.append(Sites(points, owners, measure, normals))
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
            sites = _on_pieces(chosen, counts.boundary * boost, boost, rng)
            assert sites.normals is not None
            placed.append(([term], replace(sites, normals=domain.normals_to_user(sites.normals))))
    for terms, pieces, density in (
        (loss.seams, layout.seams, counts.boundary),
        (loss.interfaces, layout.interfaces, counts.interface),
    ):
        if chosen := wanted(pieces):
            sites = _on_pieces(chosen, density, 1.0, rng)
            placed.append((terms, replace(sites, normals=sites.normals / domain.half)))
    return placed


def residual_magnitudes(layout: Layout, subnets: Sequence[Subnet], points: Array) -> Array:
    """Return the size of the scaled equations' residual at `points`, shape (n,)."""
    sites = inside(points, layout.partition.label(points), 1.0)
    residuals = Residuals(layout.problem, [(derived_loss(layout.problem).equations, sites)])
    values = residuals.values(residuals.jets(subnets)).reshape(-1, len(points))
    return np.nan_to_num(np.hypot.reduce(np.abs(values), axis=0), nan=0.0, posinf=0.0)


def _adaptive(
    layout: Layout, subnets: Sequence[Subnet], k: int, count: int, rng: np.random.Generator
) -> Array:
    """Return points of which half are uniform and half follow the residual."""
    uniform = layout.scatter(k, count // 2, rng)
    candidates = layout.scatter(k, CANDIDATES * count, rng)
    chances = residual_magnitudes(layout, subnets, candidates) + 1e-300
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
    placed = [(loss.equations, Sites.joined(parts)), *on_surfaces(layout, loss, counts, rng, free, known)]
    return Residuals(problem, _as_means(placed) if problem.training.loss == "paper" else placed)


def _as_means(placed: Placed) -> Placed:
    """Weigh points as eq. 4 and 5 do: a mean for each subnet, or pair, and kind of term."""
    placed = [(terms, sites) for terms, sites in placed if terms]
    keys = []
    for terms, sites in placed:
        kind = ("residual", "boundary", "interface").index(terms[0].kind)
        other = sites.owners.max(axis=0) if kind == 2 else 0
        keys.append((kind << 16) + (sites.owners.min(axis=0) << 8) + other)
    sizes = np.bincount(np.concatenate(keys))
    return [(t, replace(s, measure=1 / sizes[key])) for (t, s), key in zip(placed, keys, strict=True)]
