"""Successive halving of recipes: which trials run again for longer, and which are the finalists.

The rate falls to zero at the end of every run, so a longer run starts from scratch, on a new seed.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from adaptive_dd.proposers.ranking import EXACT, TIE, leader, rank_of, sharp_of
from adaptive_dd.store.rows import Proposal, Trial

PROMOTION = 7
"""One in so many trials of the first rung runs again on the second."""

SEED_SPREAD = 0.25
"""The usual deviation of a run's log error from seed to seed. It counts as two observations."""


def is_single(trial: Trial) -> bool:
    """Tell whether a trial is of one network, or of the pinned cuts alone."""
    return trial.proposal.family == 0


def on_rung(trials: Sequence[Trial], rung: int) -> list[Trial]:
    return [t for t in trials if t.proposal.kind == "recipe" and t.proposal.rung == rung]


def promotion(proposed: Sequence[Trial], seen: Sequence[Trial]) -> Proposal | None:
    """Return the best trial that has earned a longer run. One network has a race of its own."""
    for single in (False, True):
        rivals = [t for t in on_rung(seen, 0) if is_single(t) == single]
        taken = [t.proposal.derived_from for t in on_rung(proposed, 1) if is_single(t) == single]
        # The first trials are the worst, so places fall due only as twice as many have run.
        places = len(rivals) // PROMOTION if len(rivals) >= 2 * PROMOTION else 0
        for trial in sorted(rivals, key=sharp_of)[: places * (len(taken) < places)]:
            if trial.scores and trial.number not in taken:
                return replace(trial.proposal, rung=1, derived_from=trial.number)
    return None


def _first_of(trial: Trial) -> int | None:
    return trial.proposal.derived_from if trial.proposal.rung else trial.number


def _ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Rank recipes by their longest run. One that came too late for a second is credited with what
    the longer runs of the others gained, but for the luck of a single run."""
    longer = {_first_of(t): t for t in on_rung(trials, 1)}
    first = [t for t in on_rung(trials, 0) if t.scores]
    gains = sorted(sharp_of(longer[t.number]) / sharp_of(t) for t in first if t.number in longer)
    gain = gains[len(gains) // 2] if gains else 1.0
    foreseen = {
        longer.get(t.number, t).number: sharp_of(longer[t.number])
        if t.number in longer
        else min(gain, 1.0) * sharp_of(t)
        for t in first
    }
    return sorted(
        (t for t in trials if t.scores and t.number in foreseen), key=lambda t: foreseen[t.number]
    )


def finalists(trials: Sequence[Trial], most: int) -> list[Trial]:
    """Return one network with its best recipe, the best partitions, and the theorem's leader."""
    singles = _ranked([t for t in trials if is_single(t)])
    others = _ranked([t for t in trials if not is_single(t)])
    by_theorem = leader(on_rung(trials, 0), "theorem")
    chosen: dict[int | None, Trial] = {}
    for trial in (*singles[:1], *others[:2], by_theorem, *others[2:], *singles[1:]):
        if trial and len(chosen) < most:
            chosen.setdefault(_first_of(trial), trial)
    return sorted(chosen.values(), key=lambda trial: trial.number)


def seed_errors(trial: Trial) -> list[float]:
    """Return the estimated relative error of the networks alone, on each seed."""
    assert trial.outcome is not None and trial.scores is not None
    return [max(s.error_estimate, EXACT) for s in trial.outcome.seeds or (trial.scores.overall,)]


def winner(runs: Sequence[Trial]) -> Trial:
    """Return the best of the finalists, by the geometric mean over their seeds.

    The user will train on other seeds, and the best of several noisy means is partly lucky. So a
    partition must beat one network by more than a tie, and by two standard errors on top of that.
    """
    logs = [np.log(seed_errors(run)) for run in runs]
    squares = sum(np.square(each - each.mean()).sum() for each in logs) + 2 * SEED_SPREAD**2
    variance = squares / (sum(len(each) - 1 for each in logs) + 2)
    means = [
        each.mean() + log(rank_of(run) / sharp_of(run))
        for run, each in zip(runs, logs, strict=True)
    ]
    order = sorted(range(len(runs)), key=means.__getitem__)
    best, single = order[0], next((k for k in order if is_single(runs[k])), order[0])
    noise = (variance * (1 / len(logs[best]) + 1 / len(logs[single]))) ** 0.5
    return runs[best if means[single] - means[best] > log(TIE) + 2 * noise else single]
