"""The two norms of a layer that the theorem reads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LayerNorms:
    """Of the matrix W (out x in), with the bias as one more column."""

    spectral: float
    norm21: float
