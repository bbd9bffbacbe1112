"""Count the conditions on each part of the spatial boundary, and on the edges of regions.

An elliptic operator of order m on k fields needs k m / 2 conditions at every point of the boundary.
Nothing is claimed where its leading coefficient vanishes or another is infinite, as on an axis.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.corners import given_field, given_values
from adaptive_dd.problem.posedness.faces import Probes, listed_faces, probes_of
from adaptive_dd.problem.posedness.findings import Coefficients, Finding, extent, listed
from adaptive_dd.problem.posedness.stability import directions_in_space
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.places import NEAR

_POINTS = 256
_SLIVER = 0.01
"""A share of a surface this small may be the rounding of two places that are meant to meet."""
_INWARD = 0.05
_WEAK, _VANISHING = 0.05, 1e-6
"""Below these ratios to its size further in, or to a lower term, a coefficient may be meant as
zero, and is taken for zero."""


def boundary_counts(problem: Problem) -> Iterator[Finding]:
    time, domain = problem.domain.time, problem.domain
    timed = [jet for jet in problem.jets if time is not None and jet.orders[time]]
    spatial = [jet for jet in problem.jets if jet not in timed]
    order = max((jet.order for jet in spatial), default=0)
    mixed = any(jet.order != jet.orders[time or 0] for jet in timed)
    # A wave that is periodic in time may be marched in space.
    sideways = time in problem.periodic and problem.order(axis=time) >= order
    if problem.dimension == 1 or not order or mixed or sideways:
        return
    if (order == 3 and len(problem.fields) > 1) or _has_enough_along_lines(problem, spatial):
        return
    leading = [jet for jet in spatial if jet.order == order]
    if order % 2 == 0 and _changes_type(problem, leading):
        return
    for probes in probes_of(domain):
        yield from _on_faces(problem, leading, probes)
    rng = np.random.default_rng(0)
    for stratum in (stratum for surface in domain.boundary for stratum in surface.strata()):
        points, normals = stratum.sample(_POINTS, rng)
        yield from _on_surface(problem, leading, points, normals)


def _has_enough_along_lines(problem: Problem, spatial: Sequence[Jet]) -> bool:
    """Tell whether some field obeys an ODE along one axis, and that axis has enough conditions.

    Those may then sit anywhere along it, as in a sweep of an initial-value problem.
    """
    axes = {axis for jet in spatial for axis, count in enumerate(jet.orders) if count}
    orders = {jet.field: problem.order(jet.field, min(axes)) for jet in spatial if jet.order}
    time = problem.domain.time
    if len(axes) > 1 or (time is not None and all(problem.order(k, time) for k in orders)):
        return False
    places = (place for condition in problem.conditions for place in condition.places)
    given = sum(2 if place.on_walls else min(axes) in place.fixed for place in places)
    return given >= sum(orders.values())


def _changes_type(problem: Problem, leading: Sequence[Jet]) -> bool:
    """Tell whether the operator in space is hyperbolic somewhere, as in a supersonic flow."""
    coefficients = Coefficients(problem, problem.domain.spread(6))
    symbols = np.nan_to_num([coefficients.symbol(leading, v) for v in directions_in_space(problem)])
    signs = np.sign(
        np.linalg.det(symbols / (np.abs(symbols).max(axis=(0, 3), keepdims=True) + 1e-300)).round(
            12
        )
    )
    return bool(((signs > 0).any(axis=0) & (signs < 0).any(axis=0)).any())


def _covering(
    problem: Problem, points: Array, normals: Array
) -> tuple[dict[Condition, Array], Array]:
    """Return where each condition holds among some points, and which are joined to no others."""
    open_, covering = np.ones(len(points), bool), {}
    for axis in problem.periodic:
        open_ &= np.abs(normals[:, axis] * points[:, axis]) < 1 - NEAR
    for condition in problem.conditions:
        if condition.shift is not None:  # A tie counts for two places together.
            open_ &= ~condition.covers(points, normals)
            open_ &= ~condition.covers(points - condition.shift, -normals)
        elif (covered := condition.covers(points, normals)).any():
            covering[condition] = covered
    return covering, open_


def _lacks(problem: Problem, leading: Sequence[Jet], points: Array, normals: Array) -> Array:
    covering, open_ = _covering(problem, points, normals)
    fewest = conditions_needed(problem, leading, points, normals)[0]
    return open_ & (np.sum([np.zeros(len(points), int), *covering.values()], axis=0) < fewest)


def _too_few(
    problem: Problem, leading: Sequence[Jet], where: str, counts: Array, fewest: Array, proven: bool
) -> Finding:
    given = f"only {counts[0]} condition(s) are" if counts[0] else "no condition is"
    lacks = partial(_lacks, problem, leading)
    return Finding(
        f"{given} given on {where}, where the equations need {fewest[0]}, so there "
        f"{'are' if proven else 'may be'} many solutions; add a value there, or a flux such as "
        f"`{problem.fields[0]}_n = 0`"
        + ". `check --plot` draws the place"
        * (len(problem.domain.space) > 2),
        proven,
        tuple(surface.where(lacks) for surface in problem.domain.boundary),
    )


def _on_faces(problem: Problem, leading: Sequence[Jet], probes: Probes) -> Iterator[Finding]:
    _, points, normals, faces = probes
    if len(points) and not problem.observations:
        fewest, _, certain = conditions_needed(problem, leading, points, normals)
        covering, open_ = _covering(problem, points, normals)
        counts = np.sum([np.zeros(len(points), int), *covering.values()], axis=0)
        lacking = open_ & (counts < fewest)
        if found := np.flatnonzero(2 * np.bincount(faces, lacking) > np.bincount(faces)).tolist():
            lacking &= np.isin(faces, found)
            where = listed_faces(problem.domain, probes, found)
            yield _too_few(
                problem,
                leading,
                where,
                counts[lacking],
                fewest[lacking],
                bool(certain[lacking].mean() > 0.5),
            )


def _on_surface(
    problem: Problem, leading: Sequence[Jet], points: Array, normals: Array
) -> Iterator[Finding]:
    fewest, most, certain = conditions_needed(problem, leading, points, normals)
    covering, open_ = _covering(problem, points, normals)
    counts = np.sum([np.zeros(len(points), int), *covering.values()], axis=0)
    lacking = open_ & (counts < fewest)
    if lacking.mean() > _SLIVER and not problem.observations:
        where, proven = (
            _named(problem, points[lacking], normals[lacking]),
            (lacking & certain).mean() > _SLIVER,
        )
        yield _too_few(problem, leading, where, counts[lacking], fewest[lacking], bool(proven))
    if len(problem.fields) == 1 and not problem.unknowns:
        kinds = _distinct_kinds(problem, covering, points, normals)
        surplus = open_ & certain & (kinds > most)
        if surplus.mean() > _SLIVER:
            k = int(np.argmax(surplus))
            yield Finding(
                f"{listed([c for c, covered in covering.items() if covered[k]])} all hold on "
                f"{_named(problem, points[surplus], normals[surplus])}, where the equation takes "
                f"only {most[k]} condition(s); remove one, or narrow its place",
                proven=True,
            )


def conditions_needed(
    problem: Problem, leading: Sequence[Jet], points: Array, normals: Array
) -> tuple[Array, Array, Array]:
    """Return the fewest and the most conditions that each point takes, and where that is sure."""
    order, inside = leading[0].order, points - 10 * NUDGE * normals
    here, further = Coefficients(problem, inside), Coefficients(problem, points - _INWARD * normals)
    across = np.nan_to_num(here.symbol(leading, normals), posinf=0, neginf=0)
    strength = np.abs(across).max(axis=2)
    time = problem.domain.time
    lower = [
        j for j in problem.jets if 0 < j.order < order and (time is None or not j.orders[time])
    ]
    with np.errstate(all="ignore"):
        inward = strength / np.abs(further.symbol(leading, normals)).max(axis=2)
        weakness = np.fmin(inward, strength / here.size(lower))
        weakness = np.where(strength > 1e-9 * here.size(leading), np.nan_to_num(weakness, nan=1), 0)
        across = np.where(weakness[..., None] > _VANISHING, across / strength[..., None], 0)
        across = np.nan_to_num(across / np.abs(across).max(axis=1, keepdims=True))
    rank, exists = np.linalg.matrix_rank(across, tol=1e-9), problem.exists(inside).sum(axis=1)
    certain = (rank == exists) & ((weakness > _WEAK).sum(axis=1) == exists)
    # A coefficient that depends on the solution may vanish there, as in a porous medium.
    certain &= not here.varying.intersection(leading)
    if order > 1:
        return rank * (order // 2), rank * ((order + 1) // 2), certain
    # Transport needs a value for each wave that flows in. One that flows out is often given its
    # exact value, which does no harm.
    inflow = _incoming_waves(problem, here, leading, normals)
    return inflow, exists + 2, inflow > 0


def _incoming_waves(
    problem: Problem, here: Coefficients, leading: Sequence[Jet], normals: Array
) -> Array:
    """Count the characteristics that enter at each point, where their speeds are known."""
    counts = np.zeros(len(normals), int)
    rates = [jet for jet in problem.jets if jet.order and jet not in leading]
    if problem.evolution is None or problem.order() > 1 or here.varying & {*leading, *rates}:
        return counts
    mass = here.symbol(rates, np.full(problem.dimension, -problem.evolution[1]))
    along = [here.symbol(leading, way) for way in (normals, *np.eye(problem.dimension))]
    usable = np.isfinite(np.sum([mass, *along], axis=(0, 2, 3)))
    usable[usable] = np.linalg.det(mass[usable]) != 0
    if usable.any():
        speeds = np.linalg.eigvals(np.linalg.solve(mass[usable], np.array(along)[:, usable])).real
        # A speed that vanishes on the boundary is read a step inside it, and is not quite zero.
        counts[usable] = (speeds[0] < -1e-4 * max(np.abs(speeds).max(), 1)).sum(axis=1)
    return counts


def _distinct_kinds(
    problem: Problem, covering: dict[Condition, Array], points: Array, normals: Array
) -> Array:
    """Count the conditions at each point that differ in their normal order, or in a value."""
    domain, orders = problem.domain, np.zeros((6, len(points)), bool)
    where, outward = [domain.to_user(points)], domain.normals_to_user(normals)
    values = np.full(len(points), np.nan)
    for condition, covered in covering.items():
        form = compiled(condition.residual)
        offsets, factors = problem.scales.factors(form.jets)
        slopes = np.nan_to_num(form.at(where, outward).slopes(offsets + 0.3 * factors) * factors)
        across = np.zeros((5, len(points)))
        for jet, slope in zip(form.jets, slopes, strict=True):
            across[jet.order] += slope * np.prod(normals**jet.orders, axis=1)
        present = np.abs(across) > 1e-9 * np.abs(slopes).max(axis=0)
        highest = 4 - np.argmax(present[::-1], axis=0)
        orders[highest, np.arange(len(points))] |= covered & present.any(axis=0)
        if given_field(condition) is not None:
            stated = np.where(covered, given_values(problem, condition, points), np.nan)
            orders[5] |= np.abs(stated - values) > 1e-3
            values = np.where(covered, stated, values)
    return orders.sum(axis=0)


def _named(problem: Problem, points: Array, normals: Array) -> str:
    domain, place = problem.domain, extent(points, problem)
    for name in reversed(domain.surface_names):
        if domain.on_surface(name, points, normals).all():
            return f"the boundary of `{name}`" + f" ({place})" * bool(place)
    return "the boundary" + f" at {place}" * bool(place)


def needed_on_edge(problem: Problem, edge: tuple[int, int]) -> tuple[float, list[int]]:
    """Return how many conditions an edge needs, and the fields that have no default there."""
    replaced = {f for b in problem.between if set(b.regions) == set(edge) for f in b.fields}
    presence = problem.laws.presence[list(edge)]
    fields = [
        f for f, has in enumerate(presence.T) if has.any() and (f in replaced or not has.all())
    ]
    axes = problem.domain.space if problem.dimension > 1 else None
    orders = [problem.laws.order(field, region, axes) for field in fields for region in edge]
    return sum(n / 2 if problem.dimension == 1 else n // 2 for n in orders), fields


def edge_counts(problem: Problem) -> Iterator[Finding]:
    """Count the conditions between each two regions."""
    names = problem.regions.names
    for edge in (edge for edge in problem.regions.edges if edge[0] < edge[1]):
        needed, fields = needed_on_edge(problem, edge)
        given = sum(set(between.regions) == set(edge) for between in problem.between)
        if given >= int(needed) or problem.observations:
            continue
        where = f"between {names[edge[0]]} and {names[edge[1]]}"
        name = problem.fields[fields[0]]
        shared = all(problem.laws.law(fields[0], region) for region in edge)
        yield Finding(
            f"there are too few conditions {where}: {given}, where "
            f"{', '.join(f'`{problem.fields[field]}`' for field in fields)} need(s) {int(needed)}"
            + (
                f". One condition replaces all of a field's continuity there, so also state the "
                f"rest, such as `jump({name}) = 0 {where}` or the jump of its flux"
                if shared
                else f"; add one such as `{name} = 0 {where}`"
            ),
            proven=problem.dimension > 1,  # In one coordinate, only the total is binding.
        )
