"""A domain in three space coordinates as a shaded solid, painted from dots on its surfaces."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.plots.sheets import FONT

_DOTS = 30_000
_TURN, _TILT = np.radians(35), np.radians(25)


def _dots(domain: Domain, surface: Surface, density: float) -> tuple[Array, Array]:
    """Return points and normals in space, about `density` of them for each unit of measure."""
    patch = surface.patch
    count = int(np.clip(density * patch.measure, 1, 2**16)) if patch.dimension else 1
    s = (sobol(5, 16)[:count, : patch.dimension] + 1) / 2
    if patch.cloud:
        s[:, 0] = (np.arange(count) + 0.5) / count
    points, normals = patch.locate(s)
    kept = surface.keeps(points, normals)
    points, normals = domain.to_user(points[kept]), domain.normals_to_user(normals[kept])
    return points[:, domain.space], normals[:, domain.space]


def draw_solid(
    views: Sequence[Axes], domain: Domain, painted: Sequence[tuple[Sequence[Surface], str]]
) -> None:
    """Draw the boundary from two opposite corners: grey, but for the `painted` surfaces."""
    density = _DOTS / sum(part.measure for surface in domain.boundary for part in surface.strata())
    parts = []
    for layer, (surfaces, colour) in enumerate([(domain.boundary, "0.85"), *painted]):
        for surface in surfaces:
            points, normals = _dots(domain, surface, density)
            if layer:  # Paint lies a little above the surface, so that it hides the grey.
                points = points + 0.02 * domain.half[list(domain.space)].max() * normals
            parts.append(np.hstack([points, normals, np.tile(to_rgb(colour), (len(points), 1))]))
    points, normals, colours = np.hsplit(np.vstack(parts), 3)
    for axes, (turn, tilt) in zip(views, [(_TURN, _TILT), (_TURN + np.pi, -_TILT)], strict=True):
        right, ahead = np.array([[np.cos(turn), np.sin(turn), 0], [-np.sin(turn), np.cos(turn), 0]])
        up = np.cos(tilt) * np.eye(3)[2] + np.sin(tilt) * ahead
        camera = np.array([right, up, np.cross(right, up)])
        seen, facing = points @ camera.T, normals @ camera.T
        order = np.argsort(seen[:, 2])
        order = order[facing[order, 2] > 0]
        light = 0.65 + 0.35 * facing[order] @ np.array([-0.36, 0.48, 0.8])
        x, y, _ = seen[order].T
        axes.scatter(x, y, c=colours[order] * light[:, None], s=9, linewidths=0)
        for axis, way in zip(domain.space, camera[:2].T, strict=True):
            axes.annotate(
                domain.names[axis],
                (-0.1, 0.02),
                tuple(30 * way),
                xycoords="axes fraction",
                textcoords="offset points",
                arrowprops={"arrowstyle": "<-", "color": "0.3", "shrinkA": 0, "shrinkB": 0},
                ha="center",
                va="center",
                fontsize=FONT,
                parse_math=False,
            )
        axes.set_aspect("equal", adjustable="datalim")
        axes.set_axis_off()
