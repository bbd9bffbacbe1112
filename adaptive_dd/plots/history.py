"""Pictures of a study, from its JSON: the search's course, and its bounds against errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from adaptive_dd.arrays import Array
from adaptive_dd.plots.sheets import is_narrow

Trial = Mapping[str, Any]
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


def _two_panels() -> tuple[Figure, Array]:
    size, shape = ((5, 6.5), (2, 1)) if is_narrow.get() else ((10, 3.6), (1, 2))
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(*shape)


def draw_history(trials: Sequence[Trial], winner: int) -> Figure:
    """Return both bounds of each complete trial, by origin; hollow marks do not fit."""
    figure, (sharp, theorem) = _two_panels()
    for index, origin in enumerate(dict.fromkeys(trial["origin"] for trial in trials)):
        own, colour = [trial for trial in trials if trial["origin"] == origin], f"C{index}"
        numbers = [trial["number"] for trial in own]
        sharp.scatter(numbers, [trial["sharp_bound"] for trial in own], color=colour, label=origin)
        faces = [colour if trial["fits"] else "none" for trial in own]
        bounds = [trial["log10_theorem_bound"] for trial in own]
        theorem.scatter(numbers, bounds, edgecolors=colour, facecolors=faces)
    for trial in (trial for trial in trials if trial["number"] == winner):
        ring = {"s": 220, "facecolors": "none", "edgecolors": "black", "linewidths": 1.5}
        sharp.scatter(winner, trial["sharp_bound"], label="the winner", **ring)
        theorem.scatter(winner, trial["log10_theorem_bound"], **ring)
    sharp.set(xlabel="trial", ylabel="sharp bound")
    _in_decades(sharp, "y")
    theorem.set(xlabel="trial (hollow: undertrained, cannot win)", ylabel=_THEOREM)
    for axes in (sharp, theorem):
        axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def draw_bounds_against_error(trials: Sequence[Trial]) -> Figure:
    figure, (sharp, theorem) = _two_panels()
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
