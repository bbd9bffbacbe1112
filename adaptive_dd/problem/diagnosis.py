"""What was understood of a problem, what looks wrong in it, and whether the theorem covers it."""

from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, rms
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.printing import show
from adaptive_dd.expressions.symbols import coordinate, expanded, jets_in
from adaptive_dd.geometry.jumps import cuts_at_jumps, material_cuts
from adaptive_dd.problem.conditions import Condition
from adaptive_dd.problem.corners import contradictions, given_field
from adaptive_dd.problem.model import Problem

REFERENCE_TOLERANCE = 1e-6
"""The largest scaled residual of a reference formula: room for constants typed to eight digits."""


def broken_assumptions(problem: Problem) -> list[str]:
    """Return the ways in which the problem falls outside Theorem 3.2."""
    checks = {
        "it is nonlinear": not problem.linear,
        "it is a system": len(problem.fields) > 1,
        f"it has order {problem.order()}": problem.order() > 2,
        "its coefficients jump": bool(_jumping_coefficients(problem)),
        "its coefficients are unbounded": _has_singular_coefficient(problem),
        "its domain is not a box": bool(problem.domain.shapes),
        "not all of its conditions give values": bool(problem.periodic)
        or any(given_field(condition) is None for condition in problem.conditions),
    }
    return [reason for reason, broken in checks.items() if broken]


def _jumping_coefficients(problem: Problem) -> list[int]:
    """Return the order of each derivative whose coefficient jumps."""
    return [
        jet.order
        for equation in map(expanded, problem.equations)
        for jet in jets_in(equation)
        if cuts_at_jumps(equation.diff(jet.symbol), problem.domain)
    ]


def _has_singular_coefficient(problem: Problem) -> bool:
    points = problem.domain.spread(6)
    faces = np.eye(problem.dimension, dtype=bool)
    rim = np.vstack([np.where(axis, end, points) for axis in faces for end in (-1.0, 1.0)])
    rim = problem.domain.to_user(rim[problem.domain.contains(rim)])
    return any(
        not np.isfinite(problem.scales.coefficients(form, form.at([rim]))).all()
        for form in map(compiled, problem.equations)
    )


def reference_residuals(problem: Problem) -> dict[str, float]:
    """Return the scaled residual of the reference formulas in all that they can be put into."""
    formulas, domain = problem.reference.formulas if problem.reference else {}, problem.domain
    tests: list[tuple[str, sp.Expr, list[Array], Array | None]] = [
        (f"equation {k}", equation, [domain.spread(10)], None)
        for k, equation in enumerate(problem.equations, 1)
    ]
    for condition in problem.conditions:
        points, normals = condition.sample(256)
        name = f"condition `{condition.text}`"
        tests.append(
            (name, condition.residual, condition.sides(points), domain.normals_to_user(normals))
        )
    found = {}
    for name, residual, sides, outward in tests:
        form = compiled(residual)
        if all(jet.field in formulas for jet in form.jets):
            sides = [domain.to_user(side) for side in sides]
            jets = []
            for jet in form.jets:
                steps = [coordinate(k) for k, n in enumerate(jet.orders) for _ in range(n)]
                derivative = formulas[jet.field]
                for step in steps:
                    derivative = derivative.diff(step)
                jets.append(compiled(derivative).at([sides[jet.side]]).values())
            placed = form.at(sides, outward)
            with np.errstate(all="ignore"):
                scaled = placed.values(jets) / problem.scales.response(form, placed)
            found[name] = rms(scaled[np.isfinite(scaled)])
    return found


def warnings_about(problem: Problem) -> list[str]:
    """Return what is probably not what the author meant."""
    warnings = list(problem.reference.warnings) if problem.reference else []
    warnings += [
        f"the reference does not satisfy {name} (scaled residual {size:.1e})"
        for name, size in reference_residuals(problem).items()
        if size > REFERENCE_TOLERANCE
    ]
    jumping = _jumping_coefficients(problem)
    if max(jumping, default=0) >= 2 and not material_cuts(problem.equations, problem.domain):
        warnings.append(
            "a piecewise coefficient multiplies a second derivative, so the slope is continuous "
            "and the flux is not; for two materials write div(k*grad(u)), not k*laplace(u)"
        )
    for clash in contradictions(problem):
        point = zip(problem.coordinates, problem.domain.to_user(clash.point), strict=True)
        warnings.append(
            f"the conditions `{clash.first.text}` and `{clash.second.text}` contradict each other "
            f"at the corner {', '.join(f'{name} = {x:.4g}' for name, x in point)}"
        )
    if not problem.conditions and not problem.periodic:
        warnings.append("there are no conditions, so the solution is probably not unique")
    return warnings


def warnings_for_study(problem: Problem) -> list[str]:
    """Return those warnings, and one if the theorem is used outside its assumptions."""
    broken = ", ".join(broken_assumptions(problem))
    outside = (
        f"Theorem 3.2 is used outside its assumptions ({broken}), so its figure is only a guide"
    )
    return [*warnings_about(problem), *([outside] if broken else [])]


def _selection(condition: Condition, problem: Problem) -> dict[str, Any]:
    points = problem.domain.to_user(condition.sample(1000)[0])
    spans = zip(problem.coordinates, points.min(axis=0), points.max(axis=0), strict=True)
    return {
        "text": condition.text,
        "residual": show(condition.residual, problem.scope, 6),
        "points": len(points),
        "extent": {name: [float(low), float(high)] for name, low, high in spans},
    }


def diagnose(problem: Problem) -> dict[str, Any]:
    """Return the findings of `check`, as JSON."""
    domain, scales, reference = problem.domain, problem.scales, problem.reference
    broken = broken_assumptions(problem)
    return {
        "problem": problem.name,
        "dimension": problem.dimension,
        "linear": problem.linear,
        "order": problem.order(),
        "equations": [f"{show(equation, problem.scope, 6)} = 0" for equation in problem.equations],
        "coordinates": {
            name: [float(low), float(high)]
            for name, low, high in zip(domain.names, domain.lower, domain.upper, strict=True)
        },
        "time": None if domain.time is None else domain.names[domain.time],
        "periodic": [domain.names[axis] for axis in problem.periodic],
        "fields": {
            name: {"offset": float(offset) + 0.0, "size": float(size)}
            for name, offset, size in zip(problem.fields, scales.offsets, scales.sizes, strict=True)
        },
        "conditions": [_selection(condition, problem) for condition in problem.conditions],
        "assumptions": {"hold": not broken, "broken": broken},
        "reference": reference
        and {
            "fields": [problem.fields[field] for field in reference.fields],
            "points": len(reference.samples[0]),
            "residuals": reference_residuals(problem),
        },
        "warnings": warnings_about(problem),
    }
