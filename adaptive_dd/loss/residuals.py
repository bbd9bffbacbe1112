"""The loss as one vector of residuals at fixed points, and its derivatives.

Every row reads the jets at one point of one subnet, or at two across an interface. Its `partials`
are its slopes with respect to those jets, and the kernel carries them back to the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import RunError
from adaptive_dd.loss.terms import Term
from adaptive_dd.networks.channels import channels_for
from adaptive_dd.networks.kernels.backends import Backend, backend_for
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.problem.model import Problem


@dataclass(frozen=True, eq=False)
class Sites:
    """Points (sides, n, d), their owners (sides, n), and the measure (n,) that each stands for.

    `normals` (n, d) are in the form that the terms placed here expect. Points stand `nudges`
    (sides, n, d) off a surface, so that a coefficient that jumps there has its own side's value.
    """

    points: Array
    owners: Array
    measure: Array
    normals: Array | None = None
    nudges: Array | None = None

    @property
    def read_at(self) -> Array:
        """Where the networks are read: on the surface, or their slope would pass for a jump."""
        return self.points if self.nudges is None else self.points - self.nudges

    @classmethod
    def joined(cls, parts: Sequence["Sites"]) -> "Sites":
        normals = [part.normals for part in parts if part.normals is not None]
        nudges = [part.nudges for part in parts if part.nudges is not None]
        return cls(
            np.concatenate([part.points for part in parts], axis=1),
            np.concatenate([part.owners for part in parts], axis=1),
            np.concatenate([part.measure for part in parts]),
            np.concatenate(normals) if normals else None,
            np.concatenate(nudges, axis=1) if nudges else None,
        )


Placed = Sequence[tuple[Sequence[Term], Sites]]
"""Groups of terms, each with the sites at which they are all evaluated."""


class Rows:
    """One term at its sites: the rows `span` of the whole vector."""

    def __init__(
        self, residuals: "Residuals", term: Term, sites: Sites, columns: Array, start: int
    ) -> None:
        problem, jets = residuals.problem, term.form.jets
        self.term, self.sites, self.columns = term, sites, columns
        self.span = slice(start, start + len(sites.measure))
        sides = [problem.domain.to_user(side) for side in sites.points]
        self._placed = term.form.at(sides, sites.normals)
        self.weights = np.sqrt(sites.measure) * term.scale(self._placed, sides)
        self._offsets, self._factors = problem.scales.factors(jets)
        self.slots = (
            np.array([jet.side for jet in jets]),
            np.array([residuals.channels.row(jet) for jet in jets]),
        )
        self._flat = self.slots[1][:, None] * len(residuals.points) + columns[self.slots[0]]
        if term.form.linear:
            self._base = self.weights * self._placed.values(self._offsets)
            self._slopes = self.weights * self._factors * self._placed.slopes(self._offsets)

    def values(self, jets: Array) -> Array:
        own = jets.take(self._flat)
        if self.term.form.linear:
            return self._base + np.einsum("jn,jn->n", self._slopes, own)
        return self.weights * self._placed.values(self._offsets + self._factors * own)

    def slopes(self, jets: Array) -> Array:
        if self.term.form.linear:
            return self._slopes
        state = self._offsets + self._factors * jets.take(self._flat)
        return self.weights * self._factors * self._placed.slopes(state)


@dataclass(frozen=True)
class Group:
    """The rows that read the same subnets: one owner and one array of points for each side."""

    owners: tuple[int, ...]
    rows: Array
    points: tuple[Array, ...]


class Residuals:
    """Terms at fixed sites, as a function of the subnets. The loss is the sum of squares."""

    def __init__(self, problem: Problem, placed: Placed) -> None:
        self.problem = problem
        self.placed = placed = [(t, sites) for t, sites in placed if t and len(sites.measure)]
        self.channels = channels_for(
            jet.orders for terms, _ in placed for term in terms for jet in term.form.jets
        )
        owners = np.concatenate([sites.owners.ravel() for _, sites in placed])
        order = np.argsort(owners, kind="stable")
        everywhere = [sites.read_at.reshape(-1, problem.dimension) for _, sites in placed]
        self.points, self.owners = np.concatenate(everywhere).take(order, axis=0), owners[order]
        present, starts = np.unique(self.owners, return_index=True)
        stops = [*starts[1:], len(order)]
        self._spans = {int(k): slice(a, b) for k, a, b in zip(present, starts, stops, strict=True)}
        column_of = np.empty_like(order)
        column_of[order] = np.arange(len(order))
        self.parts: list[Rows] = []
        self.size = taken = 0
        for terms, sites in placed:
            columns = column_of[taken : taken + sites.owners.size].reshape(sites.owners.shape)
            taken += sites.owners.size
            for term in terms:
                self.parts.append(Rows(self, term, sites, columns, self.size))
                self.size += len(sites.measure)

    @cached_property
    def backend(self) -> Backend:
        return backend_for(self.problem.training)

    @cached_property
    def columns(self) -> Array:
        """For each side and row, the index into `points`, or -1: shape (2, rows)."""
        columns = np.full((2, self.size), -1)
        for part in self.parts:
            columns[: len(part.columns), part.span] = part.columns
        return columns

    @cached_property
    def groups(self) -> list[Group]:
        owners = np.where(self.columns < 0, -1, self.owners[self.columns])
        code = (owners[0] << 16) + owners[1] + 1
        groups = []
        for value in np.unique(code):
            rows = np.flatnonzero(code == value)
            sides = [side for side in (0, 1) if owners[side, rows[0]] >= 0]
            points = tuple(self.points.take(self.columns[side, rows], axis=0) for side in sides)
            groups.append(Group(tuple(int(owners[s, rows[0]]) for s in sides), rows, points))
        return groups

    def jets(self, subnets: Sequence[Subnet]) -> Array:
        """Return deep subnets' jets at all points, shape (fields * channels, points)."""
        parts = [
            self.backend.jets(subnets[k], self.channels, self.points[span])
            for k, span in self._spans.items()
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def values(self, jets: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.concatenate([part.values(jets) for part in self.parts])

    def partials(self, jets: Array) -> Array:
        """Return each row's slopes with respect to each side's jets: (2, jet rows, rows)."""
        partials = np.zeros((2, len(jets), self.size))
        with np.errstate(all="ignore"):
            for part in self.parts:
                partials[(*part.slots, part.span)] = part.slopes(jets)
        return partials

    def pullback(
        self, subnets: Sequence[Subnet], partials: Array, vector: Array, free: Sequence[int]
    ) -> list[Array]:
        """Return J^T `vector` for each of the `free` subnets."""
        cotangents = np.zeros((partials.shape[1], len(self.points) + 1))
        for side, columns in enumerate(self.columns + 1):
            for row in np.flatnonzero(self._used[side]):
                weights = partials[side, row] * vector
                cotangents[row] += np.bincount(columns, weights, cotangents.shape[1])
        spans = [self._spans[k] for k in free]
        return [
            self.backend.pullback(
                subnets[k], self.channels, self.points[s], cotangents[:, 1:][:, s]
            )
            for k, s in zip(free, spans, strict=True)
        ]

    @cached_property
    def _used(self) -> Array:
        used = np.zeros((2, len(self.problem.fields) * len(self.channels)), bool)
        for part in self.parts:
            used[part.slots] = True
        return used

    def by_term(self, values: Array) -> dict[str, float]:
        """Return each term's share of the loss."""
        losses: dict[str, float] = {}
        with np.errstate(all="ignore"):
            for part in self.parts:
                share = float(values[part.span] @ values[part.span])
                losses[part.term.name] = losses.get(part.term.name, 0.0) + share
        return losses

    def require_finite(self, array: Array) -> None:
        """Raise `Diverged` if any row, along the last axis of `array`, is not a number."""
        if not np.abs(array).max() < 1e150:
            for part in self.parts:
                if not np.abs(array[..., part.span]).max() < 1e150:
                    raise Diverged(f"training diverged: {part.term.title} is not finite")


class Diverged(RunError):
    """A loss term stopped being a number. The message names it."""
