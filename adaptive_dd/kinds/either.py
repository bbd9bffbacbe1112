"""The kind is left to us: the search is that of tiles, and a given partition tries both kinds."""

from dataclasses import replace

import numpy as np

from adaptive_dd.bounds.fit_loss import fit_loss
from adaptive_dd.deep.shock_fitting import advance_with_cuts
from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.deep import Deep, untrained
from adaptive_dd.kinds.kind import Job, ShortRun
from adaptive_dd.kinds.shallow import Shallow
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning import plan
from adaptive_dd.planning.budget import Meter
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.fronts import along_fronts
from adaptive_dd.proposers.structures import Space
from adaptive_dd.store.rows import Proposal

MOST_DEEP = 64
"""Deep subnets are not tried on more subdomains than this, unless they are asked for."""

SETTLED_LOSS = 1e-16
"""Deep subnets do not get below this loss, so shallow ones that have need no rival."""

OUT_OF_REACH = 1e3
"""Deep subnets get no more time if their first loss is this many times the shallow ones'."""

_DEEP = Deep()


class Either(Shallow):
    shares = plan.EITHER

    def as_given(self, job: Job, meter: Meter) -> Fit:
        """Go on with the kind that is begun. Else try both, and keep the better."""
        if job.begun and not job.begun.is_shallow:
            return _DEEP.as_given(job, meter)
        if job.begun or job.problem.kind or job.partition.count > MOST_DEEP or job.partition.mesh:
            return super().as_given(job, meter)
        try:
            shallow = super().as_given(job, meter.part(plan.SHALLOW_FIRST))
            loss = fit_loss(shallow)
        except (Diverged, MemoryError, np.linalg.LinAlgError):
            return _DEEP.as_given(job, meter.part(1.0))
        if loss < SETTLED_LOSS:
            return shallow
        try:
            deep = advance_with_cuts(untrained(job), [], meter.part(plan.DEEP_PROBE))
            if fit_loss(deep) < OUT_OF_REACH * loss:
                deep = _DEEP.as_given(replace(job, begun=deep), meter.part(1.0))
                return deep if fit_loss(deep) < loss else shallow
        except (Diverged, MemoryError):
            pass
        return super().as_given(replace(job, begun=shallow), meter)

    def short_run(self, job: Job, proposal: Proposal, meter: Meter) -> ShortRun:
        return ShortRun(self.as_given(job, meter))

    def long_run(self, job: Job, proposal: Proposal, meter: Meter) -> Fit:
        return self.as_given(job, meter.part(self.shares.networks))

    def taken_over(self, fit: Fit, partition: Partition, seed: int) -> Fit | None:
        return super().taken_over(fit, partition, seed) or _DEEP.taken_over(fit, partition, seed)

    def space_of(self, problem: Problem, proposal: Proposal) -> tuple[Space, str]:
        return _DEEP.space_of(problem, proposal)

    def _has_turn(self, problem: Problem, number: int) -> bool:
        """Deep subnets move cuts onto shocks that are not tracked, and get two turns in three."""
        has_shocks = problem.may_have_shocks and along_fronts(problem) is None
        return super()._has_turn(problem, number) and (not has_shocks or number % 3 == 2)
