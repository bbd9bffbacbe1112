"""Whether the tables are smooth enough, and reach far enough, for the use that is made of them."""

from collections.abc import Callable, Iterator

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.lookups import lookups_in
from adaptive_dd.expressions.symbols import MAX_BREAKS, Partial, expanded, jets_in
from adaptive_dd.problem.model import Problem


def refuse_rough_tables(equation: sp.Expr) -> None:
    """Refuse a derivative that would have deltas at a table's knots, where no cut follows them."""
    for node in lookups_in(expanded(equation)):
        if max(node.orders) > node.supplied.smoothness + 1:
            remedy = (
                'set interpolation = "cubic"' if node.supplied.smoothness < 1 else "use a formula"
            )
            raise InputError(
                f"it differentiates the table `{node.supplied.name}` {max(node.orders)} times, "
                f"which its interpolation does not allow; {remedy}"
            )
    for node in lookups_in(sp.Tuple(*equation.atoms(Partial))):
        counts = [len(positions) for positions in node.supplied.breaks]
        followed = 0 < sum(counts) <= MAX_BREAKS and not jets_in(node)
        if node.supplied.smoothness < 0 and counts and not followed:
            raise InputError(
                f"the table `{node.supplied.name}` jumps under a derivative, which needs a grid of "
                f'coordinates with at most {MAX_BREAKS} jumps; set interpolation = "linear"'
            )


def _uses(problem: Problem) -> Iterator[tuple[sp.Expr, Array]]:
    """Yield each equation and condition with points at which it holds."""
    regions, domain = problem.regions, problem.domain
    inside = domain.spread(10)
    for law in (law for own in problem.laws.laws for law in own):
        if not regions:
            yield law.residual, inside
        for region in law.regions:
            yield regions.restricted(law.residual, region), regions.survey_of([region])
    for condition in problem.conditions:
        if lookups_in(condition.residual) and condition.shift is None:
            yield condition.residual, condition.sample(1024)[0]


def uncovered_tables(
    problem: Problem, fields_at: Callable[[Array], Array] | None = None
) -> list[str]:
    """Return a warning for each table that is used beyond its data.

    Tables of fields are checked only if `fields_at` gives a solution: from points (n, d) in unit
    coordinates to values (n, fields) in the user's units.
    """
    used: dict[str, list[Array]] = {name: [] for name in problem.tables}
    for residual, points in _uses(problem) if used else ():
        for node in lookups_in(residual):
            jets = jets_in(node)
            if node.supplied.name not in used or any(jet.order or not fields_at for jet in jets):
                continue
            values = fields_at(points) if jets and fields_at else points
            columns = [
                form.at([problem.domain.to_user(points)]).values(
                    [values[:, jet.field] for jet in form.jets]
                )
                for form in map(compiled, node.args)
            ]
            used[node.supplied.name].append(np.column_stack(columns))
    found = (problem.tables[name].uncovered(np.vstack(at)) for name, at in used.items() if at)
    return [warning for warning in found if warning]
