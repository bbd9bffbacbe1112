"""Find the parameters that explain the observations best, by Gauss-Newton steps in a trust region.

Between descents, whatever the fit rests on is revised: the smoothing, the functions' nodes, and the
tiling, which is refined until the solver's error is small beside the noise. The fit has its own
tiling, so its result does not depend on the partition that a trial goes on to train.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from adaptive_dd.arrays import Array, rms, sobol
from adaptive_dd.inverse import prior
from adaptive_dd.inverse.forward import UNSOLVABLE, FixedTiling, Model, Response
from adaptive_dd.inverse.linearised import Linearised
from adaptive_dd.inverse.misfit import misfit_warnings
from adaptive_dd.inverse.parameters import Axis, Parameters
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.planning.budget import Budget, Meter, standard_work
from adaptive_dd.planning.plan import FIT_TILING_SHARE
from adaptive_dd.tiles.adaptivity.refinement import finest_tolerance

SETTLED = 1e-3
"""A descent ends when its next step is under the root of this, in standard errors."""

ACCURATE = 0.1
"""The solver's error may be this share of a standard error, and of the noise."""

ROUNDING = 1e-9
"""No step or shift of the parameters below this is pursued, however exact the data."""

FIRST_TOLERANCES = {1: 1e-5, 2: 3e-4}
"""The tiles' first tolerance, by dimension. Beyond these it is `_COARSEST`."""

MOST_NODES = {1: 65, 2: 400, 3: 512}
"""The most parameters of a function, by its number of arguments."""

_COARSEST, _STALE, _ROUGH = 1e-2, 20.0, 3e-3
_MOST_STEPS, _MOST_ROUNDS, _MOST_REJECTIONS = 60, 14, 6
_HORIZONS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
_LOG2_STARTS, _DESCENTS, _REACH = 5, 3, 2.5
"""A poor fit tries so many other starts, and descends from the best. They lie within e^_REACH."""

MOVE = 0.01
"""The step of a constant that moves a cut, whose slopes take whole solves on either side."""

_NODES_PER_LENGTH, _RANGE_MARGIN = 5.0, 0.1


@dataclass(frozen=True, eq=False)
class Position:
    """All that a fit goes on from. `noise` is that of each field, and 1 for the constraints."""

    parameters: Parameters
    vector: Array
    smoothing: Array
    noise: Array
    tolerance: float

    @classmethod
    def first(cls, parameters: Parameters) -> "Position":
        problem = parameters.problem
        assert problem.observations is not None
        given = problem.observations.noise
        noise = np.r_[np.where(np.isnan(given), 0.05 * problem.scales.sizes, given), 1.0]
        tolerance = FIRST_TOLERANCES.get(problem.dimension, _COARSEST)
        return cls(
            parameters, parameters.guess, prior.first_smoothing(parameters), noise, tolerance
        )


def _over(axis: Axis, low: float, high: float) -> Axis:
    """Return an axis that holds a field's range, and not much more."""
    margin = _RANGE_MARGIN * (high - low)
    holds = axis.lower <= low and high <= axis.upper
    if not margin or (holds and axis.upper - axis.lower < 1.6 * (high - low)):
        return axis
    return Axis(low - margin, high + margin, axis.nodes)


class Fitter:
    """Holds the best `response` so far. `check` is the same solve with more features, if made."""

    def __init__(self, start: Position, meter: Meter, observe: Callable[[str], None]) -> None:
        self.meter, self._observe = meter, observe
        self._smoothing, self._noise = start.smoothing, start.noise
        self._tolerance = start.tolerance
        self.model = Model(start.parameters, start.vector, meter)
        self._all = np.ones(len(self.model.groups), bool)
        widths = np.ones(len(start.vector))
        factor = prior.prior_factor(start.parameters, start.smoothing, widths)
        try:
            self.response = self.solved(self.model.meeting_constraints(factor))
        except (Diverged, np.linalg.LinAlgError) as error:
            raise Diverged(
                f"the problem could not be solved at the guesses of its unknowns ({error}); "
                "try other guesses"
            ) from None
        self.check: Response | None = None
        self.is_accurate = False

    @property
    def position(self) -> Position:
        vector, parameters = self.response.vector, self.model.parameters
        return Position(parameters, vector, self._smoothing, self._noise, self._tolerance)

    @property
    def linearised(self) -> Linearised:
        return Linearised(self.response, self._noise, self._smoothing, self._all)

    def _has_time(self) -> bool:
        return self.meter.used < 1

    def solved(
        self,
        vector: Array,
        near: Response | None = None,
        slopes: bool = True,
        share: float = FIT_TILING_SHARE,
    ) -> Response:
        """Solve on the tiling of `near` while that suits the solution, and else on a new one."""
        moving = self.model.parameters.moving
        if near and not moving:
            try:
                response = near.tiling.solve(vector, near, slopes)
                if response.worst < self._allowed_score(response) or not self._has_time():
                    return response
            except Diverged:
                pass
        allowed = self.meter.left * (share / (1 + len(vector) / 30))
        least = standard_work(self.model.problem) / 20
        part = Meter(
            replace(allowed, work=max(allowed.work, least), seconds=max(allowed.seconds, 0.2)),
            self.meter,
        )
        response = self.model.adapted(vector, self._tolerance, part).solve(vector, None, slopes)
        for k in moving if slopes else ():
            step = MOVE * (np.arange(len(vector)) == k)
            ahead, behind = (self.solved(vector + s, None, False).readings for s in (step, -step))
            response.slopes[:, k] = (ahead - behind) / (2 * MOVE)
        return response

    def _allowed_score(self, response: Response) -> float:
        """Far from the data, a rough solution is enough to show the way."""
        fields, sizes = self.model.fields, self.model.problem.scales.sizes
        misfit = min(rms(response.misfits[: len(fields)] / sizes[fields]), 1.0)
        return max(_STALE * response.tiling.worst, _ROUGH * misfit**2)

    def run(self) -> None:
        """Descend and revise until nothing is left to improve, or the budget ends."""
        searched, last_change = False, inf
        for _ in range(_MOST_ROUNDS if len(self.response.vector) else 1):
            self._descend(roughly=bool(len(self._smoothing)))
            if not self._has_time():
                break
            if self._revise_functions():
                continue
            self._descend()
            error = self._solver_error()
            change = rms(self.check.readings - self.response.readings) if self.check else inf
            self.is_accurate = error < ACCURATE
            # A misfit is the solver's own until that is much the smaller.
            is_clear = self.is_accurate or change < ACCURATE / 2 * rms(self.response.misfits)
            if is_clear and not searched and any(misfit_warnings(self.linearised)):
                searched = True
                if self._start_elsewhere():
                    continue
            if self.is_accurate or change > last_change / 1.5 or not self._tighten(error):
                break
            last_change = change
        if self.check is None or self.check.vector is not self.response.vector:
            self._solver_error()

    def _descend(self, used: Array | None = None, roughly: bool = False) -> None:
        radius, rejections = 1.0, 0
        for _ in range(_MOST_STEPS):
            # With functions, the noise is chosen along with their smoothing.
            if used is None and not (roughly and len(self._smoothing)):
                self._estimate_noise()
            now = self.response
            fit = Linearised(now, self._noise, self._smoothing, self._all if used is None else used)
            step, cost = fit.step(), fit.cost(now)
            enough = max(SETTLED, cost * (0.002 if used is None else 0.01)) if roughly else SETTLED
            if fit.gain(step) < enough or fit.length(step) < ROUNDING or not self._has_time():
                return
            self._observe(
                f"fitting the unknowns on {now.tiling.count:,} tile(s): {self._figures()}"
            )
            step = fit.step_within(radius)
            try:
                tried = self.solved(np.clip(now.vector + step, *fit.parameters.bounds), now)
                ratio = (cost - fit.cost(tried)) / max(fit.gain(step), 1e-300)
            except UNSOLVABLE:
                ratio = -inf
            if ratio > 0:
                self.response, rejections = tried, 0
            elif (rejections := rejections + 1) >= (_MOST_REJECTIONS if fit.gain(step) > 1 else 2):
                return
            if ratio < 0.25:
                radius = fit.length(step) / 3
            elif ratio > 0.6:
                radius = max(radius, min(2 * fit.length(step), 1e3 if len(self._smoothing) else 2))

    def _figures(self) -> str:
        vector, observed = self.response.vector, len(self.model.rows)
        constants = [
            f"{block.unknown.name} = {block.link.value(vector[own.start]):.5g}"
            for block, own in self.model.parameters.each()
            if not block.axes
        ]
        return ", ".join([*constants[:4], f"misfit {rms(self.response.misfits[:observed]):.3g}"])

    def _estimate_noise(self) -> None:
        """Where the file gives none, take the misfit per degree of freedom."""
        unknown, sizes = self.model.unstated, self.model.problem.scales.sizes
        for _ in range(2 if len(unknown) else 0):
            squares, freedom = self.linearised.leftovers(0 * self.response.vector)
            self._noise = self._noise.copy()
            estimates = np.sqrt(squares / np.maximum(freedom, 0.5))[unknown]
            self._noise[unknown] = np.maximum(estimates, 1e-13 * sizes[unknown])

    def _revise_functions(self) -> bool:
        """Choose the smoothing and the nodes anew, and tell whether that changes the fit."""
        if not len(self._smoothing):
            return False
        self._observe("choosing the smoothing of the unknown functions")
        likeliest = self.linearised.likeliest(self.model.unstated, self._has_time)
        self._smoothing, self._noise, gain = likeliest
        old = self.model.parameters
        axes = list(self._better_axes())
        if axes == [block.axes for block in old.blocks] or not self._has_time():
            return gain > 2
        new = replace(
            old, blocks=tuple(replace(b, axes=a) for b, a in zip(old.blocks, axes, strict=True))
        )
        vector, model = old.moved_to(new, self.response.vector), self.model
        self.model = Model(new, vector, self.meter)
        try:
            self.response = self.solved(vector)
        except UNSOLVABLE:
            self.model = model
        return self.model is not model

    def _better_axes(self) -> Iterator[tuple[Axis, ...]]:
        """Yield each block's axes: over the solution's range, and fine enough for its lengths."""
        parameters, problem = self.model.parameters, self.model.problem
        ranges = self.ranges_of_fields()
        smoothing = prior.by_block(parameters, self._smoothing)
        is_poor = any(misfit_warnings(self.linearised))
        for block, own in zip(parameters.blocks, smoothing, strict=True):
            axes, lengths = list(block.axes), own[2:]
            for k in np.argsort([a.nodes * x for a, x in zip(axes, lengths, strict=True)]):
                axis, name = axes[k], block.unknown.of[k]
                if name in problem.fields:
                    axis = _over(axis, *ranges[problem.fields.index(name)])
                # A large rough share shows that the data see detail which the length does not.
                wanted = _NODES_PER_LENGTH * (3 if own[1] > 0.1 else 1) / lengths[k]
                more = axis.nodes * 3 // 2 | 1
                size = np.prod([each.nodes for each in axes]) / axis.nodes * more
                if (is_poor or axis.nodes < wanted) and size <= MOST_NODES.get(len(axes), 0):
                    axis = axis._replace(nodes=more)
                axes[k] = axis
            yield tuple(axes)

    def ranges_of_fields(self) -> list[list[float]]:
        """Return each field's least and greatest value, if a function depends on a field."""
        problem = self.model.problem
        if not any(set(u.of) & set(problem.fields) for u in problem.unknowns):
            return []
        samples = [condition.sample(256)[0] for condition in problem.conditions]
        values = self.response.fit.values(np.vstack([problem.domain.spread(11), *samples]))
        return np.column_stack([np.nanmin(values, axis=0), np.nanmax(values, axis=0)]).tolist()

    def _badness(self, response: Response) -> float:
        """Return -2 log of the likelihood, with any noise that is not given at its likeliest."""
        model, noise = self.model, np.r_[self.model.observations.noise, 1.0]
        squares = np.bincount(model.groups, response.misfits**2, len(noise)) + 1e-300
        counts = np.bincount(model.groups, None, len(noise))
        return float(np.where(np.isnan(noise), counts * np.log(squares), squares / noise**2).sum())

    def _start_elsewhere(self) -> bool:
        """Look for a better minimum of the constants, and tell whether one was found."""
        best, noise, whole = self.response, self._noise, self.meter
        if not len(self.model.parameters.constants):
            return False
        self._observe("the fit is poor; trying other starting values")
        work = 6 * whole.work + 2 * standard_work(self.model.problem)
        first, limit = best, Meter(Budget(min(work, whole.left.work / 2), whole.left.seconds / 2))
        for start, horizons in self._other_starts(first, limit):
            spent, self.response, self._noise = whole.work, start, noise
            for used in horizons:
                self._descend(used, roughly=True)
            self._descend(roughly=True)
            best = min(best, self.response, key=self._badness)
            limit.add(whole.work - spent)
            if limit.used > 1 or not any(misfit_warnings(self.linearised)):
                break
        is_better = self._badness(best) < self._badness(first) - 4
        self.response, self._noise = best if is_better else first, noise
        return is_better

    def _other_starts(self, near: Response, limit: Meter) -> Iterator[tuple[Response, list[Array]]]:
        """Yield starts, each with the growing sets of readings that are fitted first.

        The early part of a record has one minimum where the whole has many, as for a frequency.
        """
        model, parameters = self.model, self.model.parameters
        constants, horizons = parameters.constants, []
        if model.problem.evolution:
            axis, origin = model.problem.evolution
            ages = np.abs(model.observations.points[model.rows, axis] - origin)
            ages = np.r_[ages, np.zeros(len(model.groups) - len(ages))]
            horizons = [ages <= np.quantile(ages[: len(model.rows)], h) for h in _HORIZONS]
            horizons = [used for used in horizons if used.sum() > 2 * len(constants)]

        def at(offset: Array, slopes: bool) -> Response | None:
            vector, spent = near.vector.copy(), self.meter.work
            vector[constants] = parameters.guess[constants] + offset
            try:
                return self.solved(np.clip(vector, *parameters.bounds), near, slopes)
            except UNSOLVABLE:
                return None
            finally:
                limit.add(self.meter.work - spent)

        if horizons and (start := at(np.zeros(len(constants)), True)):
            yield start, horizons
        scanned = []
        for offset in _REACH * sobol(len(constants), _LOG2_STARTS, seed=3):
            if limit.used < 0.7 and (response := at(offset, False)):
                scanned.append((self._badness(response), offset))
        for _, offset in sorted(scanned, key=lambda pair: pair[0])[:_DESCENTS]:
            if start := at(offset, True):
                yield start, horizons[1::2]

    def _solver_error(self) -> float:
        """Solve again with more features. Return the change, in standard errors or in noise."""
        now, dimension = self.response, self.model.problem.dimension
        richer = now.tiling.degree + (2 if dimension < 3 else 1)
        try:
            tiling = FixedTiling(self.model, now.on_tiles, richer, inf)
            self.check = tiling.solve(now.vector, slopes=False)
        except UNSOLVABLE:
            self.check = None
            return inf
        change = self.check.readings - now.readings
        shift, distance = self.linearised.shift(change)
        if np.abs(shift).max(initial=0) < ROUNDING:
            return 0.0
        return max(distance, rms(change / self._noise[self.model.groups]))

    def _tighten(self, error: float) -> bool:
        """Go on to a finer tiling, and tell whether one could be afforded and is better."""
        now, floor = self.response, 10 * finest_tolerance(self.model.problem)
        if self._tolerance <= floor or self.meter.used > 0.7:
            return False
        factor = float(np.clip(ACCURATE / error / 3, 1e-3, 0.2))
        self._tolerance = max(min(self._tolerance, now.worst) * factor, floor)
        try:
            finer = self.solved(now.vector, share=3 * FIT_TILING_SHARE)
        except UNSOLVABLE:
            return False
        if finer.worst < now.worst / 1.5:
            self.response = finer
        return self.response is finer
