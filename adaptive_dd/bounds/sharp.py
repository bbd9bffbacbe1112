"""Theorem 3.3 made sharp, with a check on itself.

The networks u are corrected to v_1, v_2, ..., each level closer to the solution u* than the last:

    ||u - u*||  <=  ||u - v_k||  +  ||v_k - u*||  +  (what jumps hide)

The first term is computed. The second follows from how far the last two levels lie apart, and from
how much the residuals shrank between them. If they did not shrink, or the levels do not close in on
each other, the estimate is unverified. docs/bounds.md says which steps are proved and which are
estimated. Norms are root mean squares of the scaled fields over the domain.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from adaptive_dd.allowance import Limit
from adaptive_dd.arrays import Array
from adaptive_dd.bounds.entropy import Departure, departure
from adaptive_dd.bounds.fit_loss import loss_and_hidden_error
from adaptive_dd.bounds.levels import Level, poorer_level
from adaptive_dd.bounds.shocks import HiddenError
from adaptive_dd.bounds.steps import POINTS, ROUGH_POINTS, SETTLED, Sample, most_informative_step
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit, in_users_units
from adaptive_dd.planning.budget import Budget, Meter, standard_work
from adaptive_dd.planning.journal import NO_JOURNAL, Journal
from adaptive_dd.planning.plan import ROUGH_CHECK
from adaptive_dd.tiles.adaptivity.refinement import NARROWEST
from adaptive_dd.tiles.solving.solution import TileSolution

SAFETY = 3.0
"""A bound allows this many times what extrapolation from the last two levels gives."""

SAMPLING_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Errors:
    """An estimate and a bound for each of the scaled fields of one solution: (fields,) each."""

    estimate: Array
    bound: Array


@dataclass(frozen=True, eq=False)
class SharpBound:
    """The networks' errors and, where a correction is delivered, its own.

    `last` is the closest solution found, and `check` the one against which the delivered solution
    was measured: their distance times `check_gain` is its estimated error. `contraction` is the
    share of the residuals that `last` left, or NaN if that was not measured. `corrections`
    (subdomains,) holds the norms of c. `sizes` and `variations` (fields,) are the solution's, about
    zero and about its mean, and `noise` is how far residuals like those that are left would move
    it.
    """

    fit: Fit
    solution: Corrected
    networks: Errors
    corrected: Errors | None
    last: Level | None
    check: Corrected | None
    check_gain: float
    contraction: float
    is_settled: bool
    is_rough: bool
    noise: Array
    corrections: Array
    hidden: HiddenError
    sizes: Array
    variations: Array
    limits: Collection[Limit] = ()
    departure: Departure | None = None

    @property
    def stability(self) -> float:
        return self.last.on_tiles.stability if self.last else np.inf

    def figures(self, weights: Array, errors: Errors | None = None) -> tuple[float, float]:
        """Return the bound and the estimate, for the norm that has these `weights` by field."""
        errors, hidden = errors or self.networks, sqrt(self.hidden.squared) * weights.max()
        bound, estimate = (
            np.linalg.norm(each * weights) for each in (errors.bound, errors.estimate)
        )
        return float(bound + hidden), float(np.hypot(estimate, hidden))

    def relative(
        self, field: int | None = None, errors: Errors | None = None, norms: Array | None = None
    ) -> tuple[float, float]:
        """Return the bound and the estimate over the solution's norm, in the user's units."""
        norms, hidden = self.sizes if norms is None else norms, self.fit.problem.hidden
        chosen, sizes = (
            np.array(
                [k == field if field is not None else k not in hidden for k in range(len(norms))]
            ),
            self.fit.problem.scales.sizes,
        )
        norm = max(float(np.linalg.norm(norms[chosen])), 1e-100 * sizes[chosen].max())
        return self.figures(chosen * sizes / norm, errors)


def _least_error(on_tiles: TileSolution) -> float:
    """Return the error that the levels may share, so that their distance does not show it.

    No error is far below its residual. And where a singularity has taken the tiles down to the
    narrowest, every level leaves the same part of it unresolved.
    """
    is_at_limit = any(2 * tile.half.min() <= NARROWEST for tile in on_tiles.tiles)
    return max(on_tiles.mean_residual / 10, is_at_limit * NARROWEST / 100)


def sharp_bound(
    fit: Fit,
    budget: Budget | None = None,
    rough: bool = False,
    enough: float = 0.0,
    due: float = np.inf,
    journal: Journal = NO_JOURNAL,
    run: Meter | None = None,
) -> SharpBound:
    """Estimate the networks' error within `budget`, and correct them.

    A `rough` estimate ranks a short trial. It stops as soon as it is near enough, and for shallow
    subnets it only looks back, at a solution with fewer features. Any other stops once the
    scaled fields are known to within `enough`, or at its first settled level after `due` seconds.
    The meter of the whole `run` tells how fast this machine is, and hears of the limits met.
    """
    budget = budget or Budget(standard_work(fit.problem) * (ROUGH_CHECK if rough else 1))
    looks_back, meter = rough and fit.is_shallow, Meter(budget, run)
    step = None if looks_back else most_informative_step(fit, meter, rough, enough, due, journal)
    if step is None:
        looked_back = _looked_back(fit, rough, budget.memory)
        return _against_entropy(replace(looked_back, limits=meter.limits_met))
    sample, level = step.sample, step.level
    noise = sample.noise(level)
    least = np.maximum(_least_error(level.on_tiles) / sqrt(len(step.change)), noise)
    remainder, sizes = np.maximum(step.ratio * step.change, least), sample.norms(step.correction)
    networks = Errors(
        np.hypot(sizes, remainder), (1 + SAMPLING_MARGIN) * sizes + SAFETY * remainder
    )
    gain = step.gain
    if step.before and step.delivers_before:
        solution, check = step.before.solution, level.solution
    else:
        solution = level.solution
        check = step.before.solution if step.before else replace(solution, delivered=False)
    estimate = np.maximum(gain * step.change, least)
    corrected = Errors(estimate, np.maximum(SAFETY * estimate, step.change))
    pays = step.is_settled and np.linalg.norm(estimate) < 0.9 * np.linalg.norm(networks.estimate)
    if not pays:
        check, gain = level.solution, 1 + step.ratio
    sharp = SharpBound(
        fit,
        replace(solution if pays else level.solution, delivered=bool(pays)),
        networks,
        corrected if pays else None,
        level,
        replace(check, delivered=not pays or step.before is not None),
        gain,
        step.contraction if step.is_measured else np.nan,
        step.is_settled,
        rough,
        noise,
        *_norms(fit, sample, step.correction, sample.networks - step.is_settled * step.correction),
        meter.limits_met,
    )
    return _against_entropy(sharp)


def _against_entropy(sharp: SharpBound) -> SharpBound:
    """Levels that have all lost a shock agree, so there finite volumes give the estimate."""
    found = departure(sharp.fit, sharp.networks.estimate.max())
    if found is None:
        return sharp
    is_finer = sharp.networks.estimate.max() < found.errors.max() / SAFETY**2
    is_finer |= sharp.hidden.is_tracked and sharp.networks.estimate.max() < found.errors.max()
    if is_finer and not found.is_clear and found.has_cuts:
        return sharp
    return replace(
        sharp,
        solution=replace(sharp.solution, delivered=False),
        networks=Errors(found.errors, (1 + SAMPLING_MARGIN) * found.errors),
        corrected=None,
        last=None,
        check=None,
        is_settled=False,
        departure=found,
    )


def _looked_back(fit: Fit, rough: bool, memory: float) -> SharpBound:
    """Return an estimate from a poorer solution, or else from the loss.

    It counts as checked only after long refinement, which has left no room for anything finer. The
    networks are then charged with the whole distance to the poorer solution, and a steady problem
    with more, since two solutions on the same tiles share part of their error.
    """
    problem, checkpoint = fit.problem, fit.checkpoint
    is_long = bool(fit.last_pass.tolerance) and fit.last_pass.kept_work > standard_work(problem)
    may_settle = is_long and not rough
    level = poorer_level(fit, memory, with_stability=may_settle)
    sample = Sample(fit, level, POINTS if may_settle else ROUGH_POINTS)
    converged = checkpoint.converged and level and level.on_tiles.converged
    is_settled = bool(may_settle and converged and level and level.solution.gain <= SETTLED)
    if level and is_settled:
        gain = max(level.solution.gain / (1 - level.solution.gain), 1.0)
        gain *= 1 if problem.marching else SAFETY
        level = replace(level, solution=replace(level.solution, gain=gain))
        correction = gain * (sample.networks - sample.values(level))
    elif level is None:
        correction = np.full(sample.networks.shape, max(sqrt(loss_and_hidden_error(fit)[0]), 0.1))
    else:
        correction = sample.networks - sample.values(level)
        # Two solutions that have nothing in common say nothing of how the error falls.
        if np.linalg.norm(sample.norms(correction)) < 0.3:
            correction *= level.solution.gain / (1 - min(level.solution.gain, 0.75))
    sizes = np.maximum(sample.norms(correction), fit.checkpoint.mean_residual / 10)
    noise = min(level.solution.gain, 1) * sample.noise(level) if level else 0 * sizes
    sizes, solution = np.maximum(sizes, noise), level.solution if level else Corrected(fit)
    return SharpBound(
        fit,
        solution,
        Errors(sizes, SAFETY * sizes),
        None,
        level if is_settled else None,
        replace(solution, delivered=True) if level else None,
        solution.gain * (1 if is_settled else SAFETY),
        np.nan,
        is_settled,
        rough,
        noise,
        *_norms(fit, sample, correction, sample.networks),
    )


def _norms(
    fit: Fit, sample: Sample, correction: Array, scaled: Array
) -> tuple[Array, HiddenError, Array, Array]:
    squares = sample.weights * np.square(correction).sum(axis=1)
    by_subdomain = np.bincount(fit.partition.label(sample.points), squares, fit.partition.count)
    values = in_users_units(fit.problem, sample.points, scaled)
    values = np.where(np.isfinite(values), values, np.nanmean(values, axis=0))
    if fit.problem.domain.map.far_ends and any(fit.problem.singular_part):
        # A field that grows without bound would make any error look small.
        most = 10 * np.median(np.abs(fit.values(fit.problem.domain.spread(10))), axis=0)
        most = np.maximum(np.nan_to_num(most), 10 * fit.problem.scales.sizes)
        values = np.where(
            list(map(bool, fit.problem.singular_part)), values.clip(-most, most), values
        )
    spread = sample.norms(values - sample.weights @ values)
    return np.sqrt(by_subdomain), loss_and_hidden_error(fit)[1], sample.norms(values), spread
