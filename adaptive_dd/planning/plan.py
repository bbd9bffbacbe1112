"""One plan for a command, from its problem, seconds, cores and memory."""

from dataclasses import dataclass, replace
from math import ceil, inf

from adaptive_dd.planning.budget import (
    FLOPS_PER_SECOND,
    Budget,
    Meter,
    in_work,
    trial_budget,
)
from adaptive_dd.planning.memory import COORDINATOR, LEAST_ROOM, WORKER
from adaptive_dd.problem.model import Problem
from adaptive_dd.recipes.size import epoch_work


@dataclass(frozen=True)
class Shares:
    """What depends on the kind of subnet.

    `search` is the share of a study's time that goes to its trials, and `networks` that of a long
    run that trains; the rest of it checks. A counted long run has `confirmation` times the budget
    that the problem asks for. However late it is, `owed_trials` are tried.
    """

    search: float
    networks: float
    confirmation: float
    owed_trials: int


DEEP = Shares(search=0.35, networks=0.75, confirmation=4 / 3, owed_trials=1)
"""Accuracy is won in the long runs, whose training gets all of the count that is asked for."""

SHALLOW = Shares(search=0.2, networks=0.3, confirmation=2, owed_trials=2)
"""Trials only choose how the long runs will refine. Those must outlast the last rung, and their
check costs more than they do. Beside the baseline, one partition that refines is owed."""

EITHER = replace(SHALLOW, networks=0.5)

RECIPES = Shares(search=0.7, networks=0.9, confirmation=1, owed_trials=2)
"""The user will do the long run themselves, so the search gets most of the time. The survey makes a
check cheap. Beside one network, one partition is owed."""

SECOND_RUNG, FINALISTS, SEEDS, MOST_SEEDS = 2.5, 4, 3, 5
"""A promoted recipe trains this many times as long. So many finalists get the full run, each on so
many seeds, since two seeds can differ as much as two recipes. By the clock, time that is left goes
to more seeds."""

SURVEY_WORK, SURVEY_SHARE = (1.5, 6.0), 0.35
"""The survey has the first of these times a trial's work, and the second where a trial is too close
for the first. It ends at this share of the seconds of the run that needs it."""

_RECIPE_TRIALS, _SHORTEST = 30, 0.1
"""By the clock, trials of recipes shrink until so many fit, but not below this share."""

FIRST_RUNG, PROMOTION = 0.4, 3
"""A first trial on tiles has this share of a deep one's budget, and each rung this many times
more."""

ROUGH_CHECK, NEAR_CHECK = 0.22, 3.0
"""A trial's estimate gets this much of its budget: only to rank it, or if it may end the study."""

SHALLOW_FIRST, DEEP_PROBE = 0.4, 0.25
"""Where the kind is open, shallow subnets get this share. Deep ones get this of the rest to catch
up."""

DEEP_STAGES = (0.15, 0.4, 0.15, 0.15, 0.15)
"""A long deep run marches its slabs in the first stage, and keeps the best end of the others."""

CHILD_SETTLES = 0.4
"""A deep trial that starts from its parent's halfway weights is judged after this share of its
rest."""

FIT_SHARE, MOST_FIT_TRIALS = 0.7, 40.0
"""Unknowns are fitted in this share of a run's seconds, and the work of so many trials, at most.
Most take that of one or two."""

FIT_TILING_SHARE = 0.1
"""One refinement of a fit's tiles takes this share of what is left, as many solves on them
follow."""

SCALES_SECONDS = 0.4
"""The solve that finds the fields' sizes has the counted work of this time, so that it repeats."""

_TIMED_TRIALS, _EFFORTS = 36, (0.4, 4.0)
"""A search by the clock aims at so many trials, by making each up to this much shorter or
longer."""

_FEWEST_TRIALS, _LATEST_START = 3, 0.45
"""Slow loading may delay the first few trials until this share of the time."""

_GRACE = 0.04
"""A trial may end this share of the study's time after the search should."""

_LONGEST_TRIAL, _ALWAYS_ALLOWED = 0.35, 20.0
"""A trial after the baseline is ended if it takes this share of the study's time, and these
seconds."""

_CLOSING_SECONDS, _LONG_RUNS = 1.5, 0.97
"""What is kept back from the long runs, to store them and to tell MLflow."""

FIRST_AIM, LOOSEST_AIM, NEXT_AIM = 3.0, 1e-2, 10.0
"""To reach a tolerance, tiles are refined to the first of these times it, and at least to the
second. Their check then changes the solution by less than the tolerance. If an output is still
short of it, the next round aims so many times lower."""

FAINTEST_SOLUTION, TOLERANCE_SECONDS = 1e-3, 600.0
"""A solution is taken to be at least this share of its scale. A tolerance gets so long by
default."""

_SINGLE_TRAINING, CHECK_SECONDS = 0.35, 5.0
"""`train` checks a short run after its time, for these seconds, and a long one mostly within it."""


@dataclass(frozen=True)
class Plan:
    """`memory` is the bytes of all the command's processes, and `cores` the runs that go at once.

    `effort` multiplies each trial's standard budget. Times are seconds since the command began.
    """

    problem: Problem
    shares: Shares
    seconds: float = inf
    cores: int = 1
    memory: float = inf
    effort: float = 1.0

    @property
    def suited_effort(self) -> float:
        """The effort with which a search by the clock gets through a useful number of trials."""
        if self.problem.training.iterations:
            return 1.0
        if self.problem.follows_recipe and self.problem.training.epochs:
            work = trial_budget(self.problem).iterations * epoch_work(self.problem)
            affordable = RECIPES.search * self.seconds * self.cores * FLOPS_PER_SECOND
            return min(max(affordable / _RECIPE_TRIALS / work, _SHORTEST), 1.0)
        affordable = DEEP.search * self.seconds * self.cores * FLOPS_PER_SECOND
        effort = affordable / _TIMED_TRIALS / trial_budget(self.problem).work
        return min(max(effort, _EFFORTS[0]), _EFFORTS[1])

    def search_ends(self, loaded: float | None) -> float:
        """Return when the search gives way to the long runs. Loading counts against neither."""
        latest = _LATEST_START * self.seconds
        if loaded is None:
            return latest
        return min(loaded, latest) + self.shares.search * (self.seconds - min(loaded, latest))

    def starts_trial(self, number: int, now: float, loaded: float | None) -> bool:
        """Tell whether there is time for a trial. The first result came when all was `loaded`."""
        return now < max(
            self.search_ends(loaded), self.search_ends(None) if number < _FEWEST_TRIALS else 0
        )

    def trial(self, scale: float, now: float, loaded: float | None) -> Budget:
        """Return the budget of a trial that is `scale` times the standard one."""
        left = max(self.search_ends(loaded) - now, 0) + _GRACE * self.seconds
        seconds = min(self.shares.search / 2 * self.seconds, left)
        counted = trial_budget(self.problem) * self.effort * scale
        return replace(counted, seconds=seconds, memory=self._room(self.cores))

    def timeout(self, number: int) -> float:
        """Return the seconds after which a trial whose first solve was too dear is ended."""
        longest = max(_LONGEST_TRIAL * self.seconds, _ALWAYS_ALLOWED) if number else inf
        return min(self.problem.search.timeout, longest)

    def long_run(self, runs: int, now: float, scoring: float, is_counted: bool) -> Budget:
        """Return the budget of each of so many runs, given the seconds that `scoring` has taken."""
        times = max(self.problem.search.confirmation, 1e-9) * self.shares.confirmation
        budget = trial_budget(self.problem) * self.effort * times if is_counted else Budget()
        left = (self.seconds - now - _CLOSING_SECONDS) / ceil(runs / self.cores)
        seconds = max(_LONG_RUNS * left - min(scoring, left / 5), 0.1)
        return replace(budget, seconds=seconds, memory=self._room(min(runs, self.cores)))

    def _room(self, runs: int) -> float:
        return max((self.memory - COORDINATOR) / runs - WORKER, LEAST_ROOM)

    @property
    def single_run(self) -> Budget:
        """The budget for the training of `train`, which runs in the command's own process."""
        memory, problem = max(self.memory - COORDINATOR, LEAST_ROOM), self.problem
        if self.seconds < inf:
            seconds = min(self.seconds, _SINGLE_TRAINING * self.seconds + CHECK_SECONDS)
            return Budget(seconds=seconds, memory=memory)
        times = 1 if problem.training.iterations else 1 + problem.search.confirmation
        return replace(trial_budget(problem) * times, memory=memory)

    def single_check(self, now: float) -> tuple[Budget, float]:
        """Return the budget for its check, and the seconds after which a settled level ends it."""
        if self.seconds == inf:
            return in_work(self.problem, self.single_run), inf
        due = max(self.seconds - now, 0) + min(self.seconds, CHECK_SECONDS)
        return replace(self.single_run, seconds=max(due, CHECK_SECONDS / 2)), due


def check_of_long_run(problem: Problem, run: Meter, shares: Shares) -> Budget:
    """Return what is left for a long run's check, even if its training counted iterations."""
    if run.budget.iterations == inf:
        return run.left
    return replace(in_work(problem, run.budget) * (1 - shares.networks), seconds=run.left.seconds)


def second_opinion(run: Meter) -> Budget:
    """Return what a long run may take beyond its time, if its own check has not settled."""
    return Budget(seconds=max(run.budget.seconds / 10, CHECK_SECONDS), memory=run.memory)
