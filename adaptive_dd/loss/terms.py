"""The terms of the loss. Each is a residual of the jets, with a scale that makes it comparable."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import sqrt
from typing import Literal

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import Form, PlacedForm, compiled
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.hyperbolic import jump_conditions
from adaptive_dd.networks.channels import Channels, channels_for
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.scales import WAVENUMBER
from adaptive_dd.problem.statements.between import Between
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.places import sample_of
from adaptive_dd.problem.statements.point_sources import with_singular

STRONG_SOURCE = 4.0
"""A scaled source above this is balanced by a sharp feature, not by the smoothest mode."""

Kind = Literal["residual", "boundary", "interface"]
Scale = Callable[[PlacedForm, list[Array]], Array | float]
"""From a term at its points, and each side's points in the user's units, to a factor for each."""


@dataclass(frozen=True, eq=False)
class Term:
    """`name` is a key for logs, and `title` is for people."""

    name: str
    title: str
    kind: Kind
    form: Form
    scale: Scale


@dataclass(frozen=True, eq=False)
class Loss:
    """Terms inside subdomains, on each condition, on cuts and on periodic seams."""

    equations: list[Term]
    conditions: list[Term]
    interfaces: list[Term]
    seams: list[Term]

    @property
    def channels(self) -> Channels:
        terms = [*self.equations, *self.conditions, *self.interfaces, *self.seams]
        return channels_for(jet.orders for term in terms for jet in term.form.jets)


def _constant(factor: float) -> Scale:
    return lambda placed, sides: factor


def _by_response(problem: Problem, form: Form, survey: PlacedForm) -> Scale:
    """Divide, point by point, by what an error of size 1 would do to the form.

    That evens out materials and tames singular coefficients. The floor keeps the factor finite
    where all coefficients vanish together.
    """
    responses = problem.scales.response(form, survey)
    responses = responses[np.isfinite(responses) & (responses > 0)]
    if not len(responses):
        return _constant(1.0)
    if np.ptp(responses) <= 1e-9 * responses[0] and not form.piecewise:
        return _constant(1 / responses[0])
    floor = np.quantile(responses, 0.02) / 2
    return lambda placed, sides: 1 / np.fmax(problem.scales.response(form, placed), floor)


def _eased_by_source(problem: Problem, form: Form, scale: Scale) -> Scale:
    """Weigh the residual less where the source is huge.

    Such a source is narrow, or the field would be larger. At full weight it drowns the conditions,
    and the first steps wreck the network.
    """
    at_rest = problem.scales.factors(form.jets)[0]

    def source(placed: PlacedForm, sides: list[Array]) -> Array:
        return np.nan_to_num(np.abs(placed.values(at_rest) * scale(placed, sides)), posinf=0)

    survey = [problem.domain.to_user(problem.domain.spread(12))]
    if source(form.at(survey), survey).max() <= STRONG_SOURCE:
        return scale

    def eased(placed: PlacedForm, sides: list[Array]) -> Array:
        return scale(placed, sides) / np.sqrt(np.maximum(1, source(placed, sides) / STRONG_SOURCE))

    return eased


def _equation_term(problem: Problem, index: int) -> Term:
    form = compiled(problem.equations[index])
    survey = form.at([problem.domain.to_user(problem.domain.spread(10))])
    scale = _eased_by_source(problem, form, _by_response(problem, form, survey))
    return Term(f"equation_{index + 1}", f"equation {index + 1}", "residual", form, scale)


def _condition_term(problem: Problem, index: int, condition: Condition) -> Term:
    form, domain = compiled(condition.residual), problem.domain
    points, normals = condition.sample(256)
    sides = [domain.to_user(side) for side in condition.sides(points)]
    scale = _by_response(problem, form, form.at(sides, domain.normals_to_user(normals)))
    return Term(f"condition_{index + 1}", f"condition `{condition.text}`", "boundary", form, scale)


def _like_equation(equation: Term) -> Scale:
    """Scale a flux as its equation, less one derivative, on the side that would absorb it."""

    def scale(placed: PlacedForm, sides: list[Array]) -> Array:
        first, second = (equation.scale(equation.form.at([side]), [side]) for side in sides)
        return WAVENUMBER * np.minimum(first, second)

    return scale


def _by_strongest_normal(problem: Problem, form: Form) -> Scale:
    """Scale by one number, so that the term fades on a cut along which it need not hold."""
    points = problem.domain.to_user(problem.domain.spread(8))
    placed = (form.at([points] * 2, n + 0 * points) for n in np.diag(1 / problem.domain.half))
    return _constant(1 / (max(_typical(problem.scales.response(form, p)) for p in placed) or 1.0))


def _typical(responses: Array) -> float:
    """Return the median response among the points at which a term applies."""
    return float(np.median(responses[responses > 0])) if (responses > 0).any() else 0.0


def _on_edge(problem: Problem, between: Between) -> Scale:
    """Scale a condition between regions by its response along their edge."""
    form, domain = compiled(between.residual), problem.domain
    points, normals = sample_of(problem.regions.edges[between.regions], 256)
    placed = form.at([domain.to_user(points)] * 2, domain.normals_to_user(normals))
    return _constant(1 / (_typical(problem.scales.response(form, placed)) or 1.0))


def _derived_jumps(problem: Problem, equations: list[Term], prefix: str, kind: Kind) -> list[Term]:
    def term(name: str, expression: sp.Expr, scale: Scale) -> Term:
        title = f"{prefix} {name.replace('_', ' ')}"
        regular = with_singular(expression, problem.singular_part, apart=prefix == "periodic")
        return Term(f"{prefix}_{name}", title, kind, compiled(regular), scale)

    terms = [
        term(
            f"value_{field + 1}",
            jump_conditions.value_jump(problem, field),
            _constant(1 / problem.scales.sizes[field]),
        )
        for field in jump_conditions.continuous_fields(problem)
    ]
    for index in range(len(problem.equations)):
        for level, jump in enumerate(jump_conditions.equation_jumps(problem, index)):
            if level == 0:
                terms.append(term(f"flux_{index + 1}", jump, _like_equation(equations[index])))
            else:
                scale = _by_strongest_normal(problem, compiled(jump))
                terms.append(term(f"slope_{index + 1}_{level}", jump, scale))
    for index, jump in enumerate(jump_conditions.hidden_jumps(problem), 1):
        terms.append(term(f"hidden_{index}", jump, _by_strongest_normal(problem, compiled(jump))))
    if (expansion := jump_conditions.expansion(problem)) is not None:
        terms.append(term("entropy", expansion, _like_equation(equations[0])))
    for index, between in enumerate(problem.between, 1):
        jump = jump_conditions.between_jump(problem, between)
        stated = term(f"between_{index}", jump, _on_edge(problem, between))
        terms.append(replace(stated, title=f"condition `{between.text}`"))
    return [term for term in terms if term.form.jets]


@lru_cache(maxsize=16)
def derived_loss(problem: Problem) -> Loss:
    """Return the scaled terms with unit weights: the default loss, and that of all scores."""
    equations = [_equation_term(problem, index) for index in range(len(problem.equations))]
    return Loss(
        equations,
        [_condition_term(problem, *numbered) for numbered in enumerate(problem.conditions)],
        _derived_jumps(problem, equations, "interface", "interface"),
        _derived_jumps(problem, equations, "periodic", "boundary") if problem.periodic else [],
    )


def _weighted(terms: list[Term], weight: float, scaled: bool) -> list[Term]:
    def scale(term: Term) -> Scale:
        if not scaled:
            return _constant(sqrt(weight))
        return lambda placed, sides: sqrt(weight) * term.scale(placed, sides)

    return [Term(t.name, t.title, t.kind, t.form, scale(t)) for t in terms]


def _paper_jumps(problem: Problem) -> list[Term]:
    """Return eq. 5 and 6, doubled because eq. 3 counts an interface for both of its subnets."""
    settings, d = problem.training, problem.dimension
    values = [Jet(field, (0,) * d) for field in range(len(problem.fields))]
    groups = {
        "average": (settings.interface_weight, [jet.symbol / 2 for jet in values]),
        "residual": (settings.interface_residual_weight, list(problem.equations)),
        "gradient": (
            settings.interface_gradient_weight,
            [jet.along(axis).symbol for jet in values for axis in range(d)],
        ),
    }
    return [
        Term(
            f"interface_{name}_{k}",
            f"interface {name} {k}",
            "interface",
            compiled(jump_conditions.jump(expression)),
            _constant(sqrt(2 * weight)),
        )
        for name, (weight, expressions) in groups.items()
        for k, expression in enumerate(expressions, 1)
        if weight
    ]


@lru_cache(maxsize=16)
def training_loss(problem: Problem) -> Loss:
    """Return the loss that the problem's `[training]` settings ask for."""
    loss, settings = derived_loss(problem), problem.training
    derived = settings.loss == "derived"
    return Loss(
        _weighted(loss.equations, settings.residual_weight, derived),
        _weighted(loss.conditions, settings.boundary_weight, derived),
        _weighted(loss.interfaces, settings.interface_weight, True)
        if derived
        else _paper_jumps(problem),
        _weighted(loss.seams, settings.boundary_weight, True),
    )
