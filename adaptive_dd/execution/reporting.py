"""What a run hands back: its figures, and the bulky parts that go with them."""

import json
from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.fit_loss import fit_loss
from adaptive_dd.bounds.scoring import score, with_errors
from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.execution.task import Report
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.inverse.estimate import weights_of
from adaptive_dd.inverse.trials import with_inference
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.outputs.eigenvalues import with_eigenvalues
from adaptive_dd.outputs.estimates import with_outputs
from adaptive_dd.partition.files import describe_all, tree_to_json
from adaptive_dd.plots.fields import quality_slice
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.evidence import Evidence, evidence_points
from adaptive_dd.store.rows import Attachment, Outcome


def _figures(solution: Corrected, problem: Problem) -> Outcome:
    fit, checkpoint = solution.fit, solution.fit.checkpoint
    return Outcome(
        "pruned",
        tree_to_json(fit.partition.root, problem),
        tuple(describe_all(fit.partition, problem)),
        iterations=checkpoint.iteration,
        train_loss=sum(checkpoint.history[-1][1].values()) if checkpoint.history else None,
        fit_loss=fit_loss(fit),
        last_pass=fit.last_pass,
        recipe=checkpoint.recipe,
    )


def _attachments(solution: Corrected) -> dict[Attachment, bytes]:
    return {
        "history": json.dumps(solution.fit.checkpoint.history).encode(),
        "picture": quality_slice(solution).to_bytes(),
        "weights": weights_of(solution.fit),
    }


def unscored(solution: Corrected, problem: Problem) -> Report:
    """Report on a fit without its bounds, as on one that was pruned."""
    return Report(_figures(solution, problem), _attachments(solution))


def outcome_of(sharp: SharpBound, problem: Problem) -> Outcome:
    """Return the figures of a scored fit. Only here is the reference looked at."""
    scores = score(sharp)
    if not np.isfinite(scores.log_theorem_bound + scores.sharp.bound):
        raise Diverged("training diverged: its bounds are not finite")
    scores = with_outputs(with_errors(scores, sharp, problem.reference), sharp, problem.reference)
    scores = with_eigenvalues(scores, sharp, problem.reference)
    scores = with_inference(scores, sharp, problem.reference)
    return replace(_figures(sharp.solution, problem), state="complete", scores=scores)


def report_on(sharp: SharpBound, problem: Problem) -> Report:
    report = Report(outcome_of(sharp, problem), _attachments(sharp.solution))
    if sharp.solution.tiles and (sharp.solution.delivered or not sharp.is_rough):
        report.attachments["correction"] = sharp.solution.to_bytes()
    return report


def evidence_of(solution: Corrected) -> Evidence:
    def logarithm(values: Array) -> Array:
        return np.log10(np.nan_to_num(values) + 1e-30)

    fit, points = solution.fit, evidence_points(solution.problem.domain)
    return Evidence(
        logarithm(fit.residuals(points)),
        logarithm(np.linalg.norm(solution.correction(points), axis=1)),
        logarithm(np.linalg.norm(fit.gradients(points), axis=(0, 1))),
    )
