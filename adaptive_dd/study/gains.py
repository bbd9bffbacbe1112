"""What a search for the user's own XPINN gained over one network, and which of its parts did it."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

from adaptive_dd.proposers.ranking import leader, sharp_of
from adaptive_dd.proposers.xpinn.rungs import is_single, on_rung, seed_errors
from adaptive_dd.store.rows import Trial
from adaptive_dd.study.verdict import accuracy_of, opening, partition_of

_AS_LONG = 0.9
"""Runs that the clock has cut short compare if one has this share of the other's epochs."""


def _figures(trial: Trial) -> str:
    errors = seed_errors(trial)
    spread = f" ({min(errors):.1e} to {max(errors):.1e} on {len(errors)} seeds)"
    return f"{geometric_mean(errors):.1e}{spread * (len(errors) > 1)}"


def recipe_comparison(best: Trial, baseline: Trial | None, pinned: bool) -> str:
    """Compare the best partition with one network, each with its own best recipe."""
    assert best.outcome is not None
    single, epochs = "the pinned cuts alone" if pinned else "one network", best.outcome.iterations
    ours = f"an estimated error of {_figures(best)} in {epochs:,} epochs"
    if is_single(best):
        beats = f"No partition that was tried beats {single} by more than seeds differ"
        return f"{beats}: keep that, whose best recipe reaches {ours}."
    ours = f"With its recipe, an XPINN of {best.proposal.subdomains} subnets reaches {ours}"
    if not (baseline and baseline.scores and baseline.outcome):
        return f"{ours}."
    theirs = f"{ours}, and {single} with its own best recipe {_figures(baseline)}"
    if (shorter := baseline.outcome.iterations) < _AS_LONG * epochs:
        return f"{theirs} in only {shorter:,} epochs, so no gain is claimed."
    gain = geometric_mean(seed_errors(baseline)) / geometric_mean(seed_errors(best))
    doubt = "" if best.round else ", in short runs that are not yet confirmed"
    return f"{theirs}: the partition gains {gain:.3g} times{doubt}."


def recipe_verdict(
    best: Trial, baseline: Trial | None, pinned: bool, distrust: Sequence[str]
) -> str:
    assert best.outcome is not None
    stages = len((best.outcome.recipe or {}).get("order", ()))
    order = f", trained in {stages} stages" * (stages > 1)
    sentences = [
        *opening(best, distrust),
        f"Best: trial {best.number}, with {partition_of(best)}{order}.",
    ]
    sentences.append(recipe_comparison(best, baseline, pinned))
    sentences += ["Its median run is the one that is exported."] * bool(best.outcome.seeds)
    return " ".join([*sentences, accuracy_of(best)])


def contributions(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """Return the best short run as each part of the search is added, and the gain of that part.

    A trial counts for the last part, in this order, among its own and its ancestors'. The last row
    is the trial that the theorem's bound alone would have chosen.
    """
    first = [t for t in on_rung(trials, 0) if t.scores]
    parts = (
        "one network, usual recipe",
        "one network, Optuna's recipe",
        "cuts from the problem, the flow and the wavelengths",
        "cuts from clusters",
        "Optuna, on cuts and recipe",
        "cuts from the theorem's terms",
    )

    def part_of(trial: Trial) -> int:
        origin, source = trial.proposal.origin, trial.proposal.derived_from
        if is_single(trial):
            return int(origin == "optuna")
        own = {"cluster": 3, "optuna": 4, "theorem": 5}.get(origin, 2)
        return own if source is None else max(own, part_of(trials[source]))

    rows: list[dict[str, Any]] = []

    def add(part: str, trial: Trial | None, count: int | None) -> None:
        if trial:
            error = seed_errors(trial)[0]
            gain = rows[-1]["error_estimate"] / error if rows else None
            figures = {"trial": trial.number, "error_estimate": error, "gain": gain}
            rows.append({"part": part, "trials": count, **figures})

    levels = [part_of(trial) for trial in first]
    for level, part in enumerate(parts):
        reached = (t for t, own in zip(first, levels, strict=True) if own <= level)
        add(part, min(reached, key=sharp_of, default=None), levels.count(level))
    add("choosing by the theorem's bound instead", leader(first, "theorem"), None)
    return rows
