"""One run on a given partition, outside any study."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, isfinite
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from adaptive_dd.bounds.sharp import sharp_bound
from adaptive_dd.budget import Budget, trial_budget
from adaptive_dd.errors import InputError, located
from adaptive_dd.execution.as_given import inherited, trained_as_given
from adaptive_dd.execution.executors import cores
from adaptive_dd.execution.trial import report_on, scoring_budget
from adaptive_dd.export.folder import refuse_to_overwrite
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.inverse.trials import fitted
from adaptive_dd.networks.kernels.backends import backend_for
from adaptive_dd.partition.files import from_document, parse_json, tree_to_json
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.diagnosis import broken_assumptions, warnings_for_study
from adaptive_dd.problem.reading.build import load_problem
from adaptive_dd.readers.files import read_bytes
from adaptive_dd.solution import PARTITION, WEIGHTS, Solution
from adaptive_dd.store.rows import Proposal, Trial
from adaptive_dd.study.studies import ProblemLike, check_seed
from adaptive_dd.study.summary import assumptions_json, trial_json
from adaptive_dd.study.verdict import accuracy_of, opening
from adaptive_dd.threads import using_cores
from adaptive_dd.tiles.journal import NO_JOURNAL, FolderJournal, discard
from adaptive_dd.tiles.scales import with_learned_scales
from adaptive_dd.tiles.training import Observer

PartitionLike = str | Path | Mapping[str, Any] | Sequence[str] | None
_TRAINING_SHARE, _SCORING_SECONDS = 0.35, 5.0


def train(
    problem: ProblemLike,
    partition: PartitionLike = None,
    *,
    seconds: float | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
) -> Solution:
    """Train on one partition: none, a list of cuts as text, a JSON file, or an export to continue.

    Without `seconds`, it trains for as long as a confirmed trial. With `seconds` and `out`, a
    call that was stopped goes on from its finished windows when it is made again.
    """
    return train_once(problem, partition, seconds, seed, out, force, lambda line: None)


def train_once(
    given: ProblemLike,
    partition: PartitionLike,
    seconds: float | None,
    seed: int,
    out: str | Path | None,
    force: bool,
    observe: Observer,
    formats: Sequence[str] = (),
) -> Solution:
    """Do what `train` does, and tell `observe` of each step."""
    problem = load_problem(given)
    if seconds is not None and not (seconds > 0 and isfinite(seconds)):
        raise InputError("seconds must be a number above zero")
    check_seed(seed)
    if out is not None:
        refuse_to_overwrite(Path(out), force)
    blind = problem.blind
    if problem.observations:
        starting_point(blind, partition, seed)  # A wrong partition is refused before the fit.
        began = time.perf_counter()
        with threadpool_limits(1):
            blind = fitted(blind, seconds or inf, observe=observe)[0]
        seconds = seconds and max(seconds - (time.perf_counter() - began), seconds / 10)
    blind = with_learned_scales(blind)
    chosen, start = starting_point(blind, partition, seed)
    whole = Budget(seconds=seconds) if seconds else trial_budget(problem)
    if not seconds and not problem.training.iterations:
        whole *= 1 + problem.search.confirmation
    began, journal = time.perf_counter(), NO_JOURNAL
    unfinished = None if out is None else Path(f"{Path(out).resolve()}.unfinished")
    if unfinished and seconds and seconds > _SCORING_SECONDS and not problem.observations:
        journal = FolderJournal(unfinished, blind, [tree_to_json(chosen.root, blind), seed])
    backend_for(blind.training)  # The limit on threads holds only for libraries that are loaded.
    with using_cores(cores()):
        if seconds:  # A short run is scored after its time, and a long one mostly within it.
            whole = Budget(seconds=min(seconds, _TRAINING_SHARE * seconds + _SCORING_SECONDS))
        if journal.networks and journal.is_trained:
            fit = journal.networks
        else:
            start = journal.networks or start
            fit = trained_as_given(blind, chosen, seed, whole, start, observe, journal)
            journal.keep(fit, is_trained=True)
        spent = time.perf_counter() - began
        observe("estimating the error, and correcting it")
        if seconds:
            due = max(seconds - spent, 0) + min(seconds, _SCORING_SECONDS)
            budget = Budget(seconds=max(due, _SCORING_SECONDS / 2))
            sharp = sharp_bound(fit, budget, due=due, journal=journal)
        else:
            sharp = sharp_bound(fit, scoring_budget(blind, whole))
        outcome = replace(report_on(sharp, problem).outcome, seconds=spent)
    solution = Solution(
        problem,
        sharp.solution,
        _summary(
            problem, Trial(0, Proposal("user", outcome.tree, fit.partition.count, 0), outcome)
        ),
    )
    if out is not None and unfinished:
        observe("writing the export")
        solution.export(out, formats=formats, force=force)
        discard(unfinished)
    return solution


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
        "warnings": list(dict.fromkeys([*trial.scores.warnings, *warnings_for_study(problem)])),
    }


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
    fit = Fit(problem, stored, checkpoint)
    # A partition edited into another number of parts starts afresh, as do other subnets.
    if len(checkpoint.subnets) != stored.count or problem.kind == (
        "deep" if fit.is_shallow else "shallow"
    ):
        return partition, None
    if fit.is_shallow:  # The problem may have changed too, so the old solution only guides Newton.
        guide = replace(fit, checkpoint=replace(checkpoint, mean_residual=inf))
        return partition, guide if partition is stored else None
    fit = inherited(fit, partition, checkpoint.seed + seed)
    return partition, replace(
        fit, checkpoint=replace(fit.checkpoint, optimizer=_damping(checkpoint))
    )


def _damping(checkpoint: Checkpoint) -> dict[str, Any]:
    return {name: value for name, value in checkpoint.optimizer.items() if name == "damping"}


def _checked(problem: Problem, partition: Partition) -> Partition:
    """Refuse a partition with an empty part, and add the pinned cuts if it lacks them."""
    (tiling_of if partition.grids else lay_out)(problem, partition)
    pinned = with_pinned(problem, partition)
    return partition if pinned.count == partition.count else pinned
