"""A trial's picture, drawn fast: ticks and labels cost ten times the maps, and are drawn once."""

import io
import threading
from dataclasses import replace
from functools import lru_cache

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import imsave

from adaptive_dd.plots.panels import (
    CUTS,
    DECADES,
    as_png,
    cut_line,
    draw_slices,
    number_subdomains,
    scale_top,
)
from adaptive_dd.plots.sheets import FONT
from adaptive_dd.plots.slices import Slice

_DRAWING = threading.Lock()


class _Stencil:
    """A figure for slices of one shape, with all that never changes already on its canvas."""

    def __init__(
        self,
        names: tuple[str, ...],
        extent: tuple[float, ...],
        titles: tuple[str, ...],
        spatial: bool,
    ) -> None:
        layers = dict.fromkeys(titles, np.ones((2, 2)))
        blank = Slice(names, extent, "", layers, np.zeros((0, 2, 2)), spatial)
        self.figure = draw_slices([blank], " ")
        self.figure.set_dpi(90)
        for axes in self.figure.axes:
            axes.set_title("", loc="left")
            axes.images[0].set_data(np.full((2, 2), np.nan))
            axes.child_axes[0].set_ylabel("log10 share", fontsize=8)
        self.canvas = FigureCanvasAgg(self.figure)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(self.figure.bbox)

    def png(self, view: Slice, heading: str) -> bytes:
        self.canvas.restore_region(self.background)
        line, style = cut_line(view)
        for axes, (title, values) in zip(self.figure.axes, view.layers.items(), strict=True):
            largest = np.nanmax(values, initial=1e-30)
            shares = np.log10(values / scale_top(view, title, largest))
            axes.images[0].set_data(np.maximum(shares, -DECADES))
            axes.lines[0].set(data=line, **style)
            text = f"{title}, at most {largest:.1e}"
            label = axes.set_title(text, fontsize=FONT + 1, loc="left", y=1)
            for artist in (axes.images[0], axes.lines[0], label):
                axes.draw_artist(artist)
        for number in number_subdomains(self.figure.axes[0], view):
            self.figure.draw_artist(number)
            number.remove()
        self.figure.texts[0].set_text(f"{heading}, at {view.held}" if view.held else heading)
        self.figure.draw_artist(self.figure.texts[0])
        buffer = io.BytesIO()
        imsave(
            buffer,
            np.asarray(self.canvas.buffer_rgba()),
            format="png",
            pil_kwargs={"compress_level": 2},
        )
        return buffer.getvalue()


_stencil = lru_cache(maxsize=8)(_Stencil)


def thumbnail(view: Slice, heading: str) -> bytes:
    """Return a PNG of a slice of magnitudes."""
    with _DRAWING:
        if view.is_crowded:
            view = replace(view, layers={**view.layers, CUTS: 0 * next(iter(view.layers.values()))})
        if len(view.names) == 1 or view.is_crowded:
            return as_png(draw_slices([view], heading))
        return _stencil(view.names, view.extent, tuple(view.layers), view.spatial).png(
            view, heading
        )
