"""All the figures of a fit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.geometry import field_errors
from adaptive_dd.bounds.scores import Accuracy, CorrectedScores, Scores, SharpParts, finite
from adaptive_dd.bounds.sharp import SAFETY, Errors, SharpBound
from adaptive_dd.bounds.theorem import theorem_bound
from adaptive_dd.bounds.warnings import is_final, warnings_about_fit
from adaptive_dd.problem.data.reference import Reference

_LOG2_PROBES = 9


def _accuracies(sharp: SharpBound, errors: Errors) -> tuple[Accuracy, dict[str, Accuracy]]:
    faceting = field_errors(sharp.solution)[0]
    errors = Errors(np.hypot(errors.estimate, faceting), errors.bound + SAFETY * faceting)

    def accuracy(field: int | None) -> Accuracy:
        of_variation = sharp.relative(field, errors, sharp.variations)[1]
        return Accuracy(*sharp.relative(field, errors), of_variation=of_variation)

    return accuracy(None), {name: accuracy(k) for k, name in enumerate(sharp.fit.problem.shown)}


def score(sharp: SharpBound) -> Scores:
    """Return the figures of the fit behind `sharp`. None of them sees a reference."""
    fit, ones = sharp.fit, np.ones(len(sharp.fit.problem.fields))
    log_bound, subnets = theorem_bound(fit)
    residuals: Array = np.zeros(fit.partition.count)
    if sharp.last:
        tiles = sharp.last.tiles
        points, owners, weights = tiles.tiling.sample(0)
        squares = (
            weights * sharp.last.on_tiles.residuals.sum(axis=1)[tiles.tiling.subdomains[owners]]
        )
        residuals = np.bincount(fit.partition.label(points), squares, len(residuals))
    bound, estimate = sharp.figures(ones)
    parts = SharpParts(
        bound,
        estimate,
        stability=finite(sharp.stability) or 0.0,
        remainder=max(bound - estimate, 0.0),
        hidden=sharp.hidden.squared**0.5,
        corrections=tuple(sharp.corrections.tolist()),
        residuals=tuple(np.sqrt(residuals).tolist()),
    )
    warnings = warnings_about_fit(sharp)
    corrected = None
    if sharp.corrected:
        scaled_bound = sharp.figures(ones, sharp.corrected)[0]
        corrected = CorrectedScores(*_accuracies(sharp, sharp.corrected), scaled_bound)
    probes = fit.problem.domain.spread(_LOG2_PROBES, seed=7)
    return Scores(
        log_bound,
        tuple(subnets),
        parts,
        *_accuracies(sharp, sharp.networks),
        warnings,
        trusted=not warnings,
        is_final=is_final(sharp),
        notes=getattr(fit.subnets, "notes", ()),
        corrected=corrected,
        probes=() if sharp.is_rough else tuple(sharp.solution.scaled(probes).ravel().tolist()),
    )


def with_errors(scores: Scores, sharp: SharpBound, reference: Reference | None) -> Scores:
    """Add the true errors, for reporting."""
    if reference is None:
        return scores

    def measured(figures: Scores | CorrectedScores, values: Callable[[Array], Array]) -> dict:
        total, each = reference.errors(values, sharp.fit.problem.exists)
        by_field = {
            name: replace(accuracy, error=finite(each.get(field)))
            for field, (name, accuracy) in enumerate(figures.by_field.items())
        }
        return {"overall": replace(figures.overall, error=finite(total)), "by_field": by_field}

    corrected = scores.corrected
    if corrected:
        corrected = replace(corrected, **measured(corrected, sharp.solution.values))
    return replace(scores, corrected=corrected, **measured(scores, sharp.fit.values))


def accuracy_of(sharp: SharpBound, reference: Reference | None) -> Accuracy:
    """Return the networks' figures alone, with their true error for reporting."""
    error = reference and reference.errors(sharp.fit.values, sharp.fit.problem.exists)[0]
    return Accuracy(*sharp.relative(), error=finite(error))
