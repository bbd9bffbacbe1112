"""A trained solution on its partition: use it, export it, and load it again."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located
from adaptive_dd.export.folder import MARKER, whole_folder
from adaptive_dd.export.formats import ALL_FILES, checked_formats, writer_of
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.positions import unit_points
from adaptive_dd.inverse.estimate import stored_estimate, weights_of
from adaptive_dd.inverse.functions import function_names, function_of
from adaptive_dd.partition.files import from_document, parse_json, to_document
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.data.calendar import Calendar, calendar_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.diagnosis import broken_assumptions
from adaptive_dd.problem.reading.build import build_problem, load_problem, with_settings
from adaptive_dd.problem.reading.source import (
    file_slots,
    parse_document,
    to_toml,
    with_straight_facets,
)
from adaptive_dd.readers.files import read_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PARTITION, WEIGHTS, PROBLEM, RESULT = MARKER, "weights.npz", "problem.toml", "result.json"
CORRECTION, DATA, REPORT = "correction.npz", "problem-data", "report.html"
OUTSIDE = -1
_DIGEST, _MOST_INDENTED = "problem_digest", 64
_SETTINGS = ("reference", "search", "training", "network", "format")
_TOLERANCE = 1e-5
"""Points this far outside, in unit coordinates, count as on the boundary."""


class Solution:
    """Points are arrays (n, d) in the user's units, with columns in the order of `coordinates`."""

    def __init__(self, problem: Problem, corrected: Corrected, summary: Mapping[str, Any]) -> None:
        self._problem, self._corrected, self._summary = problem, corrected, summary
        self._fit = corrected.fit

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self._problem.coordinates

    @property
    def fields(self) -> tuple[str, ...]:
        return self._problem.shown

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of the unknown functions that were fitted, or that conditions determined."""
        return function_names(self._problem)

    @property
    def calendar(self) -> Calendar:
        """What turns the dates in a table into values of the time coordinate."""
        return calendar_of(self._problem.source)

    @property
    def partition(self) -> dict[str, Any]:
        """The content of `partition.json`."""
        document, recipe = (
            to_document(self._fit.problem, self._fit.partition),
            self._fit.checkpoint.recipe,
        )
        return document | ({"recipe": recipe} if recipe else {})

    def to_json(self) -> dict[str, Any]:
        """Return the content of `result.json`; `exported` holds this solution's figures."""
        return dict(self._summary)

    def _unit(self, points: ArrayLike) -> Array:
        try:
            given = np.asarray(points, dtype=float)
        except (TypeError, ValueError):
            raise InputError("points are an array of numbers") from None
        d = len(self.coordinates)
        if given.ndim < 2 and (d == 1 or given.size == d):
            given = given.reshape(-1, d)
        if given.ndim != 2 or given.shape[1] != d:
            raise InputError(f"points need one column for each of {', '.join(self.coordinates)}")
        return unit_points(given, self._problem.domain, self._corrected.values)

    def _inside(self, unit: Array) -> Array:
        inside = np.isfinite(unit.sum(axis=1))
        inside[inside] = self._problem.domain.is_near(unit[inside], _TOLERANCE)
        return inside

    def subdomain_of(self, points: ArrayLike) -> Array:
        """Return each point's subdomain, or -1 outside the domain: shape (n,)."""
        unit = self._unit(points)
        inside, labels = self._inside(unit), np.full(len(unit), OUTSIDE)
        labels[inside] = self._fit.partition.label(unit[inside])
        return labels

    def predict(self, points: ArrayLike, correction: bool = True) -> Array:
        """Return the fields, with NaN where they do not exist: shape (n, fields).

        They are those of the corrected solution, if it is the better one and `correction` is true.
        """
        return self._all_fields(self._unit(points), correction)[:, : len(self.fields)]

    def _all_fields(self, unit: Array, correction: bool) -> Array:
        """The hidden fields follow those that are shown."""
        inside, values = self._inside(unit), np.full((len(unit), len(self._problem.fields)), np.nan)
        if inside.any():
            values[inside] = (self._corrected if correction else self._fit).values(unit[inside])
        return values

    def predict_functions(self, points: ArrayLike, correction: bool = True) -> Array:
        """Return the fitted `functions`, with NaN outside the domain: shape (n, functions)."""
        unit, problem = self._unit(points), self._fit.problem
        inside, values = self._inside(unit), np.full((len(unit), len(self.functions)), np.nan)
        if self.functions and inside.any():
            unit, fields = unit[inside], self._all_fields(unit[inside], correction)
            for k, name in enumerate(self.functions):
                values[inside, k] = function_of(problem, name, unit, fields)
        return values

    def plot(self, field: str | None = None, time: float | None = None) -> "Figure":
        """Return the partition over each field, or one field or output, as a Matplotlib figure.

        In a sweep, an output is drawn against each parameter.
        """
        from adaptive_dd.plots.curves import draw_curves
        from adaptive_dd.plots.fields import solution_slices
        from adaptive_dd.plots.panels import draw_slices

        trial = self._summary.get("exported") or {}
        numbers = {**trial.get("unknowns", {}), **trial.get("outputs", {})}
        if "curves" in numbers.get(field, {}):
            return draw_curves({str(field): numbers[field]})
        return draw_slices(solution_slices(self._corrected, field, time), magnitudes=())

    @cached_property
    def _with_error(self) -> Corrected:
        """The same solution, with an outline of its error even if none was stored."""
        from adaptive_dd.bounds.sharp import sharp_bound

        if self._corrected.tiles:
            return self._corrected
        return replace(sharp_bound(self._fit, rough=True).solution, delivered=False)

    def export(self, out: str | Path, *, formats: Iterable[str] = (), force: bool = False) -> Path:
        """Write the bundle and its report, and any further `formats`, to the folder `out`."""
        from adaptive_dd.export.report import report_html

        wanted = checked_formats(formats, self._problem)
        ours = {PARTITION, WEIGHTS, CORRECTION, PROBLEM, RESULT, DATA, REPORT, *ALL_FILES}
        with whole_folder(Path(out), force, ours) as folder:
            result = {**self._summary, _DIGEST: _digest(self._problem)}
            for name, document in ((PARTITION, self.partition), (RESULT, result)):
                indent = 1 if self._fit.partition.count <= _MOST_INDENTED else None
                (folder / name).write_text(json.dumps(document, indent=indent, allow_nan=False))
            if self._corrected.tiles:
                (folder / CORRECTION).write_bytes(self._corrected.to_bytes())
            (folder / WEIGHTS).write_bytes(weights_of(self._fit))
            _write_problem(self._problem, folder)
            (folder / REPORT).write_text(report_html(self._with_error, self._summary), "utf-8")
            for name in wanted:
                writer_of(name)(folder, self._with_error, self._summary)
        return Path(out)

    def __repr__(self) -> str:
        return f"<Solution of {self._problem.name} on {self._fit.partition.count} subdomain(s)>"

    def _repr_html_(self) -> str:
        from adaptive_dd.export.tables import summary_html

        return summary_html(self._summary)


def with_error(solution: Solution) -> Corrected:
    """Return what a solution's pictures are drawn from."""
    return solution._with_error


def _write_problem(problem: Problem, folder: Path) -> None:
    """Write the problem as typed or, if it names files, with those beside it."""
    document, text = parse_document(problem.source.text), problem.source.text
    for index, (table, key) in enumerate(file_slots(document)):
        name = f"{DATA}/{index}-{re.sub(r'[^A-Za-z0-9._-]', '_', Path(table[key]).name)[-80:]}"
        (folder / DATA).mkdir(exist_ok=True)
        (folder / name).write_bytes(problem.source.file(table[key]))
        table[key] = name
        text = to_toml(document)
    (folder / PROBLEM).write_text(text, "utf-8")


def _on_cpu(problem: Problem) -> Problem:
    """Return the problem for use on any machine, wherever it was trained."""
    elsewhere = problem.training.device != "cpu"
    return with_settings(problem, "training", device="cpu") if elsewhere else problem


def _digest(problem: Problem) -> str:
    """Return a hash of what the problem means, whatever its comments, settings and files' names."""
    document = parse_document(problem.source.text)
    for table, key in file_slots(document):
        table[key] = sha256(problem.source.file(table[key])).hexdigest()
    meaning = {key: value for key, value in document.items() if key not in _SETTINGS}
    text = json.dumps([list(document["domain"]), meaning], sort_keys=True, default=str)
    return sha256(text.encode()).hexdigest()


def restored(
    problem: Problem, partition: Partition, weights: bytes, correction: bytes | None
) -> Corrected:
    """Return a stored solution, with the scales and the unknowns that it was trained with."""
    problem = _on_cpu(problem).blind
    with located(WEIGHTS):
        if problem.observations:
            problem = stored_estimate(weights, problem).problem
        checkpoint = Checkpoint.from_bytes(weights, problem.scales, keep_scales=True)
        if len(checkpoint.subnets) != partition.count:
            raise InputError(
                f"it has {len(checkpoint.subnets)} subnets for {partition.count} subdomains"
            )
    fit = Fit(replace(problem, scales=checkpoint.scales), partition, checkpoint)
    with located(CORRECTION):
        return Corrected.from_bytes(correction, fit) if correction else Corrected(fit)


def load_solution(folder: str | Path) -> Solution:
    """Load the folder that `export` or `train` wrote."""
    folder = Path(folder)
    if not (folder / PARTITION).is_file():
        raise InputError(f"{folder} is no export: it holds no {PARTITION}")
    names = [PARTITION, WEIGHTS, RESULT, *[CORRECTION] * (folder / CORRECTION).is_file()]
    contents = {name: read_bytes(folder / name, np.inf) for name in names}
    problem = load_problem(folder / PROBLEM, stored=True)
    with located(str(folder / RESULT)):
        summary = parse_json(contents[RESULT])
        if not isinstance(summary, dict):
            raise InputError("it does not hold a result from adaptive-dd")
        if (summary.get("exported") or {}).get("corrected") and CORRECTION not in contents:
            raise InputError(
                f"its figures are those of a corrected solution, and {CORRECTION} is missing"
            )
    with located(str(folder / PARTITION)):
        document = parse_json(contents[PARTITION])
        digest, source = _digest(problem), problem.source
        if isinstance(document, dict) and document.get("format") in (1, 2):
            problem = build_problem(replace(source, text=with_straight_facets(source.text)))
        partition = from_document(document, problem)
    # Format 1 has no digest, but there only the domain can change what the weights predict.
    ranges = np.column_stack([problem.domain.lower, problem.domain.upper])
    stored = list(document["domain"].values()) if "domain" in document else ranges
    if summary.pop(_DIGEST, digest) != digest or not np.allclose(stored, ranges, 1e-12, 0):
        raise InputError(
            f"{folder / PROBLEM}, or a file that it names, has been changed since the export, so "
            "the weights no longer solve it. Undo the change, or solve the new problem with "
            f"`adaptive-dd train {folder / PROBLEM} --partition {folder} --out NEW`"
        )
    with located(str(folder)):
        solution = restored(problem, partition, contents[WEIGHTS], contents.get(CORRECTION))
    return Solution(problem, solution, _upgraded(summary, problem))


def _upgraded(result: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """Format 1 made no check, and had the theorem's broken assumptions among its warnings."""
    if result.get("assumptions"):
        return result
    broken, warnings = broken_assumptions(problem), result.get("warnings", [])
    return {"trusted": None, **result} | {
        "assumptions": {"hold": not broken, "broken": broken},
        "warnings": [text for text in warnings if not text.startswith("Theorem 3.2 is used")],
    }
