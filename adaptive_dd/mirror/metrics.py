"""What MLflow is told of a trial. docs/mlflow.md lists the keys."""

import json
import re
from collections.abc import Iterator
from math import exp, log, log10
from statistics import median

from adaptive_dd.bounds.scores import Accuracy, Scores
from adaptive_dd.export.tables import to_csv
from adaptive_dd.store.rows import Outcome, Study, Trial

MAX_LISTED = 64
"""With more subdomains or cuts than this, a metric for each would swamp MLflow and its tables."""

_MAX_PARAMETER = 6000
"""The most characters that MLflow keeps of a parameter."""

_POSITION = re.compile(r"(\w+) [<>]?= (-?[\d.]+(?:e[-+]?\d+)?)")
"""A cut at one value of one coordinate, as its description gives it: in the user's units."""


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
        "partition": _partition(outcome.cuts),
        **trial.proposal.params,
    }
    return {_key(name): str(value) for name, value in parameters.items()}


def _partition(cuts: tuple[str, ...]) -> str:
    text, rest = "; ".join(cuts) or "one network", " ... (tree.json has the rest)"
    return text if len(text) <= _MAX_PARAMETER else text[: _MAX_PARAMETER - len(rest)] + rest


def artifacts_of(outcome: Outcome) -> dict[str, bytes]:
    """Return the files of a run by name, apart from its picture."""
    files = {"tree.json": json.dumps({"cuts": outcome.cuts, "tree": outcome.tree}).encode()}
    if outcome.scores and len(outcome.scores.subnets) > MAX_LISTED:
        rows = _subnets(outcome.scores)
        names = list(dict.fromkeys(name for row in rows for name in row))
        cells = ([k, *(row.get(name, "") for name in names)] for k, row in enumerate(rows))
        files["subnets.csv"] = to_csv([["subnet", *names], *cells])
    return files


def metrics_of(outcome: Outcome) -> dict[str, float]:
    figures: dict[str, float | None] = {
        "seconds": outcome.seconds,
        "iterations": outcome.iterations,
        **dict(_with_log("train_loss", outcome.train_loss)),
        **dict(_with_log("fit_loss", outcome.fit_loss)),
        **dict(_positions(outcome.cuts)),
        **dict(_of_scores(outcome.scores) if outcome.scores else ()),
    }
    return {_key(name): value for name, value in figures.items() if value is not None}


def _key(name: str) -> str:
    return re.sub(r"[^\w./-]", "_", name)


def _positions(cuts: tuple[str, ...]) -> Iterator[tuple[str, float]]:
    """Yield `interface/x_1`, `interface/x_2` and so on, in rising order along each coordinate."""
    found: dict[str, set[float]] = {}
    for match in filter(None, map(_POSITION.fullmatch, cuts if len(cuts) <= MAX_LISTED else ())):
        found.setdefault(match[1], set()).add(float(match[2]))
    for name, positions in found.items():
        yield from ((f"interface/{name}_{k}", x) for k, x in enumerate(sorted(positions), 1))


def _with_log(name: str, value: float | None) -> Iterator[tuple[str, float]]:
    if value is not None:
        yield name, value
        yield f"log10_{name}", log10(max(value, 1e-300))


def _from_log(name: str, logarithm: float | None) -> Iterator[tuple[str, float]]:
    if logarithm is not None:
        yield f"log10_{name}", logarithm / log(10)
        if logarithm < 700:
            yield name, exp(logarithm)


def _figures(accuracy: Accuracy) -> dict[str, float | None]:
    return {name: getattr(accuracy, name) for name in ("sharp_bound", "error_estimate", "error")}


def _of_scores(scores: Scores) -> Iterator[tuple[str, float | None]]:
    yield from _from_log("theorem_bound", scores.log_theorem_bound)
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
    rows = _subnets(scores)
    if len(rows) <= MAX_LISTED:
        for k, row in enumerate(rows):
            yield from ((f"subnet_{k}/{name}", value) for name, value in row.items())
        return
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row[name] for row in rows if name in row]
        for title, statistic in (("min", min), ("median", median), ("max", max)):
            yield f"subnets/{title}_{name}", statistic(values)


def _subnets(scores: Scores) -> list[dict[str, float]]:
    """Return each subnet's parts of both bounds."""
    rows = []
    for k, subnet in enumerate(scores.subnets):
        row = {name: getattr(subnet, name) for name in ("n_residual", "n_boundary", "K", "width")}
        for name in ("complexity", "residual_gap", "boundary_gap"):
            row |= _from_log(name, getattr(subnet, f"log_{name}"))
        for layer, norms in enumerate(subnet.layers, 1):
            row |= {f"spectral_{layer}": norms.spectral, f"norm21_{layer}": norms.norm21}
        parts = {"correction": scores.sharp.corrections[k], "leftover": scores.sharp.leftovers[k]}
        rows.append(row | parts)
    return rows
