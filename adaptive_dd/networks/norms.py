"""The two norms of a layer that the theorem reads."""

from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array


@dataclass(frozen=True)
class LayerNorms:
    """Of the matrix W (out x in), with the bias as one more column."""

    spectral: float
    norm21: float

    @classmethod
    def of(cls, matrix: Array) -> "LayerNorms":
        return cls(float(np.linalg.norm(matrix, 2)), float(np.linalg.norm(matrix, axis=1).sum()))
