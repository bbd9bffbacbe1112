"""A picture of the domain, with the places of its conditions and its pinned cuts."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.partition.layout import divided_by, lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.plots.sheets import CHARACTER, FONT, LINE, label_axes, panel_size, sheet
from adaptive_dd.plots.slices import Slice, planes_of, take_slice
from adaptive_dd.plots.solids import draw_solid
from adaptive_dd.plots.viewport import Viewport
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.wellposed import bare_surfaces
from adaptive_dd.problem.statements.places import sample_of

_GREY = "0.88"
_COLOURS = [f"C{k}" for k in (0, 1, 2, 4, 5, 6, 8, 9)]
_MAX_LEGEND, _LEGEND_WIDTH = 24, 6.0
_POINTS, _BARE = 300, "a condition is missing here"


@dataclass
class _Place:
    """All that holds at some `points`, which are in unit coordinates."""

    texts: list[str]
    points: Array
    surfaces: Sequence[Surface] = ()


def _places(problem: Problem) -> list[_Place]:
    rng, by_points = np.random.default_rng(0), dict[bytes, _Place]()
    for condition in problem.conditions:
        points = np.vstack(condition.sides(condition.sample(_POINTS)[0]))
        place = by_points.setdefault(points.tobytes(), _Place([], points, condition.surfaces))
        place.texts += [condition.text] * (condition.text not in place.texts)
    places = list(by_points.values())
    if bare := bare_surfaces(problem):
        places.insert(0, _Place([_BARE], sample_of(bare, _POINTS)[0], bare))
    layout = lay_out(problem, divided_by(problem.domain, problem.pinned))
    for label, pieces in (("periodic", layout.seams), ("pinned cut", layout.interfaces)):
        if pieces:
            sides = [side for p in pieces for side in p.sample(8 + _POINTS // len(pieces), rng)[0]]
            places.append(_Place([label], np.vstack(sides)))
    return places


def _shadow(domain: Domain, plane: tuple[int, ...]) -> Slice:
    """Return the domain as it is seen along the other axes: a layer that is NaN outside it."""
    depths = np.zeros((1, domain.dimension))
    if domain.shapes and set(domain.space) - set(plane):
        depths = domain.spread(5)[:24]
    views = [
        take_slice(
            Viewport(domain), Partition(), lambda x: {"": np.ones(len(x))}, plane, through, 240
        )
        for through in depths
    ]
    views[0].layers[""][:] = np.fmax.reduce([view.layers[""] for view in views])
    return views[0]


def _draw_plane(axes: Axes, view: Slice, places: list[Array], styles: list[dict[str, Any]]) -> None:
    """Draw the shadow and the `places`, which are points along its axes in the user's units."""
    extent = view.extent if len(view.names) == 2 else (*view.extent, -len(places) - 0.3, -0.7)
    image, colours = np.atleast_2d(view.layers[""]), ListedColormap([_GREY])
    axes.imshow(image, origin="lower", extent=extent, aspect="auto", cmap=colours)  # type: ignore[arg-type]
    for row, (points, style) in enumerate(zip(places, styles, strict=True), 1):
        heights = points[:, 1] if points.shape[1] == 2 else np.full(len(points), -row)
        size = 7 if len(np.unique(points, axis=0)) < 8 else 3
        axes.plot(points[:, 0], heights, markersize=size, clip_on=False, zorder=3, **style)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.spines[:].set_color("0.7")
    label_axes(axes, view.names)
    if len(view.names) == 1:
        axes.set_yticks([])
    elif view.spatial and view.aspect is None:
        axes.set_title("not to scale", fontsize=FONT, loc="left")


def draw_domain(problem: Problem) -> Figure:
    """Return the domain and the points of each condition, projected on planes if need be."""
    domain, planes = problem.domain, planes_of(problem.domain)
    places, viewport = (
        _places(problem.spectrum.pencil if problem.spectrum else problem),
        Viewport(domain),
    )
    styles: list[dict[str, Any]] = [
        {"color": colour, "marker": marker, "linestyle": "none", "markeredgewidth": 0}
        for _, colour, marker in zip(places, cycle(_COLOURS), cycle("osD^"), strict=False)
    ]
    if places and places[0].texts == [_BARE]:
        styles[0] |= {"color": "red", "marker": "X"}
    views = [_shadow(domain, plane) for plane in planes]
    sizes = [panel_size(view.aspect, len(views) == 1) for view in views]
    if domain.dimension == 1:
        sizes = [(6.0, min(3.6, 0.4 + 0.25 * len(places)))]
    solids = 2 * (len(domain.space) == 3)
    texts = [
        textwrap.fill(";  ".join(place.texts), int(_LEGEND_WIDTH / CHARACTER), max_lines=3)
        for place in places[:_MAX_LEGEND]
    ]
    texts += [f"and {len(places) - len(texts)} more places"] * (len(places) > len(texts))
    below = LINE * sum(text.count("\n") + 1.25 for text in texts) + 0.15
    right = max(0.4, _LEGEND_WIDTH - sizes[0][0]) if len(sizes) == 1 else 0.4
    figure, all_axes = sheet([(3.8, 3.2)] * solids + sizes, right, below=below)
    if solids:
        painted = [(p.surfaces, style["color"]) for p, style in zip(places, styles, strict=True)]
        draw_solid(all_axes[:solids], domain, painted[::-1])
    for axes, view, plane in zip(all_axes[solids:], views, planes, strict=True):
        _draw_plane(
            axes,
            view,
            [viewport.to_user(viewport.from_unit(p.points))[:, plane] for p in places],
            styles,
        )
    if texts:
        marks = [Line2D([], [], **style) for style in [*styles[:_MAX_LEGEND], {"linewidth": 0}]]
        legend = figure.legend(
            marks[: len(texts)], texts, loc="lower left", frameon=False, fontsize=FONT
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure
