"""One choice among the modes of each eigenvalue, so that any two solves agree on it.

A mode has norm 1, and may still have either sign. The modes of a repeated eigenvalue may be any
orthonormal basis. Both are settled by projecting fixed, lopsided functions on the modes.
"""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.networks.shallow import WORK_PER_SINE, ShallowSubnets
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.reductions import Reduction
from adaptive_dd.quadrature.rules import rule_over
from adaptive_dd.tiles.discretisation.system import System

_MOST_NODES = 600_000


def is_complex(pencil: Problem) -> bool:
    """Tell whether i times a mode is the same mode, which real fields would count twice."""
    return 2 * len(pencil.scope.complex_fields) == len(pencil.fields)


def _probes(points: Array, fields: int, count: int) -> Array:
    """Return functions (count, fields, n) without symmetry. The first is positive."""
    d, found = points.shape[1], []
    for number in range(count):
        rng = np.random.default_rng(number)
        slopes, phases = rng.uniform(0.4, 1.2, (fields, d)), rng.uniform(0, np.pi, (fields, 1))
        waves = np.cos(rng.normal(0, 2 + number, (fields, d)) @ points.T + phases) if number else 1
        found.append(np.exp(-slopes @ points.T) * waves * 0.7 ** np.arange(fields)[:, None])
    return np.array(found)


def _times_i(values: Array) -> Array:
    turned = np.empty_like(values)
    turned[:, ::2], turned[:, 1::2] = -values[:, 1::2], values[:, ::2]
    return turned


def chosen_modes(
    system: System, tiling: Tiling, modes: ShallowSubnets, clusters: Sequence[Array]
) -> list[Array]:
    """Return, for each cluster of `modes`, the matrix whose rows mix them into the chosen ones."""
    pencil, box = system.problem, system.problem.domain.map
    whole = Reduction("integral", sp.Symbol("o"), sp.S.One)
    order = system.tables.features.degree + 2
    points, _, weights, _ = rule_over(whole, pencil, tiling.partition, order, _MOST_NODES)
    system.tables.meter.add(3 * WORK_PER_SINE * len(points) * system.width + 2e8)
    stretch = sp.Mul(*map(box.slope, range(pencil.dimension)))
    roots = np.sqrt(weights * evaluate(stretch, pencil.domain.to_user(points)))
    values = modes.jets(points, tiling.partition.label(points), [(0,) * pencil.dimension])[:, 0]
    values = values.reshape(-1, len(pencil.fields), len(points)) * pencil.exists(points).T
    probes = _probes(points, len(pencil.fields), max(map(len, clusters))) * weights
    probes = np.stack([probes, _times_i(probes)], 1) if is_complex(pencil) else probes
    probes, found = probes.reshape(-1, values[0].size), []
    for rows in clusters:
        weighted = (values[rows] * pencil.scales.sizes[:, None] * roots).reshape(len(rows), -1)
        orthonormal = np.linalg.pinv(np.linalg.qr(weighted.T, mode="r")).T
        seen = orthonormal @ values[rows].reshape(len(rows), -1) @ probes[: len(rows)].T
        turn, triangle = np.linalg.qr(seen)
        turn *= np.where(np.diag(triangle) < 0, -1, 1)
        found.append((turn.T @ orthonormal)[:: 1 + is_complex(pencil)])
    return found
