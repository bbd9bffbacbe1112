"""Pictures of a study, from its JSON: the search's course, bounds against errors, complexities."""

from collections.abc import Mapping, Sequence
from math import log
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from adaptive_dd.bounds.scores import SubnetBound
from adaptive_dd.plots.sheets import FONT, label_axes, sheet

Trial = Mapping[str, Any]
_MAX_BARS = 32
_THEOREM = "log10 theorem bound"


def _in_decades(axes: Axes, which: str) -> None:
    """Make axes logarithmic over whole decades, so that only powers of ten need a label."""
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        low, high = np.log10(axis.get_view_interval())
        axes.set(**{f"{name}lim": (10 ** np.floor(low), 10 ** np.ceil(high))})
        axis.set_major_locator(LogLocator(numticks=6))
        axis.set_minor_formatter(NullFormatter())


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
    sharp.set(xlabel="trial", ylabel="sharp bound")
    _in_decades(sharp, "y")
    theorem.set(xlabel="trial (hollow: undertrained, cannot win)", ylabel=_THEOREM)
    for axes in (sharp, theorem):
        axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def draw_bounds_against_error(trials: Sequence[Trial]) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    sharp, theorem = figure.subplots(1, 2)
    errors = [trial["error"] for trial in trials]
    for key, marker in (("sharp_bound", "o"), ("error_estimate", "x")):
        sharp.scatter(errors, [t[key] for t in trials], marker=marker, label=key.replace("_", " "))
    sharp.plot(*[[min(errors), max(errors)]] * 2, color="0.5", linewidth=1, label="true error")
    sharp.set(xlabel="true error")
    _in_decades(sharp, "xy")
    sharp.legend(frameon=False)
    theorem.scatter(errors, [trial["log10_theorem_bound"] for trial in trials], color="C2")
    theorem.set(xlabel="true error", ylabel=_THEOREM)
    _in_decades(theorem, "x")
    return figure


def draw_complexities(subnets: Sequence[SubnetBound]) -> Figure:
    """Return each subnet's complexity and points: by number if they are few, else as a cloud."""
    points = np.array([subnet.n_residual for subnet in subnets])
    complexities = np.array([subnet.log_complexity / log(10) for subnet in subnets])
    if len(subnets) > _MAX_BARS:
        figure, (axes,) = sheet([(6.0, 3.0)], right=0.4)
        axes.scatter(
            points, complexities, s=12, alpha=max(0.1, len(subnets) ** -0.15), linewidths=0
        )
        worst = ", ".join(map(str, np.argsort(-complexities)[:5]))
        title = f"{len(subnets):,} subdomains; the most complex are {worst}"
        axes.set_title(title, fontsize=FONT + 1, loc="left")
        label_axes(axes, ["residual points", "log10 complexity"])
        return figure
    width = max(2.8, 0.25 * len(subnets))
    figure, (first, second) = sheet([(width, 2.0)] * 2, right=0.3)
    first.plot(complexities, "o")
    first.margins(y=0.15)
    second.bar(range(len(subnets)), points)
    for axes, name in ((first, "log10 complexity"), (second, "residual points")):
        axes.set_xlim(-0.7, len(subnets) - 0.3)
        label_axes(axes, ["subdomain", name])
        axes.set_xticks(range(len(subnets)), map(str, range(len(subnets))))
    return figure
