"""The steps from one level of the correction to the next, and which of them says most."""

from dataclasses import dataclass, replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.levels import Level, richer_levels
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.faceting import geometry_error
from adaptive_dd.networks.shallow import ShallowSubnets
from adaptive_dd.partition.cells.shapes import is_solid
from adaptive_dd.planning.budget import Meter
from adaptive_dd.planning.journal import Journal
from adaptive_dd.tiles.adaptivity.refinement import finest_tolerance
from adaptive_dd.tiles.checking.roughness import energy_weights

SETTLED = 0.6
"""An estimate is verified if the last level left at most this share of the residuals before it."""

ROUNDING = 2e-10
"""Residuals below this need not shrink further: the levels then differ by rounding alone."""

STALLED = 2e-8
"""Nor need they below this, where ill-conditioned tiles stall, if the levels agree as closely."""

NEARLY_SINGULAR = 3e-9
"""A least singular value below this belongs to a mode that the problem leaves free."""

NOISE_MARGIN = 2.0
"""The response to noise counts this many times, since one or two draws may come out small."""

POINTS, ROUGH_POINTS = 20_000, 6000
_SLOWEST, _SLOWEST_AT_A_CORNER, _UNKNOWN = 0.9, 0.95, 0.61
_RESOLUTION = 1e-14


class Sample:
    """Points that are dense where a level's tiles are small, and the solutions' values there."""

    def __init__(self, fit: Fit, level: Level | None, count: int) -> None:
        self.points, _, self.weights = (level.tiles if level else fit).tiling.sample(count)
        self.networks = fit.scaled(self.points)

    def values(self, level: Level | None) -> Array:
        if level is None:
            return self.networks
        return level.tiles.scaled(self.points) + level.solution.adds * self.networks

    def noise(self, level: Level | None) -> Array:
        """Return how far noise of the size of a level's residuals moves each field."""
        fields = self.networks.shape[1]
        if level is None or level.responses is None:
            return np.zeros(fields)
        points, _, weights = level.tiles.tiling.sample(ROUGH_POINTS // 4)
        squares = weights @ np.square(level.responses.scaled(points))
        noise = NOISE_MARGIN * np.sqrt(squares.reshape(-1, fields).mean(axis=0))
        return noise + level.on_tiles.magnified

    def norms(self, values: Array) -> Array:
        return np.sqrt(self.weights @ np.square(values))


@dataclass(frozen=True, eq=False)
class Step:
    """From one level, or from the networks, to the next."""

    before: Level | None
    level: Level
    sample: Sample
    correction: Array
    change: Array
    contraction: float
    is_measured: bool
    least_ratio: float

    @property
    def is_settled(self) -> bool:
        on_tiles, floor = self.level.on_tiles, finest_tolerance(self.level.tiles.problem)
        has_stalled_low = max(on_tiles.mean_residual, self.change.max()) < max(STALLED, 300 * floor)
        # A curve through a mesh's vertices has joints, where residuals stall below its doubt.
        faceting = geometry_error(
            self.level.tiles.problem.domain, self.level.tiles.partition.mesh
        ).share
        has_stalled_low |= max(on_tiles.mean_residual, 10 * self.change.max()) < faceting
        return on_tiles.converged and (self._has_shrunk or has_stalled_low)

    @property
    def _has_shrunk(self) -> bool:
        return self.contraction <= SETTLED or self.level.on_tiles.mean_residual < ROUNDING

    @property
    def ratio(self) -> float:
        """The last level's error over the change, if errors shrink as the residuals do."""
        is_known = self.is_settled and self._has_shrunk
        contraction = min(self.contraction, SETTLED if is_known else _SLOWEST)
        return max(contraction / (1 - contraction), self.least_ratio)

    @property
    def delivers_before(self) -> bool:
        """The level before the last is the checked one. In a solid, that is too dear."""
        return bool(self.before) and self.is_settled and not is_solid(self.level.on_tiles.tiles)

    @property
    def gain(self) -> float:
        """The error of the level that is delivered, over the change."""
        return 1 + self.ratio if self.delivers_before else min(2 * self.ratio, max(self.ratio, 1))


def _energy(fit: Fit) -> float:
    """Return the size of the residuals in the norm in which a singular corner keeps its weight."""
    subnets, space = fit.checkpoint.subnets, fit.problem.domain.space
    if not isinstance(subnets, ShallowSubnets) or len(space) < 2 or fit.problem.order() < 2:
        return 0.0
    counts, sums = np.hsplit(np.array(fit.checkpoint.tallies).reshape(-1, 4), 2)
    squares = (sums / np.maximum(counts, 1)).sum(axis=1)
    return float(np.sqrt(energy_weights(subnets.half, space) @ squares)) if len(sums) else 0.0


def _ratio_at_corners(before: Fit, level: Level, change: float) -> float:
    """Return the last level's error over the change, if a singular corner decides it.

    Its tiles are too small to count in the mean residual, but its error reaches everywhere.
    """
    earlier, left = _energy(before), _energy(level.tiles)
    contraction = min(left / earlier, _SLOWEST_AT_A_CORNER) if earlier else 0.0
    return min(contraction / (1 - contraction), left / change)


def _checked_again(best: Step, later: Step) -> Step:
    """Let a later level be the check, if it too has smaller residuals and yet lies further off.

    Two levels can agree on an error that both have, such as a fast mode that neither follows.
    """
    on_tiles, sample = later.level.on_tiles, later.sample
    if not (
        best.before
        and on_tiles.converged
        and on_tiles.mean_residual < best.before.on_tiles.mean_residual
    ):
        return best
    change = sample.norms(sample.values(later.level) - sample.values(best.before))
    if np.linalg.norm(change) <= np.linalg.norm(best.change):
        return best
    return replace(later, before=best.before, change=change, contraction=best.contraction)


def most_informative_step(
    fit: Fit, meter: Meter, rough: bool, enough: float, due: float, journal: Journal
) -> Step | None:
    """Go from level to level, and return the step that says most."""
    best: Step | None = None
    previous: Step | None = None
    for level in richer_levels(fit, meter, journal, enough):
        before = previous.level if previous else None
        sample = Sample(fit, level, ROUGH_POINTS if rough else POINTS)
        values = sample.values(level)
        change = sample.norms(values - sample.values(before))
        change = np.maximum(change, _RESOLUTION * (1 + sample.norms(values)))
        left = before.on_tiles.mean_residual if before else fit.checkpoint.mean_residual
        contraction = level.on_tiles.mean_residual / left if left else np.inf
        size = float(np.linalg.norm(change))
        if previous and previous.before and level.on_tiles.mean_residual > ROUNDING:
            contraction = max(contraction, size / (np.linalg.norm(previous.change) + 1e-300) / 2)
        # Deep networks' residuals were not measured on tiles, so nothing is known to shrink.
        is_measured = bool(before) or fit.is_shallow
        contraction = contraction if is_measured else _UNKNOWN
        least = _ratio_at_corners(before.tiles if before else fit, level, size)
        previous = step = Step(
            before, level, sample, sample.networks - values, change, contraction, is_measured, least
        )
        if (
            best is None
            or not best.is_settled
            or best.before is None
            or (step.is_settled and size < np.linalg.norm(best.change))
        ):
            best = step
        else:
            best = _checked_again(best, step)
        is_near = rough and size * step.ratio < 0.2 * np.linalg.norm(sample.norms(step.correction))
        is_enough = step.is_settled and (
            is_near or size * step.gain < enough or meter.seconds > due
        )
        is_singular = level.on_tiles.stability < NEARLY_SINGULAR
        if is_enough or is_singular or (before and before.at_rounding and step.is_settled):
            return step if is_singular and not best.is_settled else best
    return best
