"""One run on a given partition, outside any study."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from adaptive_dd.errors import InputError, located
from adaptive_dd.execution.trial import inherited, report_on, trained_on
from adaptive_dd.export.folder import refuse_to_overwrite
from adaptive_dd.partition.files import from_document, parse_json
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.build import load_problem
from adaptive_dd.problem.diagnosis import warnings_for_study
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.source import MAX_PROBLEM_BYTES
from adaptive_dd.readers.files import read_bytes
from adaptive_dd.solution import PARTITION, WEIGHTS, Solution
from adaptive_dd.store.rows import Proposal, Trial
from adaptive_dd.study.studies import ProblemLike, check_seed
from adaptive_dd.study.summary import trial_json
from adaptive_dd.study.verdict import accuracy_of
from adaptive_dd.xpinn.budget import Budget, trial_budget
from adaptive_dd.xpinn.checkpoint import Checkpoint
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.kernels.backends import backend_for
from adaptive_dd.xpinn.training import advance, start

PartitionLike = str | Path | Mapping[str, Any] | Sequence[str] | None
_OPENING = 0.15
"""The share of a run's time in which slabs are marched, before all subnets train together."""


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

    Without `seconds`, it trains for as long as a confirmed trial.
    """
    problem = load_problem(problem)
    if seconds is not None and not (seconds > 0 and isfinite(seconds)):
        raise InputError("seconds must be a number above zero")
    check_seed(seed)
    if out is not None:
        refuse_to_overwrite(Path(out), force)
    fit = starting_fit(problem.blind, partition, seed)
    backend_for(problem.training)
    whole = Budget(seconds=seconds) if seconds else trial_budget(problem)
    if not seconds and not problem.training.iterations:
        whole *= 1 + problem.search.confirmation
    began = time.perf_counter()
    with threadpool_limits(1):  # These matrices are too small for threads to pay.
        fit = replace(
            fit, checkpoint=advance(fit.problem, fit.partition, fit.checkpoint, whole * _OPENING)
        )
        fit = trained_on(fit, [], whole * (1 - _OPENING))
        spent = time.perf_counter() - began
        outcome = replace(report_on(fit, problem, "full").outcome, seconds=spent)
    solution = Solution(
        problem,
        fit,
        _summary(
            problem, Trial(0, Proposal("user", outcome.tree, fit.partition.count, 0), outcome)
        ),
    )
    if out is not None:
        solution.export(out, force=force)
    return solution


def _summary(problem: Problem, trial: Trial) -> dict[str, Any]:
    assert trial.scores is not None
    shown = trial_json(trial, fits=True, confirmed=False)
    return {
        "study": None,
        "problem": problem.name,
        "dimension": problem.dimension,
        "delta": problem.search.delta,
        "verdict": f"Trained on {trial.proposal.subdomains} subdomain(s). {accuracy_of(trial)}",
        "baseline": None,
        "best": shown,
        "best_by_theorem": shown,
        "exported": shown,
        "confirmations": [],
        "trials": [shown],
        "warnings": [*trial.scores.doubts, *warnings_for_study(problem)],
    }


def starting_fit(problem: Problem, given: PartitionLike, seed: int) -> Fit:
    """Return untrained subnets on the partition, or the weights that lie beside its file."""
    if not isinstance(given, str | Path):
        partition = _checked(
            problem, Partition() if given is None else from_document(given, problem)
        )
        return Fit(problem, partition, start(problem, partition, seed))
    path = Path(given) / PARTITION if Path(given).is_dir() else Path(given)
    content, weights = read_bytes(path, MAX_PROBLEM_BYTES), path.with_name(WEIGHTS)
    with located(str(path)):
        stored = from_document(parse_json(content), problem)
        partition = _checked(problem, stored)
    if path.name == PARTITION and weights.is_file():
        with located(str(weights)):
            checkpoint = Checkpoint.from_bytes(read_bytes(weights), problem.scales)
        # A partition edited into another number of parts starts afresh.
        if len(checkpoint.subnets) == stored.count:
            fit = inherited(Fit(problem, stored, checkpoint), partition, checkpoint.seed + seed)
            return replace(fit, checkpoint=replace(fit.checkpoint, optimizer=_damping(checkpoint)))
    return Fit(problem, partition, start(problem, partition, seed))


def _damping(checkpoint: Checkpoint) -> dict[str, Any]:
    return {name: value for name, value in checkpoint.optimizer.items() if name == "damping"}


def _checked(problem: Problem, partition: Partition) -> Partition:
    """Refuse a partition with an empty part, and add the pinned cuts if it lacks them."""
    lay_out(problem, partition)
    pinned = with_pinned(problem, partition)
    return partition if pinned.count == partition.count else pinned
