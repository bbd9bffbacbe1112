"""Pictures of a study, from its JSON: the search's course, bounds against errors, complexities."""

from collections.abc import Mapping, Sequence
from math import log
from typing import Any

from matplotlib.figure import Figure

from adaptive_dd.bounds.scores import SubnetBound

Trial = Mapping[str, Any]
_THEOREM = "log10 theorem bound"


def draw_history(trials: Sequence[Trial]) -> Figure:
    """Return both bounds of each complete trial, by origin; hollow marks do not fit."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    sharp, theorem = figure.subplots(1, 2)
    for index, origin in enumerate(dict.fromkeys(trial["origin"] for trial in trials)):
        own, colour = [trial for trial in trials if trial["origin"] == origin], f"C{index}"
        numbers = [trial["number"] for trial in own]
        sharp.scatter(numbers, [trial["sharp_bound"] for trial in own], color=colour, label=origin)
        faces = [colour if trial["fits"] else "none" for trial in own]
        bounds = [trial["log10_theorem_bound"] for trial in own]
        theorem.scatter(numbers, bounds, edgecolors=colour, facecolors=faces)
    sharp.set(xlabel="trial", ylabel="sharp bound", yscale="log")
    theorem.set(xlabel="trial (hollow: undertrained, cannot win)", ylabel=_THEOREM)
    for axes in (sharp, theorem):
        axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def draw_bounds_against_error(trials: Sequence[Trial]) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    sharp, theorem = figure.subplots(1, 2)
    errors = [trial["error"] for trial in trials]
    for key, marker in (("sharp_bound", "o"), ("error_estimate", "x")):
        sharp.scatter(errors, [t[key] for t in trials], marker=marker, label=key.replace("_", " "))
    sharp.plot(*[[min(errors), max(errors)]] * 2, color="0.5", linewidth=1, label="true error")
    sharp.set(xscale="log", yscale="log", xlabel="true error")
    sharp.legend(frameon=False)
    theorem.scatter(errors, [trial["log10_theorem_bound"] for trial in trials], color="C2")
    theorem.set(xscale="log", xlabel="true error", ylabel=_THEOREM)
    return figure


def draw_complexities(subnets: Sequence[SubnetBound]) -> Figure:
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for index, subnet in enumerate(subnets):
        place = (subnet.n_residual, subnet.log_complexity / log(10))
        axes.scatter(*place, color="C0")
        axes.annotate(str(index), place, xytext=(5, 3), textcoords="offset points")
    axes.set(xlabel="residual points", ylabel="log10 complexity")
    axes.margins(y=0.15)
    axes.set_xlim(0, 1.2 * max(subnet.n_residual for subnet in subnets))
    return figure
