"""Which trials lead, under each bound. The reference plays no part."""

from collections.abc import Sequence
from math import inf, log10

from adaptive_dd.bounds.scores import fits
from adaptive_dd.store.rows import Trial

LEADERS = 4
"""Trials to confirm: the single network, the theorem's leader, and the sharp bound's."""


def best_fit_loss(trials: Sequence[Trial]) -> float:
    return min((t.fit_loss for t in trials if t.scores and t.fit_loss is not None), default=inf)


def sharp_of(trial: Trial) -> float:
    return trial.scores.sharp.bound if trial.scores else inf


def bound_of(trial: Trial, score: str) -> float:
    """Return log10 of the bound that `score` names."""
    if trial.scores is None:
        return inf
    return (
        trial.scores.log10_theorem_bound if score == "theorem" else log10(sharp_of(trial) + 1e-300)
    )


def objectives(trials: Sequence[Trial], score: str) -> dict[int, float]:
    """Return the guarded objective of each finished trial, by number.

    A trial that does not fit comes after all that do, by how far it is from fitting. That also
    tells the sampler to stay away from pruned and failed trials.
    """
    best = best_fit_loss(trials)
    values = {
        trial.number: bound_of(trial, score)
        for trial in trials
        if trial.scores and (score == "sharp" or fits(trial.fit_loss, best))
    }
    worst = max(values.values(), default=0.0)
    for trial in trials:
        if trial.outcome and trial.number not in values:
            loss = trial.fit_loss if trial.fit_loss is not None and best < inf else inf
            values[trial.number] = worst + 1 + min(log10(max(loss / (best + 1e-300), 1)), 100)
    return values


def leader(trials: Sequence[Trial], score: str) -> Trial | None:
    values = objectives(trials, score)
    return min((t for t in trials if t.scores), key=lambda t: values[t.number], default=None)


def to_confirm(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials to train on. Siblings would tell little, so each family sends one."""
    ranked = sorted((trial for trial in trials if trial.scores), key=sharp_of)
    if not ranked:
        return []
    musts = (trials[0], ranked[0], leader(trials, "theorem"))
    chosen = {trial.number: trial for trial in musts if trial and trial.scores}
    for trial in ranked:
        families = {other.proposal.family for other in chosen.values()}
        if len(chosen) < LEADERS and trial.proposal.family not in families:
            chosen[trial.number] = trial
    return [chosen[number] for number in sorted(chosen)]
