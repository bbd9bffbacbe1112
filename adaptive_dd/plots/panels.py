"""Draw slices: lines in one coordinate and maps in two, with the cuts on top."""

import io
import textwrap
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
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
from adaptive_dd.plots.slices import ERROR, MAX_NUMBERED, RESIDUAL, Slice

DECADES = 3.5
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


def _limits(layers: Sequence[Array], is_magnitude: bool) -> tuple[float, float]:
    """Return the range of values that the panels of one layer share."""
    finite = np.concatenate([values[np.isfinite(values)] for values in layers])
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    if is_magnitude:
        return high - DECADES, high
    # Rounding in a constant field is not worth a picture.
    least = 1e-4 * max(abs(low), abs(high)) or 1.0
    middle = (low + high) / 2
    return (low, high) if high - low > least else (middle - least, middle + least)


def _draw(
    axes: Axes, view: Slice, values: Array, limits: tuple[float, float], is_magnitude: bool
) -> None:
    low, high = limits
    line, style = cut_line(view)
    if values.ndim == 1:
        axes.plot(*line, color=_CUT_ON_LINE, transform=axes.transAxes, **style)
        positions = np.linspace(view.extent[0], view.extent[1], 2 * len(values) + 1)[1::2]
        axes.plot(positions, values, color=_LINE_COLOUR, linewidth=1.2)
        low -= (0.5 if is_magnitude else 0.05) * (high - low)
        axes.set(
            xlim=view.extent, ylim=(low, high + (0.16 if view.numbers else 0.05) * (high - low))
        )
    else:
        colours = {"cmap": "magma" if is_magnitude else "viridis", "vmin": low, "vmax": high}
        image = axes.imshow(values, origin="lower", extent=view.extent, aspect="auto", **colours)  # type: ignore[arg-type]
        colour = _CUT_ON_MAGNITUDE if is_magnitude else "white"
        axes.plot(*line, color=colour, transform=axes.transAxes, **style)
        width, height = inches(axes)
        tall = max(height, 0.7)  # Even beside a thin strip, a scale needs a few ticks.
        place = (1 + 0.1 / width, (1 - tall / height) / 2, 0.13 / width, tall / height)
        bar = axes.figure.colorbar(image, cax=axes.inset_axes(place)).ax
        fit_ticks(bar.yaxis, tall, horizontal=False)
    label_axes(axes, view.names)


def _number_subdomains(axes: Axes, view: Slice) -> None:
    """Write each subdomain's number in it or, where that is crowded, nearby with a pointer."""
    size = np.array(inches(axes))
    box = np.array([CHARACTER * len(str(max(view.numbers))) + 0.08, LINE + 0.02])
    spots = np.stack(np.meshgrid(*map(np.arange, box / 2, size - box / 2, box / 4)), -1).reshape(
        -1, 2
    )
    placed = []
    for number, point in view.numbers.items():
        wanted = np.r_[(point + 1) / 2, 1 - LINE / size[1]][:2] * size
        if not len(spots):
            return  # Numbers on some subdomains and not on others would mislead.
        spot = spots[np.linalg.norm(spots - wanted, axis=1).argmin()]
        spots = spots[(np.abs(spots - spot) > 0.99 * box).any(axis=1)]
        placed.append((number, wanted, spot))
    plate = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    for number, wanted, spot in placed:
        if (np.abs(spot - wanted) > box / 2).any():
            pointer = np.transpose([spot, wanted] / size)
            axes.plot(*pointer, "o-k", markevery=[1], ms=2, lw=0.6, transform=axes.transAxes)
        style = {"ha": "center", "va": "center", "fontsize": FONT - 1, "bbox": plate}
        x, y = spot / size
        axes.text(x, y, str(number), transform=axes.transAxes, **style)  # type: ignore[arg-type]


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
    views: Sequence[Slice], heading: str = "", magnitudes: Collection[str] = (RESIDUAL, ERROR)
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
        layers = [np.log10(values + 1e-30) for values in layers] if is_magnitude else layers
        for view, values, axes in zip(views, layers, free, strict=False):
            _draw(axes, view, values, _limits(layers, is_magnitude), is_magnitude)
            _title(axes, view, f"log10 {title}" if is_magnitude else title)
            if view.numbers and title == titles[0]:
                _number_subdomains(axes, view)
    if heading:
        top = 1 - 0.08 / figure.get_figheight()
        figure.suptitle(heading, y=top, fontsize=FONT + 2, parse_math=False)
    return figure


def as_png(figure: Figure, dpi: int = 90) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
