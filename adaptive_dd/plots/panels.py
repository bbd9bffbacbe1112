"""Draw slices: lines in one coordinate and maps in two, with the cuts on top."""

import io
from collections.abc import Collection, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptive_dd.arrays import Array
from adaptive_dd.plots.slices import ERROR, RESIDUAL, Slice

DECADES = 3.5
_CUT_COLOUR = "#00e5ff"


def cut_positions(view: Slice) -> list[Array]:
    """Return the cuts' points along each axis, in the user's units."""
    ends = zip(view.extent[::2], view.extent[1::2], strict=True)
    return [low + (view.cuts[:, k] + 1) / 2 * (high - low) for k, (low, high) in enumerate(ends)]


def _draw(axes: Axes, view: Slice, title: str, is_magnitude: bool) -> None:
    values, (left, right) = view.layers[title], view.extent[:2]
    cuts = cut_positions(view)
    label = title
    if is_magnitude:
        values, label = np.log10(values + 1e-30), f"log10 {title}"
    axes.set_title(f"{label} at {view.held}" if view.held else label, fontsize=10, parse_math=False)
    axes.set_xlabel(view.names[0], parse_math=False)
    top = np.nanmax(values) if np.isfinite(values).any() else 0.0
    if values.ndim == 1:
        axes.plot(np.linspace(left, right, len(values)), values, color="#1f4e8c", linewidth=1.2)
        for position in cuts[0]:
            axes.axvline(position, color="#d1495b", linewidth=0.8, linestyle="--")
        if is_magnitude:
            axes.set_ylim(top - 1.5 * DECADES, top + 0.3)
        return
    limits = {"vmin": top - DECADES, "vmax": top, "cmap": "magma"} if is_magnitude else {}
    image = axes.imshow(values, origin="lower", extent=view.extent, aspect="auto", **limits)  # type: ignore[arg-type]
    colour = _CUT_COLOUR if is_magnitude else "white"
    axes.plot(*cuts, linestyle="none", marker="s", markersize=1.2, markeredgewidth=0, color=colour)
    axes.set_ylabel(view.names[1], parse_math=False)
    axes.locator_params(nbins=4)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1))).ax.locator_params(nbins=5)


def draw_slices(
    views: Sequence[Slice], heading: str = "", magnitudes: Collection[str] = (RESIDUAL, ERROR)
) -> Figure:
    """Return a figure with a panel for each layer of each view."""
    panels = [(view, title) for title in views[0].layers for view in views]
    columns = len(views) if len(views) > 1 else 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    width, height = 4.4 * columns, 3.4 * rows + 0.3 * bool(heading)
    figure = Figure(figsize=(width, height))
    # Fixed margins: a layout engine would double the time that a trial's picture takes.
    grid = figure.add_gridspec(
        rows,
        columns,
        left=0.7 / width,
        right=1 - 0.85 / width,
        bottom=0.55 / height,
        top=1 - (0.35 + 0.3 * bool(heading)) / height,
        wspace=0.55,
        hspace=0.38,
    )
    for index, (view, title) in enumerate(panels):
        _draw(figure.add_subplot(grid[divmod(index, columns)]), view, title, title in magnitudes)
    if heading:
        figure.suptitle(heading, y=1 - 0.08 / height, fontsize=11, parse_math=False)
    return figure


def as_png(figure: Figure, dpi: int = 90) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
