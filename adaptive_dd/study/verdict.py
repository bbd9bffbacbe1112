"""What a study found, in plain words."""

from collections.abc import Sequence

from adaptive_dd.proposers.ranking import sharp_of
from adaptive_dd.store.rows import Trial

TIE = 1.3
"""Bounds within this factor are a tie: two seeds of one partition differ by as much."""

_CUTS_SHOWN = 4


def accuracy_of(trial: Trial) -> str:
    assert trial.scores is not None
    figures = trial.scores.overall
    words = f"Its estimated relative error is {figures.error_estimate:.1e}"
    words += f" (estimated upper bound {figures.sharp_bound:.1e})."
    return (
        words
        if figures.error is None
        else f"{words} Against the reference it is {figures.error:.1e}."
    )


def _partition_of(trial: Trial) -> str:
    cuts = trial.outcome.cuts if trial.outcome else ()
    more = f"; and {len(cuts) - _CUTS_SHOWN} more" if len(cuts) > _CUTS_SHOWN else ""
    return f"{trial.proposal.subdomains} subdomains, cut at {'; '.join(cuts[:_CUTS_SHOWN])}{more}"


def verdict(
    best: Trial | None, baseline: Trial | None, rivals: Sequence[Trial], pinned: bool
) -> str:
    """Return the verdict on `best`, among `rivals` that trained for as long."""
    if best is None or best.scores is None:
        return "No trial has completed."
    single = "the pinned cuts alone" if pinned else "one network"
    if best.proposal.origin in ("baseline", "repeat"):
        others = [rival for rival in rivals if rival.proposal.family]
        opening = "Decomposing further does not pay" if pinned else "Decomposing does not pay"
        opening = f"{opening} here: keep {single}" if others else f"Only {single} has been scored"
        sentences = [f"{opening} (trial {best.number}).", accuracy_of(best)]
    else:
        sentences = [f"Best: trial {best.number}, with {_partition_of(best)}.", accuracy_of(best)]
        if baseline is None or baseline.scores is None:
            sentences.append(f"There is no result for {single} to compare it with.")
        elif (gain := sharp_of(baseline) / (sharp_of(best) or 1e-300)) < TIE:
            sentences.append(f"It ties with {single}, so decomposing does not pay here.")
        else:
            estimated = baseline.scores.sharp.estimate / (best.scores.sharp.estimate or 1e-300)
            sentences.append(
                f"Its gain over {single}, at equal compute, is {gain:.3g} times by the bound "
                f"and {estimated:.3g} times by the estimate."
            )
    tied = [
        str(r.number)
        for r in rivals
        if r.number != best.number and sharp_of(r) < TIE * sharp_of(best)
    ]
    if tied:
        sentences.append(
            f"The leaders tie: trial {', '.join(tied[:5])} is within {TIE} times of it."
        )
    if best.scores.doubts:
        sentences.append("Do not rely on it before reading the warnings.")
    if not best.round:
        sentences.append("These are short runs, not yet confirmed.")
    return " ".join(sentences)
