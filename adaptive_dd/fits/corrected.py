"""Networks together with their correction, and the correction's form as plain arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit, in_users_units
from adaptive_dd.partition.files import tree_from_json, tree_to_json
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.readers.grids import read_npz, write_npz

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Corrected:
    """The networks `fit`, and shallow subnets on `tiles` that solve the problem more closely.

    Methods take points (n, d) in unit coordinates. The tiles stand in for the networks or,
    if it `adds`, are added to them. The result is `delivered` only if its estimate is the lower.
    `gain` scales the difference where the tiles are poorer, and only outline the error.
    """

    fit: Fit
    tiles: Fit | None = None
    delivered: bool = False
    gain: float = 1.0
    adds: bool = False

    @property
    def problem(self) -> Problem:
        return self.fit.problem

    @property
    def partition(self) -> Partition:
        return self.fit.partition

    @property
    def closest(self) -> Fit:
        """The tiles if they are delivered, and else the networks."""
        return self.tiles if self.tiles and self.delivered else self.fit

    def corrected_jets(self, points: Array, orders: Sequence[Orders]) -> Array:
        """Return derivatives of the corrected, scaled fields, shape (fields, len(orders), n)."""
        if self.tiles is None:
            return self.fit.jets(points, orders)
        jets = self.tiles.jets(points, orders)
        return jets + self.fit.jets(points, orders) if self.adds else jets

    def jets(self, points: Array, orders: Sequence[Orders]) -> Array:
        """Return those of the delivered solution."""
        return (self.corrected_jets if self.delivered else self.fit.jets)(points, orders)

    def scaled(self, points: Array) -> Array:
        return self.jets(points, [(0,) * points.shape[1]])[:, 0].T

    def values(self, points: Array) -> Array:
        """Return the delivered fields in the user's units, shape (n, fields)."""
        return in_users_units(self.fit.problem, points, self.scaled(points))

    def correction(self, points: Array) -> Array:
        """Return c, the estimated error of the networks' scaled fields, shape (n, fields)."""
        if self.tiles is None:
            return np.zeros((len(points), len(self.fit.problem.fields)))
        if self.adds:
            return -self.tiles.scaled(points)
        return self.gain * (self.fit.scaled(points) - self.tiles.scaled(points))

    def to_bytes(self) -> bytes:
        """Return the content of `correction.npz`."""
        assert self.tiles is not None
        tree = tree_to_json(self.tiles.partition.root, self.fit.problem)
        header = {"format": FORMAT, "tree": tree, "delivered": self.delivered, "gain": self.gain}
        header["adds"] = self.adds
        weights = replace(self.tiles.checkpoint, tallies=()).to_bytes()
        parts = {"header": json.dumps(header).encode(), "weights": weights}
        return write_npz({name: np.frombuffer(part, np.uint8) for name, part in parts.items()})

    @classmethod
    def tiles_from_bytes(cls, content: bytes, problem: Problem) -> Fit:
        """Read the tiles alone."""
        nothing = Fit(problem, Partition(), Checkpoint((), problem.scales, 0))
        return cls.from_bytes(content, nothing).tiles or nothing

    @classmethod
    def from_bytes(cls, content: bytes, fit: Fit) -> "Corrected":
        """Read the correction of `fit`, which must have the scales that it was stored with."""
        arrays, problem = read_npz(content), fit.problem
        try:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] > FORMAT:
                raise InputError(
                    f"it has format {header['format']}; upgrade adaptive-dd to read it"
                )
            checkpoint = Checkpoint.from_bytes(arrays["weights"].tobytes(), problem.scales)
            partition = Partition(tree_from_json(header["tree"], problem, len(checkpoint.subnets)))
            if len(checkpoint.subnets) != partition.count:
                raise ValueError("its weights do not match its tiles")
            return cls(
                fit,
                Fit(problem, partition, checkpoint),
                header["delivered"],
                header["gain"],
                header["adds"],
            )
        except InputError:
            raise
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f"it does not hold a correction from adaptive-dd ({error})") from None
