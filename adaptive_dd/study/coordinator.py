"""The loop of one study: propose, hand out, commit to the record, tell Optuna, mirror."""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from math import ceil, inf

import numpy as np
from optuna.trial import FrozenTrial

from adaptive_dd.budget import SEARCH_SHARE, TILES_SEARCH_SHARE, Budget, trial_budget
from adaptive_dd.execution.executors import Executor, LocalExecutor, cores
from adaptive_dd.execution.task import Progress, Report, Task
from adaptive_dd.mirror.runs import BackgroundMirror
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.from_optuna import as_optuna_trial
from adaptive_dd.proposers.halving import FIRST_RUNG, PROMOTION, outlook
from adaptive_dd.proposers.proposer import Proposer, horizon, uses_tiles
from adaptive_dd.proposers.ranking import EXACT, best_fit_loss, is_within, sharp_of, to_confirm
from adaptive_dd.store.lock import StudyLock
from adaptive_dd.store.optuna_study import OptunaStudy
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study, Trial
from adaptive_dd.tiles.solving.window import marching_axis

_FEWEST_TRIALS, _LATEST_START = 3, 0.45
_REFINING_SHARE = 0.25
"""About this part of a long run refines the networks."""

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
        self._resumed_at, self._uses_tiles = len(self._trials), uses_tiles(problem)
        self._share = TILES_SEARCH_SHARE if self._uses_tiles else SEARCH_SHARE
        self._loaded: float | None = None
        self._running: dict[Future[Report], Trial] = {}
        self._budget = trial_budget(problem) * study.effort
        self._proposer = Proposer(problem, study, lambda t: record.attachment(study, t, "evidence"))
        self._optuna = OptunaStudy(record.database, study.name)
        mirror.add(stored)

    def run(self) -> None:
        try:
            self._search()
            self._tell_optuna()
            if not self._is_done([*self._trials, *self._runs]):
                self._confirm()
        finally:
            self._optuna.close()

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _is_done(self, trials: list[Trial]) -> bool:
        return any(is_within(trial, self._study.tolerance) for trial in trials)

    def _search_ends(self) -> float:
        """Return when the search gives way to confirmation. Loading counts against neither."""
        if self._loaded is None:
            return _LATEST_START * self._seconds
        return self._loaded + self._share * (self._seconds - self._loaded)

    def _is_in_time(self, number: int) -> bool:
        end = max(
            self._search_ends(), _LATEST_START * self._seconds if number < _FEWEST_TRIALS else 0
        )
        # However late it is, the baseline is tried, and with tiles one partition that refines.
        is_owed = number < 1 + self._uses_tiles
        return is_owed or (self._elapsed() < end and not self._is_exact())

    def _is_exact(self) -> bool:
        """Tell whether a search by the clock has reached rounding, so that more is wasted."""
        new = self._trials[self._resumed_at :]
        return self._study.trials is None and sum(sharp_of(trial) < EXACT for trial in new) >= 2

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
            in_time = self._is_in_time(number)
            seen = self._trials[: horizon(number, workers)]
            # One trial waits in the queue, so that no worker idles while the next is proposed.
            ready = len(self._running) <= workers and all(t.outcome for t in seen)
            if number < wanted and in_time and not confirming and ready and not self._is_done(seen):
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
            start = self._weights(self._trials[proposal.parent], halfway=proposal.kind == "deep")
        seed = int(np.random.SeedSequence([self._study.seed, trial.number]).generate_state(1)[0])
        budget = self._budget * (
            1 if proposal.kind == "deep" else FIRST_RUNG * PROMOTION**proposal.rung
        )
        left = max(self._search_ends() - self._elapsed(), 0) + self._seconds / 25
        budget = replace(budget, seconds=min(self._share / 2 * self._seconds, left))
        self._hand_out(
            trial,
            Task(self._problem.source, proposal, seed, budget, self._problem.search.timeout, start),
        )

    def _hand_out(self, trial: Trial, task: Task) -> None:
        task = replace(task, tolerance=self._study.tolerance)
        self._running[self._executor.submit(task)] = trial

    def _weights(self, trial: Trial, halfway: bool = False) -> tuple[object, bytes]:
        content = self._record.attachment(self._study, trial, "halfway" if halfway else "weights")
        assert trial.outcome is not None and content is not None
        return trial.outcome.tree, content

    def _confirm(self) -> None:
        """Train the leaders on with equal budgets. A round is named by the trials before it."""
        size, settings = len(self._trials), self._problem.search
        if not any(run.round == size for run in self._runs):
            runs = [Trial(t.number, t.proposal, round=size) for t in self._leaders()]
            self._save(runs)
            self._runs += runs
        waiting = [run for run in self._runs if run.round == size and run.outcome is None]
        budget = self._confirmation_budget(len(waiting))
        timed = budget.seconds < inf
        timeout = settings.timeout + (
            budget.seconds if timed else settings.timeout * settings.confirmation
        )
        # Counted work must give the same result every time: on one thread, and from its start.
        by_clock = self._lends_cores(budget)
        self._executor.keep_only(len(waiting))
        lent = max(min(self._executor.workers, cores()) // max(len(waiting), 1), 1)
        journals = self._record.workspace.journals / self._study.id
        for run in waiting:
            start = self._weights(self._trials[run.number])
            task = Task(
                self._problem.source, run.proposal, 0, budget, timeout, start, confirms=True
            )
            if by_clock:
                task = replace(task, journal=journals / f"{size}-{run.number}", cores=lent)
            self._hand_out(run, task)
        self._report()
        while self._running:
            self._collect()
        shutil.rmtree(journals, ignore_errors=True)

    def _lends_cores(self, budget: Budget) -> bool:
        return budget.work == budget.iterations == inf and isinstance(self._executor, LocalExecutor)

    def _leaders(self) -> list[Trial]:
        """Return the trials that get long runs.

        Steady tiles in a plane, and any in more coordinates, fill the memory and gain from a second
        core. Half as many of them therefore go on. In three coordinates or more, a short run says
        least about a long one, so they are chosen by their outlook.
        """
        trials, workers, problem = self._trials, self._study.workers, self._problem.blind
        is_large = problem.dimension > (2 if marching_axis(problem) else 1)
        only_tiles = all(trial.proposal.kind != "deep" for trial in trials)
        usual = to_confirm(trials, workers)
        if not (usual and is_large and only_tiles):
            return usual
        budget, foreseen = self._confirmation_budget(1), None
        if not self._lends_cores(budget):
            return usual
        if problem.dimension > 2:
            foreseen = outlook(problem, trials, _REFINING_SHARE * budget.seconds)
        few = to_confirm(trials, max(workers // 2, 1), foreseen)
        return few if any(trial.proposal.kind == "shallow" for trial in few) else usual

    def _confirmation_budget(self, runs: int) -> Budget:
        """Return each run's budget: counted work, within an equal share of the time left."""
        counted = self._budget * max(self._problem.search.confirmation, 1e-9)
        counted *= 2 if self._uses_tiles else 1  # It must outlast the last rung, and is fewer runs.
        if self._seconds == inf or not runs:
            return counted
        scoring = max(t.outcome.scoring_seconds for t in self._trials if t.outcome and t.scores)
        left = (self._seconds - self._elapsed() - _CLOSING_SECONDS) / ceil(
            runs / self._study.workers
        )
        seconds = max(0.97 * left - min(scoring, left / 5), 0.1)
        ended_by_count = len(self._trials) == self._study.trials
        return replace(counted if ended_by_count else Budget(), seconds=seconds)

    def _collect(self) -> None:
        """Wait a moment for tasks, and commit those that have ended."""
        done, _ = wait(self._running, _POLL_SECONDS, FIRST_COMPLETED)
        for future in done:
            report, begun = future.result(), self._running.pop(future)
            trial = replace(begun, outcome=report.outcome)
            if self._loaded is None:
                self._loaded = min(self._elapsed(), _LATEST_START * self._seconds)
            if trial.scores and trial.proposal.kind == "shallow":
                count = len(trial.scores.subnets)
                trial = replace(trial, proposal=replace(trial.proposal, subdomains=count))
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
