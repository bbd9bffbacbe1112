"""One trial or long run: train, prune or score, and report."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from adaptive_dd.bounds.scores import Accuracy
from adaptive_dd.bounds.scoring import accuracy_of
from adaptive_dd.bounds.sharp import SharpBound, sharp_bound
from adaptive_dd.errors import InputError
from adaptive_dd.execution.reporting import evidence_of, report_on, unscored
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.inverse.estimate import weights_of
from adaptive_dd.inverse.kept import fitted_once
from adaptive_dd.inverse.trials import fitted
from adaptive_dd.kinds.choice import load_libraries, trainer_of
from adaptive_dd.kinds.kind import Job, ShortRun
from adaptive_dd.kinds.learned_scales import with_learned_scales
from adaptive_dd.kinds.surveying import bound_by_survey
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.partition.files import tree_from_json
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.budget import Meter, in_work
from adaptive_dd.planning.journal import FolderJournal
from adaptive_dd.planning.plan import NEAR_CHECK, ROUGH_CHECK, check_of_long_run, second_opinion
from adaptive_dd.planning.replay import CountedJournal
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reading.build import build_problem
from adaptive_dd.store.rows import Outcome
from adaptive_dd.threads import using_cores

ENOUGH = 1 / 30
"""A check ends once it knows the solution to this share of the user's tolerance."""


_FAULTS = (Diverged, InputError, MemoryError, np.linalg.LinAlgError)


def run(task: Task) -> Report:
    """Carry out a task, and those that are batched with it."""
    if not task.batched:
        return _run(task)
    tasks, began, blind = (
        (task, *task.batched),
        time.perf_counter(),
        build_problem(task.source).blind,
    )
    shorts: Sequence[ShortRun | None] = [None] * len(tasks)
    with suppress(*_FAULTS), using_cores(task.cores):  # Else each runs again, and fails alone.
        trials = [(_job(blind, each), each.proposal, Meter(each.budget)) for each in tasks]
        shorts = trainer_of(blind, task.proposal).short_runs(trials)
    share = (time.perf_counter() - began) / len(tasks)
    first, *others = (_run(*pair, share) for pair in zip(tasks, shorts, strict=True))
    return replace(first, batched=tuple(others))


def _run(task: Task, short: ShortRun | None = None, seconds_before: float = 0.0) -> Report:
    """A trial that diverges, or cannot be laid out, fails alone."""
    began, problem = time.perf_counter() - seconds_before, build_problem(task.source)
    try:
        job = _job(problem.blind, task)
        seconds = max(task.budget.seconds - (time.perf_counter() - began), 0.1)
        load_libraries(problem, job.trainer)
        with using_cores(task.cores):
            meter = Meter(replace(task.budget, seconds=seconds))
            given = problem, job, task, meter
            report = _long_run(*given) if task.confirms else _trial(*given, short)
        outcome = replace(report.outcome, limits=tuple(sorted(meter.limits_met)))
    except _FAULTS as error:
        outcome = Outcome("failed", task.proposal.tree, failure=str(error) or "out of memory")
        report = Report(outcome)
    timed = replace(outcome, seconds=time.perf_counter() - began, finished=time.time())
    return replace(report, outcome=timed)


def _job(blind: Problem, task: Task) -> Job:
    start, begun = task.start, None
    weights = start.weights if start else None
    if task.journal:
        blind, still_fits = fitted_once(task.journal, blind, task.budget, weights)
    else:
        blind, still_fits = fitted(blind, task.budget, weights, task.confirms)
    blind = with_learned_scales(blind)
    if start:
        partition = Partition(tree_from_json(start.tree, blind))
        checkpoint = Checkpoint.from_bytes(start.weights, blind.scales)
        begun = Fit(blind, partition, checkpoint, start.last_pass)
        if not still_fits:
            begun = trainer_of(blind, task.proposal).taken_over(begun, partition, checkpoint.seed)
    partition = Partition(tree_from_json(task.proposal.tree, blind))
    job = Job(blind, partition, task.seed, begun, task.tolerance, trainer=task.trainer)
    if not task.journal or blind.spectrum:  # Modes are solved in one window.
        return job
    if task.budget.is_counted:
        counted = CountedJournal(task.journal, blind, task.proposal.tree, task.budget)
        return replace(job, journal=counted)
    journal = FolderJournal(task.journal, blind, task.proposal.tree)
    return replace(job, begun=journal.networks or begun, journal=journal)


def _trial(problem: Problem, job: Job, task: Task, meter: Meter, short: ShortRun | None) -> Report:
    kind = trainer_of(job.problem, task.proposal)
    shared, surveyed = kind.shared(job, task.proposal, meter), meter.seconds
    short = short or kind.short_run(job, task.proposal, meter)
    began, budget = time.perf_counter() - surveyed, in_work(problem, meter.budget)
    if short.is_pruned:
        report = unscored(Corrected(short.fit), problem)
    else:
        sharp = kind.known_bound(short.fit, meter, rough=True)
        sharp = sharp or sharp_bound(short.fit, budget * ROUGH_CHECK, rough=True)
        if task.tolerance and sharp.relative()[1] < 3 * task.tolerance:
            sharp = sharp_bound(short.fit, budget * NEAR_CHECK, enough=ENOUGH * task.tolerance)
        report = report_on(sharp, problem)
        if not task.proposal.refines:
            report.attachments["evidence"] = evidence_of(sharp.solution).to_bytes()
    report.attachments.update(shared)
    if short.halfway:
        report.attachments["halfway"] = weights_of(short.halfway)
    figures = {"halfway_loss": short.halfway_loss, "scoring_seconds": time.perf_counter() - began}
    return replace(report, outcome=replace(report.outcome, **figures))  # type: ignore[arg-type]


def _long_run(problem: Problem, job: Job, task: Task, meter: Meter) -> Report:
    kind, journal = trainer_of(job.problem, task.proposal), job.journal
    kept = journal.is_trained and journal.networks
    fits = [kept] if kept else kind.long_runs(job, task.proposal, meter)
    budget, enough = check_of_long_run(problem, meter, kind.shares), ENOUGH * (task.tolerance or 0)
    seeds: tuple[Accuracy, ...] = ()
    if len(fits) > 1:
        rough = [
            kind.known_bound(fit, meter, True)
            or sharp_bound(fit, budget * (ROUGH_CHECK / len(fits)), True)
            for fit in fits
        ]
        seeds = tuple(accuracy_of(sharp, problem.reference) for sharp in rough)
        fits = [fits[k] for k in np.argsort([each.error_estimate for each in seeds])]
    journal.keep(fit := fits[len(fits) // 2], is_trained=True)
    sharp = kind.known_bound(fit, meter, rough=False)
    sharp = sharp or sharp_bound(fit, budget, enough=enough, journal=journal, run=meter)
    report = report_on(sharp if sharp.is_settled else _second_opinion(sharp, meter), problem)
    return replace(report, outcome=replace(report.outcome, seeds=seeds))


def _second_opinion(sharp: SharpBound, run: Meter) -> SharpBound:
    """Check deep networks against fresh tiles, so that no leader loses for want of a check."""
    fit = sharp.fit
    found = None if fit.is_shallow else bound_by_survey(fit, second_opinion(run), rough=False)
    return found if found and found.is_settled else sharp
