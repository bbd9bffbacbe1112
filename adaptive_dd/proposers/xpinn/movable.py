"""The numbers that place a partition's cuts, by the names and in the units that the user knows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptive_dd.geometry.regions import Box, Curve, Cut, Ellipsoid, Plane, numbers
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.structures import cut_axes
from adaptive_dd.recipes.drafting import Choice

REACH = 0.3
"""A cut moves by up to this share of the way to the next, so that no two ever cross."""

_FURTHEST, _PARALLEL = 0.6, 0.95


@dataclass(frozen=True)
class Movable:
    """A partition whose cuts may move, but for the pinned ones, and all if it is `exact`.

    A plane has a position, such as `cut_1.x`, where it passes the middle of the other coordinates,
    and a slope against each of those, such as `cut_1.dx_dt`. A box has its faces, an ellipsoid its
    centre and radii, and a curve its position.
    """

    problem: Problem
    partition: Partition
    exact: bool = False

    @cached_property
    def _cuts(self) -> dict[str, Cut]:
        numbered = enumerate(() if self.exact else self.partition.cuts, 1)
        return {f"cut_{k}": cut for k, cut in numbered if cut not in self.problem.pinned}

    @cached_property
    def choices(self) -> dict[str, Choice]:
        return {
            f"{label}.{name}": Choice(
                float(zero + unit * (value - reach)),
                float(zero + unit * (value + reach)),
                float(zero + unit * value),
            )
            for label, cut in self._cuts.items()
            for name, (value, reach, zero, unit) in self._numbers(cut).items()
        }

    def _numbers(self, cut: Cut) -> dict[str, tuple[float, float, float, float]]:
        """Return each number and its reach in unit coordinates, and its zero and unit for users."""
        domain, names = self.problem.domain, self.problem.coordinates
        center, half = domain.center.tolist(), domain.half.tolist()
        match cut:
            case Plane():
                axis = _main_axis(cut)
                normal, position = np.divide(cut.normal, cut.normal[axis]), _position(cut)
                others = [k for k in cut_axes(self.problem) if k != axis]
                if self.problem.evolution and self.problem.evolution[0] == axis:
                    # Slabs of time that tilt overlap in time, and cannot be trained in order.
                    others = [k for k in others if normal[k]]
                reach = REACH * self._room(cut, normal)
                return {names[axis]: (position, reach, center[axis], half[axis])} | {
                    f"d{names[axis]}_d{names[k]}": (
                        (-normal[k], reach / 2 / len(others), 0.0, half[axis] / half[k])
                    )
                    for k in others
                }
            case Box():
                sizes = np.minimum(cut.upper, 1) - np.maximum(cut.lower, -1)
                return {
                    f"{names[k]}_{side}": (
                        x,
                        REACH * min(sizes[k] / 2, 1 - abs(x)),
                        center[k],
                        half[k],
                    )
                    for side, bounds in (("low", cut.lower), ("high", cut.upper))
                    for k, x in enumerate(bounds)
                    if abs(x) < 1
                }
            case Ellipsoid():
                found = {}
                for k in np.flatnonzero(np.isfinite(cut.radii)).tolist():
                    radius = cut.radii[k]
                    found[names[k]] = (cut.center[k], REACH / 2 * radius, center[k], half[k])
                    found[f"{names[k]}_radius"] = (radius, REACH * radius, 0.0, half[k])
                return found
            case Curve():
                k = cut.axis
                return {names[k]: (cut.coefficients[0], REACH / 5, center[k], half[k])}
        return {}

    def _room(self, cut: Plane, normal: np.ndarray) -> float:
        """Return the distance to the next plane that runs beside this one, or to the box's end."""
        gaps = [
            abs(_position(other) - _position(cut))
            for other in self.partition.cuts
            if isinstance(other, Plane)
            and other != cut
            and abs(np.dot(other.normal, cut.normal)) > _PARALLEL
        ]
        return max(min(_FURTHEST, np.abs(normal).sum() - abs(_position(cut)), *gaps), 1e-3)

    def at(self, params: Mapping[str, float]) -> Partition:
        """Return the partition with its cuts where `params` put them."""
        labels = {cut: label for label, cut in self._cuts.items()}

        def moved(cut: Cut) -> Cut:
            if cut not in labels:
                return cut
            own = self._numbers(cut)
            keys = {name: f"{labels[cut]}.{name}" for name in own}
            if all(params[key] == self.choices[key].usual for key in keys.values()):
                return cut
            return self._placed(cut, {n: (params[keys[n]] - own[n][2]) / own[n][3] for n in own})

        return self.partition.with_cuts(moved)

    def _placed(self, cut: Cut, unit: Mapping[str, float]) -> Cut:
        names = self.problem.coordinates

        def read(values: tuple[float, ...], suffix: str) -> tuple[float, ...]:
            return numbers(unit.get(n + suffix, x) for n, x in zip(names, values, strict=True))

        match cut:
            case Plane():
                axis = _main_axis(cut)
                normal = np.array([0.0 - unit.get(f"d{names[axis]}_d{n}", 0.0) for n in names])
                normal[axis] = 1
                scale = np.sign(cut.normal[axis]) / np.linalg.norm(normal)
                return Plane(numbers(scale * normal), float(scale * unit[names[axis]]))
            case Box():
                return Box(read(cut.lower, "_low"), read(cut.upper, "_high"))
            case Ellipsoid():
                return Ellipsoid(read(cut.center, ""), read(cut.radii, "_radius"))
            case Curve():
                return replace(cut, coefficients=(unit[names[cut.axis]], *cut.coefficients[1:]))
        return cut


def _main_axis(plane: Plane) -> int:
    return int(np.argmax(np.abs(plane.normal)))


def _position(plane: Plane) -> float:
    return plane.offset / plane.normal[_main_axis(plane)]
