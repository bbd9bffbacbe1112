"""How much a run may use, and how much of that it has."""

import time
from dataclasses import dataclass, replace
from math import inf

from adaptive_dd.allowance import Allowance, OutOfBudget
from adaptive_dd.problem.model import Problem

FLOPS_PER_SECOND = 3.2e10
"""Modelled flops that one core does in a second, until a run has shown its own speed."""

TRIAL_WORK = 5.5e10
"""Work for a trial of one field in up to two coordinates: enough to tell partitions apart."""

SHORT_RUN = 0.2
"""A trial has this share of the user's epochs. Runs of a twentieth rank partitions wrongly."""

_WORK_PER_ITERATION = 3e8


@dataclass(frozen=True)
class Budget:
    """A run stops at the first of its limits. Only `seconds` makes it irreproducible.

    `memory` is the bytes that its arrays may take at any moment, so a share of it has them all.
    """

    work: float = inf
    seconds: float = inf
    iterations: float = inf
    memory: float = inf

    def __mul__(self, share: float) -> "Budget":
        return Budget(self.work * share, self.seconds * share, self.iterations * share, self.memory)

    @property
    def is_counted(self) -> bool:
        return min(self.work, self.iterations) < inf


def standard_work(problem: Problem) -> float:
    return float(TRIAL_WORK * len(problem.fields) ** 0.75 * 1.6 ** max(problem.dimension - 2, 0))


def trial_budget(problem: Problem) -> Budget:
    """Return what one trial may spend: the same for every partition."""
    iterations, epochs = problem.training.iterations, problem.training.epochs
    if epochs and problem.follows_recipe and not iterations:
        return Budget(iterations=max(SHORT_RUN * epochs, 1))
    return Budget(iterations=iterations) if iterations else Budget(standard_work(problem))


def in_work(problem: Problem, budget: Budget) -> Budget:
    """Return a like budget for tiles, which count no iterations."""
    if budget.iterations == inf:
        return budget
    standard = standard_work(problem)
    work = min(max(budget.iterations * _WORK_PER_ITERATION, standard / 4), 8 * standard)
    return replace(budget, work=work, iterations=inf)


class Meter(Allowance):
    """How much of a budget has been used. What a `part` of it uses counts for the whole too.

    Once more than the share `abandon_at` is used, counting further work raises `OutOfBudget`.
    """

    def __init__(self, budget: Budget, whole: "Meter | None" = None) -> None:
        super().__init__(budget.memory)
        self.budget, self._whole, self._iterations = budget, whole, 0
        self._began, self.abandon_at = time.perf_counter(), inf
        self.limits_met = whole.limits_met if whole else self.limits_met

    def add(self, work: float, iterations: int = 0) -> None:
        self.work, self._iterations = self.work + work, self._iterations + iterations
        if self._whole:
            self._whole.add(work, iterations)
        if self.abandon_at < inf and self.used > self.abandon_at:
            raise OutOfBudget

    @property
    def readings(self) -> list[float]:
        """The work of this meter, and of each that it is a part of."""
        return [self.work, *(self._whole.readings if self._whole else ())]

    def set_readings(self, readings: list[float]) -> None:
        self.work, *others = readings
        if self._whole:
            self._whole.set_readings(others)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def _limits_and_uses(self) -> list[tuple[float, float]]:
        work, seconds, iterations = self.budget.work, self.budget.seconds, self.budget.iterations
        return [(work, self.work), (seconds, self.seconds), (iterations, self._iterations)]

    @property
    def used(self) -> float:
        """The share that is gone, by whichever limit is nearest."""
        return max(use / limit for limit, use in self._limits_and_uses())

    @property
    def left(self) -> Budget:
        left = (max(limit - use, 1e-9 * limit) for limit, use in self._limits_and_uses())
        return Budget(*left, memory=self.memory)  # type: ignore[misc]

    def affords(self, work: float = 0.0) -> bool:
        return self.used + self.share_of(work) < 1

    def share_of(self, work: float) -> float:
        """Return the share that so much more work would use, at the speed seen so far."""
        seen = self._whole if self._whole and self.seconds < 1 else self
        seconds = work * (seen.seconds + 1) / (seen.work + FLOPS_PER_SECOND)
        return max(work / self.budget.work, seconds / self.budget.seconds)

    def room_for(self, work: float) -> float:
        """Return how many times so much work would fit into what is left."""
        return max(1 - self.used, 1e-12) / max(self.share_of(work), 1e-9)

    def part(self, share: float) -> "Meter":
        return Meter(self.left * share, self)
