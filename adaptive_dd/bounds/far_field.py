"""Why a solution on an endless plane may be further off than its check shows."""

from adaptive_dd.expressions.symbols import expanded, jets_in
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.far_field import far_end_of


def held_only_at_infinity(problem: Problem) -> list[str]:
    """A plane's infinity is like a point, whose value holds a potential only by a logarithm."""
    domain = problem.domain
    is_plane = len(domain.space) == len({axis for axis, _ in domain.map.far_ends}) == 2
    if not is_plane or problem.evolution or problem.spectrum:
        return []
    near = [
        condition.residual
        for condition in problem.conditions
        if not any(far_end_of(surface, domain) for surface in condition.surfaces)
    ]
    jets = (jet for each in (*problem.equations, *near) for jet in jets_in(expanded(each)))
    held = {jet.field for jet in jets if not jet.order}
    return [
        f"only its value at infinity fixes the level of {name}, and in a plane that converges too "
        "slowly to be checked; give its value at a point too, or end the ranges"
        for field, name in enumerate(problem.shown)
        if field not in held and problem.order(field) == 2
    ]
