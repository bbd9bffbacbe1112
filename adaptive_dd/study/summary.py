"""Trials and studies as JSON: null where unknown, and never NaN or Infinity."""

from collections.abc import Sequence
from math import exp
from typing import Any

from adaptive_dd.bounds.scores import Accuracy, SubnetBound, finite, percentages
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Outcome, Trial

_FIGURES = ("sharp_bound", "error_estimate", "error")


def _from_log(logarithm: float | None) -> float | None:
    return exp(logarithm) if logarithm is not None and logarithm < 709 else None


def _accuracy(accuracy: Accuracy | None) -> dict[str, float | None]:
    figures = {name: finite(getattr(accuracy, name, None)) for name in _FIGURES}
    return figures | {"estimate_over_variation": finite(accuracy and accuracy.of_variation)}


def _subnet(subnet: SubnetBound) -> dict[str, Any]:
    return {
        "n_residual": subnet.n_residual,
        "n_boundary": subnet.n_boundary,
        "K": finite(subnet.K),
        "width": subnet.width,
        "spectral": [finite(layer.spectral) for layer in subnet.layers],
        "norm21": [finite(layer.norm21) for layer in subnet.layers],
        "complexity": _from_log(subnet.log_complexity),
        "residual_gap": _from_log(subnet.log_residual_gap),
        "boundary_gap": _from_log(subnet.log_boundary_gap),
        "measured_residual_gap": finite(subnet.measured_residual_gap),
        "measured_boundary_gap": finite(subnet.measured_boundary_gap),
    }


def _by_field(accuracies: dict[str, Accuracy]) -> dict[str, Any]:
    return {name: _accuracy(accuracy) for name, accuracy in accuracies.items()}


def assumptions_json(broken: Sequence[str]) -> dict[str, Any]:
    return {"hold": not broken, "broken": list(broken)}


def trial_json(
    trial: Trial, fits: bool, confirmed: bool, single: Trial | None = None
) -> dict[str, Any]:
    """Return a TRIAL. Its percentages are of the like run of a `single` network."""
    outcome, scores = trial.outcome or Outcome("running", None), trial.scores
    corrected = scores.corrected if scores else None
    bounded = scores if scores and scores.subnets else None
    return {
        "number": trial.number,
        "state": trial.state,
        "origin": trial.proposal.origin,
        "params": trial.proposal.params,
        "subdomains": trial.proposal.subdomains,
        "cuts": list(outcome.cuts),
        "seconds": outcome.seconds if trial.outcome else None,
        "confirmed": confirmed,
        "train_loss": finite(outcome.train_loss),
        "fit_loss": finite(outcome.fit_loss),
        "fits": fits,
        "theorem_bound": bounded and _from_log(bounded.log_theorem_bound),
        "log10_theorem_bound": bounded and finite(bounded.log10_theorem_bound),
        **percentages(scores, single.scores if single else None),
        **_accuracy(scores.overall if scores else None),
        "by_field": _by_field(scores.by_field if scores else {}),
        "subnets": [_subnet(subnet) for subnet in (scores.subnets if scores else ())],
        "failure": outcome.failure,
        "limits": list(outcome.limits),
        "parent": trial.proposal.parent
        if trial.proposal.derived_from is None
        else trial.proposal.derived_from,
        "rung": trial.proposal.rung,
        "trusted": scores and scores.trusted,
        "corrected": corrected
        and {**_accuracy(corrected.overall), "by_field": _by_field(corrected.by_field)},
        "outputs": scores.outputs if scores else {},
        "unknowns": scores.unknowns if scores else {},
        "eigenvalues": scores.eigenvalues if scores else {},
        "inference": scores.inference if scores else {},
        "recipe": outcome.recipe,
        "epochs": outcome.iterations if outcome.recipe else None,
        "seeds": [{name: finite(getattr(s, name)) for name in _FIGURES} for s in outcome.seeds],
        "notes": list(scores.notes if scores else ()),
    }


def listing(record: Record) -> dict[str, Any]:
    """Return what `list --json` prints."""
    rows = [
        {
            "study": s.study.name,
            "name": s.study.name,
            "problem": s.study.problem,
            "status": s.status,
            "trials": s.finished_trials,
        }
        for s in record.statuses()
    ]
    return {"studies": rows}
