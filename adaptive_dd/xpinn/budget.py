"""How long to train, and the sizes from which that follows."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf

from adaptive_dd.problem.model import Problem

FLOPS_PER_SECOND = 3.2e10
"""Modelled flops that one core does in a second. Used only to plan a search against the clock."""

SEARCH_SHARE = 0.35
"""The share of `--minutes` that goes to the search. Accuracy is won in the long runs after it."""

TRIAL_WORK = 5.5e10
"""Work for a trial of one field in up to two coordinates: enough to tell partitions apart."""


@dataclass(frozen=True)
class Budget:
    """Training stops at the first of these limits. Only `seconds` makes it irreproducible."""

    work: float = inf
    seconds: float = inf
    iterations: float = inf

    def __mul__(self, share: float) -> "Budget":
        return Budget(self.work * share, self.seconds * share, self.iterations * share)


def weight_count(sizes: tuple[int, ...]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def trial_budget(problem: Problem) -> Budget:
    """Return what one trial may spend: the same for every partition."""
    if problem.training.iterations:
        return Budget(iterations=problem.training.iterations)
    harder = len(problem.fields) ** 0.75 * 1.6 ** max(problem.dimension - 2, 0)
    return Budget(work=TRIAL_WORK * harder)
