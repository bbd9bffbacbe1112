"""What the instruments would read for given parameters, and how that changes with each of them.

The equation is solved anew for every vector, so it holds as a constraint and has no weight. On a
fixed tiling the readings are smooth in the parameters. Their slopes come from the linearised
equation, with the factors that the solve has just left: one more right-hand side for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.lookups import Lookup, variable_constant
from adaptive_dd.expressions.symbols import coordinate
from adaptive_dd.fits.fit import Fit
from adaptive_dd.inverse.completion import continuity_at_rims
from adaptive_dd.inverse.parameters import Parameters
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.planning.budget import Meter
from adaptive_dd.planning.pacing import Pacer
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.unknowns import Substitution
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.adaptivity.roots import pinned_tiling, with_data_cuts
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.fits import as_fit, features_of, usual_degree
from adaptive_dd.tiles.solving.fixed import Discretisation
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import Window, WindowSolver

UNSOLVABLE = (Diverged, InputError, MemoryError, np.linalg.LinAlgError)
"""What a solve may raise at parameters for which the problem makes no sense."""

SPREAD_SLACK, POINT_SLACK = 5e-4, 1e-7
"""A constraint counts as a measurement with this noise, against what a parameter does to it.

One that holds along a line or a surface needs more room, as a polynomial must follow it there.
"""

_STEP = 1e-6
"""The change of a parameter from which the residuals' slopes are taken."""

_FORCING, _NEAR_ENOUGH = 1e-12, 1e-4
_CONSTRAINT_POINTS, _PROJECTIONS = 96, 8


def _constant(name: str, value: Array) -> sp.Expr:
    return variable_constant(name, value, coordinate(0))


class Model:
    """A problem whose formulas read the present `vector`, so that they are compiled only once.

    Its readings are the observations, field after field, and then the constraints on the unknowns.
    `groups` gives each reading's field, or the number of fields for a constraint. The noise of
    the fields in `unstated` is to be estimated.
    """

    def __init__(self, parameters: Parameters, vector: Array, meter: Meter) -> None:
        self.parameters, self.vector, self.meter = parameters, vector.copy(), meter
        given, fields = parameters.problem, len(parameters.problem.fields)
        functions = {
            block.unknown.name: block.function(self.vector[own].view)
            for block, own in parameters.each()
            if block.axes
        }
        self._with_functions = Substitution(given.unknowns, functions)
        self._constants = {
            block.unknown.symbol: block.link.value(
                _constant(block.unknown.name, self.vector[own]), sp
            )
            for block, own in parameters.each()
            if not block.axes
        }
        self.problem = replace(given, **vars(given.symbolic.mapped(self._live)))
        assert given.observations is not None
        self.observations = given.observations
        self.fields, self.rows = np.nonzero(np.isfinite(given.observations.values.T))
        self.unstated = np.intersect1d(
            np.flatnonzero(np.isnan(self.observations.noise)), self.fields
        )
        self._constraints = self._weighed_constraints()
        count = sum(len(points) for _, points, _, _ in self._constraints)
        self.groups = np.r_[self.fields, np.full(count, fields)]
        self.observed = np.r_[given.observations.values[self.rows, self.fields], np.zeros(count)]

    def _live(self, expression: sp.Expr) -> sp.Expr:
        def is_at_numbers(node: sp.Expr) -> bool:  # SymPy would evaluate k(300) once and for all.
            return isinstance(node, Lookup) and all(each.is_Number for each in node.args)

        def held(node: Lookup) -> sp.Expr:
            return node.func(*(_constant("at", np.array([float(x)])) for x in node.args))

        expression = self._with_functions(expression.replace(is_at_numbers, held))
        return expression.xreplace(self._constants)

    def _weighed_constraints(self) -> list[tuple[sp.Expr, Array, Array, float]]:
        """Return each constraint, its points and normals in the user's units, and its noise."""
        given, domain = self.parameters.problem, self.parameters.problem.domain
        placed = [(rest, points, 0 * points) for rest, points in continuity_at_rims(given)]
        for each in given.constraints:
            nowhere = np.zeros((2, 1, domain.dimension))
            points, normals = each.sample(_CONSTRAINT_POINTS) if each.surfaces else nowhere
            placed.append((each.residual, points, domain.normals_to_user(normals)))
        weighed = []
        for residual, points, normals in placed:
            form, where = compiled(self._live(residual)), domain.to_user(points)
            before, noise = form.at([where], normals).values(), 1e-300
            for own in self.parameters.slices:
                kept = self.vector[own].copy()
                self.vector[own] += _STEP
                response = np.abs(form.at([where], normals).values() - before).max() / _STEP
                self.vector[own] = kept
                noise += response * (SPREAD_SLACK if len(points) > 2 else POINT_SLACK)
            weighed.append((form.expression, where, normals, noise))
        return weighed

    def direct_readings(self) -> Array:
        """Return what does not come from the tiles: singular parts, and the constraints."""
        singular = np.zeros(len(self.rows))
        for field, part in enumerate(self.problem.singular_part):
            if part != 0:
                points = self.observations.points[self.rows[self.fields == field]]
                singular[self.fields == field] = evaluate(part, self.problem.domain.to_user(points))
        constraints = (
            compiled(expression).at([points], normals).values() / noise
            for expression, points, normals, noise in self._constraints
        )
        return np.concatenate([singular, *constraints])

    def direct_slopes(self, count: int) -> Array:
        """Return their slopes along the first `count` parameters, shape (count, n)."""
        readings = self.direct_readings()
        slopes = np.zeros((count, len(readings)))
        for k, kept in enumerate(self.vector[:count].tolist()):
            self.vector[k] = kept + _STEP
            slopes[k] = (self.direct_readings() - readings) / _STEP
            self.vector[k] = kept
        return slopes

    def meeting_constraints(self, factor: Array) -> Array:
        """Return the vector nearest to the present one, under the prior `factor`, that meets them.

        A guess that jumps where a stand-in meets a condition would need needlessly fine tiles.
        """
        first, size = len(self.rows), len(self.vector)
        for _ in range(_PROJECTIONS if self._constraints else 0):
            slopes = self.direct_slopes(size)[:, first:].T @ factor
            right = np.r_[-self.direct_readings()[first:], np.zeros(size)]
            step = factor @ np.linalg.lstsq(np.vstack([slopes, np.eye(size)]), right, None)[0]
            self.vector += step / max(np.abs(step).max(), 1)
            self.vector[:] = np.clip(self.vector, *self.parameters.bounds)
            if np.abs(step).max() < 1e-3:
                break
        return self.vector.copy()

    def adapted(self, vector: Array, tolerance: float, meter: Meter) -> "FixedTiling":
        """Return a tiling that is refined for these parameters, as far as `meter` allows."""
        problem = self.parameters.at(vector)
        degree = usual_degree(problem)
        solver = WindowSolver(problem, features_of(problem, degree), meter)
        with np.errstate(all="ignore"):
            marched = adapt(
                solver, with_data_cuts(pinned_tiling(problem)), Goal(tolerance), Pacer(meter)
            )
        return FixedTiling(self, marched.on_tiles, degree, max(marched.worst, tolerance))


@dataclass(frozen=True, eq=False)
class Response:
    """The `readings` (n,) at `vector`, and their `slopes` (n, parameters) if those were asked for.

    `tangents` holds the slopes of each window's coefficients, and `worst` the worst tile's score.
    """

    tiling: "FixedTiling"
    vector: Array
    readings: Array
    slopes: Array
    windows: Sequence[Window]
    tangents: Sequence[Array]
    worst: float

    @cached_property
    def misfits(self) -> Array:
        return self.tiling.model.observed - self.readings

    @cached_property
    def on_tiles(self) -> TileSolution:
        return TileSolution.joined([window.on_tiles for window in self.windows])

    @cached_property
    def fit(self) -> Fit:
        return as_fit(self.tiling.model.parameters.at(self.vector), self.on_tiles)

    def fit_after(self, step: Array) -> Fit:
        """Return the solution after a small step of the parameters, to first order."""
        parts = []
        for window, tangent in zip(self.windows, self.tangents, strict=True):
            moved = window.coefficients + np.tensordot(step, tangent, 1)
            parts.append(
                replace(window, solved=replace(window.solved, coefficients=moved)).on_tiles
            )
        return as_fit(
            self.tiling.model.parameters.at(self.vector + step), TileSolution.joined(parts)
        )


class FixedTiling:
    """Solves a model again and again on the tiles of a solution, whose worst score was `worst`."""

    def __init__(self, model: Model, on_tiles: TileSolution, degree: int, worst: float) -> None:
        self.model, self.degree, self.worst, self.count = model, degree, worst, len(on_tiles.tiles)
        problem: Problem = model.problem
        features, tiles = features_of(problem, degree), on_tiles.tiles
        tiling = Tiling.of(problem, tiles)
        self._solver = WindowSolver(problem, features, model.meter, guide=on_tiles)
        self._discretisation = Discretisation(self._solver, tiling, is_reused=True)
        self._observed_in = dict(rows_by_label(tiling.partition.label(model.observations.points)))

    def solve(self, vector: Array, near: Response | None = None, slopes: bool = True) -> Response:
        """Solve at `vector`, starting from a response on this tiling if one is `near`."""
        model, count = self.model, len(vector) * slopes
        model.vector[:] = vector
        solved = self._discretisation.windows(near.windows if near and near.tiling is self else ())
        scaled = np.zeros((1 + count, *model.observations.values.shape))
        windows, tangents, worst = list[Window](), list[Array](), 0.0
        with np.errstate(all="ignore"):
            for stage, window in zip(self._discretisation.stages, solved, strict=True):
                if not window.solved.converged:
                    raise Diverged("Newton's method did not converge")
                windows.append(window)
                tangents.append(
                    self._tangents(window, tangents[-1] if stage.follows else None, count)
                )
                worst = max(worst, float(window.scores.max()))
                both = np.r_[window.coefficients[None], tangents[-1]]
                self._read(stage.subdomains, window.system, both, scaled)
            readings = self._readings(scaled)
        if not np.isfinite(readings).all():
            raise Diverged("the solution is not finite at some observation")
        return Response(self, vector, readings[0], readings[1:].T, windows, tangents, worst)

    def _tangents(self, window: Window, before: Array | None, count: int) -> Array:
        """Return the coefficients' slopes, shape (count, tiles, fields, width)."""
        system, coefficients, vector = window.system, window.solved.coefficients, self.model.vector
        tangents = np.zeros((count, *window.coefficients.shape))
        if not count:
            return tangents
        if not system.problem.linear:
            system.linearise(coefficients, reweigh=False)
        residuals, moved = system.values(coefficients), coefficients.copy()
        for k, kept in enumerate(vector.tolist()):
            vector[k] = kept + _STEP
            system.place()
            if before is not None:
                moved[system.free :] = coefficients[system.free :] + _STEP * before[k]
            change = system.values(moved) - residuals
            vector[k] = kept
            if (size := np.abs(change).max()) > 1e-14:
                found = self._solver.newton.step(system, change / size, _FORCING)
                if not (found.converged or found.loss < _NEAR_ENOUGH):
                    raise Diverged("the solution's slopes could not be solved for")
                tangents[k] = found.step * size / _STEP
        return tangents

    def _read(self, stage: Array, system: System, coefficients: Array, scaled: Array) -> None:
        """Enter the scaled fields and their slopes at the observations in one window."""
        points, value = self.model.observations.points, [(0,) * system.problem.dimension]
        for k, tile in enumerate(stage.tolist()):
            if (rows := self._observed_in.get(tile)) is not None:
                own = (points[rows] - system.center[k]) / system.half[k]
                table = system.tables.table(system.bases[k], own, value)[:, 0]
                scaled[:, rows] = table @ coefficients[:, k].swapaxes(1, 2)

    def _readings(self, scaled: Array) -> Array:
        """Return the readings and then their slopes along each parameter, shape (1 + count, n)."""
        model, scales = self.model, self.model.problem.scales
        readings = np.vstack([model.direct_readings(), model.direct_slopes(len(scaled) - 1)])
        readings[:, : len(model.rows)] += (scaled * scales.sizes)[:, model.rows, model.fields]
        readings[0, : len(model.rows)] += scales.offsets[model.fields]
        return readings
