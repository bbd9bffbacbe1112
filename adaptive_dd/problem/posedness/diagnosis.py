"""What was understood of a problem, what looks wrong in it, and whether the theorem covers it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, rms
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.printing import show
from adaptive_dd.expressions.symbols import coordinate, expanded, jets_in
from adaptive_dd.geometry.domain import Surface
from adaptive_dd.geometry.jumps import cuts_at_jumps, material_cuts
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.positions import place_text, positions_of
from adaptive_dd.problem.data.table_use import uncovered_tables
from adaptive_dd.problem.idle_settings import idle_settings
from adaptive_dd.problem.model import Problem, Spectrum
from adaptive_dd.problem.posedness.corners import contradictions, given_field
from adaptive_dd.problem.posedness.wellposed import refuse_ill_posed, suspicions
from adaptive_dd.problem.reading.source import parse_document
from adaptive_dd.problem.statements.places import sample_of
from adaptive_dd.problem.statements.point_sources import with_singular

REFERENCE_TOLERANCE = 1e-6
"""The largest scaled residual of a reference formula: room for constants typed to eight digits."""

_AT_A_SOURCE = "singular part of `{}` at a point source"


def broken_assumptions(problem: Problem) -> list[str]:
    """Return the ways in which the problem falls outside Theorem 3.2."""
    checks = {
        "it is nonlinear": not problem.linear,
        "it is a system": len(problem.shown) > 1 and not problem.spectrum,
        "it has eigenvalues": bool(problem.spectrum),
        "it is not local": bool(problem.links),
        "it has unknowns": bool(problem.determined),
        "its ranges are endless or vary": bool(problem.domain.map),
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


def _fluxes_are_stated(problem: Problem) -> bool:
    """Tell whether the file says what is continuous where its coefficients jump."""
    by_region = bool(problem.between) or any(len(laws) > 1 for laws in problem.laws.laws)
    partial = not problem.laws.presence.all()
    return by_region or partial or bool(material_cuts(problem.equations, problem.domain))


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
    reference, domain = problem.reference, problem.domain
    truths = {**reference.values, **reference.functions} if reference else {}
    if reference is None or not problem.values.keys() <= truths.keys() or domain.map.is_unknown:
        return {}
    if spectrum := problem.spectrum:
        truths = {name: x * abs(x) ** (spectrum.power - 1) for name, x in truths.items()}
    problem = problem.with_unknowns({name: truths[name] for name in problem.values})
    formulas = {
        k: domain.map.pulled(each) - problem.singular_part[k]
        for k, each in reference.formulas.items()
    }
    tests: list[tuple[str, sp.Expr, list[Array], Array | None]] = [
        (f"equation {k}", equation, [domain.spread(10)], None)
        for k, equation in enumerate(problem.equations, 1)
    ]
    for condition in problem.conditions:
        points, normals = condition.sample(256)
        if problem.regions:  # A formula in pieces is read from the domain's side of the boundary.
            points = points - NUDGE * normals
        name = f"condition `{condition.text}`"
        tests.append(
            (name, condition.residual, condition.sides(points), domain.normals_to_user(normals))
        )
    for between in problem.between:
        points, normals = sample_of(problem.regions.edges[between.regions], 256)
        residual = with_singular(between.residual, problem.singular_part)
        sides = [points - NUDGE * normals, points + NUDGE * normals]
        name = f"condition `{between.text}`"
        tests.append((name, residual, sides, domain.normals_to_user(normals)))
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
    if observed := problem.observations:
        warnings += observed.warnings
        unstated = np.compress(np.isnan(observed.noise) & (observed.counts > 0), problem.fields)
        if len(unstated):
            warnings.append(
                f"no `noise` is given for {', '.join(unstated)}, so it is estimated from the misfit"
            )
    warnings += dict.fromkeys(note for table in problem.tables.values() for note in table.notes)
    warnings += [*problem.domain.notes, *uncovered_tables(problem)]
    warnings += [
        f"the reference does not satisfy {name} (scaled residual {size:.1e})"
        for name, size in reference_residuals(problem).items()
        if size > REFERENCE_TOLERANCE
    ]
    jumping = _jumping_coefficients(problem)
    if max(jumping, default=0) >= 2 and not _fluxes_are_stated(problem):
        warnings.append(
            "a piecewise coefficient multiplies a second derivative, so the slope is continuous "
            "and the flux is not; for two materials write div(k*grad(u)), not k*laplace(u)"
        )
    for clash in contradictions(problem) if not problem.spectrum else ():
        warnings.append(
            f"the conditions `{clash.first.text}` and `{clash.second.text}` contradict each other "
            f"at the corner {place_text(clash.point, problem.domain)}"
        )
    if _periodic_time_is_assumed(problem):
        warnings.append(
            "`t` is periodic, and is still taken for time: `laplace`, `grad` and `boundary` leave "
            'it out. Set time = "t" to confirm that; otherwise name the coordinate along which '
            'the solution evolves, or set time = ""'
        )
    return [*warnings, *suspicions(problem), *idle_settings(problem)]


def _periodic_time_is_assumed(problem: Problem) -> bool:
    is_periodic = problem.domain.time in problem.periodic and problem.dimension > 1
    return is_periodic and "time" not in parse_document(problem.source.text)


def warnings_for_study(problem: Problem) -> list[str]:
    """Return the warnings that go with every result of this problem."""
    return warnings_about(problem)


def _equations(problem: Problem) -> list[str]:
    lines, regions = [], problem.regions
    for law in (law for laws in problem.symbolic.laws.laws for law in laws):
        where = " in " + ", ".join(regions.names[region] for region in law.regions)
        where *= len(law.regions) < len(regions)
        shown = f"{show(law.residual, problem.scope, 6)} = 0{where}"
        lines.append(law.text if problem.domain.map else shown)
    return lines


def _notes(problem: Problem) -> list[str]:
    """Return how the file was read, where it could have been read otherwise."""
    notes, names = list(problem.notes), problem.regions.names
    if problem.dimension > 1 and problem.evolution and problem.evolution[1] == 1:
        time = problem.coordinates[problem.evolution[0]]
        notes.append(f"the conditions are at the end of {time}, so the solution runs backward")
    notes += _notes_on_hidden(problem)
    for field, name in enumerate(problem.shown):
        if problem.singular_part[field] != 0:
            part = "growth of `{}` toward infinity" if problem.domain.map else _AT_A_SOURCE
            notes.append(f"the {part.format(name)} is taken out exactly")
        home = [names[region] for law in problem.laws.laws[field] for region in law.regions]
        if len(home) < len(names):
            notes.append(f"`{name}` exists only in {', '.join(home)}")
    return notes


def _notes_on_hidden(problem: Problem) -> list[str]:
    names, notes = problem.coordinates, []
    for link in problem.links:
        varying = ", ".join(names[axis] for axis in link.axes)
        if link.field is None:
            notes.append(f"`{link.text}` holds " + (f"for each {varying}" if varying else "once"))
        else:
            what = (
                "an integral" if any(p.over or p.limits for p in link.parts) else "read elsewhere"
            )
            value = f"a function of {varying}" if varying else "one number"
            notes.append(f"`{link.text}` is {what}, and is {value}")
    return notes + [f"the conditions determine `{each.name}`" for each in problem.determined]


def _range(problem: Problem, axis: int) -> list[float | str]:
    """Return the ends of a range: numbers, or else formulas or `inf` as text."""
    domain, stretch = problem.domain, problem.domain.map.stretches.get(axis)
    if stretch is None:
        return [float(domain.lower[axis]), float(domain.upper[axis])]
    return [float(end) if end.is_Number else show(end, problem.scope, 6) for end in stretch.ends]


def _conditions(problem: Problem) -> list[dict[str, Any]]:
    formulas, edges = problem.symbolic, problem.regions.edges
    placed = (*formulas.conditions, *(each for each in problem.constraints if each.surfaces))
    return [
        *(_selection(each.text, each.residual, each.surfaces, problem) for each in placed),
        *(_selection(b.text, b.residual, edges[b.regions], problem) for b in formulas.between),
    ]


def _selection(
    text: str, residual: sp.Expr, surfaces: Sequence[Surface], problem: Problem
) -> dict[str, Any]:
    domain, unit = problem.domain, sample_of(surfaces, 1000)[0]
    points, extent = positions_of(unit, domain), {}
    for axis, name in enumerate(domain.names):
        ends: list[float | str] = [float(points[:, axis].min()), float(points[:, axis].max())]
        extent[name] = ends
        for k, x in enumerate((unit[:, axis].min(), unit[:, axis].max())):
            if axis in domain.map.stretches and abs(x) > 0.99:
                ends[k] = _range(problem, axis)[int(x > 0)]
    return {
        "text": text,
        "residual": text if domain.map else show(residual, problem.scope, 6),
        "points": len(points),
        "extent": extent,
    }


def _wanted(spectrum: Spectrum) -> dict[str, Any]:
    near = None if spectrum.near is None else spectrum.root(spectrum.near)
    return {"count": spectrum.count, "near": near}


def diagnose(problem: Problem) -> dict[str, Any]:
    """Return the findings of `check`, as JSON, or refuse a problem that is not well posed."""
    refuse_ill_posed(problem)
    whole, spectrum, broken = problem, problem.spectrum, broken_assumptions(problem)
    problem = spectrum.pencil if spectrum else problem
    domain, scales, reference = problem.domain, problem.scales, whole.reference
    observations, unknowns = problem.observations, (*problem.unknowns, *problem.determined)
    return {
        "problem": problem.name,
        "dimension": problem.dimension,
        "linear": problem.linear,
        "order": problem.order(),
        "equations": _equations(problem),
        "coordinates": {name: _range(problem, axis) for axis, name in enumerate(domain.names)},
        "sweep": [domain.names[axis] for axis in domain.sweep],
        "eigenvalues": {spectrum.name: _wanted(spectrum)} if spectrum else {},
        "time": None if domain.time is None else domain.names[domain.time],
        "periodic": [domain.names[axis] for axis in problem.periodic],
        "fields": {
            name: {"offset": float(offset) + 0.0, "size": float(size)}
            for name, offset, size in zip(problem.shown, scales.offsets, scales.sizes, strict=False)
        },
        "conditions": _conditions(problem),
        "regions": list(problem.regions.names),
        "outputs": {
            output.name: output.text
            for output in whole.outputs
            if output.name not in problem.fields
        },
        "unknowns": {
            u.name: {"guess": u.guess, "of": list(u.of)} for u in unknowns if not spectrum
        },
        "observations": observations
        and dict(zip(problem.fields, observations.counts.tolist(), strict=True)),
        "notes": _notes(problem),
        "assumptions": {"hold": not broken, "broken": broken},
        "reference": reference
        and {
            "fields": [whole.fields[field] for field in reference.fields],
            "points": len(reference.samples[0]),
            "residuals": reference_residuals(whole),
        },
        "warnings": warnings_about(whole),
    }
