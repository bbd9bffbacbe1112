"""Draw slices: lines in one coordinate and maps in two, with the cuts on top."""

import io
import textwrap
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptive_dd.arrays import Array
from adaptive_dd.plots.sheets import (
    CHARACTER,
    FONT,
    LINE,
    fit_ticks,
    inches,
    label_axes,
    panel_size,
    sheet,
)
from adaptive_dd.plots.slices import COMPLEXITY, ERROR, MAX_NUMBERED, RESIDUAL, SHARE, Slice

DECADES = 3.5
CUTS = "the cuts"
"""The title of a layer that is drawn blank, to show the cuts alone."""
_NOTHING = 1e-30
_LINE_COLOUR, _CUT_ON_LINE, _CUT_ON_MAGNITUDE = "#1f4e8c", "#d1495b", "#00e5ff"


def cut_line(view: Slice) -> tuple[Array, dict[str, Any]]:
    """Return the cuts as one broken line (2, n) in shares of the axes, and a style for it.

    The more of them there are, the fainter they are drawn, so that the values stay visible.
    """
    segments = (view.cuts + 1) / 2
    if len(view.names) == 1:  # Many cuts across a line are short marks along its foot.
        heights = np.array([[0.0], [1.0 if len(segments) <= 2 * MAX_NUMBERED else 0.04]])
        segments = np.dstack([segments, np.broadcast_to(heights, segments.shape)])
    faintness = max(1.0, np.abs(np.diff(segments, axis=1)).sum() / 12) ** 0.4
    style = {"linewidth": max(0.25, 0.9 / faintness), "alpha": 1 / faintness}
    broken = np.pad(segments, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    return broken.reshape(-1, 2).T, style


def scale_top(view: Slice, title: str, largest: float) -> float:
    """Return the top of a scale of magnitudes, at which rounding still has the best colour."""
    return max(largest, view.floors.get(title, 10 * _NOTHING) * 10**DECADES)


def _limits(layers: Sequence[Array]) -> tuple[float, float]:
    """Return the range of values that the panels of one layer share."""
    finite = np.concatenate([values[np.isfinite(values)] for values in layers])
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    # Rounding in a constant field is not worth a picture.
    least = 1e-4 * max(abs(low), abs(high)) or 1.0
    middle = (low + high) / 2
    return (low, high) if high - low > least else (middle - least, middle + least)


def _draw(
    axes: Axes,
    view: Slice,
    title: str,
    values: Array,
    limits: tuple[float, float],
    is_magnitude: bool,
) -> None:
    low, high = limits
    line, style = cut_line(view)
    placed: dict[str, Any] = {"origin": "lower", "extent": view.extent, "aspect": "auto"}
    if values.ndim == 1:
        axes.plot(*line, color=_CUT_ON_LINE, transform=axes.transAxes, **style)
        positions = np.linspace(view.extent[0], view.extent[1], 2 * len(values) + 1)[1::2]
        axes.plot(positions, np.maximum(values, low), color=_LINE_COLOUR, linewidth=1.2)
        low -= (0.5 if is_magnitude else 0.05) * (high - low)
        axes.set(
            xlim=view.extent, ylim=(low, high + (0.16 if view.numbers else 0.05) * (high - low))
        )
    elif title == CUTS:
        axes.imshow(values, "Greys", vmin=-1, vmax=9, **placed)
        axes.plot(*line, color="black", transform=axes.transAxes, linewidth=0.25)
    else:
        colours = "magma" if is_magnitude else "viridis"
        image = axes.imshow(values, colours, vmin=low, vmax=high, **placed)
        colour = _CUT_ON_MAGNITUDE if is_magnitude else "white"
        if not (view.is_crowded and is_magnitude):
            axes.plot(*line, color=colour, transform=axes.transAxes, **style)
        width, height = inches(axes)
        tall = max(height, 0.7)  # Even beside a thin strip, a scale needs a few ticks.
        place = (1 + 0.1 / width, (1 - tall / height) / 2, 0.13 / width, tall / height)
        bar = axes.figure.colorbar(image, cax=axes.inset_axes(place)).ax
        fit_ticks(bar.yaxis, tall, horizontal=False)
    if view.mark is not None and values.ndim == 1:
        axes.axvline(np.interp(view.mark[0], (-1, 1), view.extent), color="black", linestyle=":")
    elif view.mark is not None:
        cross = axes.plot(*(view.mark + 1) / 2, "rX", ms=10, mec="white", transform=axes.transAxes)
        cross[0].set(clip_on=False, zorder=5)
    label_axes(axes, view.names)


def number_subdomains(axes: Axes, view: Slice) -> list[Artist]:
    """Write each subdomain's number in it or, where that is crowded, nearby with a pointer.

    The number of one that lies behind the slice is in brackets.
    """
    texts = {k: f"({k})" if k in view.behind else str(k) for k in view.numbers}
    size = np.array(inches(axes))
    box = np.array([CHARACTER * max(map(len, texts.values()), default=1) + 0.08, LINE + 0.02])
    spots = np.stack(np.meshgrid(*map(np.arange, box / 2, size - box / 2, box / 4)), -1).reshape(
        -1, 2
    )
    points = {k: np.r_[(x + 1) / 2, 1 - LINE / size[1]][:2] * size for k, x in view.numbers.items()}
    for point in points.values() if view.is_crowded else ():  # A number would cover its subdomain.
        spots = spots[(np.abs(spots - point) > 0.8 * box).any(axis=1)]
    placed = []
    for number, wanted in points.items():
        if not len(spots):
            return []  # Numbers on some subdomains and not on others would mislead.
        spot = spots[np.linalg.norm(spots - wanted, axis=1).argmin()]
        spots = spots[(np.abs(spots - spot) > 0.99 * box).any(axis=1)]
        placed.append((number, wanted, spot))
    plate = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    drawn: list[Artist] = []
    for number, wanted, spot in placed:
        if view.is_crowded or (np.abs(spot - wanted) > box / 2).any():
            pointer = np.transpose([spot, wanted] / size)
            dot: dict[str, Any] = {
                "markevery": [1],
                "ms": 3.5,
                "mec": "white",
                "mew": 0.5,
                "lw": 0.6,
            }
            drawn += axes.plot(*pointer, "o-k", transform=axes.transAxes, **dot)
        style = {"ha": "center", "va": "center", "fontsize": FONT - 1, "bbox": plate}
        x, y = spot / size
        drawn.append(axes.text(x, y, texts[number], transform=axes.transAxes, **style))  # type: ignore[arg-type]
    return drawn


def _title(axes: Axes, view: Slice, label: str) -> None:
    stretched = "not to scale" * (view.spatial and view.aspect is None)
    title = f"{label} at {view.held}" if view.held else label
    remarks = ", ".join(filter(None, [view.caption, stretched]))
    width = int(max(inches(axes)[0] + 0.7, 3.4) / CHARACTER)
    lines = textwrap.wrap(f"{title} ({remarks})" if remarks else title, width, max_lines=2)
    # A fixed height spares Matplotlib from measuring the ticks.
    lift = 1 + max(0.0, 0.7 / inches(axes)[1] - 1) / 2
    axes.set_title("\n".join(lines), fontsize=FONT + 1, parse_math=False, loc="left", y=lift)


def draw_slices(
    views: Sequence[Slice],
    heading: str = "",
    magnitudes: Collection[str] = (RESIDUAL, ERROR, SHARE),
) -> Figure:
    """Return a figure with a panel for each layer of each view; `magnitudes` are logarithmic."""
    titles = list(views[0].layers)
    sizes = [panel_size(view.aspect, len(views) * len(titles) == 1) for view in views] * len(titles)
    right = 1.05 if len(views[0].names) == 2 else 0.4
    figure, all_axes = sheet(sizes, right, above=0.3 * bool(heading))
    free = iter(all_axes)
    for title in titles:
        is_magnitude = title in magnitudes
        layers = [view.layers[title] for view in views]
        limits = _limits(layers)
        if is_magnitude:
            top = np.log10(scale_top(views[0], title, max(np.nanmax(x, initial=0) for x in layers)))
            layers, limits = [np.log10(x + _NOTHING) for x in layers], (top - DECADES, top)
        for view, values, axes in zip(views, layers, free, strict=False):
            _draw(axes, view, title, values, limits, is_magnitude)
            _title(axes, view, f"log10 {title}" if is_magnitude else title)
            if title in (titles[0], COMPLEXITY, CUTS):
                number_subdomains(axes, view)
    if heading:
        top = 1 - 0.08 / figure.get_figheight()
        figure.suptitle(heading, y=top, fontsize=FONT + 2, parse_math=False)
    return figure


def as_png(figure: Figure, dpi: int = 90) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
