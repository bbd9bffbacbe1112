"""The loop of one study: propose, hand out, commit to the record, tell Optuna, mirror."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from math import ceil, inf
from statistics import median

import numpy as np
from optuna.trial import FrozenTrial

from adaptive_dd.execution.executors import Executor
from adaptive_dd.execution.task import Progress, Report, Task
from adaptive_dd.mirror.runs import BackgroundMirror
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.from_optuna import as_optuna_trial
from adaptive_dd.proposers.proposer import Proposer, horizon
from adaptive_dd.proposers.ranking import best_fit_loss, to_confirm
from adaptive_dd.store.lock import StudyLock
from adaptive_dd.store.optuna_study import OptunaStudy
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study, Trial
from adaptive_dd.xpinn.budget import SEARCH_SHARE, Budget, trial_budget

_RUN_SCORING = 9.0
"""All the scoring in a confirmation run, in units of a trial's scoring."""

_CLOSING_SECONDS = 1.5
_POLL_SECONDS = 0.5


class Stopped(Exception):
    """The service was asked to stop this study."""


class Coordinator:
    """Holds the study's lock, and is the only writer of its trials."""

    def __init__(
        self,
        record: Record,
        study: Study,
        problem: Problem,
        executor: Executor,
        lock: StudyLock,
        mirror: BackgroundMirror,
        began: float,
        observe: Callable[[Progress], None],
    ) -> None:
        self._record, self._study, self._problem = record, study, problem
        self._executor, self._lock, self._mirror, self._observe = executor, lock, mirror, observe
        self._began, self._seconds = began, 60 * study.minutes if study.minutes else inf
        stored = record.trials(study)
        self._trials = [trial for trial in stored if not trial.round]
        self._runs = [trial for trial in stored if trial.round]
        self._running: dict[Future[Report], Trial] = {}
        self._budget = trial_budget(problem) * study.effort
        self._proposer = Proposer(problem, study, lambda t: record.attachment(study, t, "evidence"))
        self._optuna = OptunaStudy(record.database, study.name)
        mirror.add(stored)

    def run(self) -> None:
        try:
            self._search()
            self._tell_optuna()
            self._confirm()
        finally:
            self._optuna.close()

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _search(self) -> None:
        workers, wanted = self._study.workers, self._study.trials or inf
        for trial in self._trials:
            if trial.outcome is None:
                self._submit(trial)
        # Only confirmation remains of a study that was cut short in it.
        confirming = self._study.trials is None and any(
            run.outcome is None and run.round == len(self._trials) for run in self._runs
        )
        self._report()
        while True:
            number = len(self._trials)
            in_time = not number or self._elapsed() < SEARCH_SHARE * self._seconds
            seen = self._trials[: horizon(number, workers)]
            # One trial waits in the queue, so that no worker idles while the next is proposed.
            ready = len(self._running) <= workers and all(t.outcome for t in seen)
            if number < wanted and in_time and not confirming and ready:
                trial = Trial(number, self._proposer.propose(self._trials, seen))
                self._save([trial])
                self._trials.append(trial)
                self._submit(trial)
            elif self._running:
                self._tell_optuna()
                self._collect()
            else:
                return

    def _submit(self, trial: Trial) -> None:
        proposal, start = trial.proposal, None
        if proposal.parent is not None:
            start = self._weights(self._trials[proposal.parent], halfway=True)
        seed = int(np.random.SeedSequence([self._study.seed, trial.number]).generate_state(1)[0])
        budget = replace(self._budget, seconds=SEARCH_SHARE * self._seconds / 2)
        task = Task(
            self._problem.source, proposal, seed, budget, self._problem.search.timeout, start
        )
        self._running[self._executor.submit(task)] = trial

    def _weights(self, trial: Trial, halfway: bool = False) -> tuple[object, bytes]:
        content = self._record.attachment(self._study, trial, "halfway" if halfway else "weights")
        assert trial.outcome is not None and content is not None
        return trial.outcome.tree, content

    def _confirm(self) -> None:
        """Train the leaders on with equal budgets. A round is named by the trials before it."""
        size, settings = len(self._trials), self._problem.search
        if not any(run.round == size for run in self._runs):
            runs = [Trial(t.number, t.proposal, round=size) for t in to_confirm(self._trials)]
            self._save(runs)
            self._runs += runs
        waiting = [run for run in self._runs if run.round == size and run.outcome is None]
        budget = self._confirmation_budget(len(waiting))
        timed = budget.seconds < inf
        timeout = settings.timeout + (
            budget.seconds if timed else settings.timeout * settings.confirmation
        )
        for run in waiting:
            start = self._weights(self._trials[run.number])
            task = Task(
                self._problem.source, run.proposal, 0, budget, timeout, start, confirms=True
            )
            self._running[self._executor.submit(task)] = run
        self._report()
        while self._running:
            self._collect()

    def _confirmation_budget(self, runs: int) -> Budget:
        """Return each run's budget: counted work, within an equal share of the time left."""
        counted = self._budget * max(self._problem.search.confirmation, 1e-9)
        if self._seconds == inf or not runs:
            return counted
        scoring = median(t.outcome.scoring_seconds for t in self._trials if t.outcome and t.scores)
        left = self._seconds - self._elapsed() - _CLOSING_SECONDS
        seconds = max(left / ceil(runs / self._study.workers) - _RUN_SCORING * scoring, 0.1)
        ended_by_count = len(self._trials) == self._study.trials
        return replace(counted if ended_by_count else Budget(), seconds=seconds)

    def _collect(self) -> None:
        """Wait a moment for tasks, and commit those that have ended."""
        done, _ = wait(self._running, _POLL_SECONDS, FIRST_COMPLETED)
        for future in done:
            report, begun = future.result(), self._running.pop(future)
            trial = replace(begun, outcome=report.outcome)
            self._save([trial], report)
            held = self._runs if trial.round else self._trials
            held[held.index(begun) if trial.round else trial.number] = trial
            self._mirror.add([trial])
        self._report()
        if self._record.is_asked_to_stop(self._study.name):
            raise Stopped

    def _save(self, trials: list[Trial], report: Report | None = None) -> None:
        left = max(self._seconds - self._elapsed(), 1.0) / 60 if self._study.minutes else None
        self._lock.confirm()
        self._record.save(
            replace(self._study, minutes=left), trials, report.attachments if report else {}
        )

    def _tell_optuna(self) -> None:
        def frozen(trial: Trial) -> FrozenTrial:
            best = best_fit_loss(self._trials[: trial.number + 1])
            return as_optuna_trial(self._problem.blind, trial, self._study.score, best)

        self._optuna.catch_up(self._trials, frozen)

    def _report(self) -> None:
        self._observe(Progress(self._trials, self._runs, self._study.trials))
