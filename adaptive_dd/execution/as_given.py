"""Train on a partition that stays as it is, with whichever kind of subnet suits it."""

from dataclasses import replace
from math import inf

import numpy as np

from adaptive_dd.bounds.fit_loss import fit_loss
from adaptive_dd.budget import Budget, Meter
from adaptive_dd.deep.shock_fitting import AnchoredCut, advance_with_cuts
from adaptive_dd.deep.training import start
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.journal import NO_JOURNAL, Journal
from adaptive_dd.tiles.training import Observer, widened

LONG_RUN = (0.15, 0.4, 0.15, 0.15, 0.15)
"""A long run's stages. Slabs are marched in the first, and the best of the others is kept."""

MOST_DEEP = 64
"""Deep subnets are not tried on more subdomains than this, unless they are asked for."""

SHALLOW_SHARE = 0.4
SETTLED_LOSS = 1e-16
"""Deep subnets do not get below this loss, so shallow ones that have need no rival."""

OUT_OF_REACH = 1e3
"""Deep subnets get no more time if their first loss is this many times the shallow ones'."""


def inherited(parent: Fit, partition: Partition, seed: int) -> Fit:
    """Start each deep subnet as the parent's subnet that owns most of its subdomain."""
    layout, rng = lay_out(parent.problem, partition), np.random.default_rng(0)
    subnets = []
    for k, frame in enumerate(layout.frames):
        donor = np.bincount(parent.partition.label(layout.scatter(k, 256, rng))).argmax()
        subnets.append(parent.checkpoint.subnets[int(donor)].reframed(frame))
    checkpoint = replace(
        parent.checkpoint, subnets=tuple(subnets), seed=seed, optimizer={}, tallies=()
    )
    return Fit(parent.problem, partition, checkpoint)


def trained_on(
    fit: Fit, anchored: list[AnchoredCut], budget: Budget, observe: Observer = lambda line: None
) -> Fit:
    """Train deep subnets for long. The last stage need not be the best, which is returned."""
    stages, clock = [], Meter(Budget(seconds=budget.seconds))
    for done, share in enumerate(LONG_RUN):
        observe(f"training deep subnets: {sum(LONG_RUN[:done]):.0%}")
        seconds = clock.left.seconds * share / sum(LONG_RUN[done:])
        fit = advance_with_cuts(fit, anchored, replace(budget * share, seconds=seconds))
        stages += [(fit_loss(fit), fit)] if done else []
    return min(stages, key=lambda stage: stage[0])[1]


def trained_as_given(
    problem: Problem,
    partition: Partition,
    seed: int,
    budget: Budget,
    begun: Fit | None = None,
    observe: Observer = lambda line: None,
    journal: Journal = NO_JOURNAL,
) -> Fit:
    """Train the kind of subnet that is asked for or `begun`; else try both, and keep the better."""
    meter = Meter(budget)

    def untrained() -> Fit:
        return Fit(problem, partition, start(problem, partition, seed))

    if problem.kind == "deep" or (begun and not begun.is_shallow):
        return trained_on(begun or untrained(), [], budget, observe)
    if problem.kind == "shallow" or begun or partition.count > MOST_DEEP:
        return widened(problem, partition, meter, begun, observe, journal)
    try:
        shallow = widened(problem, partition, meter.part(SHALLOW_SHARE), None, observe, journal)
        loss = fit_loss(shallow)
    except (Diverged, MemoryError, np.linalg.LinAlgError):
        return trained_on(untrained(), [], meter.left, observe)
    if loss < SETTLED_LOSS:
        return shallow
    try:
        deep = advance_with_cuts(untrained(), [], meter.left * 0.25)
        meter.add(deep.checkpoint.work)
        if fit_loss(deep) < OUT_OF_REACH * loss:
            deep = trained_on(deep, [], meter.left, observe)
            return deep if fit_loss(deep) < loss else shallow
    except Diverged:
        pass
    affordable = meter.share_of(3 * shallow.checkpoint.last_pass) < 1 - meter.used < inf
    if not affordable:
        return shallow
    return widened(problem, partition, meter.part(1.0), shallow, observe, journal)
