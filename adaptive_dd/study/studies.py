"""Start, resume and read studies."""

import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from adaptive_dd.errors import InputError, located
from adaptive_dd.execution.executors import cores
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.memory import workers_within
from adaptive_dd.planning.plan import DEEP, Plan
from adaptive_dd.problem.idle_settings import refuse_idle_settings
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.diagnosis import broken_assumptions, warnings_for_study
from adaptive_dd.problem.reading.build import load_problem, with_settings
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study
from adaptive_dd.store.workspace import DEFAULT_FOLDER, Workspace, checked_name
from adaptive_dd.study.result import Result
from adaptive_dd.study.running import Request, carry_out

ProblemLike: TypeAlias = str | Path | Mapping[str, Any] | Problem
TrainerLike: TypeAlias = Callable[..., object] | str | None


def search(
    problem: ProblemLike,
    *,
    name: str | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    workers: int | None = None,
    seed: int = 0,
    score: str | None = None,
    workspace: str | Path = DEFAULT_FOLDER,
    storage: str | None = None,
    tracking_uri: str | None = None,
    scheduler: str | None = None,
    tolerance: float | None = None,
    memory: float | None = None,
    subdomains: int | None = None,
    trainer: TrainerLike = None,
) -> Result:
    """Search for the best partition of a problem. The arguments are those of the command."""
    request = Request.among(locals(), time.monotonic())
    record = Record(Workspace.at(workspace, storage, tracking_uri))
    study = create(record, load_problem(problem), request, name, seed, score, subdomains)
    return carry_out(record, study.name, request)


def resume(
    study: str,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    workers: int | None = None,
    workspace: str | Path = DEFAULT_FOLDER,
    storage: str | None = None,
    tracking_uri: str | None = None,
    scheduler: str | None = None,
    tolerance: float | None = None,
    memory: float | None = None,
    trainer: TrainerLike = None,
) -> Result:
    """Finish a study, or extend it to `trials` in all, or by `minutes`."""
    request = Request.among(locals(), time.monotonic())
    return carry_out(Record(Workspace.at(workspace, storage, tracking_uri)), study, request)


def load_study(
    study: str, *, workspace: str | Path = DEFAULT_FOLDER, storage: str | None = None
) -> Result:
    """Read a study as it stands, without training."""
    return Result(Record(Workspace.at(workspace, storage)), study)


def check_seed(seed: int) -> None:
    if not (isinstance(seed, int) and 0 <= seed < 2**63):
        raise InputError("seed must be a whole number, 0 or more")


def for_own_xpinn(problem: Problem, subdomains: int | None, has_trainer: bool) -> Problem:
    """Return the problem with the settings that a limit on subdomains, or a trainer, stands for."""
    if subdomains is not None and not (
        type(subdomains) is int and 1 <= subdomains <= MAX_SUBDOMAINS
    ):
        raise InputError(f"subdomains must be a whole number from 1 to {MAX_SUBDOMAINS:,}")
    if subdomains or has_trainer:
        problem = with_settings(problem, "network", kind="deep")
    if has_trainer and not problem.follows_recipe:
        problem = with_settings(problem, "training", optimizer="adam")
    return with_settings(problem, "search", max_subdomains=subdomains)


def create(
    record: Record,
    problem: Problem,
    request: Request,
    name: str | None = None,
    seed: int = 0,
    score: str | None = None,
    subdomains: int | None = None,
) -> Study:
    """Put a new study in the record, with no trials yet."""
    check_seed(seed)
    if score not in (None, "theorem", "sharp"):
        raise InputError("score is theorem or sharp")
    problem = for_own_xpinn(problem, subdomains, bool(request.trainer))
    refuse_idle_settings(problem)
    with located("the pinned cuts"):
        lay_out(problem.blind, with_pinned(problem, Partition()))
    if problem.training.device != "cpu" and not request.scheduler:
        from adaptive_dd.networks.kernels.backends import backend_for

        backend_for(problem.training)
    trials = request.trials or (None if request.minutes else problem.search.trials)
    # With more workers than a quarter of the trials, too few trials could learn from others.
    useful = max(1, min(cores(), trials // 4)) if trials else cores()
    workers = request.workers or workers_within(request.bytes, useful)
    by_clock = Plan(problem, DEEP, 60 * (request.minutes or 0), workers)
    study = Study(
        name=checked_name(problem.name if name is None else name),
        id=uuid.uuid4().hex,
        problem=problem.name,
        fields=problem.fields,
        dimension=problem.dimension,
        pinned=bool(problem.pinned),
        seed=seed,
        score="sharp" if (score or problem.search.score) == "sharp" else "theorem",
        delta=problem.search.delta,
        effort=1.0 if trials else by_clock.suited_effort,
        workers=workers,
        trials=trials,
        minutes=request.minutes,
        warnings=tuple(warnings_for_study(problem)),
        created=time.time(),
        tolerance=request.tolerance,
        trainer=request.trainer.name if request.trainer else None,
        broken_assumptions=tuple(broken_assumptions(problem)),
    )
    record.create(study, problem.source, request.from_queue)
    return study
