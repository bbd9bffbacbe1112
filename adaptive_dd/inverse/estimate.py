"""The result of fitting a problem's unknowns, and how it is stored beside the weights."""

import json
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.fits.fit import Fit
from adaptive_dd.inverse.findings import CONFIDENCE, Findings, Json
from adaptive_dd.inverse.fitting import Fitter, Position
from adaptive_dd.inverse.parameters import Axis, Parameters
from adaptive_dd.planning.budget import Budget, Meter, standard_work
from adaptive_dd.planning.plan import MOST_FIT_TRIALS
from adaptive_dd.problem.model import Problem
from adaptive_dd.readers.grids import read_npz, write_npz

FORMAT = 1
KEY = "unknowns"
"""The array of `weights.npz` that holds the estimate which those weights were trained for."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """`unknowns` and `inference` are the JSON of those names, without what a reference adds.

    `outputs` holds the standard errors that they give the outputs, and a 95% interval reaches
    `quantile` standard errors to either side. `readings` holds the solution at the observations,
    and `solver_error` how far two solves differ there, in units of the noise. The fit is
    `finished` unless the clock ended it.
    """

    position: Position
    unknowns: Json
    inference: Json
    outputs: dict[str, float]
    quantile: float
    warnings: list[str]
    readings: Array
    solver_error: float
    work: float
    finished: bool

    @cached_property
    def problem(self) -> "FittedProblem":
        problem = self.position.parameters.at(self.position.vector)
        parts = {each.name: getattr(problem, each.name) for each in fields(problem)}
        return FittedProblem(**parts, estimate=self)

    def to_bytes(self) -> bytes:
        position, blocks = self.position, self.position.parameters.blocks
        stored = {each.name: getattr(self, each.name) for each in fields(self)} | {
            "format": FORMAT,
            "position": [position.vector, position.smoothing, position.noise],
            "tolerance": position.tolerance,
            "axes": {block.unknown.name: block.axes for block in blocks},
        }
        return json.dumps(stored, default=np.ndarray.tolist).encode()

    @classmethod
    def from_bytes(cls, content: bytes, problem: Problem) -> "Estimate":
        try:
            stored = json.loads(content)
            if (version := stored.pop("format")) > FORMAT:
                raise InputError(f"its unknowns have format {version}; upgrade adaptive-dd")
            axes = {n: [Axis(*axis) for axis in own] for n, own in stored.pop("axes").items()}
            parameters = Parameters.of(problem, list(axes.values()))
            vector, smoothing, noise = map(np.array, stored.pop("position"))
            shapes = [(b.unknown.name, len(b.unknown.of)) for b in parameters.blocks]
            if shapes != [(name, len(own)) for name, own in axes.items()] or (
                (len(vector), len(noise)) != (len(parameters.guess), len(problem.fields) + 1)
            ):
                raise ValueError("they are those of another problem")
            position = Position(parameters, vector, smoothing, noise, stored.pop("tolerance"))
            return cls(position, **stored | {"readings": np.array(stored["readings"])})
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"its fitted unknowns cannot be read ({error})") from None


@dataclass(frozen=True, eq=False, repr=False)
class FittedProblem(Problem):
    """A well-posed problem whose unknowns stand at the values of `estimate`."""

    estimate: Estimate | None = None


def estimate_of(problem: Problem) -> Estimate | None:
    return problem.estimate if isinstance(problem, FittedProblem) else None


def weights_of(fit: Fit) -> bytes:
    """Return the content of `weights.npz`: the checkpoint, and the estimate if there is one."""
    content, estimate = fit.checkpoint.to_bytes(), estimate_of(fit.problem)
    if estimate is None:
        return content
    return write_npz(read_npz(content) | {KEY: np.frombuffer(estimate.to_bytes(), np.uint8)})


def stored_estimate(weights: bytes, problem: Problem) -> Estimate:
    arrays = read_npz(weights)
    if KEY not in arrays:
        raise InputError("it holds no fitted unknowns, and the problem has observations")
    return Estimate.from_bytes(arrays[KEY].tobytes(), problem)


def estimated(
    problem: Problem,
    seconds: float = np.inf,
    start: Estimate | None = None,
    observe: Callable[[str], None] = lambda line: None,
    memory: float = np.inf,
) -> Estimate:
    """Fit the unknowns of a problem without a reference, going on from `start` if it is given."""
    spent, most = start.work if start else 0.0, MOST_FIT_TRIALS * standard_work(problem)
    meter = Meter(Budget(max(most - spent, most / 10), seconds, memory=memory))
    fitter = Fitter(
        start.position if start else Position.first(Parameters.of(problem)), meter, observe
    )
    fitter.run()
    finished = meter.seconds < seconds / 2 or (meter.seconds < seconds and fitter.is_accurate)
    findings = Findings(fitter)
    observed, position = len(fitter.model.rows), fitter.position
    outputs, of_solution = findings.propagated()
    inference = {
        "converged": bool(findings.converged),
        "confidence": CONFIDENCE,
        "solution_error": of_solution,
        "fields": findings.fields(),
        "correlations": findings.correlations(),
        "stand_ins": findings.unknowns(stand_ins=True),
    }
    return Estimate(
        replace(position, vector=findings.vector),
        findings.unknowns(stand_ins=False),
        inference,
        outputs,
        findings.quantile,
        list(findings.warnings()),
        findings.readings[:observed],
        float(np.linalg.norm(findings.change / position.noise[fitter.model.groups])),
        spent + meter.work,
        bool(finished),
    )
