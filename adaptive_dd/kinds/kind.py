"""What a kind of subnet must do for a worker, and for a coordinator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.trainers import Trainer
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.planning.journal import NO_JOURNAL, Journal
from adaptive_dd.planning.plan import Shares
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.structures import Space
from adaptive_dd.store.rows import Attachment, Proposal, Study, Trial

Observer: TypeAlias = Callable[[str], None]
Propose: TypeAlias = Callable[[Sequence[Trial], Sequence[Trial]], Proposal]
"""From the trials so far, and the first of them that it may see, to the next."""

Attachments: TypeAlias = Callable[[Trial, Attachment], bytes | None]


@dataclass(frozen=True, eq=False)
class Job:
    """Train on a partition of a problem without its reference, going on from what is `begun`.

    The user may bring their own `trainer`, and a partition its own `recipe`.
    """

    problem: Problem
    partition: Partition
    seed: int
    begun: Fit | None = None
    tolerance: float | None = None
    journal: Journal = NO_JOURNAL
    observe: Observer = lambda line: None
    trainer: Trainer | None = None
    recipe: Mapping[str, Any] | None = None


class ShortRun(NamedTuple):
    """A trial's networks. Deep ones also have a `halfway` point, at which they may be pruned."""

    fit: Fit
    halfway: Fit | None = None
    halfway_loss: float | None = None
    is_pruned: bool = False


class Kind(ABC):
    """A study's kind proposes and chooses. Each proposal names the kind that trains it."""

    shares: Shares
    starts_from: Attachment
    """What a trial takes over from its parent."""

    @abstractmethod
    def as_given(self, job: Job, meter: Meter) -> Fit:
        """Train on a partition that stays as it is."""

    @abstractmethod
    def short_run(self, job: Job, proposal: Proposal, meter: Meter) -> ShortRun:
        """Train a trial."""

    @abstractmethod
    def long_run(self, job: Job, proposal: Proposal, meter: Meter) -> Fit:
        """Train a leader on, for as much of the run as its check can spare."""

    def short_runs(self, trials: Sequence[tuple[Job, Proposal, Meter]]) -> list[ShortRun]:
        """Train several trials, as one batch if this kind can."""
        return [self.short_run(*trial) for trial in trials]

    def has_stalled(self, problem: Problem, trials: Sequence[Trial], since: int) -> bool:
        """Tell whether the trials from the number `since` on show that more would be wasted."""
        return False

    def final_budget(self, problem: Problem, leaders: Sequence[Trial], budget: Budget) -> Budget:
        """Return the budget of each long run, from the plan's and the leaders' short runs."""
        return budget

    def long_runs(self, job: Job, proposal: Proposal, meter: Meter) -> list[Fit]:
        """Return a leader's long run, on each of its seeds."""
        return [self.long_run(job, proposal, meter)]

    def known_bound(self, fit: Fit, meter: Meter, rough: bool) -> SharpBound | None:
        """Return the sharp bound, if this kind can tell it without a solve for each fit."""
        return None

    def shared(self, job: Job, proposal: Proposal, meter: Meter) -> dict[Attachment, bytes]:
        """Return what a trial brings the proposer, beside what it has trained."""
        return {}

    @abstractmethod
    def taken_over(self, fit: Fit, partition: Partition, seed: int) -> Fit | None:
        """Return a start from networks that may be of another problem, partition or kind."""

    @abstractmethod
    def scale_of(self, proposal: Proposal) -> float:
        """Return a trial's budget, as a multiple of the standard one."""

    @abstractmethod
    def space_of(self, problem: Problem, proposal: Proposal) -> tuple[Space, str]:
        """Return the ranges of a trial's numbers, and the prefix of their names in Optuna."""

    @abstractmethod
    def proposer(self, problem: Problem, study: Study, attachments: Attachments) -> Propose: ...

    @abstractmethod
    def leaders(
        self, problem: Problem, trials: Sequence[Trial], workers: int, alone: Budget | None
    ) -> list[Trial]:
        """Return the trials that get long runs. By the clock, one `alone` would get that."""
