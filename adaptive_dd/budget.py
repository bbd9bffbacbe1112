"""How long to train, and the sizes from which that follows."""

import time
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from adaptive_dd.problem.model import Problem

FLOPS_PER_SECOND = 3.2e10
"""Modelled flops that one core does in a second. Used only to plan a search against the clock."""

SEARCH_SHARE = 0.35
"""The share of `--minutes` that goes to the search. Accuracy is won in the long runs after it."""

TILES_SEARCH_SHARE = 0.2
"""The same for shallow subnets, whose trials only choose how the long runs will refine."""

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
    iterations = problem.training.iterations
    return Budget(iterations=iterations) if iterations else standard_work(problem)


def standard_work(problem: Problem) -> Budget:
    harder = len(problem.fields) ** 0.75 * 1.6 ** max(problem.dimension - 2, 0)
    return Budget(work=TRIAL_WORK * harder)


class OutOfBudget(Exception):
    """Work that may be abandoned has passed its budget."""


class Meter:
    """How much of a budget has been used. What a `part` of it uses counts for the whole too.

    Once more than the share `abandon_at` is used, counting further work raises `OutOfBudget`.
    """

    def __init__(self, budget: Budget, whole: "Meter | None" = None) -> None:
        self.budget, self.work, self._whole = budget, 0.0, whole
        self._began, self.abandon_at = time.perf_counter(), inf

    def add(self, work: float) -> None:
        self.work += work
        if self._whole:
            self._whole.add(work)
        if self.abandon_at < inf and self.used > self.abandon_at:
            raise OutOfBudget

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def used(self) -> float:
        """The share that is gone, by whichever limit is nearest."""
        return max(self.work / self.budget.work, self.seconds / self.budget.seconds)

    @property
    def left(self) -> Budget:
        work, seconds = self.budget.work, self.budget.seconds
        return Budget(
            max(work - self.work, 1e-9 * work), max(seconds - self.seconds, 1e-9 * seconds)
        )

    def share_of(self, work: float) -> float:
        """Return the share that so much more work would use, at the speed seen so far."""
        if self._whole and self.seconds < 1:
            return max(work / self.budget.work, self._whole.seconds_for(work) / self.budget.seconds)
        return max(work / self.budget.work, self.seconds_for(work) / self.budget.seconds)

    def seconds_for(self, work: float) -> float:
        return work * (self.seconds + 1) / (self.work + FLOPS_PER_SECOND)

    def part(self, share: float) -> "Meter":
        """Return a meter for a share of what is left."""
        return Meter(self.left * share, self)
