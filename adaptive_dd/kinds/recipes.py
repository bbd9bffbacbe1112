"""The user's own XPINN: deep subnets under Adam or L-BFGS, or under their own trainer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from statistics import median

from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.bounds.survey import Survey
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.deep import Deep
from adaptive_dd.kinds.kind import Attachments, Job, Propose, ShortRun
from adaptive_dd.kinds.surveying import bound_by_survey, surveys_of
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning import plan
from adaptive_dd.planning.budget import FLOPS_PER_SECOND, Budget, Meter
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.ranking import to_confirm
from adaptive_dd.proposers.structures import Space
from adaptive_dd.proposers.xpinn.rungs import finalists, on_rung
from adaptive_dd.proposers.xpinn.search import RecipeSearch, movable_of, space_of
from adaptive_dd.recipes.drafting import Roughness, drafted
from adaptive_dd.recipes.recipe import Recipe, recipe_from_json
from adaptive_dd.recipes.size import epoch_work, epochs_of, sizes_of
from adaptive_dd.recipes.training import Run, trained, uses_torch
from adaptive_dd.store.rows import Attachment, Outcome, Proposal, Study, Trial

_SECONDS_PER_EPOCH: dict[tuple[Problem, object], float] = {}
"""What this process last measured, for each problem and trainer. Only the clock's limits use it."""


def _survey(problem: Problem, meter: Meter) -> Survey | None:
    return next(surveys_of(problem, meter.budget * plan.SURVEY_SHARE), None)


def _drafted(job: Job, params: Mapping[str, float], meter: Meter) -> Recipe:
    layout, survey = lay_out(job.problem, job.partition), _survey(job.problem, meter)
    roughness = survey.roughness(layout) if survey else Roughness.unknown(layout)
    return drafted(layout, roughness, params)


def _counted(problem: Problem, budget: Budget) -> float:
    return min(budget.iterations, budget.work / epoch_work(problem))


def _affordable(job: Job, wanted: float, meter: Meter) -> int:
    """Return the epochs that are `wanted`, or as many as there is time for."""
    modelled = epoch_work(job.problem) / FLOPS_PER_SECOND
    pace = _SECONDS_PER_EPOCH.get((job.problem, job.trainer), modelled)
    return max(round(min(wanted, meter.left.seconds / pace)), 1)


def _pace(outcome: Outcome) -> float:
    """Return the seconds that an epoch of a trial took."""
    return max(outcome.seconds - outcome.scoring_seconds, 1e-3) / outcome.iterations


def _trained(job: Job, runs: Sequence[Run], meter: Meter) -> list[Fit]:
    began = meter.seconds
    if job.trainer:
        from adaptive_dd.kinds.own_networks import trained_by

        fits = [trained_by(job.trainer, run) for run in runs]
    else:
        fits = trained(runs, meter.memory)
    epochs = sum(run.epochs for run in runs)
    _SECONDS_PER_EPOCH[job.problem, job.trainer] = (meter.seconds - began) / epochs
    return fits


class Recipes(Deep):
    shares = plan.RECIPES

    def as_given(self, job: Job, meter: Meter) -> Fit:
        """Follow the partition's own recipe if it has one, and else the usual one."""
        problem, layout = job.problem, lay_out(job.problem, job.partition)
        recipe = recipe_from_json(layout, job.recipe) if job.recipe else _drafted(job, {}, meter)
        start = job.begun.checkpoint.subnets if job.begun else None
        if start:  # A new run's rate would wreck weights that are trained.
            recipe = replace(recipe, schedule=recipe.schedule.continued())
        epochs = _affordable(job, problem.training.epochs or _counted(problem, meter.budget), meter)
        job.observe(f"training for {epochs:,} epochs")
        return _trained(job, [Run(layout, recipe, epochs, job.seed, start)], meter)[0]

    def _short(self, job: Job, proposal: Proposal, meter: Meter) -> Run:
        problem, recipe = job.problem, _drafted(job, proposal.params, meter)
        wanted = min(_counted(problem, meter.budget), problem.training.epochs or inf)
        epochs = _affordable(job, wanted, meter)
        return Run(lay_out(problem, job.partition), recipe, epochs, job.seed)

    def short_run(self, job: Job, proposal: Proposal, meter: Meter) -> ShortRun:
        return self.short_runs([(job, proposal, meter)])[0]

    def short_runs(self, trials: Sequence[tuple[Job, Proposal, Meter]]) -> list[ShortRun]:
        job, _, meter = trials[0]
        return [ShortRun(fit) for fit in _trained(job, [self._short(*t) for t in trials], meter)]

    def final_budget(self, problem: Problem, leaders: Sequence[Trial], budget: Budget) -> Budget:
        """Give all finalists the same epochs: the user's, or as many as the slowest has time for.

        If the file gives none, they get those of a long run, and no fewer than a trial has had.
        """
        done = [trial.outcome for trial in leaders if trial.outcome and trial.outcome.iterations]
        counted = max([_counted(problem, budget), *(each.iterations for each in done)])
        wanted = counted if counted < inf and not problem.training.epochs else epochs_of(problem)
        in_time = (self.shares.networks * budget.seconds / _pace(each) for each in done)
        return replace(budget, work=inf, iterations=max(round(min([wanted, *in_time])), 1))

    def long_runs(self, job: Job, proposal: Proposal, meter: Meter) -> list[Fit]:
        """Do the full run from scratch on new seeds, as many of them as there is time for."""
        layout, recipe = lay_out(job.problem, job.partition), _drafted(job, proposal.params, meter)
        epochs = round(meter.budget.iterations)
        first = (job.begun.checkpoint.seed if job.begun else job.seed) + 1
        seeds = range(
            first, first + (plan.SEEDS if meter.budget.seconds == inf else plan.MOST_SEEDS)
        )
        runs = [Run(layout, recipe, epochs, seed % 2**32) for seed in seeds]
        if uses_torch(job.problem) and not job.trainer:
            count = _affordable(job, len(runs) * epochs, meter) // epochs
            return _trained(job, runs[: max(count, 1)], meter)
        fits: list[Fit] = []
        for run in runs:
            if not fits or _affordable(job, epochs, meter) == epochs:
                fits += _trained(job, [run], meter)
        return fits

    def known_bound(self, fit: Fit, meter: Meter, rough: bool) -> SharpBound | None:
        return bound_by_survey(fit, meter.budget * plan.SURVEY_SHARE, rough)

    def shared(self, job: Job, proposal: Proposal, meter: Meter) -> dict[Attachment, bytes]:
        if (survey := _survey(job.problem, meter)) and proposal.origin == "baseline":
            return {"survey": Corrected(survey.fit, survey.fit).to_bytes()}
        return {}

    def taken_over(self, fit: Fit, partition: Partition, seed: int) -> Fit | None:
        """Only subnets of the user's own size and activation can go on."""
        wanted = sizes_of(fit.problem), fit.problem.network.activation
        if any((subnet.sizes, subnet.activation) != wanted for subnet in fit.checkpoint.subnets):
            return None
        return super().taken_over(fit, partition, seed)

    def scale_of(self, proposal: Proposal) -> float:
        return float(plan.SECOND_RUNG**proposal.rung)

    def space_of(self, problem: Problem, proposal: Proposal) -> tuple[Space, str]:
        if proposal.kind != "recipe":
            return super().space_of(problem, proposal)
        return dict(space_of(movable_of(problem, proposal.structure))), f"family_{proposal.family}."

    def proposer(self, problem: Problem, study: Study, attachments: Attachments) -> Propose:
        return RecipeSearch(problem, study.seed, study.score, attachments).propose

    def leaders(
        self, problem: Problem, trials: Sequence[Trial], workers: int, alone: Budget | None
    ) -> list[Trial]:
        """By the clock, take fewer finalists before giving each fewer seeds."""
        done = [t.outcome for t in on_rung(trials, 0) if t.outcome and t.scores]
        if not done:
            return to_confirm(trials)
        most = plan.FINALISTS
        if alone:
            each = median(map(_pace, done)) * epochs_of(problem) * (plan.SEEDS - 0.5)
            most = min(max(workers * int(alone.seconds / each), 2), most)
        return finalists(trials, most)
