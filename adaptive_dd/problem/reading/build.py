"""Build a `Problem` from its source, refusing what cannot be read as written."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet, jets_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.jumps import distinct_cuts, material_cuts, read_cuts
from adaptive_dd.geometry.regions import Cut, Plane
from adaptive_dd.problem.data.calendar import calendar_of
from adaptive_dd.problem.data.observations import read_observations
from adaptive_dd.problem.data.table_use import refuse_rough_tables
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.wellposed import refuse_ill_posed
from adaptive_dd.problem.reading.eigenvalues import refuse_bad_company, with_modes
from adaptive_dd.problem.reading.extent import with_extent
from adaptive_dd.problem.reading.names import Names, read_names
from adaptive_dd.problem.reading.source import Source, parse_document, read_source, to_toml
from adaptive_dd.problem.reading.truths import read_truths
from adaptive_dd.problem.scaling.growth import grown_scales
from adaptive_dd.problem.scaling.hidden import scales_with_hidden
from adaptive_dd.problem.scaling.scales import choose_scales, read_scales
from adaptive_dd.problem.schema import MAX_FIELDS, ProblemFile, subnet_kind, validated
from adaptive_dd.problem.statements.conditions import read_conditions
from adaptive_dd.problem.statements.equations import Equations, read_equations
from adaptive_dd.problem.statements.far_field import split_far_field
from adaptive_dd.problem.statements.formulas import Formulas
from adaptive_dd.problem.statements.links import Link, read_links
from adaptive_dd.problem.statements.outputs import outputs_reader
from adaptive_dd.problem.statements.places import sample_of, unit_position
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
    file = validated(with_extent(parse_document(source.text), source))
    refuse_bad_company(file)
    names = read_names(file, source)
    problem, names = _problem(file, names, source)
    if file.eigenvalues:
        problem, names = with_modes(problem, file, names)
    _refuse_for_the_kind(problem)
    with located("[reference]"):
        reference = read_truths(file.reference, names, problem, source) if file.reference else None
    return replace(problem, reference=reference, notes=(*problem.notes, *calendar_of(source).notes))


def _problem(file: ProblemFile, names: Names, source: Source) -> tuple[Problem, Names]:
    """Return the problem without its reference, and the names with all the hidden fields."""
    domain, guesses = names.domain, {unknown.name: unknown.guess for unknown in names.unknowns}
    at_guess = Substitution(names.unknowns, guesses)
    laws, sources = read_equations(file.equations, names)
    if file.training.loss == "paper" and (names.regions or any(map(sheets_in, laws.residuals))):
        raise InputError("the paper's loss cannot hold regions or `delta`; remove `training.loss`")
    conditions = read_conditions(file.conditions, names, laws)
    outputs_at = outputs_reader(
        {} if file.eigenvalues else file.outputs, names, laws, conditions.periodic
    )
    outputs = outputs_at({})
    links = read_links(conditions.placeless, names, laws, conditions.periodic)
    far_field = split_far_field(conditions.on_fields, laws, names)
    names, laws = _with_hidden(names, laws, links, file)
    materials = material_cuts(map(at_guess, laws.residuals), domain)
    materials = distinct_cuts([*names.regions.cuts, *_joints(domain), *materials], domain)
    if file.network.overlap and materials:
        raise InputError(
            "subnets that overlap are smooth across materials; remove `network.overlap`"
        )
    singular_part = singular_parts(sources, names, materials, conditions.periodic, at_guess)
    singular_part = tuple(map(domain.map.pulled, far_field.growth)) if domain.map else singular_part
    equations = (*laws.residuals, *_constancy(names, links))
    whole = Formulas(equations, far_field.near, outputs, laws, conditions.between, singular_part)
    _refuse_undefined(whole.mapped(at_guess), domain)
    _refuse_idle_unknowns(replace(whole, equations=laws.residuals), links, names, file)
    symbolic = replace(
        whole.mapped(partial(with_singular, singular_part=singular_part)),
        laws=laws,
        between=conditions.between,
    )
    symbolic = replace(symbolic, conditions=(*symbolic.conditions, *far_field.far))
    if any(far_field.growth) and not any(map(sheets_in, laws.residuals)):
        regular = laws.less(far_field.growth).residuals
        symbolic = replace(symbolic, equations=(*regular, *equations[len(regular) :]))
    links = tuple(
        link.mapped(partial(with_singular, singular_part=singular_part)) for link in links
    )
    formulas = symbolic.mapped(at_guess)
    with located("[observations]"):
        observations = (
            read_observations(file.observations, names, laws, source) if file.observations else None
        )
    with located("[scales]"):
        chosen = read_scales(file.scales, names.scope)
    if laws.hidden:
        scales = scales_with_hidden(chosen, formulas, links, domain)
    else:
        scales = choose_scales(chosen, formulas, observations, domain)
    problem = Problem(
        source=source,
        scope=names.scope,
        domain=domain,
        periodic=conditions.periodic,
        scales=scales,
        pinned=(*materials, *_pinned_by_user(file, names)),
        network=file.network,
        training=file.training,
        search=file.search,
        symbolic=symbolic,
        tables=names.tables,
        unknowns=names.unknowns,
        values=guesses,
        constraints=conditions.constraints,
        observations=observations,
        notes=conditions.notes,
        determined=names.determined,
        links=links,
        outputs_at=outputs_at if domain.sweep else None,
        **vars(formulas),
    )
    return replace(problem, scales=grown_scales(problem)), names


def _with_hidden(
    names: Names, laws: Equations, links: Sequence[Link], file: ProblemFile
) -> tuple[Names, Equations]:
    """Add the terms that are not local to the fields, each under its own text."""
    fields = (*names.scope.fields, *(term.text for term in names.terms.solved_for))
    if len(fields) > MAX_FIELDS:
        raise InputError(
            f"there is a limit of {MAX_FIELDS} fields, among which count the unknowns that "
            "conditions determine, the integrals, and the fields at other places"
        )
    if links and file.observations:
        raise InputError(
            f"{quoted(links[0].text)} is not local, which a fit to [observations] needs; declare a "
            "field whose derivative is the integrand, such as w_x = u, or state the measured "
            "values as conditions"
        )
    scope = replace(names.scope, fields=fields)
    return replace(names, scope=scope), replace(laws, hidden=len(fields) - len(scope.shown))


def _constancy(names: Names, links: Sequence[Link]) -> list[sp.Expr]:
    """Return the equations that keep hidden fields constant. A link that varies in space holds at
    every point, so its field needs none."""
    domain, d = names.domain, names.domain.dimension
    everywhere = {link.field for link in links if link.is_everywhere(domain)}
    return [
        Jet(field, (0,) * d).along(axis).symbol
        for field in range(len(names.scope.shown), len(names.scope.fields))
        for axis in range(d)
        if field not in everywhere and axis not in domain.map.arguments[field]
    ]


def _joints(domain: Domain) -> list[Cut]:
    return [
        Plane.across(axis, unit_position(axis, joint, domain), domain.dimension)
        for axis, stretch in domain.map.stretches.items()
        for joint in stretch.joints
    ]


def _refuse_for_the_kind(problem: Problem) -> None:
    is_deep = subnet_kind(problem.network, problem.training) == "deep"
    if is_deep and problem.kind != "deep":
        raise InputError(
            "eigenvalues, integrals, fields at other places, and unknowns without observations "
            "are solved on shallow subnets; remove [network] and [training], "
            'or set kind = "shallow"'
        )
    if problem.domain.map and any(unknown.of for unknown in problem.unknowns):
        raise InputError(
            "a function is fitted to [observations] only on ranges that are numbers; end them at "
            "a finite distance, or write a curved wall as a shape"
        )
    if problem.follows_recipe and problem.domain.map:
        raise InputError(
            "a recipe for Adam or L-BFGS needs ranges that are numbers; end them at a finite "
            'distance, write a curved wall as a shape, or set optimizer = "lm"'
        )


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


def _refuse_idle_unknowns(
    formulas: Formulas, links: Sequence[Link], names: Names, file: ProblemFile
) -> None:
    used = sp.Tuple(*formulas.residuals, *formulas.singular_part)
    fields = {jet.field for jets in (jets_in(used), *(each.jets for each in links)) for jet in jets}
    for name in (names.scope.fields[k] for k in names.domain.map.guesses.keys() - fields):
        raise InputError(f"[unknowns]: no equation or condition uses `{name}`")
    for unknown in names.unknowns if file.observations else ():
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
