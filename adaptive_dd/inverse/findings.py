"""What a finished fit says, as JSON: values with their errors, the noise, and the warnings."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from adaptive_dd.arrays import Array, rms
from adaptive_dd.bounds.scores import finite
from adaptive_dd.fits.fit import Fit
from adaptive_dd.inverse import prior
from adaptive_dd.inverse.completion import StandIn
from adaptive_dd.inverse.fitting import MOVE, Fitter
from adaptive_dd.inverse.functions import function_values, places_of
from adaptive_dd.inverse.identifiability import undetermined
from adaptive_dd.inverse.misfit import misfit_warnings
from adaptive_dd.inverse.parameters import Block, grid
from adaptive_dd.inverse.sensors import sensor_faults
from adaptive_dd.outputs.values import output_values

Json = dict[str, Any]

CONFIDENCE = 0.95
CONVERGED = 0.5
"""A fit has converged if its next step is under this many standard errors, or under `_TINY`."""

SOLVER_SAFETY = 2.0
"""The solver's error counts as this many times the shift between two degrees of features."""

_TINY, _COARSE = 1e-6, 1e-3
_EXACT_AXES, _DRAWS, _NUDGE = 20, 12, 1e-3
_BAND_POINTS = {1: 41, 2: 11, 3: 5}
_PRESSING = 3.0
"""A constant presses on its range if the data would take it so many standard errors beyond."""


class Findings:
    """`vector` and `readings` are the fit's, after a last step on the closer solve."""

    def __init__(self, fitter: Fitter) -> None:
        self._fitter, self._fit, self._model = fitter, fitter.linearised, fitter.model
        fit, now, parameters = self._fit, fitter.response, fitter.model.parameters
        step = fit.step()
        self.converged = fit.gain(step) < CONVERGED**2 or fit.length(step) < _TINY
        self.change = fitter.check.readings - now.readings if fitter.check else 0 * now.readings
        shift = fit.shift(self.change)[0]
        self._shift = SOLVER_SAFETY * shift
        last = step + shift if self.converged and fit.length(step + shift) < 0.05 else 0 * step
        self.vector = np.clip(now.vector + last, *parameters.bounds)
        self.readings = now.readings + self.change + now.slopes @ (self.vector - now.vector)
        self._faults = sensor_faults(fit, self._model.observed - self.readings)
        self._freedom = fit.leftovers(step)[1]
        self._estimated = self._model.unstated
        freedom = max(self._freedom[self._estimated].min(initial=1e9), 1)
        self.quantile = float(stdtrit(freedom, (1 + CONFIDENCE) / 2))

    @cached_property
    def root(self) -> Array:
        """A matrix S such that S S^T is the covariance.

        It counts in the solver's error, the doubt about the smoothing, and faulty sensors.
        """
        fit, rough = self._fit, self._fit.roughest()
        pulls = [fit.shift(fault.errors)[0] for fault in self._faults]
        return np.column_stack([rough.root, rough.step() - fit.step(), self._shift, *pulls])

    def _interval(self, block: Block, middle: Array, error: Array) -> Array:
        reach = self.quantile * error * np.array([[-1], [1]])
        if block.link.kind in ("exp", "tanh"):
            ends = np.sort(block.link.value(middle + np.clip(reach, -30, 30)), axis=0)
        else:
            ends = block.link.value(middle) + block.link.slope(middle) * reach
        return np.clip(ends, block.unknown.lower, block.unknown.upper)

    def _constant(self, block: Block, own: slice) -> Json:
        middle, error = self.vector[own], np.linalg.norm(self.root[own], axis=1)
        slope = abs(block.link.slope(middle[0]))
        value = np.clip(block.link.value(middle[0]), block.unknown.lower, block.unknown.upper)
        return {
            "value": float(value),
            "standard_error": float(slope * error[0]),
            "interval": self._interval(block, middle, error)[:, 0].tolist(),
            "solver_error": float(slope * abs(self._shift[own.start])),
        }

    def _function(self, block: Block, own: slice, smoothing: Array) -> Json:
        def at(arguments: Array) -> tuple[Array, Array, Array]:
            basis = block.basis(arguments)
            middle, error = basis @ self.vector[own], np.linalg.norm(basis @ self.root[own], axis=1)
            return middle, error, np.abs(block.link.slope(middle)) * error

        names, count = block.unknown.of, _BAND_POINTS.get(len(block.axes), 3)
        problem = self._model.parameters.problem
        ranges = dict(zip(problem.fields, self._fitter.ranges_of_fields(), strict=False))
        ends = (ranges.get(name, axis[:2]) for name, axis in zip(names, block.axes, strict=True))
        positions = [np.linspace(lower, upper, count) for lower, upper in ends]
        middle, error, errors = at(grid(positions))
        points = places_of(problem, block.unknown)
        fields, symbols = self._fitter.response.fit.values(points), block.unknown.symbol.args
        used = np.array([function_values(problem, each, points, fields) for each in symbols])
        parts = (block.link.value(middle), errors, *self._interval(block, middle, error))
        shaped = (part.reshape([count] * len(names)).tolist() for part in parts)
        halves = [(axis.upper - axis.lower) / 2 for axis in block.axes]
        return {
            "value": None,
            "standard_error": rms(at(used[:, np.isfinite(used).all(axis=0)])[2]),
            "of": list(names),
            "band": {
                "at": {name: each.tolist() for name, each in zip(names, positions, strict=True)},
                **dict(zip(("value", "standard_error", "lower", "upper"), shaped, strict=True)),
            },
            "smoothing": {
                "lengths": dict(zip(names, (smoothing[2:] * halves).tolist(), strict=True)),
                "amplitude": float(smoothing[0] * np.abs(block.link.slope(middle)).mean()),
                "rough_share": float(smoothing[1] / (1 + smoothing[1])),
                "nodes": [axis.nodes for axis in block.axes],
            },
        }

    def propagated(self) -> tuple[dict[str, float], float | None]:
        """Return the standard errors that the unknowns give: to each output, and to the solution
        against its norm.

        They are summed over the covariance's longest axes, and sampled over the rest.
        """
        fitter, now, parameters = self._fitter, self._fitter.response, self._model.parameters
        points, count = parameters.problem.domain.spread(10), len(parameters.problem.outputs)
        axes, lengths, _ = np.linalg.svd(self.root, full_matrices=False)
        axes *= lengths
        if len(lengths) > _EXACT_AXES + _DRAWS:
            signs = np.random.default_rng(0).choice([-1, 1], (len(lengths) - _EXACT_AXES, _DRAWS))
            axes = np.hstack([axes[:, :_EXACT_AXES], axes[:, _EXACT_AXES:] @ signs / _DRAWS**0.5])

        def figures(fit: Fit) -> Array:
            numbers = list(output_values(fit.problem, fit, rough=True).values())
            return np.r_[numbers, np.nan_to_num(fit.values(points)).ravel()]

        base = figures(now.fit)
        squares = np.zeros(len(base))
        for axis in axes.T:
            share = (MOVE if parameters.moving else _NUDGE) / np.abs(axis).max()
            if parameters.moving:
                moved = fitter.solved(now.vector + share * axis, slopes=False).fit
            else:
                moved = now.fit_after(share * axis)
            squares += np.square((figures(moved) - base) / share)
        pairs = zip(parameters.problem.outputs, np.sqrt(squares[:count]).tolist(), strict=True)
        relative = finite(squares[count:].sum() ** 0.5 / (np.linalg.norm(base[count:]) + 1e-300))
        return {output.name: error for output, error in pairs if np.isfinite(error)}, relative

    def unknowns(self, stand_ins: bool) -> Json:
        parameters, found = self._model.parameters, {}
        smoothing = prior.by_block(parameters, self._fit.smoothing)
        for (block, own), each in zip(parameters.each(), smoothing, strict=True):
            unknown = block.unknown
            if isinstance(unknown, StandIn) == stand_ins:
                entry = (
                    self._function(block, own, each) if block.axes else self._constant(block, own)
                )
                found[unknown.name] = entry
                entry |= {"stands_for": unknown.text} if isinstance(unknown, StandIn) else {}
        return found

    def correlations(self) -> Json:
        parameters = self._model.parameters
        blocks = [block for block in parameters.blocks if not block.axes]
        rows = self.root[parameters.constants]
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        rows *= np.sign([block.link.scale for block in blocks])[:, None]
        names, matrix = [block.unknown.name for block in blocks], np.clip(rows @ rows.T, -1, 1)
        return {
            name: dict(zip(names, row, strict=True))
            for name, row in zip(names, matrix.tolist(), strict=True)
        }

    def fields(self) -> Json:
        model, misfits = self._model, self._model.observed - self.readings
        return {
            model.problem.fields[field]: {
                "count": int(model.observations.counts[field]),
                "noise": float(self._fit.noise[field]),
                "noise_is_estimated": field in self._estimated,
                "misfit": rms(misfits[model.groups == field]),
                "degrees_of_freedom": float(self._freedom[field]),
            }
            for field in np.unique(model.fields).tolist()
        }

    def warnings(self) -> Iterator[str]:
        """Yield the reasons not to trust the unknowns, the likeliest cause first."""
        fit, fields = self._fit, self._model.problem.fields
        if not self.converged and self._fitter.meter.used >= 1:
            yield (
                "the fit of the unknowns had not converged when its budget ended, so their values "
                "and intervals are provisional; give it more time, or closer guesses"
            )
            return
        shift, distance = fit.shift(self.change)
        if fit.length(shift) > _COARSE and distance > 1:
            yield (
                "the solver's error outweighs the noise: a closer solve moves the unknowns by "
                f"{distance:.2g} standard errors. That is counted in, but only roughly; give the "
                "fit more time"
            )
        yield from undetermined(self._fitter, fit)
        yield from self._pressing()
        yield from misfit_warnings(fit)
        yield from (fault.warning for fault in self._faults[:1])
        for field in self._estimated[self._freedom[self._estimated] < 0.9].tolist():
            yield (
                f"there are too few observations of {fields[field]} to estimate their noise as "
                "well as the unknowns; give `noise` under [observations]"
            )
        if not self.converged:
            yield (
                "the fit of the unknowns stalled short of a minimum, so their values and intervals "
                "are provisional; try closer guesses, or give each a `range`"
            )
        if self._fitter.check is None:
            yield "the solver's error in the unknowns could not be measured: a closer solve failed"

    def _pressing(self) -> Iterator[str]:
        fit, parameters = self._fit, self._model.parameters
        wanted = fit.response.vector + fit.step(bounded=False)
        beyond = np.abs(wanted - np.clip(wanted, *parameters.bounds))
        for block, own in parameters.each():
            k = own.start
            at_end = np.isclose(self.vector[k], parameters.bounds[:, k], atol=1e-6).any()
            if at_end and beyond[k] > _PRESSING * np.linalg.norm(fit.root[k]):
                yield (
                    f"{block.unknown.name} rests at {block.link.value(self.vector[k]):.4g}, an end "
                    "of its range, and the observations ask for a value beyond it; widen the range"
                )
