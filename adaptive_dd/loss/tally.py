"""What Theorem 3.2 needs to know of the training set: counts of points, and plain losses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.networks.subnet import Subnet


class Tally(NamedTuple):
    """One subnet's points, and its sums of squared scaled residuals over them."""

    n_residual: int
    n_boundary: int
    residual_sum: float
    boundary_sum: float


def tally(residuals: Residuals, subnets: Sequence[Subnet]) -> list[Tally]:
    """Return each subnet's tally at these points, without the weights of the training loss."""
    loss = derived_loss(residuals.problem)
    plain = {term.name: term for term in (*loss.equations, *loss.conditions, *loss.seams)}
    placed = [
        ([plain[term.name] for term in terms], replace(sites, measure=np.ones(len(sites.measure))))
        for terms, sites in residuals.placed
        if terms[0].name in plain
    ]
    unweighted = Residuals(residuals.problem, placed)
    values = unweighted.values(unweighted.jets(subnets))
    table = np.zeros((4, len(subnets)))
    for terms, sites in placed:
        table[int(terms[0].kind == "boundary")] += np.bincount(sites.owners[0], None, len(subnets))
    for part in unweighted.parts:
        squares = np.bincount(part.sites.owners[0], values[part.span] ** 2, len(subnets))
        table[2 + (part.term.kind == "boundary")] += squares
    return [Tally(int(n_r), int(n_b), float(r), float(b)) for n_r, n_b, r, b in table.T]
