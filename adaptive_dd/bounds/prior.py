"""The paper's comparison of one network with an XPINN before any training (eq. 25)."""

from collections.abc import Sequence
from math import log, sqrt


def xpinn_over_pinn(
    norm: float, norms: Sequence[float], shares: Sequence[float], points: float | None = None
) -> float:
    """Return the right side of eq. 25 over its left: below 1, the XPINN generalises better.

    `norm` is the solution's Barron norm on the whole domain and `norms` those on the subdomains,
    which hold `shares` of the `points`. Without `points`, it is the limit of many.
    """
    total = 0.0
    for part, share in zip(norms, shares, strict=True):
        logarithms = 1.0 if points is None else log(share * points) / log(points)
        total += logarithms * sqrt(share) * part**3
    return total / norm**3
