"""Shallow subnets: many, on tiles that refine themselves by settings that Optuna moves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.kind import Attachments, Job, Kind, Propose, ShortRun
from adaptive_dd.kinds.refining import refined
from adaptive_dd.kinds.widening import widened
from adaptive_dd.outputs.sensitivity import functionals_of
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning import passes, plan
from adaptive_dd.planning.budget import Budget, Meter, in_work
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.halving import (
    cells_have_won,
    has_stalled,
    is_on_cells,
    leaders_on_tiles,
    outlook,
    proposal_of_tiles,
)
from adaptive_dd.proposers.proposer import Proposer
from adaptive_dd.proposers.ranking import to_confirm
from adaptive_dd.proposers.structures import Space
from adaptive_dd.proposers.tile_settings import TileSettings, settings_space
from adaptive_dd.store.rows import Proposal, Study, Trial

_SURE = 1e-4
"""Tiles whose scores are this share of the user's tolerance are sure to meet it."""


def _refined(job: Job, proposal: Proposal, meter: Meter, overrun: float = 1.0) -> Fit:
    settings, problem = TileSettings.of(job.problem, proposal.params), job.problem
    goal = settings.goal(_SURE * (job.tolerance or 0))
    has_duals = problem.outputs and not problem.spectrum
    goal = replace(goal, outputs=partial(functionals_of, problem) if has_duals else None)
    return refined(job, settings.features, goal, _in_work(job, meter), overrun)


def _in_work(job: Job, meter: Meter) -> Meter:
    return Meter(in_work(job.problem, meter.left), meter)


class Shallow(Kind):
    shares, starts_from = plan.SHALLOW, "weights"

    def as_given(self, job: Job, meter: Meter) -> Fit:
        return widened(job, _in_work(job, meter))

    def short_run(self, job: Job, proposal: Proposal, meter: Meter) -> ShortRun:
        return ShortRun(_refined(job, proposal, meter))

    def long_run(self, job: Job, proposal: Proposal, meter: Meter) -> Fit:
        if not passes.is_costly_march(job.problem, meter):
            return _refined(job, proposal, meter.part(self.shares.networks), passes.OVERRUN)
        fit = _refined(job, proposal, meter.part(passes.PROBE), passes.OVERRUN)
        return _refined(replace(job, begun=fit), proposal, passes.further_pass(fit, meter))

    def taken_over(self, fit: Fit, partition: Partition, seed: int) -> Fit | None:
        """The problem may have changed, so the old solution only guides Newton's method."""
        if not fit.is_shallow or partition is not fit.partition:
            return None
        return Fit(fit.problem, partition, replace(fit.checkpoint, mean_residual=inf))

    def scale_of(self, proposal: Proposal) -> float:
        return float(plan.FIRST_RUNG * plan.PROMOTION**proposal.rung)

    def space_of(self, problem: Problem, proposal: Proposal) -> tuple[Space, str]:
        return settings_space(problem), ""

    def _has_turn(self, problem: Problem, number: int) -> bool:
        """Tiles get every turn after the partitions as given."""
        return number > len(problem.search.start)

    def proposer(self, problem: Problem, study: Study, attachments: Attachments) -> Propose:
        others = Proposer(problem, study, attachments, as_given="either")

        def propose(proposed: Sequence[Trial], seen: Sequence[Trial]) -> Proposal:
            seed = int(np.random.default_rng([study.seed, len(proposed)]).integers(2**31))
            ours = [trial for trial in seen if trial.proposal.kind != "deep"]
            proposal = self._has_turn(problem, len(proposed)) and proposal_of_tiles(
                problem, proposed, ours, study.score, seed
            )
            return proposal or others.propose(proposed, seen)

        return propose

    def has_stalled(self, problem: Problem, trials: Sequence[Trial], since: int) -> bool:
        """A march adapts itself to so much that its settings are soon exhausted.

        So do cells in a solid, which raise their own degree, and whose every trial is dear.
        """
        if problem.dimension > 2 and len(trials) > since and cells_have_won(trials[since:]):
            return True
        is_all_tiles = not any(trial.proposal.kind == "deep" for trial in trials)
        return bool(problem.marching) and is_all_tiles and has_stalled(trials, since)

    def leaders(
        self, problem: Problem, trials: Sequence[Trial], workers: int, alone: Budget | None
    ) -> list[Trial]:
        """Steady tiles in a plane, and any in more coordinates, fill the memory and gain from a
        second core. Half as many of them therefore go on. In three coordinates or more, a short run
        says least about a long one, so they are chosen by their outlook.
        """
        if any(trial.proposal.kind == "deep" for trial in trials):
            return to_confirm(trials)
        usual = leaders_on_tiles(trials, workers)
        if not (alone and problem.dimension > (2 if problem.marching else 1)):
            return usual
        seconds = self.shares.networks * alone.seconds
        foreseen = outlook(problem, trials, seconds) if problem.dimension > 2 else None
        if problem.dimension > 2 and cells_have_won(trials):
            trials = list(filter(is_on_cells, trials))
        few = leaders_on_tiles(trials, max(workers // 2, 1), foreseen)
        return few if any(trial.proposal.refines for trial in few) else usual
