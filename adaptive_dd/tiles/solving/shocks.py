"""Solve a conservation law's windows so that they keep to its entropy solution."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.hyperbolic.conservation import conservation_law
from adaptive_dd.hyperbolic.finite_volumes import EntropySolution, entropy_solution
from adaptive_dd.hyperbolic.slabs import Tracked
from adaptive_dd.hyperbolic.tracking import tracked_fronts
from adaptive_dd.hyperbolic.waves import wave_speeds
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.newton import Solved
from adaptive_dd.tiles.solving.window import Guide, Window, WindowSolver

UNSOLVED = 1e-3
"""Where the residual is larger, a shock that no cut follows may have spoilt the solution."""

_LEAST_COURANT, _NARROW, _INSTANT = 0.5, 0.1, 2e-5


def rough_solution(problem: Problem) -> Tracked | EntropySolution | None:
    """Return the entropy solution by characteristics, or else by finite volumes."""
    return tracked_fronts(problem) or entropy_solution(problem)


@dataclass(frozen=True)
class _EntropyGuide:
    solution: Tracked | EntropySolution

    def values_near(self, tile: Tile, points: Array) -> Array:
        return self.solution.scaled(points)


@dataclass(frozen=True, eq=False)
class _ShockWindow(Window):
    @cached_property
    def scores(self) -> Array:
        """Narrow tiles count less: where a shock is born or a fan opens, none is narrow enough."""
        law = conservation_law(self.system.problem)
        assert law is not None
        widths = self.system.half[: self.system.free, law.space].min(axis=1)
        lengths = self.system.half[: self.system.free, law.time]
        widths = np.where(lengths < _INSTANT, np.minimum(widths, lengths), widths)
        return super().scores * np.minimum(widths / _NARROW, 1)

    def time_share(self, axis: int) -> float:
        """A window in which no wave crosses much of the worst tile lacks nothing in time.

        Shorter ones would each leave a smaller residual, and together just as much.
        """
        half = self.tiles[int(self.scores.argmax())].half
        courant = (half[axis] * _speeds(self.system.problem) / half).max()
        return super().time_share(axis) if courant > _LEAST_COURANT else 0.0


@lru_cache(maxsize=4)
def _speeds(problem: Problem) -> Array:
    """Return the greatest speed of a wave along each axis of space, and zero along time."""
    law, solution = conservation_law(problem), rough_solution(problem)
    assert law is not None and solution is not None
    points, axes = problem.domain.spread(9), np.eye(problem.dimension)
    states, found = solution.scaled(points), np.zeros(problem.dimension)
    for axis in law.space:
        speeds = wave_speeds(problem, points, states, axes[law.time], axes[axis] + 0 * points)
        found[axis] = np.inf if speeds is None else np.abs(speeds).max()
    return found


class ShockSolver(WindowSolver):
    """Newton's method starts from the rough solution.

    Where it goes far from that and leaves a residual, the rough one stays. Its own residual then
    tells the refinement where the shock is, and the check that it is not solved.
    """

    @property
    def _entropy(self) -> _EntropyGuide:
        solution = rough_solution(self.problem)
        assert solution is not None
        return _EntropyGuide(solution)

    def _source(self, before: Window | None) -> Guide:
        source = super()._source(before)
        return source if source is not None and source is self._guide else self._entropy

    def solve(
        self,
        tiles: Sequence[Tile],
        system: System,
        before: Window | None,
        attempt: Window | None = None,
        most_steps: int = 12,
        subnet_of: Array | None = None,
    ) -> Window:
        window = super().solve(tiles, system, before, attempt, most_steps, subnet_of)
        window = _ShockWindow(**{each.name: getattr(window, each.name) for each in fields(window)})
        if window.on_tiles.mean_residual < UNSOLVED:
            return window
        coefficients, entropy = window.solved.coefficients.copy(), self._entropy
        distance, allowed = 0.0, UNSOLVED * sum(tile.half.prod() for tile in tiles)
        for k, tile in dict(zip(window.subnet_of.tolist(), tiles, strict=True)).items():
            coefficients[k], rule = self._guess(system, k, tile, entropy), system.bases[k].rule
            points = system.center[k] + system.half[k] * rule.points
            weights = system.half[k].prod() * rule.weights / rule.weights.sum()
            gaps = window.on_tiles.values_near(tile, points) - entropy.values_near(tile, points)
            distance += weights @ np.abs(gaps).sum(axis=1)
            allowed += weights @ entropy.solution.errors(points).sum(axis=1)
        if distance <= allowed:
            return window
        return replace(window, solved=Solved(coefficients, system.linearise(coefficients), True))
