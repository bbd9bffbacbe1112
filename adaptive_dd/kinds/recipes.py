"""The user's own XPINN: deep subnets under Adam or L-BFGS, or under their own trainer."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from statistics import median

from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.deep import Deep
from adaptive_dd.kinds.kind import Attachments, Job, Propose, ShortRun
from adaptive_dd.kinds.surveying import survey_of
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
from adaptive_dd.store.rows import Attachment, Proposal, Study, Trial

_SECONDS_PER_EPOCH: dict[tuple[Problem, object], float] = {}
"""What this process last measured, for each problem and trainer. Only the clock's limits use it."""


class Recipes(Deep):
    shares = plan.RECIPES

    def _survey_limits(self, meter: Meter) -> Budget:
        return meter.budget * plan.SURVEY_SHARE

    def _recipe(self, job: Job, params: dict[str, float], meter: Meter) -> Recipe:
        layout = lay_out(job.problem, job.partition)
        survey = survey_of(job.problem, self._survey_limits(meter))
        return drafted(
            layout, survey.roughness(layout) if survey else Roughness.unknown(layout), params
        )

    def _affordable(self, job: Job, wanted: float, meter: Meter) -> int:
        """Return the epochs that are `wanted`, or as many as there is time for."""
        modelled = epoch_work(job.problem) / FLOPS_PER_SECOND
        pace = _SECONDS_PER_EPOCH.get((job.problem, job.trainer), modelled)
        return max(round(min(wanted, meter.left.seconds / pace)), 1)

    def _counted(self, job: Job, budget: Budget) -> float:
        return min(budget.iterations, budget.work / epoch_work(job.problem))

    def _full_length(self, job: Job, budget: Budget) -> float:
        """Return the epochs of the user's real run or, if the file gives none, of a long run."""
        counted = self._counted(job, budget)
        return job.problem.training.epochs or (counted if counted < inf else epochs_of(job.problem))

    def _trained(self, job: Job, runs: Sequence[Run], meter: Meter) -> list[Fit]:
        began = meter.seconds
        if job.trainer:
            from adaptive_dd.kinds.own_networks import trained_by

            fits = [trained_by(job.trainer, run) for run in runs]
        else:
            fits = trained(runs, meter.memory)
        epochs = sum(run.epochs for run in runs)
        _SECONDS_PER_EPOCH[job.problem, job.trainer] = (meter.seconds - began) / epochs
        return fits

    def as_given(self, job: Job, meter: Meter) -> Fit:
        """Follow the partition's own recipe if it has one, and else the usual one."""
        layout, start = (
            lay_out(job.problem, job.partition),
            job.begun.checkpoint.subnets if job.begun else None,
        )
        recipe = (
            recipe_from_json(layout, job.recipe) if job.recipe else self._recipe(job, {}, meter)
        )
        if start:  # A new run's rate would wreck weights that are trained.
            recipe = replace(recipe, schedule=recipe.schedule.continued())
        is_timed = meter.budget.seconds < inf and not job.problem.training.epochs
        epochs = self._affordable(
            job, inf if is_timed else self._full_length(job, meter.budget), meter
        )
        job.observe(f"training for {epochs:,} epochs")
        return self._trained(job, [Run(layout, recipe, epochs, job.seed, start)], meter)[0]

    def short_run(self, job: Job, proposal: Proposal, meter: Meter) -> ShortRun:
        recipe, layout = (
            self._recipe(job, proposal.params, meter),
            lay_out(job.problem, job.partition),
        )
        wanted = min(self._counted(job, meter.budget), job.problem.training.epochs or inf)
        run = Run(layout, recipe, self._affordable(job, wanted, meter), job.seed)
        return ShortRun(self._trained(job, [run], meter)[0])

    def long_runs(self, job: Job, proposal: Proposal, meter: Meter) -> list[Fit]:
        """Do the full run from scratch on new seeds, as many of them as there is time for."""
        recipe, layout = (
            self._recipe(job, proposal.params, meter),
            lay_out(job.problem, job.partition),
        )
        epochs = self._affordable(job, self._full_length(job, meter.budget), meter)
        first = (job.begun.checkpoint.seed if job.begun else job.seed) + 1
        runs = [Run(layout, recipe, epochs, (first + k) % 2**32) for k in range(plan.SEEDS)]
        if uses_torch(job.problem) and not job.trainer:
            return self._trained(
                job, runs[: max(self._affordable(job, inf, meter) // epochs, 1)], meter
            )
        fits: list[Fit] = []
        for run in runs:
            if not fits or self._affordable(job, epochs, meter) == epochs:
                fits += self._trained(job, [run], meter)
        return fits

    def known_bound(self, fit: Fit, meter: Meter, rough: bool) -> SharpBound | None:
        survey = survey_of(fit.problem, self._survey_limits(meter))
        return survey.bound_of(fit, rough) if survey else None

    def shared(self, job: Job, proposal: Proposal, meter: Meter) -> dict[Attachment, bytes]:
        survey = proposal.origin == "baseline" and survey_of(
            job.problem, self._survey_limits(meter)
        )
        return {"survey": Corrected(survey.fit, survey.fit).to_bytes()} if survey else {}

    def taken_over(self, fit: Fit, partition: Partition, seed: int) -> Fit | None:
        """Only subnets of the user's own size and activation can go on."""
        first, problem = fit.checkpoint.subnets[0], fit.problem
        fits = (first.sizes, first.activation) == (sizes_of(problem), problem.network.activation)
        same = (
            all(subnet.sizes == first.sizes for subnet in fit.checkpoint.subnets) if fits else False
        )
        return super().taken_over(fit, partition, seed) if same else None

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
            pace = median((each.seconds - each.scoring_seconds) / each.iterations for each in done)
            in_turn = int(alone.seconds / (pace * epochs_of(problem) * (plan.SEEDS - 1)))
            most = min(max(workers * in_turn, 2), most)
        return finalists(trials, most)
