"""One run on a given partition, outside any study."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf, isfinite
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from adaptive_dd.bounds.sharp import SharpBound, sharp_bound
from adaptive_dd.errors import InputError, located
from adaptive_dd.execution.executors import cores
from adaptive_dd.execution.reporting import outcome_of
from adaptive_dd.export.folder import refuse_to_overwrite
from adaptive_dd.export.provenance import call_of
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.inverse.kept import fitted_once
from adaptive_dd.inverse.trials import fitted
from adaptive_dd.kinds.choice import kind_of, load_libraries
from adaptive_dd.kinds.kind import Job, Kind, Observer
from adaptive_dd.kinds.learned_scales import with_learned_scales
from adaptive_dd.kinds.to_tolerance import approaches
from adaptive_dd.partition.files import from_document, parse_json, tree_to_json
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.budget import Meter
from adaptive_dd.planning.journal import NO_JOURNAL, FolderJournal, discard
from adaptive_dd.planning.memory import COORDINATOR, memory_limit
from adaptive_dd.planning.plan import CHECK_SECONDS, TOLERANCE_SECONDS, Plan
from adaptive_dd.problem.idle_settings import refuse_idle_settings
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.diagnosis import broken_assumptions, warnings_for_study
from adaptive_dd.problem.reading.build import load_problem
from adaptive_dd.proposers.ranking import is_within
from adaptive_dd.readers.files import read_bytes
from adaptive_dd.recipes.recipe import is_for_other_places
from adaptive_dd.solution import PARTITION, PROBLEM, WEIGHTS, Solution
from adaptive_dd.store.rows import Outcome, Proposal, Trial
from adaptive_dd.study.studies import ProblemLike, check_seed
from adaptive_dd.study.summary import assumptions_json, trial_json
from adaptive_dd.study.verdict import accuracy_of, limits_met, missed_tolerance, opening
from adaptive_dd.threads import using_cores

PartitionLike = str | Path | Mapping[str, Any] | Sequence[str] | None


def train(
    problem: ProblemLike,
    partition: PartitionLike = None,
    *,
    seconds: float | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
    memory: float | None = None,
    tolerance: float | None = None,
) -> Solution:
    """Train on one partition: none, a list of cuts as text, a JSON file, or an export to continue.

    Without `seconds`, it trains for as long as a confirmed trial. With `seconds` and `out`, a
    call that was stopped goes on from its finished windows when it is made again.

    With a `tolerance`, it stops once the solution is trusted and its estimate is below that, and
    `seconds` is a limit. Without a partition, it then chooses its own tiles.
    """
    return train_once(
        problem, partition, seconds, seed, out, force, memory, lambda line: None, (), tolerance
    )


def train_once(
    given: ProblemLike,
    partition: PartitionLike,
    seconds: float | None,
    seed: int,
    out: str | Path | None,
    force: bool,
    memory: float | None,
    observe: Observer,
    formats: Sequence[str] = (),
    tolerance: float | None = None,
) -> Solution:
    """Do what `train` does, and tell `observe` of each step."""
    problem = load_problem(given)
    for name, number in (("seconds", seconds), ("tolerance", tolerance)):
        if number is not None and not (number > 0 and isfinite(number)):
            raise InputError(f"{name} must be a number above zero")
    check_seed(seed)
    refuse_idle_settings(problem)
    if out is not None:
        refuse_to_overwrite(Path(out), force)
    blind, kind = problem.blind, kind_of(problem)
    limit = seconds or (TOLERANCE_SECONDS if tolerance else inf)
    plan = Plan(blind, kind.shares, limit, cores(), memory_limit(memory, held=COORDINATOR))
    unfinished = None if out is None else Path(f"{Path(out).resolve()}.unfinished")
    is_long = CHECK_SECONDS < plan.seconds < inf and not tolerance
    if problem.observations:
        starting_point(blind, partition, seed)  # A wrong partition is refused before the fit.
        began = time.perf_counter()
        with threadpool_limits(1):
            fitting = partial(fitted_once, unfinished) if unfinished and is_long else fitted
            budget = replace(plan.single_run, seconds=plan.seconds)
            blind = fitting(blind, budget, observe=observe)[0]
        plan = replace(
            plan, seconds=max(plan.seconds - (time.perf_counter() - began), plan.seconds / 10)
        )
    blind = with_learned_scales(blind)
    (chosen, start), journal = starting_point(blind, partition, seed), NO_JOURNAL
    if unfinished and is_long and not problem.spectrum:  # Modes are solved in one window.
        journal = FolderJournal(unfinished, blind, [tree_to_json(chosen.root, blind), seed])
    recipe, notes = recipe_for(blind, chosen, partition) if problem.follows_recipe else (None, [])
    job = Job(
        blind,
        chosen,
        seed,
        journal.networks or start,
        tolerance,
        journal,
        observe,
        recipe=recipe,
    )
    load_libraries(blind)
    with using_cores(plan.cores):
        if tolerance:
            is_free = partition is None and blind.kind != "deep" and not blind.follows_recipe
            sharp, outcome = _to_tolerance(problem, kind, job, is_free, plan)
        else:
            sharp, outcome = _for_its_time(problem, kind, job, plan)
    trial = _as_trial(sharp, outcome)
    if tolerance and not is_within(trial, tolerance):
        notes.append(missed_tolerance(trial, tolerance))
    source = partition if isinstance(partition, str | Path) else partition and PARTITION
    options = {"partition": str(source) if source else None, "seconds": seconds, "memory": memory}
    options |= {"tolerance": tolerance} if tolerance else {}
    call = call_of("train", PROBLEM, seed=seed, **options, out="again") | {"workers": plan.cores}
    summary = _summary(problem, trial)
    summary |= {"warnings": summary["warnings"] + notes, "provenance": {**call, "calls": [call]}}
    solution = Solution(problem, sharp.solution, summary)
    if out is not None and unfinished:
        observe("writing the export")
        solution.export(out, formats=formats, force=force)
        discard(unfinished)
    return solution


def _as_trial(sharp: SharpBound, outcome: Outcome) -> Trial:
    return Trial(0, Proposal("user", outcome.tree, sharp.fit.partition.count, 0), outcome)


def _for_its_time(problem: Problem, kind: Kind, job: Job, plan: Plan) -> tuple[SharpBound, Outcome]:
    meter, journal = Meter(plan.single_run), job.journal
    fit = (journal.is_trained and journal.networks) or kind.as_given(job, meter)
    journal.keep(fit, is_trained=True)
    job.observe("estimating the error, and correcting it")
    spent = meter.seconds
    budget, due = plan.single_check(spent)
    sharp = sharp_bound(fit, budget, due=due, journal=journal, run=meter)
    outcome = outcome_of(sharp, problem)
    return sharp, replace(outcome, seconds=spent, limits=tuple(sorted(meter.limits_met)))


def _to_tolerance(
    problem: Problem, kind: Kind, job: Job, is_free: bool, plan: Plan
) -> tuple[SharpBound, Outcome]:
    """Return the first result within the tolerance, or the best once more time cannot help."""
    meter, best = Meter(replace(plan.single_run, seconds=plan.seconds)), None
    for sharp in approaches(kind, job, is_free, meter):
        outcome = replace(outcome_of(sharp, problem), limits=tuple(sorted(meter.limits_met)))
        assert outcome.scores is not None
        rank = not outcome.scores.trusted, outcome.scores.delivered.error_estimate
        is_met = is_within(_as_trial(sharp, outcome), job.tolerance)
        has_gained = best is None or is_met or rank < best[0]
        best = (rank, sharp, outcome) if has_gained else best
        if is_met or outcome.scores.is_final or (is_free and not has_gained):
            break
    assert best is not None
    return best[1], replace(best[2], seconds=meter.seconds)


def _summary(problem: Problem, trial: Trial) -> dict[str, Any]:
    assert trial.scores is not None
    shown = trial_json(trial, fits=True, confirmed=False)
    return {
        "study": None,
        "problem": problem.name,
        "dimension": problem.dimension,
        "delta": problem.search.delta,
        "verdict": " ".join(
            [
                *opening(trial, trial.scores.warnings),
                f"Trained on {trial.proposal.subdomains:,} subdomain(s).",
                accuracy_of(trial),
            ]
        ),
        "trusted": trial.scores.trusted,
        "assumptions": assumptions_json(broken_assumptions(problem)),
        "baseline": None,
        "best": shown,
        "best_by_theorem": shown,
        "exported": shown,
        "confirmations": [],
        "trials": [shown],
        "warnings": list(
            dict.fromkeys(
                [
                    *trial.scores.warnings,
                    *trial.scores.notes,
                    *limits_met(trial),
                    *warnings_for_study(problem),
                ]
            )
        ),
    }


def recipe_for(
    problem: Problem, partition: Partition, given: PartitionLike
) -> tuple[Mapping[str, Any] | None, list[str]]:
    """Return the recipe in a partition's document or, if that is for other places, a warning."""
    if isinstance(given, str | Path):
        given = parse_json(
            read_bytes(Path(given) / PARTITION if Path(given).is_dir() else Path(given))
        )
    recipe = given.get("recipe") if isinstance(given, Mapping) else None
    if recipe and is_for_other_places(lay_out(problem, partition), recipe):
        return None, ["the partition's recipe is for other cuts or conditions, so it was not used"]
    return recipe, []


def starting_point(
    problem: Problem, given: PartitionLike, seed: int
) -> tuple[Partition, Fit | None]:
    """Return the partition, and the fit to go on from if weights lie beside its file."""
    if not isinstance(given, str | Path):
        return _checked(
            problem, Partition() if given is None else from_document(given, problem)
        ), None
    path = Path(given) / PARTITION if Path(given).is_dir() else Path(given)
    content, weights = read_bytes(path), path.with_name(WEIGHTS)
    with located(str(path)):
        stored = from_document(parse_json(content), problem)
        partition = _checked(problem, stored)
    if path.name != PARTITION or not weights.is_file():
        return partition, None
    with located(str(weights)):
        checkpoint = Checkpoint.from_bytes(read_bytes(weights, inf), problem.scales)
    if len(checkpoint.subnets) != stored.count:  # It was edited into another number of parts.
        return partition, None
    fit = Fit(problem, stored, checkpoint)
    return partition, kind_of(problem).taken_over(fit, partition, checkpoint.seed + seed)


def _checked(problem: Problem, partition: Partition) -> Partition:
    """Refuse a partition with an empty part, and add the pinned cuts if it lacks them."""
    (tiling_of if partition.is_tiled else lay_out)(problem, partition)
    pinned = with_pinned(problem, partition)
    return partition if pinned.count == partition.count else pinned
