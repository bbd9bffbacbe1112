"""Solve the windows of a problem with links, and start Newton's method where a norm needs it."""

from collections.abc import Iterator, Sequence

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.links.system import LinkedSystem
from adaptive_dd.tiles.solving.newton import Solved
from adaptive_dd.tiles.solving.window import Window, WindowSolver

_SOLVED, _AS_GOOD = 1e-2, 3.0
"""A start has led to a solution if its residual is under the first, or within this of the best."""

_AMPLITUDES, _INVERSE_ITERATIONS = 2.0 ** np.arange(-30, 30, 0.5), 6

_FADING = 16.0
"""A tail is some times longer than a solution is expected to reach."""


class LinkedSolver(WindowSolver):
    system_type = LinkedSystem

    def system(
        self, tiles: Sequence[Tile], before: Window | None, subnet_of: Array | None = None
    ) -> System:
        began, system = self.meter.work, super().system(tiles, before, subnet_of)
        assert isinstance(system, LinkedSystem)
        subnet_of = np.arange(len(tiles)) if subnet_of is None else subnet_of
        nothing = np.zeros((system.free, 1, system.width))
        window = Window(tiles, system, Solved(nothing, np.zeros(0), False), subnet_of, 0.0)
        system.link(Tiling(self.problem, tiles, subnet_of), window.subnets_of(nothing))
        system.setup_work = self.meter.work - began
        return system

    def solve(
        self,
        tiles: Sequence[Tile],
        system: System,
        before: Window | None,
        attempt: Window | None = None,
        most_steps: int = 12,
        subnet_of: Array | None = None,
    ) -> Window:
        """A norm gives no direction at rest, and a nonlinear eigenvalue has many solutions. So the
        first solve tries several starts, and keeps the solution that is nearest to the guesses."""
        began, problem = self.meter.work, self.problem
        first = super().solve(tiles, system, before, attempt, most_steps, subnet_of)
        has_norm = any(link.field is None for link in problem.links) and not problem.linear
        has_start = before or self._guide or (attempt and attempt.on_tiles.mean_residual < _SOLVED)
        if has_start or not has_norm:
            return first
        assert isinstance(system, LinkedSystem)

        def window(solved: Solved) -> Window:
            work = self.meter.work - began + system.setup_work
            return Window(tiles, system, solved, first.subnet_of, work)

        found = [(first.on_tiles, first.solved.coefficients)]
        for start in self._starts(system):
            solved = self.newton.solve(system, start, most_steps)
            found.append((window(solved).on_tiles, solved.coefficients))
        least = min(on_tiles.mean_residual for on_tiles, _ in found)
        guesses, point = problem.domain.map.guesses, problem.domain.spread(4)[:1]

        def distance(values: Array) -> float:
            values = problem.scales.offsets + problem.scales.sizes * values[0]
            return sum(abs(values[k] - guess) / (abs(guess) or 1) for k, guess in guesses.items())

        _, best = min(
            (each for each in found if each[0].mean_residual <= max(_SOLVED, _AS_GOOD * least)),
            key=lambda each: round(distance(each[0].values_near(tiles[0], point)), 2),
        )
        return window(self.newton.solve(system, best, most_steps))

    def _starts(self, system: LinkedSystem) -> Iterator[Array]:
        """Yield a constant and the mode nearest to the guesses, each with the right norm."""
        problem, scales = self.problem, self.problem.scales
        is_shown = (np.arange(len(problem.fields)) < len(problem.shown))[:, None]
        bases = system.bases[: system.free]
        ones = np.array(
            [system.tables.projected(b, np.ones((len(b.rule.points), 1))) for b in bases]
        )
        rest = -ones * is_shown * (scales.offsets / scales.sizes)[:, None]
        places = (system.center[k] + system.half[k] * b.rule.points for k, b in enumerate(bases))
        bump = np.array(list(map(system.tables.projected, bases, map(self._bump, places))))
        yield self._normed(system, rest, bump * is_shown)
        with np.errstate(all="ignore"):
            if not system.is_finite(residuals := system.linearise(rest)):
                return
        self.newton.step(system, residuals)
        volumes = system.half[: system.free].prod(axis=1)[:, None, None]
        mode = is_shown * (bump + 0.01 * np.random.default_rng(0).standard_normal(rest.shape))
        for _ in range(_INVERSE_ITERATIONS):
            mode = is_shown * self.newton.substituted(system, volumes * mode * (ones != 0))
            mode = mode / np.abs(mode).max()
        sign = np.sign(np.sum(volumes * mode * ones)) or 1.0
        yield self._normed(system, rest, sign * mode)

    def _bump(self, points: Array) -> Array:
        """Return a function (n, 1) that is constant, but fades toward infinity."""
        domain, exponents = self.problem.domain, np.zeros(len(points))
        for axis, sign in domain.map.far_ends:
            stretch, positions = domain.map.stretches[axis], domain.to_user(points)[:, axis]
            beyond = np.maximum(sign * (positions - stretch.core[sign > 0]), 0) / stretch.length
            exponents += _FADING * np.square(beyond)
        return np.exp(-exponents)[:, None]

    def _normed(self, system: LinkedSystem, rest: Array, shape: Array) -> Array:
        norms = [each for each in system.links if each.link.field is None]

        def miss(amplitude: float) -> float:
            flat = (rest + amplitude * shape).ravel()
            with np.errstate(all="ignore"):
                return float(sum(np.square(each.unweighted(flat)).sum() for each in norms))

        self.meter.add(len(_AMPLITUDES) * sum(each.work for each in norms))
        misses = np.nan_to_num([miss(amplitude) for amplitude in _AMPLITUDES], nan=np.inf)
        return rest + _AMPLITUDES[np.argmin(misses)] * shape
