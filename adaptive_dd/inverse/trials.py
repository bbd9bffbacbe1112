"""How a trial gets its unknowns fitted, and what they add to its scores.

The fit does not depend on the partition, so a process makes it once, and all trials then solve the
same forward problem. Only a fit that the clock has cut short is taken up again.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from adaptive_dd.arrays import rms
from adaptive_dd.bounds.scores import Scores, finite
from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.inverse.estimate import Estimate, estimate_of, estimated, stored_estimate
from adaptive_dd.inverse.findings import Json
from adaptive_dd.inverse.functions import function_values, places_of
from adaptive_dd.planning.budget import Budget
from adaptive_dd.planning.plan import FIT_SHARE
from adaptive_dd.problem.data.reference import Reference
from adaptive_dd.problem.model import Problem

_MARGIN, _ROUNDING = 5.0, 1e-9
_KEPT: LRUCache = LRUCache(8)


def fitted(
    problem: Problem,
    budget: Budget,
    weights: bytes | None = None,
    is_last: bool = True,
    observe: Callable[[str], None] = lambda line: None,
) -> tuple[Problem, bool]:
    """Return the problem at its fitted values, and whether `weights` were trained for just those.

    A run that `is_last` also goes on with a fit that has converged on too coarse a tiling.
    """
    if problem.observations is None:
        return problem, True
    inherited, kept = weights and stored_estimate(weights, problem), _KEPT.get(problem.source)

    def is_inherited(estimate: Estimate) -> bool:
        vector = estimate.position.vector
        return bool(inherited and np.array_equal(vector, inherited.position.vector))

    candidates = [each for each in (kept, inherited) if each]
    best = max(
        candidates,
        key=lambda each: (each.finished, each.finished and is_inherited(each), each.work),
        default=None,
    )
    if best is None or not (best.finished or (best.inference["converged"] and not is_last)):
        best = estimated(problem, FIT_SHARE * budget.seconds, best, observe, budget.memory)
    _KEPT[problem.source] = best
    return best.problem, is_inherited(best)


def with_inference(scores: Scores, sharp: SharpBound, reference: Reference | None) -> Scores:
    """Add the unknowns, the outputs' standard errors, and the reasons to doubt them."""
    estimate = estimate_of(sharp.fit.problem)
    if estimate is None:
        return scores
    warnings = [*estimate.warnings, *_disagreement(estimate, sharp)]
    unknowns = {
        name: entry | _errors(name, entry, sharp, reference)
        for name, entry in estimate.unknowns.items()
    }
    outputs = {name: _with_interval(name, each, estimate) for name, each in scores.outputs.items()}
    return replace(
        scores,
        unknowns=unknowns,
        inference=estimate.inference,
        outputs=outputs,
        warnings=(*warnings, *scores.warnings),
        trusted=scores.trusted and not warnings,
        probes=(),  # Two runs may stand at slightly different values, and so need not agree.
    )


def _with_interval(name: str, output: Json, estimate: Estimate) -> Json:
    spread, value = estimate.outputs.get(name), output["value"]
    if spread is None or value is None:
        return output | {"standard_error": None, "interval": None}
    error = float(np.hypot(spread, output["error_estimate"] or 0))
    interval = [value - estimate.quantile * error, value + estimate.quantile * error]
    figures = {"error_estimate": error, "standard_error": error, "interval": interval}
    return output | figures | {"solver_error": output["error_estimate"]}


def _disagreement(estimate: Estimate, sharp: SharpBound) -> list[str]:
    """Check the fit's own solution against the trial's, which was found on other tiles."""
    problem, observations = sharp.fit.problem, sharp.fit.problem.observations
    if observations is None or sharp.check is None or not sharp.is_settled or estimate.warnings:
        return []
    fields, rows = np.nonzero(np.isfinite(observations.values.T))
    ours, check = (
        each.values(observations.points)[rows, fields] for each in (sharp.solution, sharp.check)
    )
    noise = estimate.position.noise[fields] + _ROUNDING * problem.scales.sizes[fields]
    gap = np.linalg.norm((ours - estimate.readings) / noise)
    ours_off = sharp.check_gain * np.linalg.norm((ours - check) / noise)
    if not gap > 1 + _MARGIN * (estimate.solver_error + ours_off):
        return []
    return [
        f"this solution differs by {rms(ours - estimate.readings):.2g} at the observations from "
        "the one to which the unknowns were fitted, which is more than their errors allow; the "
        f"problem may have several solutions, or the unknowns are off by up to {gap:.2g} "
        "standard errors"
    ]


def _errors(name: str, entry: Json, sharp: SharpBound, reference: Reference | None) -> Json:
    """Return how far an unknown is from the reference. A function counts where it is used."""
    if reference and name in reference.values:
        error, size = abs(entry["value"] - reference.values[name]), abs(reference.values[name])
    elif reference and name in reference.functions:
        problem = sharp.fit.problem
        points = places_of(problem, next(each for each in problem.unknowns if each.name == name))
        fields = sharp.solution.values(points)
        truth = function_values(problem, reference.functions[name], points, fields)
        gaps = function_values(problem, problem.values[name], points, fields) - truth
        error, size = rms(gaps[np.isfinite(gaps)]), rms(truth[np.isfinite(gaps)])
    else:
        return {"error": None, "relative_error": None}
    return {"error": finite(error), "relative_error": finite(error / size) if size else None}
