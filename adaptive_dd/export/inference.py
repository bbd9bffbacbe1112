"""What a fit to observations found besides the unknowns' values, from a trial's JSON."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from adaptive_dd.export.blocks import Block, Items, Paragraph

NOTABLE = 0.5
"""Weaker correlations are left to the JSON."""


def _observed(name: str, field: Mapping[str, Any]) -> str:
    source = "estimated from the misfit" if field["noise_is_estimated"] else "as given"
    return (
        f"{field['count']:,} of {name}, missed by {field['misfit']:.3g} in the root mean square; "
        f"their noise is {field['noise']:.3g}, {source}"
    )


def _smoothing(name: str, function: Mapping[str, Any]) -> str:
    smoothing = function["smoothing"]
    lengths = " and ".join(f"{x:.2g} in {axis}" for axis, x in smoothing["lengths"].items())
    return f"{name} varies by about {smoothing['amplitude']:.2g}, over lengths of {lengths}"


def _stand_in(found: Mapping[str, Any]) -> str:
    value = "a function, to" if found["value"] is None else f"{found['value']:.5g}"
    return f"{found['stands_for']}: {value} ± {found['standard_error']:.2g}"


def inference_blocks(trial: Mapping[str, Any]) -> Iterator[Block]:
    if not (inference := trial.get("inference")):
        return
    correlations, stand_ins = inference["correlations"], inference["stand_ins"]
    fitted = {**trial["unknowns"], **{each["stands_for"]: each for each in stand_ins.values()}}
    lists = {
        "Observations": [_observed(*pair) for pair in inference["fields"].items()],
        "Missing conditions, fitted to them": list(map(_stand_in, stand_ins.values())),
        "Smoothing, chosen from the data": [
            _smoothing(name, each) for name, each in fitted.items() if "smoothing" in each
        ],
        "Correlations": [
            f"{first} and {second}: {correlations[first][second]:+.3f}"
            for first, second in combinations(correlations, 2)
            if abs(correlations[first][second]) > NOTABLE
        ],
    }
    yield from (Items(title, lines) for title, lines in lists.items() if lines)
    if error := inference["solution_error"]:
        yield Paragraph(
            f"The unknowns' uncertainty gives the solution a relative standard error of "
            f"{error:.1e}. The error estimates below are the solver's alone, at the fitted values.",
            "note",
        )
