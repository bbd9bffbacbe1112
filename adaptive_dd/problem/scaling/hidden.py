"""Scales for the hidden fields: unknowns by their guesses, and integrals by their integrands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.problem.scaling.scales import Scales, choose_scales
from adaptive_dd.problem.statements.formulas import Formulas
from adaptive_dd.problem.statements.links import Link, Part

_TYPICAL = 0.5
"""The scaled fields at which a term is sized. At zero, a square would have no size."""


def scales_with_hidden(
    chosen: Array, formulas: Formulas, links: Sequence[Link], domain: Domain
) -> Scales:
    """Return what `choose_scales` does. A first solve may still change the hidden fields' sizes."""
    is_given, filled = ~np.isnan(chosen[1]), chosen.copy()
    for field in (k for k in domain.map.arguments if k < len(is_given) and not is_given[k]):
        guess = domain.map.guesses.get(field, 0.0)
        filled[:, field] = guess, abs(guess) or 1.0
    scales = choose_scales(filled, formulas, None, domain)
    for link in (link for link in reversed(links) if link.field is not None):  # Inner ones first.
        filled[:, link.field] = _typical(link, scales, domain)
        scales.offsets[link.field], scales.sizes[link.field] = filled[:, link.field]
    return replace(choose_scales(filled, formulas, None, domain), given=is_given)


def _typical(link: Link, scales: Scales, domain: Domain) -> tuple[float, float]:
    """Return about the value of the term that a link defines, and how far it may range."""
    values, responses = np.array([_of_part(part, scales, domain) for part in link.parts]).T
    is_own = [[jet.field for jet in compiled(p.integrand).jets] == [link.field] for p in link.parts]
    form = compiled(link.residual)
    used = [jet.field for jet in form.jets]
    placed = form.at([domain.to_user(domain.spread(4)[:1])])
    state = np.where(is_own, 0, values)[used, None]
    value = -placed.values(state)[0]
    size = np.abs(placed.slopes(state)[:, 0]) @ np.where(is_own, 0, responses)[used]
    return (float(value), float(size)) if np.isfinite(value + size) and size > 0 else (0.0, 1.0)


def _of_part(part: Part, scales: Scales, domain: Domain) -> tuple[float, float]:
    """Return a part's typical value, and its response to the scaled fields."""
    points, normals, measure = domain.to_user(domain.spread(7)), None, 1.0
    if part.over:
        lengths = 2 * domain.half[[k for k in domain.space if k not in part.over.fixed]]
        measure = float(lengths.prod())
        normals = np.full(points.shape, 0.5)
    elif part.limits:
        low, high = (evaluate(limit, points) for limit in part.limits)
        shares = np.random.default_rng(0).random(len(points))
        points, measure = np.c_[points, low + shares * (high - low)], float(np.mean(high - low))
    sides = [np.column_stack([evaluate(x, points) for x in place]) for place in part.places]
    form = compiled(part.integrand)
    placed, (offsets, factors) = form.at([points, *sides], normals), scales.factors(form.jets)
    state = offsets + _TYPICAL * factors
    with np.errstate(all="ignore"):
        responses = np.abs(placed.slopes(state) * factors).sum(axis=0)
        typical = np.mean(np.fmin(responses, np.quantile(np.nan_to_num(responses), 0.8)))
        return measure * float(np.median(placed.values(state))), abs(measure) * float(typical)
