"""Measurements beside the solution that was fitted to them, and what is left over."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptive_dd.arrays import Array, rms
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.plots.sheets import FONT, LINE, label_axes, sheet
from adaptive_dd.problem.model import Problem

_MAX_SENSORS = 8
"""With more, their curves would hide each other, and measured values are set against fitted."""


def _sensors(domain: Domain, points: Array, along: int) -> tuple[Array, list[str]]:
    """Return the number of each point's sensor, and the sensors' places: none if they are many."""
    others = [axis for axis in range(domain.dimension) if axis != along]
    places = positions_of(points, domain) * (np.arange(domain.dimension) != along)
    places, numbers = np.unique(places, axis=0, return_inverse=True)
    if len(places) > _MAX_SENSORS:
        return np.zeros(len(points), int), []
    names = [", ".join(f"{domain.names[k]} = {place[k]:.4g}" for k in others) for place in places]
    return numbers.ravel(), names


def _dots(axes: Axes, x: Array, y: Array, sensors: Array) -> None:
    size = float(np.clip(300 / np.sqrt(len(x)), 2, 14))
    axes.scatter(x, y, s=size, c=[f"C{k}" for k in sensors], linewidths=0, alpha=0.7)


def draw_observations(problem: Problem, values: Callable[[Array], Array]) -> Figure:
    """Return, for each measured field, the data with the fit, and the misfit over the noise.

    `values` gives the fields (n, fields) in the user's units, at points in unit coordinates.
    """
    observed, domain = problem.observations, problem.domain
    assert observed is not None
    along = 0 if domain.time is None else domain.time
    sensors, places = _sensors(domain, observed.points, along)
    fields, fitted = np.flatnonzero(observed.counts), values(observed.points)
    below = 1.25 * LINE * -(-len(places) // 2) + 0.15 if len(places) > 1 else 0
    figure, panels = sheet([(3.8, 2.6)] * (2 * len(fields)), right=0.3, below=below)
    for field, fit_panel, misfit_panel in zip(fields, panels[::2], panels[1::2], strict=True):
        rows, name = np.isfinite(observed.values[:, field]), problem.fields[field]
        measured, own = observed.values[rows, field], sensors[rows]
        position = positions_of(observed.points[rows], domain)[:, along]
        if places:
            _dots(fit_panel, position, measured, own)
            for sensor in np.unique(own):
                line = np.tile(observed.points[sensors == sensor][0], (400, 1))
                line[:, along] = np.linspace(-1, 1, len(line))
                curve = np.where(domain.is_near(line), values(line)[:, field], np.nan)
                fit_panel.plot(
                    positions_of(line, domain)[:, along], curve, f"C{sensor}", linewidth=1
                )
            label_axes(fit_panel, [domain.names[along], name])
        else:
            _dots(fit_panel, fitted[rows, field], measured, own)
            fit_panel.axline((measured.mean(),) * 2, slope=1, color="0.3", linewidth=1)
            label_axes(fit_panel, [f"fitted {name}", f"measured {name}"])
        misfit, noise = measured - fitted[rows, field], observed.noise[field]
        unit = "noise" if noise > 0 else "its rms"
        misfit_panel.axhspan(-2, 2, color="0.92", zorder=0)
        _dots(misfit_panel, position, misfit / (noise if noise > 0 else rms(misfit) or 1), own)
        label_axes(misfit_panel, [domain.names[along], f"misfit / {unit}"])
        titles = ("measurements (dots) and the fit", "95% of pure noise lies in the band")
        for panel, title in zip((fit_panel, misfit_panel), titles, strict=True):
            panel.set_title(title, fontsize=FONT + 1, loc="left")
    if len(places) > 1:
        marks = [panels[0].plot([], [], f"C{k}o")[0] for k in range(len(places))]
        legend = figure.legend(
            marks, places, loc="lower left", ncols=2, frameon=False, fontsize=FONT
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure
