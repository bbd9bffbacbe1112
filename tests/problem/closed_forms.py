"""Put closed forms into the loss that a problem is lowered to."""

import numpy as np

from adaptive_dd import load_problem
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.partition.files import from_texts
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.problem.statements.point_sources import singular_jet

LINE = {"x": [0, 1]}


def posed(equations, conditions, domain=LINE, **more):
    given = {"fields": "u", "equations": equations, "conditions": conditions, "domain": domain}
    return load_problem(given | more)


def formula(text, problem):
    return scalar(parse(text, problem.scope).value)


def misses(problem, solution, cuts=()):
    """Return each loss term's largest scaled residual for formulas of the whole fields."""
    domain, loss, rng = problem.domain, derived_loss(problem), np.random.default_rng(0)
    layout = lay_out(problem, with_pinned(problem, from_texts(list(cuts), problem)))
    regular = [
        formula(solution[name], problem) - part
        for name, part in zip(problem.fields, problem.singular_part, strict=True)
    ]
    placed = [(term, [domain.spread(8)], None) for term in loss.equations]
    for term, pieces in zip(loss.conditions, layout.conditions, strict=True):
        samples = (piece.sample(16, rng) for piece in pieces)
        placed += [(term, x, domain.normals_to_user(n)) for x, n in samples]
    for terms, pieces in ((loss.interfaces, layout.interfaces), (loss.seams, layout.seams)):
        samples = (piece.sample(16, rng) for piece in pieces)
        placed += [(term, x, n / domain.half) for x, n in samples for term in terms]
    found = {}
    for term, sides, normals in placed:
        sides = [domain.to_user(side) for side in sides]
        form = term.form.at(sides, normals)
        jets = [evaluate(singular_jet(regular, jet), sides[jet.side]) for jet in term.form.jets]
        miss = np.abs(form.values(jets) * term.scale(form, sides)).max()
        found[term.name] = np.maximum(found.get(term.name, 0), miss)
    return found


def violated(problem, solution, cuts=()):
    return {name for name, miss in misses(problem, solution, cuts).items() if not miss < 1e-6}
