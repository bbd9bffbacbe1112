"""What MLflow is told of a trial. docs/mlflow.md lists the keys."""

import re
from collections.abc import Iterator
from math import exp, log, log10

from adaptive_dd.bounds.scores import Accuracy, Scores
from adaptive_dd.store.rows import Outcome, Study, Trial

_MAX_PARAMETER = 6000


def tags_of(study: Study, trial: Trial) -> dict[str, str]:
    """Only a search trial has `trial_number`, so that the tag finds one run."""
    tags = {"study_id": study.id, "origin": trial.proposal.origin, "state": trial.state}
    if trial.round:
        tags |= {"confirms_trial": str(trial.number), "round": str(trial.round)}
    else:
        tags["trial_number"] = str(trial.number)
    if trial.outcome and trial.outcome.failure:
        tags["failure"] = trial.outcome.failure[:4000]
    return tags


def parameters_of(trial: Trial, outcome: Outcome) -> dict[str, str]:
    parameters = {
        "origin": trial.proposal.origin,
        "subdomains": trial.proposal.subdomains,
        "partition": "; ".join(outcome.cuts)[:_MAX_PARAMETER] or "one network",
        **trial.proposal.params,
    }
    return {_key(name): str(value) for name, value in parameters.items()}


def metrics_of(outcome: Outcome) -> dict[str, float]:
    figures: dict[str, float | None] = {
        "seconds": outcome.seconds,
        "iterations": outcome.iterations,
        **dict(_with_log("train_loss", outcome.train_loss)),
        **dict(_with_log("fit_loss", outcome.fit_loss)),
        **dict(_of_scores(outcome.scores) if outcome.scores else ()),
    }
    return {_key(name): value for name, value in figures.items() if value is not None}


def _key(name: str) -> str:
    return re.sub(r"[^\w./-]", "_", name)


def _with_log(name: str, value: float | None) -> Iterator[tuple[str, float]]:
    if value is not None:
        yield name, value
        yield f"log10_{name}", log10(max(value, 1e-300))


def _from_log(prefix: str, name: str, logarithm: float | None) -> Iterator[tuple[str, float]]:
    if logarithm is not None:
        yield f"{prefix}log10_{name}", logarithm / log(10)
        if logarithm < 700:
            yield prefix + name, exp(logarithm)


def _figures(accuracy: Accuracy) -> dict[str, float | None]:
    return {name: getattr(accuracy, name) for name in ("sharp_bound", "error_estimate", "error")}


def _of_scores(scores: Scores) -> Iterator[tuple[str, float | None]]:
    yield from _from_log("", "theorem_bound", scores.log_theorem_bound)
    for name, value in _figures(scores.overall).items():
        yield from _with_log(name, value)
    for field, accuracy in scores.by_field.items():
        yield from ((f"field/{field}/{name}", value) for name, value in _figures(accuracy).items())
    sharp = scores.sharp
    yield "sharp/scaled_bound", sharp.bound
    yield "sharp/scaled_estimate", sharp.estimate
    yield "sharp/C1", sharp.stability
    yield "sharp/remainder", sharp.remainder
    yield "sharp/hidden", sharp.hidden
    for k, subnet in enumerate(scores.subnets):
        prefix = f"subnet_{k}/"
        for name in ("n_residual", "n_boundary", "K", "width"):
            yield prefix + name, getattr(subnet, name)
        for name in ("complexity", "residual_gap", "boundary_gap"):
            yield from _from_log(prefix, name, getattr(subnet, f"log_{name}"))
        for layer, norms in enumerate(subnet.layers, 1):
            yield f"{prefix}spectral_{layer}", norms.spectral
            yield f"{prefix}norm21_{layer}", norms.norm21
        yield f"{prefix}correction", sharp.corrections[k]
        yield f"{prefix}leftover", sharp.leftovers[k]
