"""Build a `Problem` from its source, refusing what cannot be read as written."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.form import compiled
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.jumps import distinct_cuts, material_cuts, read_cuts
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.problem.data.calendar import calendar_of
from adaptive_dd.problem.data.observations import read_observations
from adaptive_dd.problem.data.table_use import refuse_rough_tables
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.wellposed import refuse_ill_posed
from adaptive_dd.problem.reading.names import Names, read_names
from adaptive_dd.problem.reading.source import Source, parse_document, read_source, to_toml
from adaptive_dd.problem.reading.truths import read_truths
from adaptive_dd.problem.scaling.growth import grown_scales
from adaptive_dd.problem.scaling.scales import choose_scales, read_scales
from adaptive_dd.problem.schema import ProblemFile, validated
from adaptive_dd.problem.statements.conditions import read_conditions
from adaptive_dd.problem.statements.equations import read_equations
from adaptive_dd.problem.statements.formulas import Formulas
from adaptive_dd.problem.statements.outputs import read_outputs
from adaptive_dd.problem.statements.places import sample_of
from adaptive_dd.problem.statements.point_sources import sheets_in, singular_parts, with_singular
from adaptive_dd.problem.statements.regions import place_of
from adaptive_dd.problem.statements.unknowns import Substitution


def load_problem(
    problem: "str | Path | Mapping[str, Any] | Problem", *, stored: bool = False
) -> Problem:
    """Load a TOML file, a built-in name, or a dict with the keys of a problem file.

    A problem that provably lacks one stable solution is refused, unless it is `stored` with a
    result, which must still open.
    """
    is_built = isinstance(problem, Problem)
    source = problem.source if isinstance(problem, Problem) else read_source(problem, stored=stored)
    with located(source.name if is_built or isinstance(problem, Mapping) else str(problem)):
        built = problem if isinstance(problem, Problem) else build_problem(source)
        if not stored:
            refuse_ill_posed(built)
    return built


def with_settings(problem: Problem, table: str, **settings: Any) -> Problem:
    """Return the problem with some settings replaced, in its source too. None changes nothing."""
    settings = {key: value for key, value in settings.items() if value is not None}
    if not settings:
        return problem
    document = parse_document(problem.source.text)
    document[table] = document.get(table, {}) | settings
    return build_problem(replace(problem.source, text=to_toml(document)))


@lru_cache(maxsize=16)
def build_problem(source: Source) -> Problem:
    """Build a problem, well posed or not. This reads no file: all data come from `source`."""
    file = validated(parse_document(source.text))
    names = read_names(file, source)
    domain, guesses = names.domain, {unknown.name: unknown.guess for unknown in names.unknowns}
    at_guess = Substitution(names.unknowns, guesses)
    laws, sources = read_equations(file.equations, names)
    if file.training.loss == "paper" and (names.regions or any(map(sheets_in, laws.residuals))):
        raise InputError("the paper's loss cannot hold regions or `delta`; remove `training.loss`")
    conditions = read_conditions(file.conditions, names, laws)
    outputs = read_outputs(file.outputs, names, laws, conditions.periodic)
    materials = material_cuts(map(at_guess, laws.residuals), domain)
    materials = distinct_cuts([*names.regions.cuts, *materials], domain)
    if file.network.overlap and materials:
        raise InputError(
            "subnets that overlap are smooth across materials; remove `network.overlap`"
        )
    singular_part = singular_parts(sources, names, materials, conditions.periodic, at_guess)
    whole = Formulas(
        laws.residuals, conditions.on_fields, outputs, laws, conditions.between, singular_part
    )
    _refuse_undefined(whole.mapped(at_guess), domain)
    _refuse_idle_unknowns(whole, names, file)
    symbolic = replace(
        whole.mapped(partial(with_singular, singular_part=singular_part)),
        laws=laws,
        between=conditions.between,
    )
    formulas = symbolic.mapped(at_guess)
    with located("[observations]"):
        observations = (
            read_observations(file.observations, names, laws, source) if file.observations else None
        )
    with located("[scales]"):
        chosen = read_scales(file.scales, names.scope)
    with located("[reference]"):
        reference = read_truths(file.reference, names, outputs, source) if file.reference else None
    problem = Problem(
        source=source,
        scope=names.scope,
        domain=domain,
        periodic=conditions.periodic,
        scales=choose_scales(chosen, formulas, observations, domain),
        pinned=(*materials, *_pinned_by_user(file, names)),
        network=file.network,
        training=file.training,
        search=file.search,
        reference=reference,
        symbolic=symbolic,
        tables=names.tables,
        unknowns=names.unknowns,
        values=guesses,
        constraints=conditions.constraints,
        observations=observations,
        notes=(*conditions.notes, *calendar_of(source).notes),
        **vars(formulas),
    )
    return replace(problem, scales=grown_scales(problem))


def _pinned_by_user(file: ProblemFile, names: Names) -> list[Cut]:
    """Return the cuts of `search.pin`, and check the other settings that name coordinates."""
    scope, pinned = names.scope, []
    for text in file.search.pin:
        with located(f"search.pin {quoted(text)}"):
            pinned += read_cuts(text, scope, names.domain)
    for text in (text for cuts in file.search.start for text in cuts):
        with located(f"search.start {quoted(text)}"):
            read_cuts(text, scope, names.domain)
    for name in set(file.search.axes or ()) - set(scope.coordinates):
        hint = suggestion(name, scope.coordinates)
        raise InputError(f"search.axes: {quoted(name)} is no coordinate{hint}")
    return pinned


def _refuse_idle_unknowns(formulas: Formulas, names: Names, file: ProblemFile) -> None:
    if names.unknowns and not file.observations:
        raise InputError(
            f"[unknowns]: `{names.unknowns[0].name}` cannot be inferred without [observations]; "
            "give a file of measurements there, or give it a value under [parameters]"
        )
    used = sp.Tuple(*formulas.residuals, *formulas.singular_part)
    for unknown in names.unknowns:
        if not unknown.appears_in(used):
            raise InputError(
                f"[unknowns]: no equation or condition on a field uses `{unknown.name}`, so the "
                "data say nothing about it"
            )


def _refuse_undefined(formulas: Formulas, domain: Domain) -> None:
    regions = formulas.laws.regions
    for law in (law for own in formulas.laws.laws for law in own):
        with located(f"equation {quoted(law.text)}"):
            refuse_rough_tables(law.residual)
            points = regions.survey_of(law.regions) if regions else domain.spread(10)
            _require_a_value(law.residual, [points], None, domain)
    for condition in formulas.conditions:
        with located(f"condition {quoted(condition.text)}"):
            points, normals = condition.sample(256)
            _require_a_value(condition.residual, condition.sides(points), normals, domain)
    for between in formulas.between:
        with located(f"condition {quoted(between.text)}"):
            points, normals = sample_of(regions.edges[between.regions], 256)
            _require_a_value(between.residual, [points, points], normals, domain)


def _require_a_value(
    residual: sp.Expr, sides: list[Array], normals: Array | None, domain: Domain
) -> None:
    """Refuse a residual that, somewhere, is not a number for any state of the fields."""
    form = compiled(residual)
    if not form.jets:
        raise InputError("it says nothing about a field; is the guess of an unknown zero?")
    points = [domain.to_user(side) for side in sides]
    placed = form.at(points, None if normals is None else domain.normals_to_user(normals))
    states = (0.0, 1e-6, 0.3, -0.3, 2.0, -2.0, 1e3, 1e6)
    spread = 1 + np.arange(len(form.jets))[:, None] / 7
    defined = np.any([np.isfinite(placed.values(state * spread)) for state in states], axis=0)
    if not defined.all():
        place = place_of(sides[0][np.argmin(defined)], domain)
        raise InputError(f"it is not a finite real number at {place}")
