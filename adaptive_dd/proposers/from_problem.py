"""Proposals that the problem itself suggests, before anything is trained."""

from collections.abc import Iterator

import numpy as np

from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import switches
from adaptive_dd.geometry.jumps import cuts_along, cuts_at_jumps
from adaptive_dd.geometry.regions import Cut, Plane
from adaptive_dd.hyperbolic.characteristics import fronts
from adaptive_dd.partition.files import from_texts
from adaptive_dd.partition.layout import divided_by
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.structures import Candidate, Slabs, Template, cut_axes

LONG_AXIS = 2.5
"""A spatial axis this many times as long as the shortest is cut into slabs."""


def candidates_from_problem(problem: Problem) -> list[Candidate]:
    """Return the user's own partitions, then the others by how much they usually gain."""
    seeds = [
        Candidate("user", Template(from_texts(cuts, problem))) for cuts in problem.search.start
    ]
    return [*seeds, *_along_fronts(problem), *_at_jumps(problem), *_slabs(problem)]


def _exactly(origin: str, problem: Problem, cuts: list[Cut]) -> Iterator[Candidate]:
    if 0 < len(cuts) <= problem.search.max_deep_subdomains:
        yield Candidate(origin, Template(divided_by(problem.domain, cuts), exact=True))


def _at_jumps(problem: Problem) -> Iterator[Candidate]:
    """Cut where a source, a coefficient or a condition jumps or kinks."""
    domain = problem.domain
    jumps = [cut for equation in problem.equations for cut in cuts_at_jumps(equation, domain)]
    yield from _exactly("jump", problem, list(dict.fromkeys(jumps)))
    levels = [level for equation in problem.equations for level in switches(equation)]
    yield from _exactly("jump", problem, cuts_along(levels, domain))
    levels += [level for condition in problem.conditions for level in switches(condition.residual)]
    yield from _exactly("jump", problem, cuts_along(levels, domain))


def _along_fronts(problem: Problem) -> Iterator[Candidate]:
    for group in fronts(problem):
        for candidate in _exactly("characteristic", problem, [front.cut for front in group]):
            anchored = tuple((front.cut, front.anchor) for front in group if front.is_shock)
            yield Candidate(candidate.origin, candidate.structure, anchored=anchored)


def _slabs(problem: Problem) -> Iterator[Candidate]:
    def slabs(axis: int, count: float) -> Candidate:
        count = int(np.clip(round(count), 2, max(2, problem.search.max_deep_subdomains)))
        return Candidate("slabs", Slabs(axis), (("slabs", count),))

    if problem.evolution:
        axis = problem.evolution[0]
        periods = _periods(problem, axis)
        yield from (slabs(axis, count) for count in (max(periods, 3), max(periods / 2, 2), 6))
    lengths = problem.domain.half[list(problem.domain.space)]
    for axis, length in zip(problem.domain.space, lengths, strict=True):
        if length >= LONG_AXIS * lengths.min():
            yield from (slabs(axis, share * length / lengths.min()) for share in (0.5, 1))


def _periods(problem: Problem, axis: int) -> float:
    """Estimate how often the solution oscillates along `axis`, by balancing the terms."""
    points, wavenumbers = problem.domain.to_user(problem.domain.spread(8)), [0.0]
    for form in map(compiled, problem.equations):
        sizes = np.nanmedian(problem.scales.coefficients(form, form.at([points])), axis=1)
        order = max(jet.orders[axis] for jet in form.jets)
        leading = sum(
            s for jet, s in zip(form.jets, sizes, strict=True) if jet.orders[axis] == order
        )
        if order and leading:
            wavenumbers.append((max(sizes.sum() - leading, 0) / leading) ** (1 / order))
    return float(np.nanmax(wavenumbers) / np.pi)


def candidate_at_random(problem: Problem, rng: np.random.Generator) -> Candidate:
    """Return interface positions and angles by chance: slabs, or planes across all the axes."""
    axes = cut_axes(problem) or [0]
    if len(axes) > 1 and rng.random() < 0.3:
        middle = rng.uniform(-0.3, 0.3, problem.dimension)
        planes = [
            Plane.across(k, middle[k], len(middle)) for k in rng.permutation(axes)[:2].tolist()
        ]
        return Candidate("position", Template(divided_by(problem.domain, planes)))
    structure = Slabs(int(rng.choice(axes)))
    space, spread = structure.space(problem), rng.choice([0.15, 1.0])
    params: dict[str, float | int] = {
        name: float(spread * rng.uniform(low, high)) for name, (low, high) in space.items()
    }
    params["slabs"] = int(min(1 + rng.geometric(0.5), space["slabs"][1]))
    return Candidate("position", structure, tuple(params.items()))
