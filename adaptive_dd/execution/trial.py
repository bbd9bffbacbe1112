"""One trial or confirmation run: train, prune or score, and report."""

import json
import time
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.fit_loss import fit_loss
from adaptive_dd.bounds.scoring import score, with_errors
from adaptive_dd.bounds.sharp import ROUGH_SHARE, SharpBound, sharp_bound
from adaptive_dd.budget import Budget, Meter, standard_work
from adaptive_dd.deep.shock_fitting import AnchoredCut, advance_with_cuts
from adaptive_dd.deep.training import start
from adaptive_dd.errors import InputError
from adaptive_dd.execution.as_given import inherited, trained_as_given, trained_on
from adaptive_dd.execution.shares import (
    COSTLY_MARCH_SHARE,
    FURTHER_OVERRUN,
    NETWORKS_SHARE,
    OVERRUN,
    further_pass,
    is_costly_march,
)
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.inverse.estimate import weights_of
from adaptive_dd.inverse.trials import fitted, with_inference
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.outputs.estimates import with_outputs
from adaptive_dd.outputs.sensitivity import functionals_of
from adaptive_dd.partition.files import describe_all, tree_from_json, tree_to_json
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.partition.tree import Partition
from adaptive_dd.plots.fields import quality_slice
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reading.build import build_problem
from adaptive_dd.proposers.evidence import Evidence, evidence_points
from adaptive_dd.proposers.recipes import Recipe
from adaptive_dd.store.rows import Attachment, Outcome
from adaptive_dd.threads import using_cores
from adaptive_dd.tiles.journal import NO_JOURNAL, FolderJournal, Journal
from adaptive_dd.tiles.scales import with_learned_scales
from adaptive_dd.tiles.training import refined

_WORK_PER_ITERATION = 3e8


def run(task: Task) -> Report:
    """Carry out a task. A trial that diverges, or cannot be laid out, fails alone."""
    began, problem = time.perf_counter(), build_problem(task.source)
    try:
        weights = task.start[1] if task.start else None
        blind, still_fits = fitted(problem.blind, task.budget.seconds, weights, task.confirms)
        if not still_fits and task.proposal.kind != "deep":
            task = replace(task, start=None)
        blind = with_learned_scales(blind)
        budget = replace(
            task.budget, seconds=max(task.budget.seconds - (time.perf_counter() - began), 0.1)
        )
        with using_cores(task.cores):
            carry_out = _confirmation if task.confirms else _trial
            report = carry_out(problem, blind, replace(task, budget=budget))
    except (Diverged, InputError, MemoryError, np.linalg.LinAlgError) as error:
        report = Report(
            Outcome("failed", task.proposal.tree, failure=str(error) or "out of memory")
        )
    timed = replace(report.outcome, seconds=time.perf_counter() - began, finished=time.time())
    return replace(report, outcome=timed)


def _started(blind: Problem, task: Task) -> Fit | None:
    if task.start is None:
        return None
    tree, weights = task.start
    partition = Partition(tree_from_json(tree, blind))
    return Fit(blind, partition, Checkpoint.from_bytes(weights, blind.scales))


def scoring_budget(problem: Problem, training: Budget) -> Budget:
    """Return a budget like that of some training, even one that is counted in iterations."""
    if training.iterations == inf:
        return training
    work = min(training.iterations * _WORK_PER_ITERATION, 8 * standard_work(problem).work)
    return Budget(max(work, standard_work(problem).work / 4), training.seconds)


def _trained(blind: Problem, task: Task, meter: Meter, journal: Journal = NO_JOURNAL) -> Fit:
    """Refine tiles, or train a partition as it is given."""
    begun = journal.networks or _started(blind, task)
    if task.proposal.kind == "either":
        partition = Partition(tree_from_json(task.proposal.tree, blind))
        return trained_as_given(blind, partition, task.seed, meter.budget, begun, journal=journal)
    return _refined(blind, task, meter, begun, journal, OVERRUN if task.confirms else 1.0)


def _refined(
    blind: Problem, task: Task, meter: Meter, begun: Fit | None, journal: Journal, overrun: float
) -> Fit:
    recipe = Recipe.of(blind, task.proposal.params)
    roots = tiling_of(blind, Partition(tree_from_json(task.proposal.tree, blind))).tiles
    goal = recipe.goal(_aim(task))
    if blind.outputs:
        goal = replace(goal, outputs=partial(functionals_of, blind))
    return refined(blind, roots, recipe.features, goal, meter, begun, journal, overrun)


def _aim(task: Task) -> float:
    """Return a score for the tiles below which the user's tolerance is sure to be met."""
    return (task.tolerance or 0) * 1e-4


def _trial(problem: Problem, blind: Problem, task: Task) -> Report:
    if task.proposal.kind == "deep":
        return _deep_trial(problem, blind, task)
    return _scored_roughly(_trained(blind, task, Meter(task.budget)), problem, task)


def _deep_trial(problem: Problem, blind: Problem, task: Task) -> Report:
    """Train in two halves. A child takes its parent's first half as its own, so work is equal."""
    proposal, half = task.proposal, task.budget * 0.5
    partition = Partition(tree_from_json(proposal.tree, problem))
    anchored = [AnchoredCut(*cut) for cut in proposal.anchors]
    if (parent := _started(blind, task)) and not parent.is_shallow:
        halfway = inherited(parent, partition, task.seed)
        fit, rest = advance_with_cuts(halfway, anchored, half * 0.4), half * 0.6
    else:
        untrained = Fit(blind, partition, start(blind, partition, task.seed))
        fit, rest = advance_with_cuts(untrained, anchored, half), half
        halfway = fit
    loss = fit_loss(fit)
    if proposal.prune_above is not None and loss > proposal.prune_above:
        report = _unscored(Corrected(fit), problem)
    else:
        report = _scored_roughly(advance_with_cuts(fit, anchored, rest), problem, task)
        report.attachments["halfway"] = weights_of(halfway)
    return replace(report, outcome=replace(report.outcome, halfway_loss=loss))


def _scored_roughly(fit: Fit, problem: Problem, task: Task) -> Report:
    began, budget = time.perf_counter(), scoring_budget(problem, task.budget)
    sharp = sharp_bound(fit, budget * ROUGH_SHARE, rough=True)
    if task.tolerance and sharp.relative()[1] < 3 * task.tolerance:
        sharp = sharp_bound(fit, budget * 3, enough=task.tolerance / 30)
    report = report_on(sharp, problem)
    if task.proposal.kind != "shallow":
        report.attachments["evidence"] = _evidence(sharp.solution).to_bytes()
    return replace(
        report, outcome=replace(report.outcome, scoring_seconds=time.perf_counter() - began)
    )


def _trained_at_length(blind: Problem, task: Task, whole: Meter, journal: Journal) -> Fit:
    """Train shallow subnets for as much of the `whole` run as their check can spare."""
    kind = task.proposal.kind
    if not (kind == "shallow" and is_costly_march(blind, whole)):
        return _trained(blind, task, whole.part(NETWORKS_SHARE[kind]), journal)
    fit = _trained(blind, task, whole.part(COSTLY_MARCH_SHARE), journal)
    further = further_pass(fit, whole)
    return _refined(blind, task, further, fit, journal, FURTHER_OVERRUN) if further else fit


def _confirmation(problem: Problem, blind: Problem, task: Task) -> Report:
    kind, whole = task.proposal.kind, Meter(scoring_budget(problem, task.budget))
    journal = NO_JOURNAL
    if task.journal and not blind.observations:
        journal = FolderJournal(task.journal, blind, task.proposal.tree)
    if journal.networks and journal.is_trained:
        fit = journal.networks
    elif kind == "deep":
        begun = _started(blind, task)
        assert begun is not None
        budget = replace(task.budget, seconds=task.budget.seconds * NETWORKS_SHARE[kind])
        fit = trained_on(begun, [AnchoredCut(*cut) for cut in task.proposal.anchors], budget)
    else:
        fit = _trained_at_length(blind, task, whole, journal)
    journal.keep(fit, is_trained=True)
    if kind != "shallow":
        whole.add(whole.budget.work * NETWORKS_SHARE[kind] if whole.budget.work < inf else 0)
    enough, training = (task.tolerance or 0) / 30, whole if kind == "shallow" else None
    sharp = sharp_bound(fit, whole.left, enough=enough, journal=journal, training=training)
    return report_on(sharp, problem)


def _unscored(solution: Corrected, problem: Problem) -> Report:
    """Report on a fit without its bounds, as on one that was pruned."""
    fit, checkpoint = solution.fit, solution.fit.checkpoint
    outcome = Outcome(
        "pruned",
        tree_to_json(fit.partition.root, problem),
        tuple(describe_all(fit.partition, problem)),
        iterations=checkpoint.iteration,
        train_loss=sum(checkpoint.history[-1][1].values()) if checkpoint.history else None,
        fit_loss=fit_loss(fit),
    )
    attachments: dict[Attachment, bytes] = {
        "history": json.dumps(checkpoint.history).encode(),
        "picture": quality_slice(solution).to_bytes(),
        "weights": weights_of(fit),
    }
    return Report(outcome, attachments)


def report_on(sharp: SharpBound, problem: Problem) -> Report:
    """Report on a scored fit. Only here is the reference looked at."""
    scores, report = score(sharp), _unscored(sharp.solution, problem)
    if not np.isfinite(scores.log_theorem_bound + scores.sharp.bound):
        raise Diverged("training diverged: its bounds are not finite")
    if sharp.solution.tiles and (sharp.solution.delivered or not sharp.is_rough):
        report.attachments["correction"] = sharp.solution.to_bytes()
    scores = with_outputs(with_errors(scores, sharp, problem.reference), sharp, problem.reference)
    scores = with_inference(scores, sharp, problem.reference)
    return replace(report, outcome=replace(report.outcome, state="complete", scores=scores))


def _evidence(solution: Corrected) -> Evidence:
    def logarithm(values: Array) -> Array:
        return np.log10(np.nan_to_num(values) + 1e-30)

    fit, points = solution.fit, evidence_points(solution.problem.domain)
    return Evidence(
        logarithm(fit.residuals(points)),
        logarithm(np.linalg.norm(solution.correction(points), axis=1)),
        logarithm(np.linalg.norm(fit.gradients(points), axis=(0, 1))),
    )
