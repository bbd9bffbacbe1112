"""What a finished trial leaves for the proposers: magnitudes at points that all trials share."""

from dataclasses import dataclass, fields

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.readers.grids import read_npz, write_npz


def evidence_points(domain: Domain) -> Array:
    return domain.spread(12 if domain.dimension <= 2 else 13, seed=4)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Base-10 logarithms, (n,) each: of the residual, the estimated error and the gradient."""

    residual: Array
    error: Array
    slope: Array

    def to_bytes(self) -> bytes:
        return write_npz({f.name: getattr(self, f.name).astype(np.float16) for f in fields(self)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Evidence":
        return cls(**{name: array.astype(float) for name, array in read_npz(content).items()})
