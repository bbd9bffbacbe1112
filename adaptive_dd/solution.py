"""A trained solution on its partition: use it, export it, and load it again."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located
from adaptive_dd.export.folder import MARKER, whole_folder
from adaptive_dd.export.formats import ALL_FILES, checked_formats, writer_of
from adaptive_dd.partition.files import from_document, parse_json, to_document, tree_from_json
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.build import load_problem, with_settings
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.source import file_slots, parse_document, to_toml
from adaptive_dd.readers.files import read_bytes
from adaptive_dd.xpinn.checkpoint import Checkpoint
from adaptive_dd.xpinn.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from adaptive_dd.correction.sharp import SharpBound

PARTITION, WEIGHTS, PROBLEM, RESULT = MARKER, "weights.npz", "problem.toml", "result.json"
DATA, REPORT = "problem-data", "report.html"
OUTSIDE = -1
_TOLERANCE = 1e-5
"""Points this far outside, in unit coordinates, count as on the boundary."""


class Solution:
    """Points are arrays (n, d) in the user's units, with columns in the order of `coordinates`."""

    def __init__(self, problem: Problem, fit: Fit, summary: Mapping[str, Any]) -> None:
        self._problem, self._fit, self._summary = problem, fit, summary

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self._problem.coordinates

    @property
    def fields(self) -> tuple[str, ...]:
        return self._problem.fields

    @property
    def partition(self) -> dict[str, Any]:
        """The content of `partition.json`."""
        return to_document(self._fit.layout)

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
        return self._problem.domain.to_unit(given)

    def subdomain_of(self, points: ArrayLike) -> Array:
        """Return each point's subdomain, or -1 outside the domain: shape (n,)."""
        unit = self._unit(points)
        inside = np.isfinite(unit.sum(axis=1))
        inside[inside] = self._problem.domain.is_near(unit[inside], _TOLERANCE)
        labels = np.full(len(unit), OUTSIDE)
        labels[inside] = self._fit.partition.label(unit[inside])
        return labels

    def predict(self, points: ArrayLike) -> Array:
        """Return the fields, with NaN outside the domain: shape (n, fields)."""
        unit, labels, scales = self._unit(points), self.subdomain_of(points), self._problem.scales
        scaled = np.full((len(unit), len(self.fields)), np.nan)
        with torch.no_grad():
            for k, subnet in enumerate(self._fit.checkpoint.subnets):
                own = torch.from_numpy(subnet.frame.to_own(unit[labels == k]))
                scaled[labels == k] = subnet.module()(own).numpy()
        return scales.offsets + scales.sizes * scaled

    def plot(self) -> "Figure":
        """Return the partition over each field, as a Matplotlib figure."""
        from adaptive_dd.plots.fields import solution_slices
        from adaptive_dd.plots.panels import draw_slices

        return draw_slices(solution_slices(self._fit), magnitudes=())

    @cached_property
    def _sharp(self) -> "SharpBound":
        from adaptive_dd.correction.sharp import sharp_bound

        return sharp_bound(self._fit)

    def export(self, out: str | Path, *, formats: Iterable[str] = (), force: bool = False) -> Path:
        """Write the bundle and its report, and any further `formats`, to the folder `out`."""
        from adaptive_dd.export.report import report_html

        wanted = checked_formats(formats)
        ours = {PARTITION, WEIGHTS, PROBLEM, RESULT, DATA, REPORT, *ALL_FILES}
        with whole_folder(Path(out), force, ours) as folder:
            for name, document in ((PARTITION, self.partition), (RESULT, self._summary)):
                (folder / name).write_text(json.dumps(document, indent=1, allow_nan=False))
            (folder / WEIGHTS).write_bytes(self._fit.checkpoint.to_bytes())
            _write_problem(self._problem, folder)
            (folder / REPORT).write_text(report_html(self._sharp, self._summary), "utf-8")
            for name in wanted:
                writer_of(name)(folder, self._sharp, self._summary)
        return Path(out)

    def __repr__(self) -> str:
        return f"<Solution of {self._problem.name} on {self._fit.partition.count} subdomain(s)>"

    def _repr_html_(self) -> str:
        from adaptive_dd.export.tables import summary_html

        return summary_html(self._summary)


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


def restore_fit(problem: Problem, tree: Any, weights: bytes) -> Fit:
    """Return a fit from the record's tree and weights."""
    partition = Partition(tree_from_json(tree, problem.scope))
    return Fit(_on_cpu(problem).blind, partition, Checkpoint.from_bytes(weights, problem.scales))


def load_solution(folder: str | Path) -> Solution:
    """Load the folder that `export` or `train` wrote."""
    folder = Path(folder)
    if not (folder / PARTITION).is_file():
        raise InputError(f"{folder} is no export: it holds no {PARTITION}")
    contents = {name: read_bytes(folder / name) for name in (PARTITION, WEIGHTS, RESULT)}
    problem = _on_cpu(load_problem(folder / PROBLEM))
    with located(str(folder / PARTITION)):
        partition = from_document(parse_json(contents[PARTITION]), problem)
    with located(str(folder / WEIGHTS)):
        checkpoint = Checkpoint.from_bytes(contents[WEIGHTS], problem.scales)
        if len(checkpoint.subnets) != partition.count:
            raise InputError(
                f"it has {len(checkpoint.subnets)} subnets for {partition.count} subdomains"
            )
    with located(str(folder / RESULT)):
        return Solution(
            problem, Fit(problem.blind, partition, checkpoint), parse_json(contents[RESULT])
        )
