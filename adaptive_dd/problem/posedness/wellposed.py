"""Whether a problem has one stable solution, as far as counting and the equations' type can tell.

A fault is proven, and the problem is refused. A suspicion only gets a warning. What
shows only in the numbers, such as a resonance, is left to the error estimate.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import Positive, expanded, jets_in
from adaptive_dd.geometry.domain import Surface
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.balance import unbalanced_source
from adaptive_dd.problem.posedness.boundary import boundary_counts, edge_counts
from adaptive_dd.problem.posedness.findings import Finding
from adaptive_dd.problem.posedness.hidden import frozen, undetermined
from adaptive_dd.problem.posedness.ordinary import ordinary_counts
from adaptive_dd.problem.posedness.stability import unstable_evolution
from adaptive_dd.problem.posedness.start import starting_values
from adaptive_dd.problem.statements.places import narrowed


def faults(problem: Problem) -> list[str]:
    """Return the proven reasons for which the problem lacks one stable solution."""
    return [finding.text for finding in _findings(problem) if finding.proven]


def suspicions(problem: Problem) -> list[str]:
    """Return the reasons to suspect that it does, or that it is not what its author meant."""
    return [finding.text for finding in _findings(problem) if not finding.proven]


def bare_surfaces(problem: Problem) -> list[Surface]:
    """Return the parts of the boundary that lack a condition."""
    return narrowed(
        next((found.bare for found in _findings(problem) if found.bare), ()),
        lambda x, n: np.ones(len(x), bool),
    )


def refuse_ill_posed(problem: Problem) -> None:
    for fault in faults(problem):
        raise InputError(fault)


@lru_cache(maxsize=16)
def _findings(problem: Problem) -> list[Finding]:
    if problem.spectrum:
        return _findings(problem.spectrum.pencil)
    if problem.hidden or problem.links:
        return _with_hidden(problem)
    counts = (starting_values, edge_counts, ordinary_counts, boundary_counts)
    found = [finding for check in (unstable_evolution, *counts) for finding in check(problem)]
    if not any(finding.proven for finding in found):
        found += [*unbalanced_source(problem), *_free_constants(problem)]
    return list(dict.fromkeys([*found, *_stray_shapes(problem)]))


def _with_hidden(problem: Problem) -> list[Finding]:
    """A link may stand for a condition that seems to be missing, or make room for one more."""
    rest = frozen(problem)
    found = list(undetermined(problem, rest))
    if rest:
        found += [*unstable_evolution(rest), *starting_values(rest)]
    if rest and all(link.field is not None for link in problem.links):
        counted = (
            f for check in (edge_counts, ordinary_counts, boundary_counts) for f in check(rest)
        )
        found += [replace(f, proven=f.proven and not problem.links) for f in counted]
    return list(dict.fromkeys([*found, *_free_constants(problem), *_stray_shapes(problem)]))


def _free_constants(problem: Problem) -> Iterator[Finding]:
    """Find the fields to which any constant may be added without changing a residual."""
    residuals = [expanded(residual) for residual in problem.symbolic.residuals]
    residuals += [part.integrand for link in problem.links for part in link.parts]
    for field, name in enumerate(problem.shown):
        if problem.observations and problem.observations.counts[field]:
            continue
        if all(_ignores_constant(residual, field) for residual in residuals):
            point = ", ".join(f"{x:.4g}" for x in _a_point(problem))
            yield Finding(
                f"only derivatives of `{name}` are fixed, so any constant may be added to it; give "
                f"its value on a part of the boundary, or at a point, as in `{name} = 0 at "
                f"({point})`",
                # The other fields of a system, such as a flow's velocity, are still of use.
                proven=len(problem.shown) == 1,
            )


def _ignores_constant(residual: sp.Expr, field: int) -> bool:
    values = [jet.symbol for jet in jets_in(residual) if jet.field == field and not jet.order]
    return bool(sp.Add(*(residual.diff(value) for value in values)) == 0) and not any(
        test.has(*values) for test in residual.atoms(Positive) if values
    )


def _a_point(problem: Problem) -> Array:
    domain = problem.domain
    points = np.vstack([np.zeros(domain.dimension), domain.spread(4)])
    return positions_of(points[domain.contains(points)], domain)[0][list(domain.space or (0,))]


def _stray_shapes(problem: Problem) -> Iterator[Finding]:
    domain, rng = problem.domain, np.random.default_rng(0)
    for name, shape in domain.shapes.items():
        patches = shape.patches(domain.dimension)
        surface = (patch.locate(rng.random((1024, patch.dimension)))[0] for patch in patches)
        touches = any(domain.is_near(points).any() for points in surface)
        if not touches and not shape.contains(domain.spread(10)).any():
            yield Finding(
                f"the shape `{name}` touches no part of the domain, so it changes nothing; check "
                "its position and its units",
                proven=False,
            )
