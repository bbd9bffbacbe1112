"""Start, resume and read studies."""

import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from adaptive_dd.errors import InputError
from adaptive_dd.search.executors import MAX_WORKERS, DaskExecutor, Executor, LocalExecutor, cores
from adaptive_dd.search.result import Result
from adaptive_dd.store.database import StoreError
from adaptive_dd.store.mirror import STALL_SECONDS, BackgroundMirror
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study
from adaptive_dd.store.workspace import DEFAULT_FOLDER, Workspace, checked_name, redacted

if TYPE_CHECKING:
    from adaptive_dd.problem.model import Problem
    from adaptive_dd.search.task import Progress

ProblemLike: TypeAlias = "str | Path | Mapping[str, Any] | Problem"
TRIALS_IN_A_TIMED_SEARCH = 36
"""With time for more than this many trials, each trains longer instead, up to `MAX_EFFORT`."""

MIN_EFFORT, MAX_EFFORT = 0.4, 4.0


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
) -> Result:
    """Search for the best partition of a problem. The arguments are those of the command."""
    from adaptive_dd.problem.build import load_problem

    began, record = time.monotonic(), Record(Workspace.at(workspace, storage, tracking_uri))
    study = create(record, load_problem(problem), name, trials, minutes, workers, seed, score)
    return carry_out(record, study.name, workers=workers, scheduler=scheduler, began=began)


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
) -> Result:
    """Finish a study, or extend it to `trials` in all, or by `minutes`."""
    record = Record(Workspace.at(workspace, storage, tracking_uri))
    return carry_out(record, study, trials, minutes, workers, scheduler)


def load_study(
    study: str, *, workspace: str | Path = DEFAULT_FOLDER, storage: str | None = None
) -> Result:
    """Read a study as it stands, without training."""
    return Result(Record(Workspace.at(workspace, storage)), study)


def check_limits(trials: int | None, minutes: float | None, workers: int | None = None) -> None:
    from adaptive_dd.problem.schema import MAX_TRIALS

    for name, count, most in (("trials", trials, MAX_TRIALS), ("workers", workers, MAX_WORKERS)):
        if count is not None and not (isinstance(count, int) and 1 <= count <= most):
            raise InputError(f"{name} must be a whole number from 1 to {most:,}")
    if minutes is not None and not (minutes > 0 and isfinite(minutes)):
        raise InputError("minutes must be a number above zero")


def create(
    record: Record,
    problem: "Problem",
    name: str | None,
    trials: int | None,
    minutes: float | None,
    workers: int | None,
    seed: int,
    score: str | None,
    queued: bool = False,
) -> Study:
    """Put a new study in the record, with no trials yet."""
    from adaptive_dd.problem.diagnosis import warnings_for_study
    from adaptive_dd.xpinn.budget import FLOPS_PER_SECOND, SEARCH_SHARE, trial_budget

    check_limits(trials, minutes, workers)
    score = score or problem.search.score
    if score not in ("theorem", "sharp"):
        raise InputError("score is theorem or sharp")
    if not (isinstance(seed, int) and 0 <= seed < 2**63):
        raise InputError("seed must be a whole number, 0 or more")
    if problem.training.device != "cpu":
        from adaptive_dd.xpinn.backends import backend_for

        backend_for(problem.training)
    if trials is None and minutes is None:
        trials = problem.search.trials
    # With more workers than a quarter of the trials, too few trials could learn from others.
    workers = workers or (cores() if trials is None else max(1, min(cores(), trials // 4)))
    effort = 1.0
    if minutes and not trials and not problem.training.iterations:
        affordable = SEARCH_SHARE * 60 * minutes * workers * FLOPS_PER_SECOND
        effort = affordable / TRIALS_IN_A_TIMED_SEARCH / trial_budget(problem).work
    study = Study(
        name=checked_name(problem.name if name is None else name),
        id=uuid.uuid4().hex,
        problem=problem.name,
        fields=problem.fields,
        dimension=problem.dimension,
        pinned=bool(problem.pinned),
        seed=seed,
        score="sharp" if score == "sharp" else "theorem",
        delta=problem.search.delta,
        effort=min(max(effort, MIN_EFFORT), MAX_EFFORT),
        workers=workers,
        trials=trials,
        minutes=minutes,
        warnings=tuple(warnings_for_study(problem)),
        created=time.time(),
    )
    record.create(study, problem.source, queued)
    return study


def carry_out(
    record: Record,
    name: str,
    trials: int | None = None,
    minutes: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    began: float | None = None,
    observe: "Callable[[Progress], None]" = lambda progress: None,
    warn: Callable[[str], None] = lambda warning: None,
) -> Result:
    """Run a study to the end of what is asked of it, as its only coordinator."""
    began, warnings = began or time.monotonic(), list[str]()
    check_limits(trials, minutes, workers)
    record.standing(name)
    lock = record.lock(name)
    lock.acquire()

    def note(warning: str) -> None:
        warnings.append(warning)
        warn(warning)

    with ExitStack() as stack:
        stack.callback(lock.release)
        standing = record.standing(name)
        study = standing.study
        if trials or minutes:
            study = replace(study, trials=trials, minutes=minutes)
        elif study.trials and standing.finished_trials:
            study = replace(study, minutes=None)
        executor: Executor = (
            DaskExecutor(scheduler, workers)
            if scheduler
            else LocalExecutor(workers or study.workers)
        )
        stack.enter_context(closing(executor))
        study = replace(study, workers=study.workers if scheduler else executor.workers)
        ending: dict[str, Any] = {"status": "stopped"}
        record.update(
            name,
            study,
            status="running",
            message=None,
            stop=standing.stop and bool(standing.queued),
        )
        try:
            from adaptive_dd.problem.build import build_problem
            from adaptive_dd.search.coordinator import Coordinator, Stopped

            problem = build_problem(record.source(study))
            mirror = BackgroundMirror(record, study, note)
            stack.callback(
                lambda: mirror.close(STALL_SECONDS if ending["status"] == "finished" else 0)
            )
            with suppress(Stopped):
                Coordinator(record, study, problem, executor, lock, mirror, began, observe).run()
                executor.close()
                mirror.close()
                done = study.trials or record.standing(name).finished_trials
                ending = {"status": "finished", "study": replace(study, trials=done, minutes=None)}
            ending["queued"] = None
        except Exception as error:
            ending = {"status": "failed", "message": redacted(error), "queued": None}
            raise
        finally:
            with suppress(StoreError if ending["status"] != "finished" else ()):  # type: ignore[arg-type]
                record.update(name, **ending, stop=False)
    return Result(record, name, tuple(warnings))
