"""Values sampled for drawing: along the line in one coordinate, else on a plane."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.partition.tree import Partition
from adaptive_dd.readers.grids import read_npz, write_npz

RESIDUAL, ERROR = "residual", "estimated error"
_FINER = 4
"""Cuts are traced on a grid this much finer than the values."""


@dataclass(frozen=True, eq=False)
class Slice:
    """`layers` are (n,) or (rows, columns), NaN outside the domain; `cuts` are points (k, axes).

    `names` and `extent` describe the horizontal axis and then the vertical, in the user's units.
    """

    names: tuple[str, ...]
    extent: tuple[float, ...]
    held: str
    layers: Mapping[str, Array]
    cuts: Array

    def to_bytes(self) -> bytes:
        """Pack a slice of magnitudes, as half-precision logarithms."""
        header = json.dumps([self.names, self.extent, self.held, list(self.layers)]).encode()
        logs = np.log10(np.array(list(self.layers.values())) + 1e-30).astype(np.float16)
        return write_npz(
            {"header": np.frombuffer(header, np.uint8), "logs": logs, "cuts": self.cuts}
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> "Slice":
        arrays = read_npz(content)
        names, extent, held, titles = json.loads(arrays["header"].tobytes())
        layers = dict(zip(titles, 10 ** arrays["logs"].astype(float), strict=True))
        return cls(tuple(names), tuple(extent), held, layers, arrays["cuts"])


def planes_of(domain: Domain) -> list[tuple[int, ...]]:
    """Return the axes of each slice that a full picture needs."""
    if domain.dimension <= 2:
        return [tuple(sorted(range(domain.dimension), key=lambda axis: axis == domain.time))]
    return [(0, 1), (0, 2), (1, 2)] if domain.dimension == 3 else [(0, 1), (0, 2), (0, 3)]


def _grid(axes: tuple[int, ...], through: Array, size: int) -> Array:
    centres = (np.arange(size) + 0.5) * (2 / size) - 1
    points = np.tile(through, (size ** len(axes), 1))
    points[:, axes] = np.column_stack([c.ravel() for c in np.meshgrid(*[centres] * len(axes))])
    return points


def take_slice(
    domain: Domain,
    partition: Partition,
    sample: Callable[[Array], Mapping[str, Array]],
    axes: tuple[int, ...],
    through: Array,
    size: int,
) -> Slice:
    """Call `sample` on the domain's part of a grid along `axes` that passes `through` a point."""
    size = size if len(axes) == 2 else 8 * size
    shape, points = (size,) * len(axes), _grid(axes, through, size)
    inside = domain.contains(points)
    layers = {}
    for title, values in sample(points[inside] if inside.any() else points[:1]).items():
        layers[title] = np.full(shape, np.nan)
        layers[title].flat[np.flatnonzero(inside)] = values
    cuts = np.zeros((0, len(axes)), np.float32)
    if partition.count > 1:
        fine = _grid(axes, through, _FINER * size)
        labels = partition.label(fine).reshape((_FINER * size,) * len(axes))
        edge = np.any(
            [np.diff(labels, axis=k, append=labels.take([-1], k)) for k in range(len(axes))], 0
        )
        fine = fine[edge.ravel()]
        cuts = fine[domain.contains(fine)][:, axes].astype(np.float32)
    position = domain.to_user(through)
    return Slice(
        tuple(domain.names[axis] for axis in axes),
        tuple(float(end[axis]) for axis in axes for end in (domain.lower, domain.upper)),
        ", ".join(f"{n} = {position[k]:.3g}" for k, n in enumerate(domain.names) if k not in axes),
        layers,
        cuts,
    )
