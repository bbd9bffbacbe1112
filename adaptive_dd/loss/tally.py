"""What Theorem 3.2 needs to know of the training set: counts of points, and plain losses."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.loss.terms import derived_loss


class Tally(NamedTuple):
    """One subnet's points, and its sums of squared scaled residuals over them."""

    n_residual: int
    n_boundary: int
    residual_sum: float
    boundary_sum: float


def tally(residuals: Residuals, count: int, jets_for: Callable[[Residuals], Array]) -> list[Tally]:
    """Return the tally of each of `count` subnets at these points, without the loss's weights."""
    loss = derived_loss(residuals.problem)
    plain = {term.name: term for term in (*loss.equations, *loss.conditions, *loss.seams)}
    placed = [
        ([plain[term.name] for term in terms], replace(sites, measure=np.ones(len(sites.measure))))
        for terms, sites in residuals.placed
        if terms[0].name in plain
    ]
    unweighted = Residuals(residuals.problem, placed)
    values = unweighted.values(jets_for(unweighted))
    table = np.zeros((4, count))
    for terms, sites in placed:
        table[int(terms[0].kind == "boundary")] += np.bincount(sites.owners[0], None, count)
    for part in unweighted.parts:
        squares = np.bincount(part.sites.owners[0], values[part.span] ** 2, count)
        table[2 + (part.term.kind == "boundary")] += squares
    return [Tally(int(n_r), int(n_b), float(r), float(b)) for n_r, n_b, r, b in table.T]
