"""Training by Levenberg-Marquardt, as a pure function from one checkpoint to the next."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from adaptive_dd.allowance import Allowance, TooLarge
from adaptive_dd.deep.optimizers.levenberg import LevenbergMarquardt
from adaptive_dd.deep.work import sweep_work
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.loss.points import CANDIDATES, draw, draw_uniform
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.loss.tally import Tally, tally
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.layout import Layout, lay_out
from adaptive_dd.partition.stages import causal_stages
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_LM_WEIGHTS

STEPS_PER_DRAW = 10
FIRST_WIDTH = 8
PATIENCE, PATIENCE_POWER = 40, 2.5
"""Subnets widen after PATIENCE * (width / FIRST_WIDTH)^PATIENCE_POWER iterations at one width.

Narrow subnets take the first, rough steps at a fraction of the cost.
"""

FINALISTS = 5
"""A draw can end with a spike between its points, so the last few compete on fresh ones."""

WIDEN_BY = 1.25
MAX_WIDTH = 40
MAX_HISTORY = 64


def initial_width(problem: Problem, subdomains: int) -> int:
    if problem.network.width:
        return problem.network.width
    return max(6, round(FIRST_WIDTH * subdomains ** (-1 / 6))) + 2 * (len(problem.fields) > 1)


def start(problem: Problem, partition: Partition, seed: int) -> Checkpoint:
    """Return untrained subnets."""
    hidden = [initial_width(problem, partition.count)] * problem.network.depth
    sizes = (problem.dimension, *hidden, len(problem.fields))
    subnets = tuple(
        Subnet.initial(sizes, problem.network.activation, frame, _seed_for(seed, k))
        for k, frame in enumerate(lay_out(problem, partition).frames)
    )
    return Checkpoint(subnets, problem.scales, seed)


def _seed_for(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def advance(
    problem: Problem, partition: Partition, checkpoint: Checkpoint, meter: Allowance
) -> Checkpoint:
    """Train on for as long as `meter` allows, and for one step at least.

    The first call marches through the subdomains in causal order, each started from the last.
    """
    layout = lay_out(problem, partition)
    stages = causal_stages(layout)
    if checkpoint.iteration or len(stages) == 1 or problem.training.loss == "paper":
        return _train(layout, checkpoint, meter, range(layout.count))
    known: list[int] = []
    for stage in stages:
        subnets = list(checkpoint.subnets)
        for k in stage:
            earlier = [other for other in layout.neighbours[k] if other in known]
            if earlier:
                subnets[k] = replace(subnets[earlier[-1]], frame=subnets[k].frame)
        share = len(stage) / (layout.count - len(known))
        fresh = replace(
            checkpoint, subnets=tuple(subnets), optimizer={}, widened_at=checkpoint.iteration
        )
        checkpoint = _train(layout, fresh, meter.part(share), stage, known)
        known += stage
    # The last slab's damping says little about the others.
    state = {"damping": np.array(1e-6)}
    return replace(checkpoint, optimizer=state, widened_at=checkpoint.iteration)


def tallies_of(layout: Layout, checkpoint: Checkpoint) -> Sequence[Tally]:
    """Return each subnet's tally on its last training points or, if untrained, its first."""
    return checkpoint.tallies or _tally(points_of(layout, checkpoint), checkpoint.subnets)


def _tally(residuals: Residuals, subnets: Sequence[Subnet]) -> list[Tally]:
    return tally(residuals, len(subnets), lambda each: each.jets(subnets))


def points_of(layout: Layout, checkpoint: Checkpoint) -> Residuals:
    """Return the loss at the points that training would use next."""
    return _draw(layout, checkpoint, None, ())


def _draw(
    layout: Layout, checkpoint: Checkpoint, free: Sequence[int] | None, known: Sequence[int]
) -> Residuals:
    fixed = layout.problem.training.sampling == "fixed"
    rng = np.random.default_rng([checkpoint.seed, 0 if fixed else checkpoint.draws])
    return draw(layout, checkpoint.subnets, rng, free, known)


def _train(
    layout: Layout,
    checkpoint: Checkpoint,
    meter: Allowance,
    free: Sequence[int],
    known: Sequence[int] = (),
) -> Checkpoint:
    settings = layout.problem.training
    iteration = checkpoint.iteration
    finalists: deque[tuple[Sequence[Subnet], Residuals]] = deque(maxlen=FINALISTS)
    while True:
        checkpoint = _widened_if_due(layout.problem, checkpoint, free, meter)
        residuals = _draw(layout, checkpoint, free, known)
        if not meter.has_room(_bytes_for(checkpoint, free, residuals.size)):
            raise TooLarge
        optimizer = LevenbergMarquardt(residuals, checkpoint.subnets, free, checkpoint.optimizer)
        meter.add(2 * CANDIDATES * sweep_work(residuals, checkpoint.subnets))
        for _ in range(STEPS_PER_DRAW):
            meter.add(optimizer.step(), iterations=1)
            iteration += 1
            if not meter.affords():
                break
        history = checkpoint.history[:: 2 if len(checkpoint.history) >= MAX_HISTORY else 1]
        checkpoint = replace(
            checkpoint,
            subnets=tuple(optimizer.subnets),
            optimizer=optimizer.state,
            draws=checkpoint.draws + 1,
            iteration=iteration,
            history=(*history, (iteration, residuals.by_term(optimizer.values))),
        )
        finalists.append((checkpoint.subnets, residuals))
        if not meter.affords():
            break
    subnets, residuals = finalists[-1]
    if settings.sampling == "adaptive" and len(finalists) > 1:
        judge = draw_uniform(layout, subnets, np.random.default_rng(checkpoint.seed), free, known)
        losses = [np.square(judge.values(judge.jets(each))).sum() for each, _ in finalists]
        subnets, residuals = finalists[int(np.argmin(np.nan_to_num(losses, nan=inf)))]
    old, new = checkpoint.tallies, _tally(residuals, subnets)
    tallies = tuple(old[k] if k in known else new[k] for k in range(layout.count))
    return replace(checkpoint, subnets=subnets, tallies=tallies)


def _bytes_for(checkpoint: Checkpoint, free: Sequence[int], residuals: float) -> float:
    """Return the memory of a Gauss-Newton step: its matrix and factors, for a chain of subnets.

    With fewer residuals than a subnet has weights, it is that of the Jacobian and the dual matrix.
    """
    weights = max(len(checkpoint.subnets[k].weights) for k in free)
    if residuals < weights:
        return 8 * residuals * (len(free) * weights + 2 * residuals)
    return 16 * weights**2 * (3 * len(free) - 2)


def _widened_if_due(
    problem: Problem, checkpoint: Checkpoint, free: Sequence[int], meter: Allowance
) -> Checkpoint:
    grows = problem.network.width is None
    widest = min(MAX_WIDTH, int((MAX_LM_WEIGHTS / problem.network.depth) ** 0.5))
    width = min(checkpoint.subnets[k].sizes[1] for k in free)
    due = checkpoint.widened_at + PATIENCE * (width / FIRST_WIDTH) ** PATIENCE_POWER
    if not grows or width >= widest or checkpoint.iteration < due:
        return checkpoint
    wider = min(widest, round(width * WIDEN_BY))
    if not meter.has_room(_bytes_for(checkpoint, free, residuals=np.inf) * (wider / width) ** 4):
        return checkpoint
    subnets = tuple(
        subnet.widened(wider, _seed_for(checkpoint.seed, k, wider))
        if k in free and subnet.sizes[1] < wider
        else subnet
        for k, subnet in enumerate(checkpoint.subnets)
    )
    return replace(checkpoint, subnets=subnets, widened_at=checkpoint.iteration)
