"""One call's worth of a study: take its lock, start its workers, and record how it ended."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from math import inf, isfinite
from typing import Any

from adaptive_dd.errors import InputError
from adaptive_dd.execution.children import collector_paused
from adaptive_dd.execution.cluster import DaskExecutor
from adaptive_dd.execution.executors import MAX_WORKERS, Executor, LocalExecutor, cores
from adaptive_dd.execution.processes import Workers
from adaptive_dd.execution.task import Progress
from adaptive_dd.kinds.trainers import Trainer, trainer_from
from adaptive_dd.mirror.background import BackgroundMirror, load_mirror
from adaptive_dd.planning.memory import COORDINATOR, GB, WORKER, memory_limit, workers_within
from adaptive_dd.problem.schema import MAX_TRIALS
from adaptive_dd.proposers.ranking import is_within
from adaptive_dd.store.database import StoreError
from adaptive_dd.store.record import Record, StudyStatus
from adaptive_dd.store.rows import Study
from adaptive_dd.store.workspace import redacted
from adaptive_dd.study.calls import refuse_other_trainer, with_call
from adaptive_dd.study.result import Result


@dataclass(frozen=True)
class Request:
    """What this call is asked for. With no limit of its own, it finishes what remains.

    `began` starts the clock for `minutes`. A call `from_queue` was made by the service. With a
    `tolerance`, the study ends once its solution is trusted and its estimated error is below that.
    `memory` is in GB.
    """

    trials: int | None = None
    minutes: float | None = None
    workers: int | None = None
    scheduler: str | None = None
    began: float = field(default_factory=time.monotonic)
    from_queue: bool = False
    tolerance: float | None = None
    memory: float | None = None
    trainer: Trainer | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any], began: float) -> "Request":
        """Return the request that a command's or a function's arguments make, by their names."""
        given = {each.name: arguments[each.name] for each in fields(cls) if each.name in arguments}
        given.update(began=began, trainer=trainer_from(given.get("trainer")))
        return cls(**given)

    def __post_init__(self) -> None:
        for name, most in (("trials", MAX_TRIALS), ("workers", MAX_WORKERS)):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int) and 1 <= count <= most):
                raise InputError(f"{name} must be a whole number from 1 to {most:,}")
        for name in ("minutes", "tolerance"):
            value = getattr(self, name)
            if value is not None and not (value > 0 and isfinite(value)):
                raise InputError(f"{name} must be a number above zero")
        self.bytes  # noqa: B018

    @property
    def bytes(self) -> float:
        """What all of the call's processes may hold. A cluster's workers have their own limits."""
        if self.scheduler and self.memory is None:
            return inf
        return memory_limit(self.memory, held=COORDINATOR + WORKER)


def extended(record: Record, state: StudyStatus, request: Request) -> tuple[Study, str | None]:
    """Return the study with the limits that the request gives, and why it will not go on, if so.

    Whoever asks for more of a study that has met its tolerance is no longer stopped by that.
    """
    study, is_more = state.study, bool(request.trials or request.minutes)
    tolerance, trials = request.tolerance or study.tolerance, record.trials(study)
    is_met = any(is_within(trial, tolerance) for trial in trials)
    if is_more:
        study = replace(study, trials=request.trials, minutes=request.minutes)
    if is_more and is_met and not request.tolerance:
        tolerance, is_met = None, False
    study, done = replace(study, tolerance=tolerance), state.finished_trials
    if is_met and (is_more or request.tolerance):
        return study, f"it has met a tolerance of {tolerance:g} already; ask for a smaller one"
    is_used_up = bool(study.trials and study.trials <= done and state.status != "stopped")
    if is_used_up and not any(trial.scores for trial in trials):
        return study, (
            f"all its {done:,} trials failed, and would fail again in the same way; mend the "
            "cause in a new study, or extend this one to try other partitions"
        )
    if is_used_up and state.status == "finished" and (is_more or request.tolerance):
        return study, f"it has run {done:,} trials already; ask for more in all, or for minutes"
    return study, None


def _planned(study: Study, request: Request) -> Study:
    study = replace(study, workers=request.workers or study.workers)
    if request.trials or request.minutes:
        return study
    # By hand, a bare `resume` means the rest of the trials; the service keeps to both limits.
    return replace(study, minutes=None) if study.trials and not request.from_queue else study


def _executor(study: Study, request: Request, warn: Callable[[str], None]) -> Executor:
    if request.scheduler:
        return DaskExecutor(request.scheduler)
    workers = workers_within(request.bytes, request.workers or min(study.workers, cores()))
    if workers < (request.workers or 0):
        warn(f"only {workers} worker(s) fit into the {request.bytes / GB:.2g} GB of --memory")
    return LocalExecutor(workers)


def carry_out(
    record: Record,
    name: str,
    request: Request,
    observe: Callable[[Progress], None] = lambda progress: None,
    warn: Callable[[str], None] = lambda warning: None,
) -> Result:
    """Run a study as far as it is asked to go, as its only coordinator."""
    warnings: list[str] = []

    def note(warning: str) -> None:
        warnings.append(warning)
        warn(warning)

    record.status_of(name)
    with ExitStack() as stack:
        lock = record.lock(name)
        lock.acquire()
        stack.callback(lock.release)
        state = record.status_of(name)
        if request.from_queue and not state.queued:
            return Result(record, name)
        refuse_other_trainer(state.study, request.trainer)
        study, why_not = extended(record, state, request)
        if why_not:
            note(f"no trial was added to the study: {why_not}")
        study = _planned(study, request)
        mirroring = stack.enter_context(closing(Workers(load_mirror, 1)))
        executor: Executor = stack.enter_context(closing(_executor(study, request, note)))
        if request.scheduler and not request.workers and not state.finished_trials:
            study = replace(study, workers=executor.workers)
        study = with_call(study, request.trainer, request.memory)
        cleared = {} if request.from_queue else {"stop": False}
        started = time.time() - (time.monotonic() - request.began)
        deadline = study.minutes and started + 60 * study.minutes
        record.update(name, study, status="running", message=None, deadline=deadline, **cleared)
        try:
            # These take seconds to import, which workers that were not forked spend loading.
            with collector_paused():
                from adaptive_dd.execution.batches import BatchingExecutor
                from adaptive_dd.kinds.choice import kind_of
                from adaptive_dd.planning.plan import Plan
                from adaptive_dd.problem.reading.build import build_problem
                from adaptive_dd.study.coordinator import Coordinator, Stopped

            problem = build_problem(record.source(study))
            is_ours = problem.follows_recipe and not request.trainer
            if is_ours and problem.training.device != "cpu" and not request.scheduler:
                executor.keep_only(1)
                executor = BatchingExecutor(executor, study.workers)
            seconds, at_once = 60 * (study.minutes or inf), min(executor.workers, study.workers)
            plan = Plan(
                problem, kind_of(problem).shares, seconds, at_once, request.bytes, study.effort
            )
            mirror = BackgroundMirror(
                record.workspace, study, note, partial(mirroring.call, timeout=inf)
            )
            stack.callback(mirror.close, patience=0)
            try:
                Coordinator(
                    record,
                    study,
                    plan,
                    executor,
                    lock,
                    mirror,
                    request.began,
                    observe,
                    request.trainer,
                ).run()
            except Stopped:
                record.update(name, status="stopped", stop=False)
            else:
                executor.close()
                mirror.close()
                done = study.trials or record.status_of(name).finished_trials
                ended = replace(study, trials=done, minutes=None)
                record.update(name, ended, status="finished", queued=None, stop=False)
        except Exception as error:
            with suppress(StoreError):
                record.update(name, status="failed", message=redacted(error), queued=None)
            raise
    return Result(record, name, tuple(warnings))
