"""Families of partitions: a few numbers that Optuna can move, and the tree that they make."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from adaptive_dd.geometry.regions import (
    Box,
    Curve,
    Cut,
    Ellipsoid,
    Numbers,
    Plane,
    numbers,
    unit_rows,
)
from adaptive_dd.partition.files import tree_from_json, tree_to_json
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem

Params: TypeAlias = Mapping[str, float | int]
Anchors: TypeAlias = tuple[tuple[Cut, Numbers | None], ...]
Space: TypeAlias = dict[str, Any]
"""Each number's range, as a tuple that starts with its ends. Between two ints it is a count."""

MAX_TURN = 0.35
"""Radians by which a refinement may tilt a plane."""


def cut_axes(problem: Problem) -> list[int]:
    """Return the coordinates that a proposed cut may depend on."""
    allowed = problem.search.axes
    return [k for k, name in enumerate(problem.coordinates) if allowed is None or name in allowed]


@dataclass(frozen=True)
class Slabs:
    """Parallel cuts across `axis`: how many slabs, how graded, how shifted and how tilted."""

    axis: int

    def space(self, problem: Problem) -> Space:
        most = max(2, problem.search.max_deep_subdomains)
        tilts = {f"tilt_{k}": (-0.8, 0.8) for k in cut_axes(problem) if k != self.axis}
        if problem.evolution and problem.evolution[0] == self.axis:
            tilts = {}  # Tilted slabs overlap in time, and cannot be trained in causal order.
        return {"slabs": (2, most), "grading": (-1.5, 1.5), "bunching": (-0.8, 0.8), **tilts}

    def build(self, problem: Problem, params: Params) -> Partition:
        even = np.linspace(-1, 1, int(params["slabs"]) + 1)[1:-1]
        bunched = even - params["bunching"] * np.sin(np.pi * even) / np.pi
        positions = 2 * ((bunched + 1) / 2) ** (2.0 ** params["grading"]) - 1
        normal = np.array([params.get(f"tilt_{k}", 0.0) for k in range(problem.dimension)])
        normal[self.axis] = 1
        along = np.eye(problem.dimension)[self.axis]
        partition = Partition()
        for position in positions:
            partition = partition.split(
                Plane.through(position * along, normal), partition.count - 1
            )
        return partition

    def to_json(self, problem: Problem) -> dict[str, Any]:
        return {"axis": self.axis}


@dataclass(frozen=True)
class Template:
    """A tree whose cuts may each move a little; at all zeros it is `partition` itself.

    An `exact` one follows the problem's own data, so it is refined only for want of any other.
    The cuts with the numbers in `held` follow shocks, and only shock fitting moves them.
    """

    partition: Partition
    exact: bool = False
    held: tuple[int, ...] = ()

    def space(self, problem: Problem) -> Space:
        return {
            f"cut_{index}_{name}": (-reach, reach)
            for index, cut in enumerate(self.partition.cuts)
            for name, reach in self._reaches(cut, problem).items()
            if index not in self.held
        }

    def _reaches(self, cut: Cut, problem: Problem) -> dict[str, float]:
        if cut in problem.pinned:
            return {}
        match cut:
            case Plane():
                gaps = [
                    abs(other.offset - cut.offset)
                    for other in self.partition.cuts
                    if isinstance(other, Plane)
                    and other != cut
                    and np.allclose(other.normal, cut.normal)
                ]
                room = min([0.6, 2 * max(np.abs(cut.normal).sum() - abs(cut.offset), 0.01), *gaps])
                others = [k for k in cut_axes(problem) if k != np.argmax(np.abs(cut.normal))]
                return {"shift": room * 0.45} | {f"turn_{k}": MAX_TURN * room for k in others}
            case Box():
                sizes = np.minimum(cut.upper, 1) - np.maximum(cut.lower, -1)
                sides = {"lower": cut.lower, "upper": cut.upper}
                return {
                    f"{side}_{k}": 0.4 * min(float(sizes[k]), 1.0)
                    for side, bounds in sides.items()
                    for k in np.flatnonzero(np.isfinite(bounds))
                }
            case Ellipsoid():
                axes = np.flatnonzero(np.isfinite(cut.radii))
                return {f"center_{k}": 0.4 * cut.radii[k] for k in axes} | {"growth": 0.6}
            case Curve():
                return {f"coefficient_{n}": 0.15 for n in range(len(cut.coefficients))}
        return {}

    def build(self, problem: Problem, params: Params) -> Partition:
        def moved(cut: Cut) -> Cut:
            prefix = f"cut_{self.partition.cuts.index(cut)}_"
            own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
            return _moved(cut, own) if any(own.values()) else cut

        return self.partition.with_cuts(moved)

    def to_json(self, problem: Problem) -> dict[str, Any]:
        return {
            "tree": tree_to_json(self.partition.root, problem),
            "exact": self.exact,
            "held": list(self.held),
        }


def _moved(cut: Cut, params: Params) -> Cut:
    def plus(values: Numbers, name: str) -> Numbers:
        return numbers(value + params.get(f"{name}_{k}", 0.0) for k, value in enumerate(values))

    match cut:
        case Plane():
            normal = unit_rows(np.array(plus(cut.normal, "turn")))
            return Plane(numbers(normal), float(cut.offset * normal @ cut.normal + params["shift"]))
        case Box():
            return Box(plus(cut.lower, "lower"), plus(cut.upper, "upper"))
        case Ellipsoid():
            radii = np.exp(params["growth"]) * np.array(cut.radii)
            return Ellipsoid(plus(cut.center, "center"), numbers(radii))
        case Curve():
            return replace(cut, coefficients=plus(cut.coefficients, "coefficient"))
    return cut


Structure: TypeAlias = Slabs | Template


def structure_from_json(given: Mapping[str, Any], problem: Problem) -> Structure:
    if "axis" in given:
        return Slabs(given["axis"])
    return Template(
        Partition(tree_from_json(given["tree"], problem)),
        given["exact"],
        tuple(given.get("held", ())),
    )


@dataclass(frozen=True)
class Candidate:
    """A proposer's suggestion. Numbers that `params` leaves out are zero.

    `anchored` pairs each cut that follows a shock with its anchor point. With a `parent`, the trial
    starts from that one's halfway weights.
    """

    origin: str
    structure: Structure
    params: tuple[tuple[str, float | int], ...] = ()
    anchored: Anchors = ()
    parent: int | None = None
    family: int | None = None
    derived_from: int | None = None
