"""What MLflow is told of a trial. docs/mlflow.md lists the keys."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from math import exp, log, log10
from statistics import median
from typing import Any

from adaptive_dd.bounds.scores import Accuracy, Scores, percentages
from adaptive_dd.export.tables import to_csv
from adaptive_dd.store.rows import Outcome, Study, Trial

MAX_LISTED = 64
"""With more subdomains or cuts than this, a metric for each would swamp MLflow and its tables."""

_MAX_PARAMETER, _MAX_TAG = 6000, 4000
"""The most characters that MLflow keeps of a parameter, and that any store keeps of a tag."""


def parent_of(trial: Trial) -> int | None:
    proposal = trial.proposal
    return proposal.parent if proposal.derived_from is None else proposal.derived_from


def tags_of(study: Study, trial: Trial, ancestors: Sequence[Trial] = ()) -> dict[str, str]:
    """Only a search trial has `trial_number`, so that the tag finds one run."""
    tags = {"study_id": study.id, "origin": trial.proposal.origin, "state": trial.state}
    if trial.round:
        tags |= {"confirms_trial": str(trial.number), "round": str(trial.round)}
    else:
        tags["trial_number"] = str(trial.number)
    if ancestors:
        steps = (f"{each.number} ({each.proposal.origin})" for each in (*ancestors, trial))
        tags |= {"parent": str(ancestors[-1].number), "lineage": " > ".join(steps)}
    if study.calls:
        tags |= {name: study.calls[-1][name] for name in ("version", "command")}
    if trial.outcome and trial.outcome.failure:
        tags["failure"] = trial.outcome.failure
    if trial.scores and trial.scores.trusted is not None:
        tags["trusted"] = str(trial.scores.trusted).lower()
    if trial.scores and trial.scores.warnings:
        tags["warnings"] = "; ".join(trial.scores.warnings)
    return {name: textwrap.shorten(text, _MAX_TAG) for name, text in tags.items()}


def parameters_of(trial: Trial, outcome: Outcome) -> dict[str, str]:
    parameters = {
        "origin": trial.proposal.origin,
        "subdomains": trial.proposal.subdomains,
        "subnet_kind": trial.proposal.kind,
        "rung": trial.proposal.rung,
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
        **dict(_of_scores(outcome.scores) if outcome.scores else ()),
    }
    for k, accuracy in enumerate(outcome.seeds):
        figures |= {f"seed_{k}/{name}": value for name, value in _figures(accuracy).items()}
    return {_key(name): value for name, value in figures.items() if value is not None}


def comparison_of(outcome: Outcome, single: Trial | None) -> dict[str, float]:
    """Return the paper's percentages, against the run of a `single` network."""
    found = percentages(outcome.scores, single.scores if single else None)
    return {name: value for name, value in found.items() if value is not None}


def _key(name: str) -> str:
    return re.sub(r"[^\w./-]", "_", name)


def positions_of(partition: Mapping[str, Any]) -> dict[str, float]:
    """Return `interface/x_1`, `interface/x_2` and so on: where cuts cross a coordinate squarely."""
    found: dict[str, set[float]] = {name: set() for name in partition["coordinates"]}
    nodes = [partition["tree"]]
    while nodes:
        if isinstance(node := nodes.pop(), int):
            continue
        nodes += node.get("tiles", [node[side] for side in ("inside", "outside") if side in node])
        for name, edges in node.get("edges", {}).items():
            found[name].update(edges)
        if (cut := node.get("cut", {})).get("kind") == "plane":
            along = [(name, n) for name, n in zip(found, cut["normal"], strict=True) if n]
            if len(along) == 1:
                found[along[0][0]].add(cut["offset"] / along[0][1])
    return {
        _key(f"interface/{name}_{k}"): position
        for name, positions in found.items()
        if len(positions) <= MAX_LISTED
        for k, position in enumerate(sorted(positions), 1)
    }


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


def _accuracies(
    overall: Accuracy, by_field: Mapping[str, Accuracy]
) -> Iterator[tuple[str, float | None]]:
    for name, value in _figures(overall).items():
        yield from _with_log(name, value)
    for field, accuracy in by_field.items():
        yield from ((f"field/{field}/{name}", value) for name, value in _figures(accuracy).items())
        yield f"field/{field}/estimate_over_variation", accuracy.of_variation


def _of_scores(scores: Scores) -> Iterator[tuple[str, float | None]]:
    yield from _from_log("theorem_bound", scores.log_theorem_bound)
    yield from _accuracies(scores.overall, scores.by_field)
    if scores.corrected:
        corrected = _accuracies(scores.corrected.overall, scores.corrected.by_field)
        yield from ((f"corrected/{name}", value) for name, value in corrected)
    eigenvalues = {
        f"{name}_{k}": x for name, own in scores.eigenvalues.items() for k, x in enumerate(own, 1)
    }
    for kind, numbers in (
        ("output", scores.outputs),
        ("unknown", scores.unknowns),
        ("eigenvalue", eigenvalues),
    ):
        for name, figures in numbers.items():
            for key, value in figures.items():
                if isinstance(value, float):
                    yield f"{kind}/{name}/{key}", value
    sharp = scores.sharp
    yield "sharp/scaled_bound", sharp.bound
    yield "sharp/scaled_estimate", sharp.estimate
    yield "sharp/C1", sharp.stability or None  # It is 0 where it was not measured.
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
        for name in ("measured_residual_gap", "measured_boundary_gap"):
            row |= {} if (gap := getattr(subnet, name)) is None else {name: gap}
        for layer, norms in enumerate(subnet.layers, 1):
            row |= {f"spectral_{layer}": norms.spectral, f"norm21_{layer}": norms.norm21}
        parts = {"correction": scores.sharp.corrections[k], "leftover": scores.sharp.residuals[k]}
        rows.append(row | parts)
    return rows
