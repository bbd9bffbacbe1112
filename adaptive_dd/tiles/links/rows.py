"""A link's residuals on a set of tiles, and their derivatives as a sparse matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from adaptive_dd.allowance import TooLarge
from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.networks.shallow import WORK_PER_SINE, ShallowSubnets
from adaptive_dd.partition.clipping import box_rule
from adaptive_dd.partition.tiles import boxes_of
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.scaling.scales import WAVENUMBER
from adaptive_dd.problem.statements.links import Link, Part
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.links.nodes import nodes_of

_BYTES_PER_NODE, _BYTES_PER_ENTRY = 240, 36
_WORK_PER_NODE, _WORK_PER_ENTRY, _WORK_PER_PART = 3000, 100, 2e8


@dataclass(eq=False)
class Reader:
    """Reads the unknown tiles of a system at any points. `tiling` numbers the tiles by subnet.

    `frames` are subnets of the system, whatever their weights. It counts the `bytes` that it takes.
    """

    system: System
    tiling: Tiling
    frames: ShallowSubnets
    bytes: float = 0.0

    @cached_property
    def size(self) -> int:
        return self.system.free * len(self.system.problem.fields) * self.system.width

    def reserve(self, nodes: int, entries: int = 0) -> None:
        meter = self.system.tables.meter
        self.bytes += _BYTES_PER_NODE * nodes + _BYTES_PER_ENTRY * entries
        if not meter.has_room(self.system.bytes + self.bytes):
            raise TooLarge
        meter.add(_WORK_PER_NODE * nodes + (WORK_PER_SINE + 4 * self.system.width) * entries)

    def matrices(self, points: Array, jets: list[Jet]) -> tuple[Array, list[csr_array]]:
        """Return which distinct point each is, and the scaled jets there by the coefficients."""
        system, width = self.system, self.system.width
        points, which = _distinct(np.clip(points, -1, 1))
        orders = sorted({jet.orders for jet in jets})
        self.reserve(0, len(points) * width * len(jets))
        owners = self.tiling.partition.label(points)
        plain = np.broadcast_to(np.eye(width), (system.free, width, width))
        table = replace(self.frames, weights=plain).jets(points, owners, orders).T.copy()
        for k, rows in rows_by_label(owners):
            table[rows] = table[rows] @ system.bases[k].to_weights.T
        first, starts = owners * len(system.problem.fields), width * np.arange(len(points) + 1)
        return which, [
            csr_array(
                (
                    table[:, orders.index(jet.orders)].ravel(),
                    (width * (first + jet.field)[:, None] + np.arange(width)).ravel(),
                    starts,
                ),
                shape=(len(points), self.size),
            )
            for jet in jets
        ]


def _distinct(points: Array) -> tuple[Array, Array]:
    """The rows of a kernel share most of their nodes, but for rounding."""
    if points.shape[1] > 2:
        return points, np.arange(len(points))
    keys = points.round(14) @ np.array([1, 1j])[: points.shape[1]]
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return points[firsts], which


class _Sums:
    """One part of a link at each of its points."""

    def __init__(self, reader: Reader, part: Part, points: Array) -> None:
        system, self._count = reader.system, len(points)
        order = system.tables.features.degree + 2
        self._nodes = nodes = nodes_of(part, points, reader.tiling, order, reader.reserve)
        jets, self.errors = nodes.form.jets, nodes.errors
        self._placed = nodes.form.at(nodes.sides, nodes.normals)
        self._offsets, self._factors = system.problem.scales.factors(jets)
        self._growth = WAVENUMBER ** np.array([jet.order for jet in jets])
        found: dict[Any, Any] = {}
        for side in sorted({jet.side for jet in jets}):
            own = [jet for jet in jets if jet.side == side]
            which, matrices = reader.matrices(nodes.places[side], own)
            found |= {jet: (which, matrix) for jet, matrix in zip(own, matrices, strict=True)}
        self._readings, self._size = [found[jet] for jet in jets], reader.size
        entries = sum(matrix.nnz for _, matrix in self._readings)
        self.work = _WORK_PER_NODE / 3 * len(nodes.rows) + _WORK_PER_ENTRY * entries
        system.tables.meter.add(_WORK_PER_PART)

    def _state(self, coefficients: Array) -> list[Array]:
        scales = zip(self._offsets, self._factors, self._readings, strict=True)
        return [a + b * (matrix @ coefficients)[which] for a, b, (which, matrix) in scales]

    def _summed(self, values: Array) -> Array:
        return np.bincount(self._nodes.rows, values, self._count)

    def values(self, coefficients: Array) -> Array:
        return self._summed(self._nodes.weights * self._placed.values(self._state(coefficients)))

    def slopes(self, coefficients: Array) -> tuple[csr_array, Array]:
        """Return the sums' derivatives, and their response to a smooth error of size 1."""
        slopes = (
            self._placed.slopes(self._state(coefficients)) * self._factors * self._nodes.weights
        )
        jacobian = csr_array((self._count, self._size))
        for own, (which, matrix) in zip(slopes, self._readings, strict=True):
            shape = self._count, matrix.shape[0]
            jacobian += csr_array((own, (self._nodes.rows, which)), shape=shape) @ matrix
        return jacobian, self._summed(self._growth @ np.abs(slopes))

    def tiles(self, size: int) -> csr_array:
        """Return which subnets, of `size` coefficients each, each point reads."""
        pattern = csr_array((self._count, self._size // size))
        for which, matrix in self._readings:
            owners = matrix.indices[matrix.indptr[:-1]] // size
            read = (np.ones(len(which)), (self._nodes.rows, owners[which]))
            pattern += csr_array(read, shape=pattern.shape)
        return pattern


def _points_of(link: Link, reader: Reader) -> tuple[Array, Array]:
    """Return the points at which a link is imposed, and their measure on their tiles.

    One that is the same all over space is imposed at one place, from which its field is constant.
    """
    system, tiles, domain = reader.system, reader.tiling.tiles, reader.system.problem.domain
    if link.is_everywhere(domain):
        return system.rows[0].points[0], system.rows[0].measure
    axes, (lower, upper) = list(link.axes), boxes_of(tiles)
    middles = np.tile(domain.spread(4)[0], (len(tiles), 1))
    middles[:, axes] = (upper + lower)[:, axes] / 2
    numbers = Tiling.of(system.problem, tiles).partition.label(middles)
    held = np.flatnonzero(numbers == np.arange(len(tiles)))
    rule = box_rule(len(axes), system.tables.features.degree)
    points = np.repeat(middles[held, None], len(rule.weights), axis=1)
    points[..., axes] += (upper - lower)[held][:, None, axes] / 2 * rule.points
    return np.vstack(list(points)), np.tile(rule.weights, len(held))


class LinkRows:
    """Each row is divided by its response to a smooth error, as the system's own rows are."""

    def __init__(self, reader: Reader, link: Link) -> None:
        self.link, domain = link, reader.system.problem.domain
        points, self._measure = _points_of(link, reader)
        self.owners = reader.tiling.partition.label(points)
        form = compiled(link.residual)
        self._placed = form.at([domain.to_user(points)])
        self._parts = [_Sums(reader, link.parts[jet.field], points) for jet in form.jets]
        self.work = sum(part.work for part in self._parts)
        size = reader.size // reader.system.free
        self.tiles: csr_array = sum(part.tiles(size) for part in self._parts)
        self.weights, self.unresolved = np.ones(len(points)), np.zeros(len(points))

    def unweighted(self, coefficients: Array) -> Array:
        return self._placed.values([part.values(coefficients) for part in self._parts])

    def linearise(self, coefficients: Array, reweigh: bool) -> Array:
        """Set the `jacobian`, and return the residuals."""
        sums = [part.values(coefficients) for part in self._parts]
        slopes = self._placed.slopes(sums)
        jacobians, responses = zip(*(p.slopes(coefficients) for p in self._parts), strict=True)
        if reweigh:
            response = (np.abs(slopes) * responses).sum(axis=0)
            self.weights = np.sqrt(self._measure) / np.where(response > 0, response, 1)
        weighted = slopes * self.weights
        self.jacobian: csr_array = sum(map(_scaled_by, weighted, jacobians))
        self.unresolved = np.sum(
            [abs(w) * p.errors for w, p in zip(weighted, self._parts, strict=True)], axis=0
        )
        return self.weights * self._placed.values(sums)


def _scaled_by(factors: Array, matrix: csr_array) -> csr_array:
    return diags_array(factors) @ matrix
