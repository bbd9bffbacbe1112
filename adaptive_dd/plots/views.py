"""Choose the slices that show a function of position best."""

from collections.abc import Callable, Mapping

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.positions import FieldsAt, positions_of, unit_points
from adaptive_dd.partition.tree import Partition
from adaptive_dd.plots.slices import Slice, planes_of, take_slice
from adaptive_dd.plots.viewport import Viewport

Sample = Callable[[Array], Mapping[str, Array]]
"""Named values (n,) at points (n, d) in unit coordinates."""

_SLABS, _INSIDE = 9, 1e-7


def _liveliest(domain: Domain, sample: Sample) -> Array:
    """Return, along each axis, a position in the slab within which the values vary the most."""
    points = domain.spread(12)
    values = np.column_stack(list(sample(points).values()))
    known = np.isfinite(values)
    values = np.where(known, values, 0)
    values = values - values.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    values = known * values / np.maximum(np.abs(known * values).max(axis=0), 1e-300)
    through = np.zeros(domain.dimension)
    for axis, along in enumerate(points.T):
        slab = ((along + 1) / 2 * _SLABS).astype(int)
        filled = np.unique(slab)
        scores = [(slab == k).sum() * (values[slab == k].var(axis=0).sum() + 1e-9) for k in filled]
        # Among slabs that are much alike, the middle one is the least surprising.
        best = filled[np.argmax(np.array(scores) * (1 - 0.05 * np.abs(filled - _SLABS // 2)))]
        through[axis] = np.median(along[slab == best])
        middle = (best + 0.5) / _SLABS * 2 - 1
        if abs(through[axis] - middle) < 0.2 / _SLABS:
            through[axis] = middle
    return through


def _unit_time(domain: Domain, time: float) -> float:
    if domain.time is None:
        raise InputError("a time was chosen, and the problem has none")
    point = positions_of(np.zeros((1, domain.dimension)), domain)
    point[:, domain.time] = time
    if not abs(position := unit_points(point, domain)[0, domain.time]) <= 1 + 1e-6:
        low, high = Viewport(domain).corners[:, domain.time]
        raise InputError(f"{domain.names[domain.time]} = {time:g} is outside [{low:g}, {high:g}]")
    return float(np.clip(position, -1, 1))


def views_of(
    domain: Domain,
    partition: Partition,
    sample: Sample,
    time: float | None = None,
    size: int = 280,
    most: int = 3,
    held: Mapping[int, float] | None = None,
    named: Mapping[int, Array] | None = None,
    fields_at: FieldsAt = None,
) -> list[Slice]:
    """Return at `most` so many slices, at the given `time` or else where the values vary most.

    They pass through the positions that are `held`, and number the subdomains that are `named`.
    A range that was unknown is read through `fields_at`.
    """
    planes = planes_of(domain, at_one_time=time is not None)[:most]
    chosen = len(planes[0]) + (time is not None) >= domain.dimension
    through = np.zeros(domain.dimension) if chosen else _liveliest(domain, sample)
    for axis, position in (held or {}).items():  # A slice in a wall would be half outside.
        through[axis] = position * (1 - _INSIDE)
    if time is not None:
        through[domain.time] = _unit_time(domain, time)
    viewport = Viewport(domain, fields_at)
    return [
        take_slice(viewport, partition, sample, axes, through, size, named or {}) for axes in planes
    ]


def moments(domain: Domain, count: int = 5) -> list[float]:
    """Return equally spaced times to choose among, or none if one picture shows them all."""
    if domain.time is None or not domain.space:
        return []
    first, last = Viewport(domain).corners[:, domain.time]
    return np.linspace(first, last, count).tolist()
