"""Whether a steady source has somewhere to go, when the boundary gives only fluxes.

For `a laplace(u) + f = 0`, the divergence theorem makes the integral of f cancel that of a du/dn.
A value at one point fixes the free constant, but in two or more dimensions it carries no flux.
"""

from collections.abc import Iterator

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet, axes_in, normal
from adaptive_dd.geometry.patches import Stratum
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.findings import Finding
from adaptive_dd.problem.statements.conditions import Condition

_IMBALANCE = 0.05
"""The share of all that flows in and out by which sampled integrals may fail to cancel."""


def unbalanced_source(problem: Problem) -> Iterator[Finding]:
    domain, d = problem.domain, problem.dimension
    plain = not (problem.pinned or problem.singular or problem.unknowns or problem.periodic)
    if not (plain and problem.linear and len(problem.fields) == 1 and len(domain.space) == d > 1):
        return
    form, value = compiled(problem.equations[0]), Jet(0, (0,) * d)
    coefficient, *others = {form.expression.diff(jet.symbol) for jet in form.jets}
    is_laplacian = set(form.jets) == {value.along(axis, 2) for axis in range(d)}
    fluxes = [c for c in problem.conditions if len(c.fixed) < d]
    if others or not (is_laplacian and coefficient.is_Number and all(map(_gives_flux, fluxes))):
        return
    source = form.at([domain.to_user(domain.spread(14))]).values(np.zeros((d, 1)))
    flows = [source / float(coefficient) * domain.share * np.prod(2 * domain.half) / len(source)]
    for condition in fluxes:
        strata = (stratum for surface in condition.surfaces for stratum in surface.strata())
        flows += (_flow(problem, condition, stratum) for stratum in strata)
    net, gross = np.concatenate(flows).sum(), np.abs(np.concatenate(flows)).sum()
    if abs(net) > _IMBALANCE * gross:
        residuals = [form.expression, *(condition.residual for condition in fluxes)]
        yield Finding(
            f"only fluxes are given on the boundary, and they do not balance the source: "
            f"{abs(net) / gross:.0%} of the flow has nowhere to go, so no steady solution exists. "
            f"Correct a flux, or give `{problem.fields[0]}` on a part of the boundary, since a "
            "value at one point carries no flux",
            # Samples can miss a narrow sink, but constants of one sign leave no room for one.
            proven=abs(net) > (1 - 1e-9) * gross and not any(map(axes_in, residuals)),
        )


def _gives_flux(condition: Condition) -> bool:
    """Tell whether a condition states the normal derivative and nothing else."""
    form = compiled(condition.residual)
    if condition.shift is not None or any(jet.order != 1 for jet in form.jets):
        return False
    axes = [jet.orders.index(1) for jet in form.jets]
    factors = {
        (form.expression.diff(jet.symbol) / normal(axis)).cancel()
        for jet, axis in zip(form.jets, axes, strict=True)
    }
    whole = len(axes) == len(form.jets[0].orders) and len(factors) == 1
    return whole or list(condition.fixed) == axes


def _flow(problem: Problem, condition: Condition, stratum: Stratum) -> Array:
    """Return du/dn times the area that each of some points stands for, in the user's units."""
    domain, form = problem.domain, compiled(condition.residual)
    points, normals = stratum.sample(256, np.random.default_rng(0))
    outward = domain.normals_to_user(normals)
    placed, zero = form.at([domain.to_user(points)], outward), np.zeros((len(form.jets), 1))
    axes = [jet.orders.index(1) for jet in form.jets]
    areas = np.prod(domain.half) * np.linalg.norm(normals / domain.half, axis=1)  # Nanson's formula
    with np.errstate(all="ignore"):
        slopes = -placed.values(zero) / (placed.slopes(zero) * outward.T[axes]).sum(axis=0)
    return slopes * areas * stratum.measure / len(points)
