"""Which trials lead, under each bound. The reference plays no part."""

from collections.abc import Mapping, Sequence
from math import inf, log10
from typing import Any

from adaptive_dd.bounds.scores import NEGLIGIBLE, Scores, fits
from adaptive_dd.store.rows import Trial

LEADERS = 4
"""Trials to confirm: the single network, the theorem's leader, and the sharp bound's."""

TIE = 1.3
"""Bounds within this factor are a tie: two seeds of one partition differ by at least as much."""

EXACT = 1e-11
"""Bounds below this differ by rounding alone."""

UNVERIFIED = 30.0
"""An estimate that no check has confirmed counts as this many times its bound."""

FAR_OFF = 0.1


def best_fit_loss(trials: Sequence[Trial]) -> float:
    return min((t.fit_loss for t in trials if t.scores and t.fit_loss is not None), default=inf)


def guarded_with(trial: Trial, trials: Sequence[Trial]) -> Sequence[Trial]:
    """Return the trials against whose losses one is guarded. A recipe's are those of its rung."""
    if trial.proposal.kind != "recipe":
        return trials
    return [each for each in trials if each.proposal.rung == trial.proposal.rung]


def sharp_of(trial: Trial) -> float:
    return trial.scores.sharp.bound if trial.scores else inf


def is_far_off(trial: Trial, limit: float = FAR_OFF) -> bool:
    """Tell whether the networks miss the solution, by its scale or by their own size.

    One that has not found a narrow pulse is close to it nearly everywhere, and so has a low bound.
    """
    if trial.scores is None or sharp_of(trial) > limit:
        return True
    return sharp_of(trial) > NEGLIGIBLE and trial.scores.overall.error_estimate > 2 * limit


def rank_of(trial: Trial) -> float:
    """Return the networks' sharp bound, or a multiple of it if that has not been verified."""
    return sharp_of(trial) * (UNVERIFIED if trial.scores and trial.scores.trusted is False else 1)


def simplest_best(trials: Sequence[Trial]) -> Trial | None:
    """Return the trial with the fewest subdomains among those that tie for the lowest bound."""
    first = min(trials, key=rank_of, default=None)
    if first is None or first.scores is None:
        return None
    tied = [
        trial
        for trial in trials
        if trial.scores
        and trial.scores.trusted == first.scores.trusted
        and sharp_of(trial) <= max(TIE * sharp_of(first), EXACT)
    ]
    return min(tied, key=lambda trial: (trial.proposal.subdomains, sharp_of(trial)))


def baseline_among(trials: Sequence[Trial], runs: Sequence[Trial]) -> Trial | None:
    """Return one network: trial 0 or, in a search of recipes, the best of `runs` with no cut."""
    singles = [
        t for t in runs if t.scores and t.proposal.kind == "recipe" and not t.proposal.family
    ]
    return min(singles, key=sharp_of, default=trials[0] if trials else None)


def is_within(trial: Trial, tolerance: float | None) -> bool:
    """Tell whether what a trial delivers, its outputs too, is trusted to this relative error."""
    scores = trial.scores
    return (
        tolerance is not None
        and scores is not None
        and bool(scores.trusted)
        and scores.delivered.error_estimate < tolerance
        and all(_relative_error(output) < tolerance for output in _numbers(scores))
    )


def _numbers(scores: Scores) -> list[dict[str, Any]]:
    """Return the outputs, the eigenvalues, and the unknowns that conditions determine."""
    found = [*scores.outputs.values(), *(u for u in scores.unknowns.values() if "scale" in u)]
    for own in scores.eigenvalues.values():
        found += [each | {"scale": max(abs(x["value"] or 0) for x in own)} for each in own]
    return found


def _relative_error(output: Mapping[str, Any]) -> float:
    """An output that cannot be told from zero is judged by the size its fields could give it."""
    value, error = abs(output["value"] or 0), output["error_estimate"]
    if error is None:
        return inf
    return float(error / max((output.get("scale") or 0) if value <= 3 * error else value, 1e-300))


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
            behind = log10(max(loss / (best + 1e-300), 1)) if loss < inf else inf
            values[trial.number] = worst + 1 + min(behind, 100)
    return values


def leader(trials: Sequence[Trial], score: str) -> Trial | None:
    values = objectives(trials, score)
    return min((t for t in trials if t.scores), key=lambda t: values[t.number], default=None)


def to_confirm(trials: Sequence[Trial]) -> list[Trial]:
    """Return the deep trials to train on. Siblings would tell little, so each family sends one."""
    ranked = sorted((trial for trial in trials if trial.scores), key=sharp_of)
    if not ranked:
        return []
    musts = (trials[0], ranked[0], leader(trials, "theorem"))
    chosen = {trial.number: trial for trial in musts if trial and trial.scores}
    for trial in ranked:
        taken = {other.proposal.family for other in chosen.values()}
        if len(chosen) < LEADERS and trial.proposal.family not in taken:
            chosen[trial.number] = trial
    return [chosen[number] for number in sorted(chosen)]
