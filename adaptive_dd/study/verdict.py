"""What a study found, in plain words: its trust, its answer, and what the partition gained."""

from collections.abc import Mapping, Sequence
from typing import Any

from adaptive_dd.export.account import numbered, to_its_accuracy
from adaptive_dd.proposers.ranking import EXACT, TIE, UNVERIFIED, is_far_off, sharp_of
from adaptive_dd.store.rows import Trial

BETWEEN_SEEDS = 5.0
"""The gain of one partition over another varies by up to this factor from seed to seed."""

_CUTS_SHOWN, _FAR_ABOVE = 4, 3.0
_LIMITS = {
    "memory": "the run lowered its aim to keep within the memory limit; allow more with --memory",
    "subdomains": "the run lowered its aim to keep within the limit on subdomains",
}


def _figure(name: str, figure: Mapping[str, Any], error: float | None) -> str:
    """Describe an output or an unknown. A curve has no one value, and is left to its own file."""
    if isinstance(figure.get("value"), float):
        return f"{name} = {to_its_accuracy(figure['value'], error)}" + (
            "" if error is None else f" ± {error:.2g}"
        )
    if figure.get("of") and "standard_error" in figure and error is not None:
        return f"{name}({', '.join(figure['of'])}) was fitted to ± {error:.2g}"
    if figure.get("of") and error is not None:
        return f"{name}({', '.join(figure['of'])}) was found to ± {error:.2g}"
    return ""


def opening(trial: Trial, distrust: Sequence[str]) -> list[str]:
    """Return the first sentences: the main reason for distrust, the unknowns and the outputs."""
    assert trial.scores is not None
    sentences = []
    if distrust:
        sentences.append(f"Not trusted: {distrust[0]}.")
    for figures, key in (
        (numbered(trial.scores.eigenvalues), "error_estimate"),
        (trial.scores.unknowns, "standard_error" if trial.scores.inference else "error_estimate"),
        (trial.scores.outputs, "error_estimate"),
    ):
        shown = [_figure(name, each, each.get(key)) for name, each in figures.items()]
        shown = [words for words in shown if words]
        sentences += [f"{'; '.join(shown)}."] if shown else []
    return sentences


def limits_met(trial: Trial) -> list[str]:
    """Return a warning for each limit, besides its time, that made a run lower its aim."""
    return [_LIMITS[limit] for limit in (trial.outcome.limits if trial.outcome else ())]


def accuracy_of(trial: Trial) -> str:
    assert trial.scores is not None
    figures, corrected = trial.scores.delivered, trial.scores.corrected
    words = f"Its estimated relative error is {figures.error_estimate:.1e}"
    words += f" (estimated upper bound {figures.sharp_bound:.1e})"
    if corrected:
        words += f" with the correction, and {trial.scores.overall.error_estimate:.1e} without"
    words += "."
    if added := trial.scores.inference.get("solution_error") or 0.0:
        words += f" That is at the fitted values, whose own uncertainty adds {added:.1e}."
    if figures.error is None:
        return words
    words += f" Against the reference it is {figures.error:.1e}."
    if figures.error > _FAR_ABOVE * max(figures.sharp_bound + added, EXACT):
        words += (
            " That is far above the bound: either the reference is no more accurate than that,"
            " or the estimate is wrong."
        )
    return words


def partition_of(trial: Trial) -> str:
    cuts = trial.outcome.cuts if trial.outcome else ()
    more = f"; and {len(cuts) - _CUTS_SHOWN} more" if len(cuts) > _CUTS_SHOWN else ""
    where = f": {'; '.join(cuts[:_CUTS_SHOWN])}{more}" if cuts else ""
    return f"{trial.proposal.subdomains:,} subdomain(s){where}"


def _gain(best: Trial, baseline: Trial | None, short_runs: Sequence[Trial], single: str) -> str:
    """Compare with the baseline at equal compute: after confirmation, or else in the short runs."""
    if baseline is None or baseline.scores is None:
        return f"There is no result for {single} to compare it with."
    ours, when = best, "at equal compute"
    if baseline.round != best.round or baseline.proposal.rung != best.proposal.rung:
        by_number = {trial.number: trial for trial in short_runs}
        first, ours = by_number.get(baseline.number), by_number.get(best.number, best)
        while ours.proposal.rung and ours.proposal.parent in by_number:
            ours = by_number[ours.proposal.parent]
        if first is None or first.scores is None or ours.scores is None or ours.round:
            return f"It has trained for longer than {single}, so no gain is claimed."
        baseline, when = (
            first,
            f"in the equally short runs of trials {ours.number} and {first.number}",
        )
    assert baseline.scores is not None and ours.scores is not None
    gain = max(sharp_of(baseline), EXACT) / max(sharp_of(ours), EXACT)
    is_checked = False not in (baseline.scores.trusted, ours.scores.trusted)
    by = "" if is_checked else ", by estimates that were not both checked"
    if gain < 1 / TIE:
        return f"It is {_times(1 / gain)} worse than {single} {when}{by}."
    if gain < TIE:
        return f"It ties with {single} {when}{by or ', so decomposing does not pay here'}."
    if gain < TIE * BETWEEN_SEEDS:
        return (
            f"It is {_times(gain)} better than {single} {when}{by}, which is no more than two "
            "seeds can differ by, so no gain is claimed."
        )
    return (
        f"It is {_times(gain)} better than {single} {when}{by}, of which "
        f"{_times(gain / BETWEEN_SEEDS)} is beyond the noise between seeds."
    )


def _times(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):{',g' if ratio < 1e6 else '.1e'}} times"


def demotions(best: Trial, rivals: Sequence[Trial]) -> list[str]:
    """Return a warning if a rival with a lower bound lost only because that was not verified."""
    rival = min((each for each in rivals if each.scores), key=sharp_of, default=best)
    lead = max(sharp_of(best), EXACT) / max(sharp_of(rival), EXACT)
    if lead <= TIE or not rival.scores or rival.scores.trusted is not False or not rival.round:
        return []
    return [
        f"trial {rival.number} seems {_times(lead)} better than the winner, but its estimate is "
        f"not trusted and was counted {UNVERIFIED:g} times against it: {rival.scores.warnings[0]}"
    ]


def missed_tolerance(best: Trial, tolerance: float) -> str:
    """Say that the tolerance was not reached, and whether more time could reach it."""
    scores, missed = best.scores, f"the tolerance {tolerance:g} was not reached"
    if best.outcome and best.outcome.limits:
        return f"{missed} within the limit on {' and on '.join(best.outcome.limits)}"
    if scores and (
        scores.is_final or (scores.inference and scores.delivered.error_estimate < tolerance)
    ):
        return f"{missed}, and more time would not help: what is left is not the solver's to remove"
    return f"{missed}; give it more time"


def comparison(
    best: Trial,
    baseline: Trial | None,
    rivals: Sequence[Trial],
    pinned: bool,
    distrust: Sequence[str] = (),
    short_runs: Sequence[Trial] = (),
) -> str:
    """Say in one sentence what the partition gained. A result opens with it, so keep it plain."""
    single = "the pinned cuts alone" if pinned else "one network"
    if best.proposal.origin not in ("baseline", "repeat"):
        return _gain(best, baseline, short_runs, single)
    if not any(t.proposal.family and t.scores for t in (*rivals, *short_runs)):
        found = f"Only {single} has been scored"
    elif distrust or is_far_off(best):
        found = f"The lowest bound is that of {single}, which says nothing yet about decomposing"
    else:
        found = f"Decomposing {'further ' * pinned}does not pay here: keep {single}"
    return f"{found} (trial {best.number})."


def verdict(
    best: Trial | None,
    baseline: Trial | None,
    rivals: Sequence[Trial],
    pinned: bool,
    distrust: Sequence[str] = (),
    short_runs: Sequence[Trial] = (),
) -> str:
    """Return the verdict on `best`, among `rivals` that trained for as long."""
    if best is None or best.scores is None:
        return "No trial has completed."
    sentences = opening(best, distrust)
    gained = comparison(best, baseline, rivals, pinned, distrust, short_runs)
    if best.proposal.origin not in ("baseline", "repeat"):
        sentences.append(f"Best: trial {best.number}, with {partition_of(best)}.")
        sentences += [accuracy_of(best), gained]
    else:
        sentences += [gained, accuracy_of(best)]
    sentences += [f"But {warning}." for warning in demotions(best, rivals)]
    ours = max(sharp_of(best), EXACT)
    others = (rival for rival in rivals if rival.number != best.number)
    tied = [str(r.number) for r in others if ours / TIE <= max(sharp_of(r), EXACT) < TIE * ours]
    if tied:
        sentences.append(
            f"The leaders tie: trial {', '.join(tied[:5])} is within {TIE} times of it."
        )
    return " ".join(sentences)
