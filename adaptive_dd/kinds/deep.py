"""Deep subnets: a few, on a partition that the proposers draw and Optuna moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptive_dd.bounds.fit_loss import fit_loss
from adaptive_dd.deep.shock_fitting import AnchoredCut, advance_with_cuts
from adaptive_dd.deep.training import start
from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.kind import Attachments, Job, Kind, Propose, ShortRun
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning import plan
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.proposer import Proposer
from adaptive_dd.proposers.ranking import to_confirm
from adaptive_dd.proposers.structures import Space, structure_from_json
from adaptive_dd.store.rows import Proposal, Study, Trial


def untrained(job: Job) -> Fit:
    return Fit(job.problem, job.partition, start(job.problem, job.partition, job.seed))


def _anchored(proposal: Proposal) -> list[AnchoredCut]:
    return [AnchoredCut(*cut) for cut in proposal.anchors]


def _in_stages(job: Job, anchored: list[AnchoredCut], meter: Meter) -> Fit:
    """Train for long. The last stage need not be the best, which is returned."""
    fit, stages, shares = job.begun or untrained(job), [], plan.DEEP_STAGES
    for done, share in enumerate(shares):
        job.observe(f"training deep subnets: {sum(shares[:done]):.0%}")
        fit = advance_with_cuts(fit, anchored, meter.part(share / sum(shares[done:])))
        stages += [(fit_loss(fit), fit)] if done else []
    return min(stages, key=lambda stage: stage[0])[1]


class Deep(Kind):
    shares, starts_from = plan.DEEP, "halfway"

    def as_given(self, job: Job, meter: Meter) -> Fit:
        return _in_stages(job, [], meter)

    def short_run(self, job: Job, proposal: Proposal, meter: Meter) -> ShortRun:
        """Train in two halves. A child takes its parent's first as its own, so work is equal."""
        anchored = _anchored(proposal)
        if halfway := job.begun and self.taken_over(job.begun, job.partition, job.seed):
            meter = meter.part(0.5)
            fit = advance_with_cuts(halfway, anchored, meter.part(plan.CHILD_SETTLES))
        else:
            fit = halfway = advance_with_cuts(untrained(job), anchored, meter.part(0.5))
        loss = fit_loss(fit)
        if proposal.prune_above is not None and loss > proposal.prune_above:
            return ShortRun(fit, None, loss, is_pruned=True)
        return ShortRun(advance_with_cuts(fit, anchored, meter), halfway, loss)

    def long_run(self, job: Job, proposal: Proposal, meter: Meter) -> Fit:
        return _in_stages(job, _anchored(proposal), meter.part(self.shares.networks))

    def taken_over(self, fit: Fit, partition: Partition, seed: int) -> Fit | None:
        """Start each subnet as the old one that owns most of its subdomain."""
        if fit.is_shallow:
            return None
        layout, rng, old = lay_out(fit.problem, partition), np.random.default_rng(0), fit.checkpoint
        subnets = []
        for k, frame in enumerate(layout.frames):
            donor = np.bincount(fit.partition.label(layout.scatter(k, 256, rng))).argmax()
            subnets.append(old.subnets[int(donor)].reframed(frame))
        # Only the damping means the same in other frames, and it suits only the same cuts.
        is_same = partition.cuts == fit.partition.cuts
        state = {name: x for name, x in old.optimizer.items() if name == "damping" and is_same}
        checkpoint = replace(old, subnets=tuple(subnets), seed=seed, optimizer=state, tallies=())
        return Fit(fit.problem, partition, checkpoint)

    def scale_of(self, proposal: Proposal) -> float:
        return 1.0

    def space_of(self, problem: Problem, proposal: Proposal) -> tuple[Space, str]:
        space = structure_from_json(proposal.structure, problem).space(problem)
        return space, f"family_{proposal.family}."

    def proposer(self, problem: Problem, study: Study, attachments: Attachments) -> Propose:
        return Proposer(problem, study, attachments).propose

    def leaders(
        self, problem: Problem, trials: Sequence[Trial], workers: int, alone: Budget | None
    ) -> list[Trial]:
        return to_confirm(trials)
