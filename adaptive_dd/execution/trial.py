"""One trial or confirmation run: train, prune or score, and report."""

import json
import time
from dataclasses import replace
from typing import Literal

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.correction.fit_loss import fit_loss
from adaptive_dd.correction.scoring import score, with_errors
from adaptive_dd.correction.sharp import SharpBound, sharp_bound
from adaptive_dd.errors import InputError
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.partition.files import describe, tree_from_json, tree_to_json
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.plots.fields import quality_slice
from adaptive_dd.problem.build import build_problem
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.evidence import Evidence, evidence_points
from adaptive_dd.store.rows import Attachment, Outcome
from adaptive_dd.xpinn.budget import Budget
from adaptive_dd.xpinn.checkpoint import Checkpoint
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.loss.points import residual_magnitudes
from adaptive_dd.xpinn.loss.residuals import Diverged
from adaptive_dd.xpinn.shock_fitting import AnchoredCut, advance_with_cuts
from adaptive_dd.xpinn.training import start

LONG_RUN = (0.5, 0.2, 0.15, 0.15)
"""A long run's stages. The one with the least product of sharp bound and estimate is kept."""


def run(task: Task) -> Report:
    """Carry out a task. A trial that diverges, or cannot be laid out, fails alone."""
    began, problem = time.perf_counter(), build_problem(task.source)
    try:
        report = (_confirmation if task.confirms else _trial)(problem, task)
    except (Diverged, InputError, MemoryError, np.linalg.LinAlgError) as error:
        report = Report(
            Outcome("failed", task.proposal.tree, failure=str(error) or "out of memory")
        )
    timed = replace(report.outcome, seconds=time.perf_counter() - began, finished=time.time())
    return replace(report, outcome=timed)


def _started(problem: Problem, task: Task) -> Fit | None:
    if task.start is None:
        return None
    tree, weights = task.start
    partition = Partition(tree_from_json(tree, problem.scope))
    return Fit(problem.blind, partition, Checkpoint.from_bytes(weights, problem.scales))


def _trial(problem: Problem, task: Task) -> Report:
    """Train in two halves. A child takes its parent's first half as its own, so work is equal."""
    blind, proposal, half = problem.blind, task.proposal, task.budget * 0.5
    partition = Partition(tree_from_json(proposal.tree, problem.scope))
    hinges = [AnchoredCut(*anchored_cut) for anchored_cut in proposal.hinges]
    if parent := _started(problem, task):
        halfway = inherited(parent, partition, task.seed)
        fit, rest = advance_with_cuts(halfway, hinges, half * 0.4), half * 0.6
    else:
        untrained = Fit(blind, partition, start(blind, partition, task.seed))
        fit, rest = advance_with_cuts(untrained, hinges, half), half
        halfway = fit
    loss = fit_loss(fit)
    if proposal.prune_above is not None and loss > proposal.prune_above:
        report = report_on(fit, problem, "pruned")
    else:
        report = report_on(advance_with_cuts(fit, hinges, rest), problem, "rough")
        report.attachments["halfway"] = halfway.checkpoint.to_bytes()
    return replace(report, outcome=replace(report.outcome, halfway_loss=loss))


def inherited(parent: Fit, partition: Partition, seed: int) -> Fit:
    """Start each subnet as the parent's subnet that owns most of its subdomain."""
    layout, rng = lay_out(parent.problem, partition), np.random.default_rng(0)
    subnets = []
    for k, frame in enumerate(layout.frames):
        donor = np.bincount(parent.partition.label(layout.scatter(k, 256, rng))).argmax()
        subnets.append(parent.checkpoint.subnets[donor].reframed(frame))
    checkpoint = replace(
        parent.checkpoint, subnets=tuple(subnets), seed=seed, optimizer={}, tallies=()
    )
    return Fit(parent.problem, partition, checkpoint)


def _confirmation(problem: Problem, task: Task) -> Report:
    fit = _started(problem, task)
    assert fit is not None
    hinges = [AnchoredCut(*anchored_cut) for anchored_cut in task.proposal.hinges]
    fit = trained_on(fit, hinges, task.budget)
    return report_on(fit, problem, "full")


def trained_on(fit: Fit, hinges: list[AnchoredCut], budget: Budget) -> Fit:
    """Train for long, and return the best stage: near a singularity the error falls in fits."""
    stages, ones = [], np.ones(len(fit.problem.fields))
    for share in LONG_RUN:
        fit = advance_with_cuts(fit, hinges, budget * share)
        bound, estimate = sharp_bound(fit, rough=True).figures(ones)
        stages.append((bound * estimate, fit))
    return min(stages, key=lambda stage: stage[0])[1]


def report_on(fit: Fit, problem: Problem, scoring: Literal["pruned", "rough", "full"]) -> Report:
    """Report on a fit. A pruned one gets no bounds."""
    began, checkpoint = time.perf_counter(), fit.checkpoint
    sharp = None if scoring == "pruned" else sharp_bound(fit, rough=scoring == "rough")
    scores = score(sharp) if sharp else None
    if scores and not np.isfinite(scores.log_theorem_bound + scores.sharp.bound):
        raise Diverged("training diverged: its bounds are not finite")
    outcome = Outcome(
        "complete" if sharp else "pruned",
        tree_to_json(fit.partition.root, problem.scope),
        tuple(describe(cut, problem) for cut in fit.partition.cuts),
        iterations=checkpoint.iteration,
        train_loss=sum(checkpoint.history[-1][1].values()) if checkpoint.history else None,
        fit_loss=fit_loss(fit),
        scores=with_errors(scores, fit, problem.reference) if scores else None,
    )
    attachments: dict[Attachment, bytes] = {
        "history": json.dumps(checkpoint.history).encode(),
        "picture": quality_slice(fit, sharp).to_bytes(),
        "weights": checkpoint.to_bytes(),
    }
    if sharp:
        attachments["evidence"] = _evidence(sharp).to_bytes()
    return Report(replace(outcome, scoring_seconds=time.perf_counter() - began), attachments)


def _evidence(sharp: SharpBound) -> Evidence:
    def logarithm(values: Array) -> Array:
        return np.log10(np.nan_to_num(values) + 1e-30)

    fit, points = sharp.fit, evidence_points(sharp.fit.problem.domain)
    return Evidence(
        logarithm(residual_magnitudes(fit.layout, fit.checkpoint.subnets, points)),
        logarithm(np.linalg.norm(sharp.correction(points), axis=1)),
        logarithm(np.linalg.norm(fit.gradients(points), axis=(0, 1))),
    )
