"""Values sampled for drawing: along a line in one coordinate, or on a plane in two."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from types import MappingProxyType

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.partition.tree import Partition
from adaptive_dd.plots.viewport import Viewport
from adaptive_dd.readers.grids import read_npz, write_npz

RESIDUAL, ERROR, SHARE = "residual", "estimated error", "share of the error"
COMPLEXITY = "log10 complexity"
MAX_NUMBERED = 32
"""With more subdomains than this, all their numbers would hide the picture."""
MAX_ELONGATION = 25
"""A plane that is longer than this many times its width is stretched, or nothing would show."""
_FINER = 3
"""Cuts are traced on a grid this much finer than the values."""
_CROWDED = 30
"""Cuts that are this many times as long as the map is wide would hide what lies under them."""
_FORMAT = 3


@dataclass(frozen=True, eq=False)
class Slice:
    """`layers` are (n,) or (rows, columns), with NaN outside the domain.

    `names` and `extent` describe the horizontal axis and then the vertical, in the user's units,
    and `held` says where the other coordinates are. `cuts` are segments (k, 2, axes), `numbers`
    give a point in some subdomains, and `mark` is a point of note, all in unit coordinates. Those
    subdomains that are `behind` the slice are projected on it. `spatial` says that both axes are
    lengths, and `caption` counts the subdomains. `floors` give the size of rounding in some layers.
    `labels` are the subdomains on a finer grid, with -1 outside, and `axes` number the coordinates.
    """

    names: tuple[str, ...]
    extent: tuple[float, ...]
    held: str
    layers: Mapping[str, Array]
    cuts: Array
    spatial: bool = False
    numbers: Mapping[int, Array] = field(default_factory=dict)
    caption: str = ""
    behind: frozenset[int] = frozenset()
    floors: Mapping[str, float] = field(default_factory=dict)
    mark: Array | None = None
    labels: Array | None = None
    axes: tuple[int, ...] = ()

    @property
    def is_crowded(self) -> bool:
        return len(self.names) == 2 and np.abs(np.diff(self.cuts, axis=1)).sum() / 2 > _CROWDED

    @property
    def aspect(self) -> float | None:
        """The width over the height, if the plane is drawn to scale."""
        return _aspect(self.extent) if self.spatial else None

    def to_bytes(self) -> bytes:
        """Pack a slice of magnitudes, as half-precision logarithms."""
        numbers = [(k, point.tolist(), k in self.behind) for k, point in self.numbers.items()]
        parts = [self.names, self.extent, self.held, list(self.layers), numbers, self.floors]
        header = json.dumps(parts).encode()
        logs = np.log10(np.array(list(self.layers.values())) + 1e-30).astype(np.float16)
        return write_npz(
            {
                "format": np.array(_FORMAT),
                "header": np.frombuffer(header, np.uint8),
                "logs": logs,
                "cuts": self.cuts.astype(np.float16),
                "spatial": np.array(self.spatial),
            }
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> "Slice":
        arrays = read_npz(content)
        names, extent, held, titles, *more = json.loads(arrays["header"].tobytes())
        numbers, floors = more or ([], {})  # Formats 1 and 2 had neither.
        layers = dict(zip(titles, 10 ** arrays["logs"].astype(float), strict=True))
        cuts = arrays["cuts"].astype(float)
        if "format" not in arrays:  # The first format held points on the cuts.
            cuts = np.stack([cuts, cuts + 1e-3], axis=1)
        return cls(
            tuple(names),
            tuple(extent),
            held,
            layers,
            cuts,
            bool(arrays.get("spatial")),
            numbers={k: np.array(point) for k, point, _ in numbers},
            behind=frozenset(k for k, _, is_behind in numbers if is_behind),
            floors=floors,
        )


def _aspect(extent: tuple[float, ...]) -> float | None:
    ratio = (extent[1] - extent[0]) / (extent[3] - extent[2])
    return ratio if 1 / MAX_ELONGATION <= ratio <= MAX_ELONGATION else None


def planes_of(domain: Domain, at_one_time: bool = False) -> list[tuple[int, ...]]:
    """Return the axes of each slice that a full picture needs, the most telling first."""
    space, time = domain.space, () if domain.time is None else (domain.time,)
    if len(space) <= 1 and domain.sweep:
        firsts = (space or time)[:1]
        return [space + time] * (len(space + time) > 1 and not at_one_time) + [
            (*firsts, axis) for axis in domain.sweep
        ]
    if len(space) <= 1:
        return [space if at_one_time and space else space + time]
    if len(space) == 2 and domain.sweep:
        return [space, *((space[0], axis) for axis in domain.sweep)]
    if len(space) == 2:
        return [space] if at_one_time or not time else [space, space[:1] + time]
    if len(space) == 3:
        return list(combinations(space, 2))
    return [space[min(k, len(space) - 2) :][:2] for k in range(0, len(space), 2)]


def _grid(axes: tuple[int, ...], through: Array, shape: tuple[int, ...]) -> Array:
    """Return the middles of the pixels, row by row; `shape` is (n,) or (rows, columns)."""
    lines = [(np.arange(count) + 0.5) * (2 / count) - 1 for count in shape[::-1]]
    points = np.tile(through, (int(np.prod(shape)), 1))
    points[:, axes] = np.column_stack([c.ravel() for c in np.meshgrid(*lines)])
    return points


def take_slice(
    viewport: Viewport,
    partition: Partition,
    sample: Callable[[Array], Mapping[str, Array]],
    axes: tuple[int, ...],
    through: Array,
    size: int,
    named: Mapping[int, Array] = MappingProxyType({}),
) -> Slice:
    """Call `sample` on the domain's part of a grid along `axes` that passes `through` a point.

    A plane has about `size` squared points, which are equally spaced if it is drawn to scale.
    The subdomains that are `named`, each with a point in it, get their numbers.
    """
    domain, through = viewport.domain, viewport.from_unit(through)
    named = {k: viewport.from_unit(point) for k, point in named.items()}
    extent = tuple(float(end[axis]) for axis in axes for end in viewport.corners)
    spatial = len(axes) == 2 and set(axes) <= set(domain.space)
    stretch = np.sqrt((spatial and _aspect(extent)) or 1.0)
    shape: tuple[int, ...]
    shape = (round(size / stretch), round(size * stretch)) if len(axes) == 2 else (16 * size,)
    points = viewport.to_unit(_grid(axes, through, shape))
    inside = domain.contains(points)
    layers = {}
    for title, values in sample(points[inside] if inside.any() else domain.spread(4)[:1]).items():
        layers[title] = np.full(shape, np.nan)
        layers[title].flat[np.flatnonzero(inside)] = values
    cuts, numbers, caption = np.zeros((0, 2, len(axes))), {}, ""
    labels, behind = np.where(inside, 0, -1).reshape(shape), set[int]()
    if partition.count > 1:
        shape = tuple(_FINER * count for count in shape)
        unit = viewport.to_unit(points := _grid(axes, through, shape))
        labels, inside = np.full(len(points), -1), domain.contains(unit)
        labels[inside] = partition.label(unit[inside])
        labels, seen = labels.reshape(shape), np.unique(labels[inside])
        cuts, pixels = _edges(labels), _middles(labels, np.intersect1d(seen, list(named)))
        numbers = {k: (points[pixels[k]] if k in pixels else named[k])[list(axes)] for k in named}
        behind = named.keys() - pixels.keys() if len(axes) < domain.dimension else behind
        part = f"{len(seen):,} of " * (len(seen) < partition.count)
        caption = f"{part}{partition.count:,} subdomains"
    position = viewport.to_user(through)
    held = ", ".join(
        f"{n} = {position[k]:.4g}" for k, n in enumerate(domain.names) if k not in axes
    )
    names = tuple(domain.names[axis] for axis in axes)
    return Slice(
        names,
        extent,
        held,
        layers,
        cuts,
        spatial,
        numbers,
        caption,
        frozenset(behind),
        labels=labels,
        axes=axes,
    )


def _edges(labels: Array) -> Array:
    """Return the borders between pixels of different subdomains, joined into straight runs."""
    segments = []
    for across, grid in enumerate([labels[None]] if labels.ndim == 1 else [labels, labels.T]):
        differs = (grid[:, 1:] != grid[:, :-1]) & (grid[:, 1:] >= 0) & (grid[:, :-1] >= 0)
        column, row = np.nonzero(np.diff(differs.T, prepend=False, append=False))
        ends = np.column_stack([(column + 1) / grid.shape[1], row / grid.shape[0]]) * 2 - 1
        segments.append(ends[:, [across, 1 - across]].reshape(-1, 2, 2))
    return np.concatenate(segments)[..., : labels.ndim]


def _middles(labels: Array, seen: Array) -> dict[int, int]:
    """Return, for each subdomain, the flat index of a pixel far from its edge."""
    from scipy.ndimage import distance_transform_cdt, maximum_filter, minimum_filter

    plain = maximum_filter(labels, 3, cval=-1, mode="constant") == minimum_filter(
        labels, 3, cval=-1, mode="constant"
    )
    depths, flat = distance_transform_cdt(plain).ravel(), labels.ravel()
    middles = {}
    for number in map(int, seen):
        own = np.flatnonzero(flat == number)
        deepest = own[depths[own] >= depths[own].max() - 1]
        places = np.column_stack(np.unravel_index(deepest, labels.shape))
        middles[number] = int(deepest[np.abs(places - places.mean(axis=0)).sum(axis=1).argmin()])
    return middles
