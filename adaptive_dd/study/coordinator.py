"""The loop of one study: propose, hand out, commit to the record, tell Optuna, mirror."""

import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from math import ceil, inf

import numpy as np
from optuna.trial import FrozenTrial

from adaptive_dd.execution.executors import Executor, LocalExecutor, cores
from adaptive_dd.execution.task import Progress, Report, Start, Task
from adaptive_dd.kinds.choice import kind_of, trainer_of
from adaptive_dd.kinds.trainers import Trainer
from adaptive_dd.mirror.background import BackgroundMirror
from adaptive_dd.planning.budget import Budget
from adaptive_dd.planning.plan import Plan
from adaptive_dd.proposers.from_optuna import as_optuna_trial
from adaptive_dd.proposers.proposer import horizon
from adaptive_dd.proposers.ranking import EXACT, is_within, sharp_of
from adaptive_dd.store.lock import StudyLock
from adaptive_dd.store.optuna_study import OptunaStudy
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Attachment, Study, Trial

_POLL_SECONDS, _FAILURES = 0.5, 3
_QUEUED = 0.25


class Stopped(Exception):
    """The service was asked to stop this study."""


class Coordinator:
    """Holds the study's lock, and is the only writer of its trials."""

    def __init__(
        self,
        record: Record,
        study: Study,
        plan: Plan,
        executor: Executor,
        lock: StudyLock,
        mirror: BackgroundMirror,
        began: float,
        observe: Callable[[Progress], None],
        trainer: Trainer | None = None,
    ) -> None:
        self._record, self._study, self._plan, self._problem = record, study, plan, plan.problem
        self._executor, self._lock, self._mirror, self._observe = executor, lock, mirror, observe
        self._began, self._kind, self._trainer = began, kind_of(plan.problem), trainer
        stored = record.trials(study)
        self._trials = [trial for trial in stored if not trial.round]
        self._runs = [trial for trial in stored if trial.round]
        self._resumed_at = len(self._trials)
        self._loaded: float | None = None
        self._running: dict[Future[Report], Trial] = {}
        self._ended: list[tuple[Trial, Report]] = []
        self._propose = self._kind.proposer(
            plan.problem.blind, study, lambda trial, name: record.attachment(study, trial, name)
        )
        self._optuna = OptunaStudy(record.database, study.name)
        mirror.add(stored)

    def run(self) -> None:
        try:
            self._search()
            self._tell_optuna()
            if not (self._is_met(self._runs) or self._is_broken([*self._trials, *self._runs])):
                self._confirm()
        finally:
            self._optuna.close()

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _is_broken(self, trials: list[Trial]) -> bool:
        """Tell whether the user's trainer fails on whatever it gets."""
        new = [trial.state for trial in trials[self._resumed_at :]]
        return bool(self._trainer) and len(new) >= _FAILURES and set(new) == {"failed"}

    def _is_met(self, runs: Sequence[Trial] = ()) -> bool:
        return any(is_within(trial, self._study.tolerance) for trial in (*self._trials, *runs))

    def _drop_needless(self) -> None:
        """Give up the trials that were begun after the first that has met the tolerance."""
        while self._is_met() and self._trials[-1].outcome is None:
            dropped = self._trials.pop()
            self._lock.confirm()
            self._record.drop(self._study, dropped)
            self._running = {f: t for f, t in self._running.items() if t is not dropped}
            self._ended = [(t, report) for t, report in self._ended if t is not dropped]

    def _is_in_time(self, number: int) -> bool:
        has_time = self._plan.starts_trial(number, self._elapsed(), self._loaded)
        return number < self._plan.shares.owed_trials or (has_time and not self._is_spent())

    def _is_spent(self) -> bool:
        """Tell whether a search by the clock has reached rounding or stalled: more is wasted."""
        since = self._resumed_at
        is_exact = sum(sharp_of(trial) < EXACT for trial in self._trials[since:]) >= 2
        return self._study.trials is None and (
            is_exact or self._kind.has_stalled(self._problem, self._trials, since)
        )

    def _search(self) -> None:
        workers, wanted = self._study.workers, self._study.trials or inf
        self._drop_needless()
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
            # A few trials wait in the queue, so that no worker idles while the next is proposed.
            has_room = len(self._running) < workers + ceil(_QUEUED * workers)
            ready = has_room and all(trial.outcome for trial in seen)
            is_wanted = number < wanted and in_time and not confirming and not self._is_met()
            if is_wanted and ready and not self._is_broken(seen):
                trial = Trial(number, self._propose(self._trials, seen))
                self._save([trial])
                self._trials.append(trial)
                self._submit(trial)
            elif self._running:
                self._collect()
            else:
                return

    def _submit(self, trial: Trial) -> None:
        proposal, kind, start = trial.proposal, trainer_of(self._problem, trial.proposal), None
        if proposal.parent is not None:
            start = self._start(self._trials[proposal.parent], kind.starts_from)
        seed = int(np.random.SeedSequence([self._study.seed, trial.number]).generate_state(1)[0])
        budget = self._plan.trial(kind.scale_of(proposal), self._elapsed(), self._loaded)
        timeout = self._plan.timeout(trial.number)
        self._hand_out(trial, Task(self._problem.source, proposal, seed, budget, timeout, start))

    def _hand_out(self, trial: Trial, task: Task) -> None:
        task = replace(task, tolerance=self._study.tolerance, trainer=self._trainer)
        self._running[self._executor.submit(task)] = trial

    def _start(self, trial: Trial, weights: Attachment) -> Start:
        content = self._record.attachment(self._study, trial, weights)
        assert trial.outcome is not None and content is not None
        return Start(trial.outcome.tree, content, trial.outcome.last_pass)

    def _confirm(self) -> None:
        """Train the leaders on with equal budgets. A round is named by the trials before it."""
        size, settings, alone = len(self._trials), self._problem.search, self._long_run(1)
        # Counted work must give the same result every time, and so gets one thread.
        by_clock = not alone.is_counted and isinstance(self._executor, LocalExecutor)
        if not any(run.round == size for run in self._runs):
            workers = self._plan.cores if by_clock else self._study.workers
            leaders = self._kind.leaders(
                self._problem.blind, self._trials, workers, alone if by_clock else None
            )
            runs = [Trial(trial.number, trial.proposal, round=size) for trial in leaders]
            self._save(runs)
            self._runs += runs
        waiting = [run for run in self._runs if run.round == size and run.outcome is None]
        short = [self._trials[run.number] for run in self._runs if run.round == size]
        budget = self._kind.final_budget(self._problem, short, self._long_run(max(len(waiting), 1)))
        length = (
            budget.seconds if budget.seconds < inf else settings.timeout * settings.confirmation
        )
        self._executor.keep_only(len(waiting))
        lent = max(min(self._study.workers, cores()) // max(len(waiting), 1), 1)
        journals = self._record.workspace.journals / self._study.id
        for run in waiting:
            start, timeout = (
                self._start(self._trials[run.number], "weights"),
                settings.timeout + length,
            )
            task = Task(
                self._problem.source, run.proposal, 0, budget, timeout, start, confirms=True
            )
            task = replace(task, journal=journals / f"{size}-{run.number}")
            self._hand_out(run, replace(task, cores=lent) if by_clock else task)
        self._report()
        while self._running:
            self._collect()
        shutil.rmtree(journals, ignore_errors=True)

    def _long_run(self, runs: int) -> Budget:
        scoring = max((t.outcome.scoring_seconds for t in self._trials if t.outcome), default=0.0)
        is_counted = self._plan.seconds == inf or len(self._trials) == self._study.trials
        return self._plan.long_run(runs, self._elapsed(), scoring, is_counted)

    def _collect(self) -> None:
        """Wait a moment for tasks, and commit those that have ended. Optuna gets the idle time."""
        while not any(future.done() for future in self._running) and self._tell_optuna(1):
            pass
        done, _ = wait(self._running, _POLL_SECONDS, FIRST_COMPLETED)
        self._ended += [(self._running.pop(future), future.result()) for future in done]
        self._ended.sort(key=lambda ended: ended[0].number)
        if done and self._loaded is None:
            self._loaded = self._elapsed()
        while self._ended and self._has_turn(self._ended[0][0]):
            self._commit(*self._ended.pop(0))
            self._drop_needless()
        self._report()
        if self._record.is_asked_to_stop(self._study.name):
            raise Stopped

    def _has_turn(self, trial: Trial) -> bool:
        """Under a tolerance, trials are committed in order, so that no timing decides the last."""
        is_free = trial.round or self._study.tolerance is None
        return bool(is_free) or all(each.outcome for each in self._trials[: trial.number])

    def _commit(self, begun: Trial, report: Report) -> None:
        trial = replace(begun, outcome=report.outcome)
        if trial.scores and trial.proposal.refines:
            count = len(trial.scores.subnets)
            trial = replace(trial, proposal=replace(trial.proposal, subdomains=count))
        self._save([trial], report)
        held = self._runs if trial.round else self._trials
        held[held.index(begun) if trial.round else trial.number] = trial
        self._mirror.add([trial])

    def _save(self, trials: list[Trial], report: Report | None = None) -> None:
        left = max(self._plan.seconds - self._elapsed(), 1.0) / 60 if self._study.minutes else None
        self._lock.confirm()
        self._record.save(
            replace(self._study, minutes=left), trials, report.attachments if report else {}
        )

    def _tell_optuna(self, most: float = inf) -> bool:
        def frozen(trial: Trial) -> FrozenTrial:
            space = trainer_of(self._problem, trial.proposal).space_of(
                self._problem.blind, trial.proposal
            )
            return as_optuna_trial(trial, self._trials[: trial.number], *space, self._study.score)

        return self._optuna.catch_up(self._trials, frozen, most)

    def _report(self) -> None:
        self._observe(Progress(self._trials, self._runs, self._study.trials))
