"""Figures laid out in inches, with ticks that are chosen to fit.

A layout engine would double the time that a picture takes, and cannot keep labels apart.
"""

import re
from collections.abc import Sequence
from contextvars import ContextVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from adaptive_dd.arrays import Array

FONT = 9
CHARACTER, LINE = 0.08, 0.17
"""The width of a digit and the height of a line, in inches, in that font."""
WIDTH = 10.6
"""A row of panels is at most this wide, which a page shows without shrinking it."""
is_narrow = ContextVar("is_narrow", default=False)
"""While this is set, panels are small and stand one below the other, for a phone."""
_LEFT, _TOP, _BOTTOM = 1.0, 0.5, 0.55


def panel_size(aspect: float | None, alone: bool) -> tuple[float, float]:
    """Return the inches of a panel's axes, given the width over the height if it is fixed."""
    has_room = not is_narrow.get()
    if aspect is None:
        return (6.0, 3.6) if alone and has_room else (3.2, 2.6)
    is_large = has_room and (alone or aspect > 2.5)
    width, height = (8.4, 4.2) if is_large else (3.2, 3.2 if aspect > 0.4 else 4.2)
    return min(width, height * aspect), min(height, width / aspect)


def sheet(
    sizes: Sequence[tuple[float, float]], right: float, above: float = 0, below: float = 0
) -> tuple[Figure, list[Axes]]:
    """Return a figure with axes of those `sizes` in rows, each with a margin to its `right`.

    `above` and `below` are left free, for a heading and a legend.
    """
    corners, x, top, tallest, width = [], 0.0, above, 0.0, 0.0
    for w, h in sizes:
        cell = _LEFT + max(w + right, 3.6)  # A narrow panel still needs room for its title.
        if x and (x + cell > WIDTH or is_narrow.get()):
            x, top, tallest = 0.0, top + _TOP + tallest + _BOTTOM, 0.0
        corners.append((x + _LEFT, top + _TOP + h))
        x, tallest = x + cell, max(tallest, h)
        width = max(width, x)
    height = top + _TOP + tallest + _BOTTOM + below
    figure = Figure(figsize=(width, height))
    return figure, [
        figure.add_axes((left / width, 1 - bottom / height, w / width, h / height))
        for (left, bottom), (w, h) in zip(corners, sizes, strict=True)
    ]


def inches(axes: Axes) -> tuple[float, float]:
    width, height = np.array(axes.bbox.size) / axes.figure.dpi
    return float(width), float(height)


def _labels(ticks: Array) -> list[str]:
    """Write the ticks with the fewest digits that give them exactly."""
    step = np.diff(ticks).min() if len(ticks) > 1 else np.abs(ticks).max()
    ticks = np.where(np.abs(ticks) < 1e-6 * step, 0, ticks)
    largest = np.abs(ticks).max()
    for digits in range(12):
        style = "f" if 1e-3 <= largest < 1e6 else "e"
        labels = [f"{tick:.{digits}{style}}" if tick else "0" for tick in ticks]
        if np.abs(np.array(labels, float) - ticks).max() <= 1e-3 * step:
            break
    return [re.sub(r"e\+?(-?)0?", r"e\1", label).replace("-", "\u2212") for label in labels]


def fit_ticks(axis: Axis, length: float, horizontal: bool) -> None:
    """Put as many round ticks on an axis of `length` inches as have room for their labels."""
    low, high = sorted(axis.get_view_interval())
    slack = 1e-9 * (high - low)
    for bins in range(7, 0, -1):
        ticks = np.asarray(
            MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(low, high)
        )
        ticks = ticks[(ticks >= low - slack) & (ticks <= high + slack)]
        labels = _labels(ticks)
        needed = CHARACTER * (max(map(len, labels)) + 2.5) if horizontal else 1.6 * LINE
        if len(ticks) < 2 or (ticks[1] - ticks[0]) / (high - low) * length >= needed:
            break
    axis.set_ticks(np.clip(ticks, low, high), labels, fontsize=FONT)


def label_axes(axes: Axes, names: Sequence[str]) -> None:
    """Name the axes and fit their ticks, once the limits are set. Names are never read as TeX."""
    for axis, length in zip((axes.xaxis, axes.yaxis), inches(axes), strict=True):
        fit_ticks(axis, length, horizontal=axis is axes.xaxis)
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=False):
        axis.set_label_text(name, fontsize=FONT + 1, parse_math=False)
