"""All the figures of a fit."""

from dataclasses import replace

import numpy as np

from adaptive_dd.bounds.scores import Accuracy, Scores, SharpParts, finite
from adaptive_dd.bounds.theorem import theorem_bound
from adaptive_dd.correction.sharp import SharpBound
from adaptive_dd.correction.warnings import warnings_about_fit
from adaptive_dd.problem.reference import Reference
from adaptive_dd.xpinn.fit import Fit


def score(sharp: SharpBound) -> Scores:
    """Return the figures of the fit behind `sharp`. None of them sees a reference."""
    fit = sharp.fit
    log_bound, subnets = theorem_bound(fit)
    parts = SharpParts(
        *sharp.figures(np.ones(len(fit.problem.fields))),
        stability=sharp.stability,
        remainder=sharp.remainder,
        hidden=sharp.hidden.squared**0.5,
        corrections=tuple(np.sqrt(sharp.corrections.sum(axis=1)).tolist()),
        leftovers=tuple(np.sqrt(sharp.leftovers).tolist()),
    )
    by_field = {name: Accuracy(*sharp.relative(k)) for k, name in enumerate(fit.problem.fields)}
    overall = Accuracy(*sharp.relative())
    return Scores(log_bound, tuple(subnets), parts, overall, by_field, warnings_about_fit(sharp))


def with_errors(scores: Scores, fit: Fit, reference: Reference | None) -> Scores:
    """Add the true errors, for reporting."""
    if reference is None:
        return scores
    total, each = reference.errors(fit.values)
    by_field = {
        name: replace(accuracy, error=finite(each.get(field)))
        for field, (name, accuracy) in enumerate(scores.by_field.items())
    }
    return replace(scores, overall=replace(scores.overall, error=finite(total)), by_field=by_field)
