"""A check without a reference: two solutions cannot lie further apart than their bounds allow."""

from collections.abc import Sequence

import numpy as np

from adaptive_dd.bounds.scores import Scores
from adaptive_dd.store.rows import Trial

MARGIN = 1.5
"""Room for measuring the distance on only some hundreds of points."""

_KEPT = 0.98
"""The largest differences are left out, since one point on a spike would stand for too much."""

_ROUNDING = 1e-11


def _bound(scores: Scores) -> float:
    return scores.corrected.scaled_bound if scores.corrected else scores.sharp.bound


def disagreements(best: Trial, rivals: Sequence[Trial]) -> list[str]:
    """Return a warning if a rival that passed its own checks contradicts the best trial."""
    assert best.scores is not None
    for rival in rivals:
        ours, theirs = best.scores, rival.scores
        if theirs and theirs.trusted and ours.probes and len(theirs.probes) == len(ours.probes):
            gaps = np.subtract(ours.probes, theirs.probes).reshape(-1, len(ours.by_field))
            squares = np.sort(np.square(gaps).sum(axis=1))
            distance = float(np.sqrt(squares[: round(_KEPT * len(squares))].mean()))
            allowed = _bound(ours) + _bound(theirs)
            if distance > MARGIN * allowed + _ROUNDING:
                return [
                    f"trials {best.number} and {rival.number} lie {distance:.1e} of the fields' "
                    f"range apart, where their bounds allow {allowed:.1e}, so one bound is wrong. "
                    "Take that distance for the error, or resume the study with more time"
                ]
    return []
