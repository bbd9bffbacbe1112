"""Modelled flops: a cost of training that is the same on every machine and in every run.

Matrix products count as their flops. Everything else counts as the flops that BLAS would do in the
same time, as measured on one core, so that equal work is about equal time for any partition.
"""

from collections.abc import Sequence

from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.networks.subnet import Subnet

_PER_JET_WEIGHT = 5.0
"""One forward sweep, for each point, channel and weight."""

_PER_CALL = 6e5
"""Python's overhead for one group of rows or one term in one sweep."""


def sweep_work(residuals: Residuals, subnets: Sequence[Subnet]) -> float:
    """Return the work of evaluating the residuals once."""
    weights = sum(len(g.rows) * len(subnets[k].weights) for g in residuals.groups for k in g.owners)
    calls = len(residuals.groups) + len(residuals.parts)
    return _PER_JET_WEIGHT * len(residuals.channels) * weights + _PER_CALL * calls
